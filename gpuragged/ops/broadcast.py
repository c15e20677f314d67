"""Broadcasting: the shape that several shapes make, and where each operand's item is for each of its items.

Axes are matched from the last. A uniform axis of size 1 stretches; a ragged row of length 1 does not.
Nothing here is as large as the values: the innermost level is left for the kernel to work out.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuragged.arrays import contiguous
from gpuragged.backend import Array
from gpuragged.composite import Composite, as_tensor, is_records
from gpuragged.dispatch import common_device
from gpuragged.dtypes import INT32, computes
from gpuragged.ops.items import numbered, pick_items, pick_numbered
from gpuragged.partition import RowPartition, partition_from_lengths, uniform_partition
from gpuragged.rows import lookup
from gpuragged.rows.apply import Items, Operand, PerRow, Shared, apply
from gpuragged.rows.nodes import INDEX, INT64, POSITION, ROW_NUMBER
from gpuragged.rows.trace import Table, Trace
from gpuragged.rows.traced import Traced
from gpuragged.shape import DynamicRaggedShape, as_shape, as_size_array, unfolded
from gpuragged.tensor import levels, nest


class Index(enum.Enum):
    """The two index arrays that are never built."""

    SAME = "0, 1, 2, ..."
    FIRST = "0, 0, 0, ..."


class Reading(NamedTuple):
    """How a row of the result reads an operand's items."""

    starts: Index | Array  # the first item for each row; SAME and `advances`: the rows are the operand's own
    advances: bool  # or else that one item serves the whole row
    total: int  # of the operand's items
    inner: tuple[int, ...]  # the shape of one, with as many axes as the result's


class Broadcast:
    """The plan for some shapes: their common `shape`, the `rows` to run on, and how those read each one."""

    def __init__(self, shapes: Sequence[DynamicRaggedShape], device: str) -> None:
        self._shapes, self._rank = shapes, max(shape.rank for shape in shapes)
        ragged = [shape for shape in shapes if shape.row_partitions]
        dtype = INT32 if {shape.dtype for shape in ragged or shapes} == {INT32} else INT64
        if ragged:
            rank, depth = self._rank, self._rank - min(shape.inner_rank for shape in ragged)
            self.inner = self._dense_sizes(depth + 1)
        else:  # an axis of size 1 in front makes dense operands rows too
            sizes, rank = self._dense_sizes(0), max(self._rank, 1) + 1
            depth = 1 + _first_whole_axis(shapes, sizes)
            self.inner = sizes[depth:]
        nested, inners = zip(*(unfolded(shape, depth, device, rank, dtype) for shape in shapes), strict=True)
        count = self._common_size(0, [own[0].count for own in nested])
        indices = [Index.SAME if own[0].count == count else Index.FIRST for own in nested]
        partitions = []
        for axis, level in enumerate(zip(*nested, strict=True), 1):
            rows = self._common_rows(axis, level, indices, count).with_dtype(dtype)
            self.readings = [_reading(rows, *own) for own in zip(level, indices, inners, strict=True)]
            if axis < depth:
                indices = [_item_indices(rows, reading) for reading in self.readings]
            partitions.append(rows)
            count = rows.total
        self.rows = partitions[-1]
        self.partitions = partitions if ragged else []
        self.flat_shape = (count, *self.inner) if ragged else sizes
        self._dtype = dtype

    @property
    def shape(self) -> DynamicRaggedShape:
        return DynamicRaggedShape(self.partitions, self.flat_shape, self._dtype)

    def _refusal(self, reason: str) -> ValueError:
        *others, last = (str(shape.sizes) for shape in self._shapes)
        return ValueError(f"shapes {', '.join(others)} and {last} do not broadcast: {reason}")

    def _common_size(self, axis: int, sizes: Sequence[int]) -> int:
        first, *others = [size for size in dict.fromkeys(sizes) if size != 1] or [1]
        if others:
            rows = f", so row {min(first, others[0])} is in only one" if axis == 0 else ""
            raise self._refusal(f"axis {axis} has sizes {first} and {others[0]}{rows}")
        return first

    def _dense_sizes(self, first_axis: int) -> tuple[int, ...]:
        """The result's sizes from this axis on, where no shape is ragged."""
        padded = [_padded(shape.inner_sizes, self._rank) for shape in self._shapes]
        axes = range(first_axis, self._rank)
        return tuple(self._common_size(axis, [sizes[axis] for sizes in padded]) for axis in axes)

    def _common_rows(
        self, axis: int, level: Sequence[RowPartition], indices: Sequence[Any], count: int
    ) -> RowPartition:
        pairs = list(zip(level, indices, strict=True))
        first, *others = [_repeated(own, index, count) for own, index in pairs if own.uniform != 1] or [
            uniform_partition(level[0].backend, count, 1)
        ]
        for other in others:
            if None not in (first.uniform, other.uniform):
                self._common_size(axis, [first.uniform, other.uniform])  # type: ignore[list-item]
            if (row := first.first_different_row(other)) is not None:
                ours, theirs = (int(rows.lengths[row]) for rows in (first, other))
                raise self._refusal(f"on axis {axis}, row {row} has {ours} and {theirs} values")
            if (first.uniform is None) == (other.uniform is None):
                first = first.merge(other)
            elif other.uniform is None:  # an axis that is ragged in any operand stays so
                first = other
        return first

    def run(self, function: Callable[..., Any], values: Sequence[Any], *options: Any) -> Any:
        """function(*values, *options) as one kernel, giving flat values, or a tuple of them.

        `values` holds the flat values of the first shapes in order, and any numbers among them.
        """
        readings, operands, helpers = iter(self.readings), list[Any](), list[Any]()
        for value in values:
            if isinstance(value, np.generic | int | float):
                operands.append(value)
            else:
                operand, needs = self._operand(value, next(readings))
                operands.append(operand)
                helpers += needs
        if helpers or not any(type(operand) is Items for operand in operands):
            result = apply(_loading, self.rows, function, len(values), *operands, *helpers, *options)
        else:
            result = apply(function, self.rows, *operands, *options)
        if isinstance(result, tuple):
            return tuple(part.reshape(self.flat_shape) for part in result)
        return result.reshape(self.flat_shape)

    def _operand(self, values: Array, reading: Reading) -> tuple[Operand, list[Any]]:
        """How the kernel sees the values, and for a table, the arguments of `_load` that go with it."""
        starts, advances, total, inner = reading
        backend, values = self.rows.backend, values.reshape(total, *inner)
        whole = math.prod(inner) in (1, math.prod(self.inner))
        if starts is Index.SAME and whole:
            return (Items if advances else PerRow)(values), []
        with backend.active():
            if total == 1:
                item = values.reshape(inner)
                return Shared(item if whole else contiguous(backend.xp.broadcast_to(item, self.inner))), []
            offsets = None
            if not whole:
                columns = backend.xp.arange(math.prod(inner), dtype=INT64).reshape(inner)
                offsets = Shared(contiguous(backend.xp.broadcast_to(columns, self.inner)))
        known = starts if isinstance(starts, Index) else PerRow(starts)
        return _Loaded(values if whole else values.reshape(-1)), [known, advances, offsets, math.prod(inner)]


def _padded(sizes: tuple[int, ...], rank: int) -> tuple[int, ...]:
    return (1,) * (rank - len(sizes)) + sizes


def _first_whole_axis(shapes: Sequence[DynamicRaggedShape], sizes: tuple[int, ...]) -> int:
    """The first axis of a dense result after which each operand has all of its values, or just one."""
    padded = [_padded(shape.inner_sizes, len(sizes)) for shape in shapes]
    for axis in range(len(sizes)):
        width = math.prod(sizes[axis + 1 :])
        if sizes[axis] != 1 and all(math.prod(own[axis + 1 :]) in (1, width) for own in padded):
            return axis
    return max(len(sizes) - 1, 0)


def _repeated(own: RowPartition, index: Any, count: int) -> RowPartition:
    """The partition whose row i is as long as own's row index[i]."""
    if index is Index.SAME:
        return own
    if own.uniform is not None:
        return uniform_partition(own.backend, count, own.uniform)
    if index is Index.FIRST:
        even = uniform_partition(own.backend, count, own.total)
        return RowPartition(own.backend, count, even.total, even.splits, even.longest)
    return partition_from_lengths(pick_items(own.lengths, index))


def _reading(rows: RowPartition, own: RowPartition, index: Any, inner: tuple[int, ...]) -> Reading:
    advances = own.uniform != 1 or rows.uniform == 1
    if advances and not isinstance(index, Index):
        index = pick_items(own.splits, index)
    return Reading(index, advances, own.total, inner)


def _item_indices(rows: RowPartition, reading: Reading) -> Index | Array:
    """The operand's item for each of the items in `rows`."""
    starts, advances = reading.starts, reading.advances
    if starts is Index.SAME and advances:
        return Index.SAME
    if reading.total == 1:
        return Index.FIRST
    if isinstance(starts, Index):
        return (rows.with_dtype(INT64).offsets_in_rows if advances else rows.with_dtype(INT64).value_rowids)()
    return apply(lookup.count_from if advances else lookup.repeated, rows, PerRow(starts))


def _per_item(x: Traced, inner: tuple[int, ...]) -> Traced:
    return Traced(x.trace, x.node, True, inner)


class _Loaded(Operand):
    """A table that `_loading` reads for the function."""

    __slots__ = ()

    def stand_in(self, trace: Trace, slot: int) -> Any:
        return trace, trace.table(slot)


def _loading(function: Callable[..., Any], count: int, *args: Any) -> Any:
    """Calls the function with each of its `count` operands as one value for every item."""
    operands, rest = list(args[:count]), args[count:]
    for place, operand in enumerate(operands):
        if isinstance(operand, tuple):
            operand, rest = _load(*operand, *rest[:4]), rest[4:]
        if isinstance(operand, Traced):
            operands[place] = _per_item(operand, operand.inner)
    return function(*operands, *rest)


def _load(
    trace: Trace, table: Table, start: Index | Traced, advances: bool, offsets: Traced | None, width: int
) -> Traced:
    """With `offsets`, the table is flat, and they say which of an item's `width` values each column reads."""
    position = Traced(trace, POSITION, True, ())
    if isinstance(start, Traced):
        item = start + position if advances else start
    elif start is Index.SAME:
        item = position.plain(INDEX if advances else ROW_NUMBER)
    else:
        item = position
    if offsets is not None:
        item = item.with_inner((1,) * offsets.ndim) * width + offsets
    return lookup.load(table, item)


def broadcast_dynamic_shape(shape_x: Any, shape_y: Any, name: Any = None) -> Any:
    """The shape of `x + y`: a `DynamicRaggedShape` if either is one, and otherwise an array on the host.

    >>> gr.broadcast_dynamic_shape(gr.DynamicRaggedShape.from_lengths([2, (2, 1), 1]), [3])
    <DynamicRaggedShape lengths=[2, (2, 1), 3] num_row_partitions=1>
    """
    shapes = as_shape(shape_x, "shape_x"), as_shape(shape_y, "shape_y")
    result = Broadcast(shapes, common_device(*shapes)).shape
    return result if shapes[0] is shape_x or shapes[1] is shape_y else as_size_array(result.inner_sizes)


def broadcast_to(input: Any, shape: Any, name: Any = None) -> Any:
    """`input` stretched to a `DynamicRaggedShape` or a plain shape.

    >>> gr.broadcast_to([[7], [8]], gr.DynamicRaggedShape.from_lengths([2, (3, 1)]))
    <RaggedTensor [[7, 7, 7], [8]] int64>
    """
    target = as_shape(shape)
    device = common_device(input, target)
    tensor = as_tensor(input, device, "input")
    own, values = DynamicRaggedShape.from_tensor(tensor), levels(tensor)[1]
    if is_records(values):
        raise TypeError(f"input must hold numbers or text, not be a {type(values).__name__}")
    plan = Broadcast([own, target], device)
    if plan.shape != target:
        raise ValueError(f"shape {own.sizes} does not broadcast to {target.sizes}, only with it")
    return nest(_stretched(values, plan).reshape(target.inner_sizes), target.row_partitions)


def _stretched(values: Any, plan: Broadcast) -> Any:
    reading = plan.readings[0]
    if values.shape == plan.flat_shape and reading.starts is Index.SAME and reading.advances:
        return values
    if not isinstance(values, Composite) and computes(values.dtype):
        return plan.run(_per_item, [values], plan.inner)
    return pick_numbered(values, plan.run(_per_item, [numbered(values)], plan.inner))
