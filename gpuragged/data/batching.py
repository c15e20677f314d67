"""Elements into batches, and back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import optree

from gpuragged.data import leaves, specs
from gpuragged.data.blocks import Block, Columns, join, name_of, one, slices_of
from gpuragged.data.errors import Failure, fatal
from gpuragged.data.graph import Input, Piece, Run, Stream
from gpuragged.dispatch import backend_of, is_array
from gpuragged.ops.items import join_items
from gpuragged.partition import RowPartition
from gpuragged.specs import RaggedTensorSpec
from gpuragged.structured import StructuredTensor, under
from gpuragged.tensor import RaggedTensor
from gpuragged.text import Text


def batch(size: int, drop_remainder: bool, style: Dense, run: Run, source: Input) -> Stream:
    spec = specs.known(source.stage)
    held: list[Block] = []
    room = size

    def stacked() -> Piece:
        try:
            return one(style.stack(join(held), spec))
        except (TypeError, ValueError) as error:
            return fatal(error)  # no one record is to blame

    for piece in source:
        if isinstance(piece, Failure):
            yield piece.displaced()  # the batch so far is kept
            continue
        start = 0
        while start < len(piece):
            held.append(piece.window(start, start + room))
            start, room = start + room, room - len(held[-1])
            if room == 0:
                yield run.call(stacked)
                held, room = [], size
    if held and not drop_remainder:
        yield run.call(stacked)


def unbatch(run: Run, source: Input) -> Stream:
    for piece in source:
        if isinstance(piece, Failure):
            yield piece.displaced()
            continue
        for element in piece:
            try:
                yield slices_of(element, "unbatch")
            except ValueError as error:
                yield fatal(error)


class Dense:
    """How `batch` stacks. A column is a tensor of a columnar block, or a list with a tensor per element."""

    def stack(self, block: Block, spec: Any) -> Any:
        columns, structure = (
            (block.columns, block.structure) if isinstance(block, Columns) else _transposed(block)
        )
        parts = zip(columns, specs.by_leaf(spec, structure), self._settings(structure), strict=True)
        stacked: list[Any] = []
        try:
            stacked.extend(self._column(*part) for part in parts)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"cannot batch {name_of(structure.paths()[len(stacked)])}: {error}") from None
        return structure.unflatten(stacked)

    def describe(self, size: int | None, spec: Any) -> Any:
        if not specs.is_complete(spec):
            return optree.tree_map(lambda _: specs.UNKNOWN, spec)
        found, structure = optree.tree_flatten(spec)
        parts = zip(found, self._settings(structure), strict=True)
        return structure.unflatten([self._spec(size, *part) for part in parts])

    def _settings(self, structure: optree.PyTreeSpec) -> Sequence[Any]:
        return [None] * structure.num_leaves

    def _column(self, column: Any, spec: Any, setting: Any) -> Any:
        if not isinstance(column, list):
            return column
        return _stacked(column, spec.ragged_rank + 1 if isinstance(spec, RaggedTensorSpec) else 0)

    def _spec(self, size: int | None, spec: Any, setting: Any) -> Any:
        return specs.batched(spec, size)


@dataclass(frozen=True)
class Ragged(Dense):
    """What is ragged follows from the spec, not from the shapes that happen to meet in a batch."""

    splits_dtype: np.dtype

    def _column(self, column: Any, spec: Any, setting: Any) -> Any:
        if isinstance(column, list):
            depth = _depth_of_items(column) if spec is specs.UNKNOWN else specs.ragged_depth(spec)
            column = _stacked(column, depth)
        elif _is_dense(column) and column.ndim > 1:
            depth = 1 if spec is specs.UNKNOWN else specs.ragged_depth(spec)
            sizes = np.broadcast_to(np.array(column.shape[1 : depth + 1], np.int64), (len(column), depth))
            column = _in_levels(_flattened(column, depth + 1), sizes)
        return column.with_row_splits_dtype(self.splits_dtype) if isinstance(column, RaggedTensor) else column

    def _spec(self, size: int | None, spec: Any, setting: Any) -> Any:
        return specs.batched(spec, size, self.splits_dtype)


@dataclass(frozen=True)
class Padded(Dense):
    shapes: Any
    values: Any

    def _settings(self, structure: optree.PyTreeSpec) -> Sequence[Any]:
        shapes = specs.spread("padded_shapes", self.shapes, structure)
        return list(zip(shapes, specs.spread("padding_values", self.values, structure), strict=True))

    def _column(self, column: Any, spec: Any, setting: Any) -> Any:
        if isinstance(column, list):
            column = _stacked(column, _depth_of_items(column))
        return leaves.padded(column, specs.as_shape(setting[0]), setting[1])

    def _spec(self, size: int | None, spec: Any, setting: Any) -> Any:
        return specs.padded(spec, size, specs.as_shape(setting[0]))


def _transposed(elements: Sequence[Any]) -> tuple[list[Any], optree.PyTreeSpec]:
    structure = optree.tree_structure(elements[0])
    rows = []
    for element in elements:
        found, other = optree.tree_flatten(element)
        if other != structure:
            raise ValueError(f"cannot batch elements of different structures, {structure} and {other}")
        rows.append(found)
    return list(map(list, zip(*rows, strict=True))), structure


def _is_dense(item: Any) -> bool:
    return is_array(item) or isinstance(item, Text)


def _is_filled(item: Any) -> bool:
    return not _is_dense(item) or item.shape != (0,)


def _depth_of_items(items: list[Any]) -> int:
    """The first axis, and as many more as it takes to cover those whose sizes differ."""
    shapes = {item.shape for item in items if _is_dense(item) and _is_filled(item)}
    if not shapes:
        return int(_is_dense(items[0]))
    differing = [axis for axis, sizes in enumerate(zip(*shapes, strict=False)) if len(set(sizes)) > 1]
    return min(max(differing, default=0) + 1, *map(len, shapes))


def _stacked(items: list[Any], depth: int) -> Any:
    """One tensor of `items`. The first `depth` axes of arrays become ragged."""
    if all(isinstance(item, str) for item in items):
        return Text(items)
    if any(isinstance(item, str) for item in items):
        raise TypeError("some are strings and some are not")
    model = next((item for item in items if _is_filled(item)), None) if depth else items[0]
    model = next((item for item in items if isinstance(item, Text)), items[0]) if model is None else model
    if isinstance(model, RaggedTensor | StructuredTensor):
        return _stacked_composites(items, model)
    dtypes = {item.dtype for item in items if _is_filled(item)}
    if {dtype.kind for dtype in dtypes} == {"i", "u"} and np.result_type(*dtypes).kind == "f":
        raise TypeError("some are uint64 and some are signed, and no integer dtype holds both")
    if depth == 0:
        if len(shapes := dict.fromkeys(item.shape for item in items)) > 1:
            first, second, *_ = shapes
            raise ValueError(f"it has shapes {first} and {second}. Use ragged_batch or padded_batch")
        if isinstance(model, Text):
            return join_items(items).reshape(len(items), *model.shape)
        backend = backend_of(*items)
        with backend.active():
            return np.array(items) if backend.xp is np else backend.xp.stack(items)
    # An empty list says nothing of the dtype or the inner shape.
    nothing = model[:0] if model.ndim else None
    items = [nothing if item.shape == (0,) and nothing is not None else item for item in items]
    if len({(item.ndim, item.shape[depth:]) for item in items}) > 1 or model.ndim < depth:
        raise ValueError(
            f"its shapes do not fit one ragged tensor: {sorted({item.shape for item in items})[:4]}"
        )
    sizes = np.array([item.shape[:depth] for item in items], np.int64)
    return _in_levels(join_items([_flattened(item, depth) for item in items]), sizes)


def _flattened(item: Any, axes: int) -> Any:
    return item.reshape(math.prod(item.shape[:axes]), *item.shape[axes:])


def _in_levels(values: Any, sizes: np.ndarray) -> Any:
    """Row i of `sizes` has the leading sizes of element i, whose items lie end to end in `values`."""
    for axis in reversed(range(sizes.shape[1])):
        values = _in_rows(values, sizes[:, axis].repeat(sizes[:, :axis].prod(axis=1)))
    return values


def _stacked_composites(items: list[Any], model: Any) -> Any:
    if model.ndim == 0:  # single records
        fields = {
            name: [leaves.as_leaf(item.field_value(name)) for item in items] for name in model.field_names()
        }
        stacked = {name: _stacked(column, _depth_of_items(column)) for name, column in fields.items()}
        return StructuredTensor.from_fields(stacked, shape=[len(items)])
    lengths = np.array([len(item) for item in items], np.int64)
    return _in_rows(join_items([item for item in items if len(item)] or [model]), lengths)


def _in_rows(values: Any, lengths: np.ndarray) -> Any:
    rows = RowPartition.from_row_lengths(lengths).to(backend_of(values).device)
    return under(values, [rows])
