"""From chunks of a CSV file to blocks of typed columns, with each bad record in its place."""

from __future__ import annotations

import codecs
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpuragged.data.blocks import Columns
from gpuragged.data.csv_cells import Column, convert, flags
from gpuragged.data.csv_chunks import Chunk
from gpuragged.data.errors import BadRecordError, Failure
from gpuragged.data.files import around_failures
from gpuragged.data.graph import Piece
from gpuragged.interop.arrow import from_arrow

Chunks = Iterator[Chunk | BadRecordError]

_SAMPLED = 20


def split_fields(
    chunk: Chunk, width: int, wanted: Sequence[int], trim: bool = False
) -> tuple[list[pa.Array], dict[int, int]]:
    """The wanted columns as text; and the records with another width, as the number of fields by index."""
    misfits: dict[int, int] = {}

    def note(row: Any) -> str:
        misfits[row.number - 1] = row.actual_columns
        return "skip"

    data = chunk.trimmed() if trim or chunk.dialect.padded else chunk.data
    names = [str(position) for position in range(width)]
    if data.startswith(codecs.BOM_UTF8):  # Arrow would drop it, but only at the edge of a chunk
        data = b"\n" + data
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=chunk.dialect.delimiter,
            quote_char=chunk.dialect.quoted and '"',
            newlines_in_values=True,
            invalid_row_handler=note,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            include_columns=[names[position] for position in wanted],
            check_utf8=False,
        ),
    )
    return [
        cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks() for cells in table.columns
    ], misfits


def _widths(chunk: Chunk) -> list[int]:
    """The number of fields in each of a few records."""
    if not chunk.data:
        return []
    [singles], others = split_fields(chunk, 1, [0])
    return [*others.values(), *[1] * len(singles)]


def first_record(chunks: Chunks) -> tuple[list[str] | None, int, Chunks]:
    """The trimmed fields and the line of the first record that is not blank, and the chunks after it."""
    for chunk in chunks:
        if isinstance(chunk, BadRecordError):
            raise ValueError(str(chunk))  # without its header, the whole file is lost
        while chunk.data:
            first, chunk = chunk.split_first()
            if first.data.strip():
                [width] = _widths(first)
                fields = [cells[0].as_py().strip() for cells in split_fields(first, width, range(width))[0]]
                return fields, first.line, itertools.chain([chunk], chunks)
    return None, 0, chunks


def usual_width(chunks: Chunks, least: int) -> tuple[int, Chunks]:
    """The commonest number of fields in the first records that have at least `least`, and all the chunks."""
    seen: list[Chunk | BadRecordError] = []
    widths: Counter[int] = Counter()
    for chunk in chunks:
        seen.append(chunk)
        if isinstance(chunk, Chunk):
            head = Chunk(b"".join(record for _, record in chunk.records[:_SAMPLED]), 0, chunk.dialect)
            widths.update(width for width in _widths(head) if width >= least)
        if widths.total() >= _SAMPLED or len(seen) >= _SAMPLED:
            break
    return max(widths, key=widths.__getitem__, default=least), itertools.chain(seen, chunks)


def blank_rows(cells: list[pa.Array]) -> np.ndarray:
    blank = np.ones(len(cells[0]), bool)
    for column in cells:
        blank &= flags(pc.binary_length(column)) == 0
        if not blank.any():
            break
    return blank


@dataclass(frozen=True)
class Table:
    """How to read the records of one file."""

    path: str
    width: int
    positions: Sequence[int]  # of `columns` in a record
    columns: Sequence[Column]
    header: Sequence[str] | None
    build: Callable[[list[Any]], Any]  # an element's nest from its columns
    tidies: bool = False  # drops rows of bare delimiters, and spaces around text that has no quotes

    def pieces(self, chunks: Chunks) -> Iterator[Piece]:
        for chunk in chunks:
            if isinstance(chunk, BadRecordError):
                yield Failure(chunk)
            elif chunk.data.strip(b"\r\n"):
                yield from self._read(chunk)

    def _read(self, chunk: Chunk) -> Iterator[Piece]:
        wanted = range(self.width) if self.tidies else self.positions
        fields, misfits = split_fields(chunk, self.width, wanted)
        if self.tidies and b" " in chunk.data:
            fields = self._trimmed(chunk, fields)
        records = np.delete(np.arange(len(fields[0]) + len(misfits)), list(misfits))  # of each row
        if (blank := self._blank(chunk, fields, records)) is not None:
            fields, records = [cells.filter(~blank) for cells in fields], records[~blank]
        if self.tidies:
            fields = [fields[position] for position in self.positions]

        converted = [convert(cells, column) for cells, column in zip(fields, self.columns, strict=True)]
        faults: dict[int, Callable[[], str]] = {
            record: functools.partial(self._misfit, count)
            for record, count in misfits.items()
            if not _is_blank(chunk, record, count)
        }
        good = np.ones(len(records), bool)
        for index, (_, bad) in enumerate(converted):
            if bad is not None:
                for row in np.flatnonzero(bad & good):
                    faults[records[row]] = functools.partial(self._bad_cell, index, fields[index][row])
                good &= ~bad

        kept = records[good]
        values = [values if good.all() else values.filter(good) for values, _ in converted]
        block = Columns.of(self.build([_tensor(column) for column in values]), len(kept))
        order = sorted(faults)
        errors = (BadRecordError(f"{self.path}, line {chunk.records[n][0]}{faults[n]()}") for n in order)
        return around_failures(block, np.searchsorted(kept, order), errors)

    def _trimmed(self, chunk: Chunk, fields: list[pa.Array]) -> list[pa.Array]:
        trimmed = [pc.ascii_trim(cells, " ") for cells in fields]
        if b'"' not in chunk.data or trimmed == fields:
            return trimmed
        return split_fields(chunk, self.width, range(self.width), trim=True)[0]

    def _blank(self, chunk: Chunk, fields: list[pa.Array], records: np.ndarray) -> np.ndarray | None:
        if self.width == 1:  # then Arrow takes a line of spaces for a record
            blank = flags(pc.match_substring_regex(fields[0], r"^\s*$")).copy()
            blank[blank] = [_is_blank(chunk, record, 1) for record in records[blank]]
        elif self.tidies:
            blank = blank_rows(fields)
        else:
            return None
        return blank if blank.any() else None

    def _misfit(self, count: int) -> str:
        return f": expected {self.width} fields, found {count}"

    def _bad_cell(self, index: int, cell: pa.Scalar) -> str:
        position = self.positions[index]
        name = f" ({self.header[position]!r})" if self.header else ""
        return f", column {position + 1}{name}: {self.columns[index].complaint(cell.as_py())}"


def _tensor(column: pa.Array) -> Any:
    if pa.types.is_string(column.type):
        return from_arrow(column)
    return column.to_numpy(zero_copy_only=False, writable=True)


def _is_blank(chunk: Chunk, record: int, fields: int) -> bool:
    return fields == 1 and not chunk.records[record][1].strip()
