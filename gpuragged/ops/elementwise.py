"""Elementwise functions of ragged, dense and scalar operands, each as one fused kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuragged.arrays import as_array
from gpuragged.composite import Composite, as_tensor
from gpuragged.dispatch import common_device
from gpuragged.dtypes import is_float, number_dtypes, promote
from gpuragged.ops.broadcast import Broadcast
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
    device = common_device(*(x for x in operands if not (isinstance(x, np.ndarray) and x.ndim == 0)))
    if all(map(_is_scalar, operands)):
        operands = [np.asarray(x) if isinstance(x, np.generic) else x for x in _with_default_dtypes(operands)]
    shapes, flat = [], []
    for x in operands:
        if not _is_scalar(x):
            partitions, x = levels(as_tensor(x, device, "an operand"))
            if isinstance(x, Composite):
                raise TypeError(f"cannot compute on a {type(x).__name__}: only on bool, integers and floats")
            shapes.append(DynamicRaggedShape(partitions, x.shape))
        flat.append(x)
    plan = Broadcast(shapes, device)
    result = plan.run(function, flat, *options)
    if type(result) is tuple:
        return tuple(nest(part, plan.partitions) for part in result)
    return nest(result, plan.partitions)


def _is_scalar(x: Any) -> bool:
    return is_number(x) or isinstance(x, np.generic)


def _kind(dtype: np.dtype) -> int:
    return _KINDS[bool if dtype.kind == "b" else float if is_float(dtype) else int]


def _with_default_dtypes(operands: Sequence[Any]) -> list[Any]:
    """Gives the default dtype to Python numbers, alone or in lists, that no other operand has a dtype for."""
    dtypes = [x.dtype for x in operands if isinstance(getattr(x, "dtype", None), np.dtype)]
    typed = max(map(_kind, dtypes), default=-1)
    widest = max((_KINDS[type(x)] for x in operands if is_number(x)), default=-1)

    def settled(x: Any) -> Any:
        if is_number(x) and _KINDS[type(x)] == widest > typed:
            return as_tensor(x, name="an operand")[()]
        if isinstance(x, list | tuple):
            return _following(x, dtypes, common_device(*operands))
        return x

    return [settled(x) for x in operands]


def _following(numbers: Sequence[Any], dtypes: Sequence[np.dtype], device: str) -> Any:
    """A list in the other operands' dtype, where that is of its kind or a wider one."""
    array = as_array(numbers, device, name="an operand")
    if not dtypes or _kind(array.dtype) == 0 or _kind(array.dtype) > _kind(common := promote(*dtypes)):
        return array
    return as_array(numbers, device, common, "an operand")


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if method != "__call__" or kwargs:
        return NotImplemented
    return map_items(ufunc, inputs)
