"""Dtypes: which compute, how they promote, and what Python numbers become."""

from __future__ import annotations

import contextlib
import contextvars
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuragged.rows.nodes import FLOAT32, FLOAT64, INT64

INT32, FLOAT16 = np.dtype("int32"), np.dtype("float16")
TEXT = np.dtypes.StringDType()
_COMPUTABLE = frozenset(map(np.dtype, "?bBhHiIqQefd"))  # and bfloat16

_number_dtypes = contextvars.ContextVar("number_dtypes", default=(INT64, FLOAT64))


class OutOfRangeError(ValueError, OverflowError):
    """A number does not fit the dtype that it has to take."""


def bfloat16() -> np.dtype:
    """Loaded on first use, since importing ml_dtypes takes longer than all the rest."""
    import ml_dtypes

    return np.dtype(ml_dtypes.bfloat16)


def is_bfloat16(value: object) -> bool:
    return isinstance(value, np.dtype) and value.type.__name__ == "bfloat16"


class _Halves:
    def __contains__(self, dtype: object) -> bool:
        return dtype == FLOAT16 or is_bfloat16(dtype)


HALVES = _Halves()  # the 16-bit floats


@contextlib.contextmanager
def python_numbers_as(integer: Any, floating: Any) -> Iterator[None]:
    """Sets the dtypes that Python numbers take where nothing else decides."""
    token = _number_dtypes.set((np.dtype(integer), np.dtype(floating)))
    try:
        yield
    finally:
        _number_dtypes.reset(token)


def number_dtypes() -> tuple[np.dtype, np.dtype]:
    """The dtypes of a Python int and a Python float."""
    return _number_dtypes.get()


def as_dtype(dtype: Any) -> np.dtype:
    """A native-endian dtype. Every way to say "strings of any length", TensorFlow's too, gives TEXT."""
    name = dtype if isinstance(dtype, str) else getattr(dtype, "name", None)
    if name == "string":
        return TEXT
    if name == "bfloat16":
        return bfloat16()
    resolved = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
    return TEXT if resolved.kind in "UT" else resolved.newbyteorder("=")


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def infinity_bits(dtype: np.dtype) -> int:
    """The bits of a float dtype's infinity, below those of every NaN; 0 for any other dtype."""
    return np.array(np.inf, dtype).view(f"i{dtype.itemsize}").item() if is_float(dtype) else 0


def computes(dtype: np.dtype) -> bool:
    return dtype in _COMPUTABLE or is_bfloat16(dtype)


def require_computable(dtype: np.dtype) -> np.dtype:
    if dtype not in _COMPUTABLE and not is_bfloat16(dtype):
        advice = "; for times, use x.with_flat_values(x.flat_values.view('int64'))" * (dtype.kind in "mM")
        raise TypeError(f"cannot compute on {dtype}: only on bool, integers and floats{advice}")
    return dtype


def widened(dtype: np.dtype) -> np.dtype:
    """The dtype that arithmetic on `dtype` is done in."""
    return FLOAT32 if dtype in HALVES else dtype


def sum_dtype(dtype: np.dtype) -> np.dtype:
    return {"b": INT64, "i": INT64, "u": np.dtype("uint64")}.get(dtype.kind, dtype)


def mean_dtype(dtype: np.dtype) -> np.dtype:
    return dtype if is_float(dtype) else FLOAT64


def float_info(dtype: np.dtype) -> Any:
    """`np.finfo`, for bfloat16 too."""
    return (sys.modules["ml_dtypes"] if is_bfloat16(dtype) else np).finfo(dtype)


def finite_range(dtype: np.dtype) -> tuple[Any, Any]:
    if dtype.kind == "b":
        return False, True
    if is_float(dtype):
        highest = float(float_info(dtype).max)
        return -highest, highest
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def without_bfloat16(operands: tuple[Any, ...]) -> tuple[tuple[Any, ...], dict[np.dtype, np.dtype]]:
    """NumPy has no rules for bfloat16, so it borrows float16's. Returns the stand-ins, and the way back."""
    dtypes = [operand for operand in operands if isinstance(operand, np.dtype)]
    if not any(map(is_bfloat16, dtypes)):
        return operands, {}
    stand_in, back = (FLOAT32, {}) if FLOAT16 in dtypes else (FLOAT16, {FLOAT16: bfloat16()})
    return tuple(stand_in if is_bfloat16(x) else x for x in operands), back


def promote(*operands: Any) -> np.dtype:
    """The common dtype of dtypes and Python numbers, by NumPy 2's rules."""
    operands, back = without_bfloat16(operands)
    common = np.result_type(*operands)
    return back.get(common, common)


def fit(value: Any, dtype: np.dtype) -> np.generic:
    """A Python number as `dtype`."""
    try:
        with np.errstate(over="ignore"):
            return dtype.type(value)
    except OverflowError:
        raise OutOfRangeError(f"{value} does not fit in {dtype}") from None
