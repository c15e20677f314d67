"""Runs CUDA host code and kernels on the CPU, checking what a GPU would let pass.

    from tests import emulator
    emulator.install()  # from here on, `import cupy` gives a strict stand-in with two devices
    with emulator.Record() as record:
        ...
    record.syncs.total(), record.launches, record.kernels, record.allocations

g++ compiles each kernel's unchanged source, and its threads run as fibers in shuffled order. A `KernelError`
reports an access out of bounds or misaligned, a race (even of equal values), a read of uninitialised shared
memory, a divergent barrier or warp collective, signed overflow, or an argument of the wrong type.

Not modelled: speed, overlap between streams, weak memory order, fused multiply-add, the flushing of float32
subnormals, saturation in a kernel's plain float-to-integer casts, and `__launch_bounds__`. g++ accepts code
that NVRTC refuses, so `python -m tests.nvrtc` compiles every kernel left in the folder GPURAGGED_KERNEL_LOG.
Compiled kernels are kept in the user's cache folder, or in GPURAGGED_EMULATOR_CACHE.
"""

import importlib.machinery
import sys
import types

from . import cuda, functions, machine
from .arrays import ndarray
from .compiler import CompileError
from .kernels import KernelError, RawKernel
from .machine import Record, UndefinedOnDevice, plugged_in

__all__ = ["CompileError", "KernelError", "Record", "UndefinedOnDevice", "install", "plugged_in"]


def install(devices=2):
    """Put the stand-in in the place of `cupy` for the rest of the process, and return it.

    With `devices=0` it behaves as CuPy does without a driver, except within `plugged_in()`.
    """
    machine.device_count = devices
    if sys.modules["cupy"] is machine.real_cupy:
        for name in [name for name in sys.modules if name.partition(".")[0] in ("cupy", "cupyx")]:
            del sys.modules[name]
        sys.modules["cupyx"] = None  # importing it fails, as it would need the real CuPy
        _add_cupy()
        for name, contents in cuda.MODULES.items():
            _add_module(name, contents)
    return sys.modules["cupy"]


def _add_cupy():
    def look_up(name):
        setattr(cupy, name, functions.look_up(name))
        return getattr(cupy, name)

    pool = cuda.MemoryPool()
    contents = {
        "__getattr__": look_up,
        "__version__": machine.real_cupy.__version__,
        "RawKernel": RawKernel,
        "get_default_memory_pool": lambda: pool,
        "is_available": cuda.MODULES["cupy.cuda"]["is_available"],
        "lib": types.SimpleNamespace(stride_tricks=types.SimpleNamespace(as_strided=functions.as_strided)),
        "ndarray": ndarray,
    }
    cupy = _add_module("cupy", contents)
    cupy.__spec__.origin = machine.real_cupy.__file__  # where CuPy's headers are found


def _add_module(name, contents):
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(contents, __path__=[], __spec__=importlib.machinery.ModuleSpec(name, None))
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)
    return module
