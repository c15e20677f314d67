"""Elementwise functions of ragged, dense and scalar operands, each as one fused kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuragged.composite import as_tensor
from gpuragged.dispatch import common_device
from gpuragged.ops.levels import merge_levels
from gpuragged.rows.apply import Items, PerRow, Shared, apply
from gpuragged.rows.traced import is_number
from gpuragged.tensor import RaggedTensor, nest


def map_items(function: Callable[..., Any], operands: tuple[Any, ...], *options: Any) -> Any:
    """function(*operands, *options) for a built-in elementwise function, with broadcasting."""
    device = common_device(*operands)
    ragged = [x for x in operands if isinstance(x, RaggedTensor)]
    partitions = ragged[0].nested_row_partitions
    for other in ragged[1:]:
        partitions = merge_levels(partitions, other.nested_row_partitions, "the operands")
    rows, inner_rank = partitions[-1], ragged[0].flat_values.ndim - 1

    def operand(x: Any) -> Any:
        if is_number(x) or isinstance(x, np.generic):
            return x
        if isinstance(x, RaggedTensor):
            return Items(x.flat_values)
        x = as_tensor(x, device)
        if x.ndim <= inner_rank:
            return Shared(x)
        if x.shape[: x.ndim - inner_rank] != (rows.count, 1):
            raise ValueError(f"shapes {ragged[0].shape} and {x.shape} do not broadcast")
        return PerRow(x.reshape(rows.count, *x.shape[2:]))

    result = apply(function, rows, *map(operand, operands), *options)
    return (
        tuple(nest(part, partitions) for part in result)
        if isinstance(result, tuple)
        else nest(result, partitions)
    )


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if method != "__call__" or kwargs:
        return NotImplemented
    return map_items(ufunc, inputs)
