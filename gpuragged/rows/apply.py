"""Calling a row function on arrays: trace it, or reuse the trace of a built-in one, and launch."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuragged.arrays import contiguous
from gpuragged.backend import Array
from gpuragged.dispatch import backend_of, read_back
from gpuragged.partition import RowPartition, one_row, uniform_partition
from gpuragged.rows.nodes import ITEM, ROW, UNIFORM
from gpuragged.rows.trace import Trace
from gpuragged.rows.traced import Traced, lift

_CACHE_SIZE = 4096
_ARRAY, _NONE = itertools.repeat("array"), itertools.repeat(None)  # to map getattr over the arguments


class Operand:
    """A contiguous array on the rows' device. The subclass says how a row function sees it."""

    __slots__ = ("array", "inner")
    varies = UNIFORM

    def __init__(self, array: Array) -> None:
        self.array, self.inner = array, array.shape[1:]

    def stand_in(self, trace: Trace, slot: int) -> Any:
        return Traced(trace, *trace.input(slot, self.varies))


class Items(Operand):
    """[values, *inner], seen a row at a time."""

    __slots__ = ()
    varies = ITEM


class PerRow(Operand):
    """[rows, *inner], seen an entry at a time."""

    __slots__ = ()
    varies = ROW


class Shared(Operand):
    """Seen whole, by every row."""

    __slots__ = ()

    def __init__(self, array: Array) -> None:
        self.array, self.inner = array.reshape(-1), array.shape

    def stand_in(self, trace: Trace, slot: int) -> Any:
        return super().stand_in(trace, slot).with_inner(self.inner)


class Indexed(Operand):
    """Seen as a `Table`, for `lookup.gather` and `lookup.load`."""

    __slots__ = ()

    def stand_in(self, trace: Trace, slot: int) -> Any:
        return trace.table(slot)


class Recipe:
    """A traced function that returns a value or a sequence of them."""

    def __init__(self, function: Callable[..., Any], rows: RowPartition, args: Sequence[Any]) -> None:
        trace = Trace(rows, list(map(getattr, args, _ARRAY, _NONE)))
        stand_ins = (a.stand_in(trace, i) if isinstance(a, Operand) else a for i, a in enumerate(args))
        returned = function(*stand_ins)
        self.single = not isinstance(returned, tuple | list)
        self.results = [lift(trace, value).result for value in ([returned] if self.single else returned)]
        self.launches, self.early = trace.launches(self.results), trace.early
        self.captured, self.extents = trace.operands[len(args) :], trace.extents

    def __call__(self, rows: RowPartition, args: Sequence[Any]) -> Any:
        operands: list[Any] = [*map(getattr, args, _ARRAY, _NONE), *self.captured]
        for slot, table in self.extents:
            operands[slot] = np.int64(len(operands[table]))
        if len(self.launches) == 1:
            outputs = self.launches[0][0](rows, operands)
        else:
            placed: dict[int, Array] = {}
            for launch, places in self.launches:
                placed.update(zip(places, launch(rows, operands), strict=True))
            outputs = [placed[place] for place in range(len(placed))]
        return outputs[0] if self.single else tuple(outputs)

    def agrees_with(self, other: Recipe) -> bool:
        """Whether two traces of one function compute the same, as they do not if it draws random numbers."""
        if self.results != other.results or len(self.captured) != len(other.captured):
            return False
        return all(
            a is b or (a.shape == b.shape and bool(((a == b) | ((a != a) & (b != b))).all()))
            for a, b in zip(self.captured, other.captured, strict=True)
        )


_recipes: dict[Any, Recipe] = {}


def recipe_for(function: Callable[..., Any], rows: RowPartition, args: Sequence[Any]) -> Recipe:
    key: list[Any] = [function]
    for arg in args:
        if isinstance(arg, Operand):
            key.append((type(arg), arg.array.dtype, arg.inner))
        else:  # 0.0 equals -0.0, and 1 equals True
            key.append((type(arg), repr(arg) if isinstance(arg, float | np.generic) else arg))
    recipe = _recipes.get(frozen := tuple(key))
    if recipe is None:
        recipe = Recipe(function, rows, args)
        if all(isinstance(value, np.generic) for value in recipe.captured):
            if len(_recipes) > _CACHE_SIZE:
                _recipes.clear()
            _recipes[frozen] = recipe
    return recipe


def apply(function: Callable[..., Any], rows: RowPartition, *args: Any) -> Any:
    """Runs a built-in row function, and returns an array for each value that it returns.

    An `Operand` reaches it as a traced value, and any other argument, which must be hashable, as it is.
    Its trace is reused, so it must depend on its arguments alone: make it a module-level function.
    """
    return recipe_for(function, rows, args)(rows, args)


def apply_flat(function: Callable[..., Any], *args: Any) -> Any:
    """Runs an elementwise built-in function, whose `Items` all have the same length."""
    for arg in args:
        if type(arg) is Items:
            rows = one_row(arg.array)
            return recipe_for(function, rows, args)(rows, args)
    raise TypeError("apply_flat needs some Items")


def reduce_flat(function: Callable[..., Any], *args: Any) -> Any:
    """A built-in reduction of whole 1-D `Items`, as a Python number. One sync."""
    return read_back(apply_flat(function, *args))[0]


def apply_on_axes(function: Callable[..., Any], array: Array, axes: tuple[int, ...], *options: Any) -> Array:
    """Runs a built-in row function of one result on a dense array, with its sorted `axes` as the row.

    A reduction drops those axes, and any other function keeps the shape.
    """
    backend = backend_of(array)
    first = axes[0] if axes else array.ndim
    order = [*range(first), *axes, *(axis for axis in range(first, array.ndim) if axis not in axes)]
    moved = contiguous(array.transpose(order))
    outer, inner = moved.shape[:first], moved.shape[first + len(axes) :]
    rows = uniform_partition(backend, math.prod(outer), math.prod(array.shape[axis] for axis in axes))
    args = (Items(moved.reshape(rows.total, *inner)), *options)
    recipe = recipe_for(function, rows, args)
    output = recipe(rows, args)
    if not recipe.results[0].per_item:
        return output.reshape(outer + output.shape[1:])
    return contiguous(output.reshape(moved.shape).transpose(np.argsort(order).tolist()))
