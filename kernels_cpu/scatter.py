"""Sums by id, without sorting the ids: each task fills a table of its own, and the tables are then added."""

from __future__ import annotations

import numpy as np

from gpuragged.dtypes import sum_dtype
from gpuragged.kernels_cpu import pool
from gpuragged.kernels_cpu.kernel import Elements, Kernel, Longs, tasks_for
from gpuragged.kernels_cpu.memory import prefetch
from gpuragged.rows.nodes import FLOAT32, FLOAT64

_MIN_ITEMS = 1 << 16  # for each task
_ITEMS_PER_ENTRY = 4  # at least, so that the tables stay small beside the input
_MAX_TASKS = 64
_AHEAD = 32  # items
_ONE = np.ones(1, np.int64)


@Kernel
def _add(
    task: int, ids: Longs, total: int, chunk: int, values: Elements, stride: int, tables: Elements, count: int
) -> None:
    for item in range(task * chunk, min((task + 1) * chunk, total)):
        prefetch(tables, task * count + ids[min(item + _AHEAD, total - 1)])
        if 0 <= ids[item] < count:
            tables[task * count + ids[item]] += values[item * stride]


def add_by_id(ids: np.ndarray, values: np.ndarray | None, count: int) -> np.ndarray | None:
    terms = _ONE if values is None else values
    if terms.dtype.kind not in "iu" and terms.dtype != FLOAT32:
        return None  # only float32 has a wider type, in which one running sum is accurate enough
    dtype = sum_dtype(terms.dtype)
    chunk = max(_MIN_ITEMS, _ITEMS_PER_ENTRY * count, tasks_for(len(ids), _MAX_TASKS))
    tasks = tasks_for(len(ids), chunk)
    tables = pool.empty((max(tasks, 1), count), FLOAT64 if dtype == FLOAT32 else dtype)
    tables.fill(0)
    _add(tasks, ids, len(ids), chunk, terms, values is not None, tables, count)
    sums = pool.empty((count,), dtype)
    with np.errstate(all="ignore"):
        for table in tables[1:]:
            tables[0] += table
        sums[:] = tables[0]
    return sums
