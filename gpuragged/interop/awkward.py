"""Awkward arrays, in and out, a layout node at a time. Their buffers are NumPy or CuPy arrays already."""

from __future__ import annotations

from typing import Any

import awkward as ak

from gpuragged.arrays import as_array
from gpuragged.dispatch import backend_of
from gpuragged.dtypes import is_bfloat16
from gpuragged.interop.arrow import from_arrow
from gpuragged.interop.layouts import rows_at_offsets, rows_at_starts, under
from gpuragged.ops.items import take_items, window
from gpuragged.partition import uniform_partition
from gpuragged.rows.nodes import INT64
from gpuragged.structured import StructuredTensor
from gpuragged.tensor import MAX_RANK, RaggedTensor
from gpuragged.text import Text, text_of

nodes = ak.contents


def from_awkward(array: ak.Array, fill_null: Any = None) -> Any:
    if array.layout.minmax_depth[1] > MAX_RANK:
        raise ValueError(f"the array nests deeper than the limit of {MAX_RANK} levels")
    if _is_plain(array.layout):
        return _tensor(array.layout)
    if ak.backend(array) != "cpu":
        raise ValueError("on a GPU, the array cannot have optional or mixed types: use ak.fill_none first")
    return from_arrow(ak.to_arrow(array, extensionarray=False), fill_null)


def _is_plain(node: Any) -> bool:
    """Whether there is nothing to check or fill, which the way through Arrow would see to."""
    if node.is_option or node.is_union or node.is_unknown or node.parameter("__array__") == "bytestring":
        return False
    return node.is_numpy or all(map(_is_plain, node.contents if node.is_record else [node.content]))


def _tensor(node: Any) -> Any:
    if node.is_numpy:
        return as_array(ak.to_cupy(node) if ak.backend(node) == "cuda" else ak.to_numpy(node))
    if node.is_record:
        fields = {name: _tensor(node.content(name)) for name in node.fields}
        return StructuredTensor.from_fields(fields, [node.length])
    content = _tensor(node.content)
    if node.is_indexed:
        return take_items(content, as_array(node.index.data, dtype=INT64))
    if node.is_regular:
        rows = uniform_partition(backend_of(content), node.length, node.size)
        values = window(content, 0, rows.total)
    elif isinstance(node, nodes.ListOffsetArray):
        values, rows = rows_at_offsets(content, node.offsets.data)
    else:
        starts, stops = node.starts.data, node.stops.data[: node.length]
        values, rows = rows_at_starts(content, starts, stops - starts)
    if node.parameter("__array__") == "string":
        return text_of(values, rows.with_dtype(INT64))
    if node.is_regular and not isinstance(values, RaggedTensor | StructuredTensor):
        return values.reshape((rows.count, node.size, *values.shape[1:]))
    return under(values, rows)


def to_awkward(x: Any) -> ak.Array:
    if not x.ndim:
        raise ValueError("an Awkward array needs at least one axis")
    return ak.Array(_layout(x))


def _layout(x: Any) -> Any:
    if isinstance(x, Text) and x.ndim == 1:
        characters = nodes.NumpyArray(x.utf8, parameters={"__array__": "char"})
        return nodes.ListOffsetArray(
            ak.index.Index(x.partition.splits), characters, parameters={"__array__": "string"}
        )
    if isinstance(x, StructuredTensor) and x.rank == 1:
        names = list(x.field_names())
        return nodes.RecordArray([_layout(x.field_value(name)) for name in names], names, len(x))
    if isinstance(x, Text | StructuredTensor | RaggedTensor):
        rows, (values,) = x._parts()
        return _lists(_layout(values), rows)
    if is_bfloat16(x.dtype):
        raise TypeError("Awkward has no bfloat16: cast to float32 first")
    return nodes.NumpyArray(x)


def _lists(content: Any, rows: Any) -> Any:
    if rows.uniform is not None:
        return nodes.RegularArray(content, rows.uniform, rows.count)
    return nodes.ListOffsetArray(ak.index.Index(rows.row_splits()), content)
