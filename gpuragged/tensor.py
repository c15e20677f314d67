"""RaggedTensor: values under a row partition. Its methods hand the work to `gpuragged.ops`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import gpuragged
from gpuragged.arrays import as_array, as_axis, as_index_dtype
from gpuragged.backend import Array
from gpuragged.composite import Composite, as_tensor, is_records
from gpuragged.dispatch import common_device, read_back
from gpuragged.display import abridged, on_device
from gpuragged.interop.exports import Exports
from gpuragged.operators import Operators
from gpuragged.partition import RowPartition

if TYPE_CHECKING:
    from gpuragged.sparse import SparseTensor

MAX_RANK = 32


class Shape(tuple):
    """The sizes of a tensor's axes, with None for a ragged one."""

    __slots__ = ()

    @property
    def rank(self) -> int:
        return len(self)

    ndims = rank

    def as_list(self) -> list[int | None]:
        return list(self)

    def is_fully_defined(self) -> bool:
        return None not in self

    def __getitem__(self, key: Any) -> Any:
        return Shape(super().__getitem__(key)) if isinstance(key, slice) else super().__getitem__(key)

    def __eq__(self, other: object) -> bool:
        return tuple(self) == (tuple(other) if isinstance(other, list | tuple) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


class RaggedTensor(Composite, Operators, Exports):
    """A tensor whose rows differ in length. Immutable; build one with `gr.constant` or a `from_` method.

    >>> x = gr.RaggedTensor.from_row_lengths([4, 5, 6], [2, 0, 1])
    >>> x
    <RaggedTensor [[4, 5], [], [6]] int64>
    >>> x.shape, x.row_splits
    ((3, None), array([0, 2, 2, 3]))
    """

    __slots__ = ("partition", "values")

    def __init__(self, values: Any, partition: RowPartition) -> None:
        """Checks nothing. `values` is a contiguous array or a composite, of `partition.total` items."""
        self.values, self.partition = values, partition

    @staticmethod
    def from_row_partition(values: Any, row_partition: RowPartition) -> RaggedTensor:
        """Shares the partition, which makes later checks that two tensors have the same rows free."""
        values = _as_values(values, row_partition.device)
        if len(values) != row_partition.total:
            raise ValueError(
                f"the rows hold {row_partition.total} values in all, but values has {len(values)}"
            )
        if isinstance(values, RaggedTensor) and values.ndim >= MAX_RANK:
            raise ValueError(f"a ragged tensor has at most {MAX_RANK} axes")
        if is_records(values):  # they keep their own partitions
            return values.partition_outer_dimension(row_partition)
        return RaggedTensor(values, row_partition)

    @staticmethod
    def from_row_splits(
        values: Any, row_splits: Any, name: Any = None, validate: bool = True
    ) -> RaggedTensor:
        return _partitioned(
            values, row_splits, "row_splits", lambda s, _: RowPartition.from_row_splits(s, validate)
        )

    @staticmethod
    def from_row_lengths(
        values: Any, row_lengths: Any, name: Any = None, validate: bool = True
    ) -> RaggedTensor:
        return _partitioned(values, row_lengths, "row_lengths", lambda s, _: RowPartition.from_row_lengths(s))

    @staticmethod
    def from_value_rowids(
        values: Any, value_rowids: Any, nrows: Any = None, name: Any = None, validate: bool = True
    ) -> RaggedTensor:
        return _partitioned(
            values, value_rowids, "value_rowids", lambda ids, _: RowPartition.from_value_rowids(ids, nrows)
        )

    @staticmethod
    def from_row_starts(
        values: Any, row_starts: Any, name: Any = None, validate: bool = True
    ) -> RaggedTensor:
        return _partitioned(
            values, row_starts, "row_starts", lambda s, n: RowPartition.from_row_starts(s, n, validate)
        )

    @staticmethod
    def from_row_limits(
        values: Any, row_limits: Any, name: Any = None, validate: bool = True
    ) -> RaggedTensor:
        return _partitioned(
            values, row_limits, "row_limits", lambda s, _: RowPartition.from_row_limits(s, validate)
        )

    @staticmethod
    def from_uniform_row_length(
        values: Any, uniform_row_length: Any, nrows: Any = None, validate: bool = True, name: Any = None
    ) -> RaggedTensor:
        values = _as_values(values, None)
        device = common_device(values)
        rows = RowPartition.from_uniform_row_length(uniform_row_length, len(values), nrows, device=device)
        return RaggedTensor.from_row_partition(values, rows)

    @staticmethod
    def from_nested_row_splits(
        flat_values: Any, nested_row_splits: Sequence[Any], name: Any = None, validate: bool = True
    ) -> Any:
        """The partitions go from the outermost in."""
        values = _nested_values(flat_values, nested_row_splits, "nested_row_splits")
        for splits in reversed(nested_row_splits):
            values = RaggedTensor.from_row_splits(values, splits, validate=validate)
        return values

    @staticmethod
    def from_nested_row_lengths(
        flat_values: Any, nested_row_lengths: Sequence[Any], name: Any = None, validate: bool = True
    ) -> Any:
        values = _nested_values(flat_values, nested_row_lengths, "nested_row_lengths")
        for lengths in reversed(nested_row_lengths):
            values = RaggedTensor.from_row_lengths(values, lengths)
        return values

    @staticmethod
    def from_nested_value_rowids(
        flat_values: Any,
        nested_value_rowids: Sequence[Any],
        nested_nrows: Sequence[Any] | None = None,
        name: Any = None,
        validate: bool = True,
    ) -> Any:
        values = _nested_values(flat_values, nested_value_rowids, "nested_value_rowids")
        counts = [None] * len(nested_value_rowids) if nested_nrows is None else nested_nrows
        if len(counts) != len(nested_value_rowids):
            raise ValueError("nested_nrows must be as long as nested_value_rowids")
        for ids, count in zip(reversed(nested_value_rowids), reversed(counts), strict=True):
            values = RaggedTensor.from_value_rowids(values, ids, count)
        return values

    @staticmethod
    def from_tensor(
        tensor: Any,
        lengths: Any = None,
        padding: Any = None,
        ragged_rank: int = 1,
        name: Any = None,
        row_splits_dtype: Any = np.int64,
    ) -> RaggedTensor:
        """Keeps the first `lengths[i]` items of each row, or drops the `padding` at its end."""
        return gpuragged.ops.padding.from_tensor(tensor, lengths, padding, ragged_rank, row_splits_dtype)

    def to_tensor(self, default_value: Any = None, name: Any = None, shape: Any = None) -> Array:
        """A dense array, padded with `default_value`. A size in `shape` pads or cuts that axis."""
        return gpuragged.ops.padding.to_tensor(self, default_value, shape)

    @staticmethod
    def from_sparse(st_input: Any, name: Any = None, row_splits_dtype: Any = np.int64) -> RaggedTensor:
        """From a sparse matrix whose rows are filled from their start, in order."""
        return gpuragged.sparse.from_sparse(st_input, row_splits_dtype)

    def to_sparse(self, name: Any = None) -> SparseTensor:
        """Every value with its coordinates, in the bounding shape."""
        return gpuragged.sparse.to_sparse(self)

    def merge_dims(self, outer_axis: int, inner_axis: int) -> Any:
        """Makes one axis of those from `outer_axis` to `inner_axis`. The values are not copied."""
        return gpuragged.ops.dims.merge_dims(self, outer_axis, inner_axis)

    @property
    def device(self) -> str:
        return self.partition.backend.device

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def shape(self) -> Shape:
        return Shape((self.partition.count, self.partition.uniform, *self.values.shape[1:]))

    def get_shape(self) -> Shape:
        return self.shape

    @property
    def ndim(self) -> int:
        return self.values.ndim + 1

    @property
    def nested_row_partitions(self) -> tuple[RowPartition, ...]:
        """From the outermost in."""
        if isinstance(self.values, RaggedTensor):
            return (self.partition, *self.values.nested_row_partitions)
        return (self.partition,)

    @property
    def ragged_rank(self) -> int:
        return len(self.nested_row_partitions)

    @property
    def flat_values(self) -> Any:
        return self.values.flat_values if isinstance(self.values, RaggedTensor) else self.values

    @property
    def row_splits(self) -> Array:
        return self.partition.row_splits()

    @property
    def uniform_row_length(self) -> int | None:
        return self.partition.uniform

    @property
    def nested_row_splits(self) -> tuple[Array, ...]:
        return tuple(rows.row_splits() for rows in self.nested_row_partitions)

    def nested_row_lengths(self, name: Any = None) -> tuple[Array, ...]:
        return tuple(rows.row_lengths() for rows in self.nested_row_partitions)

    def nested_value_rowids(self, name: Any = None) -> tuple[Array, ...]:
        return tuple(rows.value_rowids() for rows in self.nested_row_partitions)

    def value_rowids(self, name: Any = None) -> Array:
        return self.partition.value_rowids()

    def nrows(self, out_type: Any = None, name: Any = None) -> int:
        return self.partition.count

    def row_starts(self, name: Any = None) -> Array:
        return self.partition.row_starts()

    def row_limits(self, name: Any = None) -> Array:
        return self.partition.row_limits()

    def row_lengths(self, axis: int = 1, name: Any = None) -> Any:
        """The sizes along `axis`, shaped like the axes before it."""
        axis = as_axis(axis, self.ndim)
        if axis == 0:
            return len(self)
        (*outer, rows), _ = gpuragged.ops.levels.unnest(self, axis)
        return nest(rows.row_lengths(), outer)

    def bounding_shape(self, axis: Any = None, name: Any = None, out_type: Any = None) -> Any:
        """The smallest dense shape that holds this tensor, on the host."""
        sizes = [
            rows.longest if rows.uniform is None else rows.uniform for rows in self.nested_row_partitions
        ]
        dtype = self.partition.dtype if out_type is None else as_index_dtype(out_type, "out_type")
        shape = np.array([len(self), *sizes, *self.flat_values.shape[1:]], dtype)
        return shape if axis is None else shape[list(axis) if isinstance(axis, tuple) else axis]

    def with_values(self, new_values: Any) -> RaggedTensor:
        return RaggedTensor.from_row_partition(new_values, self.partition)

    def with_flat_values(self, new_values: Any) -> RaggedTensor:
        inner = isinstance(self.values, RaggedTensor)
        return self.with_values(self.values.with_flat_values(new_values) if inner else new_values)

    def with_row_splits_dtype(self, dtype: Any) -> RaggedTensor:
        return nest(self.flat_values, [rows.with_dtype(dtype) for rows in self.nested_row_partitions])

    def to_list(self) -> list[Any]:
        values = read_back(self.values)
        return [values[start:limit] for start, limit in itertools.pairwise(read_back(self.partition.splits))]

    tolist = to_list

    def numpy(self) -> np.ndarray:
        """On the host: an object array of the rows, or a plain array if they all have one shape."""
        rows = [row.numpy() if hasattr(row, "numpy") else row for row in self.to("cpu")]
        if len({row.shape for row in rows}) == 1:
            return np.stack(rows)
        if not rows:
            return np.empty(self.bounding_shape(), self.dtype)
        return np.fromiter(rows, object, len(rows))

    def __len__(self) -> int:
        return self.partition.count

    def __iter__(self) -> Iterator[Any]:
        for start, limit in itertools.pairwise(read_back(self.partition.splits)):
            yield gpuragged.ops.items.window(self.values, start, limit)

    def __getitem__(self, key: Any) -> Any:
        return gpuragged.ops.indexing.getitem(self, key)

    def __eq__(self, other: object) -> Any:
        return NotImplemented if other is None else super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return NotImplemented if other is None else super().__ne__(other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return gpuragged.ops.numpy_ufuncs.call_ufunc(ufunc, method, inputs, kwargs)

    def __cupy_override_elementwise_kernel__(self, kernel: Any, *inputs: Any, **kwargs: Any) -> Any:
        return gpuragged.ops.numpy_ufuncs.call_cupy_kernel(kernel, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        from gpuragged.ops.numpy_api import call_function

        return call_function(function, args, kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError("a ragged tensor is not an array: use .to_tensor(), .flat_values or .to_list()")

    def __bool__(self) -> bool:
        raise TypeError("a ragged tensor has no truth value: use gr.reduce_any, gr.reduce_all or len()")

    def _parts(self) -> tuple[RowPartition, tuple[Any]]:
        return self.partition, (self.values,)

    def _rebuilt(self, count: int, partition: Any, children: Sequence[Any]) -> RaggedTensor:
        return RaggedTensor(children[0], partition)

    def __reduce__(self) -> tuple[Any, ...]:
        return RaggedTensor.from_row_partition, (self.values, self.partition)

    def __repr__(self) -> str:
        return f"<RaggedTensor {abridged(self)} {self.dtype}{on_device(self)}>"


def nest(values: Any, partitions: Sequence[RowPartition]) -> Any:
    """`values` under partitions that are known to fit, outermost first. With none, the values themselves."""
    for rows in reversed(partitions):
        values = RaggedTensor(values, rows)
    return values


def levels(x: Any) -> tuple[tuple[RowPartition, ...], Any]:
    """The inverse of `nest`: a tensor's partitions, if it has any, and its flat values."""
    return (x.nested_row_partitions, x.flat_values) if isinstance(x, RaggedTensor) else ((), x)


def _as_values(values: Any, device: str | None) -> Any:
    values = as_tensor(values, device)
    if not len(values.shape):
        raise ValueError("values must have at least one axis")
    return values


def _nested_values(values: Any, encodings: Any, name: str) -> Any:
    if not isinstance(encodings, list | tuple):
        raise TypeError(f"{name} must be a list or a tuple, not {type(encodings).__name__}")
    return _as_values(values, common_device(values, *encodings))


def _partitioned(
    values: Any, encoding: Any, name: str, build: Callable[[Array, int], RowPartition]
) -> RaggedTensor:
    device = common_device(values, encoding)
    values = _as_values(values, device)
    listed = isinstance(encoding, list | tuple | range)
    array = as_array(encoding, device, name=name)
    if listed and array.dtype.kind == "i":  # Python's integers make int64 splits whatever the default is
        array = as_array(array, dtype=np.int64)
    return RaggedTensor.from_row_partition(values, build(array, len(values)))
