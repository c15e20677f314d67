"""Turns a column of text cells into typed values, and tells which cells are bad."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuragged.dtypes import as_dtype

INTEGER = r"^[+-]?\d+$"
_GROUP_MARKS = "'\u2019\u00a0\u202f"
_TIME = r"([T ]\d{1,2}:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?"
YEAR_FIRST = r"^(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})" + _TIME + "$"
YEAR_LAST = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})" + _TIME + "$"
ZONE = r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$"


def number_pattern(decimal: str, grouped: bool) -> str:
    other = "," if decimal == "." else "."
    digits = rf"(\d+|[1-9]\d{{0,2}}([{other}{_GROUP_MARKS}]\d{{3}})+)" if grouped else r"\d+"
    return rf"(?i)^[+-]?(({digits}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity|nan)$"


@dataclass(frozen=True)
class Column:
    name: str | None
    dtype: np.dtype
    default: Any = None  # None: the column is required
    missing: tuple[str, ...] = ("",)
    decimal: str = "."
    grouped: bool = False  # digits may come in groups of three
    day_first: bool | None = None  # None: the year comes first
    zoned: bool = False  # times carry a zone, and become UTC
    advice: bool = False  # messages name the options of `read_csv`

    def complaint(self, cell: str) -> str:
        if cell.strip() in self.missing or cell in self.missing:
            advice = f". To fill such cells, pass defaults={{{self.name!r}: ...}}" if self.advice else ""
            return f"a required value is missing{advice}"
        shown = cell if len(cell) <= 60 else cell[:57] + "..."
        advice = f". To read the column another way, pass types={{{self.name!r}: ...}}" if self.advice else ""
        return f"{shown!r} is not a valid {self.dtype}{advice}"


class Converted(NamedTuple):
    values: pa.Array  # null where a cell is bad, and for a missing time
    bad: np.ndarray | None


def flags(array: pa.Array) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False)


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(cells, pattern))


def convert(cells: pa.Array, column: Column) -> Converted:
    if column.dtype.kind == "T":
        return _text(cells, column)
    bare = _only_digits_and_signs(cells)
    if not bare:
        cells = pc.utf8_trim_whitespace(cells)
    missing = pc.is_in(cells, pa.array(column.missing))
    if missing.true_count:
        cells = pc.if_else(missing, None, cells)
    values = _typed(cells, column, bare)
    if values.null_count == 0:
        return Converted(values, None)
    bad = flags(values.is_null())
    if column.default is not None:
        bad = bad & ~flags(missing)
        values = values.fill_null(pa.array(np.array([column.default], column.dtype))[0])
    return Converted(values, bad if bad.any() else None)


def _only_digits_and_signs(cells: pa.Array) -> bool:
    data = np.frombuffer(cells.buffers()[2] or b"", np.uint8)
    return bool(data.min(initial=ord("0")) >= ord("-") and data.max(initial=0) <= ord("9"))


def _text(cells: pa.Array, column: Column) -> Converted:
    if column.default == "" and column.missing == ("",):
        return Converted(cells, None)
    missing = pc.equal(pc.binary_length(cells), 0)
    if markers := [marker for marker in column.missing if marker]:
        for spelling in (cells, pc.utf8_trim_whitespace(cells)):
            missing = pc.or_(missing, pc.is_in(spelling, pa.array(markers)))
    if not missing.true_count:
        return Converted(cells, None)
    if column.default is None:
        return Converted(cells, flags(missing))
    return Converted(pc.if_else(missing, column.default, cells), None)


def _typed(cells: pa.Array, column: Column, bare: bool) -> pa.Array:
    """Null where a cell is null or bad."""
    target = pa.from_numpy_dtype(column.dtype)
    if column.dtype.kind == "b":
        return _cast(_only(cells, "(?i)^(true|false|0|1)$"), target)
    if column.dtype.kind == "M":
        if column.zoned:
            return _cast(iso_times(cells, column.day_first), pa.timestamp(target.unit, "UTC")).cast(target)
        return _cast(iso_times(cells, column.day_first), target)
    if column.decimal != "." or column.grouped:
        cells, bare = plain_numbers(cells, column.decimal, column.grouped), False
    if column.dtype.kind == "f":
        values = _cast(cells, target, number_pattern(".", grouped=False))
        if (infinite := pc.is_inf(values)).true_count:  # a number that is too large is no infinity
            values = pc.if_else(pc.and_(infinite, pc.match_substring_regex(cells, r"\d")), None, values)
        return values
    if not bare:  # Arrow takes 0xFFFFFFFF for -1, and refuses +1
        cells = pc.ascii_ltrim(_only(cells, INTEGER), "+")
    return _cast(cells, target, INTEGER)


def _only(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(cells, pattern), cells, None)


def _cast(cells: pa.Array, target: pa.DataType, pattern: str | None = None) -> pa.Array:
    """Arrow's cast fails as a whole. `pattern` finds most bad cells at once, and halving finds the others."""
    try:
        return cells.cast(target)
    except pa.ArrowInvalid:
        if pattern is not None:
            return _cast(_only(cells, pattern), target)
        if len(cells) == 1:
            return pa.nulls(1, target)
        half = len(cells) // 2
        return pa.concat_arrays([_cast(cells[:half], target), _cast(cells[half:], target)])


def plain_numbers(cells: pa.Array, decimal: str, grouped: bool) -> pa.Array:
    """The numbers spelled as 1234.5, and null for what is no number."""
    cells = _only(cells, number_pattern(decimal, grouped))
    if grouped:
        cells = pc.replace_substring_regex(cells, f"[{',' if decimal == '.' else '.'}{_GROUP_MARKS}]", "")
    return pc.replace_substring(cells, decimal, ".")


def iso_times(cells: pa.Array, day_first: bool | None) -> pa.Array:
    """The dates and times spelled as 2024-01-31 09:00, and null for what is neither."""
    if (
        day_first is None
        and pc.match_substring_regex(cells, r"^\d{4}-\d\d-\d\d($|[T ]\d\d:)").false_count == 0
    ):
        return cells
    pattern = YEAR_FIRST if day_first is None else YEAR_LAST
    order = {None: r"\1-\2-\3\4", True: r"\3-\2-\1\4", False: r"\3-\1-\2\4"}[day_first]
    cells = pc.replace_substring_regex(_only(cells, pattern), pattern, order)
    for lone_digit in (r"^(\d{4}-)(\d-)", r"^(.{8})(\d(?:$|[T ]))", r"^(.{11})(\d:)"):
        cells = pc.replace_substring_regex(cells, lone_digit, r"\10\2")
    return cells


def checked_default(label: str, value: Any, dtype: np.dtype) -> Any:
    """`value` as a cell of a column, if it is one without loss."""
    if dtype.kind == "T":
        if isinstance(value, str):
            return value
    elif dtype.kind == "M" or not isinstance(value, str):
        with contextlib.suppress(OverflowError, TypeError, ValueError):
            cell = np.array(value, dtype)[()]
            if dtype.kind in "fM" or cell == value:
                return cell
    raise ValueError(f"{label} is {value!r}, but the column holds {'text' if dtype.kind == 'T' else dtype}")


def column_dtype(label: str, dtype: Any) -> np.dtype:
    resolved = as_dtype(dtype)
    is_date = resolved.kind == "M" and np.datetime_data(resolved)[0] in ("D", "s", "ms", "us", "ns")
    if not (is_date or resolved.kind in "biuT" or resolved in (np.float32, np.float64)):
        raise TypeError(
            f"{label}: a CSV column holds text, integers, float32, float64, bool or dates, not {resolved}"
        )
    return resolved
