"""The primitives that each device implements, and that every operation is written on.

Arrays arrive C-contiguous, aligned to their dtype, in native byte order and on the back end's device.
Index arrays are int64. The caller allocates the results whose size it knows. Any size may be 0.
A primitive makes no host sync unless it says so.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from gpuragged.rows.program import Program

Array: TypeAlias = Any  # a NumPy or a CuPy array


class Rows(Protocol):
    """What a kernel may know of a partition."""

    count: int
    total: int
    uniform: int | None  # the length of every row, where the partition was built that way
    plans: dict[Any, Any]  # for the back end's schedules

    @property
    def splits(self) -> Array:
        """int64 [count + 1]. A uniform partition builds them on first use."""

    @property
    def longest(self) -> int:
        """Known on the host for a partition from a constructor; otherwise one sync, once."""


class Summary(NamedTuple):
    """What one read-back tells about a sequence of splits."""

    first: int
    last: int
    longest: int  # the largest step, or 0
    bad_row: int  # the first row with a negative length, or -1


class Runs(NamedTuple):
    """One run of items (slices on axis 0) of `source` for each row of a target.

    Run i is source[starts[i]], source[starts[i] + step], ... and lies within the source.
    """

    source: Array
    starts: Array
    stops: Array | None = None  # None: as long as the target's row. Given only with a step of 1.
    step: int = 1  # any integer; 0 repeats one item


class Backend(Protocol):
    device: str

    @property
    def xp(self) -> ModuleType:
        """numpy or cupy, for row-sized bookkeeping."""

    def active(self) -> AbstractContextManager[Any]:
        """Makes this the current device, for calls into `xp`. The primitives see to that themselves."""

    def stream(self) -> Hashable:
        """Names the queue that work now goes to. A cached array is ready only on the one that built it."""

    def fetch(self, array: Array) -> Array:
        """A copy of an array from another device, after the work queued there. To the CPU, one sync."""

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        """Raises MemoryError at once, with the shape and size, where the array cannot fit."""

    def scan_lengths(self, lengths: Array, splits: Array) -> Summary:
        """Fills `splits` with 0 and the running sums of `lengths`, which may wrap. One sync."""

    def inspect_splits(self, splits: Array) -> Summary:
        """For at least one split. `bad_row` comes from comparing, so it holds for any values. One sync."""

    def splits_from_row_ids(self, row_ids: Array, splits: Array) -> None:
        """For ascending ids in range(len(splits) - 1). In bounds for any others."""

    def first_difference(self, left: Array, right: Array) -> int:
        """The first index where two index arrays of one size differ, or -1. One sync."""

    def run_rows(
        self,
        program: Program,
        rows: Rows,
        width: int,
        arrays: Sequence[Array],
        scalars: Sequence[np.generic],
        outputs: Sequence[Array],
    ) -> Sequence[int]:
        """Runs the program on each row, and on each of `width` >= 1 columns if it has columns.

        Returns, for each check, the first flat item index (or row, for a per-row check) where it fails,
        or -1; that is one sync, and a program with no checks makes none. The order in which a row's
        floats are combined depends on the program, that row's length and `width` alone.
        """

    def render_rows(self, program: Program) -> str:
        """The program's generated source. Needs no device."""

    def move_runs(
        self, parts: Sequence[Runs], target: Rows, out: Array, fill: Array | None = None, left: bool = False
    ) -> None:
        """Writes each row of `target` in `out` as that row's runs from `parts`, end to end, as bytes.

        Several parts all have `stops`, and fill the row exactly. With `fill`, one item, there is one part,
        with `stops`: a run longer than the row is cut at its end, and a shorter one is followed by the
        fill, or preceded by it if `left`.
        """

    def compact(self, flags: Array, sources: Sequence[Array | None], count: int | None = None) -> list[Array]:
        """The items of each source where `flags` is set, in order; for a source of None, their indices.

        One sync, unless `count` gives the number of set flags.
        """

    def reduce_columns(
        self,
        combiner: str,
        values: Array,
        starts: Array,
        stops: Array,
        groups: Rows,
        target: Rows,
        out: Array,
    ) -> None:
        """Combines runs position by position. `groups` cuts the runs into one group per row of `target`.

        Item j of the target's row g combines values[starts[r] + j] over the runs r of group g that reach
        so far, or is the identity where none does. Values are converted to `out`'s dtype first, which
        is not a 16-bit float. Items may have trailing axes. Runs may overlap, and none is longer than
        its target row.
        """

    def add_by_id(self, ids: Array, values: Array | None, count: int) -> Array | None:
        """For each id in range(count), the sum of its 1-D `values`, or how often it occurs if there are none.

        Other ids are left out. With `values` the device may decline, with None, where it could not add them
        accurately in a fixed order without grouping the ids.
        """

    def sort_rows(
        self,
        values: Array,
        rows: Rows,
        descending: bool,
        target: Rows,
        keys: Array | None,
        indices: Array | None,
    ) -> None:
        """Sorts each row of 1-D `values`, stably, with NaN last in both directions.

        Writes the sorted values to `keys` and their int64 positions within the row to `indices`. `target`
        is `rows`, or has the lengths min(length, k): then only each row's first k are found.
        """
