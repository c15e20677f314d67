"""Running a function of one row along any axis of any tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpuragged.arrays import as_axis
from gpuragged.composite import as_tensor
from gpuragged.rows.along import on_trailing_axes
from gpuragged.rows.apply import Items, apply_on_axes, recipe_for
from gpuragged.rows.traced import Traced
from gpuragged.tensor import levels, nest


def along_axis(function: Callable[..., Traced], x: Any, axis: Any, *options: Any) -> Any:
    """function(row, *options) with `axis` as the row's, for a built-in row function of one result.

    `x` is ragged, dense or traced. The function works along axis 0 of its row, and keeps or drops that axis.
    """
    if isinstance(x, Traced):
        axis = as_axis(axis, x.ndim)
        return (
            function(x, *options)
            if axis == 0 and x.per_item
            else on_trailing_axes(function, x, (axis,), *options)
        )
    x = as_tensor(x, name="x")
    partitions, values = levels(x)
    axis = as_axis(axis, len(partitions) + values.ndim)
    if not partitions or axis > len(partitions):
        return nest(apply_on_axes(function, values, (axis - len(partitions),), *options), partitions)
    if axis < len(partitions):
        raise NotImplementedError("outer axes")
    args = (Items(values), *options)
    recipe = recipe_for(function, partitions[-1], args)
    return nest(recipe(partitions[-1], args), partitions if recipe.results[0].per_item else partitions[:-1])
