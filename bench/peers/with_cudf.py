"""cuDF: its list methods, and a group-by over the exploded rows for the rest."""

from __future__ import annotations

from typing import Any

import cudf
import cupy

from gpuragged.bench.peers.base import Peer, require
from gpuragged.bench.peers.with_pyarrow import from_arrow, to_arrow
from gpuragged.bench.rows import Rows


def _by_row(x: Any) -> Any:
    return x.explode().groupby(level=0, sort=True)


class CuDF(Peer):
    def from_rows(self, rows: Rows) -> Any:
        import pyarrow as pa

        require(
            rows.values.ndim == 1 and len(rows.values) < 2**31, "cuDF holds fewer than 2**31 single numbers"
        )
        lists = pa.ListArray.from_arrays(rows.splits.get().astype("int32"), to_arrow(rows.values.get()))
        return cudf.Series.from_arrow(lists)

    def to_plain(self, result: Any) -> Any:
        plain = from_arrow(result.to_arrow())
        if isinstance(plain, Rows):
            return Rows(cupy.asarray(plain.values), cupy.asarray(plain.splits))
        return cupy.asarray(plain)

    def sum(self, x: Any) -> Any:
        return _by_row(x).sum()

    def max(self, x: Any) -> Any:
        return _by_row(x).max()

    def min(self, x: Any) -> Any:
        return _by_row(x).min()

    def mean(self, x: Any) -> Any:
        return _by_row(x).mean()

    def variance(self, x: Any) -> Any:
        return _by_row(x).var(ddof=0)

    def gather(self, x: Any, order: Any) -> Any:
        return x.take(order)

    def sort(self, x: Any) -> Any:
        return x.list.sort_values()

    def append(self, x: Any, y: Any) -> Any:
        return cudf.concat([x, y], ignore_index=True)


PEER = CuDF
