"""CuPy: NumPy's compositions, with atomics in place of reduceat."""

from __future__ import annotations

from typing import Any

from gpuragged.bench.peers.base import require
from gpuragged.bench.peers.composed import Composed, Jagged
from gpuragged.bench.peers.with_numpy import UFUNCS
from gpuragged.dispatch import backend_for


class CuPy(Composed):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.xp = backend_for(device).xp

    def _argsort(self, values: Any) -> Any:
        return self.xp.argsort(values, axis=0)  # always stable

    def _identity(self, how: str, values: Any) -> Any:
        limits = self._limits(values)
        return {"sum": 0, "max": limits.min, "min": limits.max}[how]

    def _reduce(self, how: str, x: Jagged) -> Any:
        require(x.values.itemsize >= 4, "CuPy has no atomics on narrow integers")
        out = self._full((len(x.lengths), *x.values.shape[1:]), self._identity(how, x.values), x.values)
        getattr(self.xp, UFUNCS[how]).at(out, self.to_row_ids(x), x.values)
        return out

    def sum__running(self, x: Jagged) -> Any:
        wide = self.xp.float64 if self._is_float(x.values) else self.xp.int64
        running = self.xp.zeros((len(x.values) + 1, *x.values.shape[1:]), wide)
        self.xp.cumsum(x.values, 0, dtype=wide, out=running[1:])
        return self.xp.diff(running[x.splits], axis=0).astype(x.values.dtype)

    def release(self) -> None:
        self.xp.get_default_memory_pool().free_all_blocks()


PEER = CuPy
