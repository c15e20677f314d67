"""Python's slices, applied to every row."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuragged.arrays import as_distance, as_indices, contiguous
from gpuragged.backend import Array, Runs
from gpuragged.composite import Composite
from gpuragged.dispatch import backend_of
from gpuragged.ops.items import move_items, take_items, window
from gpuragged.partition import RowPartition, partition_from_lengths, uniform_partition
from gpuragged.rows.apply import Items, apply_flat
from gpuragged.rows.nodes import INT64
from gpuragged.rows.traced import Traced, lift


def slice_axis(x: Any, axis: int, key: slice) -> Any:
    """x[:, ..., key], with `key` at a non-negative `axis`."""
    if key.start is key.stop is key.step is None and isinstance(x, Composite):
        return x
    start, stop, step = map(_bound, (key.start, key.stop, key.step))
    if step == 0:
        raise ValueError("a slice's step cannot be 0")
    if not isinstance(x, Composite):
        return contiguous(x[(slice(None),) * axis + (slice(start, stop, step),)])
    rows, children = x._parts()
    if axis == 0:
        picked = range(len(x))[start:stop:step]
        if picked.step == 1:
            return window(x, picked.start, picked.start + len(picked))
        backend = backend_of(x)
        with backend.active():
            return take_items(x, backend.xp.arange(len(picked)) * picked.step + picked.start)
    if rows is None or axis > 1:
        inner_axis = axis - (rows is not None)
        return x._rebuilt(len(x), rows, [slice_axis(child, inner_axis, key) for child in children])
    return x if (start or 0, stop, step or 1) == (0, None, 1) else _slice_each(x, start, stop, step or 1)


def _bound(value: Any) -> Any:
    return None if value is None else as_distance(value, "a slice's bound")


def slice_rows(x: Any, start: Any = None, stop: Any = None, step: int = 1) -> Any:
    """x[i, start[i]:stop[i]:step] for each row i. A bound is one integer, or one for each row.

    >>> gr.slice_rows(gr.constant([[1, 2, 3], [4, 5]]), [1, 0], [3, -1])
    <RaggedTensor [[2, 3], [4]] int64>
    """
    if not isinstance(x, Composite) or x._parts()[0] is None:
        raise TypeError(f"x must be a ragged tensor, not {type(x).__name__}")
    if (step := as_distance(step, "step")) == 0:
        raise ValueError("step cannot be 0")
    return _slice_each(x, _row_bounds(x, start, "start"), _row_bounds(x, stop, "stop"), step)


def _row_bounds(x: Any, value: Any, name: str) -> Any:
    if value is None or np.ndim(value) == 0:
        return _bound(value)
    bounds = as_indices(value, x.device, name)
    if bounds.shape != (len(x),):
        raise ValueError(f"{name} must have one entry for each of {len(x)} rows, not shape {bounds.shape}")
    return Items(bounds)


def _slice_each(x: Any, start: Any, stop: Any, step: int) -> Any:
    rows, children = x._parts()
    starts, target = _plan(rows, start, stop, step)
    return x._rebuilt(
        len(x), target, [move_items([Runs(child, starts, step=step)], target) for child in children]
    )


def _plan(rows: RowPartition, start: Any, stop: Any, step: int) -> tuple[Array, RowPartition]:
    starts, lengths = apply_flat(_runs, Items(rows.splits[:-1]), Items(rows.splits[1:]), start, stop, step)
    if rows.uniform is not None and not isinstance(start, Items) and not isinstance(stop, Items):
        return starts, uniform_partition(
            rows.backend, rows.count, len(range(rows.uniform)[start:stop:step]), rows.dtype
        )
    if start is None and stop is None and abs(step) == 1:
        return starts, rows
    return starts, partition_from_lengths(lengths, rows.dtype)


def _runs(begin: Traced, end: Traced, start: Any, stop: Any, step: int) -> tuple[Traced, Traced]:
    """Where each row's slice starts, and its length, by the rules of `slice.indices`."""
    length, zero, one = end - begin, begin.like(0), begin.like(1)
    lowest, highest = (zero, length) if step > 0 else (-one, length - one)

    def place(bound: Any, default: Traced) -> Traced:
        if bound is None:
            return default
        bound = lift(begin.trace, bound, INT64)
        return np.clip(np.where(bound < zero, bound + length, bound), lowest, highest)

    first = place(start, lowest if step > 0 else highest)
    last = place(stop, highest if step > 0 else lowest)
    span = np.maximum(last - first if step > 0 else first - last, zero)
    return begin + np.maximum(first, zero), span if abs(step) == 1 else (span + (abs(step) - 1)) // abs(step)
