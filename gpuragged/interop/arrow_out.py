"""Tensors as Arrow columns. What an Arrow type cannot say is noted in its field's metadata."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from gpuragged.composite import to_device
from gpuragged.dtypes import INT32, is_bfloat16
from gpuragged.interop.nulls import in_field
from gpuragged.partition import RowPartition
from gpuragged.structured import StructuredTensor
from gpuragged.tensor import MAX_RANK, RaggedTensor
from gpuragged.text import Text

# These keys are in users' Parquet files, so they keep their meaning.
DTYPE_KEY = b"gpuragged.dtype"  # the dtype of a bfloat16, date or time column, whose nulls are NaT
SPLITS_KEY = b"gpuragged.splits"  # a list of one size is a uniform partition of this dtype, not a dense axis
SIZE_KEY = b"gpuragged.size"  # every row of this variable-size list has that size

Notes = dict[bytes, bytes]
_TIME_UNITS = ("s", "ms", "us", "ns")


def to_arrow(x: Any) -> pa.Array:
    """An array, a ragged tensor, text or records as an Arrow array. What is on a GPU is copied to the host.

    Ragged axes become lists (large ones for int64 splits), and other axes fixed-size lists.
    bfloat16, which Arrow lacks, becomes float32.

    >>> from gpuragged.interop.arrow import to_arrow
    >>> str(to_arrow(gr.constant([[1, 2], [3]])).type)
    'large_list<item: int64>'
    """
    return _column(_on_host(x))[0]


def to_table(columns: Any) -> pa.Table:
    """Records of one axis, or a dict of tensors of one length, as an Arrow table.

    >>> from gpuragged.interop.arrow import to_table
    >>> to_table({"id": [7, 8], "tags": gr.constant([["a"], []])}).to_pylist()
    [{'id': 7, 'tags': ['a']}, {'id': 8, 'tags': []}]
    """
    if not isinstance(columns, Mapping):
        if not isinstance(columns, StructuredTensor) or columns.rank != 1:
            raise TypeError("a table is made from a dict of tensors, or from records of one axis")
        columns = _fields_of(columns)
    if not columns:
        raise ValueError("a table needs at least one column")
    arrays, fields = _named_columns({name: _on_host(column) for name, column in columns.items()})
    for field, array in zip(fields, arrays, strict=True):
        if len(array) != len(arrays[0]):
            raise ValueError(
                f"column {field.name!r} has {len(array)} rows, but {fields[0].name!r} has {len(arrays[0])}"
            )
    require_shallow([field.type for field in fields])
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def require_shallow(kinds: list[pa.DataType]) -> None:
    for _ in range(MAX_RANK):
        kinds = [own.field(place).type for own in kinds for place in range(own.num_fields)]
    if kinds:
        raise ValueError(f"the Arrow type nests deeper than the limit of {MAX_RANK} levels")


def _on_host(x: Any) -> Any:
    x = to_device(x, "cpu")
    if not x.ndim:
        raise ValueError("an Arrow column needs at least one axis")
    return x


def _fields_of(records: Any) -> dict[str, Any]:
    return {name: records.field_value(name) for name in records.field_names()}


def _named_columns(columns: Mapping[str, Any]) -> tuple[list[pa.Array], list[pa.Field]]:
    arrays, fields = [], []
    for name, column in columns.items():
        if not isinstance(name, str):
            raise TypeError(f"a column's name must be a string, not {name!r}")
        with in_field(name):
            array, notes = _column(column)
        arrays.append(array)
        fields.append(pa.field(name, array.type, metadata=notes or None))
    return arrays, fields


def _column(x: Any) -> tuple[pa.Array, Notes]:
    if isinstance(x, RaggedTensor):
        return _rows(x.values, x.partition)
    if isinstance(x, StructuredTensor):
        if x.rank > 1:
            return _rows(x.merge_dims(0, 1), x.row_partitions[0])
        arrays, fields = _named_columns(_fields_of(x))
        return pa.Array.from_buffers(pa.struct(fields), len(x), [None], children=arrays), {}
    if x.ndim > 1:
        count, size, *inner = x.shape
        return _fixed_size_rows(x.reshape((count * size, *inner)), count, size)
    if isinstance(x, Text):
        buffers = [None, pa.py_buffer(x.partition.splits), pa.py_buffer(x.utf8)]
        return pa.Array.from_buffers(pa.large_string(), len(x), buffers), {}
    return _flat(np.ascontiguousarray(x))


def _items(values: Any) -> tuple[pa.Field, pa.Array]:
    array, notes = _column(values)
    return pa.field("item", array.type, metadata=notes or None), array


def _rows(values: Any, rows: RowPartition) -> tuple[pa.Array, Notes]:
    if rows.uniform is not None:
        array, notes = _fixed_size_rows(values, rows.count, rows.uniform)
        return array, notes | {SPLITS_KEY: rows.dtype.name.encode()}
    field, items = _items(values)
    kind = pa.list_(field) if rows.dtype == INT32 else pa.large_list(field)
    return pa.Array.from_buffers(
        kind, rows.count, [None, pa.py_buffer(rows.row_splits())], children=[items]
    ), {}


def _fixed_size_rows(values: Any, count: int, size: int) -> tuple[pa.Array, Notes]:
    field, items = _items(values)
    if size == 0:  # Parquet, and several of Arrow's kernels, cannot take a fixed size of 0
        offsets = pa.py_buffer(np.zeros(count + 1, INT32))
        return pa.Array.from_buffers(pa.list_(field), count, [None, offsets], children=[items]), {
            SIZE_KEY: b"0"
        }
    return pa.Array.from_buffers(pa.list_(field, size), count, [None], children=[items]), {}


def _flat(values: np.ndarray) -> tuple[pa.Array, Notes]:
    dtype = values.dtype
    noted = {DTYPE_KEY: dtype.name.encode()}
    if is_bfloat16(dtype):
        return pa.array(values.astype(np.float32)), noted
    if dtype.kind in "biuf" and dtype.itemsize <= 8:
        return pa.array(values), {}
    if dtype.kind in "mM" and np.datetime_data(dtype) in [(unit, 1) for unit in _TIME_UNITS]:
        return pa.array(values), noted
    if dtype == np.dtype("datetime64[D]"):
        days = values.view(np.int64)
        return pa.array(days, mask=np.isnat(values)).cast(pa.int32()).view(pa.date32()), noted
    if dtype.kind == "S":
        return pa.Array.from_buffers(pa.binary(dtype.itemsize), len(values), [None, pa.py_buffer(values)]), {}
    raise TypeError(f"Arrow has no type for {dtype}")
