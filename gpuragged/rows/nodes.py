"""The typed, interned nodes that a row program is made of. Each back end renders exactly these.

Leaves, where `detail` is the operand's slot or the literal
    input       an array laid out as `varies` says: [items], [rows], [items, width], [rows, width] or [width]
    scalar      a value passed to the kernel
    constant    a literal
    row, start, length      of the current row: its number, its first item's flat index, its size
    position, index         of the current item: within its row, and among all items
    column      which of the `width` trailing values

Loads, which stay in bounds and give 0 outside them
    load(i)          table[i], or table[i, column]; `detail` is (slot, whether the table has columns)
    neighbour(k)     the item input in slot `detail`, k places further along the same row; k is per row

Along a row, for each column apart, where `detail` is one of COMBINERS
    reduce(x)        the combiner's identity on an empty row
    scan(x)          inclusive
    scan(x, decay)   with `detail` "linear": y[t] = x[t] + decay[t] * y[t - 1], and y[0] = x[0]

Elementwise, where every argument already has the dtype that the operation computes in
    cast       integers wrap; floats saturate to integers, with NaN as 0; to bool is `!= 0`
    bitcast    between types of one size
    where(condition, x, y)
    and the names in the tables below.

float16 and bfloat16 are storage only: such nodes are loaded, stored, bitcast, and cast to and from float32.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

# What a value changes with. An item's value changes with its row too, so ITEM includes ROW.
UNIFORM, ROW, ITEM, COLUMN = 0b000, 0b001, 0b011, 0b100

# On bool as well, but for `negative`, `absolute` and the first three. Integers wrap, and NaN wins.
ARITHMETIC = ("add", "subtract", "multiply", "negative", "absolute", "maximum", "minimum")
COMPARISONS = ("less", "less_equal", "equal", "not_equal")
BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert")  # on bool as well
# `quotient` and `modulo` truncate, give 0 for a divisor of 0, and wrap for lowest / -1. A shift by a count
# outside the type's width moves every bit out. `integer_power` never sees a negative exponent that matters.
INTEGER = ("quotient", "modulo", "left_shift", "right_shift", "integer_power")
# `divide`, and the C math library's functions under their C names.
FLOATING = (
    *("divide", "sqrt", "cbrt", "floor", "ceil", "trunc", "rint", "exp", "exp2", "expm1", "log", "log2"),
    *("log10", "log1p", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh"),
    *("acosh", "atanh", "erf", "erfc", "lgamma", "fmod", "pow", "atan2", "hypot", "copysign", "nextafter"),
)
BINARY_FLOATING = {"divide", "fmod", "pow", "atan2", "hypot", "copysign", "nextafter"}
COMBINERS = ("add", "multiply", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor")

BOOL, INT64, FLOAT32, FLOAT64 = (np.dtype(name) for name in ("bool", "int64", "float32", "float64"))


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """One value of a row program. Equal nodes are the same object, so build them with `node`."""

    op: str
    dtype: np.dtype
    args: tuple[Node, ...]
    detail: Any
    varies: int

    @property
    def per_item(self) -> bool:
        return self.varies & ITEM == ITEM

    @property
    def per_column(self) -> bool:
        return bool(self.varies & COLUMN)

    @property
    def slot(self) -> int:
        return self.detail[0] if self.op == "load" else self.detail


_interned: dict[Hashable, Node] = {}


def node(op: str, dtype: np.dtype, *args: Node, detail: Any = None, varies: int = UNIFORM) -> Node:
    """The one node of this description. It varies with `varies` and with all that its arguments do."""
    # repr keeps apart the literals that compare equal (0.0 and -0.0), and makes NaN equal itself.
    key = (op, dtype, args, repr(detail) if op == "constant" else detail, varies)
    if (known := _interned.get(key)) is not None:
        return known
    for arg in args:
        varies |= arg.varies
    if op == "reduce":
        varies = varies & COLUMN | ROW
    return _interned.setdefault(key, Node(op, dtype, args, detail, varies))


def constant(value: Any, dtype: np.dtype) -> Node:
    return node("constant", dtype, detail=np.array(value, dtype).item())


ROW_NUMBER, START, LENGTH = (node(op, INT64, varies=ROW) for op in ("row", "start", "length"))
POSITION, INDEX = (node(op, INT64, varies=ITEM) for op in ("position", "index"))
COLUMN_NUMBER = node("column", INT64, varies=COLUMN)


def identity(combiner: str, dtype: np.dtype) -> bool | int | float:
    """The value that the combiner leaves every other unchanged by."""
    if dtype.kind == "b":
        return combiner in ("minimum", "bitwise_and")
    if combiner in ("maximum", "minimum"):
        low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return low if combiner == "maximum" else high
    if combiner == "bitwise_and":
        return (~dtype.type(0)).item()
    return dtype.type(combiner == "multiply").item()


def in_order(roots: Iterable[Node], within_items: bool = False) -> tuple[Node, ...]:
    """All that `roots` need, each after its arguments. `within_items` stops at per-row values."""
    done: dict[Node, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        current, expanded = pending.pop()
        if current in done or (within_items and not current.per_item):
            continue
        if expanded:
            done[current] = None
        else:
            pending.append((current, True))
            pending.extend((arg, False) for arg in reversed(current.args))
    return tuple(done)
