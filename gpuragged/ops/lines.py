"""Any axis of a tensor as the rows of flat values, which is what the sort primitive takes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpuragged.arrays import as_axis, as_words, contiguous
from gpuragged.backend import Array, Runs
from gpuragged.dispatch import backend_of
from gpuragged.dtypes import infinity_bits, is_float
from gpuragged.ops.items import move_items
from gpuragged.ops.operands import numeric_levels, refuse_traced
from gpuragged.partition import RowPartition, uniform_partition
from gpuragged.rows import lookup
from gpuragged.rows.apply import Indexed, Items, Shared, apply, apply_flat
from gpuragged.rows.nodes import INT64, POSITION, START
from gpuragged.rows.trace import Table
from gpuragged.rows.traced import Traced
from gpuragged.rows.ufuncs import where
from gpuragged.tensor import nest


def sort_lines(
    values: Array,
    rows: RowPartition,
    descending: bool = False,
    target: RowPartition | None = None,
    keys: bool = True,
    indices: bool = True,
) -> tuple[Array, Array]:
    """The back end's `sort_rows`. Returns the sorted values and their positions, or None if not wanted."""
    backend, target = rows.backend, rows if target is None else target
    results = (
        backend.empty((target.total,), values.dtype) if keys else None,
        backend.empty((target.total,), INT64) if indices else None,
    )
    backend.sort_rows(values, rows, descending, target, *results)
    return results


def order_key(x: Traced) -> Traced:
    """Integers that compare as `x` sorts. A GPU's float comparisons would take subnormals for zero."""
    if not is_float(x.dtype):
        return x
    signed = np.dtype(f"i{x.dtype.itemsize}")
    bits, infinity = x.view(signed), infinity_bits(x.dtype)
    highest = bits.like(np.iinfo(signed).max)
    magnitude = bits & highest
    return where(magnitude > bits.like(infinity), highest, where(bits < bits.like(0), -magnitude, bits))


def column_numbers(rows: RowPartition, inner: tuple[int, ...]) -> Shared:
    with rows.backend.active():
        return Shared(rows.backend.xp.arange(math.prod(inner)).reshape(inner))


class Lines:
    """A tensor along one axis: each column of each of `rows` is a line, and `values` holds the lines.

    Results have one run for each line. `rebuilt` and `reduced` give them the tensor's other axes back.
    """

    def __init__(self, x: Any, axis: Any, operation: str) -> None:
        refuse_traced(operation, x)
        partitions, values = numeric_levels(x)
        rank = len(partitions)
        axis = as_axis((rank or -1) if axis is None else axis, rank + values.ndim)
        if axis < rank:
            raise ValueError(
                f"gr.{operation} cannot work along axis {axis}, whose items are ragged: "
                f"the axes from {rank} on hold numbers"
            )
        self.leading: tuple[int, ...] | None = None  # the dense axes before a dense `axis`
        self.inner = values.shape[axis - rank + 1 :]
        if rank and axis == rank:
            self.outer, self.rows = partitions[:-1], partitions[-1]
        else:
            self.outer, self.leading = partitions, values.shape[: axis - rank]
            self.rows = uniform_partition(
                backend_of(values), math.prod(self.leading), values.shape[axis - rank]
            )
        self.width = math.prod(self.inner)
        self.lines, self.values = self.lines_of(self.rows), values.reshape(-1)
        if self.width > 1:
            columns = column_numbers(self.rows, (self.width,))
            starts = apply(_first_items, self.rows, columns, self.width).reshape(-1)
            self.values = move_items([Runs(self.values, starts, step=self.width)], self.lines)

    def lines_of(self, rows: RowPartition) -> RowPartition:
        """Each row, once for each column."""
        if self.width == 1:
            return rows
        count = rows.count * self.width
        if rows.uniform is not None or not count:
            return uniform_partition(rows.backend, count, rows.uniform or 0)
        columns = column_numbers(rows, (self.width,))
        splits = apply_flat(_line_starts, Items(rows.splits), Indexed(rows.splits), columns, self.width)
        total = rows.total * self.width
        return RowPartition(rows.backend, count, total, splits.reshape(-1)[: count + 1], rows._longest)

    def rebuilt(self, results: Array, rows: RowPartition) -> Any:
        """From results under `lines_of(rows)`."""
        if self.width > 1:
            columns = column_numbers(rows, (self.width,))
            words = Indexed(as_words(results).reshape(-1))
            results = apply(_from_lines, rows, words, columns, self.width).view(results.dtype)
        if self.leading is None:
            return nest(results.reshape((rows.total, *self.inner)), (*self.outer, rows))
        return nest(results.reshape((*self.leading, rows.uniform, *self.inner)), self.outer)

    def reduced(self, results: Array) -> Any:
        """From results of shape [lines, *own]. Those own axes take the place of the one that is gone."""
        own, leading = results.shape[1:], (self.rows.count,) if self.leading is None else self.leading
        results = results.reshape((self.rows.count, self.width, math.prod(own))).transpose(0, 2, 1)
        return nest(contiguous(results).reshape((*leading, *own, *self.inner)), self.outer)


def _first_items(column: Traced, width: int) -> Traced:
    return column.plain(START) * width + column


def _line_starts(start: Traced, splits: Table, column: Traced, width: int) -> Traced:
    length = lookup.load(splits, start.plain(POSITION) + start.like(1)) - start
    return start[:, None] * width + length[:, None] * column


def _from_lines(results: Table, column: Traced, width: int) -> Traced:
    line_start = column.plain(START) * width + column.length * column
    return lookup.load(results, column.plain(POSITION)[:, None] + line_start)
