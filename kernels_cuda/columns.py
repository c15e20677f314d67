"""Combines runs position by position: small groups at once, and large ones a level of their trees at a time.

The host never learns the groups' sizes, so it launches every level that a group could need, and sizes the
scratch by bounds.
"""

from __future__ import annotations

import functools
import itertools
from typing import TYPE_CHECKING

import numpy as np

from gpuragged.backend import Array, Rows
from gpuragged.kernels_cuda.launch import THREADS, Kernel, blocks_for, kernel, launch
from gpuragged.kernels_cuda.partition import running_sums
from gpuragged.rows.nodes import INT64

if TYPE_CHECKING:
    from gpuragged.kernels_cuda.backend import CudaBackend

FAN_IN_BITS = 5
FAN_IN = 2**FAN_IN_BITS
TILE = 4 * THREADS  # values of results
MAX_BLOCKS = 8192  # for a level, whose size only the device knows
NODE_FIELDS = 7  # of int64, in column_tree.cu


def reduce_columns(
    backend: CudaBackend,
    combiner: str,
    values: Array,
    starts: Array,
    stops: Array,
    groups: Rows,
    target: Rows,
    out: Array,
) -> None:
    if out.size == 0:
        return
    width = out.size // target.total
    small_groups, leaves, upper_nodes = _kernels(combiner, values.dtype, out.dtype)
    layout = (*_splits_or_length(groups), groups.count, *_splits_or_length(target))
    largest = groups.total if groups.uniform is None else groups.uniform  # no group has more runs
    all_alike = groups.count == 1 or groups.uniform is not None

    if largest <= FAN_IN or not all_alike:
        blocks = blocks_for(out.size, TILE)
        launch(backend, small_groups, blocks, THREADS, values, width, starts, stops, *layout, out)
    if largest <= FAN_IN:
        return

    top = blocks_for((largest - 1).bit_length(), FAN_IN_BITS)
    nodes, offsets, bounds = _plan(backend, starts, stops, layout, top)
    lower: tuple[Array, int] = (None, 0)
    for level, (first, end) in enumerate(itertools.pairwise(bounds), 1):
        slots = end - first - 1
        # A node stores no more than its target row has, nor, unless runs overlap, half of what its runs have.
        capacity = blocks_for(largest, FAN_IN**level) * target.total
        capacity = min(capacity, max(len(values) // 2, starts.size // width))
        if target.uniform is not None:
            capacity = min(capacity, slots * target.uniform)
        if level == top:
            capacity = target.total
        elif level > 1 and not all_alike:
            capacity += target.total  # roots leave gaps
        results = None if level == top else backend.empty((capacity * width,), out.dtype)
        blocks = min(blocks_for(capacity * width, TILE), MAX_BLOCKS)
        shared = values, width, starts, stops, nodes, offsets, slots, results, capacity
        if level == 1:
            launch(backend, leaves, blocks, THREADS, *shared)
        else:
            launch(backend, upper_nodes, blocks, THREADS, *shared, level, first, *lower, out)
        lower = results, capacity


@functools.cache
def _kernels(combiner: str, value: np.dtype, result: np.dtype) -> tuple[Kernel, ...]:
    file = "columns_float16.cu" if value == np.float16 else "columns.cu"
    op = combiner.title().replace("_", "")
    return tuple(
        kernel(file, name, Value=value, Result=result, Op=op, TILE=TILE, FAN_IN_BITS=FAN_IN_BITS)
        for name in ("combine_small_groups", "combine_leaves", "combine_nodes")
    )


def _splits_or_length(rows: Rows) -> tuple[Array | None, int]:
    if rows.count == 1:
        return None, rows.total
    return (rows.splits, 0) if rows.uniform is None else (None, rows.uniform)


def _plan(
    backend: CudaBackend, starts: Array, stops: Array, layout: tuple, top: int
) -> tuple[Array, Array, list[int]]:
    """The nodes of all levels, the running sums of each level's work, and where the levels lie in both."""
    levels = range(1, top + 1)
    slots = [starts.size >> max(FAN_IN_BITS - 1, FAN_IN_BITS * (level - 1)) for level in levels]  # slot_shift
    bounds = list(itertools.accumulate((count + 1 for count in slots), initial=0))
    nodes, offsets = backend.empty((bounds[-1], NODE_FIELDS), INT64), backend.empty((bounds[-1],), INT64)
    plan, work = (
        kernel("column_tree.cu", "plan_level", FAN_IN_BITS=FAN_IN_BITS),
        backend.empty((slots[0],), INT64),
    )
    first_lower = 0
    for level, count, first in zip(levels, slots, bounds, strict=False):
        place = nodes, first_lower, first, count
        launch(
            backend, plan, blocks_for(count, THREADS), THREADS, starts, stops, *layout, level, *place, work
        )
        running_sums(backend, work[:count], offsets[first : first + count + 1])
        first_lower = first
    return nodes, offsets, bounds
