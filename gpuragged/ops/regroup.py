"""Which items meet when an outer axis is reduced: those at the same position of different rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuragged.backend import Array
from gpuragged.dispatch import backend_of
from gpuragged.ops.items import pick_items
from gpuragged.ops.lines import sort_lines
from gpuragged.partition import RowPartition, one_row, partition_from_lengths, uniform_partition
from gpuragged.rows.apply import Indexed, Items, PerRow, apply, apply_flat, reduce_flat
from gpuragged.rows.lookup import count_from, load, repeated
from gpuragged.rows.nodes import INT64
from gpuragged.rows.trace import Table
from gpuragged.rows.traced import Traced


class Groups(NamedTuple):
    """Items in groups: `rows` cuts the items at `order`, or the items as they stand."""

    rows: RowPartition
    order: Array | None = None

    @staticmethod
    def by_id(ids: Array, count: int) -> Groups:
        """Item i joins group ids[i], or none if that is negative. Each id is below `count`."""
        backend = backend_of(ids)
        ordered, order = sort_lines(ids, one_row(ids))
        dropped = reduce_flat(_count_negative, Items(ordered))
        splits = backend.empty((count + 1,), INT64)
        backend.splits_from_row_ids(ordered[dropped:], splits)
        return Groups(RowPartition(backend, count, len(ids) - dropped, splits), order[dropped:])

    def bounds(self, level: RowPartition) -> tuple[Array, Array]:
        """Where each member starts and stops, the members being rows of `level`."""
        starts, stops = level.splits[:-1], level.splits[1:]
        if self.order is None:
            return starts, stops
        return pick_items(starts, self.order), pick_items(stops, self.order)

    def absorb(self, level: RowPartition) -> Groups:
        """One level in, on an axis that is reduced: a row's items all join that row's group."""
        if self.order is None:
            return Groups(self.rows.compose(level))
        starts, stops = self.bounds(level)
        members = _members(starts, stops)
        return Groups(self.rows.compose(members), apply(count_from, members, PerRow(starts)))

    def apply(self, function: Callable[..., Any], values: Array, *options: Any) -> Any:
        """A built-in row function on each group."""
        if self.order is None:
            return apply(function, self.rows, Items(values), *options)
        return apply(_on_loaded, self.rows, Items(self.order), Indexed(values), function, *options)


class Columns:
    """One level in, on an axis that is kept: the rows of a group line up, and each position is a column."""

    def __init__(self, groups: Groups, level: RowPartition) -> None:
        self.groups, self.level, self.backend = groups, level, level.backend
        self.starts, self.stops = groups.bounds(level)
        if level.uniform is None:
            longest = apply(_longest, groups.rows, Items(self.starts), Items(self.stops))
            self.target = partition_from_lengths(longest, level.dtype)
        else:
            self.target = uniform_partition(self.backend, groups.rows.count, level.uniform, level.dtype)

    def combine(self, combiner: str, values: Array, dtype: np.dtype, bounds: Any = None) -> Array:
        """One value for each column."""
        out = self.backend.empty((self.target.total, *values.shape[1:]), dtype)
        starts, stops = bounds or (self.starts, self.stops)
        self.backend.reduce_columns(combiner, values, starts, stops, self.groups.rows, self.target, out)
        return out

    def counts(self, ndim: int) -> Array:
        """How many items each column has, with trailing axes of size 1 up to `ndim`."""
        with self.backend.active():
            xp = self.backend.xp
            ones = xp.ones((self.target.longest, *(1,) * (ndim - 1)), np.uint8)
            return self.combine("add", ones, INT64, (xp.zeros_like(self.starts), self.stops - self.starts))

    def sum_of(self, function: Callable[[Traced, Traced], Traced], values: Array, per_column: Array) -> Array:
        """Each column's sum of function(item, the column's own value)."""
        members, bases = self._members_and_bases()
        operands = PerRow(self.starts), Indexed(values), PerRow(bases), Indexed(per_column)
        terms = apply(_with_column, members, *operands, function)
        return self.combine("add", terms, terms.dtype, (members.splits[:-1], members.splits[1:]))

    def as_groups(self) -> Groups:
        """Each column as a group. This sorts an index for every item."""
        members, bases = self._members_and_bases()
        columns = Groups.by_id(apply(count_from, members, PerRow(bases)), self.target.total)
        if self.groups.order is None:
            return columns
        return columns._replace(
            order=pick_items(apply(count_from, members, PerRow(self.starts)), columns.order)
        )

    def _members_and_bases(self) -> tuple[RowPartition, Array]:
        """The member rows in their groups' order, and each one's first column."""
        members = self.level if self.groups.order is None else _members(self.starts, self.stops)
        return members, apply(repeated, self.groups.rows, PerRow(self.target.splits[:-1]))


def regroup(
    groups: Groups, levels: Sequence[RowPartition], reduced: Sequence[bool]
) -> tuple[list[RowPartition], Groups | Columns]:
    """Follows groups of rows down through `levels`. Returns the result's partitions, and what meets."""
    kept: list[RowPartition] = []
    meeting: Groups | Columns = groups
    for level, is_reduced in zip(levels, reduced, strict=True):
        groups = meeting.as_groups() if isinstance(meeting, Columns) else meeting
        meeting = groups.absorb(level) if is_reduced else Columns(groups, level)
        if isinstance(meeting, Columns):
            kept.append(meeting.target)
    return kept, meeting


def regroup_axes(
    partitions: Sequence[RowPartition], axes: Sequence[int]
) -> tuple[list[RowPartition], Groups | Columns]:
    """`regroup` for sorted axes of a ragged tensor, none of them trailing."""
    first = axes[0]
    rows = (
        partitions[first - 1] if first else uniform_partition(partitions[0].backend, 1, partitions[0].count)
    )
    below = range(first + 1, len(partitions) + 1)
    kept, meeting = regroup(Groups(rows), partitions[first:], [axis in axes for axis in below])
    return [*partitions[: first - 1], *kept] if first else kept[1:], meeting


def _members(starts: Array, stops: Array) -> RowPartition:
    return partition_from_lengths(apply_flat(np.subtract, Items(stops), Items(starts)))


def _count_negative(ids: Traced) -> Traced:
    return (ids < ids.like(0)).sum()


def _longest(starts: Traced, stops: Traced) -> Traced:
    return (stops - starts).max(initial=starts.like(0))


def _on_loaded(order: Traced, values: Table, function: Callable[..., Any], *options: Any) -> Any:
    return function(load(values, order), *options)


def _with_column(
    start: Traced, values: Table, base: Traced, columns: Table, function: Callable[..., Any]
) -> Any:
    return function(load(values, count_from(start)), load(columns, count_from(base)))
