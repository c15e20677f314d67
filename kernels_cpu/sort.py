"""Sorting rows. Those that fit in the cache are sorted at once, and longer ones are broken into such rows."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from gpuragged.backend import Rows
from gpuragged.dtypes import infinity_bits
from gpuragged.kernels_cpu import sort_blocks as blocks
from gpuragged.kernels_cpu import sort_buckets as buckets
from gpuragged.kernels_cpu.kernel import tasks_for
from gpuragged.kernels_cpu.sort_blocks import BLOCK, HAS_POSITIONS, WANTS_INDICES, WANTS_KEYS
from gpuragged.kernels_cpu.sort_network import network

_PIECE = 1 << 16  # items that one task deals into buckets
_SMALL_K = BLOCK // 8
_POWERS = 1 << np.arange(64, dtype=np.uint64)
_NOTHING = np.empty(0, np.int64)


class _Items(NamedTuple):
    """Values as signed integers, and their positions in the rows that they came from. Either may be empty."""

    values: np.ndarray
    positions: np.ndarray

    def room_for(self, count: int) -> _Items:
        """Scratch, with positions if these have them."""
        return _Items(
            np.empty(count, self.values.dtype), np.empty(count if len(self.positions) else 0, np.int64)
        )


class _Spans(NamedTuple):
    """Stretches of items to sort, in ascending order, and where as many of each as are wanted go."""

    starts: np.ndarray
    stops: np.ndarray
    places: np.ndarray
    ends: np.ndarray

    def taken(self, which: np.ndarray) -> _Spans:
        return _Spans(*(column[which] for column in self))

    def pieces(self, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each span's first piece, as splits, and each piece's span, start and stop."""
        counts = -((self.starts - self.stops) // size)
        firsts, owners = _splits_of(counts), np.repeat(np.arange(len(counts)), counts)
        starts = self.starts[owners] + (np.arange(len(owners)) - firsts[owners]) * size
        return firsts, owners, starts, np.minimum(starts + size, self.stops[owners])


def _splits_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)])


@functools.cache
def _ordering(dtype: np.dtype, descending: bool) -> tuple[np.dtype, tuple[int, int]]:
    """The integers that values are read as, and the `flip` and `infinity` of sort_keys.py."""
    signed = np.dtype(f"i{dtype.itemsize}")
    flip = np.iinfo(signed).min if dtype.kind == "u" else 0
    return signed, (~flip if descending else flip, infinity_bits(dtype))


def sort_rows(
    values: np.ndarray,
    rows: Rows,
    descending: bool,
    target: Rows,
    keys: np.ndarray | None,
    indices: np.ndarray | None,
) -> None:
    if not target.total:
        return
    signed, order = _ordering(values.dtype, descending)
    items = _Items(values.view(signed), _NOTHING)
    out = _Items(
        (values[:0] if keys is None else keys).view(signed), _NOTHING if indices is None else indices
    )
    splits, places = rows.splits, target.splits
    spans = _Spans(splits[:-1], splits[1:], places[:-1], places[1:])
    while len(too_long := _sort_blocks(items, order, spans, spans.starts, out)):
        spans = spans.taken(too_long)
        shorten = _shortlist if (spans.ends - spans.places).max() <= _SMALL_K else _deal
        items, spans = shorten(items, order, spans, out)


def _mode(items: _Items, out: _Items) -> int:
    wanted = (len(out.values) > 0) * WANTS_KEYS | (len(out.positions) > 0) * WANTS_INDICES
    return wanted | (len(items.positions) > 0) * HAS_POSITIONS


def _sort_blocks(
    items: _Items, order: tuple[int, int], spans: _Spans, origins: np.ndarray, out: _Items
) -> np.ndarray:
    """Sorts the spans of up to BLOCK items, and returns the numbers of the others."""
    starts, stops, places, ends = spans
    too_long = np.zeros(1 + len(items.values) // BLOCK, np.int64)
    tasks = tasks_for(len(items.values) + blocks.ROW_WORK * len(starts), blocks.TASK_WORK)
    spread = len(starts), starts, stops, origins, places, ends
    blocks.sort_blocks(tasks, *items, *order, *spread, *out, _mode(items, out), too_long, network().address)
    return np.sort(too_long[1 : 1 + count]) if (count := too_long.item(0)) else _NOTHING


def _shortlist(items: _Items, order: tuple[int, int], spans: _Spans, out: _Items) -> tuple[_Items, _Spans]:
    """The first few of a span are among the first few of its blocks."""
    firsts, owners, starts, stops = spans.pieces(BLOCK)
    splits = _splits_of(np.minimum(stops - starts, (spans.ends - spans.places)[owners]))
    listed = out.room_for(splits[-1])
    _sort_blocks(items, order, _Spans(starts, stops, splits[:-1], splits[1:]), spans.starts[owners], listed)
    return listed, spans._replace(starts=splits[firsts[:-1]], stops=splits[firsts[1:]])


def _deal(items: _Items, order: tuple[int, int], spans: _Spans, out: _Items) -> tuple[_Items, _Spans]:
    """Deals each span into buckets, whose keys span at least 8 bits fewer. Returns those that are wanted."""
    firsts, owners, starts, stops = spans.pieces(_PIECE)
    splits, count, pieces = _splits_of(spans.stops - spans.starts), len(spans.starts), len(starts)
    lows, highs = np.empty((2, pieces), np.int64)
    buckets.find_ranges(pieces, items.values, *order, starts, stops, lows, highs)
    lows, highs = np.minimum.reduceat(lows, firsts[:-1]), np.maximum.reduceat(highs, firsts[:-1])
    total = splits.item(-1)
    bits = min(max((total // count // 64).bit_length(), 8), 11)
    shifts = np.searchsorted(_POWERS, (highs - lows).view(np.uint64) >> bits, "right")  # the bit length

    tallies, dealt = np.zeros((pieces, 1 << bits), np.int64), out.room_for(total)
    cuts = np.full(2 * total // buckets.BUCKET + 2 * count, total)
    binning = (
        *items,
        *order,
        starts,
        stops,
        spans.starts[owners],
        lows[owners],
        shifts[owners],
        tallies,
        1 << bits,
    )
    buckets.deal(pieces, *binning, *dealt, 0)
    buckets.place_bins(count, firsts, shifts, tallies, 1 << bits, splits, cuts)
    buckets.deal(pieces, *binning, *dealt, _mode(items, dealt))

    cuts = np.append(cuts[cuts < total], total)
    owners = np.searchsorted(splits, cuts[:-1], "right") - 1
    moved = (spans.places - splits[:-1])[owners]
    found = _Spans(cuts[:-1], cuts[1:], cuts[:-1] + moved, np.minimum(cuts[1:] + moved, spans.ends[owners]))
    return dealt, found.taken(found.places < found.ends)
