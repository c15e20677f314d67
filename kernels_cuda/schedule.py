"""Runs a row program: picks its kernels from the rows' lengths, and sizes them from what the host knows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuragged.backend import Array, Rows
from gpuragged.kernels_cuda import render
from gpuragged.kernels_cuda.expressions import COMBINERS, flag, is_storage
from gpuragged.kernels_cuda.launch import Kernel, blocks_for, kernel, launch, read_source
from gpuragged.rows.program import Program

if TYPE_CHECKING:
    from gpuragged.kernels_cuda.backend import CudaBackend

WARP, WARPS, BLOCK = 32, 4, 128  # as in row_lists.cuh
MANY_COLUMNS = 8  # from here on, an item of float32 fills a 32-byte sector of memory by itself
# How many rows are listed is known only on the device, so a fixed grid strides over them.
# This is several waves on the largest GPUs, and little to launch when the list is nearly empty.
MOST_BLOCKS = 8192
_UINT64 = np.dtype(np.uint64)


class RowKernels:
    """A program's kernels, each made when first asked for, and the facts that launching them needs."""

    def __init__(self, program: Program) -> None:
        self.source = render.render(program)
        self.items = render.items_per_thread(program)
        self.fields, self.partial_size = render.partial_fields(program)
        self.tables = [list(program.arrays).index(slot) for slot in program.tables]
        self.has_scans = any(n.op == "scan" for n in program.nodes)
        self.has_storage_scalars = any(is_storage(n.dtype) for n in program.scalars)
        per_item = [output.per_item for output in program.outputs] + [n.per_item for n in program.checks]
        self.has_row_results = not all(per_item)
        self._made: dict[tuple[str, str], Kernel] = {}

    def get(self, file: str, name: str, setting: str = "") -> Kernel:
        if (name, setting) not in self._made:
            self._made[name, setting] = Kernel("\n".join([self.source, setting, read_source(file)]), name)
        return self._made[name, setting]

    def limits(self, width: int) -> tuple[int, int]:
        """The longest short row, and the most items of a row that one block takes."""
        short = WARP // width * self.items if width < MANY_COLUMNS else 256
        lanes_across = 1 << (min(width, WARP) - 1).bit_length()
        # Eight tiles, and enough that what the pieces save is tiny beside them.
        return short, max(8 * BLOCK * self.items // lanes_across, 4096)


def kernels_of(program: Program) -> RowKernels:
    if "cuda" not in program.compiled:
        program.compiled["cuda"] = RowKernels(program)
    return program.compiled["cuda"]


def empty_list(backend: CudaBackend, capacity: int) -> Array | None:
    """The memory of a RowList in row_lists.cuh. Only its tally is cleared."""
    if not capacity:
        return None
    memory = backend.empty((1 + 4 * capacity,), _UINT64)
    memory.data.memset_async(0, _UINT64.itemsize)
    return memory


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
    operands = (failures, *arrays, *[len(arrays[i]) for i in kernels.tables], *scalars, *outputs)
    job = _Job(backend, program, kernels, rows, width if program.has_columns else 1, operands)
    if program.combines:
        job.run_bins()
    else:
        job.run_tiles()
    return () if failures is None else (~failures.get().view(np.int64)).tolist()


class _Job(NamedTuple):
    backend: CudaBackend
    program: Program
    kernels: RowKernels
    rows: Rows
    width: int
    operands: tuple[Any, ...]

    def launch(self, kernel: Kernel, blocks: int, *args: Any) -> None:
        launch(self.backend, kernel, blocks, BLOCK, *args, *self.operands)

    def run_tiles(self) -> None:
        rows, width = self.rows, self.width
        values = rows.total * width if self.program.stages else 0
        blocks = blocks_for(values, BLOCK * self.kernels.items)
        if self.kernels.has_row_results:
            blocks += blocks_for(rows.count * width, BLOCK)
        splits = None if self.program.flat or rows.uniform is not None else rows.splits
        setting = "typedef u32 RowOffset;" if rows.count < 2**32 else "typedef u64 RowOffset;"
        tiles = self.kernels.get("tiles.cu", "tiles", setting)
        self.launch(tiles, blocks, splits, rows.uniform or 0, rows.count, width, values)

    def run_bins(self) -> None:
        rows, count, total = self.rows, self.rows.count, self.rows.total
        short, piece = self.kernels.limits(self.width)
        longest = total if total <= short else rows.longest  # which may cost a sync
        is_uniform = rows.uniform is not None or longest * count == total
        shape = (total // count if is_uniform else 0, count, self.width, piece)
        if longest <= short:
            self.run_short(None if is_uniform else rows.splits, shape, short, None, None)
            return
        if longest <= piece:
            most_long, most_giant = min(count, total // (short + 1)), 0
        else:
            most_long = 0 if is_uniform else min(count - 1, (total - longest) // (short + 1))
            most_giant = min(count, total // (piece + 1))
        long_list = giant_list = None
        if not is_uniform:
            long_list, giant_list = (empty_list(self.backend, most) for most in (most_long, most_giant))
            self.run_short(rows.splits, shape, short, long_list, giant_list)
        if most_long:
            self.launch(self.block_kernel("long_rows"), self.blocks_over(most_long), long_list, *shape)
        if most_giant:
            self.run_giants(giant_list, shape, most_giant, total // piece + most_giant)

    def run_short(
        self, splits: Array | None, shape: tuple[int, ...], short: int, *lists: Array | None
    ) -> None:
        rows, args = self.rows, (splits, *shape, short, *lists)
        if self.width >= MANY_COLUMNS:
            blocks = blocks_for(rows.count * self.width, BLOCK)
            self.launch(self.kernels.get("short_rows.cu", "short_columns"), blocks, *args)
            return
        # A warp's share is one round's work where the input is small, and at most 16. Long rows are only
        # listed, for a search and an atomic add in each warp, so a warp takes several of those too.
        work = rows.total + rows.count * self.kernels.items
        share = min(max(work // (MOST_BLOCKS * WARPS), short, 4 * rows.total // rows.count), 16 * short)
        self.launch(
            self.kernels.get("short_rows.cu", "short_rows"), blocks_for(work, share * WARPS), *args, share
        )

    def block_kernel(self, name: str) -> Kernel:
        windowed = self.kernels.has_scans and self.width < MANY_COLUMNS
        return self.kernels.get("long_rows.cu", name, f"constexpr bool WINDOWED = {flag(windowed)};")

    def blocks_over(self, tasks: int) -> int:
        return min(tasks * blocks_for(self.width, WARP), MOST_BLOCKS)

    def run_giants(
        self, listed: Array | None, shape: tuple[int, ...], most_rows: int, most_pieces: int
    ) -> None:
        stages, giant_rows = self.program.split_stages, self.block_kernel("giant_rows")
        partials = self.backend.empty(
            (self.kernels.partial_size * self.width * most_pieces,), np.dtype(np.uint8)
        )
        args = (listed, *shape, partials, most_pieces)
        merge_blocks = min(blocks_for(most_rows * self.width, WARPS), MOST_BLOCKS)
        for number, stage in enumerate(stages):
            self.launch(giant_rows, self.blocks_over(most_pieces), *args, number)
            for n in stage.reductions + stage.totals:
                combiner = f"struct {COMBINERS[n.detail]}"
                merge = kernel("merge_pieces.cu", "merge_pieces", Op=combiner, T=n.dtype, SCAN=n.op == "scan")
                launch(self.backend, merge, merge_blocks, BLOCK, *args, self.kernels.fields[n])
        if stages[-1].reductions:  # the per-row results have waited for the last merge
            self.launch(giant_rows, self.blocks_over(most_pieces), *args, len(stages))
