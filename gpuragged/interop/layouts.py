"""Rows as peers lay them out, checked and made ours."""

from __future__ import annotations

from typing import Any

from gpuragged.arrays import as_indices
from gpuragged.backend import Array, Runs
from gpuragged.dispatch import backend_of, common_device, read_back, transfer
from gpuragged.dtypes import INT32
from gpuragged.ops.items import move_items, window
from gpuragged.partition import RowPartition, partition_from_lengths
from gpuragged.rows.nodes import INT64
from gpuragged.structured import StructuredTensor
from gpuragged.tensor import RaggedTensor


def _beside(values: Any, indices: Array, name: str) -> Array:
    return as_indices(transfer(indices, common_device(values)), None, name)


def rows_at_offsets(values: Any, offsets: Array) -> tuple[Any, RowPartition]:
    """The values that the rows hold, and the rows. Unlike splits, offsets may skip values at either end."""
    dtype = INT32 if offsets.dtype == INT32 else INT64
    offsets = _beside(values, offsets, "offsets")
    first = read_back(offsets[0])
    with backend_of(offsets).active():
        rows = RowPartition.from_row_splits(offsets - first if first else offsets, dtype=dtype)
    if first < 0 or first + rows.total > len(values):
        raise ValueError(f"the offsets run from {first} to {first + rows.total}, over {len(values)} values")
    return window(values, first, first + rows.total), rows


def rows_at_starts(values: Any, starts: Array, lengths: Array) -> tuple[Any, RowPartition]:
    """As `rows_at_offsets`, for rows that may have gaps between them, which takes a copy."""
    starts, lengths = _beside(values, starts, "starts"), _beside(values, lengths, "lengths")
    rows = partition_from_lengths(lengths)
    with rows.backend.active():
        starts = starts * (lengths > 0)  # an empty row may start anywhere
        if (outside := (starts < 0) | (starts > len(values) - lengths)).any():
            raise ValueError(f"row {int(outside.argmax())} reaches outside the {len(values)} values")
    return move_items([Runs(values, starts)], rows), rows


def under(values: Any, rows: RowPartition) -> Any:
    """A ragged tensor, or records with one more axis."""
    if isinstance(values, StructuredTensor):
        return values.partition_outer_dimension(rows)
    return RaggedTensor(values, rows)
