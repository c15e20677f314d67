"""Converting, validating and comparing partitions."""

from __future__ import annotations

import numpy as np

from gpuragged.backend import Summary
from gpuragged.kernels_cpu.kernel import Kernel, Longs, first_above, inline, tasks_for
from gpuragged.kernels_cpu.memory import advance

_CHUNK = 1 << 15


@inline
def _bounds(task: int, count: int) -> tuple[int, int]:
    return task * _CHUNK, min(task * _CHUNK + _CHUNK, count)


@Kernel
def _sum_lengths(task: int, lengths: Longs, count: int, sums: Longs) -> None:
    total = 0
    for row in range(*_bounds(task, count)):
        total += lengths[row]
    sums[task + 1] = total


@Kernel
def _scan_lengths(
    task: int, lengths: Longs, count: int, bases: Longs, splits: Longs, extremes: Longs
) -> None:
    total, longest, signs = bases[task], 0, 0
    for row in range(*_bounds(task, count)):
        length = lengths[row]
        total += length
        splits[row + 1] = total
        longest, signs = max(longest, length), signs | length
    extremes[2 * task], extremes[2 * task + 1] = longest, signs < 0


def scan_lengths(lengths: np.ndarray, splits: np.ndarray) -> Summary:
    tasks = tasks_for(len(lengths), _CHUNK)
    bases, extremes = np.zeros(tasks + 1, np.int64), np.empty(2 * tasks, np.int64)
    if tasks > 1:
        _sum_lengths(tasks - 1, lengths, len(lengths), bases)
        np.cumsum(bases, out=bases)
    splits[0] = 0
    _scan_lengths(tasks, lengths, len(lengths), bases, splits, extremes)
    longest, faulty = _read(extremes)
    return Summary(0, splits.item(-1), longest, int((lengths < 0).argmax()) if faulty else -1)


def _read(extremes: np.ndarray) -> tuple[int, bool]:
    found = extremes.tolist()
    return (max(found[::2]), any(found[1::2])) if found else (0, False)


@Kernel
def _inspect_splits(task: int, splits: Longs, count: int, extremes: Longs) -> None:
    longest, descends = 0, False
    for row in range(*_bounds(task, count)):
        longest = max(longest, splits[row + 1] - splits[row])
        descends |= splits[row + 1] < splits[row]
    extremes[2 * task], extremes[2 * task + 1] = longest, descends


def inspect_splits(splits: np.ndarray) -> Summary:
    tasks = tasks_for(len(splits) - 1, _CHUNK)
    extremes = np.empty(2 * tasks, np.int64)
    _inspect_splits(tasks, splits, len(splits) - 1, extremes)
    longest, faulty = _read(extremes)
    bad_row = int((splits[1:] < splits[:-1]).argmax()) if faulty else -1
    return Summary(splits.item(0), splits.item(-1), longest, bad_row)


@Kernel
def _splits_from_row_ids(task: int, ids: Longs, total: int, splits: Longs, count: int) -> None:
    first, last = _bounds(task, count)
    begin = first_above(ids, total, first - 1, 0)
    end = begin + first_above(advance(ids, begin), total - begin, last - 1, 0)
    if end - begin > 64 * (last - first):
        for row in range(first, last):
            splits[row] = begin + first_above(advance(ids, begin), end - begin, row - 1, 0)
        return
    # No branch to mispredict: each value claims its row, the earliest last; an empty row follows the next.
    for row in range(first, last):
        splits[row] = end
    for item in range(end - 1, begin - 1, -1):
        splits[min(max(ids[item], first), last - 1)] = item
    for row in range(last - 1, first - 1, -1):
        end = splits[row] = min(end, splits[row])


def splits_from_row_ids(row_ids: np.ndarray, splits: np.ndarray) -> None:
    _splits_from_row_ids(tasks_for(len(splits), _CHUNK), row_ids, len(row_ids), splits, len(splits))


@Kernel
def _compare(task: int, left: Longs, right: Longs, count: int, differs: Longs) -> None:
    changed = 0
    for i in range(*_bounds(task, count)):
        changed |= left[i] ^ right[i]
    differs[task] = changed


def first_difference(left: np.ndarray, right: np.ndarray) -> int:
    differs = np.empty(tasks_for(len(left), _CHUNK), np.int64)
    _compare(len(differs), left, right, len(left), differs)
    return int((left != right).argmax()) if any(differs.tolist()) else -1
