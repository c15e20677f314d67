"""Ragged ops composed from flat ones, as users of NumPy, CuPy and torch write them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from gpuragged.bench.inputs import EPSILON, TOP, VOCABULARY
from gpuragged.bench.peers.base import Peer, require
from gpuragged.bench.reference import leading
from gpuragged.bench.rows import Rows


@dataclass
class Jagged:
    """What such a user keeps beside the values."""

    values: Any
    splits: Any
    lengths: Any
    longest: int

    @property
    def starts(self) -> Any:
        return self.splits[:-1]

    def holding(self, values: Any) -> Jagged:
        return Jagged(values, self.splits, self.lengths, self.longest)


def per_item(vector: Any, values: Any) -> Any:
    """The vector, shaped to broadcast over any trailing axis."""
    return vector if values.ndim == 1 else vector[:, None]


class Composed(Peer):
    """The private methods up to `from_rows` are where the three libraries differ."""

    xp: Any

    def _arange(self, count: int) -> Any:
        return self.xp.arange(count)

    def _full(self, shape: tuple[int, ...], value: Any, like: Any) -> Any:
        return self.xp.full(shape, value, like.dtype) if value else self.xp.zeros(shape, like.dtype)

    def _cast(self, values: Any, dtype: Any) -> Any:
        return values.astype(dtype, copy=False)

    def _is_float(self, values: Any) -> bool:
        return values.dtype.kind == "f"

    def _repeat(self, values: Any, counts: Any, total: int) -> Any:
        return self.xp.repeat(values, counts, axis=0)

    def _take(self, values: Any, indices: Any) -> Any:
        return values.take(indices, axis=0)

    def _sorted(self, values: Any, axis: int) -> Any:
        return self.xp.sort(values, axis=axis)

    def _argsort(self, values: Any) -> Any:
        return self.xp.argsort(values, axis=0, kind="stable")

    def _reduce(self, how: str, x: Jagged) -> Any:
        """The "sum", "max" or "min" of each row."""
        raise NotImplementedError

    def from_rows(self, rows: Rows) -> Jagged:
        splits, lengths = self.from_array(rows.splits), self.from_array(rows.lengths)
        return Jagged(self.convert(rows.values), splits, lengths, int(lengths.max()))

    def to_plain(self, result: Any) -> Any:
        if isinstance(result, Jagged | Rows):
            return Rows(self.to_plain(result.values), self.to_plain(result.splits))
        return result

    def _limits(self, values: Any) -> Any:
        return (self.xp.finfo if self._is_float(values) else self.xp.iinfo)(values.dtype)

    def _spread(self, per_row: Any, x: Jagged) -> Any:
        return self._repeat(per_row, x.lengths, len(x.values))

    def _spans(self, starts: Any, lengths: Any) -> Rows:
        splits = self.from_lengths(lengths)
        total = int(splits[-1])
        indices = self._repeat(starts - splits[:-1], lengths, total)
        indices += self._arange(total)
        return Rows(indices, splits)

    def _runs(self, values: Any, starts: Any, lengths: Any) -> Rows:
        spans = self._spans(starts, lengths)
        return spans.holding(self._take(values, spans.values))

    def _padded(self, x: Jagged, width: int, fill: Any) -> Any:
        dense = self._full((len(x.lengths), width, *x.values.shape[1:]), fill, x.values)
        dense[self.sequence_mask(x.lengths, width)] = (self.head(x, width) if x.longest > width else x).values
        return dense

    def _allow_padding(self, x: Jagged) -> None:
        item_bytes = x.values.itemsize * math.prod(x.values.shape[1:])
        self.allow_padding(len(x.lengths), x.longest, len(x.values), item_bytes=item_bytes)

    def _order(self, x: Jagged) -> Any:
        """The flat indices that sort each row: by value, and then stably by row."""
        by_value = self._argsort(x.values)
        by_row = self._argsort(self.to_row_ids(x)[by_value])
        return self._along(by_value, by_row)

    def _along(self, values: Any, indices: Any) -> Any:
        return self.xp.take_along_axis(values, indices, 0)

    def _kept(self, x: Jagged, keep: Any) -> tuple[Any, Any]:
        """The indices of the kept items, and the splits of their rows."""
        return self.xp.where(keep)[0], self.from_lengths(keep, x.splits)[x.splits]

    def from_lengths(self, lengths: Any, like: Any = None) -> Any:
        splits = self._full((len(lengths) + 1,), 0, lengths if like is None else like)
        self.xp.cumsum(lengths, 0, out=splits[1:])
        return splits

    def from_row_ids(self, ids: Any, count: int) -> Any:
        return self.from_lengths(self.xp.bincount(ids, minlength=count))

    def from_row_ids__search(self, ids: Any, count: int) -> Any:
        return self.xp.searchsorted(ids, self._arange(count + 1))

    def to_row_ids(self, x: Jagged) -> Any:
        return self._spread(self._arange(len(x.lengths)), x)

    def merge_dims(self, x: Jagged) -> Rows:
        return Rows(x.values.values, self._take(x.values.splits, x.splits))

    def sum(self, x: Jagged) -> Any:
        return self._reduce("sum", x)

    def max(self, x: Jagged) -> Any:
        return self._reduce("max", x)

    def min(self, x: Jagged) -> Any:
        return self._reduce("min", x)

    def mean(self, x: Jagged) -> Any:
        return self.sum(x) / per_item(self._cast(x.lengths, x.values.dtype), x.values)

    def centre(self, x: Jagged) -> Jagged:
        return x.holding(x.values - self._spread(self.mean(x), x))

    def variance(self, x: Jagged) -> Any:
        centred = self.centre(x)
        centred.values *= centred.values
        return self.mean(centred)

    def std(self, x: Jagged) -> Any:
        return self.xp.sqrt(self.variance(x))

    def zscore(self, x: Jagged) -> Jagged:
        centred = self.centre(x)
        deviation = self.xp.sqrt(self.mean(x.holding(centred.values * centred.values)))
        centred.values /= self._spread(deviation + EPSILON, x)
        return centred

    def _weights(self, x: Jagged) -> tuple[Jagged, Any]:
        peaks = self.max(x)
        shifted = x.values - self._spread(peaks, x)
        return x.holding(self.xp.exp(shifted, out=shifted)), peaks

    def softmax(self, x: Jagged) -> Jagged:
        weights, _ = self._weights(x)
        weights.values /= self._spread(self.sum(weights), x)
        return weights

    def logsumexp(self, x: Jagged) -> Any:
        weights, peaks = self._weights(x)
        return self.xp.log(self.sum(weights)) + peaks

    def log_softmax(self, x: Jagged) -> Jagged:
        return x.holding(x.values - self._spread(self.logsumexp(x), x))

    def cumsum(self, x: Jagged) -> Jagged:
        # One running sum over all rows keeps its digits only in float64.
        wide = self.xp.float64 if self._is_float(x.values) else self.xp.int64
        running = self.xp.cumsum(x.values, 0, dtype=wide)
        before = self._take(running, (x.starts - 1).clip(0, None)) * per_item(x.starts > 0, x.values)
        running -= self._spread(before, x)
        return x.holding(self._cast(running, x.values.dtype))

    def broadcast(self, x: Jagged, per_row: Any) -> Jagged:
        return x.holding(x.values * self._spread(per_row, x))

    def sequence_mask(self, lengths: Any, width: int) -> Any:
        return self._arange(width) < lengths[:, None]

    def pad(self, x: Jagged, width: int) -> Any:
        return self._padded(x, width, 0)

    def pad__take(self, x: Jagged, width: int) -> Any:
        places = (x.starts[:, None] + self._arange(width)).clip(0, len(x.values) - 1)
        dense = self._take(x.values, places.reshape(-1)).reshape(*places.shape, *x.values.shape[1:])
        dense[self._arange(width) >= x.lengths[:, None]] = 0
        return dense

    to_tensor, to_tensor__take = pad, pad__take

    def from_tensor(self, dense: Any, lengths: Any) -> Rows:
        return Rows(dense[self.sequence_mask(lengths, dense.shape[1])], self.from_lengths(lengths))

    def gather(self, x: Jagged, order: Any) -> Rows:
        return self._runs(x.values, self._take(x.starts, order), self._take(x.lengths, order))

    def slice(self, x: Jagged) -> Rows:
        return self._runs(x.values, x.starts + 1, (x.lengths - 1).clip(0, None))

    def slice__mask(self, x: Jagged) -> Rows:
        keep = self._full((len(x.values) + 1,), True, x.splits[:0] > 0)
        keep[x.starts] = False
        return Rows(x.values[keep[:-1]], self.from_lengths((x.lengths - 1).clip(0, None)))

    def head(self, x: Jagged, stop: int) -> Rows:
        return self._runs(x.values, x.starts, x.lengths.clip(0, stop))

    def mask(self, x: Jagged, cut: Any) -> Rows:
        indices, splits = self._kept(x, leading(x.values) > cut)
        return Rows(self._take(x.values, indices), splits)

    def mask__search(self, x: Jagged, cut: Any) -> Rows:
        indices = self.xp.where(leading(x.values) > cut)[0]
        return Rows(self._take(x.values, indices), self.xp.searchsorted(indices, x.splits))

    def mask_records(self, fields: dict[str, Jagged], cut: Any) -> tuple[Rows, ...]:
        indices, splits = self._kept(fields["f0"], fields["f0"].values > cut)
        return tuple(Rows(self._take(field.values, indices), splits) for field in fields.values())

    def concat(self, x: Jagged, y: Jagged) -> Rows:
        out = self._full((len(x.values) + len(y.values), *x.values.shape[1:]), 0, x.values)
        out[self._spread(y.starts, x) + self._arange(len(x.values))] = x.values
        out[self._spread(x.splits[1:], y) + self._arange(len(y.values))] = y.values
        return Rows(out, x.splits + y.splits)

    def concat__mask(self, x: Jagged, y: Jagged) -> Rows:
        out = self._full((len(x.values) + len(y.values), *x.values.shape[1:]), 0, x.values)
        lengths = self.xp.stack([x.lengths, y.lengths], 1).reshape(-1)
        first = self._repeat((self._arange(len(lengths)) & 1) == 0, lengths, len(out))
        out[first], out[~first] = x.values, y.values
        return Rows(out, x.splits + y.splits)

    def tile(self, x: Jagged) -> Rows:
        return self.concat__mask(x, x)

    def append(self, x: Jagged, y: Jagged) -> Rows:
        join = self.xp.concatenate
        return Rows(join([x.values, y.values]), join([x.starts, y.splits + len(x.values)]))

    def reverse(self, x: Jagged) -> Jagged:
        mirrored = self._spread(x.starts + x.splits[1:] - 1, x) - self._arange(len(x.values))
        return x.holding(self._take(x.values, mirrored))

    def local_index(self, x: Jagged) -> Jagged:
        return x.holding(self._arange(len(x.values)) - self._spread(x.starts, x))

    def range(self, lengths: Any) -> Rows:
        return self._spans(0, lengths)

    def shift(self, x: Jagged) -> Jagged:
        out = self._full((len(x.values) + 1, *x.values.shape[1:]), 0, x.values)
        out[1:] = x.values
        out[x.starts] = 0
        return x.holding(out[:-1])

    def diff(self, x: Jagged) -> Jagged:
        out = self._full((len(x.values) + 1, *x.values.shape[1:]), 0, x.values)
        self.xp.subtract(x.values[1:], x.values[:-1], out=out[1:-1])
        out[x.starts] = 0
        return x.holding(out[:-1])

    def _packs(self, x: Jagged) -> bool:
        return x.values.ndim == 1 and x.values.dtype in (self.xp.float32, self.xp.uint8)

    def sort(self, x: Jagged) -> Jagged:
        if not self._packs(x):
            return x.holding(self._along(x.values, self._order(x)))
        # One flat sort, with the row's number above the value's bits in each key.
        xp, keys = self.xp, self.to_row_ids(x) << 32
        if not self._is_float(x.values):
            return x.holding(self._cast(self._sorted(keys + x.values, 0), x.values.dtype))
        bits = x.values.view(xp.int32)
        keys += bits ^ ((bits >> 31) & 0x7FFFFFFF)
        bits = self._cast(self._sorted(keys, 0), xp.int32)
        return x.holding((bits ^ ((bits >> 31) & 0x7FFFFFFF)).view(xp.float32))

    def sort__padded(self, x: Jagged) -> Jagged:
        self._allow_padding(x)
        dense = self._sorted(self._padded(x, x.longest, self._limits(x.values).max), 1)
        return x.holding(dense[self.sequence_mask(x.lengths, x.longest)])

    def argsort(self, x: Jagged) -> Jagged:
        return x.holding(self._order(x) - per_item(self._spread(x.starts, x), x.values))

    def top_k(self, x: Jagged) -> Rows:
        spans = self._spans(-(x.splits[1:] - 1), x.lengths.clip(0, TOP))
        return spans.holding(self._take(self.sort(x).values, -spans.values))

    def median(self, x: Jagged) -> Any:
        ascending, last = self.sort(x).values, len(x.values) - 1
        low, high = ((x.starts + (x.lengths - odd) // 2).clip(0, last) for odd in (1, 0))
        return (self._take(ascending, low) + self._take(ascending, high)) / 2

    def group_by(self, values: Any, keys: Any) -> Rows:
        counts = self.xp.bincount(keys)
        return Rows(self._take(values, self._argsort(keys)), self.from_lengths(counts[counts > 0]))

    def bincount(self, ids: Jagged) -> Any:
        return self.xp.bincount(ids.values, minlength=VOCABULARY)

    def sum_axis0(self, x: Jagged) -> Any:
        return self.segment_sum(x.values, self.local_index(x).values, x.longest)

    def segment_sum(self, values: Any, keys: Any, count: int) -> Any:
        sums = self._full((count, *values.shape[1:]), 0, values)
        self.xp.add.at(sums, keys, values)
        return sums

    def embedding_bag(self, ids: Jagged, table: Any) -> Any:
        self.allow_padding(len(ids.values), 1, len(ids.values), item_bytes=table[0].nbytes // 2)
        return self.sum(ids.holding(self._take(table, ids.values)))

    def edge_softmax(self, ids: Jagged, scores: Any) -> Jagged:
        score = self._take(scores, ids.values)
        return self.softmax(ids.holding(self.xp.maximum(score, 0.2 * score)))

    def any(self, x: Jagged, cut: Any) -> Any:
        return (self.max(x) > cut) & per_item(x.lengths > 0, x.values)

    def add(self, x: Jagged, y: Jagged) -> Jagged:
        return x.holding(x.values + y.values)

    def scale(self, x: Jagged) -> Jagged:
        return x.holding(x.values * 3)

    def tanh(self, x: Jagged) -> Jagged:
        return x.holding(self.xp.tanh(x.values))

    def where(self, x: Jagged, cut: Any) -> Jagged:
        return x.holding(self.xp.where(x.values > cut, x.values, 0))

    def argmax(self, x: Jagged) -> Any:
        require(x.values.ndim == 1, "rows of vectors")
        hits = self.xp.where(x.values == self._spread(self.max(x), x))[0]
        return self._take(hits, self.xp.searchsorted(hits, x.starts).clip(0, len(hits) - 1)) - x.starts
