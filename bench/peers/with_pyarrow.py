"""pyarrow's compute functions, and its grouped aggregates for what lists lack."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gpuragged.bench.inputs import CSV_BATCH
from gpuragged.bench.peers.base import Peer, require
from gpuragged.bench.rows import Rows, splits_of


def to_arrow(values: Any) -> Any:
    if isinstance(values, Rows):
        return pa.LargeListArray.from_arrays(values.splits, to_arrow(values.values))
    if values.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(
            to_arrow(values.reshape(-1, *values.shape[2:])), values.shape[1]
        )
    return pa.array(values.tolist() if values.dtype.kind == "T" else values)


def from_arrow(array: Any) -> Any:
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    if pa.types.is_fixed_size_list(array.type):
        items = from_arrow(array.flatten())
        return items.reshape(len(array), array.type.list_size, *items.shape[1:])
    if pa.types.is_nested(array.type):
        return Rows(from_arrow(array.flatten()), splits_of(array.value_lengths().fill_null(0).to_numpy()))
    return array.fill_null(pa.scalar(0).cast(array.type)).to_numpy(zero_copy_only=False)


def _flat(x: Any) -> Any:
    require(not pa.types.is_nested(x.type.value_type), "rows of vectors")
    return x


def _aggregated(x: Any, function: str) -> np.ndarray:
    table = pa.table({"row": pc.list_parent_indices(_flat(x)), "value": x.values})
    groups = table.group_by("row").aggregate([("value", function)])
    found = groups[f"value_{function}"].to_numpy()
    result = np.zeros(len(x), found.dtype)
    result[groups["row"].to_numpy()] = found
    return result


def _holding(x: Any, values: Any) -> Any:
    return pa.LargeListArray.from_arrays(x.offsets, values)


class PyArrow(Peer):
    def from_rows(self, rows: Rows) -> Any:
        return to_arrow(rows)

    def from_array(self, array: Any) -> Any:
        return to_arrow(array)

    def to_plain(self, result: Any) -> Any:
        return result if isinstance(result, np.ndarray) else from_arrow(result)

    def sum(self, x: Any) -> Any:
        return _aggregated(x, "sum")

    def max(self, x: Any) -> Any:
        return _aggregated(x, "max")

    def min(self, x: Any) -> Any:
        return _aggregated(x, "min")

    def mean(self, x: Any) -> Any:
        return _aggregated(x, "mean")

    def variance(self, x: Any) -> Any:
        return _aggregated(x, "variance")

    def broadcast(self, x: Any, per_row: Any) -> Any:
        return _holding(x, pc.multiply(_flat(x).values, per_row.take(pc.list_parent_indices(x))))

    def pad(self, x: Any, width: int) -> Any:
        items = pc.list_slice(_flat(x), 0, width, return_fixed_size_list=True).values
        return pa.FixedSizeListArray.from_arrays(items.fill_null(0), width)

    to_tensor = pad

    def gather(self, x: Any, order: Any) -> Any:
        return x.take(order)

    def slice(self, x: Any) -> Any:
        return pc.list_slice(x, 1)

    def head(self, x: Any, stop: int) -> Any:
        return pc.list_slice(x, 0, stop)

    def mask(self, x: Any, cut: Any) -> Any:
        keep = pc.greater(_flat(x).values, pa.scalar(cut, x.type.value_type))
        counts = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(keep.cast(pa.int64()))])
        return pa.LargeListArray.from_arrays(counts.take(x.offsets), x.values.filter(keep))

    def concat(self, x: Any, y: Any) -> Any:
        turns = np.arange(2 * len(x)).reshape(2, -1).T.ravel()
        values = pa.concat_arrays([x, y]).take(turns).values
        return pa.LargeListArray.from_arrays(pc.add(x.offsets, y.offsets), values)

    def append(self, x: Any, y: Any) -> Any:
        return pa.concat_arrays([x, y])

    def sort(self, x: Any) -> Any:
        table = pa.record_batch({"row": pc.list_parent_indices(_flat(x)), "value": x.values})
        return _holding(
            x, x.values.take(pc.sort_indices(table, [("row", "ascending"), ("value", "ascending")]))
        )

    def to_row_ids(self, x: Any) -> Any:
        return pc.list_parent_indices(x)

    def merge_dims(self, x: Any) -> Any:
        return pa.LargeListArray.from_arrays(x.values.offsets.take(x.offsets), x.values.values)

    def constant(self, lists: list[list[Any]]) -> Any:
        return pa.array(lists)

    def parse_ids(self, cells: Any) -> Any:
        return pc.split_pattern(cells, "|").cast(pa.list_(pa.int64()))

    def text_length(self, cells: Any) -> Any:
        return pc.utf8_length(cells)

    def csv_batches(self, path: Path) -> list[Any]:
        types = {"a": pa.int64(), "b": pa.int64(), "c": pa.float32(), "d": pa.float32()}
        table = csv.read_csv(
            path, csv.ReadOptions(column_names=list(types)), None, csv.ConvertOptions(column_types=types)
        )
        return [tuple(column.to_numpy() for column in batch.columns) for batch in table.to_batches(CSV_BATCH)]


PEER = PyArrow
