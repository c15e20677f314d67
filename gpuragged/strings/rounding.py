"""From a decimal significand and exponent to the nearest float, in integer arithmetic.

The significand is multiplied by a 128-bit power of ten, as Eisel and Lemire do. That brackets the true value
so tightly that both ends almost always round to one float. Where they do not, which takes more than 19 digits
or a power beyond 27, the host compares the string with the midpoint of the two.
"""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

import numpy as np

from gpuragged.backend import Array
from gpuragged.dispatch import backend_of, cached_on_device, transfer
from gpuragged.dtypes import float_info
from gpuragged.rows.apply import Indexed, Items, apply_flat
from gpuragged.rows.lookup import load
from gpuragged.rows.nodes import INT64
from gpuragged.rows.trace import Table
from gpuragged.rows.traced import Traced
from gpuragged.rows.ufuncs import clip, where

UINT64 = np.dtype("uint64")
DIGITS = 19  # as many as always fit in 64 bits
_LOWEST_POWER, _HIGHEST_POWER = -345, 310  # beyond these, any significand gives 0 or infinity
# Up to here 5**power fits in 63 bits, so the product's top 128 bits tell exactly whether it is a tie.
_EXACT_POWER = 27


def nearest_floats(
    significand: Array,
    exponent: Array,
    cut_short: Array,
    negative: Array,
    nan: Array,
    valid: Array,
    dtype: np.dtype,
) -> tuple[Array, Array]:
    """The floats, and flags for those that are not valid or that `settle` may have to raise by one step."""
    columns = map(Items, (significand, exponent, cut_short, negative, nan, valid))
    tables = map(Indexed, _scaled_powers(backend_of(significand).device))
    bits, unsettled = apply_flat(_nearest, *columns, *tables, dtype)
    return bits.view(dtype), unsettled


@cached_on_device
def _scaled_powers(device: str) -> list[Array]:
    """Each power of ten as (high * 2**64 + low) * 2**scale, with the top bit set, rounded up."""
    highs, lows, scales = [], [], []
    for power in range(_LOWEST_POWER, _HIGHEST_POWER + 1):
        bits = (10 ** abs(power)).bit_length()
        scale = bits - 128 if power >= 0 else -bits - 127
        high, low = divmod(-(-(Fraction(10) ** power) // Fraction(2) ** scale), 2**64)
        highs.append(high)
        lows.append(low)
        scales.append(scale)
    tables = np.array(highs, UINT64), np.array(lows, UINT64), np.array(scales, INT64)
    return [transfer(table, device) for table in tables]


def _nearest(
    significand: Traced,
    exponent: Traced,
    cut_short: Traced,
    negative: Traced,
    nan: Traced,
    valid: Traced,
    highs: Table,
    lows: Table,
    scales: Table,
    dtype: np.dtype,
) -> tuple[Traced, Traced]:
    word, number = significand.like, exponent.like
    entry = clip(exponent, number(_LOWEST_POWER), number(_HIGHEST_POWER)) - number(_LOWEST_POWER)
    normal, shift = _normalized(significand)
    high, carried = load(highs, entry), _high_product(normal, load(lows, entry))
    fraction = normal * high + carried
    whole = _high_product(normal, high) + (fraction < carried).astype(UINT64)
    scale = load(scales, entry) + number(128) - shift.astype(INT64)

    # The value is (whole + fraction / 2**64) * 2**scale, but for a last bit and any digits that were cut.
    borderline = (abs(exponent) > number(_EXACT_POWER)) & (fraction + word(1) <= word(1))
    inexact = (fraction != word(0)) | borderline | cut_short
    below = borderline.astype(UINT64)
    above = below + where(cut_short, (word(1) << shift) + word(1), word(0))
    bits = _rounded(whole - below, scale, inexact, dtype)
    in_doubt = (bits != _rounded(whole + above, scale, inexact, dtype)) & (significand != word(0))

    quiet, sign = word(float_info(dtype).nmant - 1), word(8 * dtype.itemsize - 1)
    bits = where(significand == word(0), word(0), bits)
    bits = bits | nan.astype(UINT64) << quiet | negative.astype(UINT64) << sign
    return bits.astype(f"u{dtype.itemsize}"), in_doubt | ~valid


def _normalized(value: Traced) -> tuple[Traced, Traced]:
    """The value shifted left until its top bit is set, and by how much."""
    word = value.like
    shift = word(0)
    for step in (32, 16, 8, 4, 2, 1):
        room = where(value >> word(64 - step) == word(0), word(step), word(0))
        value, shift = value << room, shift + room
    return value, shift


def _high_product(left: Traced, right: Traced) -> Traced:
    """The top 64 bits of a 128-bit product."""
    half, mask = left.like(32), left.like(2**32 - 1)
    left_high, left_low, right_high, right_low = left >> half, left & mask, right >> half, right & mask
    first = left_high * right_low + (left_low * right_low >> half)
    second = left_low * right_high + (first & mask)
    return left_high * right_high + (first >> half) + (second >> half)


def _rounded(whole: Traced, scale: Traced, inexact: Traced, dtype: np.dtype) -> Traced:
    """The bits of the float nearest whole * 2**scale, or a little more if `inexact`. `whole` is >= 2**62."""
    info, word, number = float_info(dtype), whole.like, scale.like
    top_bit = number(62) + (whole >> word(63)).astype(INT64)
    above_subnormal = scale + top_bit - number(info.minexp)
    # One bit more than the float has, to round by. A subnormal has fewer.
    dropped = (top_bit - number(info.nmant + 1) - np.minimum(above_subnormal, number(0))).astype(UINT64)
    kept = whole >> dropped
    past_tie = inexact | (kept << dropped != whole)
    mantissa = (kept + (past_tie.astype(UINT64) | kept >> word(1) & word(1))) >> word(1)
    # The mantissa's leading bit, and any carry out of it, add to the exponent.
    bits = mantissa + (np.maximum(above_subnormal, number(0)).astype(UINT64) << word(info.nmant))
    return np.minimum(bits, word((2**info.nexp - 1) << info.nmant))


def settle(numbers: Array, places: Array, strings: Sequence[str]) -> None:
    """Moves each float at `places` one step from zero if its string is nearer to that one."""
    backend, info = backend_of(numbers), float_info(numbers.dtype)
    with backend.active():
        all_bits = numbers.view(f"u{numbers.dtype.itemsize}")
        settled = []
        for bits, string in zip(all_bits.take(places).tolist(), strings, strict=True):
            field, mantissa = divmod(bits % 2 ** (info.bits - 1), 2**info.nmant)
            mantissa += 2**info.nmant * (field > 0)
            midpoint = (mantissa + Fraction(1, 2)) * Fraction(2) ** (
                max(field - 1, 0) + info.minexp - info.nmant
            )
            exact = Decimal(string).copy_abs()
            settled.append(bits + (exact > midpoint or (exact == midpoint and bits % 2)))
        all_bits[places] = transfer(np.array(settled, all_bits.dtype), backend.device)
