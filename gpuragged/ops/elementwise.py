"""Elementwise functions of ragged, dense and scalar operands, each as one fused kernel."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuragged.arrays import as_array
from gpuragged.composite import Composite, holds_strings
from gpuragged.dispatch import common_device
from gpuragged.dtypes import TEXT, OutOfRangeError, computes, is_float, number_dtypes, promote
from gpuragged.ops.broadcast import Broadcast
from gpuragged.ops.nesting import as_operand
from gpuragged.rows.apply import Items, apply
from gpuragged.rows.nodes import FLOAT64, INT64
from gpuragged.rows.traced import Traced, is_number, lift, trace_of
from gpuragged.shape import DynamicRaggedShape
from gpuragged.tensor import RaggedTensor, levels, nest

_KINDS = {bool: 0, int: 1, float: 2}
_NUMPYS_NUMBERS = (INT64, FLOAT64)


def map_items(function: Callable[..., Any], operands: Sequence[Any], *options: Any) -> Any:
    """function(*operands, *options) for a built-in elementwise function, with broadcasting.

    Operands are ragged, dense, scalar or traced. Tensors reach the function as traced values, and numbers as
    they are, except that at least one operand is always traced. It returns one value or a tuple of them.
    """
    if number_dtypes() != _NUMPYS_NUMBERS:
        operands = _with_default_dtypes(operands)
    # The common case, in microseconds: numbers, and tensors of one partition and one shape under it.
    rows, shape, args = None, None, []
    for x in operands:
        if type(x) is RaggedTensor and not isinstance(values := x.values, Composite):
            if rows is None:
                rows, shape = x.partition, values.shape
            elif x.partition is not rows or values.shape != shape:
                break
            args.append(Items(values))
        elif type(x) in _KINDS:
            args.append(x)
        else:
            break
    else:
        if rows is not None:
            result = apply(function, rows, *args, *options)
            if type(result) is tuple:
                return tuple(RaggedTensor(part, rows) for part in result)
            return RaggedTensor(result, rows)
    if any(isinstance(x, Traced) for x in operands):
        trace = trace_of(*operands)
        return function(*(x if is_number(x) else lift(trace, x) for x in operands), *options)
    return _map_broadcast(function, operands, options)


def _map_broadcast(function: Callable[..., Any], operands: Sequence[Any], options: Sequence[Any]) -> Any:
    if function in (np.equal, np.not_equal) and any(map(_is_text, operands)):
        from gpuragged.ops.compare_text import compare_text

        return compare_text(function, operands)
    device = common_device(*(x for x in operands if not (isinstance(x, np.ndarray) and x.ndim == 0)))
    if all(map(_is_scalar, operands)):
        operands = [np.asarray(x) if isinstance(x, np.generic) else x for x in _with_default_dtypes(operands)]
    shapes, flat = [], []
    for x in operands:
        if not _is_scalar(x):
            partitions, x = levels(_as_operand(x, operands, device))
            if isinstance(x, Composite):
                raise TypeError(f"cannot compute on {type(x).__name__}: only on bool, integers and floats")
            shapes.append(DynamicRaggedShape(partitions, x.shape))
        flat.append(x)
    plan = Broadcast(shapes, device)
    result = plan.run(function, flat, *options)
    if type(result) is tuple:
        return tuple(nest(part, plan.partitions) for part in result)
    return nest(result, plan.partitions)


def _is_scalar(x: Any) -> bool:
    return is_number(x) or isinstance(x, np.generic)


def _is_text(x: Any) -> bool:
    return holds_strings(x) or (isinstance(x, Composite) and hasattr(x, "dtype") and x.dtype == TEXT)


def _dtypes(operands: Sequence[Any]) -> list[np.dtype]:
    return [
        x.dtype for x in operands if isinstance(getattr(x, "dtype", None), np.dtype) and computes(x.dtype)
    ]


def _kind(dtype: np.dtype) -> int:
    return _KINDS[bool if dtype.kind == "b" else float if is_float(dtype) else int]


def _as_operand(x: Any, operands: Sequence[Any], device: str) -> Any:
    """Like a Python number, a list takes the other operands' dtype, if that is of its kind or wider."""
    tensor = as_operand(x, device, "an operand")
    if isinstance(x, list | tuple) and computes(tensor.dtype) and (dtypes := _dtypes(operands)):
        common = promote(*dtypes)
        if common != tensor.dtype and _KINDS[bool] < _kind(tensor.dtype) <= _kind(common):
            with contextlib.suppress(OutOfRangeError):
                return as_operand(x, device, "an operand", common)
    return tensor


def _with_default_dtypes(operands: Sequence[Any]) -> list[Any]:
    """Gives the default dtype to the Python numbers that no other operand has a dtype for."""
    widest = max((_KINDS[type(x)] for x in operands if is_number(x)), default=-1)
    if widest < 0 or any(_kind(dtype) >= widest for dtype in _dtypes(operands)):
        return list(operands)
    return [as_array(x, name="an operand")[()] if _KINDS.get(type(x)) == widest else x for x in operands]
