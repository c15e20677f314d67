"""The row IR's elementwise operations, reductions and scans, on vectors."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

import numpy as np
from numba.core import cgutils

from gpuragged.kernels_cpu import vector_math
from gpuragged.kernels_cpu.memory import I64, call
from gpuragged.kernels_cpu.spans import BATCH, HAS_MASKS
from gpuragged.kernels_cpu.vector import Vector
from gpuragged.rows import nodes


def _extreme(keep: Callable[[Vector, Vector], Vector]) -> Callable[[Vector, Vector], Vector]:
    # The test for NaN looks only at y, which keeps it off the critical path of an accumulator x.
    return lambda x, y: (y != y).choose(y, keep(x, y)) if x.is_float else keep(x, y)


def _quotient(x: Vector, y: Vector) -> Vector:
    by_minus_one = y == -1 if x.dtype.kind == "i" else y != y  # lowest / -1 would trap
    divisor = ((y == 0) | by_minus_one).choose(1, y)
    if x.dtype.itemsize <= 4:  # exact in float64, where division is a vector instruction
        quotient = (x.astype(np.float64) / divisor.astype(np.float64)).astype(x.dtype)
    else:
        quotient = x / divisor
    return (y == 0).choose(0, by_minus_one.choose(-x, quotient))


def _shift_fits(count: Vector) -> Vector:
    return count.view(f"u{count.dtype.itemsize}") < 8 * count.dtype.itemsize


def _right_shift(x: Vector, count: Vector) -> Vector:
    emptied = x >> (8 * x.dtype.itemsize - 1) if x.dtype.kind == "i" else 0
    return _shift_fits(count).choose(x >> count, emptied)


def _integer_power(x: Vector, y: Vector) -> Vector:
    builder, unsigned = x.builder, f"u{x.dtype.itemsize}"
    slots = [cgutils.alloca_once_value(builder, v.value) for v in (x.like(1), x, y.at_least(0))]
    again, done = builder.append_basic_block("square"), builder.append_basic_block("raised")
    builder.branch(again)
    builder.position_at_end(again)
    power, base, left = (x.holding(builder.load(slot), unsigned) for slot in slots)
    power, base, left = ((left & 1) != 0).choose(power * base, power), base * base, left >> 1
    for slot, value in zip(slots, (power, base, left), strict=True):
        builder.store(value.value, slot)
    builder.cbranch((left != 0).any(), again, done)
    builder.position_at_end(done)
    return x.holding(power.value)


def cast(x: Vector, dtype: np.dtype) -> Vector:
    if not x.is_float or dtype.kind not in "iu":
        return x.astype(dtype)
    info = np.iinfo(dtype)
    too_high = x >= float(info.max + 1)
    fitting = (too_high | (x != x)).choose(0, x.at_least(info.min))
    return too_high.choose(info.max, fitting.astype(dtype))


def _from_float16(stored: Vector) -> Vector:
    bits = stored.astype(np.uint32)
    size, sign = (bits & 0x7FFF) << 13, (bits & 0x8000) << 16
    normal = size + (size >= 0x1F << 23).choose(224 << 23, size.like(112 << 23))
    subnormal = (size + (113 << 23)).view(np.float32) - 2.0**-14
    return ((size < 1 << 23).choose(subnormal.view(np.uint32), normal) | sign).view(np.float32)


def _to_float16(x: Vector) -> Vector:
    size = abs(x).view(np.uint32)
    normal = (size - (112 << 23) + 0xFFF + ((size >> 13) & 1)) >> 13
    subnormal = (abs(x) + 0.5).view(np.uint32) - (126 << 23)  # the addition rounds to units of 2**-24
    bits = (x != x).choose(0x7E00, (size < 113 << 23).choose(subnormal, normal.at_most(0x7C00)))
    return (bits | ((x.view(np.uint32) >> 16) & 0x8000)).astype(np.uint16)


def _to_bfloat16(x: Vector) -> Vector:
    bits = x.view(np.uint32)
    return (x != x).choose(0x7FC0, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype(np.uint16)


def _intrinsic(name: str) -> Callable[..., Vector]:
    return lambda x, *others: x.call(name, *others)


ELEMENTWISE: dict[str, Callable[..., Vector]] = {
    **{name: functools.partial(vector_math.by_lane, name) for name in nodes.FLOATING},
    **{name: _intrinsic(name) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
    **vector_math.FUNCTIONS,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": abs,
    "maximum": _extreme(Vector.at_least),
    "minimum": _extreme(Vector.at_most),
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "quotient": _quotient,
    "modulo": lambda x, y: (y == 0).choose(0, x - _quotient(x, y) * y),
    "left_shift": lambda x, count: _shift_fits(count).choose(x << count, 0),
    "right_shift": _right_shift,
    "integer_power": _integer_power,
    "where": Vector.choose,
}

# 16-bit floats travel as uint16.
CONVERSIONS: dict[str, tuple[Callable[[Vector], Vector], type]] = {
    "from_float16": (_from_float16, np.float32),
    "from_bfloat16": (lambda stored: (stored.astype(np.uint32) << 16).view(np.float32), np.float32),
    "to_float16": (_to_float16, np.uint16),
    "to_bfloat16": (_to_bfloat16, np.uint16),
}


def _as_if_wider(combiner: str, span: int, x: Vector) -> Vector:
    """A batch must give the bits that a whole vector would, whose extra step of adding 0 turns -0 into 0."""
    return x + 0 if span == BATCH and combiner == "add" else x


def across(combiner: str, span: int, x: Vector) -> Vector:
    """Each row's `span` lanes combined into one, as a tree."""
    if x.dtype == nodes.BOOL:
        return across(combiner, span, x.astype(np.uint8)) != 0
    # For one row it is cheaper to look for NaN once, apart from the tree.
    without_nan = (
        {"maximum": Vector.at_least, "minimum": Vector.at_most}.get(combiner) if span == x.lanes else None
    )
    combine, total, half = without_nan or ELEMENTWISE[combiner], x, span
    while half := half // 2:
        lower = [lane for lane in range(total.lanes) if not lane & half]
        total = combine(total.shuffled(lower), total.shuffled(lane + half for lane in lower))
    if without_nan and x.is_float:
        return Vector.single(x.builder, (x != x).any(), nodes.BOOL).choose(np.nan, total)
    return _as_if_wider(combiner, span, total)


def _earlier(x: Vector, span: int, distance: int, reverse: bool, missing: float) -> Vector:
    """Each lane's predecessor in its row at this distance."""
    step = distance if reverse else -distance
    return x.shuffled(
        [lane + step if 0 <= lane % span + step < span else x.lanes for lane in range(x.lanes)], missing
    )


def _distances(span: int) -> list[int]:
    return [1 << step for step in range(span.bit_length() - 1)]


def scan(combiner: str, reverse: bool, span: int, x: Vector) -> Vector:
    for distance in _distances(span):
        x = ELEMENTWISE[combiner](x, _earlier(x, span, distance, reverse, nodes.identity(combiner, x.dtype)))
    return _as_if_wider(combiner, span, x)


def carried(x: Vector, decay: Vector, before: Vector) -> Vector:
    """x + decay * before, where nothing before adds nothing, whatever the decay."""
    return (before == 0).choose(x, x + decay * before)


def linear_scan(reverse: bool, span: int, x: Vector, decay: Vector, before: Vector) -> Vector:
    for distance in _distances(span):
        x = carried(x, decay, _earlier(x, span, distance, reverse, 0))
        decay = decay * _earlier(decay, span, distance, reverse, 1)
    return carried(x, decay, before)


def rounding_error(total: Vector, part: Vector) -> Vector:
    """What total + part loses, for the next part to start from."""
    lost = part - ((total + part) - total)
    return (abs(lost) < np.inf).choose(lost, 0)


def count_set(flags: Vector) -> Vector:
    return Vector.single(flags.builder, flags.builder.zext(flags.bits(), I64), np.int64).call("ctpop")


def compress(x: Vector, flags: Vector) -> Vector:
    """The flagged lanes of 16 integers, moved to the front. LLVM's portable form miscompiles wide vectors."""
    builder = x.builder
    if not HAS_MASKS:
        slot = cgutils.alloca_once_value(builder, x.value)
        places, to = builder.bitcast(slot, x.value.type.element.as_pointer()), I64(0)
        for lane in range(x.lanes):
            builder.store(x.lane(lane), builder.gep(places, [to]))
            to = builder.add(to, builder.zext(flags.lane(lane), I64))
        return x.holding(builder.load(slot))
    if x.dtype.itemsize == 8:
        low, high = (compress(half.astype(np.uint32), flags).astype(x.dtype) for half in (x, x >> 32))
        return low | high << 32
    words = x.astype(np.uint32).value
    packed = call(builder, "llvm.x86.avx512.mask.compress.v16i32", words.type, [words, words, flags.value])
    return x.holding(packed, np.uint32).astype(x.dtype)
