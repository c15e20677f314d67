"""Sorting within rows, and what is read off sorted rows.

Every sort is stable and puts NaN last, in either direction; -0.0 and 0.0 tie. With no `axis`, a ragged tensor
is sorted along its innermost ragged axis, each column by itself, and a dense array along its last axis.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gpuragged.arrays import as_array, as_int, one_of
from gpuragged.backend import Array
from gpuragged.composite import as_tensor, to_device
from gpuragged.dispatch import common_device
from gpuragged.dtypes import is_float, mean_dtype, promote
from gpuragged.ops.levels import Partitions, composed, merge_levels, with_ragged_rank
from gpuragged.ops.lines import Lines, column_numbers, order_key, sort_lines
from gpuragged.ops.operands import numeric_levels, refuse_traced
from gpuragged.ops.ranking import as_numbers
from gpuragged.partition import RowPartition, one_row, partition_from_lengths, uniform_partition
from gpuragged.rows import lookup
from gpuragged.rows.apply import Indexed, Items, PerRow, Shared, apply, apply_flat
from gpuragged.rows.nodes import FLOAT64, INT64, START
from gpuragged.rows.trace import Table
from gpuragged.rows.traced import Traced
from gpuragged.rows.ufuncs import where
from gpuragged.tensor import levels, nest

_STEPS_AT_ONCE = 4  # a search takes a multiple of this many steps, so that few kernels serve all lengths


def sort(x: Any, axis: int | None = None, descending: bool = False) -> Any:
    """Sorts each row. NaN comes last, also when `descending`. Strings sort by code point.

    >>> gr.sort(gr.constant([[3, 1, 2], [], [5, 4]]))
    <RaggedTensor [[1, 2, 3], [], [4, 5]] int64>
    """
    numbers, restored = as_numbers(x, "sort")
    along = Lines(numbers, axis, "sort")
    keys, _ = sort_lines(along.values, along.lines, bool(descending), indices=False)
    return restored(along.rebuilt(keys, along.rows))


def argsort(x: Any, axis: int | None = None, descending: bool = False) -> Any:
    """The positions within each row that sort it. Equal values keep their order, also when `descending`.

    >>> gr.argsort(gr.constant([[1, 7, 7], [5, 4]]), descending=True)
    <RaggedTensor [[1, 2, 0], [0, 1]] int64>
    """
    along = Lines(as_numbers(x, "argsort")[0], axis, "argsort")
    _, indices = sort_lines(along.values, along.lines, bool(descending), keys=False)
    return along.rebuilt(indices, along.rows)


class TopK(NamedTuple):
    values: Any
    indices: Any


def top_k(x: Any, k: int = 1, axis: int | None = None, largest: bool = True) -> TopK:
    """The `k` largest values of each row, or the smallest, in order, and their positions within it.

    A shorter row gives all that it has. Of equal values the first wins, and any number wins over NaN.

    >>> values, indices = gr.top_k(gr.constant([[1, 9, 4], [], [7]]), 2)
    >>> values, indices
    (<RaggedTensor [[9, 4], [], [7]] int64>, <RaggedTensor [[1, 2], [], [0]] int64>)
    """
    numbers, restored = as_numbers(x, "top_k")
    along = Lines(numbers, axis, "top_k")
    kept = _at_most(along.rows, as_int(k, "k", 0))
    target = along.lines if kept is along.rows else along.lines_of(kept)
    keys, indices = sort_lines(along.values, along.lines, bool(largest), target)
    return TopK(restored(along.rebuilt(keys, kept)), along.rebuilt(indices, kept))


def _at_most(rows: RowPartition, k: int) -> RowPartition:
    if k >= (rows.total if rows._longest is None else rows._longest):
        return rows
    if rows.uniform is not None:
        return uniform_partition(rows.backend, rows.count, k, rows.dtype)
    lengths = apply_flat(_cut_lengths, Items(rows.splits[:-1]), Items(rows.splits[1:]), k)
    return partition_from_lengths(lengths, rows.dtype)


def _cut_lengths(start: Traced, stop: Traced, k: int) -> Traced:
    return np.minimum(stop - start, k)


def median(x: Any, axis: int | None = None) -> Any:
    """The middle value of each row, or the mean of the two. NaN for a row that is empty or holds NaN.

    >>> gr.median(gr.constant([[9, 1, 2], [], [4, 5]]))
    array([2. , nan, 4.5])
    """
    return _quantiles(Lines(x, axis, "median"), np.array(0.5))


def quantile(x: Any, q: Any, axis: int | None = None) -> Any:
    """The value a fraction `q` of the way along each sorted row, interpolated as NumPy does by default.

    NaN for a row that is empty or holds NaN. For several fractions, their axis takes the place of `axis`.

    >>> gr.quantile(gr.constant([[4, 0, 8], [1]]), [0.25, 1])
    array([[2., 8.],
           [1., 1.]])
    """
    refuse_traced("quantile", q)
    fractions = as_array(to_device(q, "cpu"), dtype=FLOAT64, name="q")
    if (outside := fractions[~((fractions >= 0) & (fractions <= 1))]).size:
        raise ValueError(f"q must be between 0 and 1, not {outside[0]}")
    return _quantiles(Lines(x, axis, "quantile"), fractions)


def _quantiles(along: Lines, fractions: np.ndarray) -> Any:
    keys, _ = sort_lines(along.values, along.lines, indices=False)
    fraction = Shared(to_device(fractions, along.lines.device))
    return along.reduced(apply(_interpolate, along.lines, Indexed(keys), fraction))


def _interpolate(keys: Table, fraction: Traced) -> Traced:
    def item(position: Traced) -> Traced:
        return lookup.load(keys, fraction.plain(START) + position.astype(INT64)).astype(FLOAT64)

    last = fraction.length - fraction.like(1, INT64)
    place = fraction * last
    low, high, weight = item(np.floor(place)), item(np.ceil(place)), place - np.floor(place)
    # Unlike low + weight * (high - low), this cannot overflow, and is right beside an infinity.
    between = np.clip(low * (fraction.like(1) - weight) + high * weight, low, high)
    undefined = (last < last.like(0)) | np.isnan(item(last))
    found = where(undefined, fraction.like(np.nan), where(low == high, low, between))
    return found.astype(mean_dtype(keys.dtype))


def searchsorted(sorted_rows: Any, values: Any, side: str = "left") -> Any:
    """Where each value would go in its own ascending row: before its equals, or after them with "right".

    `values` is one number for all rows, or has one number or any tensor for each row. A one-dimensional
    `sorted_rows` is the one row that every value is looked up in.

    >>> edges = gr.constant([[10, 20, 30], [5]])
    >>> gr.searchsorted(edges, gr.constant([[25, 10], [9]]))
    <RaggedTensor [[2, 0], [1]] int64>
    >>> gr.searchsorted(edges, 20, side="right")
    array([2, 1])
    """
    one_of(side, ("left", "right"), "side")
    refuse_traced("searchsorted", sorted_rows, values)
    device = common_device(sorted_rows, values)
    sorted_rows, values = as_tensor(sorted_rows, device, "sorted_rows"), as_tensor(values, device)
    partitions, table = numeric_levels(sorted_rows, "sorted_rows")
    if table.ndim == 0:
        raise ValueError("sorted_rows must have at least one axis")
    depth = len(partitions) or table.ndim - 1  # how many axes it takes to name a row
    (*outer, rows), items = _under_one_row(sorted_rows, depth)
    inner = items.shape[1:]
    value_partitions, wanted = numeric_levels(values, "values")
    if wanted.ndim == 0:
        value_partitions, shape = partitions[:-1], (rows.count, *inner) if partitions else table.shape[:-1]
        with rows.backend.active():
            wanted = rows.backend.xp.broadcast_to(wanted, shape).copy()
    queries, needles = _queries(nest(wanted, value_partitions), outer, rows, inner)
    steps = -(-max(rows.longest, 1).bit_length() // _STEPS_AT_ONCE) * _STEPS_AT_ONCE
    operands = Items(needles), Indexed(items.reshape(-1)), PerRow(rows.splits[:-1]), PerRow(rows.splits[1:])
    found = apply(_search, queries, *operands, column_numbers(rows, inner) if inner else None, steps, side)
    return nest(found.reshape(wanted.shape), value_partitions)


def _queries(
    values: Any, outer: list[RowPartition], rows: RowPartition, inner: tuple[int, ...]
) -> tuple[RowPartition, Array]:
    """The items of `values`, cut into those to look up in each of `rows`, which lie under `outer`."""
    depth, own_axes = len(outer), values.ndim - len(inner)
    if (
        own_axes < depth
        or tuple(values.shape[own_axes:]) != inner
        or (inner and levels(values)[1].ndim <= len(inner))
    ):
        ending = f", and end in {inner}" if inner else ""
        raise ValueError(
            f"values of shape {values.shape} must have the first {depth} axes of sorted_rows{ending}"
        )
    cuts, items = _under_one_row(values, own_axes - 1)
    if depth and len(values) != outer[0].total:
        raise ValueError(f"sorted_rows has {outer[0].total} rows, but values has {len(values)}")
    merge_levels(outer[1:], cuts[1:depth], "sorted_rows and values")
    return composed(cuts[depth:]) if cuts[depth:] else uniform_partition(rows.backend, rows.count, 1), items


def _under_one_row(x: Any, ragged_rank: int) -> tuple[Partitions, Any]:
    """The levels of `x[None]`, where `x` is given this many partitions; -1 for a scalar."""
    if ragged_rank < 0:
        return (), x[None]
    partitions, values = levels(with_ragged_rank(x, ragged_rank))
    return (one_row(x), *partitions), values


def _search(
    wanted: Traced, table: Table, start: Traced, stop: Traced, column: Traced | None, steps: int, side: str
) -> Traced:
    common = promote(wanted.dtype, table.dtype)

    def comparable(x: Traced) -> Traced:
        return order_key(x.astype(common)) if is_float(wanted.dtype) or is_float(table.dtype) else x

    key, found = comparable(wanted), start
    for step in reversed(range(steps)):
        further = found + start.like(1 << step)
        inside, place = further <= stop, further - start.like(1)
        if column is not None:
            place = place * math.prod(column.inner) + column
        item = comparable(lookup.load(table, where(inside, place, start.like(-1))))
        found = where(inside & (item < key if side == "left" else item <= key), further, found)
    return found - start
