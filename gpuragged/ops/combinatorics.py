"""Tuples of items from within each row. The last member of a tuple is a run, and the others repeat."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuragged.arrays import as_int
from gpuragged.backend import Runs
from gpuragged.composite import Composite
from gpuragged.dispatch import common_device
from gpuragged.ops.items import move_items
from gpuragged.ops.levels import Partitions, composed, merge_levels, ragged_rank_of, renest, unnest
from gpuragged.ops.operands import as_operand
from gpuragged.partition import RowPartition, partition_from_lengths
from gpuragged.rows.apply import Items, PerRow, apply, apply_flat, reduce_flat
from gpuragged.rows.lookup import count_from, repeated
from gpuragged.rows.nodes import FLOAT64, INDEX, INT64
from gpuragged.rows.traced import Traced
from gpuragged.rows.ufuncs import math_function

MAX_TUPLE = 64
_SURELY_FITS = 1 << 24  # tuples


def _rows(x: Any, device: str, name: str) -> tuple[Partitions, Any]:
    x = as_operand(x, device, name)
    if x.ndim < 2:
        raise ValueError(f"{name} must have rows, not shape {x.shape}")
    return unnest(x, ragged_rank_of(x) or 1)


def _require_room(members: int, values: Any, count: Callable[..., Traced], *args: Any) -> None:
    """Refuses before the bookkeeping, which could be too large too. Counting in floats cannot overflow."""
    rows = args[0]
    lengths = [Items(arg.lengths) if isinstance(arg, RowPartition) else arg for arg in args]
    tuples = round(min(reduce_flat(count, *lengths), 1e300))
    if isinstance(values, Composite):
        rows.backend.empty((members, tuples), INT64)
    else:
        rows.backend.empty((members, tuples, *values.shape[1:]), values.dtype)


def _count_combinations(length: Traced, n: int) -> Traced:
    logarithm = math_function("lgamma", length + 1.0) - math_function("lgamma", length + (1.0 - n))
    return np.where(length >= n, np.exp(logarithm - math.lgamma(n + 1)), 0.0).sum()


def _choices(first: Traced, limit: Traced, later: int) -> Traced:
    """How many items from `first` on leave enough for the `later` members."""
    return np.maximum(limit - first - later, first.like(0))


def _choose(first: Traced, *earlier: Traced) -> tuple[Traced, ...]:
    chosen = count_from(first)
    return chosen + chosen.like(1), chosen, *map(repeated, earlier)


def combinations(x: Any, n: int) -> tuple[Any, ...]:
    """Every choice of `n` items from a row, in order: one tensor for each member. `x` may hold records.

    >>> gr.combinations(gr.constant([[1, 2, 3], [4]]), 2)
    (<RaggedTensor [[1, 1, 2], []] int64>, <RaggedTensor [[2, 3, 3], []] int64>)
    """
    if (n := as_int(n, "n", 1)) > MAX_TUPLE:
        raise ValueError(f"n must be at most {MAX_TUPLE}, not {n}")
    (*outer, rows), values = _rows(x, common_device(x), "x")
    if rows.count * math.comb(rows.longest, n) > _SURELY_FITS:
        _require_room(n, values, _count_combinations, rows, n)
    # One entry for each choice of the members so far: where the next may come from, and those members.
    first, limit, chosen = rows.splits[:-1], rows.splits[1:], list[Any]()
    tree: list[RowPartition] = []
    for later in reversed(range(n)):
        tree.append(
            partition_from_lengths(apply_flat(_choices, Items(first), Items(limit), later), rows.dtype)
        )
        if later:
            first, latest, limit, *chosen = apply(_choose, tree[-1], *map(PerRow, (first, limit, *chosen)))
            chosen.append(latest)
    runs = [*(Runs(values, indices, step=0) for indices in chosen), Runs(values, first)]
    partitions = (*outer, composed(tree))
    return tuple(renest(move_items([run], tree[-1]), partitions) for run in runs)


def _count_pairs(left: Traced, right: Traced) -> Traced:
    return (left.astype(FLOAT64) * right).sum()


def _partners(start: Traced, stop: Traced) -> tuple[Traced, Traced, Traced]:
    return start.plain(INDEX), repeated(start), repeated(stop - start)


def cartesian(a: Any, b: Any) -> tuple[Any, Any]:
    """Every pair of an item from a row of `a` and an item from the same row of `b`.

    >>> gr.cartesian(gr.constant([[1, 2], [3]]), gr.constant([[7, 8], []]))
    (<RaggedTensor [[1, 1, 2, 2], []] int64>, <RaggedTensor [[7, 8, 7, 8], []] int64>)
    """
    device = common_device(a, b)
    ((*outer, left), ours), ((*other_outer, right), theirs) = _rows(a, device, "a"), _rows(b, device, "b")
    shared = merge_levels(outer, other_outer, "a and b")
    if left.count != right.count:
        raise ValueError(f"a and b must have the same number of rows, not {left.count} and {right.count}")
    if left.total * right.longest > _SURELY_FITS:
        _require_room(2, ours, _count_pairs, left, right)
    own, starts, lengths = apply(_partners, left, PerRow(right.splits[:-1]), PerRow(right.splits[1:]))
    target = partition_from_lengths(lengths, left.dtype)
    partitions = (*shared, left.compose(target))
    first, second = (move_items([run], target) for run in (Runs(ours, own, step=0), Runs(theirs, starts)))
    return renest(first, partitions), renest(second, partitions)
