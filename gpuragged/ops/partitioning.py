"""Dealing items out to numbered parts, and converting between row splits and segment ids."""

from __future__ import annotations

from typing import Any

from gpuragged.arrays import as_index_dtype, as_int
from gpuragged.backend import Array
from gpuragged.dispatch import common_device
from gpuragged.ops.dims import expand_dims
from gpuragged.ops.gather import as_index_tensor
from gpuragged.ops.items import check_indices, keep_items, pick_items
from gpuragged.ops.levels import renest, shared_levels, splits_dtype
from gpuragged.ops.operands import as_operand
from gpuragged.ops.regroup import Groups
from gpuragged.partition import RowPartition
from gpuragged.rows.apply import Items, apply_flat
from gpuragged.rows.traced import Traced

_PARTS_BY_MASK = 8  # up to here, a pass for each part is quicker than a sort


def dynamic_partition(data: Any, partitions: Any, num_partitions: int, name: Any = None) -> list[Any]:
    """One tensor for each part, with the items of `data` that `partitions` gives its number, in order.

    >>> gr.dynamic_partition(gr.constant([[1, 2], [], [3]]), [1, 0, 1], 2)
    [<RaggedTensor [[]] int64>, <RaggedTensor [[1, 2], [3]] int64>]
    """
    values, ids, count = _numbered(data, partitions, num_partitions)
    if count > _PARTS_BY_MASK:
        return list(_grouped(values, ids, count))
    return [keep_items(values, apply_flat(_is_part, Items(ids), part)) for part in range(count)]


def _is_part(ids: Traced, part: int) -> Traced:
    return ids == part


def stack_dynamic_partitions(data: Any, partitions: Any, num_partitions: int, name: Any = None) -> Any:
    """The parts that `dynamic_partition` gives, as the rows of one tensor.

    >>> gr.stack_dynamic_partitions([10, 20, 30], [2, 0, 2], 4)
    <RaggedTensor [[20], [], [10, 30], []] int64>
    """
    return _grouped(*_numbered(data, partitions, num_partitions))


def _numbered(data: Any, partitions: Any, num_partitions: Any) -> tuple[Any, Array, int]:
    """The items, each one's checked part, and the number of parts."""
    device, count = common_device(data, partitions), as_int(num_partitions, "num_partitions", 0)
    data, ids = as_operand(data, device, "data"), as_index_tensor(partitions, device, "partitions")
    if ids.ndim > data.ndim:
        raise ValueError(f"partitions has {ids.ndim} axes, more than the {data.ndim} of data")
    if ids.ndim == 0:
        data, ids = expand_dims(data, 0), ids.reshape(1)
    _, (values, ids) = shared_levels([data, ids], ids.ndim - 1, "data and partitions")
    check_indices(ids, count, "partitions")
    return values, ids, count


def _grouped(values: Any, ids: Array, count: int) -> Any:
    rows, order = Groups.by_id(ids, count)
    return renest(pick_items(values, order), [rows.with_dtype(splits_dtype(values))])


def row_splits_to_segment_ids(splits: Any, name: Any = None, out_type: Any = None) -> Array:
    """The row of each value, in the dtype of `splits` by default.

    >>> gr.row_splits_to_segment_ids([0, 2, 2, 3])
    array([0, 0, 2])
    """
    return _in_dtype(RowPartition.from_row_splits(splits), out_type).value_rowids()


def segment_ids_to_row_splits(
    segment_ids: Any, num_segments: int | None = None, out_type: Any = None, name: Any = None
) -> Array:
    """The row splits for ascending ids. `num_segments` adds empty rows at the end.

    >>> gr.segment_ids_to_row_splits([0, 0, 2], 4)
    array([0, 2, 2, 3, 3])
    """
    return _in_dtype(RowPartition.from_value_rowids(segment_ids, num_segments), out_type).row_splits()


def _in_dtype(rows: RowPartition, out_type: Any) -> RowPartition:
    return rows if out_type is None else rows.with_dtype(as_index_dtype(out_type, "out_type"))
