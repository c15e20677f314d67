"""Changing the dtype, by value or by bits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuragged.arrays import contiguous
from gpuragged.composite import Composite, as_tensor, is_records
from gpuragged.dtypes import as_dtype, python_numbers_as
from gpuragged.ops import math_rows
from gpuragged.ops.elementwise import map_items
from gpuragged.rows.traced import Traced
from gpuragged.tensor import levels, nest


def _converted(convert: Callable[[Traced, np.dtype], Traced], x: Any, dtype: Any, name: str) -> Any:
    dtype = as_dtype(dtype)
    if not isinstance(x, Traced):
        with python_numbers_as(np.int64, np.float64):  # a narrower default would round them on the way
            x = as_tensor(x, name=name)
    return x if not is_records(x) and x.dtype == dtype else map_items(convert, (x,), dtype)


def cast(x: Any, dtype: Any, name: Any = None) -> Any:
    """`x` as `dtype`. Integers wrap. A float becomes an integer towards 0 and saturates, with NaN as 0.

    >>> gr.cast(gr.constant([[1.9, -1.9], [1e9]]), np.int8)
    <RaggedTensor [[1, -1], [127]] int8>
    """
    return _converted(Traced.astype, x, dtype, "x")


def saturate_cast(value: Any, dtype: Any, name: Any = None) -> Any:
    """As `cast`, but whatever is out of the dtype's range becomes the nearest value within it.

    >>> gr.saturate_cast(gr.constant([[300, -5], [7]]), np.uint8)
    <RaggedTensor [[255, 0], [7]] uint8>
    """
    return _converted(math_rows.saturate, value, dtype, "value")


def bitcast(input: Any, type: Any, name: Any = None) -> Any:
    """The same bytes as another dtype, not copied. A narrower dtype adds a last axis, and a wider takes it.

    >>> gr.bitcast(gr.constant([[1, 256], [2]], np.int16), np.uint8)
    <RaggedTensor [[[1, 0], [0, 1]], [[2, 0]]] uint8>
    """
    dtype = as_dtype(type)
    if dtype.kind in "bOT":
        raise TypeError(f"cannot bitcast to {dtype}, which not all bytes are values of: use gr.cast")
    if isinstance(input, Traced):
        return input.view(dtype)
    partitions, values = levels(as_tensor(input, name="input"))
    if isinstance(values, Composite):
        raise TypeError(f"input must hold numbers, not be a {values.__class__.__name__}")
    shape, size = values.shape, values.dtype.itemsize
    if size > dtype.itemsize:
        shape = (*shape, size // dtype.itemsize)
    elif size < dtype.itemsize:
        if shape[bool(partitions) :][-1:] != (dtype.itemsize // size,):
            raise ValueError(
                f"to bitcast {values.dtype} to {dtype}, input must end in a dense axis "
                f"of size {dtype.itemsize // size}, not have shape {nest(values, partitions).shape}"
            )
        shape = shape[:-1]
    return nest(contiguous(values.reshape(-1).view(dtype)).reshape(shape), partitions)
