"""`==` and `!=` on text, dense or under ragged tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuragged.arrays import contiguous
from gpuragged.backend import Array
from gpuragged.dispatch import common_device
from gpuragged.ops import elementwise
from gpuragged.ops.items import numbered, pick_numbered
from gpuragged.ops.levels import merge_levels
from gpuragged.rows.apply import Indexed, Items, PerRow, Shared, apply
from gpuragged.rows.lookup import count_from, load
from gpuragged.rows.trace import Table
from gpuragged.rows.traced import Traced
from gpuragged.tensor import levels, nest
from gpuragged.text import Text, as_text


def compare_text(ufunc: Any, operands: Sequence[Any]) -> Any:
    """np.equal or np.not_equal, byte by byte, with broadcasting."""
    if ufunc not in (np.equal, np.not_equal):
        raise TypeError(f"text has == and !=, but no {ufunc.__name__}: see gr.strings")
    device = common_device(*(x for x in operands if not isinstance(x, np.ndarray)))
    sides = [(rows, as_text(x, device, "what text is compared with")) for rows, x in map(levels, operands)]
    (partitions, left), (others, right) = sorted(sides, key=lambda side: (-len(side[0]), -side[1].ndim))
    if not others and right.ndim == 0:
        pass
    elif left.shape == right.shape and [rows.uniform for rows in partitions] == [r.uniform for r in others]:
        partitions = merge_levels(partitions, others, "the operands")
    else:
        partitions, left, right = _broadcast(partitions, left, others, right)
    return nest(equal_strings(left, right, ufunc is np.equal).reshape(left.shape), partitions)


def _broadcast(partitions: Any, left: Text, others: Any, right: Text) -> tuple[Any, Text, Text]:
    """Broadcasts the strings' numbers by the rules for any numbers, and then picks those strings."""
    backend, numbers = left.partition.backend, [numbered(left), numbered(right)]
    if partitions:
        pair = elementwise.map_items(_both, (nest(numbers[0], partitions), nest(numbers[1], others)))
        partitions, numbers = levels(pair[0])[0], [side.flat_values for side in pair]
    else:
        with backend.active():
            numbers = [contiguous(side) for side in backend.xp.broadcast_arrays(*numbers)]
    return partitions, pick_numbered(left, numbers[0]), pick_numbered(right, numbers[1])


def _both(left: Traced, right: Traced) -> tuple[Traced, Traced]:
    return np.where(left == left, left, right), np.where(right == right, right, left)  # type: ignore[return-value]


def equal_strings(left: Text, right: Text, wanted: bool = True) -> Array:
    """For each string of `left`, flat: whether it equals its partner in `right`, or `right`'s only one."""
    splits = right.partition.splits
    bound = PerRow if right.size == left.size else Shared
    starts, stops = (splits[:-1], splits[1:]) if bound is PerRow else (splits[:1], splits[1:])
    if bound is Shared:
        starts, stops = starts.reshape(()), stops.reshape(())
    operands = (Items(left.utf8), bound(starts), bound(stops), Indexed(right.utf8))
    return apply(_equal, left.partition, *operands, wanted)


def _equal(row: Traced, start: Traced, stop: Traced, other: Table, wanted: bool) -> Traced:
    same = (row.length == stop - start) & (row == load(other, count_from(start))).all()
    return same == np.bool_(wanted)
