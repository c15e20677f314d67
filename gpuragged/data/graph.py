"""A pipeline is a graph of stages. Running it chains one generator of pieces for each."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gpuragged.arrays import as_int
from gpuragged.data.blocks import Block
from gpuragged.data.errors import Dropped, Failure, fatal
from gpuragged.data.pool import Submit

Piece: TypeAlias = Block | Failure
Stream: TypeAlias = Generator[Piece, None, None]
T = TypeVar("T")

POLL_SECONDS = 0.05  # how soon a waiting thread notices that its consumer has gone


class Stopped(BaseException):
    """Unwinds a background thread whose consumer has gone."""


@dataclass(frozen=True)
class Run:
    """What the stages of one pass share. Each stage may hand its inputs a changed copy."""

    dropped: dict[Tally, Dropped] = field(default_factory=dict)
    stops: tuple[threading.Event, ...] = ()
    submit: Submit | None = None  # to the thread pool
    salt: int = 0  # mixed into seeds, where the passes run in copies of the dataset that forget them
    peeking: bool = False  # only the first element's type is wanted: leave no trace

    def check(self) -> None:
        for stop in self.stops:
            if stop.is_set():
                raise Stopped

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """Does work that waits for no other stage: on the thread pool, if there is one."""
        return function(*args) if self.submit is None else self.result(self.submit(function, *args))

    def result(self, future: Future[T]) -> T:
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    future.exception(POLL_SECONDS)
                    break
                self.check()
        finally:
            future.cancel()
        return future.result()

    def drain(self, pieces: Iterator[Piece]) -> Stream:
        """The pieces of a source, each made through `call`."""
        while (piece := self.call(next, pieces, None)) is not None:
            yield piece


@dataclass(eq=False)
class Tally:
    """Where an `ignore_errors` stage shows what its latest pass dropped."""

    latest: Dropped = field(default_factory=Dropped)


@dataclass(frozen=True, eq=False)
class Stage:
    name: str
    work: Callable[..., Stream]  # (run, *inputs), or (run, files) for a reader
    inputs: tuple[Stage, ...] = ()
    describe: Callable[..., Any] | None = None  # the element spec from those of the inputs; None: unknown
    group: int | None = None  # it treats each run of so many elements by itself; None: it needs them all
    files: tuple[str, ...] = ()
    device: Callable[[], str] | None = None  # where it puts elements; None: where its input had them
    tally: Tally | None = None

    def open(self, run: Run) -> Stream:
        """One pass. Closing it closes every stage upstream, whoever else still refers to them."""
        inputs = [Input(stage, run) for stage in self.inputs]
        with contextlib.ExitStack() as cleanup:
            for source in inputs:
                cleanup.callback(source.close)
            stream = self.work(run, self.files) if self.files else self.work(run, *inputs)
            cleanup.callback(stream.close)
            try:
                for piece in stream:
                    run.check()
                    if isinstance(piece, Failure) or len(piece):  # no stage has to expect an empty block
                        yield piece
            except Exception as error:
                yield fatal(error)

    def walk(self) -> Iterator[Stage]:
        """This stage and all that are upstream of it."""
        yield self
        for stage in self.inputs:
            yield from stage.walk()

    def tallies(self) -> list[Tally]:
        return list(dict.fromkeys(stage.tally for stage in self.walk() if stage.tally))

    def dropped(self, by_tally: dict[Tally, Dropped] | None = None) -> Dropped:
        total = Dropped()
        for tally in reversed(self.tallies()):
            part = tally.latest if by_tally is None else by_tally[tally]
            total.add(part.count, part.causes)
        return total

    def start(self, **settings: Any) -> Run:
        run = Run({tally: Dropped() for tally in self.tallies()}, **settings)
        if not run.peeking:
            for tally, dropped in run.dropped.items():
                tally.latest = dropped
        return run


class Input:
    """A stage's input. Each loop over it is a fresh pass."""

    def __init__(self, stage: Stage, run: Run) -> None:
        self.stage, self._run = stage, run
        self._stream: Stream | None = None

    def __iter__(self) -> Stream:
        self.close()
        self._stream = self.stage.open(self._run)
        return self._stream

    def under(self, **changes: Any) -> Stream:
        """A pass with other settings, which the caller closes."""
        return self.stage.open(replace(self._run, **changes))

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()


class Seeds:
    """The random generator of each pass: the same every time, or a new one that follows from the seed."""

    def __init__(self, seed: int | None, fresh_each_pass: bool) -> None:
        given = None if seed is None else as_int(seed, "seed") % 2**64
        self._entropy: Any = np.random.SeedSequence(given).entropy
        self._fresh, self._passes = fresh_each_pass, 0

    def generator(self, run: Run) -> np.random.Generator:
        key = (self._passes, run.salt) if self._fresh else (0, 0)
        self._passes += not run.peeking
        return np.random.default_rng(np.random.SeedSequence(self._entropy, spawn_key=key))
