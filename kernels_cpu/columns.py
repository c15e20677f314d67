"""Combines runs position by position. Tasks share out the groups' runs and result values.

A group of more than _PIECE runs is first cut into pieces, whose results are then its runs. The cuts count
from the group's first run, and one task has all the runs of a position, so a group's floats depend on neither
the other groups nor the thread count.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from gpuragged.backend import Rows
from gpuragged.dtypes import HALVES
from gpuragged.kernels_cpu import lanes
from gpuragged.kernels_cpu.driver import thread_count
from gpuragged.kernels_cpu.kernel import Elements, Kernel, Longs, inline, tasks_for
from gpuragged.kernels_cpu.lanes import cast, load, padded, single, span16, spread, store
from gpuragged.kernels_cpu.memory import advance, prefetch
from gpuragged.rows.nodes import BOOL, FLOAT64, INT64, identity

_PIECE = 1024  # runs
_LANES = 16
_BLOCK = 2048  # result values that gather at a time, in the first-level cache
_AHEAD = 12  # runs
_MIN_TASK_WORK = 1 << 16
_MIN_TASK_STRETCH = 1024  # a narrower share of long runs would read them in scraps
_TASKS_PER_THREAD = 16
_PIECES_PER_TASK = 32
_ON_BOOL = {"add": "bitwise_or", "multiply": "bitwise_and"}


class _Groups(NamedTuple):
    firsts: np.ndarray  # runs, ascending
    lasts: np.ndarray  # one past
    splits: np.ndarray  # of the results' items, were they end to end
    places: np.ndarray  # where each result begins in the output


def reduce_columns(
    combiner: str,
    values: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    groups: Rows,
    target: Rows,
    out: np.ndarray,
) -> None:
    if not out.size:
        return
    width = out.size // target.total
    pending = _Groups(groups.splits[:-1], groups.splits[1:], target.splits, target.splits)
    largest = groups.longest
    while largest > _PIECE:
        large = np.flatnonzero(pending.lasts - pending.firsts > _PIECE)
        if len(large) < len(pending.firsts):
            _combine_small(combiner, values, width, starts, stops, pending, out)
        pieces, pending = _cut(pending, large, starts, stops)
        results = np.empty(pieces.splits[-1] * width, out.dtype)
        _combine_small(combiner, values, width, starts, stops, pieces, results)
        values, starts, stops = results, pieces.splits[:-1], pieces.splits[1:]
        largest = tasks_for(largest, _PIECE)
    _combine_small(combiner, values, width, starts, stops, pending, out)


def _cut(
    groups: _Groups, large: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> tuple[_Groups, _Groups]:
    """The pieces of the groups numbered in `large`, and those groups with their pieces as runs."""
    firsts, lasts = groups.firsts[large], groups.lasts[large]
    counts = -((firsts - lasts) // _PIECE)
    bounds = _splits_of(counts)
    piece_firsts = np.repeat(firsts - bounds[:-1] * _PIECE, counts) + np.arange(bounds[-1]) * _PIECE
    piece_lasts = np.minimum(piece_firsts + _PIECE, np.repeat(lasts, counts))
    lengths = np.empty_like(piece_firsts)
    tasks = tasks_for(len(lengths), _PIECES_PER_TASK)
    _find_longest(tasks, starts, stops, piece_firsts, piece_lasts, len(lengths), lengths)
    piece_splits, splits = _splits_of(lengths), _splits_of(groups.splits[large + 1] - groups.splits[large])
    pieces = _Groups(piece_firsts, piece_lasts, piece_splits, piece_splits)
    return pieces, _Groups(bounds[:-1], bounds[1:], splits, groups.places[large])


def _splits_of(lengths: np.ndarray) -> np.ndarray:
    return np.cumulative_sum(lengths, dtype=INT64, include_initial=True)


@Kernel
def _find_longest(
    task: int, starts: Longs, stops: Longs, firsts: Longs, lasts: Longs, count: int, lengths: Longs
) -> None:
    for piece in range(task * _PIECES_PER_TASK, min((task + 1) * _PIECES_PER_TASK, count)):
        longest = 0
        for run in range(firsts[piece], lasts[piece]):
            longest = max(longest, stops[run] - starts[run])
        lengths[piece] = longest


def _combine_small(
    combiner: str,
    values: np.ndarray,
    width: int,
    starts: np.ndarray,
    stops: np.ndarray,
    groups: _Groups,
    out: np.ndarray,
) -> None:
    """Writes the results of the groups that have at most _PIECE runs."""
    # Tasks take equal stretches of a path with a step for each result value and each run.
    path = groups.splits.item(-1) * width + groups.lasts.item(-1)
    wanted = min((values.size + path) // _MIN_TASK_WORK, _TASKS_PER_THREAD * thread_count())
    stretch = max(tasks_for(path, max(wanted, 1)), _MIN_TASK_STRETCH)
    tasks = tasks_for(path, stretch)
    kernel, accumulator = _kernel_for(combiner, values.dtype, out.dtype)
    scratch = np.empty((tasks, 2, _BLOCK), accumulator)
    runs = starts, stops, len(starts)
    kernel(tasks, stretch, values, values.size, width, *runs, *groups, len(groups.firsts), scratch, out)


def _conversion(value: np.dtype, result: np.dtype, accumulator: np.dtype) -> Callable[..., Any]:
    """From stored values to the accumulator's dtype, by way of the result's."""
    if value in HALVES:
        decode = getattr(lanes, f"from_{value.name}")
    else:
        value_type = numba.from_dtype(value)
        decode = inline(lambda stored: cast(stored, value_type))
    result_type, accumulator_type = numba.from_dtype(result), numba.from_dtype(accumulator)
    return inline(lambda stored: cast(cast(decode(stored), result_type), accumulator_type))


@inline
def _add_exactly(total: Any, error: Any, x: Any) -> tuple[Any, Any]:
    """Knuth's two-sum: what rounding takes from the total goes to the error."""
    after = lanes.add(total, x)
    taken = lanes.subtract(after, total)
    lost = lanes.add(lanes.subtract(total, lanes.subtract(after, taken)), lanes.subtract(x, taken))
    return after, lanes.add(error, lost)


@inline
def _corrected(total: Any, error: Any) -> Any:
    # The error of a total that is not finite is NaN.
    return lanes.where(lanes.equal(error, error), lanes.add(total, error), total)


@functools.cache
def _kernel_for(combiner: str, value: np.dtype, result: np.dtype) -> tuple[Kernel, np.dtype]:
    """The kernel, and the dtype that it accumulates in. Sums of floats carry twice the result's precision."""
    name = f"_{combiner}_{value.name}_as_{result.name}"
    if result == BOOL:
        combiner = _ON_BOOL.get(combiner, combiner)
    float_sum = combiner == "add" and result.kind == "f"
    accumulator = FLOAT64 if float_sum else np.dtype(np.uint8) if result == BOOL else result
    compensated = float_sum and result == FLOAT64
    kind, neutral = numba.from_dtype(accumulator), accumulator.type(identity(combiner, result))
    convert, combine = _conversion(value, result, accumulator), getattr(lanes, combiner)
    step = _add_exactly if compensated else inline(lambda total, error, x: (combine(total, x), error))
    finish = _corrected if compensated else inline(lambda total, error: total)

    @inline
    def combine_block(
        values: Elements, size: int, width: int, starts: Longs, stops: Longs, run_count: int,
        first: int, last: int, begin: int, cells: int, totals: Elements, out: Elements,
    ) -> None:  # fmt: skip
        """Writes `cells` values of a group's result, from value `begin` on."""
        whole, errors = span16(_LANES, _LANES), advance(totals, _BLOCK)
        nothing = spread(single(kind, neutral), whole)
        # The first vector, which is all that a short run has, stays in registers.
        head, head_error = nothing, nothing
        for cell in range(_LANES, cells, _LANES):
            store(totals, cell, whole, nothing)
            if compensated:
                store(errors, cell, whole, nothing)

        for run in range(first, last):
            prefetch(values, starts[min(run + _AHEAD, run_count - 1)] * width + begin)
            origin = starts[run] * width + begin
            reach = max(min(stops[run] * width - origin, cells), 0)
            span = span16(reach, size - origin)
            head, head_error = step(
                head, head_error, padded(convert(load(values, origin, span)), nothing, span)
            )
            for cell in range(_LANES, reach, _LANES):
                span = span16(reach - cell, size - origin - cell)
                x = padded(convert(load(values, origin + cell, span)), nothing, span)
                total, error = step(load(totals, cell, whole), load(errors, cell, whole), x)
                store(totals, cell, whole, total)
                if compensated:
                    store(errors, cell, whole, error)

        store(out, 0, span16(cells, cells), finish(head, head_error))
        for cell in range(_LANES, cells, _LANES):
            total = finish(load(totals, cell, whole), load(errors, cell, whole))
            store(out, cell, span16(cells - cell, cells - cell), total)

    def combine_groups(
        task: int, stretch: int, values: Elements, size: int, width: int,
        starts: Longs, stops: Longs, run_count: int,
        firsts: Longs, lasts: Longs, splits: Longs, places: Longs, count: int,
        scratch: Elements, out: Elements,
    ) -> None:  # fmt: skip
        low, totals = task * stretch, advance(scratch, task * 2 * _BLOCK)
        for group in range(_group_at(low, firsts, splits, width, count), count):
            first, last = firsts[group], lasts[group]
            behind = low - (first + splits[group] * width)
            if behind + stretch <= 0:
                break
            if last - first > _PIECE:
                continue
            end = min(behind + stretch, (splits[group + 1] - splits[group]) * width)
            for begin in range(max(behind, 0), end, _BLOCK):
                cells, to = min(end - begin, _BLOCK), advance(out, places[group] * width + begin)
                combine_block(
                    values, size, width, starts, stops, run_count, first, last, begin, cells, totals, to
                )

    # A kernel's entry point imports it by name, and is cached under that name.
    combine_groups.__name__ = name
    kernel = globals()[name] = Kernel(combine_groups)
    return kernel, accumulator


@inline
def _group_at(place: int, firsts: Longs, splits: Longs, width: int, count: int) -> int:
    """The last group that begins at or before this place on the path, or the first."""
    low, high = 0, count - 1
    while low < high:
        middle = (low + high + 1) >> 1
        if firsts[middle] + splits[middle] * width <= place:
            low = middle
        else:
            high = middle - 1
    return low
