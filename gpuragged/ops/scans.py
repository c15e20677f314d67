"""Running sums, and softmax."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuragged.composite import as_tensor
from gpuragged.dispatch import backend_of
from gpuragged.dtypes import widened
from gpuragged.ops.axes import along_axis
from gpuragged.rows import lookup
from gpuragged.rows.along import accumulate, floated
from gpuragged.rows.launch import evaluate
from gpuragged.rows.nodes import ITEM, POSITION, identity
from gpuragged.rows.traced import Traced
from gpuragged.tensor import levels, nest


def running(row: Traced, ufunc: np.ufunc, exclusive: bool, reverse: bool) -> Traced:
    """The row function behind `cumsum` and its kin."""
    if exclusive:  # shifting first is exact, where taking each item off its own running total is not
        nothing = row.like(identity(ufunc.__name__, widened(row.dtype)))
        row = lookup.neighbour(row, row.length.like(1 if reverse else -1), nothing)
    return accumulate(ufunc, row, reverse=reverse)


def cumsum(x: Any, axis: int = 0, exclusive: bool = False, reverse: bool = False, name: Any = None) -> Any:
    """Running sums. `exclusive` leaves each item out of its own, and `reverse` starts from the end.

    >>> gr.cumsum(gr.constant([[1, 2, 3], [4]]), axis=1)
    <RaggedTensor [[1, 3, 6], [4]] int64>
    """
    return along_axis(running, x, axis, np.add, bool(exclusive), bool(reverse))


def _softmax(row: Traced) -> Traced:
    row, dtype = floated(row)
    weights = np.exp(row - row.max(0, initial=row.like(-np.inf)))
    return (weights / weights.sum(0)).astype(dtype)


def softmax(logits: Any, axis: int | None = None, name: Any = None) -> Any:
    """exp(logits), scaled to sum to 1 along `axis`, which is the last by default.

    >>> gr.softmax(gr.constant([[0.0, 0.0], [], [900.0]]))
    <RaggedTensor [[0.5, 0.5], [], [1.0]] float64>
    """
    return along_axis(_softmax, logits, -1 if axis is None else axis)


def local_index(x: Any) -> Any:
    """Each item's position within its row.

    >>> gr.local_index(gr.constant([[7, 8], [9]]))
    <RaggedTensor [[0, 1], [0]] int64>
    """
    if isinstance(x, Traced):
        return lookup.local_index(x)
    partitions, values = levels(as_tensor(x, name="x"))
    if partitions:
        return nest(evaluate(POSITION, ITEM, partitions[-1]), partitions)
    backend = backend_of(values)
    with backend.active():
        return backend.xp.arange(len(values))
