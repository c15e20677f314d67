"""Infers the type of each column from a sample of its cells. What could be read in two ways is refused."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuragged.data import csv_cells as cells_of
from gpuragged.data.csv_cells import Column, convert, flags, matches, number_pattern
from gpuragged.dtypes import TEXT

# These mean "missing" in a column of numbers or dates. In a column of text they are words.
_NO_VALUE = ("", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "\\N", "<NA>", "NaT")
_CODE = r"^0\d+$"  # a postcode, say, whose zeros count
_LIST = r"^-?\d+([|;:,. ]+-?\d+)+$"


@dataclass(frozen=True)
class Choices:
    """What the caller has settled."""

    types: Mapping[str, np.dtype]
    defaults: Mapping[str, Any]
    na_values: tuple[str, ...] | None
    decimal: str | None
    day_first: bool | None


class _Sample:
    """The cells of one column that hold a value."""

    def __init__(self, name: str, cells: pa.Array, choices: Choices, where: Callable[[int], str]) -> None:
        cells = pc.utf8_trim_whitespace(cells)
        self.markers = _NO_VALUE if choices.na_values is None else ("", *choices.na_values)
        present = ~flags(pc.is_in(cells, pa.array(self.markers)))
        self.name, self.cells, self.has_gaps = name, cells.filter(present), not present.all()
        self._rows, self._where = np.flatnonzero(present), where
        self.point = matches(self.cells, number_pattern(".", grouped=True))
        self.comma = matches(self.cells, number_pattern(",", grouped=True))
        self.dtype = choices.types.get(name)
        self.numeric = self._looks_numeric() if self.dtype is None else self.dtype.kind in "iuf"

    def _looks_numeric(self) -> bool:
        numbers = self.point | self.comma
        is_text = matches(self.cells, _CODE) | (matches(self.cells, _LIST) & ~numbers)
        return _nearly_all(numbers) and not is_text.any()

    def decimal(self) -> str | None:
        """The decimal mark that the cells themselves show."""
        lead = int(self.point.sum()) - int(self.comma.sum())
        return None if lead == 0 or not self.numeric else "." if lead > 0 else ","

    def refuse(self, among: np.ndarray, doubt: str, fix: str) -> NoReturn:
        index = int(among.argmax())
        raise ValueError(
            f"{self._where(self._rows[index])}, column {self.name!r}: {self.cells[index].as_py()!r} {doubt}. "
            f"Pass {fix}, or types={{{self.name!r}: str}} to keep the text"
        )


def _nearly_all(fits: np.ndarray) -> bool:
    """A stray cell does not turn a column into text: it is a bad record."""
    strays = int((~fits).sum())
    return strays < fits.sum() and strays <= max(1, len(fits) // 20)


def infer_columns(
    cells: Mapping[str, pa.Array], choices: Choices, delimiter: str, where: Callable[[int], str]
) -> list[Column]:
    samples = [_Sample(name, column, choices, where) for name, column in cells.items()]
    marks = {sample.decimal() for sample in samples} - {None}
    file_decimal = marks.pop() if len(marks) == 1 else None
    columns = []
    for sample in samples:
        column = Column(sample.name, sample.dtype or TEXT, missing=sample.markers, advice=True)
        if sample.numeric:
            column = _number(column, sample, choices, _decimal(sample, choices, file_decimal, delimiter))
        elif sample.dtype is None or sample.dtype.kind == "M":
            column = _other(column, sample, choices)
        columns.append(_with_default(column, choices))
    return columns


def _decimal(sample: _Sample, choices: Choices, file_decimal: str | None, delimiter: str) -> str:
    if choices.decimal:
        return choices.decimal
    decimal = sample.decimal() or file_decimal
    fix = "decimal=',' or decimal='.'"
    commas = matches(sample.cells, ",") & sample.comma
    if decimal == "," and delimiter == "," and commas.any():
        sample.refuse(commas, "may be a number with a decimal comma, or a list", fix)
    doubtful = matches(sample.cells, "[.,]" if delimiter == ";" else ",") & sample.comma
    if decimal is None and doubtful.any():
        sample.refuse(doubtful, "may have a decimal mark or a thousands mark", fix)
    return "." if decimal is None or delimiter == "," else decimal


def _number(column: Column, sample: _Sample, choices: Choices, decimal: str) -> Column:
    fits = sample.point if decimal == "." else sample.comma
    grouped = (fits & ~matches(sample.cells, number_pattern(decimal, grouped=False))).any()
    column = replace(column, decimal=decimal, grouped=bool(grouped) or choices.decimal == ",")
    if sample.dtype is not None:
        return column
    numbers = cells_of.plain_numbers(sample.cells, decimal, grouped=True).drop_null()
    default = choices.defaults.get(sample.name)
    if not matches(numbers, cells_of.INTEGER).all() or isinstance(default, float | np.floating):
        return replace(column, dtype=np.dtype(np.float64))
    whole, too_long = convert(numbers, Column(None, np.dtype(np.int64)))
    if too_long is not None:
        return column  # as text, they keep every digit
    exact_as_float = np.abs(whole.to_numpy().astype(np.float64)).max(initial=0) < 2**53
    needs_nan = sample.has_gaps and default is None and exact_as_float
    return replace(column, dtype=np.dtype(np.float64 if needs_nan else np.int64))


def _other(column: Column, sample: _Sample, choices: Choices) -> Column:
    cells = sample.cells
    if sample.dtype is None and len(cells) and matches(cells, "(?i)^(true|false)$").all():
        return replace(column, dtype=np.dtype(bool))
    year_first, year_last = matches(cells, cells_of.YEAR_FIRST), matches(cells, cells_of.YEAR_LAST)
    if sample.dtype is None and not (_nearly_all(year_first) or _nearly_all(year_last)):
        return column
    timed = matches(cells, ":").any()
    unit = "D" if not timed else "ns" if matches(cells, r":\d\d\.\d{7}").any() else "us"
    dtype = sample.dtype or np.dtype(f"datetime64[{unit}]")
    column = replace(column, dtype=dtype, zoned=bool(timed and matches(cells, cells_of.ZONE).any()))
    if year_last.sum() <= year_first.sum():
        return column
    if choices.day_first is not None:
        return replace(column, day_first=choices.day_first)
    day_first = matches(cells, r"^(1[3-9]|[23]\d)\D").sum()
    month_first = matches(cells, r"^\d\d?\D(1[3-9]|[23]\d)\D").sum()
    if day_first == month_first:
        sample.refuse(year_last, "may have the day or the month first", "day_first=True or day_first=False")
    return replace(column, day_first=bool(day_first > month_first))


def _with_default(column: Column, choices: Choices) -> Column:
    name, kind = str(column.name), column.dtype.kind
    if kind == "T":
        column = replace(column, missing=("", *(choices.na_values or ())))
    default = choices.defaults.get(name, {"T": "", "f": np.nan, "M": np.datetime64("NaT")}.get(kind))
    if default is None:
        return column
    return replace(column, default=cells_of.checked_default(f"defaults[{name!r}]", default, column.dtype))
