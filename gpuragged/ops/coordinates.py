"""Where items are, and choosing between two tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuragged.backend import Array
from gpuragged.composite import Composite, holds_strings
from gpuragged.dispatch import backend_of, common_device
from gpuragged.ops.dims import expand_dims
from gpuragged.ops.elementwise import map_items, with_dtypes
from gpuragged.ops.gather import gather_axis
from gpuragged.ops.joining import concat
from gpuragged.ops.levels import peel, ragged_rank_of, renest, unnest
from gpuragged.ops.masking import kept_rows, set_places
from gpuragged.ops.operands import as_operand
from gpuragged.partition import RowPartition
from gpuragged.rows import lookup, ufuncs
from gpuragged.rows.apply import Indexed, Items, PerRow, apply, apply_flat
from gpuragged.rows.nodes import BOOL, COLUMN_NUMBER, INT64, POSITION, ROW_NUMBER
from gpuragged.rows.trace import Table
from gpuragged.rows.traced import Traced


def where(condition: Any, x: Any = None, y: Any = None, name: Any = None) -> Any:
    """`x` where the condition holds and `y` elsewhere, broadcast. Alone, the coordinates where it holds.

    >>> x = gr.constant([[1, 5], [], [7]])
    >>> gr.where(x > 4, x, 0)
    <RaggedTensor [[0, 5], [], [7]] int64>
    >>> gr.where(x > 4)
    array([[0, 1],
           [2, 0]])
    """
    if (x is None) != (y is None):
        raise ValueError("give both x and y, or neither")
    if any(isinstance(value, Traced) for value in (condition, x, y)):
        return np.where(condition, x, y)
    device = common_device(condition, x, y)
    condition = as_operand(condition, device, "condition")
    if x is None:
        return _true_coordinates(condition)
    if isinstance(x, list | tuple) or isinstance(y, list | tuple):
        x, y = with_dtypes((x, y), device)  # in which the condition has no say
    x, y = (
        as_operand(value, device, name) if isinstance(value, list | tuple) or holds_strings(value) else value
        for name, value in (("x", x), ("y", y))
    )
    if not any(isinstance(value, Composite) and isinstance(peel(value)[1], Composite) for value in (x, y)):
        return map_items(np.where, (condition, x, y))
    # Text and records cannot pass through a kernel, so it chooses between their numbers.
    x_numbers, x_items = _numbered(as_operand(x, device, "x"), 0)
    y_numbers, y_items = _numbered(as_operand(y, device, "y"), len(x_items))
    return gather_axis(
        concat([x_items, y_items], 0), map_items(np.where, (condition, x_numbers, y_numbers)), 0
    )


def _numbered(x: Any, first: int) -> tuple[Any, Any]:
    """A tensor of this shape that counts from `first`, and the items along one axis."""
    partitions, items = unnest(x if x.ndim else expand_dims(x, 0), x.ndim - 1)
    backend = backend_of(x)
    with backend.active():
        numbers = backend.xp.arange(first, first + len(items), dtype=INT64)
    return renest(numbers, partitions, ragged_rank_of(x)) if x.ndim else numbers.reshape(()), items


def _true_coordinates(condition: Any) -> Array:
    if condition.ndim == 0:
        return _true_coordinates(condition.reshape(1))[:, :0]
    partitions, flags = unnest(condition, condition.ndim - 1)
    if isinstance(flags, Composite):
        raise TypeError(f"condition must hold bools or numbers, not {type(flags).__name__}")
    if flags.dtype != BOOL:
        flags = apply_flat(_is_set, Items(flags))
    if not partitions:
        return set_places(flags).reshape(-1, 1)
    *outer, rows = partitions
    kept = kept_rows(rows, flags)
    return _extended(outer, kept, Items(set_places(flags, kept.total)), PerRow(rows.splits[:-1]))


def _is_set(value: Traced) -> Traced:
    return value.astype(BOOL)


def coordinates(partitions: Sequence[RowPartition]) -> Array:
    """int64 [values, partitions + 1]: the index on each axis of each value under nested partitions."""
    *outer, rows = partitions
    return _extended(outer, rows, None, PerRow(rows.splits[:-1]))


def _extended(
    outer: Sequence[RowPartition], rows: RowPartition, places: Items | None, starts: PerRow
) -> Array:
    prefixes = Indexed(coordinates(outer).reshape(-1)) if outer else None
    return apply(_coordinate, rows, starts, places, prefixes, len(outer) + 1)


def _coordinate(start: Traced, place: Traced | None, prefixes: Table | None, depth: int) -> Traced:
    """The row's `depth` coordinates, and then the item's position, or that of its `place` in the values."""
    column, prefix = start.plain(COLUMN_NUMBER).with_inner((depth + 1,)), start.plain(ROW_NUMBER)
    if prefixes is not None:
        prefix = lookup.load(prefixes, prefix * depth + column)
    position = start.plain(POSITION) if place is None else place - start
    return ufuncs.where(column < depth, prefix, position.with_inner((1,)))
