"""The segmented map, for users' own functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import optree

from gpuragged.composite import Composite, as_tensor
from gpuragged.dispatch import backend_for, backend_of, common_device
from gpuragged.dtypes import computes
from gpuragged.ops.levels import Partitions, merge_levels, peel
from gpuragged.ops.operands import is_listed_numbers
from gpuragged.partition import RowPartition, uniform_partition
from gpuragged.rows.apply import Items, Operand, PerRow, Recipe, Shared
from gpuragged.rows.trace import Trace, TraceError
from gpuragged.rows.traced import Traced, is_number
from gpuragged.structured import FieldName, StructuredTensor, as_path, missing_field
from gpuragged.tensor import RaggedTensor, levels, nest


class RowCall:
    """A user's function, traced on the innermost rows of its arguments."""

    def __init__(self, fn: Callable[..., Any], leaves: Sequence[Any], partitions: Partitions) -> None:
        """`fn` returns a list. With no `partitions`, each row is one item of each leaf."""
        self.partitions = partitions
        # Where only records could have rows, the first ragged field that the function touches brings them.
        self.rows = partitions[-1] if partitions else _single_items(leaves)
        operands = [self._operand(leaf) for leaf in leaves]
        self.recipe = Recipe(fn, self.rows, operands)
        # Records point back here, and such a cycle would hold their memory until the next collection.
        self.operands = [None if isinstance(own, _Records) else own for own in operands]

    def _operand(self, leaf: Any) -> Any:
        if is_number(leaf):
            return leaf
        if isinstance(leaf, StructuredTensor):
            return _Records(self, leaf)
        partitions, values = levels(as_tensor(leaf, self.rows.device, "an argument"))
        if isinstance(values, Composite):
            raise TraceError(f"a row function takes numbers, not {type(values).__name__}")
        if not values.ndim:
            return Shared(values)
        return Items(values) if self.is_per_item(partitions, len(values)) else PerRow(values)

    def is_per_item(self, partitions: Partitions, count: int) -> bool:
        """Whether an argument's `count` values, under these partitions, are one per item or one per row."""
        if partitions and len(partitions) == len(self.partitions):
            return True
        merge_levels(partitions, self.partitions[:-1], "the per-row argument and the rows")
        if count != self.rows.count:
            raise ValueError(
                f"a dense argument must have one item for each of {self.rows.count} rows, "
                f"not {count}: to use all of an array in every row, let the function capture it"
            )
        return False

    def share_rows(self, trace: Trace, rows: RowPartition, name: str) -> None:
        """Takes a ragged field's rows as the call's, or checks that they are."""
        if self.partitions:
            self.rows.merge(rows, f"the rows so far and {name}")
        else:
            self.partitions, self.rows, trace.rows = (rows,), rows, rows

    def run(self) -> list[Any]:
        arrays = self.recipe(self.rows, self.operands)
        return [
            nest(array, self.partitions if result.per_item else self.partitions[:-1])
            for array, result in zip(arrays, self.recipe.results, strict=True)
        ]


class _Records(Operand):
    """Has no array of its own: each field joins the trace when the function first touches it."""

    __slots__ = ("call", "per_item", "records")

    def __init__(self, call: RowCall, records: StructuredTensor) -> None:
        if not records.rank:
            raise ValueError("a single record has no rows: let the function capture it")
        self.array, self.call, self.records = None, call, records
        self.per_item = call.is_per_item(records.row_partitions, len(records.flat_records))

    def stand_in(self, trace: Trace, slot: int) -> TracedRecords:
        return TracedRecords(self.call, trace, self.records.flat_fields, self.per_item, ())


class TracedRecords:
    """The stand-in for a row of records if `per_item`, and otherwise for the one record of a row."""

    def __init__(
        self, call: RowCall, trace: Trace, fields: dict[str, Any], per_item: bool, path: tuple[str, ...]
    ) -> None:
        self._call, self._trace, self._fields, self._path = call, trace, fields, path
        self.per_item, self.touched = per_item, dict[str, Any]()

    def field_names(self) -> tuple[str, ...]:
        return tuple(self._fields)

    def field_value(self, field_name: FieldName) -> Any:
        value: Any = self
        for name in (path := as_path(field_name)):
            if not isinstance(value, TracedRecords) or name not in value._fields:
                raise missing_field(path, name, getattr(value, "_fields", ()))
            if name not in value.touched:
                value.touched[name] = value._stand_in(name)
            value = value.touched[name]
        return value

    def _stand_in(self, name: str) -> Any:
        path = (*self._path, name)
        shown, (partitions, values) = f"field {'.'.join(path)!r}", peel(self._fields[name])
        if len(partitions) + self.per_item > 1:
            raise TraceError(
                f"a row function cannot use {shown}, which is ragged within a row: "
                "reduce it first, or pass it as the argument"
            )
        if partitions:
            self._call.share_rows(self._trace, partitions[0], shown)
        per_item = self.per_item or bool(partitions)
        if isinstance(values, StructuredTensor):
            return TracedRecords(self._call, self._trace, values.flat_fields, per_item, path)
        if not computes(values.dtype):
            raise TraceError(f"a row function takes numbers, but {shown} holds {values.dtype}")
        return Traced(self._trace, *self._trace.feed(values, per_item))

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        path = [part for part in keys if isinstance(part, str)]
        if not path:
            raise TraceError("a row function indexes records by field first: write row['x'][0]")
        rest = tuple(part for part in keys if not isinstance(part, str))
        return self.field_value(path)[rest] if rest else self.field_value(path)

    def __contains__(self, name: object) -> bool:
        return name in self._fields

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TraceError(
            "a row function cannot count, loop over or return whole records: "
            "use their fields, as in row['x'].size, and return a dict"
        )

    __array__ = __bool__ = __iter__ = __len__ = nrows = with_updates = _refuse


def _single_items(leaves: Sequence[Any]) -> RowPartition:
    leaf = next((leaf for leaf in leaves if isinstance(leaf, StructuredTensor)), leaves[0])
    return uniform_partition(backend_of(*leaves), len(leaf) if leaf.ndim else 0, 1)


def shared_rows(leaves: Sequence[Any]) -> Partitions:
    """The partitions of the most deeply ragged leaves, merged. There may be none."""
    common_device(*leaves)
    nested = [peel(leaf)[0] for leaf in leaves if isinstance(leaf, Composite)]
    partitions = max(nested, key=len, default=())
    for other in nested:
        if other is not partitions and len(other) == len(partitions):
            partitions = merge_levels(partitions, other, "the ragged arguments")
    return partitions


def _traced(fn: Callable[..., Any], args: tuple[Any, ...]) -> tuple[RowCall, Any]:
    """The call, and the structure of what `fn` returns."""
    leaves, structure = optree.tree_flatten(args, is_leaf=is_listed_numbers)  # type: ignore[arg-type]
    if not any(isinstance(leaf, RaggedTensor | StructuredTensor) for leaf in leaves):
        raise TypeError("map_rows needs a ragged argument; for the slices of dense ones, use gr.map_fn")
    returned = []

    def flat_fn(*stand_ins: Any) -> list[Any]:
        results, own = optree.tree_flatten(fn(*structure.unflatten(stand_ins)))
        if not results:
            raise TraceError("a row function must return a value, or a tuple or dict of values")
        returned.append(own)
        return results

    return RowCall(flat_fn, leaves, shared_rows(leaves)), returned[0]


def map_rows(fn: Callable[..., Any], *args: Any) -> Any:
    """Runs a NumPy function of one row on every row, as one fused kernel.

    `fn` gets one row of each ragged argument and one item of each dense one. What it returns in the shape of
    a row comes back ragged, and what it returns once per row comes back dense; so may a tuple or dict of
    them. With several ragged axes the rows are those of the innermost. What cannot fuse raises `TraceError`.
    Records are indexed by field, and only the fields that `fn` touches reach the kernel.

    >>> x = gr.constant([[1.0, 3.0], [], [2.0, 6.0, 4.0]])
    >>> gr.map_rows(lambda row: row - row.mean(), x)
    <RaggedTensor [[-1.0, 1.0], [], [-2.0, 2.0, 0.0]] float64>
    >>> gr.map_rows(lambda row, limit: (row > limit).sum(), x, [0.0, 0.0, 3.0])
    array([2, 0, 2])
    """
    call, structure = _traced(fn, args)
    return structure.unflatten(call.run())


def explain(fn: Callable[..., Any], *args: Any, device: str | None = None) -> str:
    """The stages that `map_rows` would run, and the source generated for `device` ("cpu" or "cuda").

    By default that is the arguments' device. The CUDA source needs no GPU.

    >>> print(gr.explain(lambda row: row.sum(), gr.constant([[1.0]])))  # doctest: +ELLIPSIS
    kernel 1
    stage 1
      v0: float64 = input[0]()
      v1: float64 = reduce[add](v0)
    return v1
    ...
    """
    call, _ = _traced(fn, args)
    kind = (device or call.rows.device).partition(":")[0]
    if kind not in ("cpu", "cuda"):
        raise ValueError(f'device must be "cpu" or "cuda", not {device!r}')
    backend = backend_for("cpu" if kind == "cpu" else "cuda:0")
    launches = [*call.recipe.early, *(launch for launch, _ in call.recipe.launches)]
    return "\n".join(
        f"kernel {number}\n{launch.program.describe()}\n\n{backend.render_rows(launch.program)}"
        for number, launch in enumerate(launches, 1)
    )
