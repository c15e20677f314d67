"""The top-level functions of the stand-in for `cupy`."""

import contextlib
import inspect

import numpy as np

from . import allowed, arrays, machine
from .arrays import compute, find_arrays, ndarray, operand
from .machine import real_cupy


class Ufunc:
    """Has no `reduce`, `accumulate` or `reduceat`: CuPy has few of them, and some are inexact."""

    def __init__(self, ufunc):
        self._ufunc = ufunc
        self.__name__ = ufunc.__name__
        self.nin, self.nout = ufunc.nin, ufunc.nout

    def __call__(self, *inputs, out=None, dtype=None, casting="same_kind"):
        arrays.require_current_device(find_arrays(inputs))
        keywords = {"casting": casting} if out is None else {"casting": casting, "out": out}
        return compute(self._ufunc, *map(operand, inputs), dtype=dtype, **keywords)

    def at(self, a, indices, b):
        if self.__name__ not in allowed.SCATTER_DTYPES:
            raise NotImplementedError(f"`cupy_{self.__name__}.at` is not supported yet")
        if a.dtype.name not in allowed.SCATTER_DTYPES[self.__name__]:
            raise TypeError(f"cupy.{self.__name__}.at does not support {a.dtype}")
        key, _ = arrays.index(indices)
        with arrays.wrapping_indices():
            compute(lambda a, b: self._ufunc.at(a, key, np.asarray(b).astype(a.dtype)), a, operand(b))


def array(obj, dtype=None, copy=True, order="K", *, ndmin=0, blocking=False):
    if isinstance(obj, ndarray) and obj.device.id == machine.current_device():
        return compute(np.array, obj, dtype, copy=copy, order=order, ndmin=ndmin)
    if copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    host = np.array(
        arrays.unwrap(obj) if find_arrays(obj) else obj, dtype, copy=None, order=order, ndmin=ndmin
    )
    if machine.is_pinned(host.ctypes.data) and not blocking:
        raise machine.UndefinedOnDevice("CuPy would read this pinned memory later, whatever it holds by then")
    if host.ndim == 0 and host.dtype.kind != "V" and host == 0:
        host = np.zeros_like(host)  # CuPy clears the memory, even for -0.0
    machine.note_sync("blocking copy", int(blocking))
    return arrays.upload(host.astype(host.dtype.newbyteorder("="), copy=False))


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return array(a, dtype, copy, order or "K", blocking=blocking)


def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    return a.get(stream, order, out, blocking) if isinstance(a, ndarray) else np.asarray(a, order=order)


def from_dlpack(array, /, *, copy=None):
    if not isinstance(array, arrays.Capsule):
        if array.__dlpack_device__()[0] != arrays.DLPACK_CUDA:
            raise BufferError("CPU arrays cannot be directly imported to CuPy. Use `cupy.array()`.")
        array = array.__dlpack__(stream=1)
    shared = array.array
    arrays.require_current_device([shared])
    return shared.copy() if copy else shared.view()


def get_array_module(*args):
    return arrays._cupy() if find_arrays(args) else np


def as_strided(x, shape=None, strides=None):
    return arrays.view_of(np.lib.stride_tricks.as_strided(x._memory, shape, strides))


def _like(create):
    def create_like(a, dtype=None, order="K", *, shape=None):
        fortran = order == "F" or (order in "KA" and a.flags.f_contiguous and not a.flags.c_contiguous)
        shape, dtype = a.shape if shape is None else shape, a.dtype if dtype is None else dtype
        return create(shape, dtype, "F" if fortran else "C")

    return create_like


OWN_FUNCTIONS = {
    "array": array,
    "asarray": asarray,
    "asanyarray": asarray,
    "asnumpy": asnumpy,
    "empty": arrays.empty,
    "empty_like": _like(arrays.empty),
    "from_dlpack": from_dlpack,
    "get_array_module": get_array_module,
    "zeros": arrays.zeros,
    "zeros_like": _like(arrays.zeros),
}

_TAKE_SEQUENCES = {"concatenate", "stack", "hstack", "vstack", "column_stack"}


def _check_arguments(name, arguments):
    for parameter, value in arguments.items():
        if parameter in allowed.HOST_PARAMETERS and find_arrays(value):
            raise TypeError(
                f"cupy.{name}: `{parameter}` must be on the host; call int(), so that the sync shows"
            )
    if name in allowed.CREATION:
        return
    first = next(iter(arguments.values()))
    if name == "einsum":
        first = first[1:]
    many = name in {*_TAKE_SEQUENCES, "einsum", "broadcast_arrays", "meshgrid", "atleast_1d", "atleast_2d"}
    if not all(isinstance(value, ndarray) for value in (first if many else [first])):
        raise TypeError(f"cupy.{name} takes cupy arrays")
    if name in ("where", "clip", "matmul", "dot"):
        for value in arguments.values():
            if value is not None:
                operand(value)
    if name == "searchsorted" and not isinstance(arguments["v"], (ndarray, int, float)):
        raise NotImplementedError("Only python scalars or ndarrays are supported for v")
    if arguments.get("kind") not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")


def _count_syncs(name, arguments):
    if name == "repeat" and find_arrays(arguments["repeats"]):
        return 2
    if name == "where" and len(arguments) == 1:
        return 1
    return allowed.HIDDEN_SYNCS.get(name, 0)


def _allowed_function(name):
    try:
        signature = inspect.signature(getattr(real_cupy, name))
    except ValueError:  # a compiled function
        signature = inspect.signature(getattr(np, name))
    if name == "matmul":
        signature = inspect.signature(lambda x1, x2, /, out=None: None)

    def function(*args, **kwargs):
        arguments = signature.bind(*args, **kwargs).arguments
        _check_arguments(name, arguments)
        machine.note_sync(name, _count_syncs(name, arguments))
        if name in ("sort", "argsort"):
            args, kwargs = args[:2], kwargs | {"kind": "stable"}
        with arrays.wrapping_indices() if name.startswith("take") else contextlib.nullcontext():
            return compute(getattr(np, name), *args, **kwargs)

    function.__name__ = name
    return function


def look_up(name):
    """Return what `cupy.<name>` is in the stand-in."""
    if name in OWN_FUNCTIONS:
        return OWN_FUNCTIONS[name]
    if name in allowed.CREATION | allowed.SYNC_FREE or name in allowed.HIDDEN_SYNCS:
        return _allowed_function(name)
    if name in allowed.METADATA:
        return lambda *args: getattr(np, name)(*(x._memory if isinstance(x, ndarray) else x for x in args))
    if name.startswith("_") or name not in vars(real_cupy):
        raise AttributeError(f"module 'cupy' has no attribute {name!r}")
    real, in_numpy = getattr(real_cupy, name), vars(np).get(name, ...)
    if isinstance(in_numpy, np.ufunc):
        return Ufunc(in_numpy)
    if real is in_numpy:  # dtypes, constants and functions of dtypes
        return real
    raise AttributeError(f"cupy.{name} is not in the stand-in: see tests/emulator/allowed.py")
