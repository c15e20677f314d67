"""Between ragged and dense: padding rows, and stripping the padding again."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuragged.arrays import as_array, as_index_dtype, as_indices, as_int, as_words, contiguous
from gpuragged.backend import Array, Runs
from gpuragged.composite import as_tensor
from gpuragged.dispatch import backend_of, common_device
from gpuragged.dtypes import computes
from gpuragged.memory import refuse
from gpuragged.ops.items import join_items, move_items, numbered, pick_numbered, window
from gpuragged.ops.levels import Partitions, is_dense, unnest, with_ragged_rank
from gpuragged.ops.slicing import slice_axis
from gpuragged.partition import RowPartition, partition_from_lengths, uniform_partition
from gpuragged.rows.apply import Items, Shared, apply, apply_flat
from gpuragged.rows.lookup import local_index
from gpuragged.rows.traced import Traced
from gpuragged.tensor import RaggedTensor, levels, nest
from gpuragged.text import Text, as_text


def fill_item(value: Any, like: Array, name: str) -> Array:
    """`value`, or zero for None, as one item of the array `like`."""
    backend, inner = backend_of(like), like.shape[1:]
    with backend.active():
        if value is None:
            return backend.xp.zeros(inner, like.dtype)
        item = as_array(value, backend.device, like.dtype, name)
        if item.shape == inner:
            return item
        _require_item(item.shape, inner, name)
        return contiguous(backend.xp.broadcast_to(item, inner))


def _require_item(shape: tuple[int, ...], inner: tuple[int, ...], name: str) -> None:
    pairs = zip(reversed(shape), reversed(inner), strict=False)
    if len(shape) > len(inner) or any(own not in (1, size) for own, size in pairs):
        raise ValueError(f"{name} of shape {shape} does not broadcast to an item, {inner}")


def _is_zero(value: Any) -> bool:
    """None and Python's 0 suit any dtype."""
    return value is None or (type(value) is int and value == 0)


def _text_fill(value: Any, like: Text, name: str) -> Text:
    """Text's zero is the empty string."""
    fill = as_text("" if _is_zero(value) else value, name=name)
    _require_item(fill.shape, like.shape[1:], name)
    return fill.to(like.device)


def with_fill(pad: Callable[[Array, Any], Array], values: Any, value: Any, name: str) -> Any:
    """pad(values, value), for a function of arrays. Text is padded by number, with the fill numbered last."""
    if not isinstance(values, Text):
        return pad(values, None if _is_zero(value) else value)
    fill = _text_fill(value, values, name)
    strings = join_items([values.reshape(-1), fill.reshape(-1)])
    return pick_numbered(strings, pad(numbered(values), numbered(fill, values.size)))


def pad_rows(values: Array, rows: RowPartition, width: int, fill: Array, left: bool = False) -> Array:
    """[rows, width, *inner]. A longer row loses its end."""
    shape = (rows.count, width, *values.shape[1:])
    out = rows.backend.empty(shape, values.dtype)
    target = uniform_partition(rows.backend, rows.count, width)
    runs = Runs(values, rows.splits[:-1], rows.splits[1:])
    rows.backend.move_runs([runs], target, out.reshape(target.total, *shape[2:]), fill, left)
    return out


def to_tensor(x: RaggedTensor, default_value: Any = None, shape: Any = None) -> Array:
    """See `RaggedTensor.to_tensor`.

    >>> gr.constant([[1, 2], [3]]).to_tensor(-1)
    array([[ 1,  2],
           [ 3, -1]])
    """
    partitions, values = levels(x)
    return with_fill(functools.partial(_padded, partitions, shape), values, default_value, "default_value")


def _padded(partitions: Partitions, shape: Any, values: Array, default_value: Any) -> Array:
    x = nest(values, partitions)
    bounds = x.bounding_shape(out_type=np.int64).tolist()
    sizes = bounds if shape is None else _wanted_shape(shape, bounds)
    fill = fill_item(default_value, values, "default_value")
    if sizes[len(partitions) + 1 :] != list(values.shape[1:]):
        values, fill = _resize_items(values, fill, sizes[len(partitions) + 1 :], default_value)
        x = nest(values, partitions)
    if len(partitions) > 1 or sizes[0] != bounds[0]:
        if math.prod(sizes) * values.itemsize > 2**62:
            raise refuse(tuple(sizes), values.dtype)
        x.partition.backend.empty(tuple(sizes), values.dtype)  # refuses before the inner levels are padded
        # What will be cut must not be padded first.
        x = window(x, 0, min(sizes[0], len(x)))
        for axis in range(1, len(partitions)):
            x = slice_axis(x, axis, slice(sizes[axis])) if sizes[axis] < bounds[axis] else x
    partitions, values = levels(x)
    if sizes[0] > len(x):
        partitions = (_with_empty_rows(partitions[0], sizes[0]), *partitions[1:])
    for axis, rows in reversed(list(enumerate(partitions, 1))):
        values = pad_rows(values, rows, sizes[axis], fill)
        fill = fill_item(fill, values, "default_value") if axis > 1 and sizes[0] else fill
    return values


def _wanted_shape(shape: Any, bounds: list[int]) -> list[int]:
    listed = shape.tolist() if hasattr(shape, "tolist") else list(shape)
    if len(listed) != len(bounds):
        raise ValueError(f"shape has {len(listed)} axes, but the tensor has {len(bounds)}")
    pairs = zip(listed, bounds, strict=True)
    return [bound if size is None or size == -1 else as_int(size, "shape", 0) for size, bound in pairs]


def _resize_items(values: Array, fill: Array, inner: list[int], default_value: Any) -> tuple[Array, Array]:
    backend = backend_of(values)
    resized = backend.empty((len(values), *inner), values.dtype)
    common = (..., *(slice(min(sizes)) for sizes in zip(values.shape[1:], inner, strict=True)))
    with backend.active():
        if all(new <= old for new, old in zip(inner, fill.shape, strict=True)):
            fill = contiguous(fill[common])
        else:
            fill = fill_item(default_value, resized, "default_value")
            resized[...] = fill
        resized[common] = values[common]
    return resized, fill


def _with_empty_rows(rows: RowPartition, count: int) -> RowPartition:
    splits = rows.backend.empty((count + 1,), rows.splits.dtype)
    with rows.backend.active():
        splits[: rows.count], splits[rows.count :] = rows.splits[:-1], rows.total
    return RowPartition(rows.backend, count, rows.total, splits)


def from_tensor(
    tensor: Any,
    lengths: Any = None,
    padding: Any = None,
    ragged_rank: int = 1,
    row_splits_dtype: Any = np.int64,
) -> RaggedTensor:
    """See `RaggedTensor.from_tensor`. `lengths` may be a tuple, with the lengths of each ragged level.

    >>> gr.RaggedTensor.from_tensor([[1, 0, 2, 0], [0, 0, 0, 0]], padding=0)
    <RaggedTensor [[1, 0, 2], []] int64>
    """
    if lengths is not None and padding is not None:
        raise ValueError("give lengths or padding, not both")
    is_nested = isinstance(lengths, list | tuple) and len(lengths) > 0 and np.ndim(lengths[0]) > 0
    nested_lengths = list(lengths) if is_nested else [] if lengths is None else [lengths]
    ragged_rank = as_int(ragged_rank, "ragged_rank", 1)
    if is_nested and ragged_rank not in (1, len(lengths)):
        raise ValueError(f"ragged_rank is {ragged_rank}, but lengths has {len(lengths)} levels")
    ragged_rank = max(ragged_rank, len(nested_lengths))
    tensor = as_tensor(tensor, common_device(tensor, *nested_lengths), "tensor")
    if not is_dense(tensor):
        raise TypeError(f"tensor must be dense, not a {type(tensor).__name__}")
    if tensor.ndim <= ragged_rank:
        raise ValueError(f"tensor has {tensor.ndim} axes, too few for a ragged_rank of {ragged_rank}")
    dtype = as_index_dtype(row_splits_dtype)
    # One list of lengths, or the padding, is for the innermost ragged axis.
    partitions, values = unnest(tensor, ragged_rank - max(len(nested_lengths), padding is not None))
    if padding is not None:
        nested_lengths = [_unpadded_lengths(values, padding)]
    for own_lengths in nested_lengths:
        x = _strip(with_ragged_rank(values, 1), as_indices(own_lengths, common_device(tensor), "lengths"))
        partitions, values = (*partitions, x.partition), x.values
    return nest(values, [rows if rows.dtype == dtype else rows.with_dtype(dtype) for rows in partitions])


def _strip(x: RaggedTensor, lengths: Array) -> RaggedTensor:
    if lengths.shape != (len(x),):
        raise ValueError(f"lengths must have one entry for each of {len(x)} rows, not shape {lengths.shape}")
    target = partition_from_lengths(apply_flat(np.clip, Items(lengths), 0, x.partition.uniform))
    return RaggedTensor(move_items([Runs(x.values, x.partition.splits[:-1])], target), target)


def _unpadded_lengths(dense: Any, padding: Any) -> Array:
    (rows,), values = unnest(dense, 1)
    if isinstance(values, Text):
        values, padding = values != _text_fill(padding, values, "padding"), False
    fill = fill_item(padding, values, "padding")
    if not computes(values.dtype):
        values, fill = as_words(values), as_words(fill[None])[0]
    return apply(_unpadded_length, rows, Items(values), Shared(fill))


def _unpadded_length(row: Traced, padding: Traced) -> Traced:
    kept = (row != padding) & ((row == row) | (padding == padding))
    ends = (local_index(row) + row.length.like(1)).with_inner((1,) * len(row.inner))
    return np.where(kept, ends, ends.like(0)).max(initial=ends.like(0))
