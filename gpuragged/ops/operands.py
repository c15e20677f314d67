"""What an operation is given: tensors, Python's lists and numbers, and nests of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuragged.arrays import as_array
from gpuragged.backend import Array
from gpuragged.composite import Composite, as_tensor, to_device
from gpuragged.dtypes import promote, require_computable
from gpuragged.ops.construct import constant
from gpuragged.ops.levels import Partitions
from gpuragged.rows.trace import TraceError
from gpuragged.rows.traced import Traced, is_number
from gpuragged.tensor import MAX_RANK, levels


def as_operand(value: Any, device: str, name: str, dtype: Any = None) -> Any:
    """As `as_tensor`, but lists may be ragged. `dtype` is for Python's numbers."""
    try:
        return as_tensor(value, device, name) if dtype is None else as_array(value, device, dtype, name)
    except ValueError:
        if not isinstance(value, list | tuple):
            raise
    return to_device(constant(value, dtype), device)


def numeric_levels(x: Any, name: str = "x") -> tuple[Partitions, Array]:
    """The partitions and flat values of a ragged or dense tensor of numbers."""
    partitions, values = levels(as_tensor(x, name=name))
    if isinstance(values, Composite):
        raise TypeError(f"{name} must hold numbers, not {type(values).__name__}")
    require_computable(values.dtype)
    return partitions, values


def refuse_traced(operation: str, *operands: Any) -> None:
    if any(isinstance(operand, Traced) for operand in operands):
        raise TraceError(f"a row function cannot use gr.{operation}: apply it outside, before or after")


def is_python(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or type(value) in (bool, int, float, complex)


def first_leaf(value: Any) -> Any:
    """The first thing in nested lists and tuples, past any empty ones; None if there is nothing."""
    for _ in range(MAX_RANK):  # a list may hold itself
        if not isinstance(value, list | tuple):
            break
        value = next((item for item in value if not isinstance(item, list | tuple) or item), None)
    return value


def common_dtype(given: Sequence[Any], arrays: Sequence[Array]) -> np.dtype:
    """For arrays made from `given`. Python's numbers follow the others, and an empty list has no say."""
    pairs = list(zip(given, arrays, strict=True))
    typed = {array.dtype for value, array in pairs if not is_python(value)}
    written = {array.dtype for value, array in pairs if is_python(value) and array.size}
    for kinds in ("c", "f", "iu", "b"):
        if own := [dtype for dtype in written if dtype.kind in kinds]:
            weak = own[0].type(0).item()
            fits = typed and promote(*typed, weak) == promote(*typed)
            return promote(*typed) if fits else promote(*typed, *own)
    return promote(*typed) if typed else arrays[0].dtype


def is_listed_numbers(value: Any) -> bool:
    """Whether this is a list that stands for an array, and not for a nest."""
    while isinstance(value, list) and value and isinstance(value[0], list) and value[0] is not value:
        value = value[0]
    return isinstance(value, list) and (not value or is_number(value[0]))


def is_listed_values(value: Any) -> bool:
    """As `is_listed_numbers`, but a list of strings is one tensor too."""
    return is_listed_numbers(value) or (isinstance(value, list) and isinstance(value[0], str))
