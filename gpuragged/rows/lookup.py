"""Reading other places than the current item's: table loads, indexing within a row, and neighbours."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpuragged.arrays import as_array, contiguous
from gpuragged.rows.nodes import COLUMN, INDEX, INT64, ITEM, POSITION, START, UNIFORM, Node, in_order, node
from gpuragged.rows.trace import Table, TraceError
from gpuragged.rows.traced import Traced, implements, is_number, lift
from gpuragged.rows.ufuncs import full_like, where

OUT_OF_RANGE = "{name} holds {{}} {place}, which is out of range for size {{}}"


def local_index(row: Traced) -> Traced:
    return row.plain(POSITION)


def count_from(first: Traced) -> Traced:
    """first, first + 1, ... along the row."""
    return first + local_index(first)


def repeated(value: Traced) -> Traced:
    """A row's int64 value, once for each of its items."""
    return full_like(local_index(value), value)


def load(table: Table, index: Traced) -> Traced:
    """table[index], or 0 for an int64 index out of range."""
    has_columns = math.prod(table.inner) != 1
    if has_columns and math.prod(index.inner) != 1:
        # One column number cannot count both the index's trailing axes and the table's.
        trace, backend = index.trace, index.trace.rows.backend
        indices, array = trace.force(index.result), trace.operands[table.slot]
        loaded = backend.empty(indices.shape + table.inner, table.dtype)
        with backend.active():
            loaded[...] = array.take(indices.clip(0, len(array) - 1), axis=0) if len(array) else 0
        return Traced(trace, *trace.feed(loaded, index.per_item))
    varies = COLUMN if has_columns else UNIFORM
    value = node("load", table.dtype, index.node, detail=(table.slot, has_columns), varies=varies)
    return Traced(index.trace, value, index.per_item, index.inner + table.inner)


def _as_index(index: Traced) -> Traced:
    if index.dtype.kind not in "iu":
        raise TraceError(
            f"a row function cannot index with {index.dtype} values: write np.where(mask, row, 0), "
            "or apply gr.boolean_mask outside it"
        )
    return index.astype(INT64)


def gather(table: Any, index: Traced, name: str = "indices", place: str = "in row {row}") -> Traced:
    """table[index] for an array or a `Table`. An index outside it is an error, a negative one too."""
    if not isinstance(table, Table):
        array = as_array(table, index.trace.rows.device, name="the table")
        if array.ndim == 0:
            raise ValueError("cannot gather from a scalar")
        table = index.trace.table(index.trace.add(array))
    require_within(index, index.plain(table.extent), name, place)
    return load(table, _as_index(index))


def require_within(index: Traced, size: Traced, name: str, place: str) -> None:
    inside = _as_index(index).view(np.uint64) < size.view(np.uint64)
    inside.require(IndexError, OUT_OF_RANGE.format(name=name, place=place), index, size)


def item_at(row: Traced, index: Any, name: str = "index", wrap: bool = False) -> Traced:
    """row[index], within each row. With `wrap`, a negative index counts from the row's end."""
    trace = row.trace
    given = lift(trace, index, INT64)
    position = _as_index(given)
    if wrap and given.dtype.kind == "i":
        position = where(position < position.like(0), position + row.length, position)
    inside = position.view(np.uint64) < row.length.view(np.uint64)
    inside.require(
        IndexError, f"{name} {{}} is out of range for row {{row}}, of length {{}}", given, row.length
    )
    values = trace.table(trace.add(trace.force(row.result)) if _is_computed(row) else row.node.slot)
    return load(values._replace(inner=row.inner), position + row.plain(START))


def _is_computed(value: Traced) -> bool:
    return value.node.op != "input" or value.node.varies != value.result.output.layout


def neighbour(row: Traced, offset: Traced, fill: Any) -> Traced:
    """Each item's neighbour `offset` places further on, or `fill` where that is outside the row."""
    if any(part.op == "scan" for part in in_order([row.node], within_items=True)):
        row = Traced(row.trace, *row.trace.feed(row.trace.force(row.result), True))
    # Anything else can be computed again from the neighbouring inputs.
    moved: dict[Node, Node] = {}
    for part in in_order([row.node], within_items=True):
        if part.op in ("input", "neighbour"):
            further = node("add", INT64, part.args[0], offset.node) if part.args else offset.node
            moved[part] = node("neighbour", part.dtype, further, detail=part.slot, varies=part.varies | ITEM)
        elif part in (POSITION, INDEX):
            moved[part] = node("add", INT64, part, offset.node)
        else:
            args = (moved.get(arg, arg) for arg in part.args)
            moved[part] = node(part.op, part.dtype, *args, detail=part.detail, varies=part.varies)
    inside = (local_index(row) + offset).view(np.uint64) < row.length.view(np.uint64)
    shifted = row.holding(moved.get(row.node, row.node))
    return where(inside.with_inner((1,) * len(row.inner)), shifted, fill)


@implements("getitem")
def _getitem(x: Traced, key: Any) -> Traced:
    keys = list(key) if isinstance(key, tuple) else [key]
    if x.per_item and keys and keys[0] is not Ellipsis:
        first, *keys = keys
        if isinstance(first, Traced | np.integer) or is_number(first):
            picked = item_at(x, first, wrap=True)
            return picked[(slice(None),) * (picked.ndim - len(x.inner)) + tuple(keys)] if keys else picked
        if not isinstance(first, slice) or first != slice(None):
            raise TraceError(
                "a row function cannot slice a row or put an axis before it: slice outside it, with "
                "x[:, a:b], or write np.where(gr.local_index(row) < n, row, 0) or gr.shift(row)"
            )
    if not all(key is None or key is Ellipsis or isinstance(key, int | np.integer | slice) for key in keys):
        raise TraceError("a row function can index trailing axes only with integers, slices and None")
    columns = np.arange(math.prod(x.inner)).reshape(x.inner)[tuple(keys)]
    if not x.node.per_column or np.array_equal(np.ravel(columns), np.arange(math.prod(x.inner))):
        return x.with_inner(columns.shape)
    picked = contiguous(x.trace.force(x.result)[(slice(None), *keys)])
    return Traced(x.trace, *x.trace.feed(picked, x.per_item))


@implements("expand_dims")
def _expand_dims(x: Traced, axis: int) -> Traced:
    return x[(slice(None),) * (axis % (x.ndim + 1)) + (None,)]
