"""Which values a vector's lanes hold: a span of consecutive ones, or a batch of very short rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from gpuragged.kernels_cpu.memory import I32, I64, call, emitter
from gpuragged.kernels_cpu.vector import Vector, element_type, type_suffix
from gpuragged.rows.nodes import BOOL, INT64

_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
HAS_MASKS = "+avx512bw" in _FEATURES
BATCH = 8  # rows in a batch, and lanes for each


class Pointer:
    def __init__(self, builder: ir.IRBuilder, value: ir.Value, dtype: np.dtype) -> None:
        self.builder, self.value, self.dtype = builder, value, dtype

    def _at(self, offset: ir.Value, lanes: int) -> tuple[ir.Value, ir.VectorType]:
        vector = ir.VectorType(element_type(self.dtype), lanes)
        return self.builder.bitcast(self.builder.gep(self.value, [offset]), vector.as_pointer()), vector

    def load(self, offset: ir.Value, lanes: int) -> Vector:
        place, _ = self._at(offset, lanes)
        return Vector(self.builder, self.builder.load(place, align=self.dtype.itemsize), self.dtype)

    def store(self, offset: ir.Value, x: Vector) -> None:
        self.builder.store(x.value, self._at(offset, x.lanes)[0], align=self.dtype.itemsize)

    def load_masked(self, offset: ir.Value, mask: Vector) -> Vector:
        place, vector = self._at(offset, mask.lanes)
        return self._read("load", "p0", place, mask, vector)

    def store_masked(self, offset: ir.Value, x: Vector, mask: Vector) -> None:
        place, vector = self._at(offset, mask.lanes)
        args = [x.value, place, I32(self.dtype.itemsize), mask.value]
        call(self.builder, f"llvm.masked.store.{type_suffix(vector)}.p0", ir.VoidType(), args)

    def gather(self, offsets: Vector, mask: Vector) -> Vector:
        builder, lanes, element = self.builder, mask.lanes, element_type(self.dtype)
        base = Vector.single(builder, builder.ptrtoint(self.value, I64), INT64).spread(lanes)
        addresses = base + offsets * self.dtype.itemsize
        places = builder.inttoptr(addresses.value, ir.VectorType(element.as_pointer(), lanes))
        return self._read("gather", f"v{lanes}p0", places, mask, ir.VectorType(element, lanes))

    def _read(self, how: str, suffix: str, places: ir.Value, mask: Vector, vector: ir.VectorType) -> Vector:
        args = [places, I32(self.dtype.itemsize), mask.value, ir.Constant(vector, None)]
        name = f"llvm.masked.{how}.{type_suffix(vector)}.{suffix}"
        return mask.holding(call(self.builder, name, vector, args), self.dtype)


class Span:
    """Consecutive values: the first `count` lanes are in use, and touching the first `room` does no harm."""

    rows = 1

    def __init__(self, builder: ir.IRBuilder, value: ir.Value, lanes: int) -> None:
        self.builder, self.lanes = builder, lanes
        self.count, self.room = builder.extract_value(value, 0), builder.extract_value(value, 1)

    def positions(self, dtype: Any = INT64) -> Vector:
        return Vector.of(self.builder, range(self.lanes), dtype)

    def active(self) -> Vector:
        builder = self.builder
        if not HAS_MASKS:
            count = Vector.single(builder, self.count, INT64).astype(np.int32)
            return self.positions(np.int32) < count.spread(self.lanes)
        bits = builder.trunc(
            call(builder, "llvm.x86.bmi.bzhi.64", I64, [I64(-1), self.count]), ir.IntType(self.lanes)
        )
        return Vector(builder, builder.bitcast(bits, ir.VectorType(ir.IntType(1), self.lanes)), BOOL)

    def load(self, pointer: Pointer, offset: ir.Value) -> Vector:
        builder = self.builder
        slot = cgutils.alloca_once(builder, ir.VectorType(element_type(pointer.dtype), self.lanes))
        self._access(
            lambda: builder.store(pointer.load(offset, self.lanes).value, slot),
            lambda: builder.store(pointer.load_masked(offset, self.active()).value, slot),
        )
        return Vector(builder, builder.load(slot), pointer.dtype)

    def store(self, pointer: Pointer, offset: ir.Value, x: Vector) -> None:
        self._access(lambda: pointer.store(offset, x), lambda: pointer.store_masked(offset, x, self.active()))

    def _access(self, whole: Callable[[], None], masked: Callable[[], None]) -> None:
        """A full vector needs no mask. Where masks are slow, neither does one that has room."""
        if self.lanes == 1:
            return whole()
        fits = self.builder.icmp_signed(">=", self.count if HAS_MASKS else self.room, I64(self.lanes))
        with self.builder.if_else(fits, likely=True) as (roomy, tight):
            with roomy:
                whole()
            with tight:
                masked()


class Batch:
    """The first BATCH items of BATCH rows. Nothing is masked, so there must be room past the last row."""

    rows, lanes = BATCH, BATCH * BATCH

    def __init__(self, builder: ir.IRBuilder, splits: ir.Value) -> None:
        self.builder, self.splits = builder, Pointer(builder, splits, INT64)

    def positions(self, dtype: Any = INT64) -> Vector:
        return Vector.of(self.builder, list(range(BATCH)) * BATCH, dtype)

    def lengths(self) -> Vector:
        return self.splits.load(I64(1), BATCH) - self.splits.load(I64(0), BATCH)

    def active(self) -> Vector:
        return self.positions(np.int32) < self.lengths().astype(np.int32).spread(self.lanes)

    def _starts(self) -> list[ir.Value]:
        return [self.splits.load(I64(row), 1).lane() for row in range(BATCH)]

    def load(self, pointer: Pointer, offset: ir.Value) -> Vector:
        parts = [pointer.load(self.builder.add(start, offset), BATCH) for start in self._starts()]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [left.shuffled(range(2 * left.lanes), right) for left, right in pairs]
        return parts[0]

    def store(self, pointer: Pointer, offset: ir.Value, x: Vector) -> None:
        """In order, so that each row overwrites what the one before it wrote past its end."""
        for row, start in enumerate(self._starts()):
            pointer.store(self.builder.add(start, offset), x.shuffled(range(row * BATCH, (row + 1) * BATCH)))


class SpanType(types.Type):
    rows = 1

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Span({lanes})")


class BatchType(types.Type):
    rows, lanes = Batch.rows, Batch.lanes

    def __init__(self) -> None:
        super().__init__("Batch")


register_model(SpanType)(lambda dmm, t: models.PrimitiveModel(dmm, t, ir.LiteralStructType([I64, I64])))
register_model(BatchType)(lambda dmm, t: models.PrimitiveModel(dmm, t, I64.as_pointer()))


def span_of(lanes: int) -> Any:
    """An intrinsic that makes a span from how many values are wanted, and the room."""

    def span(_: Any, wanted: Any, room: Any) -> Any:
        @emitter(SpanType(lanes), types.int64, types.int64)
        def signature(_: Any, builder: Any, wanted: Any, room: Any) -> Any:
            count = builder.select(builder.icmp_signed("<", wanted, I64(lanes)), wanted, I64(lanes))
            return cgutils.make_anonymous_struct(builder, [count, room])

        return signature

    return intrinsic(span)


@intrinsic
def batch(_: Any, splits: Any, row: Any) -> Any:
    return emitter(BatchType(), splits, types.int64)(
        lambda _, builder, splits, row: builder.gep(splits, [row])
    )


@intrinsic
def too_long(_: Any, rows: Any) -> Any:
    """A bit for each row of a batch that does not fit its lanes."""

    @emitter(types.int64, rows)
    def signature(_: Any, builder: Any, splits: Any) -> Any:
        return builder.zext((Batch(builder, splits).lengths() > BATCH).bits(), I64)

    return signature
