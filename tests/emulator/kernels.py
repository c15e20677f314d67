"""The stand-in for `cupy.RawKernel`. It checks all that CuPy leaves unchecked, then runs the kernel."""

import ctypes
import itertools
import math
import threading

import ml_dtypes
import numpy as np

from . import compiler, machine
from .arrays import SCALARS, ndarray, require_current_device
from .cuda import ATTRIBUTES

MAX_BLOCKS = 1 << 22  # what the race checker can tell apart
MAX_POINTER_TABLE_BYTES = 1 << 20

_lock = threading.Lock()  # the runtime does one launch at a time


class KernelError(AssertionError):
    """A kernel did something that is undefined on a GPU."""


class Parameter(ctypes.Structure):
    _fields_ = (("is_pointer", ctypes.c_int), ("kind", ctypes.c_int), ("bytes", ctypes.c_int))

    def __str__(self):
        return f"{chr(self.kind)}{self.bytes}{'*' * self.is_pointer}"

    def accepts(self, dtype):
        kind = chr(self.kind)
        if self.is_pointer and kind in "Vu":  # values that are moved as bytes or words
            return True
        given = "E" if dtype == ml_dtypes.bfloat16 else dtype.kind
        return dtype.itemsize == self.bytes and (kind == given or "V" in (kind, given))


class Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", ctypes.c_void_p),
        ("values", ctypes.c_void_p),
        ("buffers", ctypes.c_void_p),
        ("buffer_count", ctypes.c_int),
        ("seed", ctypes.c_uint),
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("dynamic_shared_bytes", ctypes.c_size_t),
        ("shared_limit", ctypes.c_size_t),
        ("fault_calls", ctypes.c_size_t * 8),
        ("fault_line", ctypes.c_int),
        ("fault", ctypes.c_char * 512),
    )


class RawKernel:
    max_threads_per_block = ATTRIBUTES["MaxThreadsPerBlock"]

    def __init__(self, code, name, options=()):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        self.code, self.name, self.options = code, name, options
        self.max_dynamic_shared_size_bytes = ATTRIBUTES["MaxSharedMemoryPerBlock"]
        self._kernel = compiler.Kernel(code, name, options)
        self._library = None

    def compile(self, log_stream=None):
        machine.current_device()
        with _lock:
            if self._library is None:
                library = compiler.load_kernel(self._kernel)
                self._entry = ctypes.POINTER(Parameter).in_dll(library, "emu_kernel")
                self._parameters = list(itertools.takewhile(lambda parameter: parameter.kind, self._entry))
                self._library = library

    def __call__(self, grid, block, args, *, shared_mem=0, stream=None):
        grid, block = _dimensions(grid, "Grid"), _dimensions(block, "Block")
        if math.prod(block) > self.max_threads_per_block or math.prod(grid) > MAX_BLOCKS:
            raise KernelError(f"{self.name}: a grid of {grid} blocks of {block} threads is too large")
        self.compile()
        if len(args) != len(self._parameters):
            raise KernelError(f"{self.name} takes {len(self._parameters)} arguments, got {len(args)}")
        values = [self._value(position, argument) for position, argument in enumerate(args)]
        addresses = np.array([value.ctypes.data for value in values], np.uintp)
        buffers = np.array(list(_buffers(args, values)), np.uintp)
        launch = Launch(
            kernel=ctypes.addressof(self._entry),
            values=addresses.ctypes.data,
            buffers=buffers.ctypes.data,
            buffer_count=len(buffers),
            seed=next(machine.launch_seeds),
            grid=grid,
            block=block,
            dynamic_shared_bytes=shared_mem,
            shared_limit=self._shared_limit(shared_mem),
        )
        machine.note_launch(self._kernel)
        with _lock:
            compiler.load_runtime().emu_launch(ctypes.byref(launch))
        if launch.fault:
            raise KernelError(self._describe(launch))

    def _shared_limit(self, dynamic_bytes):
        default = ATTRIBUTES["MaxSharedMemoryPerBlock"]
        opted_in = self.max_dynamic_shared_size_bytes != default
        if opted_in and dynamic_bytes <= self.max_dynamic_shared_size_bytes:
            return ATTRIBUTES["MaxSharedMemoryPerBlockOptin"]
        return default

    def _value(self, position, argument):
        """Return the bytes that the kernel receives for an argument, as a NumPy array."""
        parameter = self._parameters[position]

        def refuse(what):
            return KernelError(f"{self.name}: argument {position} is declared as {parameter}, but is {what}")

        if parameter.is_pointer:
            if argument is None or isinstance(argument, (np.uintp, np.intp)):
                return np.array(argument or 0, np.uintp)
            if not isinstance(argument, ndarray):
                raise refuse(f"a host {type(argument).__name__}")
            require_current_device([argument])
            if not argument.flags.c_contiguous:
                raise refuse("not contiguous, and kernels ignore strides")
            if not parameter.accepts(argument.dtype):
                raise refuse(f"an array of {argument.dtype}")
            return np.array(argument._memory.ctypes.data if argument.size else 0, np.uintp)
        if not (isinstance(argument, SCALARS) or (isinstance(argument, np.ndarray) and argument.size == 1)):
            raise refuse(f"no host scalar: {type(argument)}")
        value = np.array(argument)  # a Python int goes as 64 bits, and a float as a double
        if not parameter.accepts(value.dtype):
            raise refuse(value.dtype)
        return value

    def _describe(self, launch):
        numbers = [launch.fault_line, *compiler.source_lines(self._library, filter(None, launch.fault_calls))]
        lines = dict(enumerate(self.code.splitlines(), 1))
        quotes = [f"  line {number}: {lines[number].strip()}" for number in numbers if number in lines]
        return "\n".join([f"{self.name}: {launch.fault.decode()}", *dict.fromkeys(quotes)])


def _dimensions(sizes, what):
    if not isinstance(sizes, tuple) or not 1 <= len(sizes) <= 3:
        raise TypeError(f"{what.lower()} must be a tuple of one to three sizes")
    sizes = (*map(int, sizes), 1, 1)[:3]
    if min(sizes) < 1:
        raise KernelError(f"empty {what.lower()} {sizes}: CuPy would launch it with size 1")
    if any(size > ATTRIBUTES[f"Max{what}Dim{axis}"] for size, axis in zip(sizes, "XYZ", strict=True)):
        raise KernelError(f"{what.lower()} {sizes} is too large")
    return sizes


def _buffers(args, values):
    """Yield (address, bytes, item size, argument) for all memory that the kernel may touch.

    That is its array arguments, and arrays whose `data.ptr` it is handed in a scalar, a struct or a table.
    """
    tables = {}
    for position, (argument, value) in enumerate(zip(args, values, strict=True)):
        if isinstance(argument, ndarray):
            yield int(value), argument.nbytes, argument.itemsize, position
            value = argument._memory
        if value.dtype.kind in "iuV" and 8 <= value.nbytes <= MAX_POINTER_TABLE_BYTES:
            tables[position] = value.reshape(-1).view(np.uint8)[: value.nbytes // 8 * 8].view(np.uint64)
    allocations = machine.live_allocations(machine.current_device())
    exposed = [view for allocation in allocations for view in allocation.exposed.copy()]
    if exposed:
        starts, sizes, _ = np.array(exposed, np.uint64).T
        for position, words in tables.items():
            words = np.sort(words)
            for found in np.flatnonzero(words.searchsorted(starts) < words.searchsorted(starts + sizes)):
                yield *exposed[found], position
