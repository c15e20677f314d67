"""SparseTensor: values and their coordinates, and the conversions from and to ragged tensors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpuragged.arrays import as_index_dtype, as_indices
from gpuragged.backend import Array
from gpuragged.composite import Composite, as_tensor, to_device
from gpuragged.dispatch import backend_of, common_device
from gpuragged.display import on_device
from gpuragged.ops.coordinates import coordinates
from gpuragged.ops.gather import gather_axis
from gpuragged.ops.joining import concat
from gpuragged.ops.levels import unnest
from gpuragged.ops.padding import fill_item
from gpuragged.partition import RowPartition
from gpuragged.rows import lookup
from gpuragged.rows.apply import Indexed, Items, apply, apply_flat
from gpuragged.rows.nodes import INDEX, INT64
from gpuragged.rows.trace import Table
from gpuragged.rows.traced import Traced, lift
from gpuragged.tensor import RaggedTensor, Shape


class SparseTensor:
    """A dense shape with `values[i]` at `indices[i]`. Immutable. `dense_shape` is kept on the host.

    >>> gr.SparseTensor([[0, 1], [1, 0]], [7, 8], [2, 3]).to_dense()
    array([[0, 7, 0],
           [8, 0, 0]])
    """

    __slots__ = ("dense_shape", "indices", "values")

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        device = common_device(indices, values)
        self.values = as_tensor(values, device)
        self.dense_shape = as_indices(to_device(dense_shape, "cpu"), None, "dense_shape").copy()
        if self.dense_shape.ndim != 1 or (self.dense_shape < 0).any():
            raise ValueError(f"dense_shape must be a vector of sizes, not {self.dense_shape.tolist()}")
        if self.values.ndim != 1:
            raise ValueError(f"values must be one-dimensional, not of shape {self.values.shape}")
        indices, wanted = as_indices(indices, device, "indices"), (len(self.values), len(self.dense_shape))
        if indices.shape != wanted and (indices.size or wanted[0]):
            raise ValueError(f"indices must have shape {wanted}, a row for each value, not {indices.shape}")
        self.indices = indices.reshape(wanted)

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> SparseTensor:
        """From anything with `indices`, `values` and `dense_shape`, such as TensorFlow's sparse tensor."""
        if not hasattr(sparse_tensor_value, "dense_shape"):
            raise TypeError(f"expected a sparse tensor, not {type(sparse_tensor_value).__name__}")
        return cls(sparse_tensor_value.indices, sparse_tensor_value.values, sparse_tensor_value.dense_shape)

    @property
    def device(self) -> str:
        return common_device(self.indices)

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def shape(self) -> Shape:
        return Shape(self.dense_shape.tolist())

    def get_shape(self) -> Shape:
        return self.shape

    def to(self, device: Any) -> SparseTensor:
        """This tensor on "cpu", "cuda" or "cuda:N"."""
        return SparseTensor(to_device(self.indices, device), to_device(self.values, device), self.dense_shape)

    def with_values(self, new_values: Any) -> SparseTensor:
        return SparseTensor(self.indices, new_values, self.dense_shape)

    def to_dense(self, default_value: Any = None) -> Any:
        """The values in their places, which may come in any order but not twice, amid `default_value`."""
        if not isinstance(self.values, Composite):
            return self._scattered(self.values, default_value)
        backend, count = backend_of(self.indices), len(self.values)
        with backend.active():
            numbers = self._scattered(backend.xp.arange(count, dtype=INT64), count)
        return gather_axis(concat([self.values, [default_value or ""]], 0), numbers, 0)

    def _scattered(self, values: Array, default_value: Any) -> Array:
        backend, fill = backend_of(values), fill_item(default_value, values, "default_value")
        dense = backend.empty(tuple(self.shape), values.dtype)
        if not self.shape:
            places = backend.empty((len(values),), INT64)
        else:
            flat = self.indices.reshape(-1)
            places = apply_flat(_flat_place, Items(flat[: len(values)]), Indexed(flat), *self.shape)
        with backend.active():
            _require_distinct(places if self.shape else backend.xp.zeros_like(places), self.indices)
            dense[...] = fill
            dense.reshape(math.prod(self.shape))[places if self.shape else slice(len(values))] = values
        return dense

    def __repr__(self) -> str:
        held = f"{len(self.values)} values of {self.dtype}"
        return f"<SparseTensor shape={tuple(self.shape)} with {held}{on_device(self)}>"


def _column(item: Traced, indices: Table, axis: int, rank: int) -> Traced:
    return lookup.load(indices, item.plain(INDEX) * item.like(rank) + item.like(axis))


def _flat_place(item: Traced, indices: Table, *sizes: int) -> Traced:
    """Where each value is in the flattened dense array. `item` only stands for the values."""
    place = item.like(0)
    for axis, size in enumerate(sizes):
        index = _column(item, indices, axis, len(sizes))
        lookup.require_within(index, lift(item.trace, size, INT64), "indices", f"at [{{item}}, {axis}]")
        place = place * size + index
    return place


def _require_distinct(places: Array, indices: Array) -> None:
    if (places[1:] > places[:-1]).all():
        return
    order = places.argsort()
    ordered = places.take(order)
    if (repeated := ordered[1:] == ordered[:-1]).any():
        raise ValueError(f"indices holds {indices[int(order[int(repeated.argmax())])].tolist()} twice")


def to_sparse(x: RaggedTensor) -> SparseTensor:
    """See `RaggedTensor.to_sparse`.

    >>> gr.constant([[7, 8], [], [9]]).to_sparse().indices
    array([[0, 0],
           [0, 1],
           [2, 0]])
    """
    partitions, values = unnest(x, x.ndim - 1)
    return SparseTensor(coordinates(partitions), values, x.bounding_shape(out_type=INT64))


def from_sparse(st_input: Any, row_splits_dtype: Any = np.int64) -> RaggedTensor:
    """See `RaggedTensor.from_sparse`.

    >>> gr.RaggedTensor.from_sparse(gr.SparseTensor([[0, 0], [0, 1], [2, 0]], [7, 8, 9], [4, 5]))
    <RaggedTensor [[7, 8], [], [9], []] int64>
    """
    sparse = SparseTensor.from_value(st_input)
    if len(sparse.shape) != 2:
        raise ValueError(f"st_input must have two axes, not shape {tuple(sparse.shape)}")
    flat = sparse.indices.reshape(-1)
    operands = Items(flat[: len(sparse.values)]), Indexed(flat)
    ids = apply_flat(_checked_row, *operands, *sparse.shape)
    rows = RowPartition.from_value_rowids(ids, sparse.shape[0], dtype=as_index_dtype(row_splits_dtype))
    apply(_require_packed, rows, *operands)
    return RaggedTensor(sparse.values, rows)


def _checked_row(item: Traced, indices: Table, *sizes: int) -> Traced:
    _flat_place(item, indices, *sizes)
    return _column(item, indices, 0, 2)


def _require_packed(item: Traced, indices: Table) -> tuple[()]:
    column, position = _column(item, indices, 1, 2), lookup.local_index(item)
    message = (
        "st_input must fill each row from its start, in order, but row {row} has column {} where {} is due"
    )
    (column == position).require(ValueError, message, column, position)
    return ()
