"""Polars: its list namespace, list.eval, and arithmetic between lists and columns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import polars as pl

from gpuragged.bench.inputs import EPSILON, SESSION_GAP, TOP
from gpuragged.bench.peers.base import Peer, require
from gpuragged.bench.peers.with_pyarrow import from_arrow, to_arrow
from gpuragged.bench.rows import Rows

ITEM = pl.element()


def _lists(x: Any) -> Any:
    require(not x.dtype.inner.is_nested(), "rows of vectors")
    return x.list


def _evaluated(expression: Any) -> Callable[[Any, Any], Any]:
    return lambda _, x: _lists(x).eval(expression)


def _softmax(item: Any) -> Any:
    weights = (item - item.max()).exp()
    return weights / weights.sum()


class Polars(Peer):
    def from_rows(self, rows: Rows) -> Any:
        return self.from_array(rows)

    def from_array(self, array: Any) -> Any:
        return pl.Series("x", to_arrow(array))

    def to_plain(self, result: Any) -> Any:
        return from_arrow(result.rechunk().to_arrow())

    softmax__eval = _evaluated(_softmax(ITEM))
    centre__eval = _evaluated(ITEM - ITEM.mean())
    zscore__eval = _evaluated((ITEM - ITEM.mean()) / (ITEM.std(ddof=0) + EPSILON))
    cumsum = _evaluated(ITEM.cum_sum())
    cummax = _evaluated(ITEM.cum_max())
    top_k__eval = _evaluated(ITEM.top_k(TOP).sort(descending=True))
    argsort = _evaluated(ITEM.arg_sort())
    shift = _evaluated(ITEM.shift(1, fill_value=0))
    tanh = _evaluated(ITEM.tanh())

    def sum(self, x: Any) -> Any:
        return _lists(x).sum()

    def max(self, x: Any) -> Any:
        return _lists(x).max()

    def min(self, x: Any) -> Any:
        return _lists(x).min()

    def mean(self, x: Any) -> Any:
        return _lists(x).mean()

    def variance(self, x: Any) -> Any:
        return _lists(x).var(ddof=0)

    def variance__agg(self, x: Any) -> Any:
        return _lists(x).agg(ITEM.var(ddof=0))

    def std(self, x: Any) -> Any:
        return _lists(x).std(ddof=0)

    def median(self, x: Any) -> Any:
        return _lists(x).median()

    def argmax(self, x: Any) -> Any:
        return _lists(x).arg_max()

    def softmax(self, x: Any) -> Any:
        weights = (x - _lists(x).max().fill_null(0)).list.eval(ITEM.exp())
        return weights / weights.list.sum()

    def centre(self, x: Any) -> Any:
        return x - _lists(x).mean().fill_null(0)

    def zscore(self, x: Any) -> Any:
        return self.centre(x) / (x.list.std(ddof=0).fill_null(0) + EPSILON)

    def broadcast(self, x: Any, per_row: Any) -> Any:
        _lists(x)
        return x * per_row

    def pad(self, x: Any, width: int) -> Any:
        taken = _lists(x).gather(list(range(width)), null_on_oob=True)
        return taken.explode().fill_null(0).reshape((len(x), width))

    to_tensor = pad

    def gather(self, x: Any, order: Any) -> Any:
        return x.gather(order)

    def slice(self, x: Any) -> Any:
        return x.list.slice(1)

    def head(self, x: Any, stop: int) -> Any:
        return x.list.head(stop)

    def reverse(self, x: Any) -> Any:
        return x.list.reverse()

    def mask(self, x: Any, cut: Any) -> Any:
        return x.list.filter((ITEM.arr.first() if x.dtype.inner.is_nested() else ITEM) > cut)

    def concat(self, x: Any, y: Any) -> Any:
        return x.list.concat(y)

    def tile(self, x: Any) -> Any:
        return x.list.concat(x)

    def append(self, x: Any, y: Any) -> Any:
        return pl.concat([x, y], rechunk=True)

    def sort(self, x: Any) -> Any:
        return _lists(x).sort()

    sort__eval = _evaluated(ITEM.sort())

    def top_k(self, x: Any) -> Any:
        return _lists(x).sort(descending=True).list.head(TOP)

    def top_k__sorted(self, x: Any) -> Any:
        return _lists(x).eval(ITEM.sort(descending=True)).list.head(TOP)

    def unique(self, x: Any) -> Any:
        return x.list.unique(maintain_order=True)

    def diff(self, x: Any) -> Any:
        return _lists(x).eval(ITEM.diff().fill_null(0))

    def add(self, x: Any, y: Any) -> Any:
        _lists(x)
        return x + y

    def scale(self, x: Any) -> Any:
        _lists(x)
        return x * pl.Series([3], dtype=x.dtype.inner)

    def range(self, lengths: Any) -> Any:
        return pl.int_ranges(0, lengths, eager=True)

    def group_by(self, values: Any, keys: Any) -> Any:
        return pl.DataFrame({"key": keys, "value": values}).group_by("key").agg("value").sort("key")["value"]

    def sessions(self, times: Any, users: Any) -> Any:
        log = pl.LazyFrame({"user": users, "time": times}).sort("user", "time")
        starts = (pl.col("time").diff() > SESSION_GAP) | (pl.col("user").diff() != 0)
        return log.select(starts.fill_null(True).cum_sum().rle().struct.field("len")).collect().to_series()

    def parse_ids(self, cells: Any) -> Any:
        return cells.str.split("|").cast(pl.List(pl.Int64))

    def text_length(self, cells: Any) -> Any:
        return cells.str.len_chars()


PEER = Polars
