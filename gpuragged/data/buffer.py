"""A background thread that keeps a bounded buffer full."""

from __future__ import annotations

import collections
import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from gpuragged.arrays import as_int
from gpuragged.data.arguments import function
from gpuragged.data.blocks import Columns, Listed
from gpuragged.data.errors import Failure, fatal
from gpuragged.data.graph import POLL_SECONDS, Input, Run, Stopped, Stream
from gpuragged.data.pool import start_thread, wait_for
from gpuragged.data.upload import Mover, mover_to
from gpuragged.dispatch import resolve_device


def _nothing() -> None:
    pass


class _Filler:
    """One thread and its queue. It does not refer to its `FunctionBuffer`, so dropping that ends it."""

    def __init__(
        self,
        fn: Callable[[], Any],
        size: int,
        mover: Mover,
        finish: Callable[[], None] = _nothing,
        stop: threading.Event | None = None,
    ) -> None:
        self._fn, self._size, self._mover, self._finish = fn, size, mover, finish
        self._queue: collections.deque[tuple[Any, BaseException | None]] = collections.deque()
        self._changed = threading.Condition()
        self._stop, self._ended = stop or threading.Event(), False
        self.thread = start_thread("gpuragged-prefetch", self._fill, self.stop)

    def stop(self) -> None:
        with self._changed:
            self._stop.set()
            self._changed.notify_all()

    def close(self) -> None:
        self.stop()
        wait_for([self.thread])
        if self._ended:  # and so every copy has landed
            self._queue.clear()

    def get(self, check: Callable[[], None] = _nothing) -> tuple[Any, BaseException | None]:
        with self._changed:
            while not self._changed.wait_for(lambda: self._queue or self._ended, POLL_SECONDS):
                check()
            if not self._queue:
                return None, StopIteration()
            parcel, error = self._queue.popleft()
            self._changed.notify_all()
        return (None, error) if error else (self._mover.receive(parcel), None)

    def _fill(self) -> None:
        try:
            with self._mover.active(), contextlib.suppress(StopIteration, Stopped):
                try:
                    while self._wait_for_room():
                        self._add_one()
                finally:
                    self._finish()
        except BaseException as error:
            self._queue.append((None, error))
        finally:
            with self._changed:
                self._ended = True
                if self._stop.is_set():
                    self._queue.clear()
                self._changed.notify_all()

    def _wait_for_room(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._stop.is_set() or len(self._queue) < self._size)
            return not self._stop.is_set()

    def _add_one(self) -> None:
        entry: tuple[Any, BaseException | None]
        try:
            entry = self._mover.send(self._fn()), None
        except StopIteration:
            raise
        except Exception as error:
            entry = None, error
        with self._changed:
            self._queue.append(entry)
            self._changed.notify_all()


class FunctionBuffer:
    """Calls `fn` on a background thread, with `device` current, and keeps up to `buffer_size` results there.

    `fn` returns a tensor or a nest, and raises `StopIteration` when it has no more. Results on the host reach
    a GPU through pinned memory and a copy stream. With `device=None` they stay where they are.

    >>> numbers = iter(range(3))
    >>> with FunctionBuffer(lambda: next(numbers), buffer_size=2, device="cpu") as buffer:
    ...     buffer.get_next(), list(buffer)
    (0, [1, 2])
    """

    def __init__(self, fn: Callable[[], Any], buffer_size: int = 1, device: str | None = None) -> None:
        self._fn = function("fn", fn)
        self.buffer_size = as_int(buffer_size, "buffer_size", 1)
        self.device = None if device is None else resolve_device(device)
        self._filling: tuple[_Filler, weakref.finalize] | None = None
        self._last_thread: threading.Thread | None = None
        self._lock = threading.Lock()

    def get_next(self) -> Any:
        """The next result, or the error that `fn` raised in its place. The first call starts the thread."""
        value, error = self._filler().get()
        if error is None:
            return value
        try:
            raise error
        finally:
            del self, error  # a traceback that someone keeps must not keep the thread alive

    __next__ = get_next

    def reset(self) -> None:
        """Ends the thread and discards what is buffered. The next `get_next` calls `fn` afresh."""
        with self._lock:
            filling, self._filling = self._filling, None
        if filling:
            filling[1]()

    def _filler(self) -> _Filler:
        with self._lock:
            if self._filling is None:
                if self._last_thread is not None:
                    self._last_thread.join()  # `fn` never runs on two threads at once
                filler = _Filler(self._fn, self.buffer_size, mover_to(self.device))
                self._filling = filler, weakref.finalize(self, filler.close)
                self._last_thread = filler.thread
            return self._filling[0]

    def __iter__(self) -> Iterator[Any]:
        return self

    def __enter__(self) -> FunctionBuffer:
        return self

    def __exit__(self, *error: object) -> None:
        self.reset()


def prefetch(size: int, device: Callable[[], str] | None, run: Run, source: Input) -> Stream:
    """Runs all that is upstream on the thread of a buffer, which holds up to `size` blocks."""
    stop = threading.Event()
    stream = source.under(stops=(*run.stops, stop))  # only its own thread may close it

    def fetch() -> tuple[Any, Any]:
        piece = next(stream)
        if isinstance(piece, Failure):
            return piece, None
        return (len(piece), piece.nest()) if isinstance(piece, Columns) else (None, list(piece))

    filler = _Filler(fetch, size, mover_to(device() if device else None), stream.close, stop)
    try:
        while True:
            entry, error = filler.get(run.check)
            if isinstance(error, StopIteration):
                return
            if isinstance(error, Exception):
                yield fatal(error)
            elif error is not None:
                raise error
            elif isinstance(entry[0], Failure):
                yield entry[0]
            else:
                yield Listed(entry[1]) if entry[0] is None else Columns.of(entry[1], entry[0])
    finally:
        filler.close()
