"""PyTorch's dense and jagged tensors, in and out. Memory on a GPU crosses through DLPack."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from gpuragged.arrays import as_array
from gpuragged.backend import Array
from gpuragged.dispatch import backend_of
from gpuragged.dtypes import bfloat16, is_bfloat16
from gpuragged.interop.layouts import rows_at_offsets, rows_at_starts
from gpuragged.ops.construct import constant
from gpuragged.structured import StructuredTensor, under
from gpuragged.tensor import RaggedTensor, levels
from gpuragged.text import Text


def from_torch(tensor: torch.Tensor) -> Any:
    if tensor.requires_grad:
        raise ValueError("the tensor requires gradients, which gpuragged does not carry: pass .detach()")
    if not tensor.is_nested:
        return _array(tensor)
    if tensor.layout != torch.jagged:
        rows = [_array(row) for row in tensor.unbind()]
        return constant(rows, ragged_rank=1 if len({row.shape[1:] for row in rows}) == 1 else None)
    if isinstance(tensor.shape[1], int):
        raise ValueError("a jagged tensor must be ragged on axis 1: transpose it first")
    jagged: Any = tensor
    values, offsets = _array(jagged.values()), _array(jagged.offsets())
    if jagged.lengths() is None:
        return RaggedTensor(*rows_at_offsets(values, offsets))
    return RaggedTensor(*rows_at_starts(values, offsets[:-1], _array(jagged.lengths())))


def _array(tensor: torch.Tensor) -> Array:
    tensor = tensor.resolve_conj().resolve_neg()
    if tensor.dtype == torch.bfloat16:  # NumPy takes it only as bits
        return as_array(tensor.view(torch.int16), name="the tensor").view(bfloat16())
    return as_array(tensor, name="the tensor")


def to_torch(x: Any, offsets: dict[Any, torch.Tensor] | None = None) -> Any:
    """Fields with one partition share one tensor of `offsets`, without which torch cannot combine them."""
    offsets = {} if offsets is None else offsets
    if isinstance(x, StructuredTensor):
        return {name: to_torch(x.field_value(name), offsets) for name in x.field_names()}
    partitions, values = levels(x)
    if isinstance(values, Text | StructuredTensor | str):
        raise TypeError("torch holds only numbers: for text, see gr.strings.to_number and hash_bucket")
    if any(rows.uniform is None for rows in partitions[1:]):
        raise ValueError("a jagged tensor is ragged on axis 1 alone: use merge_dims or to_tensor first")
    dense = _tensor(under(values, partitions[1:]))
    if not partitions:
        return dense
    rows = partitions[0]
    if rows not in offsets:
        with rows.backend.active():  # a copy, since torch could write to them, and our kernels trust them
            offsets[rows] = _tensor(rows.row_splits().copy())
    return torch.nested.nested_tensor_from_jagged(dense, offsets[rows], max_seqlen=rows.longest)


def _tensor(array: Array) -> torch.Tensor:
    if is_bfloat16(array.dtype):
        return _tensor(array.view(np.int16)).view(torch.bfloat16)
    if isinstance(array, np.ndarray):  # torch has no read-only tensors
        return torch.from_numpy(array if array.flags.writeable else array.copy())
    with backend_of(array).active():
        return torch.from_dlpack(array)
