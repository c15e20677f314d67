"""Finding equal values: the distinct ones of each row, and the groups of a table's keys."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from gpuragged.arrays import as_words
from gpuragged.backend import Array
from gpuragged.composite import as_tensor
from gpuragged.dispatch import backend_for, common_device
from gpuragged.ops.items import take_items
from gpuragged.ops.levels import with_ragged_rank
from gpuragged.ops.lines import numeric_levels, order_key, refuse_traced, sort_lines
from gpuragged.partition import RowPartition, partition_from_lengths, uniform_partition
from gpuragged.rows import lookup
from gpuragged.rows.apply import Indexed, Items, PerRow, apply
from gpuragged.rows.trace import Table
from gpuragged.rows.traced import Traced
from gpuragged.tensor import RaggedTensor, levels, nest


def _equal_runs(keys: Array, rows: RowPartition) -> tuple[RowPartition, RowPartition]:
    """For sorted rows: the rows cut into runs of equal keys, and those runs cut into items. One sync."""
    backend = rows.backend
    is_first, lengths = apply(_first_of_equals, rows, Items(keys))
    outer = partition_from_lengths(lengths, rows.dtype)
    (starts,) = backend.compact(is_first, [None], outer.total)
    with backend.active():
        splits = backend.xp.concatenate([starts, backend.xp.full(1, rows.total, starts.dtype)])
    return outer, RowPartition(backend, outer.total, rows.total, splits)


def _first_of_equals(row: Traced) -> tuple[Traced, Traced]:
    key, position = order_key(row), lookup.local_index(row)
    is_first = (position == position.like(0)) | (key != lookup.neighbour(key, position.like(-1), key))
    return is_first, is_first.sum(0)


def _reordered(values: Array, starts: Array, positions: Array, rows: RowPartition) -> Array:
    """values[starts[i] + p] for each of the `positions` p in row i."""
    words = Indexed(as_words(values).reshape(-1))
    return apply(_load_from, rows, words, PerRow(starts), Items(positions)).view(values.dtype)


def _load_from(values: Table, start: Traced, position: Traced) -> Traced:
    return lookup.load(values, start + position)


def unique(x: Any, return_counts: bool = False) -> Any:
    """The distinct values of each row, in the order first seen, and if asked, how often each occurs.

    All NaNs count as one value, as do -0.0 and 0.0.

    >>> gr.unique(gr.constant([[7, 3, 7, 7], [], [3]]), return_counts=True)
    (<RaggedTensor [[7, 3], [], [3]] int64>, <RaggedTensor [[3, 1], [], [1]] int64>)
    """
    partitions, values = numeric_levels(x, "unique")
    if values.ndim == 0:
        raise ValueError("x must have at least one axis")
    partitions, values = levels(with_ragged_rank(nest(values, partitions), len(partitions) + values.ndim - 1))
    rows = (
        partitions[-1]
        if partitions
        else uniform_partition(backend_for(common_device(values)), 1, len(values))
    )
    keys, positions = sort_lines(values, rows)
    distinct, runs = _equal_runs(keys, rows)
    # The sort is stable, so each run starts with the first sighting.
    first_seen, order = sort_lines(
        take_items(positions, runs.splits[:-1], None), distinct, indices=return_counts
    )
    result_rows = (*partitions[:-1], distinct) if partitions else ()
    found = nest(_reordered(values, rows.splits[:-1], first_seen, distinct), result_rows)
    if not return_counts:
        return found
    return found, nest(_reordered(runs.lengths, distinct.splits[:-1], order, distinct), result_rows)


class Groups(NamedTuple):
    keys: Any
    values: Any


def group_by(keys: Any, values: Any, order_by: Any = None) -> Groups:
    """The distinct keys in ascending order, and for each a row of the values that have it.

    `values` is a tensor with an item for each key, or a dict or tuple of them. A group keeps the order of
    the input, or ascends in `order_by`. Keys that are NaN make one group, the last.

    >>> users, clicks = gr.group_by([7, 3, 7], {"page": [10, 11, 12]}, order_by=[0.9, 0.5, 0.1])
    >>> users, clicks["page"]
    (array([3, 7]), <RaggedTensor [[11], [12, 10]] int64>)
    """
    import optree

    leaves, structure = optree.tree_flatten(values, is_leaf=_is_listed_data)
    refuse_traced("group_by", keys, order_by, *leaves)
    device = common_device(keys, order_by, *leaves)
    keys = _column(keys, device, "keys")
    leaves = [_one_for_each(as_tensor(leaf, device), len(keys), "values") for leaf in leaves]
    if order_by is not None:
        order_by = _one_for_each(_column(order_by, device, "order_by"), len(keys), "order_by")
    whole = uniform_partition(backend_for(device), 1, len(keys))
    sorted_keys, order = sort_lines(keys, whole)
    _, groups = _equal_runs(sorted_keys, whole)
    if order_by is not None:
        _, within = sort_lines(take_items(order_by, order, None), groups, keys=False)
        order = _reordered(order, groups.splits[:-1], within, groups)
    grouped: list[Any] = [RaggedTensor(take_items(leaf, order, None), groups) for leaf in leaves]
    return Groups(take_items(sorted_keys, groups.splits[:-1], None), structure.unflatten(grouped))


def _is_listed_data(value: Any) -> bool:
    """Whether this is a list that spells out an array, as opposed to a list of tensors."""
    while isinstance(value, list) and value:
        if not (getattr(value := value[0], "shape", ()) or isinstance(value, list | tuple | Mapping)):
            return True
    return isinstance(value, list)


def _column(value: Any, device: str, name: str) -> Array:
    partitions, array = numeric_levels(as_tensor(value, device, name), "group_by", name)
    if partitions or array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, not of shape {nest(array, partitions).shape}")
    return array


def _one_for_each(x: Any, count: int, name: str) -> Any:
    if not len(x.shape) or len(x) != count:
        raise ValueError(f"{name} must have an item for each of {count} keys, not shape {x.shape}")
    return x
