"""Tensors made from a few numbers for each row: ranges and one-hot vectors."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuragged.arrays import as_array, as_axis, as_index_dtype, as_int, contiguous
from gpuragged.backend import Array
from gpuragged.composite import Composite
from gpuragged.dispatch import backend_for, common_device
from gpuragged.dtypes import OutOfRangeError, as_dtype, is_float, require_computable, widened
from gpuragged.ops.levels import peel, renest
from gpuragged.ops.operands import as_operand, common_dtype
from gpuragged.partition import partition_from_lengths
from gpuragged.rows.apply import Items, Operand, PerRow, Shared, apply, apply_flat
from gpuragged.rows.lookup import local_index
from gpuragged.rows.nodes import COLUMN_NUMBER, FLOAT32, FLOAT64, INT64
from gpuragged.rows.traced import Traced
from gpuragged.rows.ufuncs import where
from gpuragged.tensor import RaggedTensor

_TOO_LONG = 2**62


def range(
    starts: Any,
    limits: Any = None,
    deltas: Any = 1,
    dtype: Any = None,
    name: Any = None,
    row_splits_dtype: Any = np.int64,
) -> RaggedTensor:
    """Row i holds starts[i], starts[i] + deltas[i], ... short of limits[i]. One argument gives the limits.

    Each argument is a vector, or one number for all rows.

    >>> gr.range([3, 0, 1])
    <RaggedTensor [[0, 1, 2], [], [0]] int64>
    >>> gr.range([0, 9], [1, 7], [0.5, -1])
    <RaggedTensor [[0.0, 0.5], [9.0, 8.0]] float64>
    """
    splits_dtype = as_index_dtype(row_splits_dtype)
    given = {"starts": 0, "limits": starts} if limits is None else {"starts": starts, "limits": limits}
    arrays = _in_one_dtype({**given, "deltas": deltas}, dtype)
    if arrays[0].dtype.kind == "b":
        raise TypeError("a range needs numbers, not bools")
    if len(shapes := {array.shape for array in arrays} - {()}) > 1 or any(array.ndim > 1 for array in arrays):
        sizes = ", ".join(str(array.shape) for array in arrays)
        raise ValueError(f"starts, limits and deltas must be numbers or vectors of one size, not {sizes}")
    start, limit, delta = arrays if shapes else (array.reshape(1) for array in arrays)

    def bad_row(row: int) -> ValueError:
        first, last, step = (array[row if array.ndim else ()].item() for array in (start, limit, delta))
        error = OutOfRangeError if step else ValueError
        return error(f"row {row} is no range that can be counted: from {first} to {last} in steps of {step}")

    lengths = apply_flat(_length, *(_each(Items, array) for array in (start, limit, delta)))
    rows = partition_from_lengths(lengths, splits_dtype, bad_row)
    return RaggedTensor(apply(_steps, rows, _each(PerRow, start), _each(PerRow, delta)), rows)


def dense_range(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: Any = None) -> Array:
    """One range as an array, as `tf.range` gives.

    >>> gr.dense_range(2, 9, 3)
    array([2, 5, 8])
    """
    if any(np.ndim(number) for number in (start, limit, delta)):
        raise ValueError("start, limit and delta must be numbers; gr.range takes vectors")
    return range(start, limit, delta, dtype).values


def _in_one_dtype(given: dict[str, Any], dtype: Any) -> list[Array]:
    device, values = common_device(*given.values()), list(given.values())
    if dtype is None:
        # Numbers stay on the host until their dtype is known.
        dtype = common_dtype(values, [as_array(value, name=name) for name, value in given.items()])
    dtype = require_computable(as_dtype(dtype))
    return [as_array(value, device, dtype, name) for name, value in given.items()]


def _each(kind: type[Operand], array: Array) -> Operand:
    return kind(array) if array.ndim else Shared(array)


def _length(start: Traced, limit: Traced, delta: Traced) -> Traced:
    """Negative for a range that has no length, or none that could be stored."""
    if is_float(start.dtype):
        start, limit, delta = (x.astype(widened(x.dtype)) for x in (start, limit, delta))
        steps = np.maximum(np.ceil((limit - start) / delta), start.like(0))
        # The quotient is also 0 where it underflows, and that range still holds its start.
        ahead = where(delta > delta.like(0), start < limit, start > limit)
        steps = np.maximum(steps, ahead.astype(steps.dtype))
    else:
        rises = delta > delta.like(0)
        low, high = where(rises, start, limit), where(rises, limit, start)
        # Unsigned, the distance between any two integers is exact.
        span = (high.astype(INT64) - low.astype(INT64)).view(np.uint64)
        stride = where(rises, delta.astype(INT64), -delta.astype(INT64)).view(np.uint64)
        one = span.like(1)
        steps = where(low < high, (span - one) // np.maximum(stride, one) + one, span.like(0))
    countable = (delta != delta.like(0)) & (steps < steps.like(_TOO_LONG))
    return where(countable, steps.astype(INT64), start.like(-1, INT64))


def _steps(start: Traced, delta: Traced) -> Traced:
    # Unlike repeated addition, this never stalls or drifts.
    wide, position = FLOAT64 if is_float(start.dtype) else INT64, local_index(start)
    offset = where(
        position == position.like(0), start.like(0, wide), position.astype(wide) * delta.astype(wide)
    )
    return (start.astype(wide) + offset).astype(start.dtype)


def one_hot(
    indices: Any,
    depth: int,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: Any = None,
) -> Any:
    """For each index, `depth` values along a new axis, with a 1 at the index and 0 elsewhere.

    An index outside range(depth) gives all 0. The dtype is that of the values given, or else float32.

    >>> gr.one_hot(gr.constant([[0, 1], [-1]]), 2)
    <RaggedTensor [[[1.0, 0.0], [0.0, 1.0]], [[0.0, 0.0]]] float32>
    """
    device, depth = common_device(indices, on_value, off_value), as_int(depth, "depth", 0)
    x = as_operand(indices, device, "indices")
    partitions, flat = peel(x)
    if isinstance(flat, Composite) or (flat.dtype.kind not in "iu" and flat.size):
        raise TypeError(f"indices must hold integers, not {getattr(flat, 'dtype', 'records')}")
    place = as_axis(-1 if axis is None else axis, x.ndim + 1) - len(partitions)
    if partitions and place < 1:
        raise ValueError(f"axis ({axis}) must come after the last ragged axis, {len(partitions)}")
    marks = _marks(on_value, off_value, dtype, device)
    hot = apply_flat(_hot, Items(flat.reshape(-1)), *map(Shared, marks), depth).reshape((*flat.shape, depth))
    if place < flat.ndim:
        hot = contiguous(backend_for(device).xp.moveaxis(hot, -1, place))
    return renest(hot, partitions)


def _marks(on_value: Any, off_value: Any, dtype: Any, device: str) -> list[Array]:
    given = {"on_value": on_value, "off_value": off_value}
    if dtype is None:
        chosen = [value for value in given.values() if value is not None]
        dtype = common_dtype(chosen, [as_array(value) for value in chosen]) if chosen else FLOAT32
    defaults = {"on_value": True, "off_value": False}
    marks = [
        as_array(defaults[name] if value is None else value, device, dtype, name)
        for name, value in given.items()
    ]
    if any(mark.ndim for mark in marks):
        raise ValueError("on_value and off_value must be single numbers")
    return marks


def _hot(index: Traced, on: Traced, off: Traced, depth: int) -> Traced:
    column = index.like(0, INT64) if depth == 1 else index.plain(COLUMN_NUMBER)
    return where(index.astype(INT64).with_inner((1,)) == column.with_inner((depth,)), on, off)
