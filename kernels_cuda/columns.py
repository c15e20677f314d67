"""Combines runs position by position: small groups at once, and large ones a level of their trees at a time.

The host never learns the groups' sizes, so it launches every level that a group could need, and sizes the
scratch by bounds. Those hold because no two runs overlap.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, NamedTuple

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
NODE_FIELDS = 6  # of int64, in column_tree.cu


class _Level(NamedTuple):
    nodes: Array
    offsets: Array  # of each node's items in `results`
    results: Array | None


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
    lower = None
    for level in range(1, top + 1):
        nodes, offsets = _plan(backend, starts, stops, layout, level, lower)
        slots = len(nodes)
        # A node stores at most half of its runs' items, and no more than its target row has.
        items = min(len(values) // 2, blocks_for(largest, FAN_IN**level) * target.total)
        if target.uniform is not None:
            items = min(items, slots * target.uniform)
        if level == top:
            items = target.total
        elif level > 1 and not all_alike:
            items += target.total  # roots leave gaps
        results = None if level == top else backend.empty((items * width,), out.dtype)
        blocks = min(blocks_for(items * width, TILE), MAX_BLOCKS)
        this = nodes, offsets, slots, results
        if lower is None:
            launch(backend, leaves, blocks, THREADS, values, width, starts, stops, *this)
        else:
            launch(backend, upper_nodes, blocks, THREADS, values, width, *lower, *this, out)
        lower = _Level(nodes, offsets, results)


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
    backend: CudaBackend, starts: Array, stops: Array, layout: tuple, level: int, lower: _Level | None
) -> tuple[Array, Array]:
    """The nodes of a level, and the running sums of their work."""
    slots = starts.size >> max(FAN_IN_BITS - 1, FAN_IN_BITS * (level - 1))  # as the kernel's slot_shift
    nodes = backend.empty((slots, NODE_FIELDS), INT64)
    work, offsets = backend.empty((slots,), INT64), backend.empty((slots + 1,), INT64)
    plan = kernel("column_tree.cu", "plan_level", FAN_IN_BITS=FAN_IN_BITS)
    arrays = lower and lower.nodes, nodes, work
    launch(backend, plan, blocks_for(slots, THREADS), THREADS, starts, stops, *layout, level, *arrays, slots)
    running_sums(backend, work, offsets)
    return nodes, offsets
