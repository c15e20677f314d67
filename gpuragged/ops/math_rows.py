"""TensorFlow's elementwise functions that are no one NumPy ufunc, as row functions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuragged.dtypes import finite_range, is_float, mean_dtype, promote, widened
from gpuragged.rows.traced import Size, Traced, is_number, lift, trace_of
from gpuragged.rows.ufuncs import clip, math_function, primitive, where

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772848, 1.0507009873554804934


def _typed(
    result_dtype: Callable[[np.dtype], np.dtype], formula: Callable[..., Any]
) -> Callable[..., Traced]:
    """The formula on operands of one dtype. 16-bit floats are rounded once, at the end."""

    @functools.wraps(formula)
    def typed(*operands: Any) -> Traced:
        kinds = (x.zero if type(x) is Size else x if is_number(x) else x.dtype for x in operands)
        trace, dtype = trace_of(*operands), result_dtype(promote(*kinds))
        wide = widened(dtype)
        return formula(*(lift(trace, x, wide).astype(wide) for x in operands)).astype(dtype)

    return typed


in_floats = functools.partial(_typed, mean_dtype)
in_common_dtype = functools.partial(_typed, lambda dtype: dtype)


def special(name: str) -> Callable[[Traced], Traced]:
    return functools.partial(math_function, name)


def zero_where_first_is(formula: Callable[[Any, Any], Any]) -> Callable[..., Traced]:
    return in_floats(lambda x, y: where(x == x.like(0), x.like(0), formula(x, y)))


def zero_where_second_is(formula: Callable[[Any, Any], Any]) -> Callable[..., Traced]:
    return in_floats(lambda x, y: where(y == y.like(0), y.like(0), formula(x, y)))


def round_to_even(x: Traced) -> Any:
    return np.rint(x) if is_float(x.dtype) else x


@in_floats
def rsqrt(x: Traced) -> Traced:
    return x.like(1) / np.sqrt(x)


@in_floats
def reciprocal_no_nan(x: Traced) -> Traced:
    return where(x == x.like(0), x.like(0), x.like(1) / x)


@in_common_dtype
def squared_difference(x: Traced, y: Traced) -> Any:
    return np.square(x - y)


@in_common_dtype
def truncatediv(x: Traced, y: Traced) -> Any:
    if x.dtype.kind == "b":
        raise TypeError("truncatediv takes integers and floats, not bool")
    return np.trunc(x / y) if is_float(x.dtype) else primitive("quotient", x, y)


@in_floats
def sigmoid(x: Traced) -> Traced:
    return x.like(1) / (x.like(1) + np.exp(-x))


@in_floats
def softplus(x: Traced) -> Traced:
    return relu(x) + np.log1p(np.exp(-abs(x)))


@in_floats
def log_sigmoid(x: Traced) -> Traced:
    return -softplus(-x)


@in_floats
def softsign(x: Traced) -> Traced:
    return where(np.isinf(x), np.sign(x), x / (abs(x) + x.like(1)))


def relu(x: Traced) -> Any:
    return np.maximum(x, x.like(0))


def relu6(x: Traced) -> Any:
    return np.minimum(relu(x), x.like(6))


@in_floats
def leaky_relu(x: Traced, alpha: Traced) -> Traced:
    return where(x > x.like(0), x, x * alpha)


@in_floats
def elu(x: Traced) -> Traced:
    return where(x < x.like(0), np.expm1(x), x)


@in_floats
def selu(x: Traced) -> Traced:
    return where(x < x.like(0), np.expm1(x) * x.like(_SELU_ALPHA), x) * x.like(_SELU_SCALE)


def _gated(x: Traced, gate: Traced) -> Traced:
    """x * gate, where a closed gate lets not even -inf through."""
    return where(gate == gate.like(0), gate, x * gate)


@in_floats
def silu(x: Traced, beta: Traced) -> Traced:
    return _gated(x, sigmoid(x * beta))


@in_floats
def gelu(x: Traced) -> Traced:
    return _gated(x, math_function("erfc", x * x.like(-math.sqrt(0.5))) * x.like(0.5))


@in_floats
def gelu_by_tanh(x: Traced) -> Traced:
    cubic = x + x * x * x * x.like(0.044715)
    return _gated(x, sigmoid(cubic * x.like(2 * math.sqrt(2 / math.pi))))  # (1 + tanh(t)) / 2 is sigmoid(2t)


@in_floats
def sigmoid_cross_entropy(labels: Traced, logits: Traced) -> Traced:
    return relu(logits) - logits * labels + np.log1p(np.exp(-abs(logits)))


def clip_by_value(x: Any, low: Any, high: Any) -> Traced:
    return clip(clip(lift(trace_of(x, low, high), x), None, high), low, None)


def total(*terms: Any) -> Traced:
    return functools.reduce(np.add, terms)


def saturate(x: Traced, dtype: np.dtype) -> Traced:
    if dtype.kind == "b" or x.dtype.kind == "b" or (is_float(x.dtype) and not is_float(dtype)):
        return x.astype(dtype)  # a cast from a float to an integer saturates by itself
    (low, high), (own_low, own_high) = finite_range(dtype), finite_range(x.dtype)
    if not is_float(x.dtype):
        low, high = int(low), int(high)
    return clip(x, low if low > own_low else None, high if high < own_high else None).astype(dtype)
