"""The two ways to run a function on every slice of some tensors: as one kernel, or a call at a time."""

from __future__ import annotations

import contextvars
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from gpuragged import threads
from gpuragged.composite import Composite
from gpuragged.dispatch import backend_of
from gpuragged.ops.items import window
from gpuragged.ops.levels import peel, ragged_rank_of, renest, with_ragged_rank
from gpuragged.ops.map_rows import RowCall, TracedRecords, shared_rows
from gpuragged.ops.stacking import is_same_kind, python_dtype
from gpuragged.rows.trace import TraceError
from gpuragged.rows.traced import Traced, lift
from gpuragged.structured import StructuredTensor

# Takes a slice of each tensor. Returns the leaves of the user's result, and their structure.
SliceFunction = Callable[..., tuple[list[Any], Any]]

_EXAMPLE_LENGTH = 8
_TASKS_PER_WORKER = 8


def fused(
    function: SliceFunction, tensors: Sequence[Any], dtypes: Sequence[Any] | None
) -> tuple[list[Any], Any]:
    """The stacked results and their structure, for a pure function. Raises where it does not fuse.

    `dtypes` are those that Python's numbers take in each result, where any are declared.
    """
    if any(ragged_rank_of(x) > 1 for x in tensors):
        raise TraceError("its slices are ragged themselves; gr.map_rows works on the innermost rows")
    if not any(isinstance(x, Composite) for x in tensors):
        # As rows, the first axis of the slices reduces and scans within the one kernel.
        as_rows = [_as_rows(x) for x in tensors]
        if any(isinstance(x, Composite) for x in as_rows):
            try:
                return _run_traced(function, as_rows, dtypes)
            except (TraceError, ValueError):
                pass  # they differ in length, or meet an axis of fixed size: as items, they may still fuse
    return _run_traced(function, tensors, dtypes)


def _as_rows(x: Any) -> Any:
    return x if x.ndim < 2 or not x.shape[1] else with_ragged_rank(x, 1)


def _run_traced(
    function: SliceFunction, tensors: Sequence[Any], dtypes: Sequence[Any] | None
) -> tuple[list[Any], Any]:
    structures, examples = [], list[Any]()

    def row_function(*stand_ins: Any) -> list[Any]:
        results, structure = function(*stand_ins)
        structures.append(structure)
        if not examples:
            examples.append(_on_example(function, stand_ins, structure))
        trace = next((x.trace for x in (*results, *stand_ins) if isinstance(x, Traced)), None)
        if trace is None:
            raise TraceError("fn uses none of its argument")
        return [
            _typed_like(lift(trace, result), example, dtypes[place] if dtypes else None)
            for place, (result, example) in enumerate(zip(results, examples[0] or results, strict=True))
        ]

    def trace(leaves: Sequence[Any]) -> RowCall:
        return RowCall(row_function, leaves, shared_rows(leaves))

    call = trace(tensors)
    if call.recipe.early:  # this trace runs kernels as it goes, so the two to compare get no slices
        nothing = [window(x, 0, 0) for x in tensors]
        first, second = trace(nothing), trace(nothing)
    else:
        first, second = call, trace(tensors)
    if not first.recipe.agrees_with(second.recipe):
        raise TraceError("two traces of fn differ")
    if not call.recipe.results:
        raise TraceError("fn returns no tensor")
    return [renest(*peel(result)[::-1], keep=0) for result in call.run()], structures[0]


def _on_example(function: SliceFunction, stand_ins: Sequence[Any], structure: Any) -> list[Any] | None:
    """The results for a small real slice. They set the dtypes, as `1 / row.size` is a Python float there."""
    try:
        with np.errstate(all="ignore"):
            results, own = function(*map(_example, stand_ins))
    except Exception:  # it needs other values, or captures an array on a GPU
        return None
    if own != structure:
        raise TraceError("fn returns another structure when it is traced")
    return results


def _typed_like(value: Traced, example: Any, declared: np.dtype | None) -> Traced:
    if hasattr(example, "dtype"):
        if example.dtype != value.dtype and not is_same_kind(example.dtype, value.dtype):
            raise TraceError(f"fn returns {example.dtype}, but {value.dtype} when it is traced")
        return value.astype(example.dtype)
    typed = value.astype(dtype := python_dtype(example, declared))
    if dtype.kind in "biu" and not np.can_cast(value.dtype, dtype):  # a Python integer never wraps
        (typed == value).require(ValueError, f"the result of fn does not fit in {dtype}")
    return typed


def _example(stand_in: Any) -> Any:
    if isinstance(stand_in, TracedRecords):
        fields = {name: _example(field) for name, field in stand_in.touched.items()}
        return StructuredTensor.from_fields(fields, [_EXAMPLE_LENGTH] * stand_in.per_item)
    return np.ones((_EXAMPLE_LENGTH,) * stand_in.per_item + stand_in.inner, stand_in.dtype)[()]


def one_by_one(
    function: SliceFunction, tensors: Sequence[Any], workers: int, threads_per_call: int
) -> list[tuple[list[Any], Any]]:
    """What each call returns. One worker calls in order, and on a GPU there is only the caller."""
    backend = backend_of(*tensors)
    with backend.active():
        slices = list(zip(*(_copied(x) for x in tensors), strict=True))
    results: list[Any] = [None] * len(slices)
    first_failure = len(slices)

    def run(places: range) -> None:
        nonlocal first_failure
        with threads.limit_threads(threads_per_call), backend.active():
            for place in places:
                if place > first_failure:
                    return
                try:
                    results[place] = function(*slices[place])
                except Exception as error:
                    first_failure = min(first_failure, place)
                    _name_slice(error, place)
                    raise

    if workers < 2 or len(slices) < 2 or backend.device != "cpu":
        run(range(len(slices)))
        return results
    size = math.ceil(len(slices) / (workers * _TASKS_PER_WORKER))
    stretches = [range(len(slices))[start : start + size] for start in range(0, len(slices), size)]
    with ThreadPoolExecutor(workers, "gpuragged-map") as pool:
        try:
            for task in [pool.submit(contextvars.copy_context().run, run, own) for own in stretches]:
                task.result()
        finally:
            first_failure = -1  # after an error or an interrupt, the other workers stop too
    return results


def available_cores() -> int:
    return threads.current.threads or os.cpu_count() or 1


def _copied(x: Any) -> Any:
    """`row += 1` in a function must not change the caller's tensor."""
    if not isinstance(x, Composite):
        return x.copy()
    rows, children = x._parts()
    return x._rebuilt(len(x), rows, [_copied(child) for child in children])


def _name_slice(error: Exception, place: int) -> None:
    """Keeps the error's type, and puts the slice in its message where that is plain text."""
    if type(error).__str__ is BaseException.__str__ and [type(arg) for arg in error.args] == [str]:
        error.args = (f"{error.args[0]} (in slice {place})",)
    else:
        error.add_note(f"(in slice {place})")
