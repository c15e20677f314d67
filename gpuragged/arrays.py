"""The boundary: whatever a user passes becomes an array that kernels can read."""

from __future__ import annotations

import operator
import sys
from typing import Any

import numpy as np

from gpuragged.backend import Array
from gpuragged.dispatch import backend_for, common_device, device_of, is_cuda_array, transfer, two_devices
from gpuragged.dtypes import INT32, OutOfRangeError, as_dtype, finite_range, number_dtypes
from gpuragged.rows.nodes import INT64

_DLPACK_CUDA = 2
_FAR = 2**62  # further than any row is long


def as_array(value: Any, device: str | None = None, dtype: Any = None, name: str = "values") -> Array:
    """A C-contiguous, aligned, native-endian array, copied only where that takes a copy.

    Lists and scalars go to `device`; an array that is elsewhere is an error. A conversion to `dtype` may
    round a float, but refuses to change an integer or to drop a fraction.
    """
    if type(value) is np.ndarray or is_cuda_array(value):
        array = value
    elif isinstance(value, list | tuple | range | int | float | complex | np.generic):
        return transfer(_from_python(value, dtype, name), device or "cpu")
    else:
        array = _from_foreign(value, name)
    if device is not None and device_of(array) != device:
        if array.ndim == 0 and isinstance(array, np.ndarray):
            return transfer(as_array(array, None, dtype, name), device)
        raise two_devices(f": {name} is on {device_of(array)} and the others on {device}")
    if array.dtype.hasobject:
        raise TypeError(f"{name} must have a fixed-width dtype, not {array.dtype}")
    array = contiguous(array)
    return array if dtype is None else convert(array, as_dtype(dtype), name)


def contiguous(array: Array) -> Array:
    flags = array.flags
    if isinstance(array, np.ndarray):
        if flags.c_contiguous and flags.aligned and array.dtype.isnative:
            return array
        return np.array(array, array.dtype.newbyteorder("="), order="C")
    if flags.c_contiguous and array.data.ptr % array.dtype.alignment == 0:
        return array
    with backend_for(common_device(array)).active():
        return array.copy(order="C")


def convert(array: Array, dtype: np.dtype, name: str) -> Array:
    """The array as `dtype`. Floats may round; any other change of value is an error."""
    if array.dtype == dtype:
        return array
    with backend_for(common_device(array)).active(), np.errstate(invalid="ignore", over="ignore"):
        if array.dtype.kind == "c" and dtype.kind != "c":
            raise TypeError(f"{name} is complex, and cannot become {dtype}")
        converted = array.astype(dtype)
        if dtype.kind in "biu" and not np.can_cast(array.dtype, dtype):
            changed = (converted != array).reshape(-1)
            if array.dtype.kind in "fV" and array.itemsize <= dtype.itemsize == 8:
                # A GPU saturates, and the largest integer then rounds back to the float beyond it.
                changed |= converted.reshape(-1) == dtype.type(np.iinfo(dtype).max)
            if changed.any():
                value = array.reshape(-1)[int(changed.argmax())].item()
                raise OutOfRangeError(f"{name} holds {value}, which does not fit in {dtype}")
    return converted


def _from_python(value: Any, dtype: Any, name: str) -> np.ndarray:
    try:
        array = np.array(value, order="C")
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular; gr.constant builds ragged tensors ({error})") from None
    leaf = value
    while isinstance(leaf, list | tuple | range) and len(leaf):
        leaf = leaf[0]
    wanted = None if dtype is None else as_dtype(dtype)
    to_integers = wanted.kind in "iu" if wanted is not None else type(leaf) is int
    may_have_rounded = to_integers and array.dtype.kind == "f" and (abs(array.astype(float)) >= 2**53).any()
    if array.dtype.hasobject or may_have_rounded:
        # NumPy turns integers that no one dtype holds into floats or objects.
        exact = np.array(value, object)
        for number in exact.flat:
            if not isinstance(number, int | float | np.generic | np.ndarray):
                raise TypeError(f"{name} must hold numbers, not {number!r}")
        if wanted is None:
            wanted = INT64 if all(isinstance(x, int | np.integer) for x in exact.flat) else number_dtypes()[1]
        return _from_objects(exact, wanted, name)
    if array.dtype.kind in "US" and not isinstance(leaf, np.generic | np.ndarray):
        raise TypeError(f"{name} must hold numbers, not text")
    if wanted is None and not isinstance(leaf, np.generic | np.ndarray):
        integer, floating = number_dtypes()
        if array.dtype.kind == "f":
            wanted = floating
        elif array.dtype.kind == "i" and integer != INT64:
            narrow = array.astype(integer)
            return narrow if (narrow == array).all() else array
    return array if wanted is None else convert(array, wanted, name)


def _from_objects(numbers: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
    if dtype.kind not in "iu":
        try:
            return convert(numbers.astype(float), dtype, name)
        except OverflowError:
            raise OutOfRangeError(f"{name} holds an integer that does not fit in {dtype}") from None
    low, high = finite_range(dtype)
    plain = [x if type(x) in (int, float) else np.asarray(x).item() for x in numbers.flat]
    for number in plain:
        if not low <= number <= high or number % 1:
            shown = "an integer" if type(number) is int and number.bit_length() > 128 else number
            raise OutOfRangeError(f"{name} holds {shown}, which does not fit in {dtype}")
    return np.array(plain, object).astype(dtype).reshape(numbers.shape)


def _from_foreign(value: Any, name: str) -> Array:
    if "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray):
        raise TypeError(
            f"{name} is a masked array, whose mask would be lost: pass .filled() or .compressed()"
        )
    if getattr(value, "requires_grad", False):
        raise ValueError(f"{name} requires gradients, which gpuragged does not carry: pass .detach()")
    if hasattr(value, "__dlpack_device__") and hasattr(value, "data_ptr"):
        kind, number = value.__dlpack_device__()
        if kind == _DLPACK_CUDA:
            backend = backend_for(f"cuda:{number}")
            with backend.active():
                return backend.xp.from_dlpack(value)
    array = np.asarray(value)
    if array.ndim == 0 and array.dtype.kind in "OUS":
        raise TypeError(f"{name} must be an array, a list or a number, not {type(value).__name__}")
    return array


def as_indices(value: Any, device: str | None, name: str) -> Array:
    """An int64 array."""
    array = as_array(value, device, name=name)
    if array.dtype == INT64:
        return array
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{name} must hold integers, not {array.dtype}")
    return convert(array, INT64, name)


def as_int(value: Any, name: str, minimum: int | None = None) -> int:
    try:
        if isinstance(value, bool | np.bool_):
            raise TypeError
        number = operator.index(value.item() if getattr(value, "ndim", None) == 0 else value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if minimum is not None and number < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {number}")
    return number


def as_distance(value: Any, name: str) -> int:
    """An offset or a step within rows. A huge one is clamped: it means the same, and cannot overflow."""
    return max(-_FAR, min(as_int(value, name), _FAR))


def one_of(value: Any, choices: tuple[Any, ...], name: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}")


def as_axis(axis: Any, rank: int, name: str = "axis") -> int:
    number = axis if type(axis) is int else as_int(axis, name)
    if not -rank <= number < rank:
        raise np.exceptions.AxisError(f"{name} {number} is out of range for a tensor of rank {rank}")
    return number % rank


def as_axes(axis: Any, rank: int) -> tuple[int, ...]:
    """Sorted, distinct axes from None (all), an integer or a sequence."""
    if axis is None:
        return tuple(range(rank))
    listed = axis if isinstance(axis, list | tuple | range) or getattr(axis, "ndim", 0) > 0 else (axis,)
    axes = sorted(as_axis(one, rank) for one in listed)
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis {axis} names an axis twice")
    return tuple(axes)


def as_index_dtype(dtype: Any, name: str = "row_splits_dtype") -> np.dtype:
    if (resolved := as_dtype(dtype)) not in (INT32, INT64):
        raise TypeError(f"{name} must be int32 or int64, not {resolved}")
    return resolved


def as_words(array: Array) -> Array:
    """A view [items, words] of unsigned integers, through which items of any dtype move unchanged."""
    word = np.dtype(f"u{min(array.dtype.alignment, 8)}")
    per_item = array.dtype.itemsize // word.itemsize
    for size in array.shape[1:]:
        per_item *= size
    return array.reshape(-1).view(word).reshape(len(array), per_item)


def from_words(words: Array, like: Array) -> Array:
    """The inverse of `as_words`, for any number of items of the array `like`."""
    return words.reshape(-1).view(like.dtype).reshape(len(words), *like.shape[1:])
