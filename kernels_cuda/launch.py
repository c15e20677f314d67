"""Kernels from .cu files, compiled on first launch, and the one checked way to launch them.

    add = kernel("vectors.cu", "add", T=np.dtype("float32"), PER_THREAD=4)
    launch(backend, add, blocks_for(size, 4 * THREADS), THREADS, left, right, out, size)

A file may hold several kernels. Each begins with `extern "C" __global__` and ends with `}`, both at the start
of a line. A module is the file with all but one of them left out, so only what runs is ever compiled.
"""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from gpuragged.kernels_cuda.backend import CudaBackend

THREADS = 256  # as in common.cuh
OPTIONS = ("--std=c++17", "--fmad=false")  # unfused, + and * round as they do on the CPU
MAX_BLOCKS = 2**31 - 1

_C_TYPES = {
    "bool": "bool",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "float",
    "float64": "double",
}
_SCALAR_TYPES = {c: np.dtype(name).type for name, c in _C_TYPES.items() if c not in ("f16", "bf16")}
_SCALAR_TYPES |= {"int": np.int32, "unsigned": np.uint32}
_SAME_TYPES = {
    np.int64: (int, np.longlong),
    np.uint64: (np.ulonglong,),
    np.float64: (float,),
    np.bool_: (bool,),
}

_INCLUDE = re.compile(r'^#include "(.+)".*\n', re.MULTILINE)
_MACRO = re.compile(r"^#define (\w+) (.*)", re.MULTILINE)
_KERNEL = re.compile(
    r'^extern "C" __global__[^{;]*?(\w+)\s*\(([^()]*)\)\s*\{.*?^\}\n', re.MULTILINE | re.DOTALL
)


def c_type(dtype: np.dtype) -> str:
    """The dtype's name in common.cuh."""
    return _C_TYPES[dtype.name]


def blocks_for(size: int, per_block: int) -> int:
    return -(-size // per_block)


@functools.cache
def read_source(file: str) -> str:
    return Path(__file__).with_name(file).read_text(encoding="utf-8")


def paste_headers(source: str) -> str:
    """Replaces each `#include "x"` with the file, once: CuPy's cache would miss a change to a header."""
    seen = set()

    def paste(match: re.Match[str]) -> str:
        if match[1] in seen:
            return ""
        seen.add(match[1])
        return _INCLUDE.sub(paste, read_source(match[1]).replace("#pragma once\n", ""))

    return _INCLUDE.sub(paste, source)


class Kernel:
    """The kernel `name` of a source text. `types` gives the C type behind each typedef that it is passed."""

    def __init__(self, source: str, name: str, types: dict[str, str] | None = None) -> None:
        self.name = name
        self.source = _KERNEL.sub(lambda found: found[0] if found[1] == name else "", paste_headers(source))
        found = _KERNEL.search(self.source)
        if found is None:
            raise ValueError(f"the source has no kernel named {name}")
        macros = dict(_MACRO.findall(self.source))  # a macro may stand for several parameters
        written = re.sub(r"//.*", "", found[2]).split(",")
        parameters = [each for text in written for each in macros.get(text.strip(), text).split(",")]
        self.accepts = tuple(_accepted_types(parameter, types or {}) for parameter in parameters)
        self.compiled: Any = None


def _accepted_types(parameter: str, types: dict[str, str]) -> tuple[type, ...] | None:
    """The exact Python types that a parameter may be given, or None for a pointer."""
    if "*" in parameter:
        return None
    declared = parameter.split()[-2]
    scalar = _SCALAR_TYPES[types.get(declared, declared)]
    return scalar, *_SAME_TYPES.get(scalar, ())


@functools.cache
def kernel(file: str, name: str, **settings: np.dtype | str | int) -> Kernel:
    """A kernel of `file`, specialised by lines that stand between common.cuh and the file's own text.

    A dtype, or a string naming a C type, becomes a typedef. An int or a bool becomes a constexpr.
    """
    lines, types = ['#include "common.cuh"'], {}
    for setting, value in settings.items():
        if isinstance(value, int):
            lines.append(f"constexpr {type(value).__name__} {setting} = {str(value).lower()};")
        else:
            types[setting] = value if isinstance(value, str) else c_type(value)
            lines.append(f"typedef {types[setting]} {setting};")
    return Kernel("\n".join([*lines, read_source(file)]), name, types)


def launch(backend: CudaBackend, kernel: Kernel, blocks: int, threads: int, *args: Any) -> None:
    """Queues the kernel on the current stream of the back end's device. With no blocks, does nothing.

    A pointer takes a C-contiguous array on that device, or None. Any other parameter takes the NumPy scalar
    of exactly its type; i64, double and bool also take Python's int, float and bool. CuPy checks nothing.
    """
    if blocks == 0:
        return
    if not 0 < blocks <= MAX_BLOCKS:
        raise ValueError(f"{kernel.name} cannot run on {blocks} blocks")
    if len(args) != len(kernel.accepts):
        raise TypeError(f"{kernel.name} takes {len(kernel.accepts)} arguments, not {len(args)}")
    cupy, number = backend.xp, backend.number
    for place, accepted in enumerate(kernel.accepts):
        arg = args[place]
        if accepted is not None:
            if type(arg) not in accepted:
                raise TypeError(f"argument {place} of {kernel.name} must be {accepted[0]}, not {type(arg)}")
        elif isinstance(arg, cupy.ndarray):
            if not arg.flags.c_contiguous or arg.device.id != number:
                raise ValueError(f"argument {place} of {kernel.name} must be contiguous, on {backend.device}")
        elif arg is not None:
            raise TypeError(f"argument {place} of {kernel.name} must be a CuPy array, not {type(arg)}")
    if kernel.compiled is None:
        kernel.compiled = cupy.RawKernel(kernel.source, kernel.name, options=OPTIONS)
    with backend.active():
        kernel.compiled((blocks,), (threads,), args)
