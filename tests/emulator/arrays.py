"""The stand-in for `cupy.ndarray`. It wraps a NumPy array, so that NumPy and Numba cannot see inside."""

import contextlib
import sys
import types
from typing import NamedTuple

import ml_dtypes
import numpy as np

from . import allowed, machine
from .cuda import Device, get_current_stream

SCALARS = (bool, int, float, complex, np.generic)
DLPACK_CUDA = 2


def can_compute(dtype):
    return dtype.isnative and (dtype.char in "?bBhHiIlLqQefdFD" or dtype == ml_dtypes.bfloat16)


def require_storable(dtype):
    if not (can_compute(dtype) or (dtype.type is np.void and not dtype.hasobject)):
        raise ValueError(f"Unsupported dtype {dtype}")


def require_current_device(arrays):
    current = machine.current_device()
    for array in arrays:
        if array.device.id != current:
            raise machine.UndefinedOnDevice(
                f"the array is on device {array.device.id}, but the current device is {current}"
            )


def _require_own_stream(array):
    if get_current_stream() != get_current_stream(array.device.id):
        raise machine.UndefinedOnDevice("CuPy would wait for the current device's stream, not the array's")


def view_of(memory):
    array = object.__new__(ndarray)
    array._memory = memory
    return array


def zeros(shape, dtype=float, order="C"):
    if find_arrays(shape):
        raise TypeError("a shape must be on the host: call int() on device scalars, so that the sync shows")
    require_storable(np.dtype(dtype))
    return view_of(machine.allocate(shape, np.dtype(dtype), order))


def empty(shape, dtype=float, order="C"):
    """Return poisoned memory: NaN for floats, and otherwise bytes that are huge however they are read."""
    array = zeros(shape, dtype, order)
    array._memory.reshape(-1, order="A").view(np.uint8)[:] = 0xFF if array.dtype.kind in "fc" else 0x7F
    return array


def upload(host):
    """Copy NumPy data to a new array on the current device."""
    host = np.asarray(host)
    array = zeros(host.shape, host.dtype, "F" if host.flags.fnc else "C")
    array._memory[...] = host
    return array


def find_arrays(value):
    if isinstance(value, (list, tuple)):
        return [array for item in value for array in find_arrays(item)]
    return [value] if isinstance(value, ndarray) else []


def unwrap(value):
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map(unwrap, value))
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}")
    return value._memory if isinstance(value, ndarray) else value


def _wrap(result, inputs):
    if isinstance(result, (list, tuple)):
        return (list if isinstance(result, list) else tuple)(_wrap(item, inputs) for item in result)
    for array in inputs:
        if result is array._memory:
            return array
    if machine.allocation_of(result):
        return view_of(result)  # making a view runs nothing, so any device will do
    require_current_device(inputs)
    return None if result is None else upload(result)


def compute(function, /, *args, **kwargs):
    """Apply a NumPy function to device arrays. Results are device arrays, never scalars."""
    inputs = find_arrays([args, list(kwargs.values())])
    if kwargs.get("out") is not None:
        require_current_device(inputs)
    with np.errstate(all="ignore"):
        result = function(*unwrap(args), **{name: unwrap(value) for name, value in kwargs.items()})
    return _wrap(result, inputs)


def operand(value):
    if not isinstance(value, (ndarray, *SCALARS)):
        raise TypeError(f"Unsupported type {type(value)}")
    if isinstance(value, ndarray) and not can_compute(value.dtype):
        raise TypeError(f"cannot compute with dtype {value.dtype}")
    return value


@contextlib.contextmanager
def wrapping_indices():
    """Around NumPy calls with index arrays, where NumPy raises and CuPy wraps around."""
    try:
        yield
    except IndexError as error:
        if "out of bounds" not in str(error):
            raise
        raise machine.UndefinedOnDevice(f"{error}; CuPy would wrap around") from None


def index(key):
    """Return `key` for NumPy, and whether it holds index arrays. Counts the syncs it would cost."""
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, slice):
            bounds = (part.start, part.stop, part.step)
            part = slice(*(int(bound) if isinstance(bound, ndarray) else bound for bound in bounds))
        elif isinstance(part, (ndarray, np.ndarray, list)):
            if isinstance(part, ndarray):
                require_current_device([part])
                part = part._memory
            machine.note_sync("mask", int(np.asarray(part).dtype == bool))
        parts.append(part)
    if not any(part is ... for part in parts):
        parts.append(...)  # so that an integer gives a view with no axes
    return tuple(parts), any(isinstance(part, (np.ndarray, list)) for part in parts)


def _converted(memory, dtype, order, copy):
    """A GPU saturates floats that are beyond the 32- and 64-bit integers."""
    result = memory.astype(dtype, order, copy=copy)
    if memory.dtype.kind == "f" and dtype.kind in "iu" and dtype.itemsize >= 4:
        limits, wide = np.iinfo(dtype), memory.astype(float)
        result[wide >= limits.max], result[wide <= limits.min] = limits.max, limits.min
    return result


class Capsule(NamedTuple):
    """Stands for a DLPack capsule. Only the stand-in's `from_dlpack` can open it."""

    array: "ndarray"


class MemoryPointer:
    def __init__(self, array):
        self._memory = array._memory
        self.device = array.device
        self.device_id = array.device.id

    @property
    def ptr(self):
        memory, allocation = self._memory, machine.allocation_of(self._memory)
        if not allocation.nbytes:
            return 0
        low, high = np.lib.array_utils.byte_bounds(memory)
        allocation.exposed.add((low, high - low, memory.itemsize))
        return memory.ctypes.data

    def memset_async(self, value, size):
        require_current_device([self])
        if not self._memory.flags.c_contiguous or size > self._memory.nbytes:
            raise machine.UndefinedOnDevice("CuPy would write outside the array")
        self._memory.reshape(-1).view(np.uint8)[:size] = value


def _cupy():
    return sys.modules["cupy"]


class ndarray:
    __slots__ = ("__weakref__", "_memory")
    __hash__ = None
    __array_priority__ = 100

    def __init__(self, shape, dtype=float, *, order="C"):
        self._memory = empty(shape, dtype, order)._memory

    shape = property(lambda self: self._memory.shape)
    dtype = property(lambda self: self._memory.dtype)
    ndim = property(lambda self: self._memory.ndim)
    size = property(lambda self: self._memory.size)
    itemsize = property(lambda self: self._memory.itemsize)
    nbytes = property(lambda self: self._memory.nbytes)
    strides = property(lambda self: self._memory.strides)
    T = property(lambda self: view_of(self._memory.T))
    mT = property(lambda self: view_of(self._memory.mT))
    real = property(lambda self: compute(np.real, self))
    imag = property(lambda self: compute(np.imag, self))
    data = property(MemoryPointer)
    device = property(lambda self: Device(machine.allocation_of(self._memory).device))

    @property
    def flags(self):
        return _Flags(self._memory.flags.c_contiguous, self._memory.flags.f_contiguous)

    def __len__(self):
        return len(self._memory)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key):
        key, has_arrays = index(key)
        with wrapping_indices() if has_arrays else contextlib.nullcontext():
            return compute(lambda memory: memory[key], self)

    def __setitem__(self, key, value):
        require_current_device(find_arrays([self, value]))
        key, has_arrays = index(key)
        value = unwrap(value if isinstance(value, ndarray) else operand(value))
        with wrapping_indices() if has_arrays else contextlib.nullcontext(), np.errstate(all="ignore"):
            if has_arrays:
                wanted = np.empty_like(self._memory[key])
                wanted[...] = value
            self._memory[key] = value
        if has_arrays and self._memory[key].tobytes() != wanted.tobytes():
            raise machine.UndefinedOnDevice("different values go to one index; CuPy would keep any of them")

    def astype(self, dtype, order="K", *, copy=True):
        return compute(_converted, self, np.dtype(dtype), order, copy)

    def copy(self, order="C"):
        """Copy to the current device, wherever the array is."""
        return upload(self._memory.copy(order))

    def view(self, dtype=None):
        return view_of(self._memory.view(self.dtype if dtype is None else dtype))

    def reshape(self, *shape, order="C"):
        return _cupy().reshape(self, shape[0] if len(shape) == 1 else shape, order=order)

    def transpose(self, *axes):
        return compute(np.ndarray.transpose, self, *axes)

    def flatten(self, order="C"):
        return compute(np.ndarray.flatten, self, order)

    def clip(self, min=None, max=None, out=None):
        return _cupy().clip(self, min, max, out=out)

    def fill(self, value):
        self[...] = value

    def sort(self, axis=-1):
        self[...] = _cupy().sort(self, axis)

    def set(self, arr, stream=None):
        if not isinstance(arr, np.ndarray):
            raise TypeError("Only numpy.ndarray can be set to cupy.ndarray")
        if arr.dtype != self.dtype:
            raise TypeError(f"{arr.dtype} array cannot be set to {self.dtype} array")
        if arr.shape != self.shape:
            raise ValueError(f"Shape mismatch. Old shape: {self.shape}, new shape: {arr.shape}")
        if not self._memory.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        self._memory[...] = arr

    def get(self, stream=None, order="C", out=None, blocking=True):
        if stream is None:
            _require_own_stream(self)
        machine.note_sync("get", int(blocking))
        if out is None:
            return self._memory.copy(order)
        if not isinstance(out, np.ndarray) or out.dtype != self.dtype:
            raise TypeError(f"out must be a numpy.ndarray of {self.dtype}")
        if out.shape != self.shape:
            raise ValueError(f"Shape mismatch. Expected shape: {self.shape}, actual shape: {out.shape}")
        out[...] = self._memory
        return out

    def __copy__(self):
        return self.copy()

    def __deepcopy__(self, memo):
        with self.device:
            return self.copy()

    def __reduce__(self):
        return upload, (self.get(),)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if not all(isinstance(value, (ndarray, np.ndarray, *SCALARS)) for value in inputs):
            return NotImplemented
        if ufunc in _COMPARISONS.values():  # NumPy turns its scalars into arrays before it compares
            inputs = [x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs]
        function = getattr(getattr(_cupy(), ufunc.__name__, None), method, None)
        return NotImplemented if function is None else function(*inputs, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        ours = getattr(_cupy(), function.__name__, None) if function.__module__ == "numpy" else None
        if ours is None or not all(issubclass(kind, (ndarray, np.ndarray)) for kind in types):
            return NotImplemented
        return function._implementation(*args, **kwargs) if ours is function else ours(*args, **kwargs)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return Capsule(self)

    def __dlpack_device__(self):
        return DLPACK_CUDA, self.device.id


class _Flags(types.SimpleNamespace):
    def __init__(self, c_contiguous, f_contiguous):
        super().__init__(c_contiguous=c_contiguous, f_contiguous=f_contiguous)

    def __getitem__(self, name):
        return vars(self)[name.lower()]


def _method(name):
    return lambda self, *args, **kwargs: getattr(_cupy(), name)(self, *args, **kwargs)


def _read_back(name):
    def method(self, *args):
        _require_own_stream(self)
        machine.note_sync(name.strip("_"))
        return getattr(self._memory, name)(*args)

    return method


def _operator(ufunc, reflected=False):
    def method(self, other):
        if getattr(other, "__array_ufunc__", True) is None:
            return NotImplemented
        # Through NumPy, as in CuPy, so that a foreign operand's __array_ufunc__ gets its turn.
        return ufunc(other, self) if reflected else ufunc(self, other)

    return method


def _in_place(ufunc):
    return lambda self, other: getattr(_cupy(), ufunc.__name__)(self, other, out=self)


_COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
_UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
_READ_BACKS = "item tolist tobytes __bool__ __int__ __float__ __complex__ __repr__ __str__ __format__"


def _add_methods():
    binary = _ARITHMETIC | {"divmod": np.divmod, "matmul": np.matmul}
    methods = {name: _method(name) for name in allowed.METHODS}
    methods |= {name: _read_back(name) for name in _READ_BACKS.split()}
    methods |= {f"__{name}__": _method(ufunc) for name, ufunc in _UNARY.items()}
    methods |= {f"__{name}__": _operator(ufunc) for name, ufunc in (binary | _COMPARISONS).items()}
    methods |= {f"__r{name}__": _operator(ufunc, reflected=True) for name, ufunc in binary.items()}
    methods |= {f"__i{name}__": _in_place(ufunc) for name, ufunc in _ARITHMETIC.items()}
    for name, method in methods.items():
        setattr(ndarray, name, method)


_add_methods()
