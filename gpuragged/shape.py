"""DynamicRaggedShape: the full shape of a tensor, with the length of every row."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpuragged.arrays import as_axis, as_index_dtype, as_indices, as_int
from gpuragged.composite import as_tensor
from gpuragged.dispatch import backend_for, common_device, read_back, resolve_device
from gpuragged.dtypes import INT32, OutOfRangeError, number_dtypes
from gpuragged.partition import RowPartition, partition_from_lengths, uniform_partition
from gpuragged.rows.nodes import INT64
from gpuragged.rows.traced import Traced
from gpuragged.tensor import MAX_RANK, Shape, levels

_SHOWN_LENGTHS = 12


class DynamicRaggedShape:
    """Row partitions, from the outermost in, and the shape of the flat values under them. Immutable.

    The partitions live on a device, and all sizes on the host. A shape with no partitions is a dense one.

    >>> shape = gr.DynamicRaggedShape.from_lengths([2, (3, 1), 4])
    >>> shape.rank, shape[0], shape.inner_shape
    (3, 2, array([4, 4]))
    >>> shape[:2]
    <DynamicRaggedShape lengths=[2, (3, 1)] num_row_partitions=1>
    """

    __slots__ = ("dtype", "inner_sizes", "row_partitions")

    def __init__(
        self,
        row_partitions: Sequence[RowPartition],
        inner_shape: Any,
        dtype: Any = None,
        validate: bool = False,
        static_inner_shape: Any = None,
    ) -> None:
        """Always checks that the parts fit, since that costs nothing."""
        if not isinstance(row_partitions, list | tuple) or not all(
            isinstance(rows, RowPartition) for rows in row_partitions
        ):
            raise TypeError(f"row_partitions must be a list of RowPartition, not {row_partitions!r}")
        sizes = as_sizes(inner_shape, "inner_shape")
        _check_nesting(row_partitions, sizes)
        if dtype is None:
            given = {rows.dtype for rows in row_partitions} or {getattr(inner_shape, "dtype", None)}
            dtype = INT32 if given == {INT32} else INT64
        self.dtype: np.dtype = as_index_dtype(dtype, "dtype")
        if self.dtype == INT32 and max(sizes, default=0) > np.iinfo(INT32).max:
            raise OutOfRangeError(f"inner_shape {sizes} does not fit in int32")
        self.row_partitions = tuple(rows.with_dtype(self.dtype) for rows in row_partitions)
        self.inner_sizes = sizes  # `inner_shape`, as a tuple

    @classmethod
    def from_lengths(
        cls,
        lengths: Sequence[Any],
        num_row_partitions: int | None = None,
        dtype: Any = np.int64,
        device: Any = None,
    ) -> DynamicRaggedShape:
        """From each axis's size, or the length of each of its rows: [2, (3, 1)] fits [[0, 0, 0], [0]]."""
        if not isinstance(lengths, list | tuple):
            raise TypeError(f"lengths must be a list, not {type(lengths).__name__}")
        ragged = [axis for axis, size in enumerate(lengths) if _is_listed(size)]
        if 0 in ragged:
            raise ValueError("lengths must start with the number of rows")
        depth = fewest = max(ragged, default=0)
        if num_row_partitions is not None:
            depth, most = as_int(num_row_partitions, "num_row_partitions"), max(len(lengths) - 1, 0)
            if not fewest <= depth <= most:
                raise ValueError(f"num_row_partitions must be from {fewest} to {most} here, not {depth}")
        if not depth:
            return cls((), lengths, dtype)
        backend = backend_for(resolve_device(device or common_device(*lengths)))
        count, partitions = as_int(lengths[0], "lengths", 0), []
        for axis, size in enumerate(lengths[1 : depth + 1], 1):
            if axis in ragged:
                listed = as_indices(size, backend.device, "lengths")
                if listed.shape != (count,):
                    raise ValueError(f"axis {axis} has {count} rows, but lengths of shape {listed.shape}")
                partitions.append(partition_from_lengths(listed))
            else:
                partitions.append(uniform_partition(backend, count, as_int(size, "lengths", 0)))
            count = partitions[-1].total
        return cls(partitions, (count, *lengths[depth + 1 :]), dtype)

    @classmethod
    def from_row_partitions(
        cls, row_partitions: Sequence[RowPartition], dtype: Any = None
    ) -> DynamicRaggedShape:
        """The shape of one-dimensional values under these partitions."""
        if not row_partitions:
            raise ValueError("row_partitions must not be empty")
        return cls(row_partitions, (getattr(row_partitions[-1], "total", 0),), dtype)

    @classmethod
    def from_tensor(cls, t: Any, dtype: Any = None) -> DynamicRaggedShape:
        partitions, values = levels(as_tensor(t, name="t"))
        inner = as_shape(values.shape)
        return cls((*partitions, *inner.row_partitions), inner.inner_sizes, dtype)

    @property
    def device(self) -> str | None:
        """Where the partitions are. A dense shape has none, and suits any device."""
        return self.row_partitions[0].device if self.row_partitions else None

    @property
    def num_row_partitions(self) -> int:
        return len(self.row_partitions)

    @property
    def inner_shape(self) -> np.ndarray:
        """The shape of the flat values."""
        return np.array(self.inner_sizes, self.dtype)

    @property
    def inner_rank(self) -> int:
        return len(self.inner_sizes)

    @property
    def rank(self) -> int:
        return len(self.row_partitions) + len(self.inner_sizes)

    @property
    def sizes(self) -> Shape:
        """The size of each axis, with None for a ragged one: a tensor's `.shape`."""
        if not self.row_partitions:
            return Shape(self.inner_sizes)
        uniform = (rows.uniform for rows in self.row_partitions)
        return Shape((self.row_partitions[0].count, *uniform, *self.inner_sizes[1:]))

    def is_uniform(self, axis: int) -> bool:
        return self.sizes[as_axis(axis, self.rank)] is not None

    def static_lengths(self, ragged_lengths: bool = True) -> list[Any]:
        """What `from_lengths` takes. Without `ragged_lengths`, a ragged axis is None."""
        return [
            tuple(read_back(self.row_partitions[axis - 1].lengths))
            if size is None and ragged_lengths
            else size
            for axis, size in enumerate(self.sizes)
        ]

    def with_dtype(self, dtype: Any) -> DynamicRaggedShape:
        return DynamicRaggedShape(self.row_partitions, self.inner_sizes, dtype)

    def to(self, device: Any) -> DynamicRaggedShape:
        moved = [rows.to(device) for rows in self.row_partitions]
        return DynamicRaggedShape(moved, self.inner_sizes, self.dtype)

    def __getitem__(self, index: Any) -> Any:
        """A uniform axis's size, or a shape of several axes. A ragged axis needs all those before it."""
        if not isinstance(index, slice):
            return self._uniform_size(as_axis(index, self.rank, "index"))
        start, stop, step = index.indices(self.rank)
        if step != 1:
            raise IndexError("a shape cannot be sliced with a step")
        if start or stop <= 1:
            return DynamicRaggedShape((), list(map(self._uniform_size, range(start, stop))), self.dtype)
        partitions = self.row_partitions[: stop - 1]
        if stop <= len(self.row_partitions):
            return DynamicRaggedShape.from_row_partitions(partitions)
        return DynamicRaggedShape(partitions, self.inner_sizes[: stop - len(partitions)], self.dtype)

    def _uniform_size(self, axis: int) -> int:
        if (size := self.sizes[axis]) is None:
            raise ValueError(f"axis {axis} of shape {self.sizes} is ragged, so it has no one size")
        return size

    def __len__(self) -> int:
        return self.rank

    def __iter__(self) -> Iterator[int]:
        return map(self._uniform_size, range(self.rank))

    def __eq__(self, other: object) -> bool:
        """Whether every row is as long in both, however that is encoded."""
        if not isinstance(other, DynamicRaggedShape):
            return NotImplemented
        if self.rank != other.rank:
            return False
        if not (depth := max(self.num_row_partitions, other.num_row_partitions)):
            return self.inner_sizes == other.inner_sizes
        device = common_device(self, other)
        (ours, inner), (theirs, other_inner) = (unfolded(s, depth, device) for s in (self, other))
        pairs = zip(ours, theirs, strict=True)
        return inner == other_inner and all(a.first_different_row(b) is None for a, b in pairs)

    def __repr__(self) -> str:
        lengths = ", ".join(
            _abridged(self.row_partitions[axis - 1]) if size is None else str(size)
            for axis, size in enumerate(self.sizes)
        )
        return f"<DynamicRaggedShape lengths=[{lengths}] num_row_partitions={self.num_row_partitions}>"


def _is_listed(size: Any) -> bool:
    return isinstance(size, list | tuple | range) or getattr(size, "ndim", 0) > 0


def _abridged(rows: RowPartition) -> str:
    if rows.count <= _SHOWN_LENGTHS:
        return str(tuple(read_back(rows.lengths)))
    return f"{str(tuple(read_back(rows.lengths[:_SHOWN_LENGTHS])))[:-1]}, ...)"


def _check_nesting(partitions: Sequence[RowPartition], sizes: tuple[int, ...]) -> None:
    if not partitions:
        return
    if len(partitions) >= MAX_RANK:
        raise ValueError(f"a ragged shape has at most {MAX_RANK} axes")
    common_device(*partitions)
    for place, (outer, inner) in enumerate(itertools.pairwise(partitions)):
        if outer.total != inner.count:
            raise ValueError(
                f"row_partitions[{place}] has {outer.total} values, but the next has {inner.count} rows"
            )
    if sizes[:1] != (partitions[-1].total,):
        raise ValueError(
            f"inner_shape must start with the last partition's {partitions[-1].total} values, not be {sizes}"
        )


def as_sizes(sizes: Any, name: str, minimum: int = 0) -> tuple[int, ...]:
    """A dense shape from a size, a sequence of them or an array."""
    listed = sizes.tolist() if hasattr(sizes, "tolist") else sizes
    if not isinstance(listed, list | tuple | range):
        listed = (listed,)
    if any(size is None for size in listed):
        raise ValueError(f"{name} {listed} does not say how long its rows are: pass gr.shape(x), not x.shape")
    return tuple(as_int(size, f"each size in {name}", minimum) for size in listed)


def as_size_array(sizes: tuple[int, ...]) -> np.ndarray:
    """On the host, in the default integer dtype if that holds them."""
    dtype = number_dtypes()[0]
    return np.array(sizes, dtype if max(sizes, default=0) <= np.iinfo(dtype).max else INT64)


def as_shape(value: Any, name: str = "shape") -> DynamicRaggedShape:
    return value if isinstance(value, DynamicRaggedShape) else DynamicRaggedShape((), as_sizes(value, name))


def unfolded(
    shape: DynamicRaggedShape, depth: int, device: str, rank: int | None = None, dtype: np.dtype = INT64
) -> tuple[list[RowPartition], tuple[int, ...]]:
    """The shape as `depth` partitions and the shape of one item under them.

    Leading axes of size 1 bring it up to `rank`, and dense axes become uniform partitions of `dtype`.
    """
    backend, own = backend_for(device), shape.row_partitions
    ones = (1,) * (0 if rank is None else rank - shape.rank)
    if own:
        before, after = (*ones, own[0].count), shape.inner_sizes[1:]
    else:
        padded = ones + shape.inner_sizes
        before, after = padded[:1], padded[1:]
    partitions = [uniform_partition(backend, 1, size, dtype) for size in before[1:]] + list(own)
    count, missing = shape.inner_sizes[0] if own else math.prod(before), depth - len(partitions)
    for size in after[:missing]:
        partitions.append(uniform_partition(backend, count, size, dtype))
        count *= size
    return partitions, after[missing:]


def shape(input: Any, out_type: Any = None, name: Any = None) -> Any:
    """A `DynamicRaggedShape` for a ragged tensor or records; for a dense tensor, an array on the host.

    >>> gr.shape(gr.constant([[1, 2], [3]]))
    <DynamicRaggedShape lengths=[2, (2, 1)] num_row_partitions=1>
    >>> gr.shape(np.zeros((2, 5)))
    array([2, 5])
    """
    if isinstance(input, Traced):
        return input.shape
    tensor = as_tensor(input, name="input")
    found = DynamicRaggedShape.from_tensor(tensor, out_type)
    if found.row_partitions or isinstance(tensor.shape, DynamicRaggedShape):
        return found
    return as_size_array(found.inner_sizes) if out_type is None else found.inner_shape
