"""Moving items, the slices along axis 0, of arrays and of every kind of composite.

Each level of a composite is planned once, however many children share it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpuragged.arrays import as_words, from_words
from gpuragged.backend import Array, Runs
from gpuragged.composite import Composite
from gpuragged.dispatch import backend_of
from gpuragged.dtypes import promote
from gpuragged.partition import RowPartition, one_row, partition_from_lengths, uniform_partition
from gpuragged.rows import lookup
from gpuragged.rows.apply import Indexed, Items, apply_flat
from gpuragged.rows.nodes import INT64
from gpuragged.rows.trace import Table
from gpuragged.rows.traced import Traced
from gpuragged.rows.ufuncs import full_like

_PARALLEL_COPY_BYTES = 1 << 20
_AT_POSITION = "at position {item}"


# What has been planned for one call, by partition, so that the fields of records which share rows share it.
Plans = dict[Any, Any]


def window(x: Any, start: int, stop: int, plans: Plans | None = None) -> Any:
    """x[start:stop], for 0 <= start <= stop <= len(x). The values are not copied."""
    if not isinstance(x, Composite):
        return x[start:stop]
    if stop - start == len(x):
        return x
    rows, children = x._parts()
    count, plans = stop - start, {} if plans is None else plans
    if rows is not None and rows.uniform is not None:
        start, stop = start * rows.uniform, stop * rows.uniform
        rows = uniform_partition(rows.backend, count, rows.uniform, rows.dtype)
    elif rows is not None:
        if (key := (rows._same_rows, rows.dtype, start, stop)) not in plans:
            plans[key] = _window_of_rows(rows, start, stop)
        rows, start, stop = plans[key]
    return x._rebuilt(count, rows, [window(child, start, stop, plans) for child in children])


def _window_of_rows(rows: RowPartition, start: int, stop: int) -> tuple[RowPartition, int, int]:
    """The partition of these rows, and where their values start and stop."""
    with rows.backend.active():
        splits = rows.splits[start : stop + 1]
        first, last, longest, _ = rows.backend.inspect_splits(splits)
        own = RowPartition(
            rows.backend, stop - start, last - first, splits - first, longest, dtype=rows.dtype
        )
    return own, first, last


def take_items(x: Any, indices: Array, name: str = "indices") -> Any:
    """x[indices], for 1-D int64 indices on the same device. A negative index is an error."""
    return _take(x, indices, name)


def pick_items(x: Any, indices: Array) -> Any:
    """`take_items` for indices that are known to be in range, which saves the check and its sync."""
    return _take(x, indices, None)


def numbered(x: Any, first: int = 0) -> Array:
    """int64 in the shape of a dense tensor, counting from `first`.

    What a kernel cannot load, such as text, moves by number: `pick_numbered` turns the numbers back.
    """
    backend = backend_of(x)
    with backend.active():
        return backend.xp.arange(first, first + x.size, dtype=INT64).reshape(x.shape)


def pick_numbered(x: Any, numbers: Array) -> Any:
    """The values of a dense tensor that have these numbers, in the numbers' shape."""
    return pick_items(x.reshape(-1), numbers.reshape(-1)).reshape(numbers.shape)


def _take(x: Any, indices: Array, name: str | None, plans: Plans | None = None) -> Any:
    """Without a `name` to report, the indices are known to be in range."""
    backend = backend_of(x, indices)
    if not isinstance(x, Composite):
        return from_words(apply_flat(_load, Items(indices), Indexed(as_words(x)), name), x)
    rows, children = x._parts()
    plans = {} if plans is None else plans
    if rows is None or rows.uniform is not None:
        if name is not None:
            check_indices(indices, len(x), name)
        if rows is None:
            return x._rebuilt(len(indices), None, [_take(child, indices, None, plans) for child in children])
        target = uniform_partition(backend, len(indices), rows.uniform or 0, rows.dtype)
        with backend.active():
            starts = indices * rows.uniform
    elif (key := (rows._same_rows, rows.dtype)) in plans:
        starts, target = plans[key]
    else:
        starts, lengths = apply_flat(_find_rows, Items(indices), Indexed(rows.splits))

        def out_of_range(place: int) -> IndexError:
            message = lookup.OUT_OF_RANGE.format(name=name, place=_AT_POSITION)
            return IndexError(message.format(int(indices[place]), len(x), item=place))

        target = partition_from_lengths(lengths, rows.dtype, out_of_range)
        plans[key] = starts, target
    return x._rebuilt(len(indices), target, [move_items([Runs(child, starts)], target) for child in children])


def _load(index: Traced, table: Table, name: str | None) -> Traced:
    if name is None:
        return lookup.load(table, index)
    return lookup.gather(table, index, name, _AT_POSITION)


def _find_rows(index: Traced, splits: Table) -> tuple[Traced, Traced]:
    """A bad index gives a negative length, so that one read-back brings both the sizes and the error."""
    one = index.like(1)
    start = lookup.load(splits, index)
    exists = index.view(np.uint64) < (index.plain(splits.extent) - one).view(np.uint64)
    return start, np.where(exists, lookup.load(splits, index + one) - start, -one)


def check_indices(indices: Array, size: int, name: str) -> None:
    """Raises unless all the 1-D int64 indices are in range(size). One sync."""
    apply_flat(_check, Items(indices), size, name)


def _check(index: Traced, size: int, name: str) -> tuple[()]:
    lookup.require_within(index, full_like(index, size), name, _AT_POSITION)
    return ()


def keep_items(x: Any, flags: Array, count: int | None = None) -> Any:
    """x[flags], for 1-D bool flags. Knowing the `count` of set flags saves a sync."""
    if not isinstance(x, Composite):
        return backend_of(x, flags).compact(flags, [x], count)[0]
    leaves = _leaves(x)
    arrays = [leaf for leaf in leaves if not isinstance(leaf, Composite)]
    needs_indices = len(arrays) < len(leaves) or not leaves
    kept = backend_of(x, flags).compact(flags, [*arrays, *[None] * needs_indices], count)
    return _with_kept(x, iter(kept), kept[-1], {})


def _with_kept(x: Any, arrays: Iterator[Array], indices: Array, plans: Plans) -> Any:
    """`x` with each array replaced by the next of `arrays`, and each other leaf cut down to `indices`."""
    if not isinstance(x, Composite):
        return next(arrays)
    rows, children = x._parts()
    if rows is not None:
        return _take(x, indices, None, plans)
    return x._rebuilt(len(indices), None, [_with_kept(child, arrays, indices, plans) for child in children])


def _leaves(x: Any) -> list[Any]:
    """The arrays and partitioned tensors whose items are the items of `x`."""
    if not isinstance(x, Composite) or x._parts()[0] is not None:
        return [x]
    return [leaf for child in x._parts()[1] for leaf in _leaves(child)]


def move_items(
    parts: Sequence[Runs], target: RowPartition, fill: Array | None = None, left: bool = False
) -> Any:
    """The back end's `move_runs`, for sources of one structure and dtype. Returns the target's values.

    In a composite the fill is always empty rows and zeros, so there `fill` only says that there is one.
    """
    x, backend = parts[0].source, target.backend
    if not isinstance(x, Composite):
        out = backend.empty((target.total, *x.shape[1:]), x.dtype)
        backend.move_runs(parts, target, out, fill, left)
        return out
    partitions, children = zip(*(part.source._parts() for part in parts), strict=True)
    if partitions[0] is None:
        rows, runs, inner_target = None, parts, target
    else:
        rows, runs, inner_target = _plan_level(parts, partitions, target, fill is not None, left)
    moved = [
        move_items(
            [run._replace(source=source) for run, source in zip(runs, sources, strict=True)],
            inner_target,
            _blank(sources[0], backend) if rows is None and fill is not None else None,
            left,
        )
        for sources in zip(*children, strict=True)
    ]
    return x._rebuilt(target.total, rows, moved)


def _blank(x: Any, backend: Any) -> Array:
    with backend.active():
        return backend.xp.zeros(()) if isinstance(x, Composite) else backend.xp.zeros(x.shape[1:], x.dtype)


def _plan_level(
    parts: Sequence[Runs], partitions: Sequence[RowPartition], target: RowPartition, pads: bool, left: bool
) -> tuple[RowPartition, list[Runs], RowPartition]:
    """For runs of rows: the moved rows' partition, and the runs and target that move their values."""
    backend, pairs = target.backend, list(zip(parts, partitions, strict=True))
    dtype, uniform = _shared_form(partitions)
    with backend.active():
        if uniform is not None and not pads:
            rows = uniform_partition(backend, target.total, uniform, dtype)
        else:
            no_values = backend.xp.zeros((), INT64) if pads else None
            lengths = move_items(
                [part._replace(source=own.lengths) for part, own in pairs], target, no_values, left
            )
            rows = partition_from_lengths(lengths, dtype)
        if parts[0].step != 1:  # such rows are not neighbours, so each is a run of its own
            starts = move_items([parts[0]._replace(source=partitions[0].splits)], target)
            return rows, [Runs(None, starts)], rows
        runs = [
            Runs(
                None,
                _take(own.splits, part.starts, None),
                _take(own.splits, part.stops, None) if len(parts) > 1 else None,
            )
            for part, own in pairs
        ]
    return rows, runs, target.compose(rows)


def _shared_form(partitions: Sequence[RowPartition]) -> tuple[np.dtype, int | None]:
    """The dtype, and the uniform length if any, of a partition with rows from all of these."""
    uniform = partitions[0].uniform if len({rows.uniform for rows in partitions}) == 1 else None
    return np.result_type(*{rows.dtype for rows in partitions}), uniform


def join_items(xs: Sequence[Any]) -> Any:
    """The items of tensors of one structure, end to end. Dtypes promote."""
    if len(xs) == 1:
        return xs[0]
    if len({type(x) for x in xs}) > 1:
        backend_of(*xs)
        raise TypeError(f"cannot join a {' and a '.join(sorted({type(x).__name__ for x in xs}))}")
    if not isinstance(xs[0], Composite):
        return _join_arrays(xs)
    for other in xs[1:]:
        xs[0]._require_joinable(other)
    partitions, children = zip(*(x._parts() for x in xs), strict=True)
    rows = None if partitions[0] is None else _join_partitions(partitions)
    return xs[0]._rebuilt(sum(map(len, xs)), rows, [join_items(same) for same in zip(*children, strict=True)])


def _join_arrays(arrays: Sequence[Array]) -> Array:
    backend, inner = backend_of(*arrays), arrays[0].shape[1:]
    if odd := [array.shape[1:] for array in arrays if array.shape[1:] != inner]:
        raise ValueError(f"cannot join items of shape {inner} and items of shape {odd[0]}")
    out = backend.empty((sum(map(len, arrays)), *inner), promote(*{array.dtype for array in arrays}))
    done = 0
    with backend.active():
        for array in arrays:
            stretch = out[done : (done := done + len(array))]
            parallel = backend.device == "cpu" and array.nbytes >= _PARALLEL_COPY_BYTES
            if parallel and array.dtype == out.dtype and array.flags.c_contiguous:
                backend.move_runs([Runs(array, np.zeros(1, INT64))], one_row(array), stretch)
            else:
                stretch[...] = array
    return out


def _join_partitions(partitions: Sequence[RowPartition]) -> RowPartition:
    backend, count = backend_of(*partitions), sum(rows.count for rows in partitions)
    dtype, uniform = _shared_form(partitions)
    if uniform is not None:
        return uniform_partition(backend, count, uniform, dtype)
    splits, row, total = backend.empty((count + 1,), INT64), 0, 0
    with backend.active():
        for rows in partitions:
            backend.xp.add(rows.splits, total, out=splits[row : row + rows.count + 1])
            row, total = row + rows.count, total + rows.total
    known = [rows._longest for rows in partitions if rows._longest is not None]
    longest = max(known) if len(known) == len(partitions) else None
    return RowPartition(backend, count, total, splits, longest, dtype=dtype)
