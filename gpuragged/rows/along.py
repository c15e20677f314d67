"""NumPy's reductions and scans on traced values.

Along the row they fuse. Along a trailing axis the value is computed first, and gets a kernel of its own.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuragged.arrays import as_axes, as_axis
from gpuragged.dtypes import as_dtype, finite_range, is_float, mean_dtype, sum_dtype, widened
from gpuragged.rows import nodes
from gpuragged.rows.apply import Items, apply, apply_on_axes
from gpuragged.rows.nodes import BOOL, COLUMN_NUMBER, INT64, ITEM, POSITION, node
from gpuragged.rows.trace import TraceError
from gpuragged.rows.traced import Traced, aligned, implements, lift, remembered, trace_of
from gpuragged.rows.ufuncs import full_like, where

_LOGICAL = {"logical_and": "minimum", "logical_or": "maximum", "logical_xor": "bitwise_xor"}
_ON_BOOL = {"add": "maximum", "multiply": "minimum"}


def on_trailing_axes(
    function: Callable[..., Traced], x: Traced, axes: tuple[int, ...], *options: Any
) -> Traced:
    """A function of a row, applied to `x` along axes other than its row's."""
    array_axes = tuple(axis + (not x.per_item) for axis in axes)
    array = apply_on_axes(function, x.trace.force(x.result), array_axes, *options)
    return Traced(x.trace, *x.trace.feed(array, x.per_item))


def fold(row: Traced, combiner: str) -> Traced:
    """The row's items combined, in their own dtype."""
    if row.dtype == BOOL:
        combiner = _ON_BOOL.get(combiner, combiner)
    return Traced(row.trace, node("reduce", row.dtype, row.node, detail=combiner), False, row.inner)


def _combine(combiner: str, x: Traced, axis: Any, keepdims: bool) -> Traced:
    axes = as_axes(axis, x.ndim)
    sizes = (1, *x.inner) if x.per_item else x.inner
    per_item = x.per_item and 0 not in axes
    trailing = axes
    if x.per_item and 0 in axes:
        x, trailing = fold(x, combiner), tuple(axis - 1 for axis in axes[1:])
    if math.prod(x.shape[axis] for axis in trailing) != 1:
        x = on_trailing_axes(fold, x, trailing, combiner)
    kept = [1 if axis in axes else size for axis, size in enumerate(sizes) if keepdims or axis not in axes]
    return x.with_inner(tuple(kept[per_item:]))


def _count(x: Traced, axis: Any) -> Traced:
    """How many values a reduction over `axis` combines."""
    axes = as_axes(axis, x.ndim)
    along_row = x.per_item and 0 in axes
    fixed = math.prod(x.shape[axis] for axis in axes[along_row:])
    if not along_row:
        return x.like(fixed, INT64)
    return x.length if fixed == 1 else x.length * x.like(fixed, INT64)


def _typed(ufunc: np.ufunc, x: Traced, dtype: Any) -> tuple[str, Traced, np.dtype]:
    """The combiner for a ufunc, `x` in the dtype to accumulate in, and the result's dtype."""
    name = ufunc.__name__
    if name in _LOGICAL:
        return _LOGICAL[name], x.astype(BOOL), BOOL
    if name not in nodes.COMBINERS or (name.startswith("bitwise") and is_float(x.dtype)):
        raise TraceError(f"a row function cannot reduce or accumulate {x.dtype} with np.{name}")
    natural = sum_dtype(x.dtype) if name in _ON_BOOL else x.dtype
    dtype = natural if dtype is None else as_dtype(dtype)
    return name, x.astype(dtype).astype(widened(dtype)), dtype


@implements("ufunc.reduce")
@remembered
def reduce(
    ufunc: np.ufunc,
    x: Traced,
    axis: Any = 0,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    **others: Any,
) -> Traced:
    mask = others.pop("where", True)
    if others:
        raise TraceError(f"a row function cannot pass {', '.join(others)}= to a reduction")
    combiner, values, dtype = _typed(ufunc, x, dtype)
    if mask is not True:
        values = where(mask, values, values.like(nodes.identity(combiner, values.dtype)))
    total = _combine(combiner, values, axis, keepdims)
    if initial is not None:
        return ufunc(total, lift(x.trace, initial, dtype).astype(dtype).astype(total.dtype)).astype(dtype)
    if combiner in ("maximum", "minimum") and is_float(dtype):
        count = (
            _count(x, axis) if mask is True else full_like(values, mask, INT64).sum(axis, keepdims=keepdims)
        )
        extreme = finite_range(dtype)[combiner == "minimum"]
        total = where(count == count.like(0), total.like(extreme), total)
    return total.astype(dtype)


def _register_reduction(ufunc: np.ufunc, *names: str) -> None:
    implements(*names)(lambda x, axis=None, *dtype, **options: reduce(ufunc, x, axis, *dtype, **options))


_register_reduction(np.add, "sum")
_register_reduction(np.multiply, "prod")
_register_reduction(np.maximum, "max", "amax")
_register_reduction(np.minimum, "min", "amin")
_register_reduction(np.logical_or, "any")
_register_reduction(np.logical_and, "all")
implements("count_nonzero")(lambda x, axis=None, **options: x.astype(BOOL).sum(axis, **options))
implements("ptp")(lambda x, axis=None, **options: x.max(axis, **options) - x.min(axis, **options))


def floated(x: Traced, dtype: Any = None) -> tuple[Traced, np.dtype]:
    """`x` in the float dtype to compute in, and the dtype to round the result to."""
    dtype = mean_dtype(x.dtype) if dtype is None else as_dtype(dtype)
    return x.astype(widened(mean_dtype(dtype))), dtype


@implements("mean")
@remembered
def _mean(x: Traced, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Traced:
    x, dtype = floated(x, dtype)
    return (x.sum(axis, keepdims=keepdims) / _count(x, axis).astype(x.dtype)).astype(dtype)


@implements("var")
@remembered
def _var(
    x: Traced, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Traced:
    x, dtype = floated(x, dtype)
    deviation = x - x.mean(axis, keepdims=True)
    freedom = _count(x, axis).astype(x.dtype)
    if ddof:
        freedom = np.maximum(freedom - ddof, x.like(0))
    return ((deviation * deviation).sum(axis, keepdims=keepdims) / freedom).astype(dtype)


@implements("std")
@remembered
def _std(x: Traced, axis: Any = None, dtype: Any = None, **options: Any) -> Traced:
    x, dtype = floated(x, dtype)
    return np.sqrt(x.var(axis, **options)).astype(dtype)


@implements("average")
def _average(x: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Traced:
    if weights is None:
        return _mean(x, axis, keepdims=keepdims)
    weighted = x * weights
    if x.ndim != np.ndim(weights):
        raise TraceError("a row function's np.average needs weights with the axes of the values")
    shares = full_like(weighted, weights)
    return weighted.sum(axis, keepdims=keepdims) / shares.sum(axis, keepdims=keepdims)


@implements("nansum")
def _nansum(x: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    return x.sum(axis, keepdims=keepdims, where=x == x)


@implements("nanmean")
def _nanmean(x: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    x, dtype = floated(x)
    count = (x == x).sum(axis, keepdims=keepdims)
    return (_nansum(x, axis, keepdims=keepdims) / count.astype(x.dtype)).astype(dtype)


@implements("norm")
def _norm(x: Traced, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Traced:
    if ord is not None and (ord != 2 or len(as_axes(axis, x.ndim)) != 1):
        raise TraceError(f"a row function cannot use np.linalg.norm with ord={ord}: write out its sum")
    x, dtype = floated(x)
    return np.sqrt((x * x).sum(axis, keepdims=keepdims)).astype(dtype)


@implements("dot")
def _dot(x: Any, y: Any) -> Traced:
    x, y = (lift(trace_of(x, y), value) for value in (x, y))
    if x.ndim == 1 and y.ndim in (1, 2) and x.per_item == y.per_item:
        product, axis = x.with_inner(x.inner + (1,) * (y.ndim - 1)) * y, 0
    elif x.ndim == 2 and y.ndim == 1 and not y.per_item:
        product, axis = x * y, 1
    else:
        raise TraceError("a row function can multiply only by a vector: apply gr.matmul outside it")
    if not (x.per_item and axis == 0) and x.inner[-1] != y.inner[0]:
        raise ValueError(f"cannot multiply {x!r} by {y!r}: their inner sizes differ")
    return product.sum(axis, dtype=product.dtype)


def _flat_index(x: Traced, axis: Any) -> Traced:
    """Each value's index along `axis`, or in the flattened value."""
    width = math.prod(x.inner)
    column = Traced(x.trace, COLUMN_NUMBER, False, x.inner) if width != 1 else x.like(0, INT64)
    position = Traced(x.trace, POSITION, True, (1,) * len(x.inner))
    if axis is None:
        if not x.per_item:
            return column
        return position if width == 1 else position * x.like(width, INT64) + column
    axis = as_axis(axis, x.ndim) - x.per_item
    if axis < 0:
        return position
    return column // x.like(math.prod(x.inner[axis + 1 :]), INT64) % x.like(x.inner[axis], INT64)


@remembered
def _first_extreme(ufunc: np.ufunc, x: Traced, axis: Any, keepdims: bool) -> Traced:
    x = x.astype(widened(x.dtype))
    best = _combine(ufunc.__name__, x, axis, keepdims=True)
    found = (x == best) | (x != x) if is_float(x.dtype) else x == best
    nowhere = x.like(nodes.identity("minimum", INT64), INT64)
    first = _combine("minimum", where(found, _flat_index(x, axis), nowhere), axis, keepdims)
    return where(first == nowhere, first.like(-1), first)


implements("argmax")(lambda x, axis=None, *, keepdims=False: _first_extreme(np.maximum, x, axis, keepdims))
implements("argmin")(lambda x, axis=None, *, keepdims=False: _first_extreme(np.minimum, x, axis, keepdims))


def scan(combiner: str, reverse: bool, *values: Traced) -> Traced:
    """An inclusive scan along the row, of values that have the dtype to accumulate in."""
    trace = values[0].trace
    operands, _, inner = aligned(*values)
    if operands[0].dtype == BOOL:
        combiner = _ON_BOOL.get(combiner, combiner)
    if trace.reverse in (None, reverse):
        trace.reverse = reverse
        return Traced(
            trace, node("scan", operands[0].dtype, *operands, detail=combiner, varies=ITEM), True, inner
        )
    # A kernel scans in one direction, so the other takes a kernel of its own.
    arrays = [Items(trace.force(Traced(trace, operand, True, inner).result)) for operand in operands]
    return Traced(trace, *trace.feed(apply(scan, trace.rows, combiner, reverse, *arrays), True))


@implements("ufunc.accumulate")
def accumulate(ufunc: np.ufunc, x: Traced, axis: Any = 0, dtype: Any = None, reverse: bool = False) -> Traced:
    if axis is None and x.ndim != 1:
        raise TraceError("a row function cannot flatten a row to scan it: give the axis")
    axis = as_axis(axis or 0, x.ndim)
    if axis > 0 or not x.per_item:
        return on_trailing_axes(_accumulate_row, x, (axis,), ufunc, dtype, reverse)
    return _accumulate_row(x, ufunc, dtype, reverse)


def _accumulate_row(row: Traced, ufunc: np.ufunc, dtype: Any, reverse: bool) -> Traced:
    combiner, values, dtype = _typed(ufunc, row, dtype)
    return scan(combiner, reverse, values).astype(dtype)


implements("cumsum")(lambda x, axis=None, dtype=None: accumulate(np.add, x, axis, dtype))
implements("cumprod")(lambda x, axis=None, dtype=None: accumulate(np.multiply, x, axis, dtype))
