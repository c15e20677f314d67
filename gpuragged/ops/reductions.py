"""Reductions. An empty row gives: sum 0, mean and variance NaN, max and min the lowest and highest finite value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuragged.ops.axes import along_axis
from gpuragged.rows.traced import Traced


def _reduce_row(row: Traced, reducer: Callable[..., Traced], initial: Any) -> Traced:
    return reducer(row, axis=0) if initial is None else reducer(row, axis=0, initial=initial)


def _reduce(reducer: Callable[..., Any], x: Any, axis: Any, keepdims: bool, initial: Any = None) -> Any:
    return along_axis(_reduce_row, x, axis, reducer, initial)


def reduce_sum(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: Any = None) -> Any:
    """Small integers are summed in 64 bits.

    >>> gr.reduce_sum(gr.constant([[1, 2], [], [3]]), axis=1)
    array([3, 0, 3])
    """
    return _reduce(np.sum, input_tensor, axis, keepdims)


def reduce_max(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: Any = None, initial: Any = None
) -> Any:
    """NaN wins. `initial` takes part in every maximum, and so stands for an empty row's.

    >>> gr.reduce_max(gr.constant([[1, 2], [], [3]]), axis=1, initial=0)
    array([2, 0, 3])
    """
    return _reduce(np.max, input_tensor, axis, keepdims, initial)


def reduce_min(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: Any = None, initial: Any = None
) -> Any:
    """NaN wins. `initial` takes part in every minimum, and so stands for an empty row's.

    >>> gr.reduce_min(gr.constant([[1, 2], [3]]), axis=1)
    array([1, 3])
    """
    return _reduce(np.min, input_tensor, axis, keepdims, initial)


def reduce_mean(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: Any = None) -> Any:
    """The mean of integers is a float64.

    >>> gr.reduce_mean(gr.constant([[1, 2], []]), axis=1)
    array([1.5, nan])
    """
    return _reduce(np.mean, input_tensor, axis, keepdims)


def reduce_variance(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: Any = None) -> Any:
    """The mean squared distance from the mean, in two passes, so that a large mean costs no digits.

    >>> gr.reduce_variance(gr.constant([[1e9, 1e9 + 2]]), axis=1)
    array([1.])
    """
    return _reduce(np.var, input_tensor, axis, keepdims)
