"""StructuredTensor: records whose fields share rows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gpuragged.arrays import as_int
from gpuragged.composite import Composite, to_device
from gpuragged.dispatch import common_device, read_back, resolve_device
from gpuragged.display import on_device
from gpuragged.interop.exports import Exports
from gpuragged.ops import indexing
from gpuragged.ops.dims import merge_dims
from gpuragged.ops.items import window
from gpuragged.ops.levels import renest
from gpuragged.partition import RowPartition
from gpuragged.shape import DynamicRaggedShape
from gpuragged.specs import as_spec_shape
from gpuragged.structured_fields import as_field, form_of, share_rows
from gpuragged.tensor import RaggedTensor

FieldName = str | Sequence[str]


class ListedShape(DynamicRaggedShape):
    """A shape that also reads as a ragged tensor's `.shape` does, with None for a ragged axis."""

    __slots__ = ()

    def as_list(self) -> list[int | None]:
        return list(self.sizes)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.sizes)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) and not index.start and index.step is None:
            return super().__getitem__(index)
        return self.sizes[index]

    def __eq__(self, other: object) -> bool:
        return self.sizes == other if isinstance(other, list | tuple) else super().__eq__(other)


class StructuredTensor(Composite, Exports):
    """A tensor of records, stored a field at a time. Immutable; build one with a `from_` method.

    A field is a dense, ragged, text or structured tensor whose leading axes are the records' own.

    >>> users = gr.StructuredTensor.from_pyval([{"age": 31, "clicks": [4, 7]}, {"age": 25, "clicks": []}])
    >>> users["clicks"]
    <RaggedTensor [[4, 7], []] int64>
    >>> users[1].to_pyval()
    {'age': 25, 'clicks': []}
    """

    __slots__ = ("_count", "_device", "flat_fields", "row_partitions")

    def __init__(
        self, flat_fields: dict[str, Any], count: int | None, partitions: Sequence[RowPartition], device: str
    ) -> None:
        """Checks nothing. `count` is None at rank 0; above it, a flat field has one item for each record."""
        self.flat_fields, self.row_partitions = flat_fields, tuple(partitions)
        self._count, self._device = count, device

    @classmethod
    def from_fields(
        cls,
        fields: Mapping[str, Any],
        shape: Any = (),
        nrows: Any = None,
        row_partitions: Sequence[RowPartition] | None = None,
        validate: bool = False,
    ) -> StructuredTensor:
        """The first len(shape) axes of each field are the records'. They are always checked to agree."""
        if (sizes := as_spec_shape(shape)) is None:
            raise ValueError("shape must have a known rank")
        count = None if nrows is None else as_int(nrows, "nrows", 0)
        if count is not None and not sizes:
            raise ValueError("nrows must be None for a single record")
        if row_partitions is not None and len(row_partitions) != max(len(sizes) - 1, 0):
            raise ValueError(f"records of rank {len(sizes)} cannot have {len(row_partitions)} row_partitions")
        return cls(*share_rows(fields, sizes, count, row_partitions or ()))

    @classmethod
    def from_fields_and_rank(
        cls, fields: Mapping[str, Any], rank: int, validate: bool = False, dtype: Any = None
    ) -> StructuredTensor:
        """The first `rank` axes of each field are the records'. `dtype` is that of the row splits."""
        if not fields:
            raise ValueError("fields must hold at least one field; from_shape builds records without any")
        records = cls.from_fields(fields, [None] * as_int(rank, "rank", 0))
        return records if dtype is None else records.with_shape_dtype(dtype)

    @classmethod
    def from_shape(cls, ragged_shape: DynamicRaggedShape) -> StructuredTensor:
        """Records without fields."""
        partitions = ragged_shape.row_partitions
        sizes = [*[None] * len(partitions), *map(int, ragged_shape.inner_shape)]
        if not partitions:
            return cls.from_fields({}, sizes)
        return under(cls.from_fields({}, sizes[len(partitions) :]).to(partitions[0].device), partitions)

    @classmethod
    def from_pyval(cls, pyval: Any, typespec: Any = None) -> StructuredTensor:
        """From a dict, or nested lists of dicts. `typespec` maps field names to specs, or to such maps."""
        from gpuragged.structured_pyval import from_pyval

        return from_pyval(pyval, typespec)

    def to_pyval(self) -> Any:
        """Dicts in nested lists."""
        columns = [
            field if isinstance(field, str) else read_back(field) for field in self.flat_fields.values()
        ]
        if self._count is None:
            return dict(zip(self.flat_fields, columns, strict=True))
        rows = zip(*columns, strict=True) if columns else itertools.repeat((), self._total)
        nested: list[Any] = [dict(zip(self.flat_fields, row, strict=True)) for row in rows]
        for partition in reversed(self.row_partitions):
            nested = [nested[start:limit] for start, limit in itertools.pairwise(read_back(partition.splits))]
        return nested

    to_list = tolist = to_pyval

    @property
    def device(self) -> str:
        return self._device

    @property
    def rank(self) -> int:
        return 0 if self._count is None else 1 + len(self.row_partitions)

    ndim = rank

    @property
    def shape(self) -> DynamicRaggedShape:
        return ListedShape(self.row_partitions, [] if self._count is None else [self._total])

    @property
    def flat_records(self) -> StructuredTensor:
        """The records along one axis."""
        return self._under(()) if self.row_partitions else self

    @property
    def _total(self) -> int:
        return self.row_partitions[-1].total if self.row_partitions else len(self)

    def _under(self, partitions: Sequence[RowPartition]) -> StructuredTensor:
        """The same flat records, under other partitions."""
        count = partitions[0].count if partitions else self._total
        return StructuredTensor(self.flat_fields, count, partitions, self._device)

    def nrows(self) -> int | None:
        return self._count

    def field_names(self) -> tuple[str, ...]:
        return tuple(self.flat_fields)

    def field_value(self, field_name: FieldName) -> Any:
        """A field, by its name or by a path of names through nested records."""
        value: Any = self
        for name in (path := as_path(field_name)):
            if not isinstance(value, StructuredTensor) or name not in value.flat_fields:
                raise missing_field(path, name, getattr(value, "flat_fields", ()))
            value = under(value.flat_fields[name], value.row_partitions)
        return value

    def with_updates(self, updates: Mapping[Any, Any], validate: bool = False) -> StructuredTensor:
        """Maps a name or path to a new value, to a function of the old one, or to None to drop the field."""
        paths = {as_path(name): update for name, update in updates.items()}
        for path in paths:
            if not path:
                raise ValueError("updates cannot have an empty path")
            if outer := next((path[:end] for end in range(1, len(path)) if path[:end] in paths), None):
                raise ValueError(f"updates cannot change both {outer} and {path}, which is inside it")
        return self._updated(paths, ())

    def _updated(self, updates: dict[tuple[str, ...], Any], within: tuple[str, ...]) -> StructuredTensor:
        changed = {}
        for name in dict.fromkeys(path[0] for path in updates):
            old = self.field_value(name) if name in self.flat_fields else None
            if (name,) not in updates:
                if not isinstance(old, StructuredTensor):
                    raise ValueError(f"cannot update fields inside {(*within, name)}: it holds no records")
                inside = {path[1:]: update for path, update in updates.items() if path[0] == name}
                changed[name] = old._updated(inside, (*within, name))
                continue
            update = updates[name,]
            if old is None and (update is None or callable(update)):
                raise ValueError(f"cannot update or drop the field {(*within, name)}: there is none")
            changed[name] = update(old) if callable(update) else update
        given = {name: value for name, value in changed.items() if value is not None}
        new, _, partitions, _ = share_rows(
            given, [None] * self.rank, self._count, self.row_partitions, self._device
        )
        fields = self.flat_fields | new
        kept = {name: field for name, field in fields.items() if name in given or name not in changed}
        return StructuredTensor(kept, self._count, partitions, self._device)

    def promote(self, source_path: FieldName, new_name: str) -> StructuredTensor:
        """Adds a field of nested records to the records around those, with the axes between them merged."""
        if not isinstance(new_name, str):
            raise ValueError(f"new_name must be a string, not {new_name!r}")
        if len(path := as_path(source_path)) < 2:
            raise ValueError(f"source_path must lead into nested records, but is {path}")
        source, parent, target = (self.field_value(path[:end]) for end in (None, -1, -2))
        innermost = min(parent.rank, getattr(source, "ndim", 0) - 1)
        if innermost > target.rank:
            source = merge_dims(source, target.rank, innermost)
        return self.with_updates({(*path[:-2], new_name): source})

    def merge_dims(self, outer_axis: int, inner_axis: int) -> StructuredTensor:
        """Makes one axis of those from `outer_axis` to `inner_axis`. No field is copied."""
        return merge_dims(self, outer_axis, inner_axis)

    def partition_outer_dimension(self, row_partition: RowPartition) -> StructuredTensor:
        """Cuts axis 0 into rows. No field is copied."""
        if not isinstance(row_partition, RowPartition):
            raise TypeError(f"row_partition must be a RowPartition, not {type(row_partition).__name__}")
        if row_partition.total != self._count:
            found = "a single record has none" if self._count is None else f"axis 0 has {self._count}"
            raise ValueError(f"row_partition cuts {row_partition.total} items, but {found}")
        common_device(self, row_partition)
        return under(self, [row_partition])

    def with_shape_dtype(self, dtype: Any) -> StructuredTensor:
        """With int32 or int64 row splits throughout."""

        def converted(field: Any) -> Any:
            if isinstance(field, StructuredTensor):
                return field.with_shape_dtype(dtype)
            return field.with_row_splits_dtype(dtype) if isinstance(field, RaggedTensor) else field

        fields = {name: converted(field) for name, field in self.flat_fields.items()}
        partitions = [rows.with_dtype(dtype) for rows in self.row_partitions]
        return StructuredTensor(fields, self._count, partitions, self._device)

    def to(self, device: Any) -> StructuredTensor:
        """These records on "cpu", "cuda" or "cuda:N"."""
        if (device := resolve_device(device)) == self._device:
            return self
        fields = {
            name: field if isinstance(field, str) else to_device(field, device)
            for name, field in self.flat_fields.items()
        }
        return StructuredTensor(
            fields, self._count, [rows.to(device) for rows in self.row_partitions], device
        )

    def __len__(self) -> int:
        if self._count is None:
            raise TypeError("a single record has no axes: index it by a field's name")
        return self._count

    def __bool__(self) -> bool:
        return self._count != 0

    def __iter__(self) -> Iterator[StructuredTensor]:
        if not self.row_partitions:
            return map(self._record, range(len(self)))
        rows, (inner,) = self.row_partitions[0], self._parts()[1]
        return (window(inner, start, limit) for start, limit in itertools.pairwise(read_back(rows.splits)))

    def __contains__(self, name: object) -> bool:
        return name in self.flat_fields

    def __getitem__(self, key: Any) -> Any:
        """Strings pick fields, and the other keys index the axes in order."""
        keys = key if isinstance(key, tuple) else (key,)
        if path := [part for part in keys if isinstance(part, str)]:
            field, keys = self.field_value(path), tuple(part for part in keys if not isinstance(part, str))
            return field[keys] if keys else field
        if self.rank == 1 and isinstance(key, int | np.integer):
            if not -len(self) <= (place := as_int(key, "an index")) < len(self):
                raise IndexError(f"row {place} is out of range for {len(self)} rows")
            return self._record(place)
        return indexing.getitem(self, key) if keys else self

    def _record(self, place: int) -> StructuredTensor:
        """One of the flat records."""
        fields = {
            name: as_field(field[place], self._device, name) for name, field in self.flat_fields.items()
        }
        return StructuredTensor(fields, None, (), self._device)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise TypeError("records are not an array: pick a field, or use .to_pyval()")

    def _parts(self) -> tuple[RowPartition | None, list[Any]]:
        if self.row_partitions:
            return self.row_partitions[0], [self._under(self.row_partitions[1:])]
        # By name, so that the fields of records that were built in different orders still pair up.
        return None, [self.flat_fields[name] for name in sorted(self.flat_fields)]

    def _rebuilt(
        self, count: int, partition: RowPartition | None, children: Sequence[Any]
    ) -> StructuredTensor:
        if partition is not None:
            return under(children[0], [partition])
        by_name = dict(zip(sorted(self.flat_fields), children, strict=True))
        return StructuredTensor({name: by_name[name] for name in self.flat_fields}, count, (), self._device)

    def _require_joinable(self, other: Any) -> None:
        if self.rank != other.rank:
            raise ValueError(f"cannot join records of rank {self.rank} and records of rank {other.rank}")
        if odd := sorted(self.flat_fields.keys() ^ other.flat_fields.keys()):
            raise ValueError(f"cannot join records: only some of them have the field {odd[0]!r}")
        for name, field in self.flat_fields.items():
            if (ours := form_of(field)) != (theirs := form_of(other.flat_fields[name])):
                raise ValueError(
                    f"cannot join records: field {name!r} is {ours} in one and {theirs} in another"
                )

    def __reduce__(self) -> tuple[Any, ...]:
        fields = {name: self.field_value(name) for name in self.flat_fields}
        return StructuredTensor.from_fields, (fields, [None] * self.rank, self._count, self.row_partitions)

    def __repr__(self) -> str:
        lines = [f"\n{name!r}: {self.field_value(name)!r}".replace("\n", "\n  ") for name in self.flat_fields]
        return f"<StructuredTensor shape={self.shape.sizes}{on_device(self)}{''.join(lines)}>"


def as_path(field_name: FieldName) -> tuple[str, ...]:
    return tuple(field_name) if isinstance(field_name, list | tuple) else (field_name,)  # type: ignore[return-value]


def missing_field(path: tuple[str, ...], name: str, names: Any) -> KeyError:
    where = f" on the path {path}" if len(path) > 1 else ""
    return KeyError(f"there is no field {name!r}{where}, only {list(names)}")


def under(values: Any, partitions: Sequence[RowPartition]) -> Any:
    """Any tensor under partitions that are known to fit. Uniform ones over dense values become their axes."""
    if partitions and isinstance(values, StructuredTensor):
        return values._under((*partitions, *values.row_partitions))
    return renest(values, partitions, keep=0) if partitions else values
