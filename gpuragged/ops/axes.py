"""Running a function of one row along any axis of any tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpuragged.arrays import as_axis
from gpuragged.ops.operands import numeric_levels
from gpuragged.ops.regroup import Columns, regroup_axes
from gpuragged.rows.along import on_trailing_axes
from gpuragged.rows.apply import Items, apply_on_axes, recipe_for
from gpuragged.rows.traced import Traced
from gpuragged.tensor import nest


def along_axis(function: Callable[..., Traced], x: Any, axis: Any, *options: Any) -> Any:
    """function(row, *options) with `axis` as the row's, for a built-in row function of one result.

    The function works along axis 0 of its row, and keeps or drops that axis. An `axis` of None is the
    innermost ragged one; a dense or traced `x` then counts as one row.
    """
    if isinstance(x, Traced):
        axis = as_axis(axis or 0, x.ndim)
        if axis == 0 and x.per_item:
            return function(x, *options)
        return on_trailing_axes(function, x, (axis,), *options)
    partitions, values = numeric_levels(x)
    depth = len(partitions)
    axis = as_axis(depth if axis is None else axis, depth + values.ndim)
    if not partitions or axis > depth:
        return nest(apply_on_axes(function, values, (axis - depth,), *options), partitions)
    args = (Items(values), *options)
    recipe = recipe_for(function, partitions[-1], args)
    per_item = recipe.results[0].per_item
    if axis == depth:
        return nest(recipe(partitions[-1], args), partitions if per_item else partitions[:-1])
    if not per_item:
        raise ValueError(f"axis must be the innermost ragged one, {depth}, or a later one, not {axis}")
    _, columns = regroup_axes(partitions, (axis,))
    assert isinstance(columns, Columns)
    groups = columns.as_groups()
    by_column = groups.apply(function, values, *options)
    out = columns.backend.empty(by_column.shape, by_column.dtype)
    with columns.backend.active():
        out[groups.order] = by_column
    return nest(out, partitions)
