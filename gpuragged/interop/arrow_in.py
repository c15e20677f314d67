"""Arrow columns as tensors. A slice's offset is honoured at every level, and no null passes unasked."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuragged.arrays import as_array, contiguous
from gpuragged.dispatch import backend_for
from gpuragged.dtypes import INT32, bfloat16, number_dtypes
from gpuragged.interop.arrow_out import DTYPE_KEY, SIZE_KEY, SPLITS_KEY, Notes, require_shallow
from gpuragged.interop.layouts import under
from gpuragged.interop.nulls import NullError, in_field, in_rows, own_fills, require_distinct
from gpuragged.ops.items import join_items
from gpuragged.partition import RowPartition, uniform_partition
from gpuragged.rows.nodes import INT64
from gpuragged.structured import StructuredTensor
from gpuragged.text import Text, text_of


def from_arrow(array: Any, fill_null: Any = None) -> Any:
    """An Arrow array, chunked array, record batch or table, or what exports one, as a tensor on the host.

    Lists become ragged tensors, fixed-size lists dense axes, strings `Text`, and structs and tables records.
    A null is an error unless `fill_null` says what to put there; a missing list then becomes an empty row.

    >>> import pyarrow as pa
    >>> from gpuragged.interop.arrow import from_arrow
    >>> from_arrow(pa.array([[1, None], None, [3]]), fill_null=0)
    <RaggedTensor [[1, 0], [], [3]] int64>
    """
    if isinstance(array, pa.Table | pa.RecordBatch):
        require_shallow(array.schema.types)
        return _records(list(array.schema), array.columns, array.num_rows, fill_null)
    if not isinstance(array, pa.Array | pa.ChunkedArray):
        array = pa.array(array) if hasattr(array, "__arrow_c_array__") else pa.chunked_array(array)
    require_shallow([array.type])
    return _column(array, None, fill_null)


def _column(array: pa.Array | pa.ChunkedArray, notes: Notes | None, fill: Any) -> Any:
    notes = notes or {}
    if isinstance(array, pa.ChunkedArray):
        return _chunks(array, notes, fill)
    array = _plain(array)
    kind = array.type
    if pa.types.is_struct(kind):
        _refuse_nulls(array, fill is None)
        return _records(list(kind), array.flatten(), len(array), fill)
    if pa.types.is_fixed_size_list(kind):
        return _fixed_size_rows(array, notes, fill)
    if pa.types.is_nested(kind) and hasattr(kind, "value_field"):
        return _rows(array, notes, fill)
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return _text(array, fill)
    return _flat(array, notes, fill)


def _chunks(array: pa.ChunkedArray, notes: Notes, fill: Any) -> Any:
    """Converts each chunk and then joins them, so that 32-bit offsets cannot overflow."""
    parts, done = [], 0
    for chunk in [chunk for chunk in array.chunks if len(chunk)] or [pa.nulls(0, array.type)]:
        with in_rows(done.__add__):
            parts.append(_column(chunk, notes, fill))
        done += len(chunk)
    return join_items(parts)


def _plain(array: pa.Array) -> pa.Array:
    """The same values in one of the layouts that tensors have."""
    kind = array.type
    if isinstance(array, pa.ExtensionArray):
        return _plain(array.storage)
    if pa.types.is_dictionary(kind):
        return _plain(array.dictionary).take(array.indices)
    if pa.types.is_run_end_encoded(kind):
        return _plain(pc.run_end_decode(array))
    if pa.types.is_map(kind):
        return array.view(pa.list_(kind.field(0)))
    if kind in (pa.string_view(), pa.binary_view(), pa.binary(), pa.large_binary()):
        try:
            return array.cast(pa.large_string())
        except pa.ArrowInvalid:
            raise ValueError("a binary column must hold UTF-8 to become text") from None
    return array


def _refuse_nulls(array: pa.Array, unfilled: bool = True) -> None:
    if unfilled and array.null_count:
        raise NullError(pc.index(array.is_null(), True).as_py())


def _records(fields: list[pa.Field], columns: list[Any], count: int, fill: Any) -> Any:
    names = [field.name for field in fields]
    require_distinct(names)
    tensors = {}
    for field, column, own_fill in zip(fields, columns, own_fills(names, fill), strict=True):
        with in_field(field.name):
            tensors[field.name] = _column(column, field.metadata, own_fill)
    return StructuredTensor.from_fields(tensors, shape=(count,))


def _rows(array: pa.Array, notes: Notes, fill: Any) -> Any:
    _refuse_nulls(array, fill is None)
    dtype = INT64 if isinstance(array, pa.LargeListArray | pa.LargeListViewArray) else INT32
    if array.null_count or isinstance(array, pa.ListViewArray | pa.LargeListViewArray):
        # The offsets do not say which items count: a missing list may own some, and views may overlap.
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        rows, items = RowPartition.from_row_lengths(lengths, dtype=dtype), array.flatten()
    else:
        rows, first = _partition(array, dtype, dtype)
        items = array.values.slice(first, rows.total)
    with in_rows(lambda item: int(np.searchsorted(rows.splits, item, "right")) - 1):
        values = _column(items, array.type.value_field.metadata, fill)
    if notes.get(SIZE_KEY) == b"0" and rows.total == 0:
        return _with_fixed_size(values, rows.count, 0, notes)
    return under(values, rows)


def _partition(array: pa.Array, stored: np.dtype, dtype: np.dtype) -> tuple[RowPartition, int]:
    """The rows of a list or string array, and where its first one starts."""
    offsets = _view(array, 1, stored, len(array) + 1) if len(array) else np.zeros(1, stored)
    first = int(offsets[0])
    if first:
        offsets = np.subtract(offsets, first, dtype=INT64)
        offsets.setflags(write=False)
    return RowPartition.from_row_splits(offsets, dtype=dtype), first


def _view(array: pa.Array, buffer: int, dtype: np.dtype, count: int, offset: int | None = None) -> np.ndarray:
    if not count:
        return np.empty(0, dtype)
    start = (array.offset if offset is None else offset) * dtype.itemsize
    view = np.frombuffer(array.buffers()[buffer], dtype, count, start)
    view.setflags(write=False)
    return contiguous(view)


def _fixed_size_rows(array: pa.Array, notes: Notes, fill: Any) -> Any:
    _refuse_nulls(array, fill is None)
    size = array.type.list_size
    items = array.values.slice(array.offset * size, len(array) * size)
    if array.null_count:  # a missing row's items are missing too, whatever is stored there
        missing = np.repeat(array.is_null().to_numpy(zero_copy_only=False), size)
        items = items.take(pa.array(np.arange(len(items)), mask=missing))
    with in_rows(lambda item: item // size):
        values = _column(items, array.type.value_field.metadata, fill)
    return _with_fixed_size(values, len(array), size, notes)


def _with_fixed_size(values: Any, count: int, size: int, notes: Notes) -> Any:
    if SPLITS_KEY not in notes and isinstance(values, np.ndarray | Text):
        return values.reshape((count, size, *values.shape[1:]))
    dtype = INT32 if notes.get(SPLITS_KEY) == b"int32" else INT64
    return under(values, uniform_partition(backend_for("cpu"), count, size, dtype))


def _fills_values(fill: Any) -> bool:
    return fill is not None and not (isinstance(fill, list | tuple) and not fill)


def _text(array: pa.Array, fill: Any) -> Text:
    if array.null_count:
        _refuse_nulls(array, not _fills_values(fill))
        if not isinstance(fill, str):
            raise TypeError(f"fill_null must be a string to fill text, not {fill!r}")
        array = array.cast(pa.large_string()).fill_null(fill)
    rows, first = _partition(array, INT32 if pa.types.is_string(array.type) else INT64, INT64)
    return text_of(_view(array, 2, np.dtype(np.uint8), rows.total, first), rows)


def _flat(array: pa.Array, notes: Notes, fill: Any) -> Any:
    noted = notes.get(DTYPE_KEY, b"").decode()
    if pa.types.is_null(array.type):  # nothing but the fill says what it holds
        if isinstance(fill, str):
            return _text(array.cast(pa.large_string()), fill)
        values = np.zeros(len(array), as_array(fill).dtype if _fills_values(fill) else number_dtypes()[1])
    else:
        values = _stored_values(array)
    missing = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
    if missing is not None:
        values = np.where(missing, np.zeros((), values.dtype), values)
    if noted == "bfloat16" and pa.types.is_float32(array.type):
        values = _restored(values, bfloat16())
    elif noted.startswith(("datetime64", "timedelta64")) and values.dtype.kind in "mM":
        values, fill = _restored(values, np.dtype(noted)), fill if _fills_values(fill) else "NaT"
    if missing is not None:
        _refuse_nulls(array, not _fills_values(fill))
        values[missing] = _fill_value(fill, values.dtype)
    return values


def _restored(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """As the noted dtype, unless someone has since stored values in the column that it cannot hold."""
    restored = values.astype(dtype, copy=False)
    return (
        restored
        if restored is values or np.array_equal(restored.astype(values.dtype), values, True)
        else values
    )


def _fill_value(fill: Any, dtype: np.dtype) -> np.ndarray:
    if dtype.kind in "mM" or (dtype.kind == "S" and isinstance(fill, bytes) and len(fill) <= dtype.itemsize):
        value = np.array(fill, dtype)
    elif dtype.kind == "S" or isinstance(fill, str | bytes | Mapping):
        raise TypeError(f"fill_null={fill!r} cannot fill {dtype} values")
    else:
        value = as_array(fill, "cpu", dtype, "fill_null")
    if value.ndim:
        raise ValueError(f"fill_null must be one value or [], not {fill!r}")
    return value


def _stored_values(array: pa.Array) -> np.ndarray:
    """The values of a fixed-width column, with anything at all where it is null."""
    kind, types = array.type, pa.types

    def stored(dtype: Any) -> np.ndarray:
        return _view(array, 1, np.dtype(dtype), len(array))

    if types.is_boolean(kind):
        return (array.fill_null(False) if array.null_count else array).to_numpy(zero_copy_only=False)
    if types.is_integer(kind) or types.is_floating(kind):
        letter = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
        return stored(f"{letter}{kind.byte_width}")
    if types.is_timestamp(kind):
        return stored(f"datetime64[{kind.unit}]")
    if types.is_duration(kind) or types.is_time64(kind):
        return stored(f"timedelta64[{kind.unit}]")
    if types.is_time32(kind):
        return stored(INT32).astype(f"timedelta64[{kind.unit}]")
    if types.is_date(kind):
        return stored(INT32).astype("datetime64[D]") if types.is_date32(kind) else stored("datetime64[ms]")
    if types.is_fixed_size_binary(kind) and kind.byte_width:
        return stored(f"S{kind.byte_width}")
    raise TypeError(f"no tensor holds Arrow's {kind}: cast it to a number or a string first")
