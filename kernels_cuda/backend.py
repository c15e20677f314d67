"""The primitives on one CUDA device."""

from __future__ import annotations

import contextlib
import functools
import math
import threading
from collections.abc import Hashable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuragged.backend import Array, Rows, Runs, Summary
from gpuragged.kernels_cuda import columns, compact, copies, move, partition, render, schedule, sort
from gpuragged.memory import refuse

if TYPE_CHECKING:
    from gpuragged.rows.program import Program

_ALREADY_CURRENT = contextlib.nullcontext()
_PER_THREAD_STREAM = 2  # one handle, which is another stream in each thread


class CudaBackend:
    """Implements `gpuragged.backend.Backend`. CuPy is imported when a device is first needed."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.device = f"cuda:{number}"

    @functools.cached_property
    def xp(self) -> ModuleType:
        import cupy

        return cupy

    @functools.cached_property
    def _memory_size(self) -> int:
        with self.active():
            return self.xp.cuda.runtime.memGetInfo()[1]

    def active(self) -> contextlib.AbstractContextManager[Any]:
        cuda = self.xp.cuda
        return _ALREADY_CURRENT if cuda.runtime.getDevice() == self.number else cuda.Device(self.number)

    def stream(self) -> Hashable:
        handle = self.xp.cuda.get_current_stream(self.number).ptr
        return (handle, threading.get_ident()) if handle == _PER_THREAD_STREAM else handle

    def fetch(self, array: Array) -> Array:
        if isinstance(array, np.ndarray):
            return copies.upload(self, array)
        return copies.copy_from_peer(self, array)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        size = math.prod(shape) * dtype.itemsize
        with self.active():
            # Asked for too much, CuPy first empties its pool, and past 2**63 bytes its size wraps.
            if size > self._memory_size:
                raise refuse(shape, dtype)
            try:
                return self.xp.empty(shape, dtype)
            except MemoryError as error:
                raise refuse(shape, dtype) from error

    def scan_lengths(self, lengths: Array, splits: Array) -> Summary:
        with self.active():
            return partition.scan_lengths(self, lengths, splits)

    def inspect_splits(self, splits: Array) -> Summary:
        with self.active():
            return partition.inspect_splits(self, splits)

    def splits_from_row_ids(self, row_ids: Array, splits: Array) -> None:
        with self.active():
            partition.splits_from_row_ids(self, row_ids, splits)

    def first_difference(self, left: Array, right: Array) -> int:
        with self.active():
            return partition.first_difference(self, left, right)

    def run_rows(
        self,
        program: Program,
        rows: Rows,
        width: int,
        arrays: Sequence[Array],
        scalars: Sequence[np.generic],
        outputs: Sequence[Array],
    ) -> Sequence[int]:
        with self.active():
            return schedule.run_rows(self, program, rows, width, arrays, scalars, outputs)

    def render_rows(self, program: Program) -> str:
        return render.render(program)

    def move_runs(
        self, parts: Sequence[Runs], target: Rows, out: Array, fill: Array | None = None, left: bool = False
    ) -> None:
        with self.active():
            move.move_runs(self, parts, target, out, fill, left)

    def compact(self, flags: Array, sources: Sequence[Array | None], count: int | None = None) -> list[Array]:
        with self.active():
            return compact.compact(self, flags, sources, count)

    def reduce_columns(
        self,
        combiner: str,
        values: Array,
        starts: Array,
        stops: Array,
        groups: Rows,
        target: Rows,
        out: Array,
    ) -> None:
        with self.active():
            columns.reduce_columns(self, combiner, values, starts, stops, groups, target, out)

    def add_by_id(self, ids: Array, values: Array | None, count: int) -> Array | None:
        if values is not None:
            return None
        totals = self.empty((count + 1,), np.dtype(np.uint64))  # the last takes the ids that are left out
        with self.active():
            totals.fill(0)
            self.xp.add.at(totals, self.xp.minimum(ids.view(np.uint64), count).view(np.int64), np.uint64(1))
        return totals[:-1].view(np.int64)

    def sort_rows(
        self,
        values: Array,
        rows: Rows,
        descending: bool,
        target: Rows,
        keys: Array | None,
        indices: Array | None,
    ) -> None:
        with self.active():
            sort.sort_rows(self, values, rows, descending, target, keys, indices)
