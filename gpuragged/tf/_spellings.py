"""Functions whose arguments or defaults TensorFlow spells differently from gpuragged or NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import gpuragged as gr
from gpuragged.arrays import as_array, as_axis, contiguous, one_of
from gpuragged.composite import Composite, as_tensor, holds_strings
from gpuragged.dispatch import backend_of, is_array
from gpuragged.dtypes import TEXT, as_dtype
from gpuragged.ops import numpy_api
from gpuragged.ops.sorting import TopK
from gpuragged.rows.traced import Traced
from gpuragged.text import as_text
from gpuragged.tf._defaults import creator, op


@creator
def convert_to_tensor(value: Any, dtype: Any = None, dtype_hint: Any = None, name: Any = None) -> Any:
    """An array or text from numbers or strings. A tensor of the right dtype is returned as it is."""
    if isinstance(value, Composite | Traced):
        if dtype is not None and as_dtype(dtype) != getattr(value, "dtype", None):
            raise ValueError(f"value is not of dtype {as_dtype(dtype)}: use tf.cast")
        return value
    if holds_strings(value) if dtype is None else as_dtype(dtype) == TEXT:
        return as_text(value, name="value")
    if dtype is None and dtype_hint is not None:
        try:
            return as_array(value, None, dtype_hint, "value")
        except ValueError:
            pass
    return as_array(value, None, dtype, "value")


@creator
def constant(value: Any, dtype: Any = None, shape: Any = None, name: Any = None) -> Any:
    """A dense tensor with its own copy of `value`. With `shape`, one value fills it and more are reshaped."""
    tensor = convert_to_tensor(value, dtype)
    if is_array(tensor) and not isinstance(value, list | tuple):
        with backend_of(tensor).active():
            tensor = tensor.copy()
    if shape is None:
        return tensor
    return gr.fill(shape, tensor.reshape(())) if tensor.size == 1 else gr.reshape(tensor, shape)


@creator
def identity(input: Any, name: Any = None) -> Any:
    """The tensor, on the device of `tf.device` if there is one."""
    return input if is_tensor(input) else as_tensor(input, name="input")


def is_tensor(x: Any) -> bool:
    return is_array(x) or isinstance(x, Composite | Traced | gr.SparseTensor)


class _DenseTensors(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return is_array(instance) or isinstance(instance, np.generic | gr.Text | Traced)


class Tensor(metaclass=_DenseTensors):
    """For annotations and `isinstance`: a NumPy or CuPy array, or text."""


def function(func: Any = None, *args: Any, **options: Any) -> Any:
    """A decorator that returns the function as it is: nothing here needs a graph."""
    return function if func is None else func


def cond(pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], name: Any = None) -> Any:
    return true_fn() if pred else false_fn()


@op
def argmax(input: Any, axis: int | None = None, output_type: Any = np.int64, name: Any = None) -> Any:
    """`gr.argmax`, on axis 0 by default."""
    return gr.argmax(input, axis or 0, output_type)


@op
def argmin(input: Any, axis: int | None = None, output_type: Any = np.int64, name: Any = None) -> Any:
    """`gr.argmin`, on axis 0 by default."""
    return gr.argmin(input, axis or 0, output_type)


@op
def cumprod(x: Any, axis: int = 0, exclusive: bool = False, reverse: bool = False, name: Any = None) -> Any:
    """`gr.cumprod`, on axis 0 by default."""
    return gr.cumprod(x, axis, exclusive, reverse)


@op
def reduce_logsumexp(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: Any = None) -> Any:
    """`gr.reduce_logsumexp`, on all axes by default."""
    return gr.reduce_logsumexp(input_tensor, axis, keepdims)


@op
def count_nonzero(
    input: Any, axis: Any = None, keepdims: bool | None = None, dtype: Any = np.int64, name: Any = None
) -> Any:
    return gr.cast(gr.reduce_sum(gr.cast(input, bool), axis, bool(keepdims)), dtype)


@op
def reduce_euclidean_norm(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: Any = None
) -> Any:
    return numpy_api.norm(identity(input_tensor), None, axis, keepdims)


@op
def l2_normalize(x: Any, axis: Any = None, epsilon: float = 1e-12, name: Any = None) -> Any:
    return gr.multiply(x, gr.rsqrt(gr.maximum(gr.reduce_sum(gr.square(x), axis, keepdims=True), epsilon)))


def _descends(direction: str) -> bool:
    one_of(direction, ("ASCENDING", "DESCENDING"), "direction")
    return direction == "DESCENDING"


@op
def sort(values: Any, axis: int = -1, direction: str = "ASCENDING", name: Any = None) -> Any:
    return gr.sort(values, axis, _descends(direction))


@op
def argsort(
    values: Any, axis: int = -1, direction: str = "ASCENDING", stable: bool = False, name: Any = None
) -> Any:
    """Always stable."""
    return gr.cast(gr.argsort(values, axis, _descends(direction)), np.int32)


@op
def top_k(input: Any, k: int = 1, sorted: bool = True, index_type: Any = np.int32, name: Any = None) -> TopK:
    """Always sorted. A row shorter than `k` gives all that it has."""
    values, indices = gr.top_k(input, k, -1)
    return TopK(values, gr.cast(indices, index_type))


@op
def embedding_lookup(params: Any, ids: Any, max_norm: float | None = None, name: Any = None) -> Any:
    found = gr.gather(params, ids)
    if max_norm is None:
        return found
    own_axes = range(gr.rank(ids), found.ndim)
    return found * (max_norm / gr.maximum(numpy_api.norm(found, None, own_axes, True), max_norm))


@op
def unstack(value: Any, num: int | None = None, axis: int = 0, name: Any = None) -> list[Any]:
    tensor = as_tensor(value, name="value")
    axis = as_axis(axis, tensor.ndim)
    if num not in (None, size := gr.DynamicRaggedShape.from_tensor(tensor)[axis]):
        raise ValueError(f"num is {num}, but axis {axis} has size {size}")
    return [tensor[(slice(None),) * axis + (place,)] for place in range(size)]


@op
def transpose(a: Any, perm: Sequence[int] | None = None, conjugate: bool = False, name: Any = None) -> Any:
    """Of a dense tensor."""
    moved = contiguous(as_array(a, name="a").transpose(perm))
    return moved.conj() if conjugate and moved.dtype.kind == "c" else moved


@op
def repeat(input: Any, repeats: Any, axis: int | None = None, name: Any = None) -> Any:
    tensor = gr.reshape(input, [-1]) if axis is None else as_tensor(input, name="input")
    count = gr.DynamicRaggedShape.from_tensor(tensor)[axis or 0]
    counts = gr.broadcast_to(gr.to_device(repeats, backend_of(tensor).device), [count])
    return gr.gather(tensor, gr.RowPartition.from_row_lengths(counts).value_rowids(), axis=axis or 0)


@op
def to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: Any = None
) -> Any:
    return sp_input.to_dense(default_value)


@op
def from_dense(tensor: Any, name: Any = None) -> gr.SparseTensor:
    array = as_array(tensor, name="tensor")
    indices = gr.where(array)
    return gr.SparseTensor(indices, gr.gather_nd(array, indices), array.shape)


@op
def length(input: Any, unit: str = "BYTE", name: Any = None) -> Any:
    """`gr.strings.length`, as int32."""
    return gr.cast(gr.strings.length(input, unit), np.int32)
