"""The primitives on NumPy arrays."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuragged.kernels_cpu import compact, move, partition, rows
from gpuragged.memory import refuse

_NO_CONTEXT = contextlib.nullcontext()
# The system would hand out more, and end the process when it came to be written.
_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf


class CpuBackend:
    device = "cpu"
    xp = np

    def active(self) -> contextlib.AbstractContextManager[Any]:
        return _NO_CONTEXT

    def stream(self) -> None:
        return None

    def fetch(self, array: Any) -> np.ndarray:
        with array.device:  # or CuPy would wait for another device's stream
            return array.get()

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        if math.prod(shape) * dtype.itemsize > _MEMORY:
            raise refuse(shape, dtype)
        return np.empty(shape, dtype)

    def compact(
        self, flags: np.ndarray, sources: Sequence[np.ndarray | None], count: int | None = None
    ) -> list[np.ndarray]:
        return compact.compact(self.empty, flags, sources)

    def reduce_columns(self, *args: Any) -> None:
        from gpuragged.kernels_cpu.columns import reduce_columns

        reduce_columns(*args)

    def sort_rows(self, *args: Any) -> None:
        from gpuragged.kernels_cpu.sort import sort_rows

        sort_rows(*args)

    scan_lengths = staticmethod(partition.scan_lengths)
    inspect_splits = staticmethod(partition.inspect_splits)
    splits_from_row_ids = staticmethod(partition.splits_from_row_ids)
    first_difference = staticmethod(partition.first_difference)
    run_rows = staticmethod(rows.run_rows)
    render_rows = staticmethod(rows.render_rows)
    move_runs = staticmethod(move.move_runs)
