"""Copies to a device, with the ordering that CuPy leaves to its caller."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpuragged.backend import Array

if TYPE_CHECKING:
    from gpuragged.kernels_cuda.backend import CudaBackend


def upload(backend: CudaBackend, host: np.ndarray) -> Array:
    cupy = backend.xp
    with backend.active():
        # CuPy reads pinned memory in place and later, by when its owner may have written to it again.
        blocking = cupy.cuda.pinned_memory.is_memory_pinned(host.ctypes.data)
        if host.ndim:
            return cupy.asarray(host, blocking=blocking)
        # It would pass a lone value through a Python number, which loses -0.0 and has no form for bytes.
        return cupy.asarray(host.reshape(1), blocking=blocking).reshape(())


def copy_from_peer(backend: CudaBackend, array: Array) -> Array:
    """The copy is queued on the target's stream, and nothing else orders that with the source's."""
    cupy = backend.xp
    with array.device:
        array = array if array.flags.c_contiguous else array.copy()
        source = cupy.cuda.get_current_stream()
        written = source.record()
    with backend.active():
        target = cupy.cuda.get_current_stream()
        target.wait_event(written)
        copied = array.copy()
        read = target.record()
    with array.device:  # once the array is freed, this stream may write to its memory
        source.wait_event(read)
    return copied
