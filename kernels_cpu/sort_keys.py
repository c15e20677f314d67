"""Order keys, and the vector steps between values and the words that the networks sort.

Values of any dtype are read as signed integers of their size. Two numbers say how they order: `flip` is
xor-ed in, and `infinity` holds the bits of a float's infinity, or 0 for an integer.
"""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from gpuragged.kernels_cpu import lanes
from gpuragged.kernels_cpu.kernel import Elements, inline
from gpuragged.kernels_cpu.lanes import lanewise, load, number, span16
from gpuragged.kernels_cpu.memory import I32, I64, call, emitter
from gpuragged.kernels_cpu.sort_network import LANES
from gpuragged.kernels_cpu.spans import HAS_MASKS
from gpuragged.kernels_cpu.vector import Vector, type_suffix
from gpuragged.kernels_cpu.vector_ops import compress, count_set
from gpuragged.rows.nodes import BOOL, INT64

WORD = np.dtype("uint32")


def _spread(model: Vector, scalar: ir.Value) -> Vector:
    return Vector.single(model.builder, scalar, INT64).astype(model.dtype).spread(model.lanes)


def _either(builder: ir.IRBuilder, condition: ir.Value, if_set: Any, otherwise: Any) -> Vector:
    """A branch between two functions that each give a vector."""
    arms = []
    with builder.if_else(condition) as blocks:
        for block, arm in zip(blocks, (if_set, otherwise), strict=True):
            with block:
                arms.append((arm(), builder.block))
    merged = builder.phi(arms[0][0].value.type)
    for x, block in arms:
        merged.add_incoming(x.value, block)
    return arms[0][0].holding(merged)


def _keys(x: Vector, flip: ir.Value, infinity: ir.Value) -> Vector:
    """Both zeros have one key, and all NaNs the one after the infinity that comes last."""
    flipped, limit = x ^ _spread(x, flip), _spread(x, infinity)

    def of_floats() -> Vector:
        magnitude = x & np.iinfo(x.dtype).max
        return (magnitude > limit).choose(limit + 1, (flipped < 0).choose(-magnitude, magnitude))

    return _either(x.builder, x.builder.icmp_signed("==", infinity, I64(0)), lambda: flipped, of_floats)


def _squeezed(keys: Vector, floor: ir.Value, shift: ir.Value) -> Vector:
    """Keys in the same order, but with those from -floor to floor drawn closer together."""
    bound = _spread(keys, floor)
    small = keys.call("smin", bound).call("smax", -bound)
    return keys - small + (small >> _spread(keys, shift))


def _prefixes(keys: Vector, low: ir.Value, shift: ir.Value) -> Vector:
    distance = (keys - _spread(keys, low)).view(f"u{keys.dtype.itemsize}")
    distance = distance.astype(np.promote_types(distance.dtype, WORD))
    return (distance >> _spread(distance, shift)).astype(WORD)


def _words(prefixes: Vector, bits: ir.Value, first: ir.Value, span: Any) -> Vector:
    """Prefixes above positions of this many bits, and the highest word in the lanes that are not in use."""
    words = prefixes << _spread(prefixes, bits) | span.positions(WORD) + _spread(prefixes, first)
    return span.active().choose(words, np.iinfo(WORD).max)


def _as_number(flags: Vector) -> Vector:
    return Vector.single(flags.builder, flags.builder.zext(flags.bits(), I64), INT64)


def _ties(words: Vector, following: Vector, mask: ir.Value, span: Any) -> Vector:
    """A bit for each word in use that differs from the following one only within `mask`."""
    return _as_number(span.active() & (words ^ following <= _spread(words, mask)))


def _append(wanted: Vector, words: Vector, target: Any, size: ir.Value) -> Vector:
    """Writes the wanted words from target[size] on, and returns the new size. Overwrites a vector's room."""
    builder = words.builder
    with contextlib.nullcontext() if HAS_MASKS else builder.if_then(wanted.any()):
        target.store(size, compress(words, wanted))
    return count_set(wanted) + Vector.single(builder, size, INT64)


def _ends(x: Vector, name: str) -> Vector:
    found = call(
        x.builder, f"llvm.vector.reduce.{name}.{type_suffix(x.value.type)}", x.value.type.element, [x.value]
    )
    return Vector.single(x.builder, found, x.dtype).astype(INT64)


keys_of = lanewise(_keys, 3, result=0)
squeezed = lanewise(_squeezed, 3, result=0)
prefixes_of = lanewise(_prefixes, 3, WORD)
words_of = lanewise(_words, 4, WORD)
field = lanewise(lambda x, shift, mask: x >> _spread(x, shift) & _spread(x, mask), 3, result=0)
placed_above = lanewise(lambda x, high, shift: x | high << _spread(x, shift), 3, result=0)
offset_by = lanewise(lambda x, offset: x.astype(INT64) + _spread(x.astype(INT64), offset), 2, INT64)
filled = lanewise(lambda value, span: _spread(span.positions(WORD), value), 2, WORD)
at_most = lanewise(lambda x, bound: x <= _spread(x, bound), 2, BOOL)
come_before = lanewise(
    lambda first, ends, span: span.active() & (span.positions(WORD) + _spread(ends, first) < ends), 3, BOOL
)
ties = lanewise(_ties, 4, INT64, lanes=1)
append = lanewise(_append, 4, INT64, lanes=1)
_least = lanewise(lambda x: _ends(x, "smin"), 1, INT64, lanes=1)
_greatest = lanewise(lambda x: _ends(x, "smax"), 1, INT64, lanes=1)
_lower = lanewise(lambda x, y, span: span.active().choose(x.call("smin", y), x), 3, result=0)
_raise = lanewise(lambda x, y, span: span.active().choose(x.call("smax", y), x), 3, result=0)
_top = lanewise(lambda x: x.like(np.iinfo(x.dtype).max), 1, result=0)
invert, minimum, subtract = lanes.invert, lanes.minimum, lanes.subtract


@intrinsic
def key_of(_: Any, value: Any, flip: Any, infinity: Any) -> Any:
    @emitter(int64, value, int64, int64)
    def signature(_: Any, builder: Any, x: Any, *order: Any) -> Any:
        return _keys(Vector.single(builder, x, as_dtype(value)), *order).astype(INT64).lane()

    return signature


@inline
def key_range(values: Elements, begin: int, end: int, flip: int, infinity: int) -> tuple[int, int]:
    """The least and the greatest key of values[begin:end]."""
    low = _top(load(values, begin, span16(0, 0)))
    high = invert(low)
    for at in range(begin, end, LANES):
        span = span16(end - at, end - at)
        keys = keys_of(load(values, at, span), flip, infinity)
        low, high = _lower(low, keys, span), _raise(high, keys, span)
    return number(_least(low)), number(_greatest(high))


@intrinsic
def bit_length(_: Any, x: Any) -> Any:
    """Of the bits as an unsigned number."""
    return emitter(int64, int64)(
        lambda _, builder, x: builder.sub(I64(64), builder.ctlz(x, cgutils.false_bit))
    )


@intrinsic
def difference(_: Any, high: Any, low: Any) -> Any:
    """Wraps, where Numba's subtraction may assume that it does not."""
    return emitter(int64, int64, int64)(lambda _, builder, high, low: builder.sub(high, low))


@intrinsic(prefer_literal=True)
def on_stack(_: Any, element: Any, count: Any) -> Any:
    """A pointer to a constant number of elements, which live as long as the call."""
    pointer = types.CPointer(element.instance_type)

    @emitter(pointer, element, count)
    def signature(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            memory = builder.alloca(context.get_data_type(pointer.dtype), I32(count.literal_value))
        memory.align = 64
        return memory

    return signature


@intrinsic
def fetch(_: Any, pointer: Any, index: Any) -> Any:
    """pointer[index], in a way that keeps LLVM from turning the loop into gathers, which are slower."""

    @emitter(pointer.dtype, pointer, int64)
    def signature(_: Any, builder: Any, base: Any, index: Any) -> Any:
        return builder.load_atomic(builder.gep(base, [index]), "unordered", pointer.dtype.bitwidth // 8)

    return signature
