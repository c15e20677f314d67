"""`asragged`: one way in for every library's ragged data."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuragged.arrays import as_array
from gpuragged.composite import Composite, as_tensor, to_device
from gpuragged.dispatch import backend_for, backend_of, is_array
from gpuragged.interop.layouts import rows_at_offsets
from gpuragged.interop.nulls import in_field, own_fills, require_distinct
from gpuragged.ops.construct import constant
from gpuragged.ops.levels import with_ragged_rank
from gpuragged.ops.operands import first_leaf
from gpuragged.partition import uniform_partition
from gpuragged.structured import StructuredTensor
from gpuragged.tensor import MAX_RANK, RaggedTensor
from gpuragged.text import Text, as_text


def asragged(obj: Any, device: Any = None, fill_null: Any = None) -> Any:
    """Another library's ragged data as ours, sharing its memory wherever the layouts agree.

    Takes nested lists, lists of arrays, Arrow data, Polars and pandas columns and frames, Awkward arrays,
    torch jagged tensors, SciPy and CuPy CSR matrices (their stored values) and TensorFlow ragged tensors.
    Rows give a `RaggedTensor`, named fields a `StructuredTensor`, and a flat column an array or `Text`.
    The result stays on the data's device, unless `device` names another.

    A null is an error, unless `fill_null` is a value to put in its place, or a dict of such values by field.
    A missing list then becomes an empty row; `fill_null=[]` asks for that alone.

    >>> gr.asragged([np.array([1, 2]), np.array([3])])
    <RaggedTensor [[1, 2], [3]] int64>
    >>> gr.asragged([[1, None], None], fill_null=0)
    <RaggedTensor [[1, 0], []] int64>
    """
    x = _converted(obj, fill_null)
    if (is_array(x) or isinstance(x, Text)) and x.ndim > 1:
        x = with_ragged_rank(x, 1)
    return x if device is None else to_device(x, device)


def _is(obj: Any, module: str, *names: str) -> bool:
    """isinstance without the import: whoever holds such an object has loaded its module."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(obj, tuple(getattr(loaded, name) for name in names))


def _converted(obj: Any, fill: Any) -> Any:
    if isinstance(obj, Composite):
        return obj
    if isinstance(obj, list | tuple | range) or (
        type(obj) is np.ndarray and obj.dtype == object and obj.ndim
    ):
        return _from_python(obj.tolist() if isinstance(obj, np.ndarray) else obj, fill)
    if isinstance(obj, Mapping):
        return _from_columns(obj, None, fill)
    if _is(obj, "torch", "Tensor"):
        from gpuragged.interop.pytorch import from_torch

        return from_torch(obj)
    if _is(obj, "awkward", "Array"):
        from gpuragged.interop.awkward import from_awkward

        return from_awkward(obj, fill)
    if _is(obj, "tensorflow", "RaggedTensor", "Tensor"):
        return _from_tensorflow(obj)
    if _is(obj, "pandas", "DataFrame"):
        require_distinct([str(name) for name in obj.columns])
        return _from_columns({str(name): column for name, column in obj.items()}, len(obj), fill)
    if _is(obj, "pandas", "Series"):
        return _from_pandas(obj, fill)
    if hasattr(obj, "tocsr"):
        return _from_csr(obj.tocsr())
    if hasattr(obj, "__arrow_c_array__") or hasattr(obj, "__arrow_c_stream__"):
        from gpuragged.interop.arrow import from_arrow

        return from_arrow(obj, fill)
    if getattr(obj, "ndim", 0):
        return as_tensor(obj, name="obj")
    raise TypeError(f"cannot make a ragged tensor from {type(obj).__name__!r}: it has no rows")


def _from_columns(columns: Mapping[str, Any], count: int | None, fill: Any) -> StructuredTensor:
    fields = {}
    for (name, column), own_fill in zip(columns.items(), own_fills(list(columns), fill), strict=True):
        with in_field(name):
            fields[name] = _converted(column, own_fill)
    return StructuredTensor.from_fields(fields, [count])


def _from_python(rows: Any, fill: Any) -> Any:
    first = next((row for row in rows if not isinstance(row, list | tuple) or row), None)
    if _is(first, "torch", "Tensor") or _is(first, "tensorflow", "Tensor"):
        rows = [row if row is None else _converted(row, fill) for row in rows]
    try:
        if isinstance(first_leaf(first), Mapping):
            return StructuredTensor.from_pyval(rows)
        # Arrays of shape [n, 64] make rows of items of shape [64].
        same_items = (
            getattr(first, "ndim", 0) > 1 and len({np.shape(row)[1:] for row in rows if len(row)}) < 2
        )
        return constant(rows, ragged_rank=1 if same_items else None)
    except (TypeError, ValueError):
        if not _holds_none(rows):
            raise
    import pyarrow as pa

    from gpuragged.interop.arrow import from_arrow

    listed = [row.tolist() if is_array(row) and row.ndim > 1 else row for row in rows]
    x = from_arrow(pa.array(listed), fill)
    if isinstance(x, StructuredTensor):
        return x.with_shape_dtype(np.int64)
    return x.with_row_splits_dtype(np.int64) if isinstance(x, RaggedTensor) else x


def _holds_none(rows: Any) -> bool:
    """False too for lists that nest too deep or hold themselves, which Arrow would not survive."""
    items, found = [rows], False
    for _ in range(MAX_RANK + 1):
        found = found or any(item is None for item in items)
        nested = {
            id(item): item for item in items if isinstance(item, list | tuple | dict) or _is_objects(item)
        }
        items = list(
            itertools.chain(*(own.values() if isinstance(own, dict) else own for own in nested.values()))
        )
    return found and not items


def _is_objects(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype == object and item.ndim > 0


def _from_pandas(column: Any, fill: Any) -> Any:
    if not isinstance(column.dtype, np.dtype):
        import pyarrow as pa

        return _converted(pa.array(column), fill)
    if column.dtype != object:
        return as_array(column.to_numpy())
    # pandas marks a missing row with NaN or NA, but a NaN inside a row is a number.
    return _from_python(column.where(column.notna(), None).tolist(), fill)


def _from_csr(matrix: Any) -> RaggedTensor:
    return RaggedTensor(*rows_at_offsets(as_array(matrix.data), as_array(matrix.indptr)))


def _from_tensorflow(x: Any) -> Any:
    if _is(x, "tensorflow", "RaggedTensor"):
        values = _from_tensorflow(x.values)
        if x.uniform_row_length is None:
            return RaggedTensor(*rows_at_offsets(values, _from_tensorflow(x.row_splits)))
        sizes = int(x.nrows()), int(x.uniform_row_length)
        return RaggedTensor(
            values, uniform_partition(backend_of(values), *sizes, np.dtype(x.row_splits.dtype.name))
        )
    if x.dtype.name == "string":
        return as_text(x.numpy(), name="the tensor")
    if "GPU:" not in x.backing_device:
        return as_array(x)
    backend = backend_for(f"cuda:{x.__dlpack_device__()[1]}")
    with backend.active():
        # TensorFlow refuses the stream that CuPy would name, and waits for its own as it makes a capsule.
        return as_array(backend.xp.from_dlpack(x.__dlpack__()))
