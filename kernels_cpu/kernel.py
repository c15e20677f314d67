"""Declaring, compiling and calling kernels. Like CUDA's, they take raw pointers and check nothing."""

from __future__ import annotations

import ctypes
import functools
import inspect
import operator
import struct
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from gpuragged.kernels_cpu import cache, driver
from gpuragged.kernels_cpu.memory import OPTIONS, inline

# Annotations for a kernel's pointer parameters. `Elements` has the dtype of the array that is passed.
Bytes: TypeAlias = Any
Longs: TypeAlias = Any
Elements: TypeAlias = Any

_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64)


def storage_name(dtype: np.dtype) -> str:
    """The Numba type that an array's elements are read as. Numba has no 16-bit floats."""
    if dtype.kind == "b":
        return "uint8"
    return dtype.name if dtype.kind in "iu" or dtype.itemsize > 2 else "uint16"


class Compiled:
    """The `entry(frame, task)` of some source. A frame is 8 bytes for each argument."""

    def __init__(self, source: str) -> None:
        with global_compiler_lock:
            module, on_disk = cache.load(source)
            signature = numba.void(numba.types.CPointer(numba.int64), numba.int64)
            try:
                self._function = numba.cfunc(signature, cache=on_disk, **OPTIONS)(module.entry)
            except OSError:  # the disk is full
                self._function = numba.cfunc(signature, **OPTIONS)(module.entry)
        self.address: int = self._function.address
        self._call = _ENTRY(self.address)

    def __call__(self, tasks: int, frame: bytes) -> None:
        if tasks == 1:
            self._call(frame, 0)
        elif not driver.run_in_parallel(self.address, frame, tasks):
            for task in range(tasks):
                self._call(frame, task)


class Kernel:
    """A function of (task, *arguments), called as kernel(tasks, *arguments) to run it on each task.

    Each parameter is annotated `int`, `Bytes`, `Longs` or `Elements`. Arrays must be C-contiguous.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.body = inline(function)
        self._module, self._name = function.__module__, function.__name__
        self._kinds = [p.annotation for p in inspect.signature(function).parameters.values()][1:]
        self._typed = [i for i, kind in enumerate(self._kinds) if kind == "Elements"]
        self._encoders = [int if kind == "int" else id for kind in self._kinds]
        self._pack = struct.Struct(f"{len(self._kinds)}q").pack
        self._variant = functools.cache(self._compile)

    def _compile(self, *dtypes: np.dtype) -> Compiled:
        elements = {"Bytes": "uint8", "Longs": "int64"}
        typed = dict(zip(self._typed, map(storage_name, dtypes), strict=True))
        arguments = [
            f"frame[{i}]" if kind == "int" else f"data_of(frame[{i}], numba.{typed.get(i) or elements[kind]})"
            for i, kind in enumerate(self._kinds)
        ]
        return Compiled(
            "import numba\nfrom gpuragged.kernels_cpu.memory import data_of\n"
            f"from {self._module} import {self._name}\n\nbody = {self._name}.body\n\n"
            f"def entry(frame, task):\n    body(task, {', '.join(arguments)})\n"
        )

    def __call__(self, tasks: int, *args: Any) -> None:
        if tasks:
            variant = self._variant(*[args[i].dtype for i in self._typed]) if self._typed else self._variant()
            variant(tasks, self._pack(*map(operator.call, self._encoders, args)))


def tasks_for(size: int, per_task: int) -> int:
    return -(-size // per_task)


@inline
def first_above(values: Longs, count: int, bound: int, slope: int) -> int:
    """The first i in range(count) with values[i] + slope * i > bound, or `count`."""
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        if values[middle] + slope * middle > bound:
            high = middle
        else:
            low = middle + 1
    return low
