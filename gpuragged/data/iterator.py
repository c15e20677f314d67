"""One pass over a dataset."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator
from typing import Any

from gpuragged.data.errors import Dropped, Failure
from gpuragged.data.graph import Stage

_END = object()


class DatasetIterator:
    """Gives elements in order. After an error, `next` goes on with the element that follows it.

    Its threads and buffers go when it ends, is closed, or is no longer referred to.

    >>> from gpuragged.data import Dataset
    >>> with iter(Dataset.range(5).prefetch(2)) as numbers:
    ...     int(next(numbers)), numbers.device
    (0, 'cpu')
    """

    def __init__(self, stage: Stage, salt: int = 0) -> None:
        self._stage, self._run = stage, stage.start(salt=salt)
        self._stream = stage.open(self._run)
        self._elements: Iterator[Any] = iter(())
        self._lock = threading.Lock()
        self._interrupted = False
        self._finalizer = weakref.finalize(self, self._stream.close)
        self._finalizer.atexit = False  # the threads are ended then, without waiting on any generator

    @property
    def device(self) -> str:
        """Where the pipeline puts its elements, unless a mapped function moves them."""
        stage = self._stage
        while stage.device is None and stage.inputs:
            stage = stage.inputs[-1]
        return stage.device() if stage.device else "cpu"

    @property
    def dropped(self) -> Dropped:
        """What `ignore_errors` has dropped in this pass so far."""
        return self._stage.dropped(self._run.dropped)

    def __iter__(self) -> DatasetIterator:
        return self

    def __next__(self) -> Any:
        with self._lock:
            element = next(self._elements, _END)
            if element is _END:
                element = self._advance()
        if not isinstance(element, Failure):
            if element is _END:
                raise StopIteration
            return element
        try:
            if isinstance(element.error, StopIteration):  # it would end the caller's loop without a word
                raise RuntimeError("a function in the pipeline raised StopIteration") from element.error
            raise element.error
        finally:
            del self, element  # a traceback that someone keeps must not keep the threads alive

    get_next = __next__

    def _advance(self) -> Any:
        if self._interrupted:
            return Failure(RuntimeError("this iterator was interrupted and cannot go on: start a new one"))
        try:
            piece = next(self._stream, None)
        except BaseException:
            self._interrupted = True
            self._finalizer()
            raise
        if piece is None or isinstance(piece, Failure):
            return piece or _END
        self._elements = iter(piece)
        return next(self._elements)

    def close(self) -> None:
        """Ends the threads and frees the buffers now."""
        with self._lock:
            self._elements = iter(())
            self._finalizer()

    def __enter__(self) -> DatasetIterator:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
