"""RowPartition: how a sequence of values is cut into rows."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuragged.arrays import as_array, as_index_dtype, as_indices, as_int
from gpuragged.backend import Array, Backend
from gpuragged.dispatch import backend_for, backend_of, common_device, device_of, resolve_device, transfer
from gpuragged.dtypes import INT32, OutOfRangeError
from gpuragged.rows.launch import evaluate
from gpuragged.rows.nodes import INT64, ITEM, LENGTH, POSITION, ROW, ROW_NUMBER

_MAX_INT32, _MAX_INT64 = 2**31 - 1, 2**63 - 1


class RowPartition:
    """Immutable. Holds int64 splits, and caches sizes on the host, other encodings and kernel schedules.

    >>> rows = gr.RowPartition.from_row_lengths([2, 0, 1])
    >>> rows.row_splits(), rows.value_rowids()
    (array([0, 2, 2, 3]), array([0, 0, 2]))
    """

    __slots__ = (
        *("backend", "count", "total", "uniform", "dtype", "plans"),
        *("_splits", "_longest", "_encodings", "_same_rows"),
    )

    def __init__(
        self,
        backend: Backend,
        count: int,
        total: int,
        splits: Array | None = None,
        longest: int | None = None,
        uniform: int | None = None,
        dtype: np.dtype = INT64,
    ) -> None:
        """Checks nothing, and keeps `splits`. The `from_` constructors are the public way in."""
        self.backend, self.count, self.total, self.uniform = backend, count, total, uniform
        self.dtype = dtype if count <= _MAX_INT32 >= total else INT64
        self.plans: dict[Any, Any] = {}
        self._splits = splits if splits is None else _frozen(splits)
        self._longest = longest if uniform is None else uniform * (count > 0)
        self._encodings: dict[str, tuple[Any, Array]] = {}  # each with the stream that built it
        self._same_rows = object()  # shared by partitions that are known to be equal

    @classmethod
    def from_row_splits(
        cls, row_splits: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        """Row i is values[row_splits[i]:row_splits[i + 1]]. `validate=False` promises that they ascend."""
        splits, dtype = _encoding(row_splits, "row_splits", dtype, dtype_hint)
        if not len(splits):
            raise ValueError("row_splits must hold at least one value, 0")
        backend = backend_for(common_device(splits))
        if _can_change(splits) and not _was_converted(row_splits):
            with backend.active():
                splits = splits.copy()
        return cls._from_own_splits(backend, splits, dtype, "row_splits", validate)

    @classmethod
    def from_row_lengths(
        cls, row_lengths: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        lengths, dtype = _encoding(row_lengths, "row_lengths", dtype, dtype_hint)
        return partition_from_lengths(lengths, dtype)

    @classmethod
    def from_value_rowids(
        cls,
        value_rowids: Any,
        nrows: Any = None,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> RowPartition:
        """Value j is in row value_rowids[j]. `nrows` adds empty rows at the end."""
        ids, dtype = _encoding(value_rowids, "value_rowids", dtype, dtype_hint)
        backend = backend_for(common_device(ids))
        first, last, _, descent = backend.inspect_splits(ids) if len(ids) else (0, -1, 0, -1)
        if descent >= 0:
            raise ValueError(
                f"value_rowids must ascend, but value {descent + 1} is in row {int(ids[descent + 1])}, "
                f"after one in row {int(ids[descent])}"
            )
        if first < 0:
            raise ValueError(f"value_rowids must not be negative, but start with {first}")
        count = last + 1 if nrows is None else as_int(nrows, "nrows", 0)
        if count <= last:
            raise ValueError(f"value_rowids name row {last}, but nrows is {count}")
        splits = backend.empty((count + 1,), INT64)
        backend.splits_from_row_ids(ids, splits)
        return cls(backend, count, len(ids), splits, dtype=dtype)

    @classmethod
    def from_row_starts(
        cls, row_starts: Any, nvals: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        starts, dtype = _encoding(row_starts, "row_starts", dtype, dtype_hint)
        backend = backend_for(common_device(starts))
        with backend.active():
            splits = backend.xp.concatenate([starts, backend.xp.full(1, as_int(nvals, "nvals", 0), INT64)])
        return cls._from_own_splits(backend, splits, dtype, "row_starts", validate)

    @classmethod
    def from_row_limits(
        cls, row_limits: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        limits, dtype = _encoding(row_limits, "row_limits", dtype, dtype_hint)
        backend = backend_for(common_device(limits))
        with backend.active():
            splits = backend.xp.concatenate([backend.xp.zeros(1, INT64), limits])
        return cls._from_own_splits(backend, splits, dtype, "row_limits", validate)

    @classmethod
    def from_uniform_row_length(
        cls,
        uniform_row_length: Any,
        nvals: Any = None,
        nrows: Any = None,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
        device: Any = None,
    ) -> RowPartition:
        """Rows of one length. Give `nvals`, `nrows` or both."""
        length = as_int(uniform_row_length, "uniform_row_length", 0)
        if nvals is None and nrows is None:
            raise ValueError("give nvals or nrows with uniform_row_length")
        total = None if nvals is None else as_int(nvals, "nvals", 0)
        count = (total or 0) // max(length, 1) if nrows is None else as_int(nrows, "nrows", 0)
        if total not in (None, count * length):
            raise ValueError(f"{total} values do not make {count} rows of uniform_row_length {length}")
        backend = backend_for(resolve_device(device or common_device(uniform_row_length)))
        return uniform_partition(backend, count, length, _choose_dtype(uniform_row_length, dtype, dtype_hint))

    @classmethod
    def _from_own_splits(
        cls, backend: Backend, splits: Array, dtype: np.dtype, name: str, validate: bool
    ) -> RowPartition:
        if validate or backend.device != "cpu":  # on a GPU the scan costs no more than reading the ends
            first, last, longest, bad_row = backend.inspect_splits(splits)
        else:
            first, last, longest, bad_row = int(splits[0]), int(splits[-1]), None, -1
        if first != 0:
            raise ValueError(f"{name} must start at 0, not {first}")
        if bad_row >= 0:
            raise ValueError(
                f"{name} must ascend, but row {bad_row} would run "
                f"from {int(splits[bad_row])} to {int(splits[bad_row + 1])}"
            )
        return cls(backend, len(splits) - 1, last, splits, longest, dtype=dtype)

    @property
    def device(self) -> str:
        return self.backend.device

    @property
    def splits(self) -> Array:
        """The splits as int64, whatever `dtype` is."""
        return self._cached("splits", self._uniform_splits) if self._splits is None else self._splits

    def _uniform_splits(self) -> Array:
        splits, xp = self.backend.empty((self.count + 1,), INT64), self.backend.xp
        return xp.multiply(xp.arange(self.count + 1), self.uniform, out=splits)

    @property
    def lengths(self) -> Array:
        """The row lengths as int64, whatever `dtype` is."""
        return self._cached("lengths", lambda: evaluate(LENGTH, ROW, self))

    @property
    def longest(self) -> int:
        if self._longest is None:
            self._longest = self.backend.inspect_splits(self.splits).longest
        return self._longest

    def nrows(self) -> int:
        return self.count

    def nvals(self) -> int:
        return self.total

    def uniform_row_length(self) -> int | None:
        return self.uniform

    def is_uniform(self) -> bool:
        return self.uniform is not None

    static_nrows = property(nrows)
    static_nvals = property(nvals)
    static_uniform_row_length = property(uniform_row_length)

    def row_splits(self) -> Array:
        return self._in_dtype("splits", self.splits)

    def row_starts(self) -> Array:
        return self.row_splits()[:-1]

    def row_limits(self) -> Array:
        return self.row_splits()[1:]

    def row_lengths(self) -> Array:
        return self._in_dtype("lengths", self.lengths)

    def value_rowids(self) -> Array:
        """The row of each value."""
        return self._cached(f"row ids {self.dtype}", lambda: evaluate(ROW_NUMBER, ITEM, self, self.dtype))

    def offsets_in_rows(self) -> Array:
        """Each value's position within its row."""
        return evaluate(POSITION, ITEM, self, self.dtype)

    def _in_dtype(self, name: str, encoding: Array) -> Array:
        if self.dtype == INT64:
            return encoding
        return self._cached(f"{name} {self.dtype}", lambda: encoding.astype(self.dtype))

    def _cached(self, name: str, build: Callable[[], Array]) -> Array:
        """Another stream builds its own, since it would not wait for this one's."""
        stream, entry = self.backend.stream(), self._encodings.get(name)
        if entry is None or entry[0] != stream:
            with self.backend.active():
                entry = self._encodings[name] = stream, _frozen(build())
        return entry[1]

    def with_dtype(self, dtype: Any) -> RowPartition:
        dtype = as_index_dtype(dtype, "dtype")
        if dtype == self.dtype:
            return self
        if dtype == INT32 and max(self.count, self.total) > _MAX_INT32:
            raise OutOfRangeError(f"{self.count} rows of {self.total} values in all do not fit in int32")
        twin = copy.copy(self)
        twin.dtype = dtype
        return twin

    def __copy__(self) -> RowPartition:
        twin = object.__new__(RowPartition)
        for name in self.__slots__:
            setattr(twin, name, getattr(self, name))
        return twin

    def to(self, device: Any) -> RowPartition:
        device = resolve_device(device)
        if device == self.device:
            return self
        backend = backend_for(device)
        if self.uniform is not None:
            return uniform_partition(backend, self.count, self.uniform, self.dtype)
        splits = transfer(self.splits, device)
        # Finding the longest row on the host now spares the GPU a sync later.
        longest = self.longest if self.device == "cpu" else self._longest
        return RowPartition(backend, self.count, self.total, splits, longest, dtype=self.dtype)

    def first_different_row(self, other: RowPartition) -> int | None:
        """The first row that has another length in `other` or is in one alone; None for equal rows."""
        if self._same_rows is other._same_rows:
            return None
        common_device(self, other)
        shared = min(self.count, other.count)
        if self.uniform is not None and other.uniform is not None:
            split = 1 if shared and self.uniform != other.uniform else -1
        else:
            split = self.backend.first_difference(self.splits[: shared + 1], other.splits[: shared + 1])
        if split >= 0:
            return split - 1
        if self.count != other.count:
            return shared
        other._same_rows = self._same_rows
        return None

    def merge(self, other: RowPartition, name: str = "the operands") -> RowPartition:
        """One partition with all that either has cached. Raises where their rows differ, naming `name`."""
        if other is self:
            return self
        if (row := self.first_different_row(other)) is not None:
            if row == min(self.count, other.count):
                raise ValueError(f"{name} have {self.count} and {other.count} rows: row {row} is in only one")
            sizes = [int(rows.splits[row + 1]) - int(rows.splits[row]) for rows in (self, other)]
            raise ValueError(f"{name} have different rows: row {row} has {sizes[0]} and {sizes[1]} values")
        # Caches are no part of a partition's value, so this one may take over the other's.
        for cache, theirs in ((self._encodings, other._encodings), (self.plans, other.plans)):
            for key, cached in list(theirs.items()):
                cache.setdefault(key, cached)
        if self._longest is None:
            self._longest = other._longest
        merged = self if self.dtype == other.dtype else self.with_dtype(INT64)
        if merged.uniform is None and other.uniform is not None:
            merged = copy.copy(merged)
            merged.uniform = other.uniform
        return merged

    def merge_precomputed_encodings(self, other: RowPartition, validate: bool = True) -> RowPartition:
        """TensorFlow's name for `merge`, which always compares."""
        return self.merge(other, "the partitions")

    def compose(self, inner: RowPartition) -> RowPartition:
        """The partition of `inner`'s values into this one's rows, where this one cuts `inner`'s rows."""
        if self.total != inner.count:
            raise ValueError(f"the outer partition has {self.total} values, but the inner {inner.count} rows")
        common_device(self, inner)
        dtype = self.dtype if self.dtype == inner.dtype else INT64
        if inner.uniform is not None:
            return self.scaled(inner.uniform, dtype)
        with self.backend.active():
            splits = inner.splits.take(self.splits)
        return RowPartition(self.backend, self.count, inner.total, splits, dtype=dtype)

    def scaled(self, factor: int, dtype: np.dtype | None = None) -> RowPartition:
        """The same rows, each `factor` times as long."""
        dtype = self.dtype if dtype is None else dtype
        if self.uniform is not None:
            return uniform_partition(self.backend, self.count, self.uniform * factor, dtype)
        if factor == 1:
            return self.with_dtype(dtype)
        total = _checked_total(self.total * factor)
        longest = None if self._longest is None else self._longest * factor
        with self.backend.active():
            return RowPartition(self.backend, self.count, total, self.splits * factor, longest, dtype=dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.uniform is None:
            return RowPartition.from_row_splits, (self.row_splits(),)
        sizes = (self.uniform, self.total, self.count)
        return RowPartition.from_uniform_row_length, (*sizes, True, self.dtype.name, None, self.device)

    def __repr__(self) -> str:
        if self.uniform is not None:
            return f"RowPartition(nrows={self.count}, uniform_row_length={self.uniform})"
        splits = np.array2string(transfer(self.splits, "cpu"), separator=", ", threshold=12)
        return f"RowPartition(row_splits={splits})"


def uniform_partition(backend: Backend, count: int, length: int, dtype: np.dtype = INT64) -> RowPartition:
    return RowPartition(backend, count, _checked_total(count * length), uniform=length, dtype=dtype)


def one_row(x: Any) -> RowPartition:
    """All the items of a tensor as one row."""
    return RowPartition(backend_of(x), 1, len(x), uniform=len(x))


def partition_from_lengths(
    lengths: Array, dtype: np.dtype = INT64, on_negative: Callable[[int], Exception] | None = None
) -> RowPartition:
    """From contiguous int64 lengths, in one sync. A planner can flag a bad row with a negative length."""
    backend = backend_of(lengths)
    splits = backend.empty((len(lengths) + 1,), INT64)
    _, total, longest, bad_row = backend.scan_lengths(lengths, splits)
    if bad_row >= 0:
        if on_negative is not None:
            raise on_negative(bad_row)
        raise ValueError(f"row_lengths must not be negative, but row {bad_row} has {int(lengths[bad_row])}")
    if longest * len(lengths) > _MAX_INT64:
        _checked_total(sum(lengths.tolist()))
    return RowPartition(backend, len(lengths), total, splits, longest, dtype=dtype)


def _checked_total(total: int) -> int:
    if total > _MAX_INT64:
        raise OutOfRangeError(f"the rows would hold {total} values, more than 64-bit splits can count")
    return total


def _encoding(value: Any, name: str, dtype: Any, dtype_hint: Any) -> tuple[Array, np.dtype]:
    """A user's 1-D encoding as int64, and the dtype that the partition reports."""
    array = as_array(value, name=name)
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, not of shape {array.shape}")
    return as_indices(array, None, name), _choose_dtype(value, dtype, dtype_hint)


def _choose_dtype(value: Any, dtype: Any, dtype_hint: Any) -> np.dtype:
    if dtype is not None:
        return as_index_dtype(dtype, "dtype")
    if hasattr(value, "dtype"):
        return INT32 if str(value.dtype).endswith("int32") and "uint" not in str(value.dtype) else INT64
    return INT64 if dtype_hint is None else as_index_dtype(dtype_hint, "dtype_hint")


def _was_converted(given: Any) -> bool:
    return isinstance(given, list | tuple) or (device_of(given) is not None and given.dtype == INT32)


def _can_change(array: Array) -> bool:
    """Whether someone could write to this memory later, and so send kernels out of bounds."""
    if not isinstance(array, np.ndarray):
        return True
    return array.flags.writeable or (isinstance(array.base, np.ndarray) and _can_change(array.base))


def _frozen(array: Array) -> Array:
    if isinstance(array, np.ndarray):
        array.setflags(write=False)
    return array
