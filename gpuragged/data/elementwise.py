"""Stages that call a function on each element, or look at each by itself."""

from __future__ import annotations

import collections
import contextlib
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import numpy as np

from gpuragged.data.blocks import Block, one
from gpuragged.data.errors import KEPT_CAUSES, Failure
from gpuragged.data.graph import Input, Piece, Run, Stream, Tally
from gpuragged.data.pool import ThreadPool

_LONGEST_SIFT = 4096


def _call(function: Callable[..., Any], element: Any) -> Any:
    """As in TensorFlow, a plain tuple is spread over the function's arguments."""
    return function(*element) if type(element) is tuple else function(element)


def _mapped(function: Callable[..., Any], conform: Callable[[Any], Any], element: Any) -> Piece:
    try:
        return one(conform(_call(function, element)))
    except Exception as error:
        return Failure(error)


def map_each(function: Callable[..., Any], conform: Callable[[Any], Any], run: Run, source: Input) -> Stream:
    for piece in source:
        if isinstance(piece, Failure):
            yield piece
        else:
            for element in piece:
                yield run.call(_mapped, function, conform, element)


def map_parallel(
    function: Callable[..., Any], conform: Callable[[Any], Any], calls: int, run: Run, source: Input
) -> Stream:
    pending: collections.deque[Future[Piece]] = collections.deque()
    hired = contextlib.nullcontext(run.submit) if run.submit else ThreadPool(calls, "gpuragged-map", 0).hire()
    with hired as submit:
        try:
            for piece in source:
                for element in [piece] if isinstance(piece, Failure) else piece:
                    if isinstance(element, Failure):
                        pending.append(Future())
                        pending[-1].set_result(element)
                    else:
                        pending.append(submit(_mapped, function, conform, element))
                    if len(pending) >= calls:
                        yield run.result(pending.popleft())
            while pending:
                yield run.result(pending.popleft())
        finally:
            for future in pending:
                future.cancel()


def filter_each(predicate: Callable[..., Any], run: Run, source: Input) -> Stream:
    step = 1  # it grows, so that taking a few elements costs a few calls
    for piece in source:
        if isinstance(piece, Failure):
            yield piece
            continue
        start = 0
        while start < len(piece):
            yield from run.drain(_sift(predicate, piece.window(start, start + step), run))
            run.check()
            start, step = start + step, min(2 * step, _LONGEST_SIFT)


def _sift(predicate: Callable[..., Any], block: Block, run: Run) -> Iterator[Piece]:
    kept: list[int] = []
    for index, element in enumerate(block):
        run.check()
        try:
            if _verdict(_call(predicate, element)):
                kept.append(index)
        except Exception as error:
            yield block.take(np.array(kept, np.int64))
            yield Failure(error)
            kept = []
    if kept:
        yield block if len(kept) == len(block) else block.take(np.array(kept))


def _verdict(value: Any) -> bool:
    if isinstance(value, bool) or (getattr(value, "dtype", None) == np.bool_ and value.shape == ()):
        return bool(value)
    raise TypeError(f"filter's predicate must return one bool, not {value!r}")


def ignore_errors(
    errors: tuple[type[Exception], ...], log: bool, tally: Tally, run: Run, source: Input
) -> Stream:
    dropped = run.dropped[tally]
    for piece in source:
        if not isinstance(piece, Failure) or not piece.droppable or not _is_bad_record(piece.error, errors):
            yield piece
            continue
        wanted = len(dropped.causes) < KEPT_CAUSES
        dropped.add(1, [f"{type(piece.error).__name__}: {piece.error}"] if wanted else [])
        if log:
            logging.getLogger("gpuragged.data").warning("dropped an element: %s", piece.error)


def _is_bad_record(error: Exception, errors: tuple[type[Exception], ...]) -> bool:
    return isinstance(error, errors) and not isinstance(error, MemoryError)


def progress(settings: dict[str, Any], run: Run, source: Input) -> Stream:
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # or a thread of tqdm's would outlive the loop

    with Bar(**{"miniters": 1, **settings, **({"disable": True} if run.peeking else {})}) as bar:
        for piece in source:
            if not isinstance(piece, Failure):
                bar.update(len(piece))
            yield piece


def on_pool(pool: ThreadPool, run: Run, source: Input) -> Stream:
    with pool.hire() as submit:
        yield from source.under(submit=submit)
