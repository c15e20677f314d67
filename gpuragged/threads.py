"""How many cores the calling thread's CPU kernels may use."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator


class _Limit(threading.local):
    threads = 0  # 0: all that Numba has


current = _Limit()


@contextlib.contextmanager
def limit_threads(threads: int) -> Iterator[None]:
    """Holds the CPU kernels that this thread calls to `threads` cores; 0 or less lifts the limit."""
    before, current.threads = current.threads, max(threads, 0)
    try:
        yield
    finally:
        current.threads = before
