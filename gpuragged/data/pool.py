"""Named threads for a dataset's work."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import queue
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any, ClassVar, TypeAlias

from gpuragged.arrays import as_int
from gpuragged.threads import limit_threads

Submit: TypeAlias = Callable[..., Future]  # (function, *args)

# A thread inside a user's function cannot be stopped, so nobody waits for one longer than this.
PATIENCE_SECONDS = 2.0

_running: weakref.WeakKeyDictionary[threading.Thread, Callable[[], None]] = weakref.WeakKeyDictionary()


def start_thread(name: str, work: Callable[[], None], stop: Callable[[], None]) -> threading.Thread:
    """Starts a daemon thread. If it is still alive at exit, `stop` asks it to end."""
    thread = threading.Thread(target=work, name=name, daemon=True)
    _running[thread] = stop
    thread.start()
    return thread


def wait_for(threads: Iterable[threading.Thread]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    for thread in threads:
        if thread is not threading.current_thread():  # the garbage collector can get here on any thread
            thread.join(max(deadline - time.monotonic(), 0))


@atexit.register
def _end_threads() -> None:
    """A daemon thread that is inside native code when the interpreter ends can abort the process."""
    alive = {thread: stop for thread, stop in list(_running.items()) if thread.is_alive()}
    for stop in alive.values():
        stop()
    wait_for(alive)


def callers_cuda() -> Callable[[], AbstractContextManager[Any]]:
    """For other threads to enter, so that their GPU work is ordered as if the caller had done it."""
    try:
        cuda = sys.modules["cupy"].cuda
        number, stream = cuda.Device().id, cuda.get_current_stream()
    except (KeyError, RuntimeError):  # CUDA is not in use
        return contextlib.nullcontext

    @contextlib.contextmanager
    def entered() -> Iterator[None]:
        with cuda.Device(number), stream:
            yield

    return entered


def _call_within(
    context: Callable[[], AbstractContextManager[Any]], function: Callable[..., Any], *args: Any
) -> Any:
    with context():
        return function(*args)


class Crew:
    """The threads of a pool, for as long as some iterator uses it."""

    def __init__(self, size: int, name: str, kernel_threads: int) -> None:
        self.size, self.users, self.process = size, 0, os.getpid()
        self._kernel_threads = kernel_threads
        self._tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._threads = [start_thread(f"{name}_{n}", self._serve, self.dismiss) for n in range(size)]

    def submit(self, function: Callable[..., Any], *args: Any) -> Future:
        future: Future = Future()
        if threading.current_thread() in self._threads:  # a task that waited for another could deadlock
            _fulfil(future, function, args)
        else:
            self._tasks.put((future, function, args))
        return future

    def dismiss(self) -> None:
        self._tasks.put(None)

    def join(self) -> None:
        wait_for(self._threads)

    def _serve(self) -> None:
        with limit_threads(self._kernel_threads):
            while task := self._tasks.get():
                _fulfil(*task)
                del task  # or an idle thread would keep the last element alive
        self.dismiss()  # passes the word on to the next thread


def _fulfil(future: Future, function: Callable[..., Any], args: tuple) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)


class ThreadPool:
    """Threads named `display_name_0`, `display_name_1`, ... for `Dataset.with_thread_pool`.

    CPU kernels that run on them use at most `max_intra_op_parallelism` cores each; 0 or less is no limit.
    Pools with one `shared_name` are one pool. The threads live only while an iterator uses them.

    >>> import threading
    >>> from gpuragged.data import Dataset
    >>> names = Dataset.range(1).map(lambda _: threading.current_thread().name)
    >>> list(names.with_thread_pool(ThreadPool(1, "loader")))
    ['loader_0']
    """

    num_threads: int
    display_name: str
    max_intra_op_parallelism: int
    shared_name: str | None
    _crew: Crew | None
    _shared: ClassVar[weakref.WeakValueDictionary[str, ThreadPool]] = weakref.WeakValueDictionary()
    _lock = threading.RLock()

    def __new__(
        cls,
        num_threads: int,
        display_name: str | None = None,
        max_intra_op_parallelism: int = 1,
        shared_name: str | None = None,
    ) -> ThreadPool:
        pool = super().__new__(cls)
        pool.num_threads = as_int(num_threads, "num_threads", 1)
        pool.display_name = display_name or "gpuragged-pool"
        pool.max_intra_op_parallelism = as_int(max_intra_op_parallelism, "max_intra_op_parallelism")
        pool.shared_name = shared_name
        pool._crew = None
        if not shared_name:
            return pool
        with cls._lock:
            first = cls._shared.setdefault(shared_name, pool)
        if (first.num_threads, first.max_intra_op_parallelism) != (num_threads, max_intra_op_parallelism):
            raise ValueError(f"shared_name {shared_name!r} belongs to a pool of another size: {first!r}")
        return first

    def __reduce__(self) -> tuple[type, tuple]:
        settings = self.num_threads, self.display_name, self.max_intra_op_parallelism, self.shared_name
        return type(self), settings

    def __repr__(self) -> str:
        return f"ThreadPool{self.__reduce__()[1]!r}"

    @contextlib.contextmanager
    def hire(self) -> Iterator[Submit]:
        """Starts the threads for the first user, and ends them after the last."""
        with self._lock:
            if self._crew is None or self._crew.process != os.getpid():
                self._crew = Crew(self.num_threads, self.display_name, self.max_intra_op_parallelism)
            crew = self._crew
            crew.users += 1
        try:
            yield functools.partial(crew.submit, _call_within, callers_cuda())
        finally:
            with self._lock:
                crew.users -= 1
                last = crew.users == 0
                if last and self._crew is crew:
                    self._crew = None
            if last:
                crew.dismiss()
                crew.join()


# Another thread may hold the lock at the moment of a fork.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(ThreadPool, "_lock", threading.RLock()))
