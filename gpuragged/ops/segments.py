"""Reductions by segment id. The ids cover the leading axes of the data, and a negative id drops its item."""

from __future__ import annotations

import math
from typing import Any

from gpuragged.arrays import as_indices, as_int, convert, one_of
from gpuragged.backend import Array
from gpuragged.composite import as_tensor
from gpuragged.dispatch import backend_for, backend_of, common_device
from gpuragged.dtypes import INT32, as_dtype
from gpuragged.ops import reducers
from gpuragged.ops.levels import Partitions, merge_levels, unnest, with_ragged_rank
from gpuragged.ops.operands import numeric_levels
from gpuragged.ops.reducers import Reducer
from gpuragged.ops.regroup import Groups, regroup
from gpuragged.partition import one_row
from gpuragged.rows.apply import Items, apply, apply_flat, reduce_flat
from gpuragged.rows.nodes import INT64, ROW_NUMBER
from gpuragged.rows.traced import Traced
from gpuragged.rows.ufuncs import where
from gpuragged.tensor import nest


def _under_ids(data: Any, ids: Any, names: tuple[str, str]) -> tuple[Partitions, Array, Array]:
    """For ids shaped like the leading axes of `data`: its other partitions, its values, and the flat ids."""
    device = common_device(data, ids)
    data, ids = as_tensor(data, device, names[0]), as_tensor(ids, device, names[1])
    if not 0 < ids.ndim <= data.ndim or len(ids) != len(data):
        raise ValueError(
            f"{names[1]}, of shape {ids.shape}, must match the leading axes of {names[0]}, {data.shape}"
        )
    depth = ids.ndim - 1
    own, flat_ids = unnest(ids, depth)
    partitions, values = numeric_levels(with_ragged_rank(data, depth), names[0])
    merge_levels(partitions[:depth], own, " and ".join(names))
    return partitions[depth:], values, as_indices(flat_ids, device, names[1])


def _below(ids: Traced, count: int) -> tuple[()]:
    message = f"segment_ids holds {{}} at position {{item}}, but num_segments is {count}"
    (ids < count).require(IndexError, message, ids)
    return ()


def _sums(ids: Array, values: Array | None, count: int) -> Array:
    """With no values, the counts."""
    is_flat = values is None or values.ndim == 1
    sums = backend_of(ids).add_by_id(ids, values, count) if is_flat else None
    return reducers.SUM(Groups.by_id(ids, count), values) if sums is None else sums


def _by_segment(reducer: Reducer, data: Any, segment_ids: Any, num_segments: Any) -> Any:
    partitions, values, ids = _under_ids(data, segment_ids, ("data", "segment_ids"))
    count = as_int(num_segments, "num_segments", 0)
    apply_flat(_below, Items(ids), count)
    if reducer is reducers.SUM and not partitions:
        return _sums(ids, values, count)
    kept, meeting = regroup(Groups.by_id(ids, count), partitions, [False] * len(partitions))
    return nest(reducer(meeting, values), kept)


def unsorted_segment_sum(data: Any, segment_ids: Any, num_segments: Any, name: Any = None) -> Any:
    """The sum of each segment's items. Ragged items line up position by position.

    >>> gr.unsorted_segment_sum([1.0, 2.0, 4.0], [1, 0, 1], 2)
    array([2., 5.])
    """
    return _by_segment(reducers.SUM, data, segment_ids, num_segments)


def unsorted_segment_prod(data: Any, segment_ids: Any, num_segments: Any, name: Any = None) -> Any:
    """The product of each segment's items.

    >>> gr.unsorted_segment_prod([1.0, 2.0, 4.0], [1, 0, 1], 2)
    array([2., 4.])
    """
    return _by_segment(reducers.PROD, data, segment_ids, num_segments)


def unsorted_segment_max(data: Any, segment_ids: Any, num_segments: Any, name: Any = None) -> Any:
    """Each segment's maximum; the lowest finite value for an empty one.

    >>> gr.unsorted_segment_max([1.0, 2.0, 4.0], [1, 0, 1], 2)
    array([2., 4.])
    """
    return _by_segment(reducers.MAX, data, segment_ids, num_segments)


def unsorted_segment_min(data: Any, segment_ids: Any, num_segments: Any, name: Any = None) -> Any:
    """Each segment's minimum; the highest finite value for an empty one.

    >>> gr.unsorted_segment_min([1.0, 2.0, 4.0], [1, 0, 1], 2)
    array([2., 1.])
    """
    return _by_segment(reducers.MIN, data, segment_ids, num_segments)


def unsorted_segment_mean(data: Any, segment_ids: Any, num_segments: Any, name: Any = None) -> Any:
    """Each segment's mean; 0 for an empty one.

    >>> gr.unsorted_segment_mean([1.0, 2.0, 4.0], [1, 0, 1], 2)
    array([2. , 2.5])
    """
    return _by_segment(reducers.SEGMENT_MEAN, data, segment_ids, num_segments)


def unsorted_segment_sqrt_n(data: Any, segment_ids: Any, num_segments: Any, name: Any = None) -> Any:
    """Each segment's sum over the square root of its size; 0 for an empty one.

    >>> gr.unsorted_segment_sqrt_n([1.0, 2.0, 4.0], [1, 0, 1], 2)
    array([2.        , 3.53553391])
    """
    return _by_segment(reducers.SEGMENT_SQRT_N, data, segment_ids, num_segments)


def _largest(values: Traced) -> Traced:
    values = values.astype(INT64)
    (values >= values.like(0)).require(
        ValueError, "arr must not be negative, but holds {} at position {item}", values
    )
    return values.max(initial=values.like(-1))


def _bins(row: Traced, size: int) -> Traced:
    value = row.astype(INT64)
    return where(value < size, row.plain(ROW_NUMBER) * size + value, value.like(-1))


def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = INT32,
    name: Any = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Array:
    """How often each value occurs, or the sum of its `weights`: in all, or with `axis=-1` in each row.

    Values from `maxlength` on are left out.

    >>> gr.bincount(gr.constant([[0, 2, 2], [1]]), axis=-1)
    array([[1, 0, 2],
           [0, 1, 0]], dtype=int32)
    """
    one_of(axis, (None, 0, -1), "axis")
    if weights is not None and binary_output:
        raise ValueError("give weights or binary_output, not both")
    backend = backend_for(common_device(arr, weights))
    arr = as_tensor(arr, backend.device, "arr")
    if axis == -1 and arr.ndim > 2:
        raise ValueError(f"with axis=-1, arr must have one or two axes, not {arr.ndim}")
    partitions, values = numeric_levels(with_ragged_rank(arr, arr.ndim - 1), "arr")
    values = values.reshape(-1) if values.dtype.kind == "i" else as_indices(values.reshape(-1), None, "arr")
    found = reduce_flat(_largest, Items(values)) + 1
    size = found if minlength is None else max(found, as_int(minlength, "minlength", 0))
    size = size if maxlength is None else min(size, as_int(maxlength, "maxlength", 0))
    by_row = axis == -1 and bool(partitions)
    shape = (partitions[0].count, size) if by_row else (size,)
    if by_row or size < found or values.dtype != INT64:
        values = apply(_bins, partitions[0] if by_row else one_row(values), Items(values), size)
    if weights is not None:
        weights = as_tensor(weights, backend.device, "weights")
        if weights.ndim != arr.ndim:
            raise ValueError(f"weights, of shape {weights.shape}, must have the shape of arr, {arr.shape}")
        return _sums(values, _under_ids(weights, arr, ("weights", "arr"))[1], math.prod(shape)).reshape(shape)
    counts = _sums(values, None, math.prod(shape)).reshape(shape)
    with backend.active():
        return convert(counts > 0 if binary_output else counts, as_dtype(dtype), "the count")
