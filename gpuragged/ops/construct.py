"""Ragged tensors from Python's nested lists."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
import struct
from typing import Any

import numpy as np

from gpuragged.arrays import as_array, as_index_dtype, as_int, convert
from gpuragged.composite import Composite, as_tensor, holds_strings
from gpuragged.dispatch import common_device, is_array
from gpuragged.dtypes import TEXT, as_dtype, number_dtypes
from gpuragged.ops.items import join_items
from gpuragged.ops.levels import with_ragged_rank
from gpuragged.partition import partition_from_lengths
from gpuragged.rows.nodes import FLOAT64, INT64
from gpuragged.tensor import MAX_RANK, RaggedTensor, levels, nest
from gpuragged.text import Text, as_text

_LISTS = frozenset((list, tuple, range))
_ARROW_PAYS_FROM = 64  # rows, or values in a row; fewer are not worth loading pyarrow for


def constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    name: Any = None,
    row_splits_dtype: Any = np.int64,
) -> Any:
    """A ragged tensor from nested lists, tuples or arrays. A scalar or a flat list gives a dense one.

    Every level is ragged, unless `ragged_rank` or `inner_shape` says that the innermost ones are dense.

    >>> gr.constant([[1, 2], [], [3]])
    <RaggedTensor [[1, 2], [], [3]] int64>
    >>> gr.constant([[[1, 2]], []], ragged_rank=1).shape
    (2, None, 2)
    """
    splits_dtype = as_index_dtype(row_splits_dtype)
    inner = None if inner_shape is None else tuple(as_int(size, "inner_shape", 0) for size in inner_shape)
    nested_lengths, values = _flatten(pylist, None if dtype is None else as_dtype(dtype))
    if values.ndim == 0:
        if ragged_rank or inner:
            raise ValueError("pylist is a scalar, but ragged_rank or inner_shape calls for lists")
        return values
    # The axes of arrays count like any other level.
    uniform, values = levels(with_ragged_rank(values, values.ndim - 1))
    nested_lengths += [np.full(rows.count, rows.uniform, INT64) for rows in uniform]
    depth = len(nested_lengths)
    if ragged_rank is None:
        # Lists that hold no value stop short of the inner axes.
        ragged_rank = max(depth - len(inner or ()), 0) if values.size or uniform else depth
    ragged_rank = as_int(ragged_rank, "ragged_rank", 0)
    wanted = ragged_rank + len(inner or ())
    if max(wanted, depth) >= MAX_RANK:
        raise ValueError(f"a ragged tensor has at most {MAX_RANK} axes, not {max(wanted, depth) + 1}")
    if (wanted > depth and values.size) or (inner is not None and wanted < depth):
        raise ValueError(
            f"pylist has {depth + 1} levels, but ragged_rank and inner_shape call for {wanted + 1}"
        )
    nested_lengths += [np.empty(0, INT64)] * (wanted - depth)  # levels that nothing reaches down to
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
    return isinstance(item, list | tuple | range | RaggedTensor) or getattr(item, "ndim", 0) > 0


def _is_dense(item: Any) -> bool:
    """Whether this is an array, ours or a peer's, whose values need not be looked at one by one."""
    if isinstance(item, Composite):
        return isinstance(item, Text)
    return hasattr(item, "ndim") and getattr(getattr(item, "dtype", None), "kind", "") != "O"


def _flatten(pylist: Any, dtype: np.dtype | None) -> tuple[list[np.ndarray], Any]:
    """The row lengths at each level below the first, and the values under them."""
    if not _is_sequence(pylist) or _is_dense(pylist):
        return [], _values(pylist, dtype)
    items, nested_lengths = pylist if type(pylist) is list else list(pylist), list[np.ndarray]()
    seen = {id(pylist)}
    while items and _is_sequence(items[0]):
        kinds = set(map(type, items))
        if not kinds <= _LISTS:
            _require_one_depth(items, len(nested_lengths), sequences=True)
        first = next((item[0] for item in items if type(item) in _LISTS and item), None)
        if type(first) is float and kinds <= _LISTS and (rows := _float_rows(items, dtype)) is not None:
            return [*nested_lengths, rows[0]], rows[1]
        if _is_sequence(first):
            if not seen.isdisjoint(map(id, items)):
                _require_finite_depth(items)
            seen.update(map(id, items))
        if len(nested_lengths) + 1 >= MAX_RANK:
            raise _too_deep()
        nested_lengths.append(np.fromiter(map(len, items), INT64, len(items)))
        if kinds <= _LISTS:
            items = functools.reduce(operator.iadd, items, [])
        elif (joined := _joined_arrays(items, kinds, dtype)) is not None:
            return nested_lengths, joined
        else:
            checked = (as_tensor(item, name="pylist") if _is_dense(item) else item for item in items)
            items = list(itertools.chain.from_iterable(checked))
    if (numbers := _plain_numbers(items, dtype)) is not None:
        return nested_lengths, numbers
    if not set(map(type, items)) <= {int, float, bool, str, bytes}:
        _require_one_depth(items, len(nested_lengths), sequences=False)
        if any(map(is_array, items)):  # of no axes, and perhaps on a GPU
            items = [
                item.item() if is_array(item) and not isinstance(item, np.ndarray) else item for item in items
            ]
    return nested_lengths, _values(items, dtype)


def _require_one_depth(items: list[Any], axis: int, sequences: bool) -> None:
    for place, item in enumerate(items):
        if _is_sequence(item) != sequences:
            found = "a list among values" if _is_sequence(item) else f"{item!r} among lists"
            raise ValueError(f"pylist must nest to one depth, but item {place} on axis {axis} is {found}")


def _require_finite_depth(items: list[Any]) -> None:
    """Visits each list once a level, or a list that holds itself twice would double each time."""
    for _ in range(MAX_RANK):
        lists = {id(item): item for item in items if isinstance(item, list | tuple)}
        items = list(itertools.chain.from_iterable(lists.values()))
    if items:
        raise _too_deep()


def _too_deep() -> ValueError:
    return ValueError(f"pylist holds itself, or nests deeper than the limit of {MAX_RANK} levels")


def _values(values: Any, dtype: np.dtype | None) -> Any:
    if isinstance(values, Text) or holds_strings(values) or (dtype is not None and dtype.kind == "T"):
        if dtype is not None and dtype != TEXT:
            raise TypeError(f"pylist holds strings, which cannot be {dtype}: see gr.strings.to_number")
        return as_text(values, name="pylist")
    return as_array(values, None, dtype, "pylist")


def _plain_numbers(items: list[Any], dtype: np.dtype | None) -> np.ndarray | None:
    """Python's numbers, in one pass that refuses what it would change. None leaves them to NumPy."""
    if not items or type(items[0]) not in (int, float) or (dtype is not None and dtype.kind == "T"):
        return None
    integers = np.empty(len(items), INT64)
    try:
        struct.Struct(f"{len(items)}q").pack_into(integers.data, 0, *items)
    except (struct.error, TypeError):
        rows = _float_rows([items], dtype) if float in map(type, items) else None
        return None if rows is None else rows[1]
    if dtype is not None:
        return convert(integers, dtype, "pylist")
    narrow = integers.astype(number_dtypes()[0], copy=False)
    return narrow if narrow is integers or (narrow == integers).all() else integers


def _float_rows(rows: list[Any], dtype: np.dtype | None) -> tuple[np.ndarray, np.ndarray] | None:
    """The lengths and values of lists of Python's numbers, among which is a float; otherwise None."""
    if (dtype is not None and dtype.kind == "T") or max(len(rows), len(rows[0])) < _ARROW_PAYS_FROM:
        return None
    import pyarrow as pa

    with contextlib.suppress(pa.ArrowException, OverflowError):
        lists = pa.array(rows, pa.large_list(pa.float64()))
        if not lists.values.null_count:
            # The buffer is ours alone, so the result may be writable like any other.
            values = np.frombuffer(lists.values.buffers()[1], FLOAT64, len(lists.values))
            wanted = number_dtypes()[1] if dtype is None else dtype
            return np.diff(lists.offsets.to_numpy()), convert(values, wanted, "pylist")
    return None


def _joined_arrays(items: list[Any], kinds: set[type], dtype: np.dtype | None) -> Any:
    """Rows that are arrays with one item shape, joined without a look at each value; otherwise None."""
    rows = [item for item in items if type(item) not in _LISTS or item]
    if not all(map(_is_dense, rows)):
        return None
    # An empty array is float64 only for want of anything better, so it has no say in the dtype.
    rows = [row for row in rows if len(row) or row.ndim > 1] or rows[:1]
    if len({tuple(row.shape[1:]) for row in rows}) > 1:
        return None
    rows = [row for row in rows if len(row)] or rows[:1]
    if dtype is not None and len({row.dtype for row in rows}) > 1:  # promoting first could round an integer
        return join_items([_values(row, dtype) for row in rows])
    if kinds == {np.ndarray} and len({row.dtype for row in rows}) == 1:
        return _values(np.concatenate(rows), dtype)
    joined = join_items([as_tensor(row, name="pylist") for row in rows])
    return _values(joined.copy() if len(rows) == 1 and is_array(joined) else joined, dtype)
