"""Functions that keep a row's length and look along it. Each also works on the row inside `map_rows`.

Where `axis` defaults to None, that is the innermost ragged axis, or axis 0 of a dense array, which then
counts as one row.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuragged.arrays import as_distance
from gpuragged.composite import as_tensor
from gpuragged.dispatch import common_device
from gpuragged.dtypes import promote, sum_dtype, widened
from gpuragged.ops.axes import along_axis
from gpuragged.ops.levels import Partitions, merge_levels
from gpuragged.ops.operands import numeric_levels
from gpuragged.partition import RowPartition, one_row
from gpuragged.rows import lookup
from gpuragged.rows.along import accumulate, floated, scan
from gpuragged.rows.apply import Items, PerRow, Shared, apply
from gpuragged.rows.launch import evaluate
from gpuragged.rows.nodes import BOOL, INT64, ITEM, POSITION, identity
from gpuragged.rows.trace import TraceError
from gpuragged.rows.traced import Traced, is_number, lift
from gpuragged.rows.ufuncs import where
from gpuragged.tensor import levels, nest


def _running(row: Traced, ufunc: np.ufunc, exclusive: bool, reverse: bool) -> Traced:
    if exclusive:  # shifting first is exact, where taking each item off its own running total is not
        nothing = row.like(identity(ufunc.__name__, INT64))
        row = lookup.neighbour(row, row.length.like(1 if reverse else -1), nothing)
    return accumulate(ufunc, row, reverse=reverse)


def cumsum(x: Any, axis: int = 0, exclusive: bool = False, reverse: bool = False, name: Any = None) -> Any:
    """Running sums. `exclusive` leaves each item out of its own, and `reverse` starts from the end.

    The default axis is TensorFlow's, 0: down the rows.

    >>> gr.cumsum(gr.constant([[1, 2, 3], [4]]), axis=1)
    <RaggedTensor [[1, 3, 6], [4]] int64>
    """
    return along_axis(_running, x, axis, np.add, bool(exclusive), bool(reverse))


def cumprod(
    x: Any, axis: int | None = None, exclusive: bool = False, reverse: bool = False, name: Any = None
) -> Any:
    """Running products.

    >>> gr.cumprod(gr.constant([[1, 2, 3], [4]]))
    <RaggedTensor [[1, 2, 6], [4]] int64>
    """
    return along_axis(_running, x, axis, np.multiply, bool(exclusive), bool(reverse))


def cummax(x: Any, axis: int | None = None, reverse: bool = False) -> Any:
    """Running maxima.

    >>> gr.cummax(gr.constant([[1, 3, 2], [0]]))
    <RaggedTensor [[1, 3, 3], [0]] int64>
    """
    return along_axis(_running, x, axis, np.maximum, False, bool(reverse))


def cummin(x: Any, axis: int | None = None, reverse: bool = False) -> Any:
    """Running minima.

    >>> gr.cummin(gr.constant([[2, 3, 1], [5]]))
    <RaggedTensor [[2, 2, 1], [5]] int64>
    """
    return along_axis(_running, x, axis, np.minimum, False, bool(reverse))


def _below_maximum(row: Traced) -> Traced:
    return row - row.max(0, initial=row.like(-np.inf))


def _softmax(row: Traced) -> Traced:
    row, dtype = floated(row)
    weights = np.exp(_below_maximum(row))
    return (weights * np.reciprocal(weights.sum(0))).astype(dtype)


def softmax(logits: Any, axis: int | None = None, name: Any = None) -> Any:
    """exp(logits), scaled to sum to 1 along `axis`, which is the last by default.

    >>> gr.softmax(gr.constant([[0.0, 0.0], [], [900.0]]))
    <RaggedTensor [[0.5, 0.5], [], [1.0]] float64>
    """
    return along_axis(_softmax, logits, -1 if axis is None else axis)


def _log_softmax(row: Traced) -> Traced:
    row, dtype = floated(row)
    lowered = _below_maximum(row)
    return (lowered - np.log(np.exp(lowered).sum(0))).astype(dtype)


def log_softmax(logits: Any, axis: int | None = None, name: Any = None) -> Any:
    """The logarithm of `softmax`, without its underflow.

    >>> gr.log_softmax(gr.constant([[0.0, -900.0]]))
    <RaggedTensor [[0.0, -900.0]] float64>
    """
    return along_axis(_log_softmax, logits, -1 if axis is None else axis)


def _as_option(value: Any) -> Any:
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value


def _shift(row: Traced, by: Any, fill: Any) -> Traced:
    offset = -lift(row.trace, by, INT64).astype(INT64)
    if offset.ndim:
        raise TraceError("gr.shift moves a whole row by one distance: `by` cannot differ within a row")
    return lookup.neighbour(row, offset, row.like(0) if fill is None else fill)


def shift(x: Any, by: int = 1, fill: Any = None, axis: int | None = None) -> Any:
    """Moves each row's items `by` places later, or earlier if negative. `fill`, 0 by default, takes the gaps.

    >>> gr.shift(gr.constant([[1, 2, 3], [4]]), -1, fill=-100)
    <RaggedTensor [[2, 3, -100], [-100]] int64>
    """
    by = by if isinstance(by, Traced) else as_distance(by, "by")
    return along_axis(_shift, x, axis, by, _as_option(fill))


def _diff(row: Traced, fill: Any) -> Traced:
    before = lookup.neighbour(row, row.length.like(-1), row.like(0))
    is_first = (lookup.local_index(row) == row.length.like(0)).with_inner((1,) * len(row.inner))
    change = row != before if row.dtype == BOOL else row - before
    return where(is_first, row.like(0) if fill is None else fill, change)


def diff(x: Any, fill: Any = None, axis: int | None = None) -> Any:
    """Each item less the one before it. Rows keep their length: the first item gets `fill`, 0 by default.

    >>> gr.diff(gr.constant([[1, 4, 9], [7]]))
    <RaggedTensor [[0, 3, 5], [0]] int64>
    """
    return along_axis(_diff, x, axis, _as_option(fill))


def local_index(x: Any) -> Any:
    """Each item's position within its row.

    >>> gr.local_index(gr.constant([[7, 8], [9]]))
    <RaggedTensor [[0, 1], [0]] int64>
    """
    if isinstance(x, Traced):
        return lookup.local_index(x)
    partitions, values = levels(as_tensor(x, name="x"))
    return nest(evaluate(POSITION, ITEM, _innermost(partitions, values)), partitions)


def _innermost(partitions: Partitions, values: Any) -> RowPartition:
    if not partitions and not values.ndim:
        raise ValueError("x must have at least one axis")
    return partitions[-1] if partitions else one_row(values)


def _linear_scan(row: Traced, decay: Any, reverse: bool) -> Traced:
    decay = decay if is_number(decay) else lift(row.trace, decay)
    dtype = sum_dtype(promote(row.dtype, decay if is_number(decay) else decay.dtype))
    decay = lift(row.trace, decay, widened(dtype))
    if decay.per_item:
        decay = decay.with_inner(decay.inner + (1,) * (row.ndim - decay.ndim))
    return scan("linear", reverse, row.astype(widened(dtype)), decay.astype(widened(dtype))).astype(dtype)


def linear_scan(x: Any, decay: Any, reverse: bool = False) -> Any:
    """y[t] = x[t] + decay[t] * y[t - 1] along each row; with `reverse`, y[t + 1] in its place.

    `decay` is a number, one for each row, or a ragged tensor with one for each item.

    >>> gr.linear_scan(gr.constant([[1.0, 0.0, 4.0], [2.0]]), 0.5, reverse=True)
    <RaggedTensor [[2.0, 2.0, 4.0], [2.0]] float64>
    """
    if isinstance(x, Traced):
        return _linear_scan(x, decay, bool(reverse))
    partitions, values = numeric_levels(as_tensor(x, common_device(x, decay), "x"))
    rows, decay = _innermost(partitions, values), _as_option(decay)
    if not is_number(decay) and not isinstance(decay, np.generic):
        decay = _decay_operand(as_tensor(decay, rows.device, "decay"), partitions, rows)
    return nest(apply(_linear_scan, rows, Items(values), decay, bool(reverse)), partitions)


def _decay_operand(decay: Any, partitions: Partitions, rows: RowPartition) -> Any:
    own, values = numeric_levels(decay, "decay")
    if not values.ndim:
        return Shared(values)
    per_item = len(own) == len(partitions)
    merge_levels(partitions if per_item else partitions[:-1], own, "x and decay")
    if len(values) != (rows.total if per_item else rows.count):
        raise ValueError(
            f"decay, of shape {decay.shape}, must be a number, one for each row or one for each item"
        )
    if per_item:
        return Items(values)
    return PerRow(values.reshape(len(values)) if values.size == len(values) else values)
