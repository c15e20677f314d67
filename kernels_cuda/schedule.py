"""Runs a row program: picks its kernels from the rows' lengths, and sizes them from what the host knows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuragged.backend import Array, Rows
from gpuragged.kernels_cuda import render
from gpuragged.kernels_cuda.expressions import COMBINERS, is_storage
from gpuragged.kernels_cuda.launch import Kernel, blocks_for, kernel, launch, read_source
from gpuragged.rows.program import Program

if TYPE_CHECKING:
    from gpuragged.kernels_cuda.backend import CudaBackend

BLOCK, WARPS = 128, 4  # as in row_lists.cuh
# How many rows are listed is known only on the device, so a fixed grid strides over them.
# This is several waves on the largest GPUs, and costs microseconds when the list is nearly empty.
MOST_BLOCKS = 8192
_FILES = {
    "tiles": "tiles.cu",
    "short_rows": "short_rows.cu",
    "short_columns": "short_rows.cu",
    "long_rows": "long_rows.cu",
    "giant_rows": "long_rows.cu",
}


class RowKernels:
    """A program's kernels, each made when first asked for, and the facts that launching them needs."""

    def __init__(self, program: Program) -> None:
        self.source = render.render(program)
        self.items = render.items_per_thread(program)
        self.short = render.short_limit(program)
        self.fields, self.partial_size = render.partial_fields(program)
        self.tables = [list(program.arrays).index(slot) for slot in program.tables]
        self.has_storage_scalars = any(is_storage(n.dtype) for n in program.scalars)
        self.has_row_results = not all(part.per_item for part in (*program.outputs, *program.checks))
        self.made: dict[tuple[str, str], Kernel] = {}

    def get(self, name: str, row_offset: str = "u32") -> Kernel:
        if (name, row_offset) not in self.made:
            source = f"{self.source}\ntypedef {row_offset} RowOffset;\n{read_source(_FILES[name])}"
            self.made[name, row_offset] = Kernel(source, name)
        return self.made[name, row_offset]

    def piece(self, width: int) -> int:
        """The most items of a row that one block takes: eight tiles, and enough to keep the partials small."""
        lanes_across = 1 << (min(width, 32) - 1).bit_length()
        return max(8 * BLOCK * self.items // lanes_across, 4096)


class _Job(NamedTuple):
    backend: CudaBackend
    program: Program
    kernels: RowKernels
    width: int
    operands: tuple[Any, ...]

    def launch(self, name: str, blocks: int, *args: Any) -> None:
        launch(self.backend, self.kernels.get(name), blocks, BLOCK, *args, *self.operands)


class _Listed(NamedTuple):
    """A RowList of row_lists.cuh, and the most rows that it can hold."""

    memory: Array | None
    most: int


_NONE_LISTED = _Listed(None, 0)


def kernels_of(program: Program) -> RowKernels:
    if "cuda" not in program.compiled:
        program.compiled["cuda"] = RowKernels(program)
    return program.compiled["cuda"]


def run_rows(
    backend: CudaBackend,
    program: Program,
    rows: Rows,
    width: int,
    arrays: Sequence[Array],
    scalars: Sequence[np.generic],
    outputs: Sequence[Array],
) -> Sequence[int]:
    if rows.count == 0:
        return [-1] * len(program.checks)
    kernels = kernels_of(program)
    failures = backend.xp.zeros(len(program.checks), np.uint64) if program.checks else None
    if kernels.has_storage_scalars:
        scalars = [scalar.view(np.uint16) if is_storage(scalar.dtype) else scalar for scalar in scalars]
    operands = (failures, *arrays, *(len(arrays[i]) for i in kernels.tables), *scalars, *outputs)
    job = _Job(backend, program, kernels, width if program.has_columns else 1, operands)
    if program.combines:
        _run_bins(job, rows)
    else:
        _run_tiles(job, rows)
    return () if failures is None else (~failures.get().view(np.int64)).tolist()


def _run_tiles(job: _Job, rows: Rows) -> None:
    values = rows.total * job.width if job.program.stages else 0
    blocks = blocks_for(values, BLOCK * job.kernels.items)
    if job.kernels.has_row_results:
        blocks += blocks_for(rows.count * job.width, BLOCK)
    splits = None if job.program.flat or rows.uniform is not None else rows.splits
    tiles = job.kernels.get("tiles", "u32" if rows.count < 2**32 else "u64")
    args = (splits, rows.uniform or 0, rows.count, job.width, values, *job.operands)
    launch(job.backend, tiles, blocks, BLOCK, *args)


def _run_bins(job: _Job, rows: Rows) -> None:
    count, total, short, piece = rows.count, rows.total, job.kernels.short, job.kernels.piece(job.width)
    if (
        total <= short and rows.uniform is None
    ):  # spares the sync of a partition that has yet to find its longest
        _run_short(job, rows, rows.splits, piece)
        return
    longest = rows.longest if rows.uniform is None else rows.uniform
    is_uniform = longest * count == total
    if longest <= short:
        _run_short(job, rows, None if is_uniform else rows.splits, piece)
        return

    def listed(most: int) -> _Listed:
        if most == 0:
            return _NONE_LISTED
        return _Listed(None if is_uniform else job.backend.xp.zeros(1 + 4 * most, np.uint64), most)

    if longest <= piece:
        long, giant = listed(min(count, total // (short + 1))), _NONE_LISTED
    else:
        long = listed(0 if is_uniform else min(count - 1, (total - longest) // (short + 1)))
        giant = listed(min(count, total // (piece + 1)))
    if not is_uniform:
        _run_short(job, rows, rows.splits, piece, long, giant)
    shape = (longest, count, job.width, piece)
    groups = blocks_for(job.width, 32)
    if long.most:
        job.launch("long_rows", min(long.most * groups, MOST_BLOCKS), long.memory, *shape)
    if giant.most:
        _run_giants(job, giant, shape, total // piece + giant.most, groups)


def _run_short(
    job: _Job,
    rows: Rows,
    splits: Array | None,
    piece: int,
    long: _Listed = _NONE_LISTED,
    giant: _Listed = _NONE_LISTED,
) -> None:
    if job.program.has_columns:
        name, blocks, spread = "short_columns", blocks_for(rows.count * job.width, BLOCK), job.width
    else:
        # A warp's share of the work: one round where the input is small, and at most 16.
        work, one_round = rows.total + rows.count * job.kernels.items, job.kernels.short
        spread = min(max(work // (MOST_BLOCKS * WARPS), one_round), 16 * one_round)
        name, blocks = "short_rows", blocks_for(work, spread * WARPS)
    job.launch(
        name, blocks, splits, rows.total // rows.count, rows.count, spread, piece, long.memory, giant.memory
    )


def _run_giants(job: _Job, giant: _Listed, shape: tuple[int, ...], most_pieces: int, groups: int) -> None:
    backend, kernels, stages = job.backend, job.kernels, job.program.split_stages
    partials = backend.empty((kernels.partial_size * job.width * most_pieces,), np.dtype(np.uint8))
    args = (giant.memory, *shape, partials, most_pieces)
    blocks = min(most_pieces * groups, MOST_BLOCKS)
    merge_blocks = min(blocks_for(giant.most * job.width, WARPS), MOST_BLOCKS)
    for number, stage in enumerate(stages):
        job.launch("giant_rows", blocks, *args, number)
        for n in stage.reductions + stage.totals:
            combiner = f"struct {COMBINERS[n.detail]}"
            merge = kernel("merge_pieces.cu", "merge_pieces", Op=combiner, T=n.dtype, SCAN=n.op == "scan")
            launch(backend, merge, merge_blocks, BLOCK, *args, kernels.fields[n])
    if stages[-1].reductions:  # the per-row results have waited for the last merge
        job.launch("giant_rows", blocks, *args, len(stages))
