"""Lengths, splits and row ids from one another. Each block reports on one span, and the host merges them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpuragged.backend import Array, Summary
from gpuragged.kernels_cuda.launch import THREADS, Kernel, blocks_for, kernel, launch
from gpuragged.rows.nodes import INT64

if TYPE_CHECKING:
    from gpuragged.kernels_cuda.backend import CudaBackend

PER_THREAD = 8
TILE = THREADS * PER_THREAD
MAX_SPANS = 2048  # enough to fill a device, and few enough for one block or the host to merge
MIN_TILES = 2  # in a span: a second tile costs less than a second launch
_NOWHERE = np.iinfo(INT64).max


def scan_lengths(backend: CudaBackend, lengths: Array, splits: Array) -> Summary:
    summaries = backend.empty((_spans(lengths.size)[0], 4), INT64)
    running_sums(backend, lengths, splits, summaries)
    return _merge(summaries)


def running_sums(backend: CudaBackend, lengths: Array, splits: Array, summaries: Array | None = None) -> None:
    """Fills `splits` with 0 and the running sums of `lengths`, with no sync."""
    size = lengths.size
    blocks, span = _spans(size)
    sums = None
    if blocks > 1:
        sums = backend.empty((blocks - 1,), INT64)
        launch(backend, _kernel("sum_spans"), blocks - 1, THREADS, lengths, size, span, sums)
    launch(backend, _kernel("scan_spans"), blocks, THREADS, lengths, size, span, sums, splits, summaries)


def inspect_splits(backend: CudaBackend, splits: Array) -> Summary:
    rows = splits.size - 1
    blocks, span = _spans(rows)
    summaries = backend.empty((blocks, 4), INT64)
    launch(backend, _kernel("inspect_spans"), blocks, THREADS, splits, rows, span, summaries)
    return _merge(summaries)


def splits_from_row_ids(backend: CudaBackend, row_ids: Array, splits: Array) -> None:
    blocks = blocks_for(splits.size, TILE)
    launch(
        backend, _kernel("search_row_ids"), blocks, THREADS, row_ids, row_ids.size, splits, splits.size - 1
    )


def first_difference(backend: CudaBackend, left: Array, right: Array) -> int:
    blocks, span = _spans(left.size)
    differences = backend.empty((blocks,), INT64)
    launch(backend, _kernel("compare_spans"), blocks, THREADS, left, right, left.size, span, differences)
    return _earliest(differences.get().tolist())


def _kernel(name: str) -> Kernel:
    return kernel("partition.cu", name, PER_THREAD=PER_THREAD)


def _spans(size: int) -> tuple[int, int]:
    """How many spans cover `size` entries, at least one, and their length."""
    span = TILE * max(blocks_for(size, TILE * MAX_SPANS), MIN_TILES)
    return max(blocks_for(size, span), 1), span


def _merge(summaries: Array) -> Summary:
    firsts, lasts, longests, bad_rows = summaries.get().T
    return Summary(int(firsts[0]), int(lasts[-1]), max(longests.tolist()), _earliest(bad_rows.tolist()))


def _earliest(indices: list[int]) -> int:
    earliest = min(indices)
    return -1 if earliest == _NOWHERE else earliest
