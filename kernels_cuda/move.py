"""The run mover: one pass over the output, whatever the number of parts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from gpuragged.backend import Array, Rows, Runs
from gpuragged.kernels_cuda.launch import THREADS, Kernel, blocks_for, kernel, launch
from gpuragged.kernels_cuda.partition import running_sums
from gpuragged.rows.nodes import INT64

if TYPE_CHECKING:
    from gpuragged.kernels_cuda.backend import CudaBackend

MAX_PARTS = 4  # that the kernel takes as arguments; more go through a table
WIDEST_UNIT = 16
PIECE_COST = 16  # bytes: a piece's split and start
FRAME_BYTES = 32 * 1024
TILE_COST = FRAME_BYTES - 128  # a frame begins up to a cache line before its tile


def move_runs(
    backend: CudaBackend,
    parts: Sequence[Runs],
    target: Rows,
    out: Array,
    fill: Array | None = None,
    left: bool = False,
) -> None:
    if out.nbytes == 0:
        return
    item_bytes = out.nbytes // target.total
    unit = widest_unit(item_bytes, [out, fill, *(part.source for part in parts)])

    arrays: list[Array] = [array for part in parts for array in part[:3]]
    if len(parts) <= MAX_PARTS:
        table, rows, pieces_per_row = None, target.count, len(parts) + (fill is not None)
        splits = target.splits if target.uniform is None else None
    else:
        addresses = np.array([array.data.ptr for array in arrays], np.uint64).reshape(-1, 3)
        table, rows, pieces_per_row = backend.xp.asarray(addresses), target.count * len(parts), 1
        splits, arrays = _piece_splits(backend, table, rows), []
    arrays += [None] * (3 * MAX_PARTS - len(arrays))

    row_cost = pieces_per_row * PIECE_COST
    blocks = blocks_for(out.nbytes + rows * row_cost, TILE_COST)
    layout = splits, target.uniform or 0, rows, item_bytes // unit, row_cost
    step = np.uint64(parts[0].step % 2**64)
    move = _kernel("move_runs", unit)
    launch(backend, move, blocks, THREADS, out, *layout, step, fill, bool(left), table, len(parts), *arrays)


def widest_unit(item_bytes: int, arrays: Iterable[Array | None]) -> int:
    """The widest access, in bytes, that every item of the arrays is made of and aligned to."""
    bits = item_bytes | WIDEST_UNIT
    for array in arrays:
        if array is not None:
            bits |= array.data.ptr
    return bits & -bits


def _piece_splits(backend: CudaBackend, table: Array, pieces: int) -> Array:
    """Splits of the output with a row for each of its rows and each part of the table."""
    lengths, splits = backend.empty((pieces,), INT64), backend.empty((pieces + 1,), INT64)
    measure = _kernel("measure_pieces", WIDEST_UNIT)
    launch(backend, measure, blocks_for(pieces, THREADS), THREADS, table, len(table), lengths, pieces)
    running_sums(backend, lengths, splits)
    return splits


def _kernel(name: str, unit: int) -> Kernel:
    return kernel(
        "move.cu", name, UNIT=unit, PIECE_COST=PIECE_COST, TILE_COST=TILE_COST, FRAME_BYTES=FRAME_BYTES
    )
