"""The source behind `read_csv`: columns by name, with the layout and the types inferred."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpuragged.data.csv_cells import Column
from gpuragged.data.csv_chunks import CHUNK_BYTES, Chunk, Dialect, read_chunks
from gpuragged.data.csv_layout import find_dialect, has_number
from gpuragged.data.csv_records import Chunks, Table, blank_rows, first_record, split_fields, usual_width
from gpuragged.data.csv_types import Choices, infer_columns
from gpuragged.data.files import positions_by_name, read_each, record_of, require_file, require_no_others
from gpuragged.data.graph import Piece, Run, Stream


class _Opened(NamedTuple):
    names: list[str]  # "" for a column with no name
    dialect: Dialect
    chunks: Chunks


@dataclass(frozen=True)
class Layout:
    """What the caller has said about the files' layout. None is to be inferred, for each file."""

    base: Dialect
    delimiter: str | None
    skip_lines: int | None
    header: bool | None
    column_names: Sequence[str] | None

    @contextmanager
    def opened(self, path: str) -> Iterator[_Opened | None]:
        """None for a file that holds nothing."""
        has_header = self.column_names is None if self.header is None else self.header
        dialect = find_dialect(path, self.base, self.delimiter, self.skip_lines, has_header)
        with closing(read_chunks(path, dialect)) as chunks:
            if not has_header:
                width, rest = (0, chunks) if self.column_names else usual_width(chunks, 1)
                yield _Opened(list(self.column_names or map(_made_up_name, range(width))), dialect, rest)
                return
            names, line, rest = first_record(chunks)
            if names is not None:
                self._check_header(names, f"{path}, line {line}")
            yield None if names is None else _Opened(list(self.column_names or names), dialect, rest)

    def _check_header(self, names: list[str], where: str) -> None:
        if self.header is None and has_number(names):
            raise ValueError(
                f"{where}: this looks like data, not like a header. Pass header=True if it is one, "
                "header=False or column_names= if the file has none, or skip_lines= if it comes later"
            )
        if self.column_names and len(self.column_names) != len(names):
            raise ValueError(f"{where}: {len(names)} columns, but {len(self.column_names)} column_names")


def _made_up_name(position: int) -> str:
    return f"column{position}"


def _filled_in(names: Sequence[str]) -> list[str]:
    return [name or _made_up_name(position) for position, name in enumerate(names)]


def _sample(opened: _Opened) -> tuple[list[pa.Array], np.ndarray]:
    """The cells of the first well-formed records, by column, and the line of each."""
    width, size = len(opened.names), 0
    parts: list[list[pa.Array]] = [[pa.array([], pa.string())] * width]
    lines = [np.empty(0, np.int64)]
    for chunk in opened.chunks:
        size += len(chunk.data) if isinstance(chunk, Chunk) else 100
        if isinstance(chunk, Chunk) and chunk.records:
            cells, misfits = split_fields(chunk, width, range(width))
            kept = ~blank_rows(cells)
            parts.append([column.filter(kept) for column in cells])
            lines.append(np.delete([line for line, _ in chunk.records], list(misfits))[kept])
        if size > CHUNK_BYTES // 2:
            break
    return [pa.concat_arrays(column) for column in zip(*parts, strict=True)], np.concatenate(lines)


def infer(
    files: Sequence[str], layout: Layout, wanted: Sequence[str] | None, choices: Choices
) -> list[Column]:
    """The columns, from the head of the first file that has records."""
    found = None
    for path in files:
        with layout.opened(require_file(path)) as opened:
            if opened is not None:
                found = path, opened, *_sample(opened)
        if found is not None and len(found[3]):
            break
    if found is None:
        raise ValueError(f"{files[0]}: the file is empty, so it has no header")
    path, opened, cells, lines = found
    names = _filled_in(opened.names)
    if wanted is None:  # a delimiter at the end of each line makes a column with neither name nor values
        unused = [
            not name and blank_rows([column]).all() for name, column in zip(opened.names, cells, strict=True)
        ]
        wanted = [name for name, skip in zip(names, unused, strict=True) if not skip]
    chosen = record_of(wanted, [cells[at] for at in positions_by_name(wanted, names, path)])

    def by_wanted_name(options: Any) -> dict[str, Any]:
        return record_of(
            [wanted[at] for at in positions_by_name(list(options), wanted, path)], options.values()
        )

    choices = replace(choices, types=by_wanted_name(choices.types), defaults=by_wanted_name(choices.defaults))
    return infer_columns(chosen, choices, opened.dialect.delimiter, lambda row: f"{path}, line {lines[row]}")


@dataclass(frozen=True)
class NamedReader:
    layout: Layout
    columns: Sequence[Column]
    wants_all: bool

    def __call__(self, run: Run, files: Sequence[str]) -> Stream:
        return read_each(self._read, run, files)

    def _read(self, path: str) -> Iterator[Piece]:
        with self.layout.opened(path) as opened:
            if opened is None:
                return
            wanted, header = [str(column.name) for column in self.columns], _filled_in(opened.names)
            positions = positions_by_name(wanted, header, path)
            if self.wants_all:
                require_no_others(positions, opened.names, path)
            build = functools.partial(record_of, wanted)
            table = Table(path, len(header), positions, self.columns, header, build, tidies=True)
            yield from table.pieces(opened.chunks)
