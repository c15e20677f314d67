"""Awkward Array, on either device. Its lazy views are packed, so that the values really move."""

from __future__ import annotations

from typing import Any

import awkward as ak
import numpy as np

from gpuragged.bench import reference
from gpuragged.bench.inputs import EPSILON, SESSION_GAP, TOP
from gpuragged.bench.peers.base import Peer, require
from gpuragged.bench.rows import Rows
from gpuragged.dispatch import is_array


def _layout(values: Any) -> Any:
    if isinstance(values, Rows):
        return ak.contents.ListOffsetArray(ak.index.Index64(values.splits), _layout(values.values))
    return ak.to_layout(values, regulararray=True)


class Awkward(Peer):
    def methods(self, case: str) -> dict[str, Any]:
        on_host = case in ("constant", "parse_ids", "text_length", "sessions", "group_by")
        return {} if on_host and self.device != "cpu" else super().methods(case)

    def from_rows(self, rows: Rows) -> Any:
        return ak.Array(_layout(rows))

    def from_fields(self, fields: dict[str, Any]) -> Any:
        return ak.zip(fields)

    def from_array(self, array: Any) -> Any:
        return ak.Array(array.tolist()) if array.dtype.kind == "T" else array

    def to_plain(self, result: Any) -> Any:
        if is_array(result):
            return result
        if result.fields:
            return self.plain(ak.unzip(result))
        dense = ak.to_numpy if self.device == "cpu" else ak.to_cupy
        layout = ak.to_packed(result).layout
        if not isinstance(layout, ak.contents.ListOffsetArray):
            return np.ma.filled(dense(result), 0) if self.device == "cpu" else dense(result)
        return Rows(self.to_plain(ak.Array(layout.content)), layout.offsets.data)

    def _flat(self, x: Any) -> Any:
        """Along axis 1 of rows of vectors, Awkward treats the vectors as ragged too."""
        require(x.ndim == 2, "rows of vectors")
        return x

    def _reduced(self, result: Any, x: Any) -> Any:
        if x.ndim == 2:
            return result
        return ak.fill_none(ak.pad_none(result, x.layout.content.size, axis=1, clip=True), 0)

    def sum(self, x: Any) -> Any:
        return self._reduced(ak.sum(x, axis=1), x)

    def max(self, x: Any) -> Any:
        return self._reduced(ak.max(x, axis=1, mask_identity=False), x)

    def min(self, x: Any) -> Any:
        return self._reduced(ak.min(x, axis=1, mask_identity=False), x)

    def mean(self, x: Any) -> Any:
        return self._reduced(ak.mean(x, axis=1), x)

    def variance(self, x: Any) -> Any:
        return ak.var(self._flat(x), axis=1)

    def std(self, x: Any) -> Any:
        return ak.std(self._flat(x), axis=1)

    def argmax(self, x: Any) -> Any:
        return ak.argmax(self._flat(x), axis=1, mask_identity=False)

    def any(self, x: Any, cut: Any) -> Any:
        return ak.any(self._flat(x) > cut, axis=1)

    def sum_axis0(self, x: Any) -> Any:
        return ak.sum(self._flat(x), axis=0)

    def softmax(self, x: Any) -> Any:
        weights = np.exp(self._flat(x) - ak.max(x, axis=1, mask_identity=False))
        return weights / ak.sum(weights, axis=1)

    def centre(self, x: Any) -> Any:
        return self._flat(x) - ak.values_astype(ak.mean(x, axis=1), x.layout.content.dtype)

    def zscore(self, x: Any) -> Any:
        centred = self.centre(x)
        deviation = np.sqrt(ak.mean(centred * centred, axis=1)) + EPSILON
        return centred / ak.values_astype(deviation, x.layout.content.dtype)

    def broadcast(self, x: Any, per_row: Any) -> Any:
        return x * per_row[:, None]

    def pad(self, x: Any, width: int) -> Any:
        zero = self._flat(x).layout.content.dtype.type(0)
        return ak.to_packed(ak.fill_none(ak.pad_none(x, width, clip=True), zero))

    to_tensor = pad

    def gather(self, x: Any, order: Any) -> Any:
        return ak.to_packed(x[order])

    def slice(self, x: Any) -> Any:
        return ak.to_packed(x[:, 1:])

    def head(self, x: Any, stop: int) -> Any:
        return ak.to_packed(x[:, :stop])

    def reverse(self, x: Any) -> Any:
        return ak.to_packed(x[:, ::-1])

    def mask(self, x: Any, cut: Any) -> Any:
        return ak.to_packed(x[(x if x.ndim == 2 else x[:, :, 0]) > cut])

    def mask_records(self, records: Any, cut: Any) -> Any:
        return ak.to_packed(records[records["f0"] > cut])

    def concat(self, x: Any, y: Any) -> Any:
        return ak.to_packed(ak.concatenate([x, y], axis=1))

    def tile(self, x: Any) -> Any:
        return self.concat(x, x)

    def append(self, x: Any, y: Any) -> Any:
        return ak.to_packed(ak.concatenate([x, y]))

    def sort(self, x: Any) -> Any:
        return ak.sort(self._flat(x), axis=1, stable=False)

    def argsort(self, x: Any) -> Any:
        return ak.argsort(self._flat(x), axis=1)

    def top_k(self, x: Any) -> Any:
        return ak.to_packed(ak.sort(self._flat(x), axis=1, ascending=False, stable=False)[:, :TOP])

    def merge_dims(self, x: Any) -> Any:
        return ak.flatten(x, axis=2)

    def local_index(self, x: Any) -> Any:
        return ak.local_index(x, axis=1)

    def add(self, x: Any, y: Any) -> Any:
        return x + y

    def scale(self, x: Any) -> Any:
        return x * 3

    def tanh(self, x: Any) -> Any:
        return np.tanh(x)

    def where(self, x: Any, cut: Any) -> Any:
        return ak.where(x > cut, x, 0)

    def constant(self, lists: list[list[Any]]) -> Any:
        return ak.from_iter(lists)

    def combinations(self, x: Any) -> Any:
        return ak.to_packed(ak.combinations(x, 2))

    def cartesian(self, x: Any) -> Any:
        return ak.to_packed(ak.cartesian([x, x]))

    def group_by(self, values: Any, keys: Any) -> Any:
        order = np.argsort(keys, stable=True)
        return ak.unflatten(values[order], ak.run_lengths(keys[order]))

    def sessions(self, times: Any, users: Any) -> Any:
        order = np.lexsort([times, users])
        starts = (np.diff(times[order], prepend=0) > SESSION_GAP) | (np.diff(users[order], prepend=-1) != 0)
        return ak.run_lengths(np.cumsum(starts))

    def dimuon(self, muons: Any) -> Any:
        a, b = ak.unzip(ak.combinations(muons[reference.is_good(muons)], 2))
        return ak.to_packed(reference.mass(a, b)[a["charge"] != b["charge"]])

    def parse_ids(self, cells: Any) -> Any:
        return ak.strings_astype(ak.str.split_pattern(cells, "|"), np.int64)

    def text_length(self, cells: Any) -> Any:
        return ak.str.length(cells)


PEER = Awkward
