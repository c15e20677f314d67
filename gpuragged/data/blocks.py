"""Runs of consecutive elements: held as columns where they came that way, and as a list otherwise."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import optree

from gpuragged.data import leaves
from gpuragged.ops.items import join_items, window


class Columns:
    """Element i is the nest of the columns' items i."""

    __slots__ = ("columns", "size", "structure")

    def __init__(self, columns: list[Any], structure: optree.PyTreeSpec, size: int) -> None:
        self.columns, self.structure, self.size = columns, structure, size

    @classmethod
    def of(cls, nest: Any, size: int) -> Columns:
        return cls(*optree.tree_flatten(nest), size)

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Any]:
        if self.structure.is_leaf():
            return iter(self.columns[0])
        return map(self.structure.unflatten, zip(*self.columns, strict=True))

    def nest(self) -> Any:
        return self.structure.unflatten(self.columns)

    def each(self, change: Callable[[Any], Any], size: int) -> Columns:
        return Columns([change(column) for column in self.columns], self.structure, size)

    def window(self, start: int, stop: int) -> Columns:
        stop = min(stop, self.size)
        if (start, stop) == (0, self.size):
            return self
        return self.each(lambda column: window(column, start, stop), stop - start)

    def take(self, indices: np.ndarray) -> Columns:
        return self.each(lambda column: leaves.take(column, indices), len(indices))


class Listed(list):
    """Elements that were made one at a time, whose shapes may differ."""

    __slots__ = ()

    def window(self, start: int, stop: int) -> Listed:
        return Listed(self[start:stop])

    def take(self, indices: np.ndarray) -> Listed:
        return Listed(map(self.__getitem__, indices.tolist()))


Block: TypeAlias = Columns | Listed


def one(element: Any) -> Listed:
    return Listed((element,))


def join(blocks: Sequence[Block]) -> Block:
    """The blocks end to end, with every element's type as it was."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    if isinstance(first, Columns):
        alike = [block for block in blocks if isinstance(block, Columns) and _alike(first, block)]
        if len(alike) == len(blocks):
            columns = [join_items(parts) for parts in zip(*(block.columns for block in alike), strict=True)]
            return Columns(columns, first.structure, sum(map(len, blocks)))
    return Listed(itertools.chain.from_iterable(blocks))


def _alike(left: Columns, right: Columns) -> bool:
    return left.structure == right.structure and all(map(leaves.joinable, left.columns, right.columns))


def slices_of(nest: Any, operation: str) -> Columns:
    """The nest's leaves, cut along their first axis."""
    paths, columns, structure = optree.tree_flatten_with_path(nest)
    if not columns:
        raise ValueError(f"{operation} needs at least one tensor")
    sizes = [leaves.length(column) for column in columns]
    for path, size in zip(paths, sizes, strict=True):
        if size is None:
            raise ValueError(f"{operation} needs a first axis, but {name_of(path)} is a scalar")
        if size != sizes[0]:
            raise ValueError(
                f"{operation} needs first axes of one size, but {name_of(paths[0])} has {sizes[0]} items "
                f"and {name_of(path)} has {size}"
            )
    return Columns(columns, structure, sizes[0] or 0)


def name_of(path: tuple) -> str:
    return "element" + "".join(f"[{key!r}]" for key in path)
