"""Joining tensors along an axis, old or new."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuragged.arrays import as_array, as_axis
from gpuragged.backend import Array, Runs
from gpuragged.composite import Composite
from gpuragged.dispatch import backend_of, common_device
from gpuragged.dtypes import promote
from gpuragged.ops.dims import expand_dims
from gpuragged.ops.items import join_items, move_items, window
from gpuragged.ops.levels import (
    as_ragged,
    is_dense,
    peel,
    ragged_rank_of,
    renest,
    shared_levels,
    splits_dtype,
    unnest,
    with_ragged_rank,
    with_ragged_rows,
)
from gpuragged.ops.operands import as_operand, common_dtype, is_python
from gpuragged.partition import RowPartition, partition_from_lengths, uniform_partition
from gpuragged.rows.apply import Items, apply_flat
from gpuragged.rows.nodes import INT64
from gpuragged.rows.traced import Traced

_TERMS = 4  # of one sum of splits, so that any number of tensors needs few kernels


def concat(values: Sequence[Any], axis: int, name: Any = None) -> Any:
    """The tensors end to end along `axis`. They agree on the axes before it, and their dtypes promote.

    >>> x, y = gr.constant([[1, 2], [3]]), gr.constant([[], [4, 5]], dtype=np.int64)
    >>> gr.concat([x, y], 0)
    <RaggedTensor [[1, 2], [3], [], [4, 5]] int64>
    >>> gr.concat([x, y], 1)
    <RaggedTensor [[1, 2], [3, 4, 5]] int64>
    """
    xs = _operands(values if isinstance(values, list | tuple) else [values])
    return _concat(xs, as_axis(axis, xs[0].ndim))


def stack(values: Sequence[Any], axis: int = 0, name: Any = None) -> Any:
    """The tensors side by side along a new axis, as `tf.ragged.stack` gives: their sizes may differ.

    >>> gr.stack([np.array([1, 2]), np.array([3])])
    <RaggedTensor [[1, 2], [3]] int64>
    >>> gr.stack([gr.constant([[1, 2], [3]]), gr.constant([[4], [5]])], axis=1)
    <RaggedTensor [[[1, 2], [4]], [[3], [5]]] int64>
    """
    xs = _operands(values if isinstance(values, list | tuple) else [values])
    rank = xs[0].ndim
    axis = as_axis(axis, rank + 1)
    if rank == 0 or (all(map(is_dense, xs)) and axis >= max(rank - 1, 1)):
        return _concat([expand_dims(x, axis) for x in xs], axis)
    xs = [with_ragged_rows(x) if is_dense(x) and rank > 1 else x for x in xs]
    if axis == 0:
        rows = partition_from_lengths(np.array([len(x) for x in xs], INT64))
        joined = _concat(xs, 0)
        return renest(joined, [rows.with_dtype(splits_dtype(joined)).to(common_device(joined))])
    stacked = _concat([expand_dims(x, axis) for x in xs], axis)
    if axis > max(map(ragged_rank_of, xs)):
        return stacked
    (*outer, rows), inner = unnest(stacked, axis)
    return renest(inner, (*outer, as_ragged(rows)))


def dense_stack(values: Sequence[Any], axis: int = 0, name: Any = None) -> Any:
    """As `stack`, but arrays must have one shape, and give an array, as with `tf.stack`.

    >>> gr.dense_stack([[1, 2], [3, 4]], axis=1)
    array([[1, 3],
           [2, 4]])
    """
    xs = _operands(values if isinstance(values, list | tuple) else list(values))
    if not all(map(is_dense, xs)):
        return stack(xs, axis)
    if odd := [x.shape for x in xs if x.shape != xs[0].shape]:
        raise ValueError(f"cannot stack shapes {xs[0].shape} and {odd[0]}: gr.stack gives a ragged result")
    axis = as_axis(axis, xs[0].ndim + 1)
    return _concat([expand_dims(x, axis) for x in xs], axis)


def _operands(values: Sequence[Any]) -> list[Any]:
    if not values:
        raise ValueError("values must hold at least one tensor")
    device = common_device(*values)
    xs = [as_operand(value, device, "values") for value in values]
    if len(ranks := {x.ndim for x in xs}) > 1:
        raise ValueError(f"the tensors must have one rank, not {' and '.join(map(str, sorted(ranks)))}")
    if not any(map(is_python, values)):
        return xs
    flats = [peel(x)[1] for x in xs]
    if (model := next((flat for flat in flats if isinstance(flat, Composite)), None)) is not None:
        return [
            _without_items(x, model) if is_python(value) and not flat.size else x
            for value, x, flat in zip(values, xs, flats, strict=True)
        ]
    dtype = common_dtype(values, flats)
    return [
        as_operand(value, device, "values", dtype) if is_python(value) and x.dtype != dtype else x
        for value, x in zip(values, xs, strict=True)
    ]


def _without_items(empty: Any, model: Any) -> Any:
    """Empty lists as text or records, like `model`."""
    partitions, _ = unnest(empty, empty.ndim - 1)
    return renest(window(unnest(model, model.ndim - 1)[1], 0, 0), partitions, ragged_rank_of(empty))


def _concat(xs: list[Any], axis: int) -> Any:
    if len(xs) == 1:
        return xs[0]
    depths = [ragged_rank_of(x) for x in xs]
    depth = max(depths)
    xs = [x if own == depth else with_ragged_rank(x, depth) for x, own in zip(xs, depths, strict=True)]
    if axis > depth and not any(isinstance(peel(x)[1], Composite) for x in xs):
        outer, arrays = shared_levels(xs, depth, "the tensors")
        return renest(_concat_arrays(arrays, axis - depth), outer)
    if axis == 0:
        return join_items(xs)
    outer, inner = shared_levels(xs, axis - 1, "the tensors")
    partitions, values = zip(*(unnest(x, 1) for x in inner), strict=True)
    target, joined = concat_rows([rows for (rows,) in partitions], _alike(values))
    return renest(joined, (*outer, target), depth)


def concat_rows(partitions: Sequence[RowPartition], values: Sequence[Any]) -> tuple[RowPartition, Any]:
    """Row i of each tensor, end to end. The splits are the sum of theirs, so nothing is read back."""
    first = partitions[0]
    dtype = first.dtype if all(rows.dtype == first.dtype for rows in partitions) else INT64
    if all(rows.uniform is not None for rows in partitions):
        length = sum(rows.uniform or 0 for rows in partitions)
        target = uniform_partition(first.backend, first.count, length, dtype)
    else:
        terms = [rows.splits for rows in partitions]
        while len(terms) > 1:
            terms[-_TERMS:] = [apply_flat(_sum, *map(Items, terms[-_TERMS:]))]
        total = sum(rows.total for rows in partitions)
        target = RowPartition(first.backend, first.count, total, terms[0], dtype=dtype)
    parts = [
        Runs(own, rows.splits[:-1], rows.splits[1:]) for rows, own in zip(partitions, values, strict=True)
    ]
    return target, move_items(parts, target)


def _sum(first: Traced, *others: Traced) -> Traced:
    return sum(others, first)


def _concat_arrays(arrays: Sequence[Array], axis: int) -> Array:
    before, after = arrays[0].shape[:axis], arrays[0].shape[axis + 1 :]
    for array in arrays:
        if (array.shape[:axis], array.shape[axis + 1 :]) != (before, after):
            raise ValueError(
                f"cannot join items of shape {arrays[0].shape[1:]} and items of shape {array.shape[1:]}"
            )
    backend, size = backend_of(*arrays), sum(array.shape[axis] for array in arrays)
    out, done = backend.empty((*before, size, *after), promote(*{array.dtype for array in arrays})), 0
    with backend.active():
        for array in arrays:
            out[(slice(None),) * axis + (slice(done, done := done + array.shape[axis]),)] = array
    return out


def _alike(xs: Sequence[Any]) -> Sequence[Any]:
    """The tensors in one dtype, as the mover needs them. Raises unless their items are of one kind."""
    if not any(isinstance(x, Composite) for x in xs) and len({(x.dtype, x.shape[1:]) for x in xs}) == 1:
        return xs
    model = join_items([_emptied(x) for x in xs])
    return [_cast_like(x, model) for x in xs]


def _emptied(x: Any) -> Any:
    if not isinstance(x, Composite):
        return x[:0]
    rows, children = x._parts()
    no_rows = None if rows is None else uniform_partition(rows.backend, 0, rows.uniform or 0)
    return x._rebuilt(0, no_rows, [_emptied(child) for child in children])


def _cast_like(x: Any, model: Any) -> Any:
    if not isinstance(x, Composite):
        return as_array(x, dtype=model.dtype)
    rows, children = x._parts()
    pairs = zip(children, model._parts()[1], strict=True)
    return x._rebuilt(len(x), rows, [_cast_like(child, like) for child, like in pairs])
