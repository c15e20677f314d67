"""Keeping flagged items: count each chunk's, then let each chunk write its own stretch."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from gpuragged.arrays import as_words
from gpuragged.kernels_cpu.kernel import Bytes, Elements, Kernel, Longs, tasks_for
from gpuragged.kernels_cpu.move import copy_bytes

_CHUNK = 1 << 15
_MIN_CHUNK = 1 << 10


@Kernel
def _count(task: int, flags: Bytes, count: int, chunk: int, offsets: Longs) -> None:
    kept = 0
    for item in range(task * chunk, min((task + 1) * chunk, count)):
        kept += flags[item] != 0
    offsets[task + 1] = kept


# Each item is written whether or not it is kept, and the next overwrites it: there is no branch to mispredict.
@Kernel
def _keep_words(task: int, flags: Bytes, chunk: int, offsets: Longs, source: Elements, out: Elements) -> None:
    item, to, limit = task * chunk, offsets[task], offsets[task + 1]
    while to < limit:
        out[to] = source[item]
        to += flags[item] != 0
        item += 1


@Kernel
def _keep_indices(task: int, flags: Bytes, chunk: int, offsets: Longs, out: Longs) -> None:
    item, to, limit = task * chunk, offsets[task], offsets[task + 1]
    while to < limit:
        out[to] = item
        to += flags[item] != 0
        item += 1


@Kernel
def _keep_wide(
    task: int, flags: Bytes, chunk: int, offsets: Longs, source: Bytes, out: Bytes, size: int
) -> None:
    item, to, limit = task * chunk, offsets[task], offsets[task + 1]
    while to < limit:
        if size <= 64 or flags[item]:
            copy_bytes(out, to * size, source, item * size, size, (limit - to) * size)
        to += flags[item] != 0
        item += 1


def compact(
    empty: Callable[..., np.ndarray], flags: np.ndarray, sources: Sequence[np.ndarray | None]
) -> list[np.ndarray]:
    widest = max((source[:1].nbytes for source in sources if source is not None), default=8)
    chunk = max(8 * _CHUNK // max(widest, 8), _MIN_CHUNK)
    tasks = tasks_for(len(flags), chunk)
    offsets = np.zeros(tasks + 1, np.int64)
    _count(tasks, flags, len(flags), chunk, offsets)
    count = np.cumsum(offsets, out=offsets).item(-1)

    def kept(source: np.ndarray | None) -> np.ndarray:
        if source is None:
            _keep_indices(tasks, flags, chunk, offsets, out := empty((count,), offsets.dtype))
            return out
        out = empty((count, *source.shape[1:]), source.dtype)
        if (words := as_words(out)).shape[1] == 1:
            _keep_words(tasks, flags, chunk, offsets, as_words(source), words)
        elif out.nbytes:
            _keep_wide(tasks, flags, chunk, offsets, source, out, out.nbytes // count)
        return out

    return [kept(source) for source in sources]
