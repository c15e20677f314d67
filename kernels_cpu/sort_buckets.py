"""Dealing long rows into buckets by the leading bits of their keys, stably, a piece of a row in each task."""

from __future__ import annotations

from numba import uint32

from gpuragged.kernels_cpu.kernel import Elements, Kernel, Longs
from gpuragged.kernels_cpu.lanes import load, span16, store
from gpuragged.kernels_cpu.memory import advance
from gpuragged.kernels_cpu.sort_blocks import BLOCK, HAS_POSITIONS, WANTS_INDICES, WANTS_KEYS
from gpuragged.kernels_cpu.sort_keys import key_range, keys_of, on_stack, prefixes_of
from gpuragged.kernels_cpu.sort_network import LANES

BUCKET = 512  # neighbouring bins share a bucket up to this size
_STRETCH = 1024


@Kernel
def find_ranges(
    piece: int, values: Elements, flip: int, infinity: int,
    starts: Longs, stops: Longs, lows: Longs, highs: Longs,
) -> None:  # fmt: skip
    lows[piece], highs[piece] = key_range(values, starts[piece], stops[piece], flip, infinity)


@Kernel
def deal(
    piece: int, values: Elements, positions: Longs, flip: int, infinity: int,
    starts: Longs, stops: Longs, origins: Longs, lows: Longs, shifts: Longs, tallies: Longs, bins: int,
    dealt: Elements, dealt_positions: Longs, mode: int,
) -> None:  # fmt: skip
    """Adds each item to its bin's tally, and with a `mode`, first writes it to where that tally points."""
    chosen, tally, whole = on_stack(uint32, _STRETCH), advance(tallies, piece * bins), span16(LANES, LANES)
    low, shift, origin = lows[piece], shifts[piece], origins[piece]
    for start in range(starts[piece], stops[piece], _STRETCH):
        size = min(stops[piece] - start, _STRETCH)
        for at in range(0, size, LANES):
            keys = keys_of(load(values, start + at, span16(size - at, size - at)), flip, infinity)
            store(chosen, at, whole, prefixes_of(keys, low, shift))
        for at in range(size):
            to = tally[chosen[at]]
            tally[chosen[at]] = to + 1
            if mode & WANTS_KEYS:
                dealt[to] = values[start + at]
            if mode & WANTS_INDICES:
                dealt_positions[to] = positions[start + at] if mode & HAS_POSITIONS else start + at - origin


@Kernel
def place_bins(
    row: int, first_pieces: Longs, shifts: Longs, tallies: Longs, bins: int, splits: Longs, cuts: Longs
) -> None:
    """Turns the tallies into places from splits[row] on, and writes each bucket's start in `cuts`.

    No two neighbouring buckets fit in one, so 2 * total // BUCKET + 2 * rows cuts are enough.
    """
    place = start = splits[row]
    cut = 2 * place // BUCKET + 2 * row
    cuts[cut] = start
    for number in range(bins):
        before = place
        for piece in range(first_pieces[row], first_pieces[row + 1]):
            tally = tallies[piece * bins + number]
            tallies[piece * bins + number] = place
            place += tally
        if start < before < place and place - start > BUCKET:
            cut += 1
            cuts[cut] = start = before
        while place - start > BLOCK and not shifts[row]:  # equal keys are in order however they are cut
            cut += 1
            cuts[cut] = start = start + BLOCK
