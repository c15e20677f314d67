"""x[key]."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuragged.arrays import as_int
from gpuragged.composite import Composite, as_tensor
from gpuragged.dispatch import common_device, is_array, read_back
from gpuragged.ops.dims import expand_dims
from gpuragged.ops.gather import as_index_tensor, gather_axis
from gpuragged.ops.items import window
from gpuragged.ops.levels import is_dense, peel, renest, sizes_of
from gpuragged.ops.masking import boolean_mask, flat_boolean_mask
from gpuragged.ops.operands import as_operand
from gpuragged.ops.picking import pick_one
from gpuragged.ops.slicing import slice_axis
from gpuragged.rows.nodes import BOOL


def getitem(x: Any, key: Any) -> Any:
    """Indexes any tensor by integers, slices, `...`, `None`, and one mask or tensor of indices.

    On a ragged axis an integer or a slice applies to each row. A ragged mask or ragged indices choose
    within each row.

    >>> x = gr.constant([[1, 2, 3], [4], [5, 6]])
    >>> x[1:, ::-1], x[:, -1]
    (<RaggedTensor [[4], [6, 5]] int64>, array([3, 4, 6]))
    >>> x[x > 2], x[np.array([2, 1])]
    (<RaggedTensor [[3], [4], [5, 6]] int64>, <RaggedTensor [[5, 6], [4]] int64>)
    """
    if type(key) is int and x.ndim:
        return _at(x, 0, key)
    if type(key) is tuple and len(key) == 2 and type(key[0]) is type(key[1]) is slice and x.ndim > 1:
        return slice_axis(slice_axis(x, 0, key[0]), 1, key[1])
    if isinstance(key, list) and not (key and all(isinstance(flag, bool | np.bool_) for flag in key)):
        raise TypeError(
            "x[[i, j]] means rows i and j in NumPy, but item (i, j) in TensorFlow: "
            "write gr.gather(x, [i, j]) or x[i, j]"
        )
    axis, new_axes = 0, list[int]()
    for own in _spelled_out(x, key if isinstance(key, tuple) else (key,)):
        if own is None:
            new_axes.append(axis + len(new_axes))
        elif isinstance(own, slice):
            x, axis = slice_axis(x, axis, own), axis + 1
        elif isinstance(own, int):
            x = _at(x, axis, own)
        else:
            x, axis = _select(x, axis, own)
    for axis in new_axes:
        x = expand_dims(x, axis)
    return x


def _spelled_out(x: Any, given: tuple[Any, ...]) -> list[Any]:
    """The keys as None, slices, ints and tensors, with slices in place of `...`."""
    keys = [_as_key(key, x) for key in given]
    tensors = [key for key in keys if hasattr(key, "shape")]
    if len(tensors) > 1:
        raise IndexError("an index can hold only one mask or tensor of indices: use gr.gather_nd")
    used = sum(isinstance(key, int | slice) for key in keys) + sum(_axes_met(x, key) for key in tensors)
    if used > (rank := x.ndim):
        raise IndexError(f"too many indices: the tensor has {rank} axes, but {used} were indexed")
    places = [place for place, key in enumerate(keys) if key is Ellipsis]
    if len(places) > 1:
        raise IndexError("an index can hold only one ellipsis")
    for place in places:
        keys[place : place + 1] = [slice(None)] * (rank - used)
    return keys


def _as_key(key: Any, x: Any) -> Any:
    if key is None or key is Ellipsis or isinstance(key, slice):
        return key
    if isinstance(key, list | range | Composite) or getattr(key, "ndim", 0) > 0:
        device = common_device(x, key)
        key = as_operand(key, device, "the index")
        return key if getattr(key, "dtype", None) == BOOL else as_index_tensor(key, device, "the index")
    return as_int(key, "an index")


def _axes_met(x: Any, key: Any) -> int:
    """A mask and ragged indices line up with the tensor's axes. Other indices all stand for one axis."""
    return key.ndim if key.dtype == BOOL or (not is_array(key) and x.ndim > 1) else 1


def _select(x: Any, axis: int, key: Any) -> tuple[Any, int]:
    """The result, and the axis that the next key is for."""
    met = _axes_met(x, key)
    if axis and not is_array(key):
        raise IndexError("a ragged mask or ragged indices must come first in an index")
    if key.dtype != BOOL:
        return gather_axis(x, key, axis + met - 1, met - 1, wrap=True), axis + key.ndim
    return (flat_boolean_mask(x, key, axis), axis + 1) if axis else (boolean_mask(x, key), met)


def _at(x: Any, axis: int, index: int) -> Any:
    size = len(x) if axis == 0 else sizes_of(x)[axis]
    if size is not None and not -size <= index < size:
        if axis == 0:
            raise IndexError(f"row {index} is out of range for {size} rows")
        raise IndexError(f"index {index} is out of range for axis {axis}, of size {size}")
    partitions, values = peel(x, axis or 1)
    if not partitions and not is_dense(x):
        return next(iter(window(x, index % len(x), index % len(x) + 1)))
    if not partitions or axis > len(partitions):
        picked = values[(slice(None),) * (axis - len(partitions)) + (index,) if axis else index]
        return renest(as_tensor(picked), partitions) if axis else picked
    *outer, rows = partitions
    if axis:
        if not -(2**63) <= index < 2**63:
            raise IndexError(f"index {index} is out of range for any row")
        return renest(pick_one(values, rows, index, axis, wrap=True), outer)
    row = index % rows.count
    if rows.uniform is not None:
        return window(values, row * rows.uniform, (row + 1) * rows.uniform)
    return window(values, *read_back(rows.splits[row : row + 2]))
