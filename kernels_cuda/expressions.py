"""How each node of a row program is spelled in CUDA C++."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gpuragged.kernels_cuda.launch import c_type
from gpuragged.rows.nodes import FLOAT32, FLOAT64, FLOATING, INTEGER, ROW, Node

COMBINERS = {
    "add": "Add",
    "multiply": "Multiply",
    "maximum": "Maximum",
    "minimum": "Minimum",
    "bitwise_and": "BitwiseAnd",
    "bitwise_or": "BitwiseOr",
    "bitwise_xor": "BitwiseXor",
    "linear": "Linear",
}
PLACES = ("row", "start", "length", "position", "index", "column")  # the fields of Place, in program.cuh

# {args} is all the arguments, {T} the result's type, and {f} the suffix of C's float functions.
_SPELLINGS = {
    **{op: f"{combiner}::combine({{args}})" for op, combiner in COMBINERS.items()},
    **{op: f"op::{op}({{args}})" for op in ("subtract", "negative", "absolute", "invert", *INTEGER)},
    **{op: f"{op}{{f}}({{args}})" for op in FLOATING},
    **{op: f"at.{op}" for op in PLACES},
    "divide": "{0} / {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "where": "{0} ? {1} : {2}",
    "cast": "op::cast<{T}>({0})",
    "bitcast": "bit_cast<{T}>({0})",
}


def is_storage(dtype: np.dtype) -> bool:
    return dtype.name in ("float16", "bfloat16")


def flag(value: bool) -> str:
    return "true" if value else "false"


def spell(n: Node, args: Sequence[str]) -> str:
    """The expression for a node, at the Place `at`. Reductions, scans and item inputs are the renderer's."""
    match n.op:
        case "constant":
            return _literal(n.detail, n.dtype)
        case "scalar":
            return f"{c_type(n.dtype)}{{scalar{n.slot}}}" if is_storage(n.dtype) else f"scalar{n.slot}"
        case "input":
            return f"in{n.slot}[at.offset<{flag(n.per_column)}>({'at.row' if n.varies & ROW else 0})]"
        case "load":
            return f"at.load<{flag(n.detail[1])}>(in{n.slot}, extent{n.slot}, {args[0]})"
        case "neighbour":
            return f"at.neighbour<{flag(n.per_column)}>(in{n.slot}, {args[0]})"
    suffix = "f" if n.dtype == FLOAT32 else ""
    return _SPELLINGS[n.op].format(*args, args=", ".join(args), T=c_type(n.dtype), f=suffix)


def _literal(value: bool | int | float, dtype: np.dtype) -> str:
    if dtype.kind == "b":
        return flag(bool(value))
    if dtype in (FLOAT32, FLOAT64) and math.isfinite(value):
        return f"{value!r}f" if dtype == FLOAT32 else repr(value)
    if dtype.kind in "iu" and abs(value) < 2**63:
        return f"{c_type(dtype)}({value})"
    bits = np.array(value, dtype).view(f"u{dtype.itemsize}").item()
    return f"bit_cast<{c_type(dtype)}>(u{8 * dtype.itemsize}({bits:#x}))"
