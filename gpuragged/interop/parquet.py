"""Whole Parquet files. `gpuragged.data` streams those that do not fit in memory."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from gpuragged.composite import to_device
from gpuragged.dispatch import resolve_device
from gpuragged.interop.files import written_atomically
from gpuragged.structured import StructuredTensor

# A file that holds one tensor, and not a table, has this column alone and this note in its schema.
_ONLY_COLUMN, _ONE_TENSOR = "value", {b"gpuragged.holds": b"tensor"}


def write_parquet(data: Any, path: str | os.PathLike[str], compression: str = "zstd") -> None:
    """Writes records or a dict of tensors as columns, or any other tensor as the column "value".

    `path` is replaced at once when the file is complete, so a failure leaves it as it was.

    >>> import os, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gr.write_parquet(gr.constant([[1, 2], []]), path := os.path.join(folder, "x.parquet"))
    ...     gr.read_parquet(path)
    <RaggedTensor [[1, 2], []] int64>
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    from gpuragged.interop.arrow import to_table

    if isinstance(data, Mapping) or (isinstance(data, StructuredTensor) and data.rank == 1):
        table = to_table(data)
    else:
        table = to_table({_ONLY_COLUMN: data}).replace_schema_metadata(_ONE_TENSOR)
    with written_atomically(path) as file:
        try:
            pq.write_table(table, file, compression=compression, write_page_checksum=True)
        except pa.ArrowNotImplementedError as error:
            raise TypeError(f"Parquet cannot hold this data: {error}") from None


def read_parquet(
    path: str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    device: Any = None,
    fill_null: Any = None,
) -> Any:
    """A file's `columns`, or all of them, as records; or the one tensor that `write_parquet` was given.

    Nulls are an error unless `fill_null` fills them, as in `asragged`.

    >>> import os, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = os.path.join(folder, "users.parquet")
    ...     gr.write_parquet({"id": [7, 8], "clicks": gr.constant([[1, 2], []])}, path)
    ...     gr.read_parquet(path, ["clicks"]).to_pyval()
    [{'clicks': [1, 2]}, {'clicks': []}]
    """
    from gpuragged.interop.arrow import from_arrow

    device = resolve_device(device or "cpu")
    table = _read(os.fspath(path), [columns] if isinstance(columns, str) else columns)
    notes = table.schema.metadata or {}
    one_tensor = (
        columns is None and table.column_names == [_ONLY_COLUMN] and _ONE_TENSOR.items() <= notes.items()
    )
    records = from_arrow(table, fill_null)
    return to_device(records.field_value(_ONLY_COLUMN) if one_tensor else records, device)


def _read(path: str, columns: Sequence[str] | None) -> Any:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if os.path.isdir(path):
        raise IsADirectoryError(f"{path} is a folder: gpuragged.data.ParquetDataset reads a folder of parts")
    with pa.OSFile(os.fsencode(path)) as source:
        try:
            file = pq.ParquetFile(source, page_checksum_verification=True)
            names = file.schema_arrow.names
            if missing := [name for name in columns or () if name not in names]:
                raise ValueError(f"{path} has no column {missing[0]!r}, only {names}")
            table = file.read(columns)
            table.validate(full=True)  # Parquet's reader does not check that strings are UTF-8
        except (pa.ArrowInvalid, OSError) as error:
            raise ValueError(f"{path}: not a Parquet file, or a damaged one: {error}") from None
    return table if columns is None else table.select(columns)
