"""Memory for large results. The system zeroes fresh pages, which slows a streaming kernel.

So a block whose arrays are gone waits here for the next result of about its size. While it waits the system
may take its pages back whenever it needs them.
"""

from __future__ import annotations

import collections
import contextlib
import math
import mmap
import os
import tracemalloc
import weakref

import numpy as np

from gpuragged.memory import refuse

_PAGE = 1 << 21  # a huge page
# The system would hand out more than it has, and end the process when that came to be written.
_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
_POOLED_FROM = 2 * _PAGE if hasattr(mmap, "MADV_FREE") else _MEMORY
_MOST_IDLE = _MEMORY / 16

# Blocks come back inside finalizers, which can run anywhere, so this takes no lock: each step is atomic.
_idle: collections.deque[mmap.mmap] = collections.deque(maxlen=32)


def empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    if size < _POOLED_FROM:
        return np.empty(shape, dtype)
    if size > _MEMORY:
        raise refuse(shape, dtype)
    if size > _MOST_IDLE or tracemalloc.is_tracing():  # a memory profile should see every result
        _idle.clear()
        return np.empty(shape, dtype)
    block = _reused(size) or _fresh(size)
    # Every view of `lease` keeps it alive.
    lease = np.frombuffer(block, np.uint8)
    weakref.finalize(lease, _give_back, block).atexit = False
    return np.ndarray(shape, dtype, lease)


def _reused(size: int) -> mmap.mmap | None:
    for block in reversed(_idle.copy()):  # the latest may still be in cache
        if size <= len(block) <= size * 1.25 + _PAGE:
            with contextlib.suppress(ValueError):  # another thread took it
                _idle.remove(block)
                return block
    return None


def _fresh(size: int) -> mmap.mmap:
    block = mmap.mmap(-1, -(-size // _PAGE) * _PAGE, mmap.MAP_PRIVATE)
    with contextlib.suppress(AttributeError, OSError):
        block.madvise(mmap.MADV_HUGEPAGE)
    return block


def _give_back(block: mmap.mmap) -> None:
    with contextlib.suppress(OSError, IndexError):
        block.madvise(mmap.MADV_FREE)
        _idle.append(block)
        while sum(map(len, _idle.copy())) > _MOST_IDLE:
            _idle.popleft()
