"""CUB's segmented algorithms, through cuda.compute, with CuPy for the steps between them."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from cuda import compute

from gpuragged.bench.peers.base import require
from gpuragged.bench.peers.composed import Jagged
from gpuragged.bench.peers.with_cupy import CuPy

_OPS = {"sum": compute.OpKind.PLUS, "max": compute.OpKind.MAXIMUM, "min": compute.OpKind.MINIMUM}
_CASES = ("sum", "max", "min", "mean", "variance", "softmax", "centre", "zscore", "sort", "top_k", "median")
_TAKES_HINT = "max_segment_size" in inspect.signature(compute.segmented_reduce).parameters


def _segments(x: Jagged) -> dict[str, Any]:
    require(x.values.ndim == 1, "rows of vectors")
    return {"num_segments": len(x.lengths), "start_offsets_in": x.starts, "end_offsets_in": x.splits[1:]}


class Cub(CuPy):
    def methods(self, case: str) -> dict[str, Any]:
        return {case: getattr(self, case)} if case in _CASES else {}

    def _reduce(self, how: str, x: Jagged) -> Any:
        out = self.xp.empty(len(x.lengths), x.values.dtype)
        identity = np.array([self._identity(how, x.values)], x.values.dtype)
        hint = {"max_segment_size": x.longest} if _TAKES_HINT else {}
        compute.segmented_reduce(
            d_in=x.values, d_out=out, op=_OPS[how], h_init=identity, **_segments(x), **hint
        )
        return out

    def sort(self, x: Jagged) -> Jagged:
        out = self.xp.empty_like(x.values)
        compute.segmented_sort(
            d_in_keys=x.values,
            d_out_keys=out,
            d_in_values=None,
            d_out_values=None,
            num_items=len(x.values),
            order=compute.SortOrder.ASCENDING,
            **_segments(x),
        )
        return x.holding(out)


PEER = Cub
