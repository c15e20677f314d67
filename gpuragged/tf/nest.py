"""`tf.nest`: lists, tuples and dicts of tensors. None is a leaf, and a dict's keys go in sorted order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import optree

from gpuragged.tf._defaults import not_covered


def flatten(structure: Any) -> list[Any]:
    return optree.tree_leaves(structure, none_is_leaf=True)


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    return optree.tree_structure(structure, none_is_leaf=True).unflatten(flat_sequence)


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    return optree.tree_map(func, *structure, none_is_leaf=True)


def is_nested(seq: Any) -> bool:
    return not optree.tree_is_leaf(seq, none_is_leaf=True)


__getattr__ = functools.partial(not_covered, __name__)
