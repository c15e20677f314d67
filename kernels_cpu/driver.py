"""The one parallel region. Every kernel is a C function of (frame, task), so this compiles once."""

from __future__ import annotations

import functools
import multiprocessing
import os
import threading
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from gpuragged import threads
from gpuragged.kernels_cpu import cache
from gpuragged.kernels_cpu.memory import atomic_add, call_kernel, data_of, inline

_SOURCE = """
from numba import prange
from gpuragged.kernels_cpu.driver import work

def drive(kernel, frame, tasks, workers, claims):
    for worker in prange(workers):
        work(worker, kernel, frame, tasks, workers, claims)
"""
_MIN_TASKS_PER_WORKER = 4

# Numba's fallback threading layer aborts if two threads enter it, and GNU OpenMP kills a forked child that
# does. So whoever cannot take this lock runs its tasks itself, and in a forked child it is never released.
_region = threading.Lock()


def _after_fork() -> None:
    global_compiler_lock.release()
    _region.acquire(blocking=False)


if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for that thread for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=_after_fork,
    )


def _inherited_numba_threads() -> bool:
    """Whether this may be a child that was forked after Numba's threads started and before this import."""
    try:
        numba.threading_layer()
    except ValueError:
        return False
    return multiprocessing.parent_process() is not None and multiprocessing.get_start_method(True) != "spawn"


if _inherited_numba_threads():
    _region.acquire()


@inline
def work(worker: int, kernel: int, frame: int, tasks: int, workers: int, claims: int) -> None:
    """Starts on a stretch of tasks of its own, so that no two fault in one page, then helps the others."""
    for turn in range(workers):
        stretch = (numba.int64(worker) + turn) % workers
        first, last = tasks * stretch // workers, tasks * (stretch + 1) // workers
        while True:  # each stretch's count of claimed tasks has a cache line to itself
            task = first + atomic_add(data_of(claims, numba.int64), 8 * stretch, 1)
            if task >= last:
                break
            call_kernel(kernel, frame, task)


def thread_count() -> int:
    available = numba.config.NUMBA_NUM_THREADS
    return min(threads.current.threads or available, available)


@functools.cache
def _drive() -> Any:
    module, on_disk = cache.load(_SOURCE)
    signature = numba.void(*[numba.int64] * 5)
    return numba.njit(signature, parallel=True, nogil=True, error_model="numpy", cache=on_disk)(module.drive)


def run_in_parallel(kernel: int, frame: bytes, tasks: int) -> bool:
    """Runs the kernel at this address on each task, or returns False if this thread should."""
    workers = min(thread_count(), tasks // _MIN_TASKS_PER_WORKER)
    if workers < 2 or not _region.acquire(blocking=False):
        return False
    try:
        claims = np.zeros(8 * workers, np.int64)
        _drive()(kernel, np.frombuffer(frame, np.uint8).ctypes.data, tasks, workers, id(claims))
    finally:
        _region.release()
    return True
