"""An LLVM vector with a dtype and Python's operators, for writing SIMD code that any CPU can run."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir

from gpuragged.kernels_cpu.memory import I32, call
from gpuragged.rows.nodes import BOOL


def element_type(dtype: np.dtype) -> ir.Type:
    if dtype.kind == "f":
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)


def type_suffix(vector: ir.VectorType) -> str:
    """How the names of LLVM's intrinsics spell this type."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _binary(floating: str, signed: str, unsigned: str = "") -> Callable[[Vector, Any], Vector]:
    def operator(x: Vector, y: Any) -> Vector:
        name = floating if x.is_float else signed if x.dtype.kind == "i" else unsigned or signed
        return x.holding(getattr(x.builder, name)(x.value, x.like(y).value))

    return operator


def _comparison(relation: str) -> Callable[[Vector, Any], Vector]:
    def operator(x: Vector, y: Any) -> Vector:
        floating = "fcmp_unordered" if relation == "!=" else "fcmp_ordered"
        name = floating if x.is_float else "icmp_signed" if x.dtype.kind == "i" else "icmp_unsigned"
        return x.holding(getattr(x.builder, name)(relation, x.value, x.like(y).value), BOOL)

    return operator


class Vector:
    def __init__(self, builder: ir.IRBuilder, value: ir.Value, dtype: Any) -> None:
        self.builder, self.value, self.dtype = builder, value, np.dtype(dtype)
        self.lanes: int = value.type.count
        self.is_float = self.dtype.kind == "f"

    @classmethod
    def of(cls, builder: ir.IRBuilder, numbers: Iterable[Any], dtype: Any) -> Vector:
        """A constant."""
        dtype = np.dtype(dtype)
        exact = [float(dtype.type(number)) if dtype.kind == "f" else int(number) for number in numbers]
        return cls(builder, ir.Constant(ir.VectorType(element_type(dtype), len(exact)), exact), dtype)

    @classmethod
    def single(cls, builder: ir.IRBuilder, scalar: ir.Value, dtype: Any) -> Vector:
        empty = ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined)
        return cls(builder, builder.insert_element(empty, scalar, I32(0)), dtype)

    def holding(self, value: ir.Value, dtype: Any = None) -> Vector:
        return Vector(self.builder, value, self.dtype if dtype is None else dtype)

    def like(self, other: Any) -> Vector:
        """A number in every lane, with this dtype. A vector stays as it is."""
        return (
            other if isinstance(other, Vector) else Vector.of(self.builder, [other] * self.lanes, self.dtype)
        )

    def shuffled(self, sources: Iterable[int], other: Any = 0) -> Vector:
        """Lanes picked from this vector followed by `other`."""
        if self.dtype == BOOL:  # mask registers cannot be shuffled, and LLVM would go a bit at a time
            return self.astype(np.uint8).shuffled(sources, self.like(other).astype(np.uint8)) != 0
        order = Vector.of(self.builder, sources, np.int32).value
        return self.holding(self.builder.shuffle_vector(self.value, self.like(other).value, order))

    def spread(self, lanes: int) -> Vector:
        """Each lane repeated, to make this many."""
        return self if self.lanes == lanes else self.shuffled(i * self.lanes // lanes for i in range(lanes))

    def lane(self, number: int = 0) -> ir.Value:
        return self.builder.extract_element(self.value, I32(number))

    def call(self, name: str, *others: Any) -> Vector:
        """An LLVM intrinsic on vectors of this type."""
        args = [self.value, *(self.like(other).value for other in others)]
        return self.holding(
            call(self.builder, f"llvm.{name}.{type_suffix(self.value.type)}", self.value.type, args)
        )

    def fma(self, factor: Any, addend: Any) -> Vector:
        return self.call("fmuladd", factor, addend)

    def choose(self, if_set: Any, otherwise: Any) -> Vector:
        """np.where, with this as the condition."""
        model = if_set if isinstance(if_set, Vector) else otherwise
        return model.holding(
            self.builder.select(self.value, model.like(if_set).value, model.like(otherwise).value)
        )

    def at_least(self, bound: Any) -> Vector:
        """One instruction on x86, which keeps a NaN of this vector but not of the bound."""
        return (self.like(bound) > self).choose(bound, self)

    def at_most(self, bound: Any) -> Vector:
        return (self.like(bound) < self).choose(bound, self)

    def bits(self) -> ir.Value:
        """A bool vector as an integer, the first lane lowest."""
        return self.builder.bitcast(self.value, ir.IntType(self.lanes))

    def any(self) -> ir.Value:
        return self.builder.icmp_unsigned("!=", self.bits(), ir.IntType(self.lanes)(0))

    def view(self, dtype: Any) -> Vector:
        target = ir.VectorType(element_type(np.dtype(dtype)), self.lanes)
        return self.holding(self.builder.bitcast(self.value, target), dtype)

    def astype(self, dtype: Any) -> Vector:
        """C's conversion: a float must fit the integer that it becomes."""
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self
        if dtype.kind == "b":
            return self != 0
        source, target = self.dtype.kind, dtype.kind
        grows = source == "b" or dtype.itemsize > self.dtype.itemsize
        if source == "f":
            name = {"f": "fpext" if grows else "fptrunc", "i": "fptosi", "u": "fptoui"}[target]
        elif target == "f":
            name = "sitofp" if source == "i" else "uitofp"
        else:
            name = "trunc" if not grows else "sext" if source == "i" else "zext"
        return self.holding(
            getattr(self.builder, name)(self.value, ir.VectorType(element_type(dtype), self.lanes)), dtype
        )

    __add__ = __radd__ = _binary("fadd", "add")
    __mul__ = __rmul__ = _binary("fmul", "mul")
    __sub__, __truediv__ = _binary("fsub", "sub"), _binary("fdiv", "sdiv", "udiv")
    __and__, __or__, __xor__ = _binary("", "and_"), _binary("", "or_"), _binary("", "xor")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "ashr", "lshr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")  # type: ignore[assignment]

    def __rsub__(self, other: Any) -> Vector:
        return self.like(other) - self

    def __rtruediv__(self, other: Any) -> Vector:
        return self.like(other) / self

    def __neg__(self) -> Vector:
        return self.holding(self.builder.fneg(self.value)) if self.is_float else 0 - self

    def __invert__(self) -> Vector:
        return self ^ (1 if self.dtype.kind == "b" else -1)

    def __abs__(self) -> Vector:
        return self.call("fabs") if self.is_float else (self < 0).choose(-self, self)
