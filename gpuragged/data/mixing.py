"""Stages with several inputs."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import optree

from gpuragged.data import leaves
from gpuragged.data.blocks import Block, Columns, Listed, join
from gpuragged.data.cursor import Cursor
from gpuragged.data.errors import Failure, fatal
from gpuragged.data.graph import Input, Piece, Run, Seeds, Stream

_DRAWS = 1 << 15


def concatenate(run: Run, *sources: Input) -> Stream:
    yield from itertools.chain.from_iterable(sources)


def zip_inputs(structure: optree.PyTreeSpec, run: Run, *sources: Input) -> Stream:
    cursors = [Cursor(source) for source in sources]
    while True:
        for cursor in cursors:
            cursor.fill()
            while cursor.failure and not cursor.failure.in_place:
                # Dropping it would pair every later element with the wrong partner.
                yield fatal(cursor.pass_failure().error)
                cursor.fill()
            if cursor.ended:
                return
        if any(cursor.failure for cursor in cursors):
            lost = [cursor.pass_failure() if cursor.failure else cursor.take(1) for cursor in cursors]
            failures = [piece for piece in lost if isinstance(piece, Failure)]
            yield failures[0]
            yield from (replace(failure, in_place=False) for failure in failures[1:])
            continue
        count = min(cursor.ready for cursor in cursors)
        blocks = [cursor.take(count) for cursor in cursors]
        nests = [block.nest() for block in blocks if isinstance(block, Columns)]
        if len(nests) == len(blocks):
            yield Columns.of(structure.unflatten(nests), count)
        else:
            yield Listed(map(structure.unflatten, zip(*blocks, strict=True)))


def choose(stop_on_empty: bool, run: Run, selector: Input, *sources: Input) -> Stream:
    cursors = [Cursor(source) for source in sources]
    return _interleave(run, _checked_choices(selector, len(sources)), cursors, stop_on_empty)


def _checked_choices(selector: Input, count: int) -> Iterator[np.ndarray | Failure]:
    for piece in selector:
        if isinstance(piece, Failure):
            yield piece
            continue
        choices = leaves.host_array(piece.nest() if isinstance(piece, Columns) else list(piece))
        if choices.ndim != 1 or choices.dtype.kind not in "iu":
            raise TypeError("the elements of choice_dataset must be integer scalars")
        start = 0
        for stop in np.flatnonzero((choices < 0) | (choices >= count)).tolist():
            yield choices[start:stop]
            yield fatal(IndexError(f"choice_dataset gave {choices[stop]}, but there are {count} datasets"))
            start = stop + 1
        yield choices[start:]


def sample(weights: np.ndarray, seeds: Seeds, stop_on_empty: bool, run: Run, *sources: Input) -> Stream:
    cursors = [Cursor(source) for source in sources]
    random = seeds.generator(run)

    def choices() -> Iterator[np.ndarray]:
        while (live := weights * [not cursor.ended for cursor in cursors]).any():
            live = live / live.max()
            yield random.choice(len(live), _DRAWS, p=live / live.sum())

    return _interleave(run, choices(), cursors, stop_on_empty)


def sample_by_stream(seeds: Seeds, stop_on_empty: bool, run: Run, weights: Input, *sources: Input) -> Stream:
    """Each element of `weights` is the distribution of one draw."""
    random = seeds.generator(run)

    def choices() -> Iterator[np.ndarray | Failure]:
        for piece in weights:
            if isinstance(piece, Failure):
                yield piece
                continue
            rows = leaves.host_array(piece.nest() if isinstance(piece, Columns) else list(piece))
            bounds = np.cumsum(checked_weights(rows, (len(piece), len(sources))), axis=1)
            yield (bounds <= random.random((len(piece), 1)) * bounds[:, -1:]).sum(axis=1)

    return _interleave(run, choices(), [Cursor(source) for source in sources], stop_on_empty)


def checked_weights(weights: object, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(weights, np.float64)
    if array.shape != shape:
        raise ValueError(f"weights must hold one number for each of the {shape[-1]} datasets")
    if not (np.isfinite(array).all() and (array >= 0).all() and array.any(axis=-1).all()):
        raise ValueError("weights must be finite and not negative, and at least one must be positive")
    return array


def _interleave(
    run: Run, selector: Iterable[np.ndarray | Failure], cursors: list[Cursor], stop_on_empty: bool
) -> Stream:
    """Serves, in one move, as many choices as the blocks at hand allow. An input is read only when chosen."""
    reach = 16  # how far to look ahead: little where inputs come one element at a time
    for choices in selector:
        run.check()
        if isinstance(choices, Failure):
            yield choices
            continue
        choices = _without_ended(choices, cursors)
        while len(choices):
            cursor = cursors[choices[0]]
            cursor.fill()
            if cursor.ended:
                if stop_on_empty or all(other.ended for other in cursors):
                    return
                choices = _without_ended(choices, cursors)
                continue
            piece: Piece = (
                cursor.pass_failure() if cursor.failure else run.call(_serve, choices[:reach], cursors)
            )
            served = 1 if isinstance(piece, Failure) else len(piece)
            choices, reach = choices[served:], max(2 * served, reach // 2, 16)
            yield piece


def _without_ended(choices: np.ndarray, cursors: list[Cursor]) -> np.ndarray:
    return choices[np.array([not cursor.ended for cursor in cursors])[choices]].astype(np.int64)


def _serve(choices: np.ndarray, cursors: list[Cursor]) -> Block:
    order = np.argsort(choices, kind="stable")
    counts = np.bincount(choices, minlength=len(cursors))
    ready = np.array([cursor.ready for cursor in cursors])
    first_unserved = (np.cumsum(counts) - counts + ready)[counts > ready]
    served = order[first_unserved].min(initial=len(choices))
    order = order[order < served]
    counts = np.bincount(choices[:served]).tolist()
    parts = [cursor.take(count) for cursor, count in zip(cursors, counts, strict=False) if count]
    if len(parts) == 1:
        return parts[0]
    places = np.empty_like(order)
    places[order] = np.arange(served)
    return join(parts).take(places)
