"""The tensors at the leaves of an element: arrays, scalars, strings and composites."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import optree

from gpuragged.arrays import as_array, convert
from gpuragged.composite import Composite, as_tensor, holds_strings, to_device
from gpuragged.dispatch import backend_of, device_of, is_array, transfer
from gpuragged.dtypes import TEXT
from gpuragged.ops.items import take_items
from gpuragged.ops.levels import with_ragged_rank
from gpuragged.structured import StructuredTensor
from gpuragged.tensor import RaggedTensor
from gpuragged.text import Text, as_text


def is_list(value: Any) -> bool:
    return isinstance(value, list)


def as_nest(value: Any) -> Any:
    return optree.tree_map(as_leaf, value, is_leaf=is_list)


def as_leaf(value: Any, dtype: np.dtype | None = None) -> Any:
    """A tensor, where one string is a `str` and one number on the host a NumPy scalar."""
    if isinstance(value, str | bytes):
        leaf: Any = value.decode() if isinstance(value, bytes) else str(value)
    elif isinstance(value, Composite) or (isinstance(value, np.generic) and dtype is None):
        leaf = value
    elif dtype == TEXT or holds_strings(value := _unwrapped(value)):
        leaf = as_text(value, name="an element")
    else:
        leaf = as_array(value, dtype=dtype, name="an element")
    if isinstance(leaf, np.ndarray | Text) and leaf.ndim == 0:
        leaf = leaf[()]
    if dtype is None or dtype_of(leaf) == dtype:
        return leaf
    if isinstance(leaf, RaggedTensor) and TEXT not in (leaf.dtype, dtype):
        return leaf.with_flat_values(convert(leaf.flat_values, dtype, "an element"))
    raise TypeError(f"an element holds {dtype_of(leaf)}, but the signature says {dtype}")


def _unwrapped(value: Any) -> Any:
    """A pandas column, say, shows whether it holds strings only as an array."""
    return np.asarray(value) if hasattr(value, "to_numpy") and not is_array(value) else value


def dtype_of(leaf: Any) -> np.dtype | None:
    return TEXT if isinstance(leaf, str) else getattr(leaf, "dtype", None)


def length(leaf: Any) -> int | None:
    """The size of the first axis, or None for a scalar."""
    return len(leaf) if getattr(leaf, "ndim", 0) else None


def take(column: Any, indices: np.ndarray) -> Any:
    if isinstance(column, np.ndarray):
        return column.take(indices, axis=0)
    return take_items(column, transfer(indices, column_device(column)))


def column_device(column: Any) -> str:
    return device_of(column) or "cpu"


def on_host(leaf: Any) -> Any:
    return leaf if column_device(leaf) == "cpu" else as_leaf(to_device(leaf, "cpu"))


def host_array(value: Any) -> np.ndarray:
    """A tensor, or a list of them, as a NumPy array."""
    return np.array([*map(on_host, value)] if isinstance(value, list) else on_host(as_tensor(value)))


def copy(leaf: Any) -> Any:
    """With values of its own. Partitions and text cannot change, so they are shared."""
    if is_array(leaf):
        with backend_of(leaf).active():
            return leaf.copy()
    if isinstance(leaf, RaggedTensor):
        return RaggedTensor(copy(leaf.values), leaf.partition)
    if isinstance(leaf, StructuredTensor):
        fields = {name: copy(field) for name, field in leaf.flat_fields.items()}
        return StructuredTensor(fields, leaf.nrows(), leaf.row_partitions, leaf.device)
    return leaf


def nbytes(leaf: Any) -> int:
    if isinstance(leaf, Composite):
        rows, children = leaf._parts()
        return sum(map(nbytes, children)) + (0 if rows is None else 8 * rows.count)
    return len(leaf) if isinstance(leaf, str) else leaf.nbytes


def joinable(left: Any, right: Any) -> bool:
    """Whether two columns can be put end to end with no item changing its type."""
    if type(left) is not type(right) or device_of(left) != device_of(right):
        return False
    if not isinstance(left, Composite):
        return left.dtype == right.dtype and left.shape[1:] == right.shape[1:]
    if len(left.shape) != len(right.shape) or set(getattr(left, "flat_fields", ())) != set(
        getattr(right, "flat_fields", ())
    ):
        return False
    return all(map(joinable, left._parts()[1], right._parts()[1]))


def exact_keys(column: Any) -> list[Any]:
    """A column of integers or of text, as Python values."""
    require_exact(getattr(column, "ndim", 0) - 1, dtype_of(column))
    return column.tolist()


def exact_key(leaf: Any) -> int | str:
    require_exact(getattr(leaf, "ndim", 0), dtype_of(leaf))
    return leaf if isinstance(leaf, str) else int(leaf)


def require_exact(rank: int, dtype: np.dtype | None) -> None:
    if rank != 0 or dtype is None or dtype.kind not in "iuT":
        found = (
            "a nest or a record; pass key= to name its part" if dtype is None else f"{dtype} of rank {rank}"
        )
        raise TypeError(f"unique compares single integers or text, not {found}")


def padded(column: Any, shape: Sequence[int | None] | None, value: Any) -> Any:
    """The column as a dense tensor whose items have `shape`; where a size is None, the longest."""
    if isinstance(column, StructuredTensor):
        fields = {name: padded(column.field_value(name), None, value) for name in column.field_names()}
        return StructuredTensor.from_fields(fields, [len(column)])
    ragged = isinstance(column, RaggedTensor)
    bounds = (column.bounding_shape().tolist() if ragged else list(column.shape))[1:]
    if shape is not None and len(shape) != len(bounds):
        raise ValueError(f"it has {len(bounds)} axes, but padded_shapes has {len(shape)}")
    sizes = [bound if size is None else size for size, bound in zip(shape or bounds, bounds, strict=True)]
    for axis, (size, bound) in enumerate(zip(sizes, bounds, strict=True)):
        if bound > size:
            raise ValueError(f"one has {bound} items on axis {axis}, but padded_shapes allows {size}")
    if not ragged and sizes == bounds:
        return column
    return with_ragged_rank(column, max(getattr(column, "ragged_rank", 0), 1)).to_tensor(
        value, shape=[None, *sizes]
    )
