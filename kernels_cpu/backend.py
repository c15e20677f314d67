"""The primitives on NumPy arrays."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuragged.kernels_cpu import compact, move, partition, pool, rows, scatter

_NO_CONTEXT = contextlib.nullcontext()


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

    def compact(
        self, flags: np.ndarray, sources: Sequence[np.ndarray | None], count: int | None = None
    ) -> list[np.ndarray]:
        return compact.compact(flags, sources)

    def reduce_columns(self, *args: Any) -> None:
        from gpuragged.kernels_cpu.columns import reduce_columns

        reduce_columns(*args)

    def sort_rows(self, *args: Any) -> None:
        from gpuragged.kernels_cpu.sort import sort_rows

        sort_rows(*args)

    empty = staticmethod(pool.empty)
    add_by_id = staticmethod(scatter.add_by_id)
    scan_lengths = staticmethod(partition.scan_lengths)
    inspect_splits = staticmethod(partition.inspect_splits)
    splits_from_row_ids = staticmethod(partition.splits_from_row_ids)
    first_difference = staticmethod(partition.first_difference)
    run_rows = staticmethod(rows.run_rows)
    render_rows = staticmethod(rows.render_rows)
    move_runs = staticmethod(move.move_runs)
