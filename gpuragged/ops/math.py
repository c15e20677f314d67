"""TensorFlow's elementwise functions, as one table.

Each takes ragged tensors, arrays, lists and numbers, broadcasts them, and runs as one kernel; inside
`map_rows` it fuses with the rest. Dtypes follow NumPy.

>>> x = gr.constant([[-1.0, 4.0], [9.0]])
>>> gr.map_rows(lambda row: gr.divide_no_nan(1, gr.relu(row)), x)
<RaggedTensor [[0.0, 0.25], [0.1111111111111111]] float64>
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from gpuragged.ops import math_rows as rows
from gpuragged.ops.elementwise import map_items

# fmt: off
__all__ = [
    "abs", "acos", "acosh", "add", "add_n", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and",
    "bitwise_or", "bitwise_xor", "ceil", "clip_by_value", "cos", "cosh", "divide", "divide_no_nan", "elu",
    "equal", "erf", "erfc", "exp", "expm1", "floor", "floordiv", "floormod", "gelu", "greater",
    "greater_equal", "invert", "is_finite", "is_inf", "is_nan", "leaky_relu", "left_shift", "less",
    "less_equal", "lgamma", "log", "log1p", "log_sigmoid", "logical_and", "logical_not", "logical_or",
    "logical_xor", "maximum", "minimum", "mod", "multiply", "multiply_no_nan", "negative", "nextafter",
    "not_equal", "pow", "realdiv", "reciprocal", "reciprocal_no_nan", "relu", "relu6", "right_shift",
    "rint", "round", "rsqrt", "scalar_mul", "selu", "sigmoid", "sigmoid_cross_entropy_with_logits", "sign",
    "silu", "sin", "sinh", "softplus", "softsign", "sqrt", "square", "squared_difference", "subtract",
    "swish", "tan", "tanh", "truediv", "truncatediv", "truncatemod", "xdivy", "xlog1py", "xlogy",
]
# fmt: on

Function = TypeVar("Function", bound=Callable[..., Any])
_TERMS_AT_ONCE = 8  # so that any number of terms needs few kernels


class Unary(Protocol):
    def __call__(self, x: Any, name: Any = None) -> Any: ...


class Binary(Protocol):
    def __call__(self, x: Any, y: Any, name: Any = None) -> Any: ...


class Activation(Protocol):
    def __call__(self, features: Any, name: Any = None) -> Any: ...


def _published(function: Function, name: str, doc: str) -> Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _unary(title: str, formula: Callable[..., Any], doc: str) -> Unary:
    return _published(lambda x, name=None: map_items(formula, (x,)), title, doc)


def _binary(title: str, formula: Callable[..., Any], doc: str) -> Binary:
    return _published(lambda x, y, name=None: map_items(formula, (x, y)), title, doc)


def _activation(title: str, formula: Callable[..., Any], doc: str) -> Activation:
    return _published(lambda features, name=None: map_items(formula, (features,)), title, doc)


add = _binary("add", np.add, "x + y.")
subtract = _binary("subtract", np.subtract, "x - y.")
multiply = _binary("multiply", np.multiply, "x * y.")
divide = truediv = realdiv = _binary("divide", np.divide, "x / y, which is a float for integers too.")
floordiv = _binary("floordiv", np.floor_divide, "x // y. For integers, a divisor of 0 gives 0.")
floormod = mod = _binary("floormod", np.remainder, "x % y, which has the sign of y.")
truncatediv = _binary("truncatediv", rows.truncatediv, "x / y, rounded towards 0.")
truncatemod = _binary("truncatemod", np.fmod, "The remainder of `truncatediv`, which has the sign of x.")
pow = _binary("pow", np.power, "x ** y. An integer to a negative power is an error.")
maximum = _binary("maximum", np.maximum, "The larger of x and y. NaN wins.")
minimum = _binary("minimum", np.minimum, "The smaller of x and y. NaN wins.")
squared_difference = _binary("squared_difference", rows.squared_difference, "(x - y) ** 2.")
divide_no_nan = _binary("divide_no_nan", rows.zero_where_second_is(np.divide), "x / y, or 0 where y is 0.")
multiply_no_nan = _binary("multiply_no_nan", rows.zero_where_second_is(np.multiply), "x * y; 0 where y is 0.")
xdivy = _binary("xdivy", rows.zero_where_first_is(np.divide), "x / y, or 0 where x is 0.")
xlogy = _binary("xlogy", rows.zero_where_first_is(lambda x, y: x * np.log(y)), "x * log(y); 0 where x is 0.")
xlog1py = _binary("xlog1py", rows.zero_where_first_is(lambda x, y: x * np.log1p(y)), "xlogy(x, 1 + y).")

negative = _unary("negative", np.negative, "-x.")
abs = _unary("abs", np.absolute, "x without its sign.")
sign = _unary("sign", np.sign, "-1, 0 or 1, and NaN for NaN.")
square = _unary("square", np.square, "x * x.")
sqrt = _unary("sqrt", np.sqrt, "The square root.")
rsqrt = _unary("rsqrt", rows.rsqrt, "1 / sqrt(x).")
reciprocal = _unary("reciprocal", np.reciprocal, "1 / x, in the dtype of x.")
reciprocal_no_nan = _unary("reciprocal_no_nan", rows.reciprocal_no_nan, "1 / x, or 0 where x is 0.")
floor = _unary("floor", np.floor, "Rounds down.")
ceil = _unary("ceil", np.ceil, "Rounds up.")
round = rint = _unary("round", rows.round_to_even, "The nearest whole number, and of two the even one.")

exp = _unary("exp", np.exp, "e ** x.")
expm1 = _unary("expm1", np.expm1, "exp(x) - 1, accurate near 0 too.")
log = _unary("log", np.log, "The natural logarithm.")
log1p = _unary("log1p", np.log1p, "log(1 + x), accurate near 0 too.")
sin = _unary("sin", np.sin, "The sine of x radians.")
cos = _unary("cos", np.cos, "The cosine of x radians.")
tan = _unary("tan", np.tan, "The tangent of x radians.")
asin = _unary("asin", np.arcsin, "The inverse sine.")
acos = _unary("acos", np.arccos, "The inverse cosine.")
atan = _unary("atan", np.arctan, "The inverse tangent.")
sinh = _unary("sinh", np.sinh, "The hyperbolic sine.")
cosh = _unary("cosh", np.cosh, "The hyperbolic cosine.")
tanh = _unary("tanh", np.tanh, "The hyperbolic tangent.")
asinh = _unary("asinh", np.arcsinh, "The inverse hyperbolic sine.")
acosh = _unary("acosh", np.arccosh, "The inverse hyperbolic cosine.")
atanh = _unary("atanh", np.arctanh, "The inverse hyperbolic tangent.")
erf = _unary("erf", rows.special("erf"), "The error function.")
erfc = _unary("erfc", rows.special("erfc"), "1 - erf(x), accurate for large x too.")
lgamma = _unary("lgamma", rows.special("lgamma"), "log(abs(gamma(x))).")

equal = _binary("equal", np.equal, "x == y, for text too.")
not_equal = _binary("not_equal", np.not_equal, "x != y, for text too.")
less = _binary("less", np.less, "x < y.")
less_equal = _binary("less_equal", np.less_equal, "x <= y.")
greater = _binary("greater", np.greater, "x > y.")
greater_equal = _binary("greater_equal", np.greater_equal, "x >= y.")
is_nan = _unary("is_nan", np.isnan, "Whether x is NaN.")
is_inf = _unary("is_inf", np.isinf, "Whether x is infinite.")
is_finite = _unary("is_finite", np.isfinite, "Whether x is neither NaN nor infinite.")
logical_and = _binary("logical_and", np.logical_and, "Whether both are true.")
logical_or = _binary("logical_or", np.logical_or, "Whether either is true.")
logical_xor = _binary("logical_xor", np.logical_xor, "Whether just one is true.")
logical_not = _unary("logical_not", np.logical_not, "Whether x is false.")

bitwise_and = _binary("bitwise_and", np.bitwise_and, "x & y.")
bitwise_or = _binary("bitwise_or", np.bitwise_or, "x | y.")
bitwise_xor = _binary("bitwise_xor", np.bitwise_xor, "x ^ y.")
invert = _unary("invert", np.invert, "~x.")
left_shift = _binary("left_shift", np.left_shift, "x << y. A count outside the width moves every bit out.")
right_shift = _binary("right_shift", np.right_shift, "x >> y, which keeps the sign.")

sigmoid = _unary("sigmoid", rows.sigmoid, "1 / (1 + exp(-x)).")
log_sigmoid = _unary("log_sigmoid", rows.log_sigmoid, "log(sigmoid(x)), without its underflow.")
softplus = _activation("softplus", rows.softplus, "log(1 + exp(x)), without its overflow.")
softsign = _activation("softsign", rows.softsign, "x / (abs(x) + 1).")
relu = _activation("relu", rows.relu, "maximum(x, 0).")
relu6 = _activation("relu6", rows.relu6, "x clipped to the range from 0 to 6.")
elu = _activation("elu", rows.elu, "exp(x) - 1 below 0, and otherwise x.")
selu = _activation("selu", rows.selu, "`elu`, scaled so as to keep a mean of 0 and a variance of 1.")


# The rest have arguments of their own.


def atan2(y: Any, x: Any, name: Any = None) -> Any:
    """The angle of the point (x, y), from -pi to pi."""
    return map_items(np.arctan2, (y, x))


def nextafter(x1: Any, x2: Any, name: Any = None) -> Any:
    """The float next to x1, on the side of x2."""
    return map_items(np.nextafter, (x1, x2))


def scalar_mul(scalar: Any, x: Any, name: Any = None) -> Any:
    """scalar * x."""
    if np.ndim(scalar):
        raise ValueError(f"scalar must have no axes, not shape {np.shape(scalar)}")
    return map_items(np.multiply, (scalar, x))


def leaky_relu(features: Any, alpha: Any = 0.2, name: Any = None) -> Any:
    """alpha * x below 0, and otherwise x."""
    return map_items(rows.leaky_relu, (features, alpha))


def gelu(features: Any, approximate: bool = False, name: Any = None) -> Any:
    """x times the standard normal distribution function at x, or its usual approximation with tanh."""
    return map_items(rows.gelu_by_tanh if approximate else rows.gelu, (features,))


def silu(features: Any, beta: Any = 1.0) -> Any:
    """x * sigmoid(beta * x)."""
    return map_items(rows.silu, (features, beta))


swish = silu


def sigmoid_cross_entropy_with_logits(labels: Any = None, logits: Any = None, name: Any = None) -> Any:
    """The logistic loss of each logit, without overflow."""
    if labels is None or logits is None:
        raise ValueError("give both labels and logits")
    return map_items(rows.sigmoid_cross_entropy, (labels, logits))


def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: Any = None) -> Any:
    """Holds values between two bounds, which broadcast. Where they cross, the lower wins.

    >>> gr.clip_by_value(gr.constant([[1, 5], [9]]), 2, 6)
    <RaggedTensor [[2, 5], [6]] int64>
    """
    return map_items(rows.clip_by_value, (t, clip_value_min, clip_value_max))


def add_n(inputs: Sequence[Any], name: Any = None) -> Any:
    """The sum of a list of tensors, without a tensor for each partial sum.

    >>> gr.add_n([gr.constant([[1, 2], [3]])] * 3)
    <RaggedTensor [[3, 6], [9]] int64>
    """
    if not isinstance(inputs, list | tuple) or not inputs:
        raise ValueError("inputs must be a list of at least one tensor")
    total = map_items(rows.total, inputs[:_TERMS_AT_ONCE])
    for start in range(_TERMS_AT_ONCE, len(inputs), _TERMS_AT_ONCE - 1):
        total = map_items(rows.total, (total, *inputs[start : start + _TERMS_AT_ONCE - 1]))
    return total
