"""Finding equal values: the distinct ones of each row, and the groups of a table's keys."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import optree

from gpuragged.backend import Array
from gpuragged.composite import as_tensor
from gpuragged.dispatch import common_device
from gpuragged.ops.items import pick_items
from gpuragged.ops.levels import is_dense, unnest
from gpuragged.ops.lines import sort_lines
from gpuragged.ops.operands import is_listed_values, refuse_traced
from gpuragged.ops.ranking import equal_runs, grouped, item_keys
from gpuragged.partition import RowPartition, one_row
from gpuragged.rows.apply import Items, PerRow, apply
from gpuragged.tensor import RaggedTensor, levels, nest


def _pick_within(x: Any, rows: RowPartition, positions: Array, target: RowPartition) -> Any:
    """For each row of `target`, the items at its `positions` in that row of `x`."""
    return pick_items(x, apply(np.add, target, PerRow(rows.splits[:-1]), Items(positions)))


def unique(x: Any, return_counts: bool = False) -> Any:
    """The distinct items of each row, in the order first seen, and if asked, how often each occurs.

    Items are numbers, strings, or with trailing axes, whole vectors. All NaNs count as one value, as do
    -0.0 and 0.0. The rows of a dense array are along its last axis.

    >>> gr.unique(gr.constant([[7, 3, 7, 7], [], [3]]), return_counts=True)
    (<RaggedTensor [[7, 3], [], [3]] int64>, <RaggedTensor [[3, 1], [], [1]] int64>)
    """
    refuse_traced("unique", x)
    x = as_tensor(x, name="x")
    if not len(x.shape):
        raise ValueError("x must have at least one axis")
    partitions, items = unnest(x, x.ndim - 1) if is_dense(x) else levels(x)
    rows = partitions[-1] if partitions else one_row(items)
    keys, positions = sort_lines(item_keys(items, "x"), rows)
    distinct, runs = equal_runs(keys, rows)
    # The sort is stable, so each run starts with the first sighting.
    first_seen, order = sort_lines(pick_items(positions, runs.splits[:-1]), distinct, indices=return_counts)
    result_rows = (*partitions[:-1], distinct) if partitions else ()
    found = nest(_pick_within(items, rows, first_seen, distinct), result_rows)
    if not return_counts:
        return found
    return found, nest(_pick_within(runs.lengths, distinct, order, distinct), result_rows)


class Groups(NamedTuple):
    keys: Any
    values: Any


def group_by(keys: Any, values: Any, order_by: Any = None) -> Groups:
    """The distinct keys in ascending order, and for each a row of the values that have it.

    `values` is a tensor with an item for each key, or a dict or tuple of them. A group keeps the order of
    the input, or ascends in `order_by`. A key is a number, a string, or a row of either, which orders by its
    first column first. Keys that are NaN make one group, the last.

    >>> users, clicks = gr.group_by([7, 3, 7], {"page": [10, 11, 12]}, order_by=[0.9, 0.5, 0.1])
    >>> users, clicks["page"]
    (array([3, 7]), <RaggedTensor [[11], [12, 10]] int64>)
    """
    leaves, structure = optree.tree_flatten(values, is_leaf=_is_column)
    refuse_traced("group_by", keys, order_by, *leaves)
    device = common_device(keys, order_by, *leaves)
    keys = as_tensor(keys, device, "keys")
    if not len(keys.shape):
        raise ValueError("keys must have at least one axis")

    def column(given: Any, name: str) -> Any:
        x = as_tensor(given, device, name)
        if not len(x.shape) or len(x) != len(keys):
            raise ValueError(f"{name} must have an item for each of {len(keys)} keys, not shape {x.shape}")
        return x

    leaves = [column(leaf, "values") for leaf in leaves]
    ranks = None if order_by is None else item_keys(column(order_by, "order_by"), "order_by")
    order, groups = grouped(item_keys(keys, "keys"))
    distinct = pick_items(keys, pick_items(order, groups.splits[:-1]))
    if ranks is not None:
        _, within = sort_lines(pick_items(ranks, order), groups, keys=False)
        order = _pick_within(order, groups, within, groups)
    columns = [RaggedTensor.from_row_partition(pick_items(x, order), groups) for x in leaves]
    return Groups(distinct, structure.unflatten(columns))


def _is_column(value: Any) -> bool:
    return is_listed_values(value) or (isinstance(value, list) and isinstance(value[0], np.generic))
