"""Reading numbers from text. Each string is a row of bytes, and its digits are summed by place."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from gpuragged.backend import Array
from gpuragged.dispatch import cached_on_device, transfer
from gpuragged.dtypes import OutOfRangeError, as_dtype, computes, is_float, number_dtypes
from gpuragged.ops.items import pick_items
from gpuragged.partition import RowPartition
from gpuragged.rows.apply import Indexed, Items, apply
from gpuragged.rows.lookup import load, local_index
from gpuragged.rows.nodes import INT64, START
from gpuragged.rows.trace import Table
from gpuragged.rows.traced import Traced
from gpuragged.rows.ufuncs import where
from gpuragged.strings import rounding
from gpuragged.strings.common import is_blank, is_char, text_levels
from gpuragged.strings.rounding import DIGITS, UINT64
from gpuragged.tensor import nest
from gpuragged.text import Text

_NOWHERE = 2**62  # a position beyond any string
_EXPONENT_DIGITS = 15  # an exponent with more is as good as infinite
_SHOWN_CHARACTERS = 40


def to_number(input: Any, out_type: Any = None, name: Any = None) -> Any:
    """The number that each string spells in decimal, as `out_type`: float64 by default.

    Floats are correctly rounded, and may be "inf", "infinity" or "nan" in any case. Whitespace around a
    number is skipped. Any other string, or an integer that does not fit, is an error that names the cell.

    >>> gr.strings.to_number(gr.strings.split(["3|17|42", "5"], "|"), np.int64)
    <RaggedTensor [[3, 17, 42], [5]] int64>
    >>> gr.strings.to_number([" 2.5", "-1e3"])
    array([    2.5, -1000. ])
    """
    dtype = number_dtypes()[1] if out_type is None else as_dtype(out_type)
    if dtype.kind in "bT" or not computes(dtype):
        raise TypeError(f"out_type must be an integer or a float type, not {dtype}")
    partitions, text = text_levels(input)
    strings, backend = text.reshape(-1), text.partition.backend
    operands = Items(text.utf8), Indexed(text.utf8), Indexed(_powers_of_ten(text.device))
    if is_float(dtype):
        significand, exponent, cut_short, negative, nan, valid = apply(_decimal, text.partition, *operands)
        numbers, unsettled = rounding.nearest_floats(
            significand, exponent, cut_short, negative, nan, valid, dtype
        )
        places, valid = backend.compact(unsettled, [None, valid])
    else:
        limits = np.uint64(-int(np.iinfo(dtype).min)), np.uint64(np.iinfo(dtype).max)
        numbers, bad = apply(_integer, text.partition, *operands, *limits, dtype)
        (places,), valid = backend.compact(bad, [None]), None
    if len(places):
        bad_places = (
            transfer(places[:1], "cpu") if valid is None else transfer(places, "cpu")[~transfer(valid, "cpu")]
        )
        if len(bad_places):
            raise _bad_cell(partitions, text, int(bad_places[0]), dtype)
        rounding.settle(numbers, places, pick_items(strings, places).to_list())
    return nest(numbers.reshape(text.shape), partitions)


@cached_on_device
def _powers_of_ten(device: str) -> Array:
    return transfer(np.array([10**place for place in range(DIGITS)], UINT64), device)


def _bad_cell(partitions: tuple[RowPartition, ...], text: Text, place: int, dtype: np.dtype) -> ValueError:
    cell = text.reshape(-1)[place]
    index = [int(own) for own in np.unravel_index(place, text.shape)]
    for rows in reversed(partitions):
        splits = transfer(rows.splits, "cpu")
        row = int(np.searchsorted(splits, index[0], "right")) - 1
        index[:1] = row, index[0] - int(splits[row])
    shown = repr(cell[:_SHOWN_CHARACTERS]) + "..." * (len(cell) > _SHOWN_CHARACTERS)
    found = f"input{index or ''} is {shown}"
    if re.fullmatch(r"\s*[+-]?\d+\s*", cell, re.ASCII):
        return OutOfRangeError(f"{found}, which does not fit in {dtype}")
    advice = "" if cell else "; gr.strings.split(..., skip_empty=True) leaves out empty tokens"
    return ValueError(f"{found}, which is not {'a number' if is_float(dtype) else 'an integer'}{advice}")


class _Cell:
    """A traced string, with the span from `begin` to `end` that is left without its blanks and sign."""

    def __init__(self, string: Traced, utf8: Table) -> None:
        self.string, self.utf8, self.position = string, utf8, local_index(string)
        self.number = self.position.like
        filled = ~is_blank(string)
        self.end = where(filled, self.position + self.number(1), self.number(0)).max(initial=self.number(0))
        self.negative, self.begin = self.sign_at(self.first(filled))
        digit = string - string.like(ord("0"))
        self.is_digit, self.digit = digit < digit.like(10), digit.astype(UINT64)
        self.is_nonzero = self.is_digit & (digit != digit.like(0))

    def first(self, flags: Traced) -> Traced:
        """The first flagged position, or `end` where that is sooner."""
        return np.minimum(where(flags, self.position, self.number(_NOWHERE)).min(), self.end)

    def sign_at(self, position: Traced) -> tuple[Traced, Traced]:
        """Whether a minus is there, and where the digits start."""
        byte, inside = load(self.utf8, self.string.plain(START) + position), position < self.end
        minus = inside & is_char(byte, "-")
        return minus, position + (minus | inside & is_char(byte, "+")).astype(INT64)

    def between(self, start: Traced, stop: Traced) -> Traced:
        return (start <= self.position) & (self.position < stop)

    def total(self, flags: Traced, place: Traced, powers: Table) -> Traced:
        """The sum of the flagged digits, each at its decimal place. Places outside `powers` count nothing."""
        return where(flags, self.digit * load(powers, place), self.digit.like(0)).sum()


def _integer(
    string: Traced, utf8: Table, powers: Table, most_negative: np.uint64, most: np.uint64, dtype: np.dtype
) -> tuple[Traced, Traced]:
    """The integer, and whether the string spells none that fits."""
    cell = _Cell(string, utf8)
    number, word = cell.number, cell.digit.like
    digits, place = cell.between(cell.begin, cell.end), cell.end - number(1) - cell.position
    # Of the digits above the 19 lowest, 64 bits have room only for a single 1.
    high = digits & cell.is_nonzero & (place >= number(DIGITS))
    leading_one = (place == number(DIGITS)) & is_char(string, "1")
    faulty = (digits & ~cell.is_digit | high & ~leading_one).any()
    low = cell.total(digits, place, powers)
    magnitude = low + high.any().astype(UINT64) * word(10**DIGITS)
    overflows = (magnitude < low) | (magnitude > where(cell.negative, most_negative, most))
    value = where(cell.negative, word(0) - magnitude, magnitude)
    return value.astype(dtype), faulty | overflows | (cell.begin >= cell.end)


def _decimal(string: Traced, utf8: Table, powers: Table) -> tuple[Traced, ...]:
    """The first 19 significant digits and their power of ten; then: cut short, negative, NaN, and valid."""
    cell = _Cell(string, utf8)
    number, word, position, one = cell.number, cell.digit.like, cell.position, cell.number(1)
    lower_case = string | string.like(0x20)
    mark = cell.first(is_char(lower_case, "e"))
    point = np.minimum(cell.first(is_char(string, ".")), mark)
    lead = np.minimum(cell.first(cell.is_nonzero), mark)

    def digits_before(stop: Any) -> Traced:
        """Counted from the first significant digit."""
        return stop - lead - (stop > point).astype(INT64) + (lead > point).astype(INT64)

    mantissa = cell.between(cell.begin, mark) & (position != point)
    taken = np.minimum(digits_before(mark), number(DIGITS))
    place = taken - one - digits_before(position)
    significand = cell.total(mantissa, place, powers)
    cut_short = (mantissa & cell.is_nonzero & (place < number(0))).any()

    shrinks, exponent_start = cell.sign_at(mark + one)
    in_exponent, place = cell.between(exponent_start, cell.end), cell.end - one - position
    endless = (in_exponent & cell.is_nonzero & (place >= number(_EXPONENT_DIGITS))).any()
    written = where(endless, word(10**_EXPONENT_DIGITS), cell.total(in_exponent, place, powers)).astype(INT64)
    exponent = where(shrinks, -written, written) + digits_before(point) - taken

    has_digits = mark - cell.begin > (point < mark).astype(INT64)
    complete = (mark == cell.end) | (exponent_start < cell.end)
    valid = has_digits & complete & ~((mantissa | in_exponent) & ~cell.is_digit).any()

    shift = ((position - cell.begin) * number(8)).astype(UINT64)
    letters = where(cell.between(cell.begin, cell.end), lower_case.astype(UINT64) << shift, word(0)).sum()

    def spells(name: bytes) -> Traced:
        return (cell.end - cell.begin == number(len(name))) & (
            letters == word(int.from_bytes(name, "little"))
        )

    infinite, nan = spells(b"inf") | spells(b"infinity"), spells(b"nan")
    significand = where(infinite | nan, word(1), significand)
    exponent = where(infinite | nan, number(_NOWHERE), exponent)
    return significand, exponent, cut_short, cell.negative, nan, valid | infinite | nan
