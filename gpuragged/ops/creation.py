"""Tensors from a shape, plain or ragged."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpuragged.arrays import as_array
from gpuragged.composite import Composite, as_tensor, is_records, to_device
from gpuragged.dispatch import backend_for, common_device, resolve_device
from gpuragged.dtypes import as_dtype, computes, number_dtypes
from gpuragged.ops.broadcast import broadcast_to
from gpuragged.rows.traced import Traced
from gpuragged.shape import DynamicRaggedShape, as_shape, as_sizes
from gpuragged.tensor import levels, nest

_PARALLEL_FILL = 1 << 20  # values


def fill(dims: Any, value: Any, name: Any = None, layout: Any = None, device: Any = None) -> Any:
    """A tensor of shape `dims` that holds one value, in that value's dtype.

    By default it is on the device of the shape's partitions, or else the value's.

    >>> gr.fill(gr.DynamicRaggedShape.from_lengths([2, (1, 2)]), 7)
    <RaggedTensor [[7], [7, 7]] int64>
    """
    shape = as_shape(dims, "dims")
    device = shape.device or common_device(value) if device is None else resolve_device(device)
    value = as_tensor(value, name="value")
    if value.shape != ():
        raise ValueError(f"value must be a scalar, not of shape {value.shape}: see gr.broadcast_to")
    shape = shape.to(device)
    large = device == "cpu" and math.prod(shape.inner_sizes) >= _PARALLEL_FILL and computes(value.dtype)
    if large or isinstance(value, Composite):
        return broadcast_to(to_device(value, device), shape)
    backend = backend_for(device)
    values = backend.empty(shape.inner_sizes, value.dtype)
    with backend.active():
        values[...] = value[()] if isinstance(value, np.ndarray) else to_device(value, device)
    return nest(values, shape.row_partitions)


def zeros(shape: Any, dtype: Any = None, name: Any = None, layout: Any = None, device: Any = None) -> Any:
    """Zeros in a plain shape or a `DynamicRaggedShape`.

    >>> gr.zeros(gr.shape(gr.constant([[1, 2], [3]])))
    <RaggedTensor [[0.0, 0.0], [0.0]] float64>
    """
    return fill(as_shape(shape), np.zeros((), _or_float(dtype)), device=device)


def ones(shape: Any, dtype: Any = None, name: Any = None, layout: Any = None, device: Any = None) -> Any:
    """Ones in a plain shape or a `DynamicRaggedShape`.

    >>> gr.ones([2], np.int8)
    array([1, 1], dtype=int8)
    """
    return fill(as_shape(shape), np.ones((), _or_float(dtype)), device=device)


def _or_float(dtype: Any) -> np.dtype:
    return number_dtypes()[1] if dtype is None else as_dtype(dtype)


def zeros_like(input: Any, dtype: Any = None, name: Any = None, layout: Any = None) -> Any:
    """Zeros with the rows, the device and by default the dtype of `input`.

    >>> gr.zeros_like(gr.constant([[1, 2], [3]]))
    <RaggedTensor [[0, 0], [0]] int64>
    """
    return np.zeros_like(input, dtype) if isinstance(input, Traced) else _like(zeros, input, dtype)


def ones_like(input: Any, dtype: Any = None, name: Any = None, layout: Any = None) -> Any:
    """Ones with the rows, the device and by default the dtype of `input`.

    >>> gr.ones_like(gr.constant([[5, 6], [7]]), bool)
    <RaggedTensor [[True, True], [True]] bool>
    """
    return np.ones_like(input, dtype) if isinstance(input, Traced) else _like(ones, input, dtype)


def _like(create: Any, x: Any, dtype: Any) -> Any:
    x = as_tensor(x, name="input")
    if dtype is None and is_records(x):
        raise TypeError(f"a {type(x).__name__} has no one dtype: give dtype")
    dtype = x.dtype if dtype is None else dtype
    return create(DynamicRaggedShape.from_tensor(x), dtype, device=common_device(x))


def reshape(tensor: Any, shape: Any, name: Any = None) -> Any:
    """The same values in order, in a `DynamicRaggedShape` or a plain shape, where one size may be -1.

    The values are not copied.

    >>> gr.reshape([1, 2, 3], gr.DynamicRaggedShape.from_lengths([2, (1, 2)]))
    <RaggedTensor [[1], [2, 3]] int64>
    >>> gr.reshape(gr.constant([[1], [2, 3, 4]]), [-1, 2])
    array([[1, 2],
           [3, 4]])
    """
    device = common_device(tensor, shape if isinstance(shape, DynamicRaggedShape) else None)
    _, values = levels(as_tensor(tensor, device, "tensor"))
    if is_records(values):
        raise TypeError(
            f"a {type(values).__name__} has merge_dims and partition_outer_dimension, not reshape"
        )
    if isinstance(shape, DynamicRaggedShape):
        partitions, sizes = shape.row_partitions, shape.inner_sizes
    else:
        partitions, sizes = (), _completed(as_sizes(shape, "shape", -1), values.size)
    if math.prod(sizes) != values.size:
        raise ValueError(f"tensor has {values.size} values, but shape has room for {math.prod(sizes)}")
    return nest(values.reshape(sizes), partitions)


def _completed(sizes: tuple[int, ...], count: int) -> tuple[int, ...]:
    if -1 not in sizes:
        return sizes
    if sizes.count(-1) > 1:
        raise ValueError(f"only one size in shape may be -1, not {sizes.count(-1)}")
    known = -math.prod(sizes)
    if not known or count % known:
        raise ValueError(f"no one size in place of -1 fits {count} values into shape {sizes}")
    return tuple(count // known if size == -1 else size for size in sizes)


def size(input: Any, out_type: Any = None, name: Any = None) -> Any:
    """The number of values, as a scalar on the host.

    >>> print(gr.size(gr.constant([[1, 2], [], [3]])))
    3
    """
    if isinstance(input, Traced):
        return input.size
    count = math.prod(DynamicRaggedShape.from_tensor(input).inner_sizes)
    return as_array(count, None, out_type, "the size")[()]


def rank(input: Any, name: Any = None) -> Any:
    """The number of axes, as a scalar on the host.

    >>> print(gr.rank(gr.constant([[1, 2], [], [3]])))
    2
    """
    if isinstance(input, Traced):
        return input.ndim
    return as_array(as_tensor(input, name="input").ndim)[()]
