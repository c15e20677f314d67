"""Keeps flagged items: one count of the flags, then one pass for each source."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gpuragged.backend import Array
from gpuragged.kernels_cuda.launch import THREADS, Kernel, blocks_for, kernel, launch
from gpuragged.kernels_cuda.move import WIDEST_UNIT, widest_unit
from gpuragged.kernels_cuda.partition import running_sums
from gpuragged.rows.nodes import INT64

if TYPE_CHECKING:
    from gpuragged.kernels_cuda.backend import CudaBackend

TILE = THREADS * 16  # flags, as in compact.cu
SLICE_UNITS = 2 * TILE  # the most that one block moves


def compact(
    backend: CudaBackend, flags: Array, sources: Sequence[Array | None], count: int | None = None
) -> list[Array]:
    tiles = blocks_for(flags.size, TILE)
    offsets = None  # of each tile's items in the results
    if tiles == 0:
        count = 0
    elif count is None or (count > 0 and tiles > 1):
        totals = backend.empty((tiles,), INT64)
        launch(backend, _kernel("count_flags"), tiles, THREADS, flags, flags.size, totals)
        if tiles > 1:
            offsets = backend.empty((tiles + 1,), INT64)
            running_sums(backend, totals, offsets)
        if count is None:
            count = int((totals if offsets is None else offsets)[-1])
    return [_keep(backend, flags, offsets, int(count), source) for source in sources]


def _keep(
    backend: CudaBackend, flags: Array, offsets: Array | None, count: int, source: Array | None
) -> Array:
    shape, dtype = ((), INT64) if source is None else (source.shape[1:], source.dtype)
    out = backend.empty((count, *shape), dtype)
    if out.nbytes == 0:
        return out
    tiles, kept = blocks_for(flags.size, TILE), (flags, flags.size, offsets, count)
    if source is None:
        launch(backend, _kernel("keep_indices"), tiles, THREADS, *kept, out)
        return out
    item_bytes = out.nbytes // count
    unit = widest_unit(item_bytes, [source, out])
    width = item_bytes // unit
    slices = blocks_for(min(count, TILE) * width, SLICE_UNITS)
    keep_items = _kernel("keep_items", unit)
    launch(backend, keep_items, tiles * slices, THREADS, *kept, source, width, np.uint32(slices), out)
    return out


def _kernel(name: str, unit: int = WIDEST_UNIT) -> Kernel:
    return kernel("compact.cu", name, UNIT=unit, SLICE_UNITS=SLICE_UNITS)
