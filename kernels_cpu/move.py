"""The run mover. Each task writes one stretch of the output, so a giant row spreads over all cores."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numba import int64, uint8

from gpuragged.arrays import as_words
from gpuragged.backend import Rows, Runs
from gpuragged.kernels_cpu.kernel import Bytes, Elements, Kernel, Longs, first_above, inline, tasks_for
from gpuragged.kernels_cpu.lanes import flipped, load, span1, span16, span64, store
from gpuragged.kernels_cpu.memory import advance, data_of, memcpy, prefetch
from gpuragged.kernels_cpu.spans import HAS_MASKS

_CHUNK_BYTES = 1 << 17
_MEMCPY_BYTES = 1024  # from here on the C library's call pays for itself
_AHEAD = 24  # rows
_NOTHING = np.empty(0, np.int64)


@inline
def copy_bytes(target: Bytes, to: int, source: Bytes, origin: int, size: int, room: int) -> None:
    """`room` is how many bytes it is harmless to copy: a whole vector is quicker where masks are not free."""
    if size <= 64 and (HAS_MASKS or room >= 64):
        span = span64(size, 64)
        store(target, to, span, load(source, origin, span))
    elif 64 < size <= _MEMCPY_BYTES:
        whole = span64(64, 64)
        for done in range(0, size - 64, 64):
            store(target, to + done, whole, load(source, origin + done, whole))
        store(target, to + size - 64, whole, load(source, origin + size - 64, whole))
    else:
        memcpy(advance(target, to), advance(source, origin), size)


@inline
def _rows_of(splits: Longs, count: int, uniform: int, begin: int, end: int) -> tuple[int, int]:
    """The rows that reach into the items from `begin` to `end`."""
    if uniform:
        return begin // uniform, (end - 1) // uniform + 1
    return first_above(splits, count, begin, 0) - 1, first_above(splits, count, end - 1, 0)


@inline
def _split(splits: Longs, uniform: int, row: int) -> int:
    return row * uniform if uniform else splits[row]


@Kernel
def _copy_runs(
    task: int, out: Bytes, total: int, size: int, splits: Longs, count: int, uniform: int,
    source: Bytes, source_bytes: int, starts: Longs,
) -> None:  # fmt: skip
    low, high = task * _CHUNK_BYTES, min((task + 1) * _CHUNK_BYTES, total * size)
    first, last = _rows_of(splits, count, uniform, low // size, (high - 1) // size + 1)
    for row in range(first, last):
        soon = starts[min(row + _AHEAD, last - 1)] * size
        prefetch(source, soon)
        prefetch(source, soon + 63)
        place = _split(splits, uniform, row) * size
        to, limit = max(place, low), min(_split(splits, uniform, row + 1) * size, high)
        origin = starts[row] * size + to - place
        copy_bytes(
            out, to, source, origin, limit - to, min(high - to, source_bytes - origin) if limit > to else 0
        )


@Kernel
def _join_runs(
    task: int, out: Bytes, total: int, size: int, splits: Longs, count: int, uniform: int,
    parts: Longs, part_count: int,
) -> None:  # fmt: skip
    """`parts` holds, for each, its source, that source's bytes, its starts and its stops."""
    low, high = task * _CHUNK_BYTES, min((task + 1) * _CHUNK_BYTES, total * size)
    first, last = _rows_of(splits, count, uniform, low // size, (high - 1) // size + 1)
    place = _split(splits, uniform, first) * size
    for row in range(first, last):
        for part in range(0, 4 * part_count, 4):
            start = data_of(parts[part + 2], int64)[row] * size
            after = place + data_of(parts[part + 3], int64)[row] * size - start
            to, limit = max(place, low), min(after, high)
            origin = start + to - place
            room = min(high - to, parts[part + 1] - origin) if limit > to else 0
            copy_bytes(out, to, data_of(parts[part], uint8), origin, max(limit - to, 0), room)
            place = after


@Kernel
def _pad_runs(
    task: int, out: Bytes, total: int, size: int, splits: Longs, count: int, uniform: int,
    source: Bytes, starts: Longs, stops: Longs, fill: Bytes, left: int, chunk: int,
) -> None:  # fmt: skip
    begin, end = task * chunk, min((task + 1) * chunk, total)
    # Filling the whole stretch, which then sits in the cache, beats a second short copy for every row.
    stretch, filled, wanted = advance(out, begin * size), size, (end - begin) * size
    memcpy(stretch, fill, size)
    while filled < wanted:
        more = min(filled, wanted - filled, max(8192 // size, 1) * size)
        memcpy(advance(stretch, filled), stretch, more)
        filled += more
    first, last = _rows_of(splits, count, uniform, begin, end)
    for row in range(first, last):
        place, after = _split(splits, uniform, row), _split(splits, uniform, row + 1)
        length = min(stops[row] - starts[row], after - place)
        place = after - length if left else place
        to, limit = max(place, begin), min(place + length, end)
        copy_bytes(out, to * size, source, (starts[row] + to - place) * size, max(limit - to, 0) * size, 0)


@Kernel
def _step_runs(
    task: int, out: Elements, total: int, words: int, splits: Longs, count: int, uniform: int,
    source: Elements, starts: Longs, step: int, chunk: int,
) -> None:  # fmt: skip
    begin, end = task * chunk, min((task + 1) * chunk, total)
    first, last = _rows_of(splits, count, uniform, begin, end)
    for row in range(first, last):
        place = _split(splits, uniform, row)
        origin = starts[row] - place * step
        low, high = max(place, begin), min(_split(splits, uniform, row + 1), end)
        if words > 1:
            for item in range(low, high):
                for word in range(0, words, 16):
                    span = span16(words - word, words - word)
                    store(
                        out,
                        item * words + word,
                        span,
                        load(source, (origin + item * step) * words + word, span),
                    )
        elif step == 0:
            for item in range(low, high, 16):
                span = span16(high - item, end - item)
                store(out, item, span, load(source, origin, span1(1, 1)))
        elif step == -1 and origin - high >= 15:  # a whole vector can be read behind the run
            for item in range(low, high, 16):
                backward = load(source, origin - item - 15, span16(16, 16))
                store(out, item, span16(high - item, end - item), flipped(backward))
        else:
            for item in range(low, high):
                out[item] = source[origin + item * step]


def move_runs(
    parts: Sequence[Runs], target: Rows, out: np.ndarray, fill: np.ndarray | None = None, left: bool = False
) -> None:
    if not out.nbytes:
        return
    size = out.nbytes // target.total
    rows = (_NOTHING if target.uniform else target.splits, target.count, target.uniform or 0)
    source, starts, stops, step = parts[0]
    chunk = max(_CHUNK_BYTES // size, 1)
    if fill is not None:
        _pad_runs(
            tasks_for(target.total, chunk),
            out,
            target.total,
            size,
            *rows,
            source,
            starts,
            stops,
            fill,
            left,
            chunk,
        )
    elif step != 1:
        words = as_words(out)
        tasks = tasks_for(target.total, chunk)
        _step_runs(tasks, words, target.total, words.shape[1], *rows, as_words(source), starts, step, chunk)
    elif len(parts) == 1:
        _copy_runs(
            tasks_for(out.nbytes, _CHUNK_BYTES), out, target.total, size, *rows, source, source.nbytes, starts
        )
    else:
        table = np.array(
            [(id(p.source), p.source.nbytes, id(p.starts), id(p.stops)) for p in parts], np.int64
        )
        _join_runs(tasks_for(out.nbytes, _CHUNK_BYTES), out, target.total, size, *rows, table, len(parts))
