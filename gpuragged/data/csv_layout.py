"""Finds a CSV file's delimiter, and the title rows above its header."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from gpuragged.data.csv_chunks import Dialect, open_bytes

_DELIMITERS = ",;\t|"
_HEAD_BYTES = 1 << 16
_HEAD_ROWS = 100
_NUMBER = re.compile(r"[+-]?(\d[\d.,]*|\.\d+)([eE][+-]?\d+)?")


class _Row(NamedTuple):
    lines_before: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class _Reading(NamedTuple):
    fitting: float  # the share of rows that are as wide as the header
    width: int
    dialect: Dialect


def has_number(cells: list[str]) -> bool:
    return any(_NUMBER.fullmatch(cell.strip()) for cell in cells)


def find_dialect(
    path: str, base: Dialect, delimiter: str | None, skip_lines: int | None, header: bool
) -> Dialect:
    """Completes `base` from the head of the file, where `delimiter` or `skip_lines` is None."""
    with open_bytes(path, base) as stream:
        head = stream.read(_HEAD_BYTES).decode("utf-8-sig", errors="replace")  # reading reports bad bytes
    lines = io.StringIO(head, newline="").readlines()
    first = skip_lines or 0
    if skip_lines is None and lines and (named := re.fullmatch(r'"?sep=(.)"?[\r\n]+', lines[0])):
        delimiter, first = delimiter or named[1], 1  # Excel's way to name the delimiter
    lines = lines[first:]
    base = replace(base, skip_lines=first)
    titled = header and skip_lines is None
    readings = [_read_as(replace(base, delimiter=each), lines, titled) for each in delimiter or _DELIMITERS]
    if found := [reading for reading in readings if reading]:
        return max(found, key=lambda reading: reading[:2]).dialect
    top = next((line for line in lines if line.strip()), "")
    return replace(base, delimiter=delimiter or max(_DELIMITERS, key=top.count))


def _read_as(dialect: Dialect, lines: list[str], titled: bool) -> _Reading | None:
    reader, rows, before = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=True), [], 0
    try:
        for cells in itertools.islice(reader, _HEAD_ROWS):
            if (row := _Row(before, cells)).filled:
                rows.append(row)
            before = reader.line_num
    except csv.Error:
        return None
    widths = Counter(len(row.cells) for row in rows)
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    titles = _count_titles(rows, usual) if titled else 0
    if not rows or (width := len(rows[titles].cells)) < 2:
        return None
    top = rows[titles].lines_before
    padded = dialect.delimiter != " " and lines[top].count(dialect.delimiter + " ") >= width - 1
    dialect = replace(dialect, padded=padded, skip_lines=dialect.skip_lines + top)
    return _Reading(widths[width] / len(rows), width, dialect)


def _count_titles(rows: list[_Row], width: int) -> int:
    """A title, or a label with a value, is skipped only where a header clearly follows."""
    most_cells = 2 if width > 3 else 1
    count = next((n for n, row in enumerate(rows) if row.filled > most_cells), 0)
    if count == 0 or has_number(rows[count].cells):
        return 0
    set_apart = rows[count].lines_before > rows[count - 1].lines_before + 1
    return count if set_apart or any(has_number(row.cells) for row in rows[count + 1 :]) else 0
