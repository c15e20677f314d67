"""The source behind `CsvDataset`: columns by position, with types from `record_defaults`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuragged.arrays import as_int
from gpuragged.data import leaves
from gpuragged.data.csv_cells import Column, column_dtype
from gpuragged.data.csv_chunks import CHUNK_BYTES, Dialect, read_chunks
from gpuragged.data.csv_records import Chunks, Table, first_record, usual_width
from gpuragged.data.files import positions_by_name, read_each
from gpuragged.data.graph import Piece, Run, Stream


def columns_from_defaults(record_defaults: Sequence[Any], na_value: str) -> list[Column]:
    if not isinstance(na_value, str):
        raise TypeError(f"na_value must be text, not {na_value!r}")
    if isinstance(record_defaults, str) or not len(record_defaults):
        raise ValueError("record_defaults must be a list with a default or a dtype for each column")
    missing = tuple({"", na_value, na_value.strip()})
    return [
        Column(None, *_type_and_default(f"record_defaults[{index}]", entry), missing)
        for index, entry in enumerate(record_defaults)
    ]


def _type_and_default(label: str, entry: Any) -> tuple[np.dtype, Any]:
    if isinstance(entry, type | np.dtype) or hasattr(entry, "as_numpy_dtype"):
        return column_dtype(label, entry), None
    values = leaves.host_array(leaves.as_leaf(entry)).reshape(-1)
    if len(values) > 1:
        raise ValueError(f"{label} must be a dtype, one value or empty, not {len(values)} values")
    dtype = column_dtype(label, values.dtype)
    return dtype, None if not len(values) else str(values[0]) if dtype.kind == "T" else values[0]


def ascending_indices(name: str, indices: Sequence[int] | None) -> list[int]:
    listed = [as_int(index, name, 0) for index in (() if indices is None else indices)]
    if any(left >= right for left, right in itertools.pairwise(listed)):
        raise ValueError(f"{name} must be strictly increasing, not {listed}")
    return listed


@dataclass(frozen=True)
class PositionalReader:
    files: Sequence[str]  # all of them, even where a worker reads one
    columns: Sequence[Column]
    dialect: Dialect
    header: bool
    selected: Sequence[int]
    excluded: Sequence[int]
    chunk_bytes: int = CHUNK_BYTES

    def __post_init__(self) -> None:
        if self.selected and self.excluded:
            raise ValueError("give select_cols or exclude_cols, not both")
        if self.selected and len(self.selected) != len(self.columns):
            raise ValueError(
                f"select_cols names {len(self.selected)} columns, but record_defaults has {len(self.columns)}"
            )
        if self.excluded and self.excluded[-1] >= len(self.columns) + len(self.excluded):
            raise ValueError(f"exclude_cols names column {self.excluded[-1]}, which is past the last")

    def __call__(self, run: Run, files: Sequence[str]) -> Stream:
        return read_each(functools.partial(self._read, functools.cache(self._first_header)), run, files)

    def _first_header(self, path: str) -> list[str] | None:
        with closing(read_chunks(path, self.dialect, 1 << 14)) as chunks:
            return first_record(chunks)[0]

    def _read(self, header_of: Any, path: str) -> Iterator[Piece]:
        with closing(read_chunks(path, self.dialect, self.chunk_bytes)) as opened:
            chunks: Chunks = opened
            width, header = len(self.columns) + len(self.excluded), None
            positions = self.selected or [index for index in range(width) if index not in self.excluded]
            if self.header:
                header, line, chunks = first_record(chunks)
                if header is None:
                    return
                if len(header) <= positions[-1] or (len(header) != width and not self.selected):
                    wanted = f"at least {positions[-1] + 1}" if self.selected else width
                    raise ValueError(
                        f"{path}, line {line}: expected {wanted} fields, but the header has {len(header)}. "
                        "Check field_delim and record_defaults, or let read_csv find the layout"
                    )
                width = len(header)
                positions = _matched(positions, self._reference(header_of, path) or header, header, path)
            elif self.selected:
                width, chunks = usual_width(chunks, positions[-1] + 1)
            yield from Table(path, width, positions, self.columns, header, tuple).pieces(chunks)

    def _reference(self, header_of: Any, path: str) -> list[str] | None:
        """The header of the first file before `path` that has one. The others report their own errors."""
        for earlier in itertools.takewhile(lambda name: name != path, self.files):
            try:
                if header := header_of(earlier):
                    return header
            except (OSError, ValueError):
                continue
        return None


def _matched(
    positions: Sequence[int], first: Sequence[str], header: Sequence[str], path: str
) -> Sequence[int]:
    """The columns that have the first file's names. Columns that were only renamed keep their places."""
    before, now = ([name.casefold() for name in names] for names in (first, header))
    if positions[-1] >= len(first) or all(
        before[at] == now[at] or (before[at] not in now and now[at] not in before) for at in positions
    ):
        return positions
    return positions_by_name([first[at] for at in positions], header, path)
