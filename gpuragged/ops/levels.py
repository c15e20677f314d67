"""Adding and merging ragged levels. No value moves."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from gpuragged.arrays import as_axis
from gpuragged.composite import as_tensor
from gpuragged.dispatch import backend_of
from gpuragged.partition import RowPartition, uniform_partition
from gpuragged.rows.nodes import INT64
from gpuragged.tensor import levels, nest


def with_ragged_rank(x: Any, ragged_rank: int) -> Any:
    """`x` with at least this many partitions: its leading dense axes become uniform ones."""
    partitions, values = levels(x)
    dtype = partitions[-1].dtype if partitions else INT64
    while len(partitions) < ragged_rank:
        count, length, *inner = values.shape
        partitions = (*partitions, uniform_partition(backend_of(values), count, length, dtype))
        values = values.reshape((count * length, *inner))
    return nest(values, partitions)


def with_unit_axis(x: Any, axis: int) -> Any:
    """An array or a ragged tensor with a new axis of size 1 at a non-negative `axis`."""
    partitions, values = levels(x)
    if axis > len(partitions) or not partitions:
        place = axis - len(partitions)
        return nest(values.reshape((*values.shape[:place], 1, *values.shape[place:])), partitions)
    below = partitions[max(axis - 1, 0)]
    sizes = (below.count, 1) if axis else (1, below.count)
    added, place = uniform_partition(below.backend, *sizes, below.dtype), max(axis - 1, 0)
    return nest(values, (*partitions[:place], added, *partitions[place:]))


def composed(partitions: Sequence[RowPartition]) -> RowPartition:
    """Nested partitions as one, from the outermost's rows to the innermost's values."""
    return functools.reduce(RowPartition.compose, partitions)


def merge_levels(
    left: Sequence[RowPartition], right: Sequence[RowPartition], name: str
) -> tuple[RowPartition, ...]:
    """The partitions of two tensors that have the same rows at every level, merged."""
    if len(left) != len(right):
        raise ValueError(f"{name} have different ragged ranks, {len(left)} and {len(right)}")
    return tuple(
        ours.merge(theirs, name if len(left) == 1 else f"on axis {axis}, {name}")
        for axis, (ours, theirs) in enumerate(zip(left, right, strict=True), 1)
    )


def merge_dims(x: Any, outer_axis: int, inner_axis: int) -> Any:
    """Makes one axis of those from `outer_axis` to `inner_axis`.

    >>> gr.merge_dims(gr.constant([[[1, 2], [3]], [[4]]]), 1, 2)
    <RaggedTensor [[1, 2, 3], [4]] int64>
    """
    x = as_tensor(x, name="x")
    if hasattr(x, "flat_fields"):  # records keep their own partitions
        return x.merge_dims(outer_axis, inner_axis)
    outer, inner = as_axis(outer_axis, x.ndim, "outer_axis"), as_axis(inner_axis, x.ndim, "inner_axis")
    if outer > inner:
        raise ValueError(f"outer_axis ({outer_axis}) must not come after inner_axis ({inner_axis})")
    partitions, values = levels(x)
    if outer > len(partitions) or not partitions:
        shape, first, last = values.shape, outer - len(partitions), inner - len(partitions) + 1
        return nest(values.reshape((*shape[:first], math.prod(shape[first:last]), *shape[last:])), partitions)
    partitions, values = levels(with_ragged_rank(x, inner))
    if outer == 0:
        return nest(values, partitions[inner:])
    return nest(
        values, (*partitions[: outer - 1], composed(partitions[outer - 1 : inner]), *partitions[inner:])
    )
