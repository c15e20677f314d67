"""The one place that picks a back end: from an array's device, or from a device's name."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuragged.backend import Array, Backend

INSTALL_CUDA = 'pip install ".[cuda13]" in the gpuragged checkout (or ".[cuda12]" for a CUDA 12 driver)'


def is_cuda_array(value: object) -> bool:
    # Whoever holds a CuPy array has imported CuPy, so there is no need to.
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, cupy.ndarray)


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_cuda_array(value)


def device_of(value: Any) -> str | None:
    """Where an array, tensor or partition lives. None for lists and scalars, which follow other operands."""
    if isinstance(value, np.ndarray):
        return "cpu"
    if is_cuda_array(value):
        return f"cuda:{value.device.id}"
    device = None if isinstance(value, np.generic) else getattr(value, "device", None)
    # TensorFlow names its devices otherwise, and its tensors are read through the host.
    return device if isinstance(device, str) and device.startswith(("cpu", "cuda")) else None


def common_device(*values: Any) -> str:
    """The device that all of `values` are on, or the CPU if none has one."""
    found = None
    for value in values:
        device = device_of(value)
        if found is None:
            found = device
        elif device is not None and device != found:
            raise two_devices(f", {found} and {device}")
    return found or "cpu"


def two_devices(where: str) -> ValueError:
    return ValueError(f"operands are on two devices{where}; move one with .to() or gr.to_device()")


@functools.cache
def backend_for(device: str) -> Backend:
    """The back end of "cpu" or "cuda:N". Its kernels load on first use."""
    if device == "cpu":
        from gpuragged.kernels_cpu.backend import CpuBackend

        return CpuBackend()
    from gpuragged.kernels_cuda.backend import CudaBackend

    return CudaBackend(int(device.removeprefix("cuda:")))


def backend_of(*values: Any) -> Backend:
    if len(values) == 1 and type(values[0]) is np.ndarray:
        return backend_for("cpu")
    return backend_for(common_device(*values))


def cuda_problem() -> str | None:
    """Why CUDA cannot be used here, or None if it can."""
    try:
        import cupy

        if cupy.cuda.runtime.getDeviceCount() == 0:
            return "no CUDA device was found"
        cupy.cuda.nvrtc.getVersion()
    except ImportError as error:
        return f"CuPy does not import ({str(error).strip().splitlines()[0]})"
    except (RuntimeError, OSError) as error:
        return f"CUDA does not start ({error})"
    return None


def best_device() -> str:
    """The current CUDA device where one works, and "cpu" otherwise."""
    return "cpu" if cuda_problem() else resolve_device("cuda")


def resolve_device(device: Any) -> str:
    """The full name of a device that exists: "cpu" or "cuda:N". TensorFlow's spellings are taken too."""
    if device == "cpu":
        return "cpu"
    match = re.fullmatch(r"/?(?:device:)?(cpu|cuda|gpu)(?::(\d+))?", str(device).lower())
    if match is None:
        raise ValueError(f'device must be "cpu", "cuda" or "cuda:N", not {device!r}')
    if match[1] == "cpu":
        return "cpu"
    if problem := cuda_problem():
        raise RuntimeError(f"cannot use device {device!r}: {problem}. To set up CUDA, run {INSTALL_CUDA}.")
    cuda = sys.modules["cupy"].cuda
    number = cuda.Device().id if match[2] is None else int(match[2])
    if number >= (count := cuda.runtime.getDeviceCount()):
        raise ValueError(f"there is no device {device!r}: this machine has {count} CUDA device(s)")
    return f"cuda:{number}"


def transfer(array: Array, device: str) -> Array:
    """The array on a resolved device; itself if it is there already."""
    return array if device_of(array) == device else backend_for(device).fetch(array)


def read_back(value: Any) -> Any:
    """`value.tolist()`, but after the work queued on the value's own device, whichever is current."""
    return (transfer(value, "cpu") if is_cuda_array(value) else value).tolist()


def cached_on_device(build: Callable[[str], Any]) -> Callable[[str], Any]:
    """Caches `build(device)`, apart for each stream, since one stream does not wait for another's uploads."""
    cached = functools.lru_cache(maxsize=64)(lambda device, stream: build(device))
    return lambda device: cached(device, backend_for(device).stream())
