"""NumPy's elementwise functions on traced values: typed by its rules, built from the IR's few operations."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuragged.dtypes import (
    HALVES,
    as_dtype,
    finite_range,
    is_float,
    mean_dtype,
    promote,
    widened,
    without_bfloat16,
)
from gpuragged.rows import nodes
from gpuragged.rows.nodes import BOOL, FLOAT64, INT64, node
from gpuragged.rows.trace import TraceError
from gpuragged.rows.traced import Size, Traced, aligned, implements, is_number, lift, remembered, trace_of

_RELATIONS = (*nodes.COMPARISONS, "greater", "greater_equal")


def primitive(op: str, *args: Traced) -> Traced:
    """One operation of the IR, on arguments that have its dtype."""
    operands, per_item, inner = aligned(*args)
    dtype = BOOL if op in nodes.COMPARISONS else operands[-1].dtype
    return Traced(args[0].trace, node(op, dtype, *operands), per_item, inner)


def math_function(name: str, *args: Any) -> Traced:
    """A function of the C math library that NumPy lacks, such as "erf"."""
    values = [lift(trace_of(*args), arg) for arg in args]
    dtype = mean_dtype(promote(*(value.dtype for value in values)))
    return primitive(name, *(value.astype(widened(dtype)) for value in values)).astype(dtype)


@implements("where")
def where(condition: Any, x: Any = None, y: Any = None) -> Traced:
    if x is None or y is None:
        raise TraceError("a row function cannot use np.where(mask) alone: give both values, or use gr.where")
    trace = trace_of(condition, x, y)
    x, y = (value if is_number(value) else lift(trace, value) for value in (x, y))
    dtype = promote(*(v.zero if type(v) is Size else v if is_number(v) else v.dtype for v in (x, y)))
    x, y = (lift(trace, value, dtype).astype(dtype).astype(widened(dtype)) for value in (x, y))
    return primitive("where", lift(trace, condition).astype(BOOL), x, y).astype(dtype)


def _divmod(x: Traced, y: Traced) -> tuple[Traced, Traced]:
    """Division that rounds down, and its remainder, which has the sign of `y`."""
    zero, one = x.like(0), x.like(1)
    rest = primitive("fmod" if is_float(x.dtype) else "modulo", x, y)
    overshot = (rest != zero) & ((rest < zero) != (y < zero))
    remainder = where(overshot, rest + y, rest)
    if not is_float(x.dtype):
        return primitive("quotient", x, y) - overshot.astype(x.dtype), remainder
    # x - rest is a multiple of y, so this is a whole number but for rounding.
    whole = np.rint((x - rest) / y - overshot.astype(x.dtype) * one)
    quotient = where(y == zero, x / y, where(whole == zero, np.copysign(zero, x / y), whole))
    return quotient, where(rest == zero, np.copysign(zero, y), remainder)


def _power(x: Traced, y: Traced) -> Traced:
    if is_float(x.dtype):
        return primitive("pow", x, y)
    return primitive("integer_power", x, y)


def _sign(x: Traced) -> Traced:
    zero = x.like(0)
    sign = (x > zero).astype(x.dtype) - (x < zero).astype(x.dtype)
    return where(x != x, x, sign) if is_float(x.dtype) else sign


def _log_add(x: Traced, y: Traced, base: float) -> Traced:
    scale = x.like(math.log(base))
    total = np.maximum(x, y) + np.log1p(np.exp(-abs(x - y) * scale)) / scale
    return where(x == y, x + x.like(math.log(2, base)), total)  # equal infinities have no difference


def _for_floats(function: Callable[[Traced], Traced], otherwise: Any = None) -> Callable[[Traced], Traced]:
    """`function` on floats. Integers give the bool `otherwise`, or pass through."""
    return lambda x: (
        function(x)
        if is_float(x.dtype)
        else x
        if otherwise is None
        else x.holding(x.like(otherwise, BOOL).node)
    )


def _named(op: str) -> Callable[..., Traced]:
    return functools.partial(primitive, op)


def _logical(op: str) -> Callable[..., Traced]:
    return lambda *args: primitive(op, *(arg.astype(BOOL) for arg in args))


# Each takes arguments in the dtypes of NumPy's loop for that ufunc, with 16-bit floats widened.
_UFUNCS: dict[str, Callable[..., Any]] = {
    **{op: _named(op) for op in (*nodes.ARITHMETIC, *nodes.COMPARISONS, *nodes.BITWISE, *nodes.FLOATING)},
    **{f"arc{op[1:]}": _named(op) for op in ("asin", "acos", "atan", "asinh", "acosh", "atanh", "atan2")},
    **{op: _for_floats(_named(op)) for op in ("floor", "ceil", "trunc", "rint")},
    **{op: _named(op) for op in ("left_shift", "right_shift")},
    **{f"logical_{op}": _logical(f"bitwise_{op}") for op in ("and", "or", "xor")},
    "logical_not": _logical("invert"),
    "add": lambda x, y: primitive("bitwise_or" if x.dtype == BOOL else "add", x, y),
    "multiply": lambda x, y: primitive("bitwise_and" if x.dtype == BOOL else "multiply", x, y),
    "absolute": lambda x: x if x.dtype.kind in "bu" else primitive("absolute", x),
    "fabs": _named("absolute"),
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "greater": lambda x, y: primitive("less", y, x),
    "greater_equal": lambda x, y: primitive("less_equal", y, x),
    "fmax": lambda x, y: where((x >= y) | (y != y), x, y),
    "fmin": lambda x, y: where((x <= y) | (y != y), x, y),
    "fmod": lambda x, y: primitive("fmod" if is_float(x.dtype) else "modulo", x, y),
    "floor_divide": lambda x, y: _divmod(x, y)[0],
    "remainder": lambda x, y: _divmod(x, y)[1],
    "divmod": _divmod,
    "power": _power,
    "float_power": _power,
    "square": lambda x: x * x,
    "reciprocal": lambda x: primitive("divide" if is_float(x.dtype) else "quotient", x.like(1), x),
    "sign": _sign,
    "signbit": lambda x: x.view(f"i{x.dtype.itemsize}") < x.like(0, f"i{x.dtype.itemsize}"),
    "isnan": _for_floats(lambda x: x != x, False),
    "isinf": _for_floats(lambda x: abs(x) == x.like(np.inf), False),
    "isfinite": _for_floats(lambda x: abs(x) < x.like(np.inf), True),
    "heaviside": lambda x, y: where(x != x, x, where(x == x.like(0), y, (x > x.like(0)).astype(x.dtype))),
    "logaddexp": lambda x, y: _log_add(x, y, math.e),
    "logaddexp2": lambda x, y: _log_add(x, y, 2),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * x.like(math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * x.like(180 / math.pi)),
    # SciPy's names
    "gammaln": _named("lgamma"),
    "expit": lambda x: x.like(1) / (x.like(1) + np.exp(-x)),
}

# Powers that have a cheaper form with the same value.
_POWERS: dict[float, Callable[[Traced], Traced]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    -1: lambda x: x.like(1) / x,
    0.5: np.sqrt,
}


@functools.cache
def _loop(ufunc: np.ufunc, kinds: tuple[Any, ...], dtype: np.dtype | None) -> tuple[np.dtype, ...]:
    """The dtypes that NumPy computes in, arguments first. A Python number's kind is its type."""
    stand_ins, back = without_bfloat16((*kinds, dtype))
    fixed: dict[str, Any] = (
        {} if dtype is None else {"signature": (None,) * ufunc.nin + (stand_ins[-1],) * ufunc.nout}
    )
    loop = ufunc.resolve_dtypes((*stand_ins[:-1], *(None,) * ufunc.nout), **fixed)
    return tuple(back.get(each, each) for each in loop)


def _kind(value: Any) -> Any:
    if type(value) is Size:
        return type(value.zero)
    return value.dtype if isinstance(value, Traced) else BOOL if type(value) is bool else type(value)


@implements("ufunc.__call__")
def call(ufunc: np.ufunc, *inputs: Any, dtype: Any = None, **others: Any) -> Any:
    name = ufunc.__name__
    if name == "matmul":
        return np.dot(*inputs)
    if name not in _UFUNCS:
        raise TraceError(f"a row function cannot use np.{name}: use gr.map_fn, which takes any function")
    if others:
        raise TraceError(f"a row function cannot pass {', '.join(others)}= to np.{name}: write np.where")
    trace = trace_of(*inputs)
    args = [value if is_number(value) else lift(trace, value) for value in inputs]
    kinds = tuple(map(_kind, args))
    loop = _loop(ufunc, kinds, None if dtype is None else as_dtype(dtype))
    if kinds[0] is int or kinds[-1] is int:
        loop = _holding_integers(name, args, loop)
    if name == "power":
        exponent: Any = args[1]
        if is_number(exponent) and exponent in _POWERS and (exponent > 0 or is_float(loop[0])):
            return _POWERS[exponent](args[0].astype(loop[0]))
        _require_whole_power(args[1], loop[1])
    return _typed_call(name, loop, *[lift(trace, arg, own) for arg, own in zip(args, loop, strict=False)])


def _holding_integers(name: str, args: list[Any], loop: tuple[np.dtype, ...]) -> tuple[np.dtype, ...]:
    """Widens a loop of small integers that a Python int, or a row's size, could overflow."""
    if loop[0].kind not in "iu":
        return loop
    low, high = finite_range(loop[0])
    if any(type(arg) is Size for arg in args):
        return tuple(INT64 if each.kind in "iu" and each.itemsize < 4 else each for each in loop)
    if name in _RELATIONS and any(type(arg) is int and not low <= arg <= high for arg in args):
        # The answer is the same for every value, so a bound past any dtype's range gives it.
        args[:] = [math.copysign(math.inf, arg) if type(arg) is int else arg for arg in args]
        return (FLOAT64, FLOAT64, BOOL)
    return loop


def _require_whole_power(exponent: Any, dtype: np.dtype) -> None:
    message = "integers cannot be raised to a negative power, such as {}: cast them to a float first"
    if dtype.kind != "i":
        return
    if is_number(exponent):
        if exponent < 0:
            raise ValueError(message.format(exponent))
    elif exponent.dtype.kind == "i":
        (exponent >= exponent.like(0)).require(ValueError, message, exponent)


@remembered
def _typed_call(name: str, loop: tuple[np.dtype, ...], *args: Traced) -> Any:
    typed = [arg.astype(dtype).astype(widened(dtype)) for arg, dtype in zip(args, loop, strict=False)]
    if name in _RELATIONS and loop[0] != loop[1]:
        # int64 against uint64: a negative number is the smaller, and otherwise both fit in uint64.
        signs = [(arg >= arg.like(0)).astype(np.uint64) for arg in typed]
        bits = [arg.astype(np.uint64) for arg in typed]
        return where(signs[0] == signs[1], _UFUNCS[name](*bits), _UFUNCS[name](*signs))
    if name == "nextafter" and loop[0] in HALVES:
        raise TraceError(f"a row function cannot use np.nextafter on {loop[0]}")
    value = _UFUNCS[name](*typed)
    return (
        tuple(part.astype(loop[-1]) for part in value) if isinstance(value, tuple) else value.astype(loop[-1])
    )


@implements("clip")
def clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    x = lift(trace_of(x, a_min, a_max, min, max), x)
    low, high = (a_min if min is None else min), (a_max if max is None else max)
    if x.dtype.kind in "iu":  # a bound beyond the dtype clips nothing
        lowest, highest = finite_range(x.dtype)
        low = None if type(low) is int and low < lowest else low
        high = None if type(high) is int and high > highest else high
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


@implements("round", "around")
def _round(x: Traced, decimals: int = 0) -> Traced:
    if not is_float(x.dtype) and decimals >= 0:
        return x
    scale = 10.0 ** abs(decimals)
    rounded = np.rint(x * scale) / scale if decimals >= 0 else np.rint(x / scale) * scale
    return rounded.astype(x.dtype)


@implements("nan_to_num")
def _nan_to_num(
    x: Traced, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Traced:
    if not is_float(x.dtype):
        return x
    lowest, highest = finite_range(x.dtype)
    finite = where(x == np.inf, highest if posinf is None else posinf, x)
    return where(x != x, nan, where(x == -np.inf, lowest if neginf is None else neginf, finite))


@implements("isclose")
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Traced:
    close = (abs(a * 1.0 - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | ((a != a) & (b != b)) if equal_nan else close


@implements("full_like")
def full_like(x: Traced, fill_value: Any, dtype: Any = None) -> Traced:
    dtype = x.dtype if dtype is None else as_dtype(dtype)
    fill = lift(x.trace, fill_value, dtype).astype(dtype)
    (_, value), per_item, inner = aligned(x.holding(nodes.LENGTH), fill)
    return Traced(x.trace, value, per_item, inner)


implements("zeros_like")(lambda x, dtype=None: full_like(x, x.like(0), dtype))
implements("ones_like")(lambda x, dtype=None: full_like(x, x.like(1), dtype))
implements("astype")(Traced.astype)
implements("copy")(Traced.copy)
implements("shape")(lambda x: x.shape)
implements("ndim")(lambda x: x.ndim)
implements("size")(lambda x, axis=None: x.size if axis is None else x.shape[axis])
