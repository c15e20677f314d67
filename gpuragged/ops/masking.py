"""Choosing items by a condition."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuragged.arrays import as_array, as_axis
from gpuragged.backend import Array
from gpuragged.composite import Composite
from gpuragged.dispatch import backend_of, common_device
from gpuragged.ops.dims import merge_dims
from gpuragged.ops.gather import gather_axis
from gpuragged.ops.items import keep_items
from gpuragged.ops.levels import as_ragged, is_dense, peel, renest, shared_levels, sizes_of, unnest
from gpuragged.ops.operands import as_operand
from gpuragged.partition import RowPartition, partition_from_lengths
from gpuragged.rows.apply import Items, apply
from gpuragged.rows.nodes import BOOL, INT64
from gpuragged.rows.traced import Traced
from gpuragged.tensor import RaggedTensor


def boolean_mask(data: Any, mask: Any, name: Any = None) -> Any:
    """`data` without the items where `mask` is False. The mask's last axis shrinks, and every row stays.

    >>> x = gr.constant([[1, 5], [], [7, 2, 9]])
    >>> gr.boolean_mask(x, x > 4)
    <RaggedTensor [[5], [], [7, 9]] int64>
    >>> gr.boolean_mask(x, [True, True, False])
    <RaggedTensor [[1, 5], []] int64>
    """
    if type(data) is type(mask) is RaggedTensor and mask.ndim == 2 and mask.dtype == BOOL:
        # The usual case, with the least overhead.
        kept = kept_rows(data.partition.merge(mask.partition, "data and mask"), mask.values)
        return RaggedTensor(keep_items(data.values, mask.values, kept.total), kept)
    data, mask = _operands(data, mask, "data")
    partitions, (values, flags) = shared_levels([data, mask], mask.ndim - 1, "data and mask")
    if not partitions:
        return keep_items(values, flags)
    kept = kept_rows(partitions[-1], flags)
    outer = map(as_ragged, partitions[:-1]) if is_dense(data) else partitions[:-1]
    return renest(keep_items(values, flags, kept.total), (*outer, kept))


def kept_rows(rows: RowPartition, flags: Array) -> RowPartition:
    """The partition of the flagged items. One sync."""
    return partition_from_lengths(apply(_count, rows, Items(flags)), rows.dtype)


def _count(flags: Traced) -> Traced:
    return flags.sum()


def flat_boolean_mask(tensor: Any, mask: Any, axis: int | None = None, name: Any = None) -> Any:
    """The items where `mask` is True, with the mask's axes made into one, as `tf.boolean_mask` gives.

    The mask's first axis meets `axis` of the tensor.

    >>> x = gr.constant([[1, 5], [], [7, 2, 9]])
    >>> gr.flat_boolean_mask(x, x > 4)
    array([5, 7, 9])
    """
    x, mask = _operands(tensor, mask, "tensor")
    axis = as_axis(axis or 0, x.ndim)
    if axis == 0:
        _, (values, flags) = shared_levels([x, mask], mask.ndim - 1, "tensor and mask")
        return keep_items(values, flags)
    covered = sizes_of(x)[axis : axis + mask.ndim]
    if None in covered or covered != tuple(mask.shape):
        raise ValueError(f"a mask of shape {mask.shape} does not fit shape {sizes_of(x)} at axis {axis}")
    _, flags = unnest(mask, mask.ndim - 1)
    return gather_axis(merge_dims(x, axis, axis + mask.ndim - 1), set_places(flags), axis)


def set_places(flags: Array, count: int | None = None) -> Array:
    """The indices of the set flags."""
    return backend_of(flags).compact(flags, [None], count)[0]


def cut_before(rows: RowPartition, flags: Array, counts: Array) -> tuple[RowPartition, RowPartition]:
    """The rows cut into pieces that begin at the set flags, and those pieces cut into items. One sync.

    Each row's first flag is set, and `counts` says how many of its flags are.
    """
    backend, outer = rows.backend, partition_from_lengths(counts, rows.dtype)
    starts, splits = set_places(flags, outer.total), backend.empty((outer.total + 1,), INT64)
    with backend.active():
        splits[:-1], splits[-1:] = starts, rows.total
    return outer, RowPartition(backend, outer.total, rows.total, splits, dtype=rows.dtype)


def _operands(data: Any, mask: Any, name: str) -> tuple[Any, Any]:
    device = common_device(data, mask)
    data = as_operand(data, device, name)
    partitions, flags = peel(as_operand(mask, device, "mask"))
    if isinstance(flags, Composite) or (flags.dtype != BOOL and flags.size):
        raise TypeError(f"mask must hold bools, not {getattr(flags, 'dtype', type(flags).__name__)}")
    mask = renest(as_array(flags, dtype=np.bool_), partitions)
    if not 0 < mask.ndim <= data.ndim:
        raise ValueError(f"mask must have from 1 to {data.ndim} axes, as {name} does, not {mask.ndim}")
    return data, mask
