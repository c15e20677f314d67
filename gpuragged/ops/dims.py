"""Adding, removing and merging axes. No value moves."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpuragged.arrays import as_axes, as_axis
from gpuragged.composite import as_tensor, is_records
from gpuragged.dispatch import backend_of, common_device
from gpuragged.ops.levels import composed, is_dense, peel, renest, sizes_of, splits_dtype, unnest
from gpuragged.ops.operands import as_operand
from gpuragged.partition import RowPartition, uniform_partition
from gpuragged.rows.apply import Items, apply_flat
from gpuragged.rows.traced import Traced
from gpuragged.tensor import nest


def expand_dims(input: Any, axis: int, name: Any = None) -> Any:
    """The tensor with a new axis of size 1 at `axis`.

    >>> gr.expand_dims(gr.constant([[1, 2], [3]]), -1)
    <RaggedTensor [[[1], [2]], [[3]]] int64>
    """
    if isinstance(input, Traced):
        return np.expand_dims(input, axis)
    x = as_operand(input, common_device(input), "input")
    axis = as_axis(axis, x.ndim + 1)
    if not x.ndim and is_records(x):  # a single record has no axis to partition
        fields = {
            name: expand_dims(as_operand(field, x.device, name), 0) for name, field in x.flat_fields.items()
        }
        return x.from_fields(fields, [1]).to(x.device)
    partitions, values = peel(x, max(axis - 1, 0))
    if is_dense(values):
        place = axis - len(partitions)
        return renest(values.reshape((*values.shape[:place], 1, *values.shape[place:])), partitions)
    sizes = (1, len(x)) if axis == 0 else (len(values), 1)
    added = uniform_partition(backend_of(x), *sizes, splits_dtype(x))
    return renest(values, (*partitions, added))


def squeeze(input: Any, axis: Any = None, name: Any = None) -> Any:
    """The tensor without these axes, which have size 1. A ragged tensor needs `axis`.

    >>> gr.squeeze(gr.constant([[[1, 2]], [[3]]]), 1)
    <RaggedTensor [[1, 2], [3]] int64>
    """
    x = as_operand(input, common_device(input), "input")
    if axis is None or (isinstance(axis, list | tuple) and not axis and is_dense(x)):
        if None in sizes_of(x):
            raise ValueError(
                "squeeze needs an axis for a ragged tensor, or its rank would depend on its rows"
            )
        axis = [place for place, size in enumerate(sizes_of(x)) if size == 1]
    for one in reversed(as_axes(axis, x.ndim)):
        x = _without_axis(x, one)
    return x


def _without_axis(x: Any, axis: int) -> Any:
    if (size := sizes_of(x)[axis]) not in (1, None):
        raise ValueError(f"cannot squeeze axis {axis}, of size {size}")
    partitions, values = peel(x, axis or 1)
    if axis > len(partitions) or not partitions:
        if not is_dense(values):
            return values[0]
        place = axis - len(partitions)
        return renest(values.reshape(values.shape[:place] + values.shape[place + 1 :]), partitions)
    if axis:
        _require_single_items(partitions[-1], axis)
    return renest(values, partitions[:-1])


def _require_single_items(rows: RowPartition, axis: int) -> None:
    if rows.total != rows.count or rows.longest > 1:
        apply_flat(_is_single, Items(rows.lengths), axis)


def _is_single(length: Traced, axis: int) -> tuple[()]:
    message = f"cannot squeeze axis {axis}: its row {{item}} has {{}} values"
    (length == length.like(1)).require(ValueError, message, length)
    return ()


def merge_dims(x: Any, outer_axis: int, inner_axis: int) -> Any:
    """Makes one axis of those from `outer_axis` to `inner_axis`.

    >>> gr.merge_dims(gr.constant([[[1, 2], [3]], [[4]]]), 1, 2)
    <RaggedTensor [[1, 2, 3], [4]] int64>
    """
    x = as_tensor(x, name="x")
    outer, inner = as_axis(outer_axis, x.ndim, "outer_axis"), as_axis(inner_axis, x.ndim, "inner_axis")
    if outer > inner:
        raise ValueError(f"outer_axis ({outer_axis}) must not come after inner_axis ({inner_axis})")
    partitions, values = peel(x)
    if is_dense(values) and (outer > len(partitions) or not partitions):
        shape, first, last = values.shape, outer - len(partitions), inner - len(partitions) + 1
        return nest(values.reshape((*shape[:first], math.prod(shape[first:last]), *shape[last:])), partitions)
    partitions, values = unnest(x, inner)
    return renest(values, (*partitions[: outer - 1], composed(partitions[outer - 1 :]))) if outer else values
