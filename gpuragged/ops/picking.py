"""Checked look-ups within rows. One kernel finds each position, checks it and loads the item there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuragged.arrays import as_words, from_words
from gpuragged.backend import Array
from gpuragged.composite import Composite
from gpuragged.ops.items import take_items
from gpuragged.partition import RowPartition, uniform_partition
from gpuragged.rows import lookup
from gpuragged.rows.apply import Indexed, Items, PerRow, apply, apply_flat
from gpuragged.rows.nodes import INDEX, INT64, ROW_NUMBER
from gpuragged.rows.trace import Table
from gpuragged.rows.traced import Traced, lift
from gpuragged.rows.ufuncs import where

# What a look-up gives: the items of a table, or the positions, either checked or with -1 for a bad one.
Wanted = Table | str
_CHECKED, _MARKED = "checked", "marked"


def fetch(values: Any, look_up: Callable[[Any], Array]) -> Any:
    """The items of `values` that a row function finds. `look_up` runs it, and it ends with `found`."""
    if not isinstance(values, Composite):
        return from_words(look_up(Indexed(as_words(values))), values)
    try:  # the read-back that sizes the result finds a bad position too
        return take_items(values, look_up(_MARKED))
    except IndexError as error:
        unexplained = error
    look_up(_CHECKED)
    raise unexplained


def found(position: Traced, wanted: Wanted) -> Traced:
    return lookup.load(wanted, position) if isinstance(wanted, Table) else position


def _position(
    index: Traced, start: Traced, length: Traced, wrap: bool, wanted: Wanted, *error: Any
) -> Traced:
    """Of item `index` of a row. `error` is the message, and the values that it shows."""
    offset = where((index < index.like(0)) & wrap, index + length, index)  # one kernel for both rules
    inside = offset.view(np.uint64) < length.view(np.uint64)
    if wanted == _MARKED:
        return where(inside, start + offset, index.like(-1))
    inside.require(IndexError, *error)
    return start + offset


def _outside_row(row: str, axis: int) -> str:
    return f"index {{}} is out of range for row {row}{f' of axis {axis}' if axis > 1 else ''}, of length {{}}"


def pick_one(values: Any, rows: RowPartition, index: int | Array, axis: int, wrap: bool) -> Any:
    """One item of each row. With `wrap`, a negative index counts from the row's end."""
    starts, stops = Items(rows.splits[:-1]), Items(rows.splits[1:])
    given = index if isinstance(index, int) else Items(index)
    message = _outside_row("{item}", axis)
    return fetch(values, lambda wanted: apply_flat(_pick, starts, stops, given, wrap, message, wanted))


def pick_many(
    values: Any, rows: RowPartition, indices: Array, picks: RowPartition, axis: int, wrap: bool
) -> Any:
    """Of each row, the items at that row's `indices`, which `picks` cuts into rows."""
    return _pick_along(values, rows, Items(indices), picks, axis, wrap)


def pick_same(values: Any, rows: RowPartition, indices: Array, axis: int, wrap: bool) -> Any:
    """Of each row, the items at the same `indices`."""
    picks = uniform_partition(rows.backend, rows.count, len(indices))
    return _pick_along(values, rows, Indexed(indices), picks, axis, wrap)


def _pick_along(
    values: Any, rows: RowPartition, given: Any, picks: RowPartition, axis: int, wrap: bool
) -> Any:
    starts, stops, message = PerRow(rows.splits[:-1]), PerRow(rows.splits[1:]), _outside_row("{row}", axis)
    return fetch(values, lambda wanted: apply(_pick, picks, starts, stops, given, wrap, message, wanted))


def _pick(start: Traced, stop: Traced, given: Any, wrap: bool, message: str, wanted: Wanted) -> Traced:
    if isinstance(given, Table):
        given = lookup.load(given, lookup.local_index(start))
    index, length = lift(start.trace, given, INT64).astype(INT64), stop - start
    return found(_position(index, start, length, wrap, wanted, message, index, length), wanted)


def pick_paths(
    values: Any, partitions: Sequence[RowPartition], paths: Array, picks: RowPartition, first_axis: int
) -> Any:
    """The item that each of `paths`, [items, levels], leads to from its row of the first partition."""
    no_splits = picks.backend.empty((0,), INT64)
    levels = [
        part
        for rows in partitions
        for part in (Indexed(rows.splits if rows.uniform is None else no_splits), rows.uniform or 0)
    ]
    steps = paths.reshape(-1)
    args = (Items(steps[: len(paths)]), Indexed(steps), first_axis)
    return fetch(values, lambda wanted: apply(_follow, picks, *args, wanted, *levels))


def _follow(item: Traced, steps: Table, first_axis: int, wanted: Wanted, *levels: Any) -> Traced:
    """Each level gives its splits and its uniform length, one of which reads as 0, so one kernel serves both.

    `item` only stands for the paths.
    """
    item = item.astype(INT64)
    row, depth = item.plain(ROW_NUMBER) if first_axis else item.like(0), len(levels) // 2
    for level, (splits, uniform) in enumerate(zip(levels[::2], levels[1::2], strict=True)):
        index = lookup.load(steps, item.plain(INDEX) * item.like(depth) + item.like(level)).astype(INT64)
        split = lookup.load(splits, row)
        start, length = split + row * uniform, lookup.load(splits, row + item.like(1)) - split + uniform
        error: tuple[Any, ...]
        if axis := first_axis + level:
            error = (_outside_row("{}", axis), index, row, length)
        else:
            error = (lookup.OUT_OF_RANGE.format(name="indices", place="at position {item}"), index, length)
        if wanted == _MARKED:  # a path that has gone astray stays so
            length = where(row < item.like(0), item.like(0), length)
        row = _position(index, start, length, False, wanted, *error)
    return found(row, wanted)
