"""Reductions on any axes.

On an outer axis, the items at the same position of different rows are combined; a row too short to reach a
position takes no part in it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuragged.arrays import as_axes, as_index_dtype, contiguous
from gpuragged.backend import Array
from gpuragged.ops import reducers
from gpuragged.ops.axes import along_axis
from gpuragged.ops.dims import expand_dims
from gpuragged.ops.levels import Partitions, with_ragged_rank
from gpuragged.ops.operands import numeric_levels
from gpuragged.ops.reducers import Reducer, reduce_row
from gpuragged.ops.regroup import regroup_axes
from gpuragged.rows.apply import Items, apply, apply_on_axes
from gpuragged.rows.traced import Traced
from gpuragged.tensor import levels, nest

ALONG_ROWS: Any = "rows"


def _reduce(reducer: Reducer, x: Any, axis: Any, keepdims: bool, initial: Any = None) -> Any:
    if isinstance(x, Traced):
        return reduce_row(x, reducer.row, initial, None if axis is ALONG_ROWS else axis, keepdims)
    partitions, values = numeric_levels(x, "input_tensor")
    depth, initial = len(partitions), initial.item() if getattr(initial, "ndim", None) == 0 else initial
    if axis is ALONG_ROWS:
        axis = depth or None
    axes = as_axes(axis, depth + values.ndim)
    if depth and axes == (depth,):
        reduced = nest(
            apply(reduce_row, partitions[-1], Items(values), reducer.row, initial), partitions[:-1]
        )
    elif not depth or not axes or axes[0] > depth:
        own_axes = tuple(axis - depth for axis in axes)
        reduced = nest(apply_on_axes(reduce_row, values, own_axes, reducer.row, initial), partitions)
    else:
        partitions, values, level_axes = _as_levels(partitions, values, axes)
        kept, meeting = regroup_axes(partitions, level_axes)
        reduced = nest(reducer(meeting, values, initial), kept)
        if level_axes == tuple(range(len(partitions) + 1)):
            reduced = reduced.reshape(reduced.shape[1:])
    for axis in axes if keepdims else ():
        reduced = expand_dims(reduced, axis)
    return reduced


def _as_levels(
    partitions: Partitions, values: Array, axes: tuple[int, ...]
) -> tuple[Partitions, Array, tuple[int, ...]]:
    """Turns the trailing axes among `axes` into uniform levels."""
    depth = len(partitions)
    trailing = [axis - depth for axis in axes if axis > depth]
    order = [0, *trailing, *(axis for axis in range(1, values.ndim) if axis not in trailing)]
    deeper = with_ragged_rank(nest(contiguous(values.transpose(order)), partitions), depth + len(trailing))
    return *levels(deeper), (*axes[: len(axes) - len(trailing)], *range(depth + 1, depth + 1 + len(trailing)))


def reduce_sum(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: Any = None) -> Any:
    """Small integers are summed in 64 bits. An empty row gives 0.

    >>> gr.reduce_sum(gr.constant([[1, 2], [], [3]]), axis=1)
    array([3, 0, 3])
    """
    return _reduce(reducers.SUM, input_tensor, axis, keepdims)


def reduce_prod(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: Any = None) -> Any:
    """An empty row gives 1.

    >>> gr.reduce_prod(gr.constant([[1, 2], [], [3]]), axis=0)
    array([3, 2])
    """
    return _reduce(reducers.PROD, input_tensor, axis, keepdims)


def reduce_max(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: Any = None, initial: Any = None
) -> Any:
    """NaN wins. An empty row gives the lowest finite value, or `initial`, which joins every maximum.

    >>> gr.reduce_max(gr.constant([[1, 2], [], [3]]), axis=1, initial=0)
    array([2, 0, 3])
    """
    return _reduce(reducers.MAX, input_tensor, axis, keepdims, initial)


def reduce_min(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: Any = None, initial: Any = None
) -> Any:
    """NaN wins. An empty row gives the highest finite value, or `initial`, which joins every minimum.

    >>> gr.reduce_min(gr.constant([[1, 2], [], [3]]), axis=1, initial=9)
    array([1, 9, 3])
    """
    return _reduce(reducers.MIN, input_tensor, axis, keepdims, initial)


def reduce_any(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: Any = None) -> Any:
    """An empty row gives False.

    >>> gr.reduce_any(gr.constant([[1, 2], [], [3]]) > 2, axis=1)
    array([False, False,  True])
    """
    return _reduce(reducers.ANY, input_tensor, axis, keepdims)


def reduce_all(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: Any = None) -> Any:
    """An empty row gives True.

    >>> gr.reduce_all(gr.constant([[1, 2], [], [3]]) > 2, axis=1)
    array([False,  True,  True])
    """
    return _reduce(reducers.ALL, input_tensor, axis, keepdims)


def reduce_mean(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: Any = None) -> Any:
    """The mean of integers is a float64. An empty row gives NaN.

    >>> gr.reduce_mean(gr.constant([[1, 2], [], [3]]), axis=1)
    array([1.5, nan, 3. ])
    """
    return _reduce(reducers.MEAN, input_tensor, axis, keepdims)


def reduce_variance(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: Any = None) -> Any:
    """The mean squared distance from the mean, in two passes, so that a large mean costs no digits.

    >>> gr.reduce_variance(gr.constant([[1e9, 1e9 + 2]]), axis=1)
    array([1.])
    """
    return _reduce(reducers.VARIANCE, input_tensor, axis, keepdims)


def reduce_std(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: Any = None) -> Any:
    """The square root of `reduce_variance`.

    >>> gr.reduce_std(gr.constant([[1.0, 5.0]]), axis=1)
    array([2.])
    """
    return _reduce(reducers.STD, input_tensor, axis, keepdims)


def reduce_logsumexp(
    input_tensor: Any, axis: Any = ALONG_ROWS, keepdims: bool = False, name: Any = None
) -> Any:
    """log(sum(exp(x))) without overflow, along rows by default. An empty row gives -inf.

    >>> gr.reduce_logsumexp(gr.constant([[900.0], []]))
    array([900., -inf])
    """
    return _reduce(reducers.LOGSUMEXP, input_tensor, axis, keepdims)


def _index_of(row: Traced, find: Any, dtype: np.dtype) -> Traced:
    return find(row, axis=0).astype(dtype)


def argmax(input: Any, axis: int | None = None, output_type: Any = np.int64, name: Any = None) -> Any:
    """Where each row's first maximum, or its first NaN, is. An empty row gives -1, which `gather` refuses.

    >>> gr.argmax(gr.constant([[2, 8, 8], []]))
    array([ 1, -1])
    """
    return along_axis(_index_of, input, axis, np.argmax, as_index_dtype(output_type, "output_type"))


def argmin(input: Any, axis: int | None = None, output_type: Any = np.int64, name: Any = None) -> Any:
    """Where each row's first minimum, or its first NaN, is. An empty row gives -1, which `gather` refuses.

    >>> gr.argmin(gr.constant([[2, 8, 1], []]))
    array([ 2, -1])
    """
    return along_axis(_index_of, input, axis, np.argmin, as_index_dtype(output_type, "output_type"))
