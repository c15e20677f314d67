"""The source behind `ParquetDataset`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gpuragged.data import leaves, specs
from gpuragged.data.blocks import Columns
from gpuragged.data.errors import BadRecordError
from gpuragged.data.files import (
    around_failures,
    positions_by_name,
    read_each,
    record_of,
    require_file,
    require_no_others,
)
from gpuragged.data.graph import Piece, Run, Stream
from gpuragged.interop.arrow import from_arrow
from gpuragged.interop.arrow_out import DTYPE_KEY

_BLOCK_BYTES = 4 << 20
_MOST_ROWS = 1 << 16


def parquet_files(paths: Sequence[str]) -> tuple[str, ...]:
    files: list[str] = []
    for path in paths:
        if not os.path.isdir(path):
            files.append(path)
            continue
        names = [
            name for name in os.listdir(path) if name.lower().endswith(".parquet") and name[0] not in "._"
        ]
        if not names:
            raise FileNotFoundError(f"{path}: the folder holds no .parquet file")
        files += [os.path.join(path, name) for name in sorted(names)]
    return tuple(files)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[pq.ParquetFile]:
    with pa.OSFile(os.fsencode(require_file(path))) as file:
        try:
            yield pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
        except (pa.ArrowInvalid, OSError) as error:
            raise ValueError(f"{path}: not a Parquet file, or a damaged one: {error}") from None


class ParquetReader:
    """The first file gives the columns and their types, and the others have to agree."""

    def __init__(self, first: str, columns: Sequence[str] | None, defaults: Mapping[str, Any]) -> None:
        with _opened(first) as file:
            schema = file.schema_arrow
        self._names, self._wants_all = list(columns or schema.names), columns is None
        self._specs = self._column_specs(schema, first)
        self._defaults = dict(
            zip(positions_by_name(list(defaults), self._names, first), defaults.values(), strict=True)
        )

    def spec(self) -> dict[str, Any]:
        return record_of(self._names, self._specs)

    def _column_specs(self, schema: pa.Schema, path: str) -> list[Any]:
        fields = map(schema.field, positions_by_name(self._names, schema.names, path))
        return [specs.of_item(_tensor(path, pa.nulls(0, field.type), field)) for field in fields]

    def __call__(self, run: Run, files: Sequence[str]) -> Stream:
        return read_each(self._read, run, files)

    def _read(self, path: str) -> Iterator[Piece]:
        with _opened(path) as file:
            schema, metadata = file.schema_arrow, file.metadata
            positions = positions_by_name(self._names, schema.names, path)
            if self._wants_all:
                require_no_others(positions, schema.names, path)
            for name, mine, first in zip(
                self._names, self._column_specs(schema, path), self._specs, strict=True
            ):
                if repr(mine) != repr(first):  # the width of the splits may differ
                    raise ValueError(f"{path}, column {name!r}: it holds {mine}, but the first file {first}")
            fields = [schema.field(position) for position in positions]
            names, row = [field.name for field in fields], 0
            for index in range(
                metadata.num_row_groups
            ):  # one at a time, or Arrow's memory grows with the file
                group = metadata.row_group(index)
                rows = min(_MOST_ROWS, 1 + _BLOCK_BYTES * group.num_rows // max(group.total_byte_size, 1))
                for batch in file.iter_batches(rows, [index], names, use_threads=False):
                    yield from self._pieces([batch.column(name) for name in names], fields, path, row)
                    row += batch.num_rows

    def _pieces(
        self, columns: list[pa.Array], fields: list[pa.Field], path: str, first_row: int
    ) -> Iterator[Piece]:
        for index, default in self._defaults.items():
            columns[index] = _filled(columns[index], default, self._names[index])
        nulls = np.array(list(map(_holds_null, columns, fields)))
        good = ~nulls.any(axis=0)
        bad = np.flatnonzero(~good)
        if len(bad):
            columns = [column.filter(good) for column in columns]
        kept = [_tensor(path, *pair) for pair in zip(columns, fields, strict=True)]
        errors = (
            BadRecordError(
                f"{path}, row {first_row + row}, column {self._names[nulls[:, row].argmax()]!r}: "
                "it holds a null. To fill such cells, pass defaults="
            )
            for row in bad
        )
        block = Columns.of(record_of(self._names, kept), len(columns[0]))
        return around_failures(block, bad - np.arange(len(bad)), errors)


def _tensor(path: str, column: pa.Array, field: pa.Field) -> Any:
    """A copy, as Arrow's memory is read-only. The field's notes tell what Arrow's type cannot."""
    try:
        records = from_arrow(pa.record_batch([column], pa.schema([field.with_type(column.type)])))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}, {error}. To leave a column out, pass columns=") from None
    return leaves.copy(records.field_value(field.name))


def _filled(column: pa.Array, default: Any, name: str) -> pa.Array:
    if not column.null_count:
        return column
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    try:
        filler = pa.array([default]).cast(column.type)
    except pa.ArrowException as error:
        raise ValueError(f"defaults[{name!r}] does not fit a column of {column.type}: {error}") from None
    return pc.coalesce(column, filler[0])


def _holds_null(column: pa.Array, field: pa.Field) -> np.ndarray:
    """For each row, whether there is a null in it at any depth."""
    is_nat = pa.types.is_temporal(column.type) and DTYPE_KEY in (field.metadata or {})
    found = np.zeros(len(column), bool)
    if column.null_count and not is_nat:
        found |= column.is_null().to_numpy(zero_copy_only=False)
    if pa.types.is_struct(column.type):
        return np.any([found, *map(_holds_null, column.flatten(), column.type)], axis=0)
    if pa.types.is_map(column.type):
        column = column.view(pa.list_(column.type.field(0)))
    if (
        hasattr(column.type, "value_field")
        and (inner := _holds_null(column.flatten(), column.type.value_field)).any()
    ):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        found[np.repeat(np.arange(len(column)), lengths)[inner]] = True
    return found
