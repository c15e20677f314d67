"""Vectors as a Numba type, and all that generated kernels do with them.

A per-row value has one lane for each row, and is spread over that row's lanes where it meets a wider value.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from numba.np.numpy_support import as_dtype

from gpuragged.kernels_cpu import vector_ops
from gpuragged.kernels_cpu.memory import I32, I64, emitter
from gpuragged.kernels_cpu.spans import BATCH, Batch, BatchType, Pointer, Span, SpanType, span_of
from gpuragged.kernels_cpu.vector import Vector, element_type
from gpuragged.rows import nodes
from gpuragged.rows.nodes import BOOL, INT64

PER_ROW = -1  # as a result's lanes: one for each row of the span or batch


class Lanes(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.element, self.lanes = np.dtype(dtype), lanes
        super().__init__(f"Lanes({self.element}, {lanes})")


@register_model(Lanes)
def _model(manager: Any, kind: Lanes) -> Any:
    return models.PrimitiveModel(manager, kind, ir.VectorType(element_type(kind.element), kind.lanes))


def _wrap(builder: ir.IRBuilder, kind: Any, value: ir.Value, lanes: int) -> Any:
    if isinstance(kind, Lanes):
        return Vector(builder, value, kind.element).spread(lanes)
    if isinstance(kind, SpanType):
        return Span(builder, value, kind.lanes)
    if isinstance(kind, BatchType):
        return Batch(builder, value)
    if isinstance(kind, types.CPointer):
        return Pointer(builder, value, as_dtype(kind.dtype))
    return as_dtype(kind.instance_type) if isinstance(kind, types.NumberClass) else value


def _dtype_of(kind: Any) -> np.dtype:
    if isinstance(kind, Lanes):
        return kind.element
    return as_dtype(kind.instance_type if isinstance(kind, types.NumberClass) else kind.dtype)


def lanewise(function: Callable[..., Any], arity: int, result: Any, lanes: int | None = None) -> Any:
    """An intrinsic from a function of vectors, spans, pointers, dtypes and int64s.

    `result` is a dtype, the place of the argument whose dtype it has, or None. Unless `lanes` says otherwise,
    the result is as wide as the widest argument.
    """

    def typer(_: Any, *kinds: Any) -> Any:
        kinds = tuple(types.int64 if isinstance(kind, types.Integer) else kind for kind in kinds)
        widest, rows = (max(getattr(kind, size, 1) for kind in kinds) for size in ("lanes", "rows"))
        dtype = _dtype_of(kinds[result]) if type(result) is int else result
        returned = (
            types.none if result is None else Lanes(dtype, rows if lanes == PER_ROW else lanes or widest)
        )

        @emitter(returned, *kinds)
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


@intrinsic
def single(_: Any, kind: Any, number: Any) -> Any:
    """A number as one lane of this type."""
    dtype = as_dtype(kind.instance_type)

    @emitter(Lanes(dtype, 1), kind, number)
    def signature(context: Any, builder: Any, _: Any, value: Any) -> Any:
        return Vector.single(builder, context.cast(builder, value, number, kind.instance_type), dtype).value

    return signature


@intrinsic
def number(_: Any, x: Any) -> Any:
    """The first lane of an int64 vector."""
    return emitter(types.int64, x)(lambda _, builder, value: builder.extract_element(value, I32(0)))


@_operation(result=0)
def load(pointer: Pointer, offset: ir.Value, span: Span) -> Vector:
    """Lanes that are not in use hold anything."""
    return span.load(pointer, offset)


@_operation(result=None)
def store(pointer: Pointer, offset: ir.Value, span: Span, x: Vector) -> None:
    span.store(pointer, offset, x.astype(pointer.dtype))


def _below(index: Vector, extent: ir.Value) -> Vector:
    return index.view(np.uint64) < Vector.single(index.builder, extent, np.uint64).spread(index.lanes)


@_operation(result=0)
def load_within(pointer: Pointer, offset: ir.Value, span: Span, index: Vector, extent: ir.Value) -> Vector:
    """Consecutive values, and 0 in the lanes whose `index` is not in range(extent)."""
    return pointer.load_masked(offset, span.active() & _below(index, extent))


@_operation(result=0)
def load_entry(pointer: Pointer, offset: ir.Value, span: Span, index: ir.Value, extent: ir.Value) -> Vector:
    """Consecutive values, or 0 if `index` is not in range(extent). Unlike a mask, a branch delays no load."""
    builder = span.builder
    slot = cgutils.alloca_once_value(builder, Vector.of(builder, [0] * span.lanes, pointer.dtype).value)
    with builder.if_then(builder.icmp_unsigned("<", index, extent), likely=True):
        builder.store(span.load(pointer, offset).value, slot)
    return Vector(builder, builder.load(slot), pointer.dtype)


@_operation(result=0)
def load_nearby(pointer: Pointer, offset: ir.Value, rows: Batch) -> Vector:
    """Each item's neighbour at this offset, and 0 where that is outside its row."""
    shift = Vector.single(rows.builder, offset, INT64).at_least(-BATCH).at_most(BATCH).astype(np.int32)
    position = rows.positions(np.int32) + shift.spread(rows.lanes)
    inside = (position >= 0) & (position < rows.lengths().astype(np.int32).spread(rows.lanes))
    return inside.choose(rows.load(pointer, offset), 0)


@_operation(result=0)
def gather(pointer: Pointer, index: Vector, extent: ir.Value) -> Vector:
    """The values at `index`, and 0 where that is not in range(extent)."""
    return pointer.gather(index, _below(index, extent))


@_operation(result=INT64)
def counting(first: ir.Value, span: Span) -> Vector:
    return Vector.single(span.builder, first, INT64).spread(span.lanes) + span.positions()


@_operation(result=0)
def spread(x: Vector, span: Span) -> Vector:
    return x


@_operation(result=0)
def padded(x: Vector, filler: Vector, span: Span) -> Vector:
    """`filler` in the lanes that are not in use."""
    return span.active().choose(x, filler)


@_operation(result=INT64, lanes=1)
def fails(holds: Vector, span: Span) -> Vector:
    """1 if `holds` does not in some lane in use, and otherwise 0."""
    return Vector.single(span.builder, (span.active() & ~holds).any(), BOOL).astype(INT64)


@_operation(result=None)
def note_failure(
    failures: Pointer, check: ir.Value, holds: Vector, span: Span, first: ir.Value, step: ir.Value
) -> None:
    """Lowers failures[check] to first + step * lane, for the first lane in use where `holds` does not."""
    builder, failed = span.builder, span.active() & ~holds
    with builder.if_then(failed.any(), likely=False):
        lane = builder.cttz(builder.zext(failed.bits(), I64), cgutils.true_bit)
        place = builder.add(first, builder.mul(step, lane))
        builder.atomic_rmw("min", builder.gep(failures.value, [check]), place, "monotonic")


def _within_rows(function: Callable[..., Vector], *options: Any) -> Callable[..., Vector]:
    """Tells a function of `vector_ops` how many lanes a row has, from a span given last."""
    return lambda *args: function(*options, args[-1].lanes // args[-1].rows, *args[:-1])


def _all_operations() -> dict[str, Any]:
    made = {
        "cast": lanewise(vector_ops.cast, 2, result=1),
        "bitcast": lanewise(Vector.view, 2, result=1),
        "compress": lanewise(vector_ops.compress, 2, result=0),
        "count_set": lanewise(vector_ops.count_set, 1, INT64, lanes=1),
        "carried": lanewise(vector_ops.carried, 3, result=0),
        "rounding_error": lanewise(vector_ops.rounding_error, 2, result=0),
        "flipped": lanewise(lambda x: x.shuffled(reversed(range(x.lanes))), 1, result=0),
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
        made[f"{name}_across"] = lanewise(_within_rows(vector_ops.across, name), 2, result=0, lanes=PER_ROW)
    for direction, reverse in (("scan", False), ("reverse_scan", True)):
        made[f"linear_{direction}"] = lanewise(_within_rows(vector_ops.linear_scan, reverse), 4, result=0)
        for name in nodes.COMBINERS:
            made[f"{name}_{direction}"] = lanewise(_within_rows(vector_ops.scan, name, reverse), 2, result=0)
    return made


_OPERATIONS = _all_operations()
span1, span4, span8, span16, span32, span64 = map(span_of, (1, 4, 8, 16, 32, 64))


def __getattr__(name: str) -> Any:
    try:
        return _OPERATIONS[name]
    except KeyError:
        raise AttributeError(name) from None
