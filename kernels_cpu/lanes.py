"""Vectors as a Numba type, and all that generated kernels do with them.

A value that is the same for a whole span has one lane, and is spread where it meets a wider one.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from numba.np.numpy_support import as_dtype

from gpuragged.kernels_cpu import vector_ops
from gpuragged.kernels_cpu.memory import I32, I64, call, emitter
from gpuragged.kernels_cpu.vector import Vector, element_type, type_suffix
from gpuragged.rows import nodes
from gpuragged.rows.nodes import BOOL, INT64

_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
HAS_MASKS = "+avx512bw" in (binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES)


class Lanes(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.element, self.lanes = np.dtype(dtype), lanes
        super().__init__(f"Lanes({self.element}, {lanes})")


class Span(types.Type):
    """(count, room): the first `count` lanes are in use, and touching the first `room` does no harm."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Span({lanes})")


register_model(Lanes)(
    lambda dmm, t: models.PrimitiveModel(dmm, t, ir.VectorType(element_type(t.element), t.lanes))
)
register_model(Span)(lambda dmm, t: models.PrimitiveModel(dmm, t, ir.LiteralStructType([I64, I64])))


class _Span:
    def __init__(self, builder: ir.IRBuilder, value: ir.Value, lanes: int) -> None:
        self.builder, self.lanes = builder, lanes
        self.count, self.room = builder.extract_value(value, 0), builder.extract_value(value, 1)

    def numbers(self, dtype: Any = INT64) -> Vector:
        return Vector.of(self.builder, range(self.lanes), dtype)

    def active(self) -> Vector:
        if HAS_MASKS:  # one bzhi, and a move to a mask register
            bits = call(self.builder, "llvm.x86.bmi.bzhi.64", I64, [I64(-1), self.count])
            mask = self.builder.trunc(bits, ir.IntType(self.lanes))
            return Vector(
                self.builder, self.builder.bitcast(mask, ir.VectorType(ir.IntType(1), self.lanes)), BOOL
            )
        return self.numbers(np.int32) < Vector.single(self.builder, self.count, INT64).astype(
            np.int32
        ).spread(self.lanes)

    def access(self, whole: Callable[[], None], masked: Callable[[], None]) -> None:
        """Where masks are not free, touches the whole vector if there is room."""
        if self.lanes == 1:
            return whole()
        if HAS_MASKS:
            return masked()
        fits = self.builder.icmp_signed(">=", self.room, I64(self.lanes))
        with self.builder.if_else(fits, likely=True) as (roomy, tight):
            with roomy:
                whole()
            with tight:
                masked()


class _Pointer:
    def __init__(self, builder: ir.IRBuilder, value: ir.Value, dtype: np.dtype) -> None:
        self.builder, self.value, self.dtype = builder, value, dtype
        self.alignment = I32(dtype.itemsize)

    def at(self, offset: ir.Value, lanes: int) -> tuple[ir.Value, ir.VectorType]:
        vector = ir.VectorType(element_type(self.dtype), lanes)
        return self.builder.bitcast(self.builder.gep(self.value, [offset]), vector.as_pointer()), vector

    def load_masked(self, offset: ir.Value, mask: Vector) -> Vector:
        place, vector = self.at(offset, mask.lanes)
        args = [place, self.alignment, mask.value, ir.Constant(vector, None)]
        return mask.holding(
            call(self.builder, f"llvm.masked.load.{type_suffix(vector)}.p0", vector, args), self.dtype
        )


def _wrap(builder: ir.IRBuilder, kind: Any, value: ir.Value, lanes: int) -> Any:
    if isinstance(kind, Lanes):
        return Vector(builder, value, kind.element).spread(lanes)
    if isinstance(kind, Span):
        return _Span(builder, value, kind.lanes)
    if isinstance(kind, types.CPointer):
        return _Pointer(builder, value, as_dtype(kind.dtype))
    return as_dtype(kind.instance_type) if isinstance(kind, types.NumberClass) else value


def _dtype_of(kind: Any) -> np.dtype:
    return (
        kind.element
        if isinstance(kind, Lanes)
        else as_dtype(getattr(kind, "instance_type", None) or kind.dtype)
    )


def lanewise(function: Callable[..., Any], arity: int, result: Any, lanes: int | None = None) -> Any:
    """An intrinsic from a function of vectors, spans, pointers, dtypes and int64s.

    `result` is a dtype, the place of the argument whose dtype it has, or None. Unless `lanes` says otherwise,
    the result is as wide as the widest argument.
    """

    def typer(_: Any, *kinds: Any) -> Any:
        kinds = tuple(types.int64 if isinstance(kind, types.Integer) else kind for kind in kinds)
        widest = max(getattr(kind, "lanes", 1) for kind in kinds)
        dtype = _dtype_of(kinds[result]) if type(result) is int else result

        @emitter(types.none if result is None else Lanes(dtype, lanes or widest), *kinds)
        def signature(_: Any, builder: Any, *values: Any) -> Any:
            value = function(*(_wrap(builder, k, v, widest) for k, v in zip(kinds, values, strict=True)))
            return None if result is None else value.value

        return signature

    # Numba binds arguments by the typer's signature, and would gather *kinds into one tuple.
    names = ["context", *(f"argument{i}" for i in range(arity))]
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    typer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return intrinsic(typer)


def _operation(result: Any, lanes: int | None = None) -> Callable[[Callable[..., Any]], Any]:
    return lambda function: lanewise(function, len(inspect.signature(function).parameters), result, lanes)


@functools.cache
def span_of(lanes: int) -> Any:
    """An intrinsic that makes a span from how many values are wanted, and the room."""

    def span(_: Any, wanted: Any, room: Any) -> Any:
        @emitter(Span(lanes), types.int64, types.int64)
        def signature(_: Any, builder: Any, wanted: Any, room: Any) -> Any:
            count = builder.select(builder.icmp_signed("<", wanted, I64(lanes)), wanted, I64(lanes))
            return cgutils.make_anonymous_struct(builder, [count, room])

        return signature

    return intrinsic(span)


@intrinsic
def single(_: Any, kind: Any, number: Any) -> Any:
    """A number as one lane of this type."""
    dtype = as_dtype(kind.instance_type)

    @emitter(Lanes(dtype, 1), kind, number)
    def signature(context: Any, builder: Any, _: Any, value: Any) -> Any:
        return Vector.single(builder, context.cast(builder, value, number, kind.instance_type), dtype).value

    return signature


@_operation(result=0)
def load(pointer: _Pointer, offset: ir.Value, span: _Span) -> Vector:
    """Lanes that are not in use hold anything."""
    builder = span.builder
    place, vector = pointer.at(offset, span.lanes)
    slot = cgutils.alloca_once(builder, vector)
    span.access(
        lambda: builder.store(builder.load(place, align=pointer.dtype.itemsize), slot),
        lambda: builder.store(pointer.load_masked(offset, span.active()).value, slot),
    )
    return Vector(builder, builder.load(slot), pointer.dtype)


@_operation(result=None)
def store(pointer: _Pointer, offset: ir.Value, span: _Span, x: Vector) -> None:
    builder, value = span.builder, x.astype(pointer.dtype).value
    place, vector = pointer.at(offset, span.lanes)
    name = f"llvm.masked.store.{type_suffix(vector)}.p0"
    span.access(
        lambda: builder.store(value, place, align=pointer.dtype.itemsize),
        lambda: call(builder, name, ir.VoidType(), [value, place, pointer.alignment, span.active().value]),
    )


def _below(index: Vector, extent: ir.Value) -> Vector:
    return index.view(np.uint64) < Vector.single(index.builder, extent, np.uint64).spread(index.lanes)


@_operation(result=0)
def load_within(pointer: _Pointer, offset: ir.Value, span: _Span, index: Vector, extent: ir.Value) -> Vector:
    """Consecutive values, and 0 in the lanes whose `index` is not in range(extent)."""
    return pointer.load_masked(offset, span.active() & _below(index, extent))


@_operation(result=0)
def gather(pointer: _Pointer, offsets: Vector, index: Vector, extent: ir.Value) -> Vector:
    """The values at `offsets`, and 0 in the lanes whose `index` is not in range(extent)."""
    builder, lanes, element = index.builder, index.lanes, element_type(pointer.dtype)
    base = Vector.single(builder, builder.ptrtoint(pointer.value, I64), INT64).spread(lanes)
    addresses = (base + offsets * pointer.dtype.itemsize).value
    places = builder.inttoptr(addresses, ir.VectorType(element.as_pointer(), lanes))
    vector = ir.VectorType(element, lanes)
    args = [places, pointer.alignment, _below(index, extent).value, ir.Constant(vector, None)]
    return index.holding(
        call(builder, f"llvm.masked.gather.{type_suffix(vector)}.v{lanes}p0", vector, args), pointer.dtype
    )


@intrinsic
def number(_: Any, x: Any) -> Any:
    """The first lane of an int64 vector."""
    return emitter(types.int64, x)(lambda _, builder, value: builder.extract_element(value, I32(0)))


@_operation(result=INT64)
def counting(first: ir.Value, span: _Span) -> Vector:
    return Vector.single(span.builder, first, INT64).spread(span.lanes) + span.numbers()


@_operation(result=0)
def spread(x: Vector, span: _Span) -> Vector:
    return x


@_operation(result=0)
def padded(x: Vector, filler: Vector, span: _Span) -> Vector:
    """`filler` in the lanes that are not in use."""
    return span.active().choose(x, filler)


@_operation(result=None)
def note_failure(
    failures: _Pointer, check: ir.Value, holds: Vector, span: _Span, first: ir.Value, step: ir.Value
) -> None:
    """Lowers failures[check] to first + step * lane, for the first lane in use where `holds` does not."""
    builder, failed = span.builder, span.active() & ~holds
    with builder.if_then(failed.any(), likely=False):
        lane = builder.cttz(builder.zext(failed.bits(), I64), cgutils.true_bit)
        place = builder.add(first, builder.mul(step, lane))
        builder.atomic_rmw("min", builder.gep(failures.value, [check]), place, "monotonic")


def _all_operations() -> dict[str, Any]:
    made = {
        "cast": lanewise(vector_ops.cast, 2, result=1),
        "bitcast": lanewise(Vector.view, 2, result=1),
        "carried": lanewise(vector_ops.carried, 3, result=0),
        "rounding_error": lanewise(vector_ops.rounding_error, 2, result=0),
        "first_lane": lanewise(lambda x: x.shuffled([0]), 1, result=0, lanes=1),
        "last_lane": lanewise(lambda x: x.shuffled([x.lanes - 1]), 1, result=0, lanes=1),
    }
    unary = {"negative", "absolute", "invert", *nodes.FLOATING} - nodes.BINARY_FLOATING
    for name, function in vector_ops.ELEMENTWISE.items():
        arity = 3 if name == "where" else 1 if name in unary else 2
        made[name] = lanewise(function, arity, BOOL if name in nodes.COMPARISONS else arity - 1)
    for name, (conversion, dtype) in vector_ops.CONVERSIONS.items():
        made[name] = lanewise(conversion, 1, dtype)
    for name in nodes.COMBINERS:
        made[f"{name}_across"] = lanewise(functools.partial(vector_ops.across, name), 1, result=0, lanes=1)
    for direction, reverse in (("scan", False), ("reverse_scan", True)):
        made[f"linear_{direction}"] = lanewise(
            functools.partial(vector_ops.linear_scan, reverse), 3, result=0
        )
        for name in nodes.COMBINERS:
            made[f"{name}_{direction}"] = lanewise(
                functools.partial(vector_ops.scan, name, reverse), 1, result=0
            )
    return made


_OPERATIONS = _all_operations()
span1, span4, span16, span64 = map(span_of, (1, 4, 16, 64))


def __getattr__(name: str) -> Any:
    try:
        return _OPERATIONS[name]
    except KeyError:
        raise AttributeError(name) from None
