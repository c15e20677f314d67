"""One view of every tensor, dense ones too: partitions for its leading axes, and the values under them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuragged.arrays import as_array
from gpuragged.backend import Array
from gpuragged.composite import as_tensor, to_device
from gpuragged.dispatch import backend_of
from gpuragged.dtypes import promote
from gpuragged.ops.construct import constant
from gpuragged.partition import RowPartition, uniform_partition
from gpuragged.rows.nodes import INT64
from gpuragged.tensor import MAX_RANK, RaggedTensor

Partitions = tuple[RowPartition, ...]


def as_operand(value: Any, device: str, name: str, dtype: Any = None) -> Any:
    """As `as_tensor`, but lists may be ragged. `dtype` is for Python's numbers."""
    try:
        return as_tensor(value, device, name) if dtype is None else as_array(value, device, dtype, name)
    except ValueError:
        if not isinstance(value, list | tuple):
            raise
    return to_device(constant(value, dtype), device)


def sizes_of(x: Any) -> tuple[int | None, ...]:
    """The size of each axis, with None for a ragged one."""
    partitions, values = peel(x)
    inner = values.shape[1:] if is_dense(values) else ()
    return (len(x), *(rows.uniform for rows in partitions), *inner) if x.ndim else ()


def common_dtype(given: Sequence[Any], arrays: Sequence[Array]) -> np.dtype:
    """For arrays made from `given`. Python's numbers follow the others, and an empty list has no say."""
    pairs = list(zip(given, arrays, strict=True))
    typed = {array.dtype for value, array in pairs if not is_python(value)}
    written = {array.dtype for value, array in pairs if is_python(value) and array.size}
    for kinds in ("c", "f", "iu", "b"):
        if own := [dtype for dtype in written if dtype.kind in kinds]:
            weak = own[0].type(0).item()
            fits = typed and promote(*typed, weak) == promote(*typed)
            return promote(*typed) if fits else promote(*typed, *own)
    return promote(*typed) if typed else arrays[0].dtype


def is_python(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or type(value) in (bool, int, float, complex)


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
        elif hasattr(values, "partition_outer_dimension"):  # records keep their own partitions
            values = values.partition_outer_dimension(rows)
        else:
            values = RaggedTensor(values, rows)
    return values


def ragged_rank_of(x: Any) -> int:
    return len(peel(x)[0])


def splits_dtype(x: Any) -> np.dtype:
    """The dtype for a partition that is added to `x`."""
    return next((rows.dtype for rows in peel(x, 1)[0]), INT64)


def as_ragged(rows: RowPartition) -> RowPartition:
    """The same rows, without the promise that they have one length."""
    if rows.uniform is None:
        return rows
    return RowPartition(rows.backend, rows.count, rows.total, rows.splits, rows.longest, dtype=rows.dtype)


def shared_levels(xs: Sequence[Any], depth: int, name: str) -> tuple[Partitions, list[Any]]:
    """`unnest` for tensors that must agree on axes 0 to `depth`: the partitions, and each one's values."""
    if odd := [len(x) for x in xs if len(x) != len(xs[0])]:
        first = min(len(xs[0]), odd[0])
        raise ValueError(f"{name} have {len(xs[0])} and {odd[0]} rows: row {first} is in only one")
    (partitions, *others), values = zip(*(unnest(x, depth) for x in xs), strict=True)
    for theirs in others:
        partitions = tuple(
            ours.merge(other, name if depth == 1 else f"on axis {axis}, {name}")
            for axis, (ours, other) in enumerate(zip(partitions, theirs, strict=True), 1)
        )
    return partitions, list(values)
