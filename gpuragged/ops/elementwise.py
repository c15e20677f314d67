"""Elementwise functions of ragged, dense and scalar operands, each as one fused kernel."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuragged.arrays import as_array
from gpuragged.composite import Composite, holds_strings
from gpuragged.dispatch import common_device, is_array
from gpuragged.dtypes import OutOfRangeError, computes, is_float, number_dtypes, promote
from gpuragged.ops.broadcast import Broadcast
from gpuragged.ops.operands import as_operand, first_leaf
from gpuragged.partition import RowPartition
from gpuragged.rows.apply import Items, PerRow, Shared, apply
from gpuragged.rows.nodes import FLOAT64, INT64
from gpuragged.rows.traced import Traced, is_number, lift, trace_of
from gpuragged.shape import DynamicRaggedShape
from gpuragged.tensor import RaggedTensor, levels, nest
from gpuragged.text import Text

_KINDS = {bool: 0, int: 1, float: 2}
_NUMPYS_NUMBERS = (INT64, FLOAT64)


def map_items(function: Callable[..., Any], operands: Sequence[Any], *options: Any) -> Any:
    """function(*operands, *options) for a built-in elementwise function, with broadcasting.

    Operands are ragged, dense, scalar or traced. Tensors reach the function as traced values, and numbers as
    they are, except that at least one operand is always traced. It returns one value or a tuple of them.
    """
    if number_dtypes() != _NUMPYS_NUMBERS:
        operands = with_dtypes(operands)
    for x in operands:
        if type(x) is RaggedTensor:
            if (args := _without_plan(operands, x.partition, x.values)) is None:
                break
            result = apply(function, x.partition, *args, *options)
            if type(result) is tuple:
                return tuple(RaggedTensor(part, x.partition) for part in result)
            return RaggedTensor(result, x.partition)
    if any(isinstance(x, Traced) for x in operands):
        trace = trace_of(*operands)
        return function(*(x if is_number(x) else lift(trace, x) for x in with_dtypes(operands)), *options)
    return _map_broadcast(function, operands, options)


def _without_plan(operands: Sequence[Any], rows: RowPartition, values: Any) -> list[Any] | None:
    """The kernel's arguments in the common cases, which need not pay for a `Broadcast`; otherwise None."""
    if type(values) is not np.ndarray and not is_array(values):
        return None
    args: list[Any] = []
    for x in operands:
        if type(x) is RaggedTensor:
            if (
                x.partition is not rows
                or type(x.values) is not type(values)
                or x.values.shape != values.shape
            ):
                return None
            args.append(Items(x.values))
        elif type(x) in _KINDS or isinstance(x, np.generic):
            args.append(x)
        elif type(x) is not type(values) or x.dtype.kind not in "biuf":
            return None
        elif x.shape == values.shape[1:]:
            args.append(Shared(as_array(x, rows.device, name="an operand")))
        elif x.shape[:2] == (rows.count, 1) and x.shape[2:] == values.shape[1:]:
            args.append(PerRow(as_array(x, rows.device, name="an operand")[:, 0]))
        else:
            return None
    return args


def _map_broadcast(function: Callable[..., Any], operands: Sequence[Any], options: Sequence[Any]) -> Any:
    if function in (np.equal, np.not_equal) and any(map(_is_text, operands)):
        from gpuragged.ops.compare_text import compare_text

        return compare_text(function, operands)
    device, operands = _device(operands), with_dtypes(operands)
    if all(map(_is_scalar, operands)):
        operands = [np.asarray(x) if isinstance(x, np.generic) else x for x in operands]
    shapes, flat = [], []
    for x in operands:
        if not _is_scalar(x):
            partitions, x = levels(as_operand(x, device, "an operand"))
            if isinstance(x, Composite):
                raise TypeError(f"cannot compute on {type(x).__name__}: only on bool, integers and floats")
            shapes.append(DynamicRaggedShape(partitions, x.shape))
        flat.append(x)
    plan = Broadcast(shapes, device)
    result = plan.run(function, flat, *options)
    if type(result) is tuple:
        return tuple(nest(part, plan.partitions) for part in result)
    return nest(result, plan.partitions)


def _device(operands: Sequence[Any]) -> str:
    """An array without axes on the host is a number, and follows the others."""
    placed = (x.trace.rows if isinstance(x, Traced) else x for x in operands)
    return common_device(*(x for x in placed if not (isinstance(x, np.ndarray) and x.ndim == 0)))


def _is_scalar(x: Any) -> bool:
    return is_number(x) or isinstance(x, np.generic)


def _is_text(x: Any) -> bool:
    return holds_strings(x) or isinstance(levels(x)[1], Text)


def _kind(dtype: np.dtype) -> int:
    return _KINDS[bool if dtype.kind == "b" else float if is_float(dtype) else int]


def _lists_numbers(x: Any) -> bool:
    return isinstance(x, list | tuple) and is_number(first_leaf(x))


def with_dtypes(operands: Sequence[Any], device: str | None = None) -> Sequence[Any]:
    """Gives Python's numbers, alone or in lists, the default dtype where no other operand has their kind.

    Otherwise a number is left to follow the other operands, and a list does so wherever its values fit.
    """

    def converted(place: int, dtype: np.dtype | None = None) -> Any:
        return as_operand(operands[place], device or _device(operands), "an operand", dtype)

    listed = {place: converted(place) for place, x in enumerate(operands) if _lists_numbers(x)}
    typed = [x.dtype for x in operands if isinstance(getattr(x, "dtype", None), np.dtype)]
    written = [x.dtype for x in listed.values()]
    if not all(map(computes, typed + written)):
        return operands
    settled = list(operands)
    widest = max((_KINDS[type(x)] for x in operands if is_number(x)), default=-1)
    if widest > max(map(_kind, typed + written), default=-1):
        for place, x in enumerate(operands):
            if _KINDS.get(type(x)) == widest:
                settled[place] = as_array(x, name="an operand")[()]
                typed.append(settled[place].dtype)
    for place, tensor in listed.items():
        settled[place], kind = tensor, _kind(tensor.dtype)
        leaders = [own for own in typed if _kind(own) >= kind]
        leaders = leaders or [own for own in written if _kind(own) > kind]
        if leaders and tensor.dtype.kind != "b" and promote(*leaders) != tensor.dtype:
            with contextlib.suppress(OutOfRangeError):
                settled[place] = converted(place, promote(*leaders))
    return settled
