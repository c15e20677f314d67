"""Cutting, repeating and reversing along axes."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from gpuragged.arrays import as_axes, as_axis, as_indices, as_int
from gpuragged.backend import Array, Runs
from gpuragged.composite import Composite, to_device
from gpuragged.dispatch import backend_of, common_device
from gpuragged.ops.items import move_items, window
from gpuragged.ops.levels import peel, ragged_rank_of, renest, sizes_of, unnest
from gpuragged.ops.operands import as_operand
from gpuragged.ops.picking import Wanted, fetch, found
from gpuragged.ops.slicing import slice_axis
from gpuragged.partition import RowPartition, uniform_partition
from gpuragged.rows.apply import PerRow, apply
from gpuragged.rows.lookup import local_index
from gpuragged.rows.nodes import INT64
from gpuragged.rows.traced import Traced

_COPIES_AS_RUNS = 4  # beyond this, finding each item's source beats a run for each copy of each row


def split(
    value: Any, num_or_size_splits: Any, axis: int = 0, num: int | None = None, name: Any = None
) -> list[Any]:
    """Pieces along an axis that is not ragged: so many equal ones, or of these sizes, with -1 for the rest.

    >>> gr.split(gr.constant([[1, 2], [], [3]]), [1, -1])
    [<RaggedTensor [[1, 2]] int64>, <RaggedTensor [[], [3]] int64>]
    """
    x = as_operand(value, common_device(value), "value")
    axis = as_axis(axis, x.ndim)
    if (size := sizes_of(x)[axis]) is None:
        raise ValueError(f"cannot split axis {axis}, which is ragged: slice it, or use gr.split_rows")
    sizes = _piece_sizes(_on_host(num_or_size_splits, "num_or_size_splits"), size)
    if num is not None and as_int(num, "num") != len(sizes):
        raise ValueError(f"num is {num}, but num_or_size_splits makes {len(sizes)} pieces")
    edges = itertools.accumulate(sizes, initial=0)
    return [slice_axis(x, axis, slice(*bounds)) for bounds in itertools.pairwise(edges)]


def _on_host(value: Any, name: str) -> np.ndarray:
    return as_indices(to_device(value, "cpu"), None, name)


def _piece_sizes(wanted: np.ndarray, size: int) -> list[int]:
    if wanted.ndim == 0:
        if wanted <= 0 or size % wanted:
            raise ValueError(f"cannot split an axis of size {size} into {wanted} equal pieces")
        return [size // int(wanted)] * int(wanted)
    sizes = wanted.reshape(-1).tolist()
    if sizes.count(-1) == 1:
        sizes[sizes.index(-1)] = size - sum(sizes) - 1
    if wanted.ndim > 1 or sum(sizes) != size or min(sizes, default=0) < 0:
        raise ValueError(f"cannot split an axis of size {size} into pieces of sizes {wanted.tolist()}")
    return sizes


def reverse(tensor: Any, axis: Any, name: Any = None) -> Any:
    """The tensor, back to front along one axis or several.

    >>> gr.reverse(gr.constant([[1, 2], [], [3, 4]]), [1])
    <RaggedTensor [[2, 1], [], [4, 3]] int64>
    """
    x = as_operand(tensor, common_device(tensor), "tensor")
    for one in as_axes(axis, x.ndim):
        x = slice_axis(x, one, slice(None, None, -1))
    return x


def tile(input: Any, multiples: Any, name: Any = None) -> Any:
    """The tensor, repeated `multiples[i]` times along each axis i.

    >>> gr.tile(gr.constant([[1, 2], [3]]), [1, 2])
    <RaggedTensor [[1, 2, 1, 2], [3, 3]] int64>
    """
    x, counts = as_operand(input, common_device(input), "input"), _on_host(multiples, "multiples")
    if counts.shape != (x.ndim,) or (counts < 0).any():
        raise ValueError(f"multiples must be {x.ndim} counts, one for each axis, not {counts.tolist()}")
    # What empties the tensor goes first, and then the inner axes, while there are fewest rows.
    for axis in sorted(range(x.ndim), key=lambda axis: (counts[axis] != 0, -axis)):
        if counts[axis] != 1:
            x = _tile_axis(x, axis, int(counts[axis]))
    return x


def _tile_axis(x: Any, axis: int, copies: int) -> Any:
    backend = backend_of(x)
    partitions, values = peel(x, axis)
    if not isinstance(values, Composite) and (axis > len(partitions) or not partitions):
        return renest(_tile_array(values, axis - len(partitions), copies), partitions)
    if axis == 0:
        if not len(x) or not copies:
            return window(x, 0, 0)
        starts = backend.empty((copies,), INT64)
        with backend.active():
            starts[...] = 0
        return move_items([Runs(x, starts)], uniform_partition(backend, copies, len(x)))
    (*outer, rows), values = unnest(x, axis)
    target = rows.scaled(copies)
    return renest(_tile_rows(values, rows, target, copies), (*outer, target), ragged_rank_of(x))


def _tile_array(array: Array, axis: int, copies: int) -> Array:
    backend, before, after = backend_of(array), array.shape[:axis], array.shape[axis:]
    out = backend.empty((*before, copies * after[0], *after[1:]), array.dtype)
    with backend.active():
        out.reshape(*before, copies, *after)[...] = array.reshape(*before, 1, *after)
    return out


def _tile_rows(values: Any, rows: RowPartition, target: RowPartition, copies: int) -> Any:
    starts, stops = rows.splits[:-1], rows.splits[1:]
    if copies <= _COPIES_AS_RUNS:
        return move_items([Runs(values, starts, stops)] * copies, target) if copies else window(values, 0, 0)
    return fetch(values, lambda wanted: apply(_cycle, target, PerRow(starts), PerRow(stops), wanted))


def _cycle(start: Traced, stop: Traced, wanted: Wanted) -> Traced:
    return found(start + local_index(start) % (stop - start), wanted)
