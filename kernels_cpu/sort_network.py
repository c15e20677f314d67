"""Bitonic networks on vectors of 32-bit words, whose minimum and maximum are one instruction on any CPU.

Every comparator puts the lesser word first, so those that would reach past a run's end are simply left out.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuragged.kernels_cpu.kernel import Compiled, Longs, inline
from gpuragged.kernels_cpu.memory import I32, I64, emitter
from gpuragged.kernels_cpu.vector import Vector

LANES = 16
GROUP = 8  # vectors that are sorted in registers
_GROUP_BYTES = 4 * LANES * GROUP
_WORDS = ir.VectorType(I32, LANES)


def _exchange(vectors: list[Vector], mask: int) -> list[Vector]:
    """One stage: word i meets word i ^ mask."""
    across, within = divmod(mask, LANES)
    is_upper = 1 << mask.bit_length() >> 1
    partners = [lane ^ within for lane in range(LANES)]
    result = []
    for number, x in enumerate(vectors):
        other = vectors[number ^ across].shuffled(partners) if within else vectors[number ^ across]
        if across:
            result.append(x.call("umax" if number * LANES & is_upper else "umin", other))
        else:
            picks = [lane + LANES * bool(lane & is_upper) for lane in range(LANES)]
            result.append(x.call("umin", other).shuffled(picks, x.call("umax", other)))
    return result


def _halvings(size: int) -> list[int]:
    """The stages that sort each bitonic run of `size` words."""
    return [size >> step for step in range(1, size.bit_length())]


def _sorting_stages(size: int) -> list[int]:
    return [] if size == 1 else [*_sorting_stages(size // 2), size - 1, *_halvings(size // 2)]


def _in_registers(count: int, stages: list[int], runs: int = 1) -> Any:
    """An intrinsic that runs the stages on `count` vectors, from each of one or two addresses."""

    def emit(_: Any, builder: Any, *addresses: Any) -> None:
        bases = [builder.inttoptr(address, _WORDS.as_pointer()) for address in addresses]
        places = [builder.gep(base, [I64(number)]) for base in bases for number in range(count)]
        vectors = [Vector(builder, builder.load(place, align=4), np.uint32) for place in places]
        for place, x in zip(places, functools.reduce(_exchange, stages, vectors), strict=True):
            builder.store(x.value, place, align=4)

    signature = emitter(types.none, *[types.int64] * runs)(emit)
    typers: list[Callable[..., Any]] = [lambda _, at: signature, lambda _, lower, upper: signature]
    return intrinsic(typers[runs - 1])


@intrinsic
def address_of(_: Any, pointer: Any) -> Any:
    return emitter(types.int64, pointer)(lambda _, builder, value: builder.ptrtoint(value, I64))


_sort1, _sort2, _sort4, _sort_group = (_in_registers(n, _sorting_stages(n * LANES)) for n in (1, 2, 4, GROUP))
_finish_group = _in_registers(GROUP, _halvings(GROUP * LANES))
_fold_groups = _in_registers(GROUP, [2 * GROUP * LANES - 1], runs=2)
_pair_groups = _in_registers(GROUP, [GROUP * LANES], runs=2)


def sort_words(words: Longs, count: int) -> None:
    """In place, for a `padded` count of 32-bit words."""
    base, size = address_of(words), 4 * count
    if count == LANES:
        _sort1(base)
    elif count == 2 * LANES:
        _sort2(base)
    elif count == 4 * LANES:
        _sort4(base)
    else:
        for at in range(0, size, _GROUP_BYTES):
            _sort_group(base + at)
    half = _GROUP_BYTES
    while half < size:
        at = half
        while at < size:  # each group that has this bit set meets its mirror image
            _fold_groups(base + (at ^ (2 * half - _GROUP_BYTES)), base + at)
            at = (at + _GROUP_BYTES) | half
        step = half >> 1
        while step >= _GROUP_BYTES:
            at = step
            while at < size:
                _pair_groups(base + at - step, base + at)
                at = (at + _GROUP_BYTES) | step
            step >>= 1
        for at in range(0, size, _GROUP_BYTES):
            _finish_group(base + at)
        half <<= 1


@inline
def padded(count: int) -> int:
    """The size of the smallest network for `count` words."""
    unit = LANES << (count > 2 * LANES) << 2 * (count > 4 * LANES)
    return (max(count, 1) + unit - 1) & -unit


@functools.cache
def network() -> Compiled:
    """`sort_words`, compiled once for the kernels of every dtype, which call it by its address."""
    return Compiled(
        f"from {__name__} import inline, sort_words\n\nbody = inline(sort_words)\n\n"
        "def entry(words, count):\n    body(words, count)\n"
    )
