"""Checking that the fields of records agree, and making them share one set of partitions."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from gpuragged.composite import Composite
from gpuragged.dispatch import common_device
from gpuragged.ops.levels import is_dense, unnest
from gpuragged.ops.operands import as_operand
from gpuragged.partition import RowPartition
from gpuragged.tensor import MAX_RANK, levels


def share_rows(
    fields: Mapping[str, Any],
    sizes: Sequence[int | None],
    count: int | None,
    partitions: Sequence[RowPartition],
    device: str | None = None,
) -> tuple[dict[str, Any], int | None, Sequence[RowPartition], str]:
    """The parts of records of shape `sizes`, with each field's leading axes merged into the others'."""
    if not isinstance(fields, Mapping):
        raise TypeError(f"fields must be a dict, not {type(fields).__name__}")
    if len(sizes) > MAX_RANK:
        raise ValueError(f"records have at most {MAX_RANK} axes")
    device = device or common_device(*fields.values(), *partitions)
    flat = {name: as_field(value, device, name) for name, value in fields.items()}
    if not sizes:
        return flat, None, (), device
    if partitions:
        for outer, inner in itertools.pairwise(partitions):
            if outer.total != inner.count:
                raise ValueError(f"row_partitions do not nest: {outer.total} values over {inner.count} rows")
        if count not in (None, partitions[0].count):
            raise ValueError(f"nrows is {count}, but row_partitions have {partitions[0].count} rows")
        count = partitions[0].count
    source = "the records" if count is not None else f"field {next(iter(flat), None)!r}"
    for name, field in flat.items():
        if (rank := getattr(field, "ndim", 0)) < len(sizes):
            raise ValueError(f"field {name!r} has rank {rank}, too few axes for records of rank {len(sizes)}")
        if count not in (None, len(field)):
            raise ValueError(f"field {name!r} has {len(field)} rows, but there are {count} in {source}")
        count, (own, flat[name]) = len(field), unnest(field, len(sizes) - 1)
        partitions = [
            shared.merge(rows, f"on axis {axis}, {source} and field {name!r}")
            for axis, (shared, rows) in enumerate(zip(partitions or own, own, strict=True), 1)
        ]
    count, partitions = _fitted(sizes, count, list(partitions), device, source)
    return flat, count, partitions, device


def _fitted(
    sizes: Sequence[int | None], count: int | None, partitions: list[RowPartition], device: str, source: str
) -> tuple[int, list[RowPartition]]:
    """Checks the known sizes against what the fields gave, and takes the rest from them."""
    if (count := sizes[0] if count is None else count) is None:
        raise ValueError("records without fields need nrows")
    if sizes[0] not in (None, count):
        raise ValueError(f"shape has {sizes[0]} rows, but there are {count} in {source}")
    for level, size in enumerate(sizes[1:]):
        if size is None:
            if level == len(partitions):
                raise ValueError("ragged records without fields need row_partitions")
            continue
        above = partitions[level - 1].total if level else count
        uniform = RowPartition.from_uniform_row_length(size, nrows=above, device=device)
        if level == len(partitions):
            partitions.append(uniform)
        else:
            name = f"on axis {level + 1}, {source} and shape"
            partitions[level] = partitions[level].merge(uniform.with_dtype(partitions[level].dtype), name)
    return count, partitions


def as_field(value: Any, device: str, name: str) -> Any:
    """A tensor, or one string as it is."""
    if not isinstance(name, str):
        raise TypeError(f"a field's name must be a string, not {name!r}")
    if type(value) is str:
        return value
    try:
        return as_operand(value, device, "the value")
    except (TypeError, ValueError) as error:
        raise type(error)(f"in field {name!r}, {error}") from None


def form_of(field: Any) -> str:
    """What two flat fields must share to be joined."""
    partitions, values = levels(field)
    kind = type(values).__name__ if isinstance(values, Composite) else "numbers"
    if is_dense(values) and values.ndim > 1:
        kind += f" of shape {tuple(values.shape[1:])}"
    return f"{kind} under {len(partitions)} ragged axes" if partitions else kind
