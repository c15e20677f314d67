"""Ragged tensors from Python's nested lists."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from gpuragged.arrays import as_array, as_index_dtype, as_int
from gpuragged.composite import as_tensor, holds_strings
from gpuragged.dispatch import common_device, is_array
from gpuragged.ops.items import join_items
from gpuragged.ops.levels import with_ragged_rank
from gpuragged.partition import partition_from_lengths
from gpuragged.rows.nodes import INT64
from gpuragged.tensor import MAX_RANK, levels, nest

_SEQUENCES = (list, tuple, range)


def constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    name: Any = None,
    row_splits_dtype: Any = np.int64,
) -> Any:
    """A ragged tensor from nested lists, tuples or arrays. A scalar or a flat list gives a plain array.

    Every level is ragged, unless `ragged_rank` or `inner_shape` says that the innermost ones are dense.

    >>> gr.constant([[1, 2], [], [3]])
    <RaggedTensor [[1, 2], [], [3]] int64>
    >>> gr.constant([[[1, 2]], []], ragged_rank=1).shape
    (2, None, 2)
    """
    splits_dtype = as_index_dtype(row_splits_dtype)
    nested_lengths, values = _flatten(pylist, dtype)
    inner = None if inner_shape is None else tuple(as_int(size, "inner_shape", 0) for size in inner_shape)
    depth = len(nested_lengths) + max(values.ndim - 1, 0)
    if ragged_rank is None:
        ragged_rank = max(
            depth - len(inner or ()), 0 if len(values.shape) == 0 or values.size else min(depth, 1)
        )
    ragged_rank = as_int(ragged_rank, "ragged_rank", 0)
    if ragged_rank >= MAX_RANK:
        raise ValueError(f"ragged_rank must be under {MAX_RANK}")
    wanted = ragged_rank + len(inner or ())
    if (wanted > depth and values.size) or (inner is not None and wanted < depth):
        raise ValueError(
            f"pylist has {depth + 1} levels, but ragged_rank and inner_shape call for {wanted + 1}"
        )
    if values.ndim == 0:
        return values
    # The axes of arrays, and levels that nothing reaches down to, count like any other.
    uniform, values = levels(with_ragged_rank(values, values.ndim - 1))
    nested_lengths += [np.full(rows.count, rows.uniform, INT64) for rows in uniform]
    nested_lengths += [np.empty(0, INT64)] * (wanted - depth)
    found = tuple(
        _one_size(lengths, axis, None if inner is None else inner[axis - ragged_rank - 1])
        for axis, lengths in enumerate(nested_lengths[ragged_rank:], ragged_rank + 1)
    )
    partitions = [partition_from_lengths(lengths, splits_dtype) for lengths in nested_lengths[:ragged_rank]]
    values = values.reshape((partitions[-1].total if partitions else len(pylist), *found))
    device = common_device(values)
    return nest(values, [rows.to(device) for rows in partitions])


def _one_size(lengths: np.ndarray, axis: int, wanted: int | None) -> int:
    size = wanted if wanted is not None else int(lengths[0]) if len(lengths) else 0
    if (odd := lengths != size).any():
        row = int(odd.argmax())
        raise ValueError(f"axis {axis} of pylist must have size {size}, but its row {row} has {lengths[row]}")
    return size


def _is_sequence(item: Any) -> bool:
    return isinstance(item, _SEQUENCES) or (is_array(item) and item.ndim > 0)


def _flatten(pylist: Any, dtype: Any) -> tuple[list[np.ndarray], Any]:
    """The row lengths at each level below the first, and the values under them."""
    if not _is_sequence(pylist) or (is_array(pylist) and pylist.dtype != object):
        return [], as_array(pylist, None, dtype, "pylist")
    items, nested_lengths = list(pylist), list[np.ndarray]()
    while items and _is_sequence(items[0]):
        kinds = set(map(type, items))
        if not kinds.issubset(_SEQUENCES) and not all(map(_is_sequence, items)):
            row = next(row for row, item in enumerate(items) if not _is_sequence(item))
            raise ValueError(
                f"pylist must nest to one depth, but row {row} of axis {len(nested_lengths) + 1} is {items[row]!r}"
            )
        if len(nested_lengths) + 1 >= MAX_RANK:
            raise ValueError(f"pylist nests deeper than the limit of {MAX_RANK} levels")
        nested_lengths.append(np.fromiter(map(len, items), INT64, len(items)))
        if (joined := _join_arrays(items, kinds, dtype)) is not None:
            return nested_lengths, joined
        items = list(itertools.chain.from_iterable(items))
    if holds_strings(items):
        return nested_lengths, as_tensor(items, name="pylist")
    try:
        return nested_lengths, as_array(items, None, dtype, "pylist")
    except ValueError:
        if any(map(_is_sequence, items)):
            raise ValueError(
                "pylist must nest to one depth, but holds both numbers and lists at its last"
            ) from None
        raise


def _join_arrays(items: list[Any], kinds: set[type], dtype: Any) -> Any:
    """Rows that are arrays with one item shape, joined without a look at each value; otherwise None."""
    if kinds.issubset(_SEQUENCES):
        return None
    rows = [item for item in items if len(item) or is_array(item)]
    if (
        not all(is_array(row) and row.dtype != object for row in rows)
        or len({row.shape[1:] for row in rows}) > 1
    ):
        return None
    # An empty array is float64 only for want of anything better, so it has no say in the dtype.
    rows = [row for row in rows if len(row)] or rows[:1]
    joined = join_items([as_array(row, name="pylist") for row in rows])
    return as_array(joined.copy() if len(rows) == 1 else joined, None, dtype, "pylist")
