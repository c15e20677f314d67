"""What each reduction computes: on one row, and on the columns of rows that line up."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuragged.backend import Array
from gpuragged.dtypes import finite_range, is_float, mean_dtype, sum_dtype, widened
from gpuragged.ops.regroup import Columns, Groups
from gpuragged.rows.along import floated
from gpuragged.rows.apply import Items, apply_flat
from gpuragged.rows.nodes import BOOL
from gpuragged.rows.traced import Traced, lift
from gpuragged.rows.ufuncs import clip, where


class Reducer(NamedTuple):
    """`row` takes NumPy's (x, axis, keepdims=). Both take the reduction's `initial`, if it has one."""

    row: Callable[..., Any]
    columns: Callable[..., Array]

    def __call__(self, meeting: Groups | Columns, values: Array, initial: Any = None) -> Array:
        if isinstance(meeting, Groups):
            return meeting.apply(reduce_row, values, self.row, initial)
        return self.columns(meeting, values, *([] if initial is None else [initial]))


def reduce_row(
    row: Traced, reduce: Callable[..., Traced], initial: Any, axis: Any = 0, keepdims: bool = False
) -> Traced:
    return reduce(row, axis, keepdims=keepdims, **({} if initial is None else {"initial": initial}))


def _rounded(values: Array, dtype: np.dtype) -> Array:
    return values if values.dtype == dtype else apply_flat(Traced.astype, Items(values), dtype)


def _accumulating(combiner: str) -> Callable[[Columns, Array], Array]:
    def combine(columns: Columns, values: Array) -> Array:
        dtype = sum_dtype(values.dtype)
        return _rounded(columns.combine(combiner, values, widened(dtype)), dtype)

    return combine


def _extreme(ufunc: np.ufunc) -> Callable[..., Array]:
    def combine(columns: Columns, values: Array, initial: Any = None) -> Array:
        best = _rounded(columns.combine(ufunc.__name__, values, widened(values.dtype)), values.dtype)
        if initial is not None:
            return apply_flat(_with_initial, Items(best), ufunc, initial)
        if columns.level.uniform is None or not is_float(values.dtype):
            return best  # only a uniform axis has columns that no row reaches
        empty = finite_range(values.dtype)[ufunc is np.minimum]
        return apply_flat(_unless_empty, Items(best), Items(columns.counts(values.ndim)), empty)

    return combine


def _with_initial(best: Traced, ufunc: np.ufunc, initial: Any) -> Traced:
    return ufunc(best, lift(best.trace, initial, best.dtype).astype(best.dtype))


def _unless_empty(value: Traced, count: Traced, empty: float) -> Traced:
    return where(count == count.like(0), empty, value)


def _share(
    total: Traced, count: Traced, dtype: np.dtype, finish: Callable[[Traced], Traced] = np.positive
) -> Traced:
    return finish(total / count.astype(total.dtype)).astype(dtype)


def _float_sum(columns: Columns, values: Array) -> tuple[Array, Array]:
    return columns.combine("add", values, widened(mean_dtype(values.dtype))), columns.counts(values.ndim)


def _mean_of_columns(columns: Columns, values: Array) -> Array:
    total, count = _float_sum(columns, values)
    return apply_flat(_share, Items(total), Items(count), mean_dtype(values.dtype))


def _squared_distance(x: Traced, mean: Traced) -> Traced:
    return np.square(x.astype(mean.dtype) - mean)


def _spread(finish: Callable[[Traced], Traced]) -> Callable[[Columns, Array], Array]:
    def combine(columns: Columns, values: Array) -> Array:
        total, count = _float_sum(columns, values)
        mean = apply_flat(_share, Items(total), Items(count), total.dtype)
        squares = columns.sum_of(_squared_distance, values, mean)
        return apply_flat(_share, Items(squares), Items(count), mean_dtype(values.dtype), finish)

    return combine


def _finite(top: Traced) -> Traced:
    """What to subtract before exp: the maximum, unless that is infinite."""
    return where(np.isfinite(top), top, top.like(0))


def _exp_below(x: Traced, top: Traced) -> Traced:
    return np.exp(x.astype(top.dtype) - _finite(top))


def _log_above(total: Traced, top: Traced, dtype: np.dtype) -> Traced:
    return (_finite(top) + np.log(total)).astype(dtype)


def _logsumexp(x: Traced, axis: Any, keepdims: bool) -> Traced:
    x, dtype = floated(x)
    lowest = x.like(-np.inf)
    total = _exp_below(x, x.max(axis, keepdims=True, initial=lowest)).sum(axis, keepdims=keepdims)
    return _log_above(total, x.max(axis, keepdims=keepdims, initial=lowest), dtype)


def _logsumexp_of_columns(columns: Columns, values: Array) -> Array:
    dtype = mean_dtype(values.dtype)
    top = columns.combine("maximum", values, widened(dtype))
    return apply_flat(_log_above, Items(columns.sum_of(_exp_below, values, top)), Items(top), dtype)


def _dampened(total: Traced, count: Traced, dtype: np.dtype, divisor: Callable[[Traced], Traced]) -> Traced:
    return (total / divisor(clip(count, count.like(1), None).astype(total.dtype))).astype(dtype)


def _sum_over(divisor: Callable[[Traced], Traced]) -> Reducer:
    """The sum over a function of the count, which is 0 where there is nothing to sum."""

    def row(x: Traced, axis: Any, keepdims: bool) -> Traced:
        wide, dtype = floated(x)
        return _dampened(wide.sum(axis), x.length, dtype, divisor)

    def columns(columns: Columns, values: Array) -> Array:
        total, count = _float_sum(columns, values)
        return apply_flat(_dampened, Items(total), Items(count), mean_dtype(values.dtype), divisor)

    return Reducer(row, columns)


SUM, PROD = Reducer(np.sum, _accumulating("add")), Reducer(np.prod, _accumulating("multiply"))
MAX, MIN = Reducer(np.max, _extreme(np.maximum)), Reducer(np.min, _extreme(np.minimum))
ANY = Reducer(np.any, lambda columns, values: columns.combine("maximum", values, BOOL))
ALL = Reducer(np.all, lambda columns, values: columns.combine("minimum", values, BOOL))
MEAN = Reducer(np.mean, _mean_of_columns)
VARIANCE, STD = Reducer(np.var, _spread(np.positive)), Reducer(np.std, _spread(np.sqrt))
LOGSUMEXP = Reducer(_logsumexp, _logsumexp_of_columns)
SEGMENT_MEAN, SEGMENT_SQRT_N = _sum_over(np.positive), _sum_over(np.sqrt)
