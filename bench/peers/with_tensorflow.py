"""TensorFlow's ragged tensors, eagerly, and its segment ops where those are quicker."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.data.experimental.ops.map_defun import map_defun

from gpuragged.bench.inputs import CSV_BATCH, EPSILON, TOP, VOCABULARY
from gpuragged.bench.peers.base import Peer, require
from gpuragged.bench.reference import leading
from gpuragged.bench.rows import Rows


def _row_ids(x: Any) -> Any:
    """In linear time. `value_rowids` builds a mask of every row padded to the longest."""
    size = tf.shape(x.values, tf.int64)[0]
    return tf.cumsum(
        tf.math.unsorted_segment_sum(tf.ones_like(x.row_splits[1:]), x.row_splits[1:], size + 1)
    )[:-1]


def _segments(op: Any, x: Any) -> Any:
    """The sorted segment ops stop at the last row that has values."""
    result = op(x.values, _row_ids(x))
    return tf.pad(result, [[0, x.nrows() - len(result)]] + [[0, 0]] * (result.shape.rank - 1))


def _centred(x: Any) -> tuple[Any, Any]:
    ids = _row_ids(x)
    return x.values - tf.gather(tf.math.segment_mean(x.values, ids), ids), ids


@tf.function
def _energies(slices: Any) -> Any:
    spec = tf.TensorSpec(slices.shape[1:], slices.dtype)
    energy = tf.function(lambda item: [tf.reduce_sum(item * item)], input_signature=[spec])
    return map_defun(energy, [slices], [slices.dtype], [()])[0]


class TensorFlow(Peer):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        if tf.config.get_visible_devices("GPU"):
            tf.config.set_visible_devices([], "GPU")

    def from_rows(self, rows: Rows) -> Any:
        x = tf.RaggedTensor.from_row_splits(self.convert(rows.values), rows.splits, validate=False)
        x.sizes = len(rows), int(rows.lengths.max()), int(rows.splits[-1])
        return x

    def from_array(self, array: Any) -> Any:
        return tf.constant(array.tolist() if array.dtype.kind == "T" else array)

    def to_plain(self, result: Any) -> Any:
        if isinstance(result, tf.RaggedTensor):
            return Rows(result.values.numpy(), result.row_splits.numpy())
        return result.numpy()

    def _even(self, x: Any) -> Any:
        """For the ops that call `value_rowids`."""
        self.allow_padding(*x.sizes, item_bytes=9)
        return x

    def _padded(self, x: Any, fill: Any) -> Any:
        require(x.shape.rank == 2, "rows of vectors")
        self.allow_padding(*x.sizes, item_bytes=x.dtype.size)
        return x.to_tensor(fill)

    def sum(self, x: Any) -> Any:
        return tf.reduce_sum(self._even(x), axis=1)

    def sum__segments(self, x: Any) -> Any:
        return _segments(tf.math.segment_sum, x)

    def max(self, x: Any) -> Any:
        return tf.reduce_max(self._even(x), axis=1)

    def max__segments(self, x: Any) -> Any:
        return _segments(tf.math.segment_max, x)

    def min(self, x: Any) -> Any:
        return tf.reduce_min(self._even(x), axis=1)

    def min__segments(self, x: Any) -> Any:
        return _segments(tf.math.segment_min, x)

    def mean(self, x: Any) -> Any:
        return tf.reduce_mean(self._even(x), axis=1)

    def mean__segments(self, x: Any) -> Any:
        return _segments(tf.math.segment_mean, x)

    def variance(self, x: Any) -> Any:
        return tf.math.reduce_variance(self._even(x), axis=1)

    def variance__segments(self, x: Any) -> Any:
        centred, ids = _centred(x)
        return tf.math.unsorted_segment_mean(tf.square(centred), ids, x.nrows())

    def std(self, x: Any) -> Any:
        return tf.math.reduce_std(self._even(x), axis=1)

    def softmax(self, x: Any) -> Any:
        ids = _row_ids(x)
        weights = tf.exp(x.values - tf.gather(tf.math.segment_max(x.values, ids), ids))
        return x.with_values(weights / tf.gather(tf.math.segment_sum(weights, ids), ids))

    def centre(self, x: Any) -> Any:
        return x.with_values(_centred(x)[0])

    def zscore(self, x: Any) -> Any:
        centred, ids = _centred(x)
        deviation = tf.sqrt(tf.math.segment_mean(tf.square(centred), ids))
        return x.with_values(centred / tf.gather(deviation + EPSILON, ids))

    def cumsum(self, x: Any) -> Any:
        return tf.cumsum(self._even(x), axis=1)

    def cumsum__flat(self, x: Any) -> Any:
        wide = tf.cast(x.values, tf.float64 if x.dtype.is_floating else x.dtype)
        running = tf.cumsum(wide)
        before = tf.gather(running - wide, tf.gather(x.row_splits, _row_ids(x)))
        return x.with_values(tf.cast(running - before, x.dtype))

    def broadcast(self, x: Any, per_row: Any) -> Any:
        return x.with_values(x.values * tf.gather(per_row, _row_ids(x)))

    def pad(self, x: Any, width: int) -> Any:
        return x.to_tensor(shape=[None, width, *x.shape[2:]])

    to_tensor = pad

    def from_tensor(self, dense: Any, lengths: Any) -> Any:
        return tf.RaggedTensor.from_tensor(dense, lengths)

    def gather(self, x: Any, order: Any) -> Any:
        return tf.gather(x, order)

    def slice(self, x: Any) -> Any:
        return x[:, 1:]

    def head(self, x: Any, stop: int) -> Any:
        return x[:, :stop]

    def mask(self, x: Any, cut: Any) -> Any:
        return tf.ragged.boolean_mask(self._even(x), x.with_values(leading(x.values) > cut))

    def mask__flat(self, x: Any, cut: Any) -> Any:
        kept = tf.where(leading(x.values) > cut)[:, 0]
        splits = tf.searchsorted(kept, x.row_splits, out_type=tf.int64)
        return tf.RaggedTensor.from_row_splits(tf.gather(x.values, kept), splits, validate=False)

    def concat(self, x: Any, y: Any) -> Any:
        return tf.concat([x, y], axis=1)

    def append(self, x: Any, y: Any) -> Any:
        return tf.concat([x, y], axis=0)

    def sort(self, x: Any) -> Any:
        return tf.RaggedTensor.from_tensor(tf.sort(self._padded(x, x.dtype.max)), x.row_lengths())

    def top_k(self, x: Any) -> Any:
        dense = self._padded(x, x.dtype.min)
        best = tf.math.top_k(dense, np.minimum(TOP, dense.shape[1])).values
        return tf.RaggedTensor.from_tensor(best, tf.minimum(x.row_lengths(), TOP))

    def merge_dims(self, x: Any) -> Any:
        return x.merge_dims(1, 2)

    def to_row_ids(self, x: Any) -> Any:
        return _row_ids(x)

    def from_row_ids(self, ids: Any, count: int) -> Any:
        return tf.ragged.segment_ids_to_row_splits(ids, count)

    def from_lengths(self, lengths: Any) -> Any:
        return tf.experimental.RowPartition.from_row_lengths(lengths, validate=False).row_splits()

    def any(self, x: Any, cut: Any) -> Any:
        return tf.reduce_any(self._even(x) > cut, axis=1)

    def sum_axis0(self, x: Any) -> Any:
        return tf.reduce_sum(self._even(x), axis=0)

    def segment_sum(self, values: Any, keys: Any, count: int) -> Any:
        return tf.math.unsorted_segment_sum(values, keys, count)

    def bincount(self, ids: Any) -> Any:
        return tf.math.bincount(ids, minlength=VOCABULARY)

    def embedding_bag(self, ids: Any, table: Any) -> Any:
        return tf.sparse.segment_sum(table, ids.values, _row_ids(ids), num_segments=ids.nrows())

    def add(self, x: Any, y: Any) -> Any:
        return x.with_values(x.values + y.values)

    def scale(self, x: Any) -> Any:
        return x * 3

    def tanh(self, x: Any) -> Any:
        return tf.tanh(x)

    def where(self, x: Any, cut: Any) -> Any:
        return x.with_values(tf.where(x.values > cut, x.values, tf.zeros((), x.dtype)))

    def reverse(self, x: Any) -> Any:
        return tf.reverse(x, [1])

    def tile(self, x: Any) -> Any:
        return tf.tile(x, [1, 2, 1][: x.shape.rank])

    def range(self, lengths: Any) -> Any:
        return tf.ragged.range(lengths)

    def local_index(self, x: Any) -> Any:
        return tf.ragged.range(x.row_lengths())

    def sequence_mask(self, lengths: Any, width: int) -> Any:
        return tf.sequence_mask(lengths, width)

    def constant(self, lists: list[list[Any]]) -> Any:
        return tf.ragged.constant(lists)

    def map_defun(self, slices: Any) -> Any:
        return _energies(slices)

    def batch_squash(self, x: Any) -> Any:
        return x.with_values(x.merge_dims(0, 1))

    def edge_softmax(self, ids: Any, scores: Any) -> Any:
        return self.softmax(ids.with_values(tf.nn.leaky_relu(tf.gather(scores, ids.values), 0.2)))

    def parse_ids(self, cells: Any) -> Any:
        return tf.strings.to_number(tf.strings.split(cells, "|"), tf.int64)

    def text_length(self, cells: Any) -> Any:
        return tf.strings.length(cells, unit="UTF8_CHAR")

    def csv_batches(self, path: Path) -> list[Any]:
        dtypes = [tf.int64, tf.int64, tf.float32, tf.float32]
        return list(tf.data.experimental.CsvDataset(str(path), dtypes).batch(CSV_BATCH))


PEER = TensorFlow
