"""Picks the kernels of sort.cu from the rows' lengths, and sizes them from what the host knows."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuragged.backend import Array, Rows
from gpuragged.dtypes import infinity_bits
from gpuragged.kernels_cuda.launch import THREADS, blocks_for, kernel, launch
from gpuragged.kernels_cuda.schedule import BLOCK, MOST_BLOCKS, WARP, empty_list
from gpuragged.rows.nodes import INT64

if TYPE_CHECKING:
    from gpuragged.kernels_cuda.backend import CudaBackend

SHORT, ITEMS = 32, 9  # as in sort.cu
BY_WARP, TILE = WARP * ITEMS, THREADS * ITEMS


@functools.cache
def _ordering(dtype: np.dtype, descending: bool) -> tuple[np.dtype, np.uint64, np.uint64]:
    """The integers that values are read as, and the `Order` of sort.cu."""
    bits = 8 * dtype.itemsize
    flip = (dtype.kind not in "bu") << (bits - 1) ^ descending * ((1 << bits) - 1)
    return np.dtype(f"uint{bits}"), np.uint64(flip), np.uint64(infinity_bits(dtype))


def sort_rows(
    backend: CudaBackend,
    values: Array,
    rows: Rows,
    descending: bool,
    target: Rows,
    keys: Array | None,
    indices: Array | None,
) -> None:
    if not target.total:
        return
    word, *order = _ordering(values.dtype, descending)
    count, total = rows.count, rows.total
    longest = total if total <= SHORT else rows.longest
    wanted = longest if target.total == total else target.longest
    is_uniform = rows.uniform is not None or (total > SHORT and longest * count == total)
    splits, places = (None, None) if is_uniform else (rows.splits, target.splits)
    job = (values, *order, splits, total // count if is_uniform else 0, count, wanted)
    results = (places, keys, indices)

    def run(name: str, threads: int, blocks: int, *args: Any) -> None:
        launch(backend, kernel("sort.cu", name, T=word, TEAM=threads), blocks, threads, *job, *args)

    def most_rows(above: int, up_to: int) -> int:
        """How many rows can have such a length."""
        if longest <= up_to:
            return min(count, total // (above + 1)) if longest > above else 0
        return 0 if is_uniform else min(count - 1, (total - longest) // (above + 1))

    most = most_rows(SHORT, BY_WARP), most_rows(BY_WARP, TILE), most_rows(TILE, longest)
    lists = [None if is_uniform else empty_list(backend, size) for size in most]
    if longest <= SHORT or not is_uniform:
        run("short_rows", BLOCK, blocks_for(count, BLOCK), *results, *lists)
    for threads, size, listed in zip((WARP, THREADS), most, lists, strict=False):
        if size:
            run("middling_rows", threads, min(size, MOST_BLOCKS), *results, listed)
    if not most[2]:
        return

    tiles, levels = total // TILE + most[2], (blocks_for(longest, TILE) - 1).bit_length()
    slot = wanted if tiles * wanted < total else 0

    def buffer(like: Array | None, dtype: np.dtype) -> Array:
        """One that a full sort's results can stand in for, or a new one."""
        return (
            like
            if like is not None and target.total == total
            else backend.empty((tiles * slot or total,), dtype)
        )

    odd = buffer(None, word), None if indices is None else buffer(None, INT64)
    even = (buffer(keys, word), None if indices is None else buffer(indices, INT64)) if levels > 1 else odd
    giants = (lists[2], *even, *odd, slot)
    run("giant_tiles", THREADS, min(tiles, MOST_BLOCKS), *giants)
    for level in range(levels):
        run("giant_merge", THREADS, min(tiles, MOST_BLOCKS), *results, *giants, level)
