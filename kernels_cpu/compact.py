"""Keeping flagged items: count each chunk's, then let each chunk write its own stretch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import boolean

from gpuragged.arrays import as_words
from gpuragged.kernels_cpu.kernel import Bytes, Elements, Kernel, Longs, inline, tasks_for
from gpuragged.kernels_cpu.lanes import (
    cast,
    compress,
    count_set,
    counting,
    load,
    number,
    padded,
    single,
    span16,
    span64,
    store,
)
from gpuragged.kernels_cpu.memory import prefetch
from gpuragged.kernels_cpu.move import copy_bytes
from gpuragged.kernels_cpu.pool import empty

_CHUNK = 1 << 15
_MIN_CHUNK = 1 << 10
_AHEAD = 512  # items


@inline
def _flags_at(flags: Bytes, item: int, span: Any) -> Any:
    return padded(cast(load(flags, item, span), boolean), single(boolean, False), span)


@Kernel
def _count(task: int, flags: Bytes, count: int, chunk: int, offsets: Longs) -> None:
    kept, end = 0, min((task + 1) * chunk, count)
    for item in range(task * chunk, end, 64):
        kept += number(count_set(_flags_at(flags, item, span64(end - item, end - item))))
    offsets[task + 1] = kept


@inline
def _append(out: Elements, to: int, limit: int, x: Any, flags: Bytes, item: int, span: Any) -> int:
    """Writes the flagged lanes of `x` from out[to] on, and returns where they end."""
    kept = _flags_at(flags, item, span)
    count = number(count_set(kept))
    prefetch(out, to + _AHEAD // 2)
    prefetch(flags, item + 4 * _AHEAD)
    store(out, to, span16(count, limit - to), compress(x, kept))
    return to + count


@Kernel
def _keep_words(
    task: int, flags: Bytes, count: int, chunk: int, offsets: Longs, source: Elements, out: Elements
) -> None:
    to, limit, end = offsets[task], offsets[task + 1], min((task + 1) * chunk, count)
    for item in range(task * chunk, end, 16):
        span = span16(end - item, end - item)
        prefetch(source, item + _AHEAD)
        prefetch(source, item + _AHEAD + 8)
        to = _append(out, to, limit, load(source, item, span), flags, item, span)


@Kernel
def _keep_indices(task: int, flags: Bytes, count: int, chunk: int, offsets: Longs, out: Longs) -> None:
    to, limit, end = offsets[task], offsets[task + 1], min((task + 1) * chunk, count)
    for item in range(task * chunk, end, 16):
        span = span16(end - item, end - item)
        to = _append(out, to, limit, counting(item, span), flags, item, span)


@Kernel
def _keep_wide(
    task: int, flags: Bytes, chunk: int, offsets: Longs, source: Bytes, out: Bytes, size: int
) -> None:
    item, to, limit = task * chunk, offsets[task], offsets[task + 1]
    while to < limit:
        if size <= 64 or flags[item]:  # a narrow item is cheaper to overwrite than to branch on
            copy_bytes(out, to * size, source, item * size, size, (limit - to) * size)
        to += flags[item] != 0
        item += 1


def compact(flags: np.ndarray, sources: Sequence[np.ndarray | None]) -> list[np.ndarray]:
    widest = max((source[:1].nbytes for source in sources if source is not None), default=8)
    chunk = max(8 * _CHUNK // max(widest, 8), _MIN_CHUNK)
    tasks = tasks_for(len(flags), chunk)
    offsets = np.zeros(tasks + 1, np.int64)
    _count(tasks, flags, len(flags), chunk, offsets)
    count = np.add.accumulate(offsets, out=offsets).item(-1)

    def kept(source: np.ndarray | None) -> np.ndarray:
        if source is None:
            _keep_indices(tasks, flags, len(flags), chunk, offsets, out := empty((count,), offsets.dtype))
            return out
        out = empty((count, *source.shape[1:]), source.dtype)
        if (words := as_words(out)).shape[1] == 1:
            _keep_words(tasks, flags, len(flags), chunk, offsets, as_words(source), words)
        elif out.nbytes:
            _keep_wide(tasks, flags, chunk, offsets, source, out, out.nbytes // count)
        return out

    return [kept(source) for source in sources]
