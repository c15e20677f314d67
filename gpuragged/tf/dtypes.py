"""`tf.dtypes`. Each equals the NumPy dtype of its name, and is taken wherever that is."""

from __future__ import annotations

import enum
import functools
from typing import Any

import numpy as np

import gpuragged as gr
from gpuragged import dtypes as _dtypes
from gpuragged.tf._defaults import not_covered, op


class DType(enum.Enum):
    bool = np.dtype("bool")
    int8, int16, int32, int64 = map(np.dtype, ("int8", "int16", "int32", "int64"))
    uint8, uint16, uint32, uint64 = map(np.dtype, ("uint8", "uint16", "uint32", "uint64"))
    float16, float32, float64 = map(np.dtype, ("float16", "float32", "float64"))
    bfloat16 = _dtypes.bfloat16()
    complex64, complex128 = map(np.dtype, ("complex64", "complex128"))
    string = _dtypes.TEXT

    dtype = property(lambda self: self.value)  # which is where np.dtype looks
    as_numpy_dtype = property(lambda self: self.value.type)
    size = property(lambda self: self.value.itemsize)
    min = property(lambda self: self.value.type(_dtypes.finite_range(self.value)[0]))
    max = property(lambda self: self.value.type(_dtypes.finite_range(self.value)[1]))
    is_bool = property(lambda self: self.value.kind == "b")
    is_integer = property(lambda self: self.value.kind in "iu")
    is_unsigned = property(lambda self: self.value.kind == "u")
    is_floating = property(lambda self: _dtypes.is_float(self.value))
    is_complex = property(lambda self: self.value.kind == "c")

    def __eq__(self, other: object) -> Any:
        try:
            return other is not None and self.value == _dtypes.as_dtype(other)
        except (TypeError, ValueError):
            return False

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    __str__ = __repr__


def as_dtype(type_value: Any) -> DType:
    return DType(_dtypes.as_dtype(type_value))


bool, string = DType.bool, DType.string
int8, int16, int32, int64 = DType.int8, DType.int16, DType.int32, DType.int64
uint8, uint16, uint32, uint64 = DType.uint8, DType.uint16, DType.uint32, DType.uint64
float16, bfloat16, float32, float64 = DType.float16, DType.bfloat16, DType.float32, DType.float64
half, double, complex64, complex128 = float16, float64, DType.complex64, DType.complex128
cast, saturate_cast = op(gr.cast), op(gr.saturate_cast)

__getattr__ = functools.partial(not_covered, __name__)
