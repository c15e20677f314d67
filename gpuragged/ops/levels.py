"""One view of every tensor: partitions for its leading axes, and the values under them. No value moves.

`peel` and `renest` are `tensor.levels` and `tensor.nest` for any tensor, records too, and to any depth.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuragged.composite import is_records
from gpuragged.dispatch import backend_of
from gpuragged.partition import RowPartition, uniform_partition
from gpuragged.rows.nodes import INT64
from gpuragged.tensor import MAX_RANK, RaggedTensor

Partitions = tuple[RowPartition, ...]


def is_dense(x: Any) -> bool:
    """Whether `x` has no partition between its axes, as arrays and text have none."""
    return hasattr(x, "reshape")


def peel(x: Any, depth: int = MAX_RANK) -> tuple[Partitions, Any]:
    """Up to `depth` of the partitions that `x` has, and the values under them."""
    partitions: list[RowPartition] = []
    while len(partitions) < depth and not is_dense(x) and x.ndim > 1:
        rows, (x,) = x._parts()
        partitions.append(rows)
    return tuple(partitions), x


def unnest(x: Any, depth: int) -> tuple[Partitions, Any]:
    """A partition for each of the axes 1 to `depth`, and the values under them. A dense axis is uniform."""
    partitions, values = peel(x, depth)
    while len(partitions) < depth:
        count, length, *inner = values.shape
        dtype = partitions[-1].dtype if partitions else INT64
        partitions = (*partitions, uniform_partition(backend_of(values), count, length, dtype))
        values = values.reshape((count * length, *inner))
    return partitions, values


def renest(values: Any, partitions: Sequence[RowPartition], keep: int = MAX_RANK) -> Any:
    """The inverse of `unnest`. After the first `keep`, uniform partitions of dense values become its axes."""
    if len(partitions) + values.ndim > MAX_RANK:
        raise ValueError(f"a ragged tensor has at most {MAX_RANK} axes")
    for level in reversed(range(len(partitions))):
        rows = partitions[level]
        if level >= keep and rows.uniform is not None and is_dense(values):
            values = values.reshape((rows.count, rows.uniform, *values.shape[1:]))
        elif is_records(values):  # they keep their own partitions
            values = values.partition_outer_dimension(rows)
        else:
            values = RaggedTensor(values, rows)
    return values


def with_ragged_rank(x: Any, ragged_rank: int) -> Any:
    """`x` with at least this many partitions: its leading dense axes become uniform ones."""
    partitions, values = unnest(x, ragged_rank)
    return renest(values, partitions)


def ragged_rank_of(x: Any) -> int:
    return len(peel(x)[0])


def sizes_of(x: Any) -> tuple[int | None, ...]:
    """The size of each axis, with None for a ragged one."""
    partitions, values = peel(x)
    inner = values.shape[1:] if is_dense(values) else ()
    return (len(x), *(rows.uniform for rows in partitions), *inner) if x.ndim else ()


def splits_dtype(x: Any) -> np.dtype:
    """The dtype for a partition that is added to `x`."""
    return next((rows.dtype for rows in peel(x, 1)[0]), INT64)


def as_ragged(rows: RowPartition) -> RowPartition:
    """The same rows, without the promise that they have one length."""
    if rows.uniform is None:
        return rows
    return RowPartition(rows.backend, rows.count, rows.total, rows.splits, rows.longest, dtype=rows.dtype)


def with_ragged_rows(x: Any) -> Any:
    """`x` with axis 1 ragged, whether or not its rows differ in length."""
    (rows,), values = unnest(x, 1)
    return renest(values, [as_ragged(rows)])


def composed(partitions: Sequence[RowPartition]) -> RowPartition:
    """Nested partitions as one, from the outermost's rows to the innermost's values."""
    return functools.reduce(RowPartition.compose, partitions)


def merge_levels(left: Sequence[RowPartition], right: Sequence[RowPartition], name: str) -> Partitions:
    """The partitions of two tensors that have the same rows at every level, merged."""
    if len(left) != len(right):
        raise ValueError(f"{name} have different ragged ranks, {len(left)} and {len(right)}")
    return tuple(
        ours.merge(theirs, name if len(left) == 1 else f"on axis {axis}, {name}")
        for axis, (ours, theirs) in enumerate(zip(left, right, strict=True), 1)
    )


def shared_levels(xs: Sequence[Any], depth: int, name: str) -> tuple[Partitions, list[Any]]:
    """`unnest` for tensors that must agree on axes 0 to `depth`: the partitions, and each one's values."""
    if odd := [len(x) for x in xs if len(x) != len(xs[0])]:
        first = min(len(xs[0]), odd[0])
        raise ValueError(f"{name} have {len(xs[0])} and {odd[0]} rows: row {first} is in only one")
    (partitions, *others), values = zip(*(unnest(x, depth) for x in xs), strict=True)
    for theirs in others:
        partitions = merge_levels(partitions, theirs, name)
    return partitions, list(values)
