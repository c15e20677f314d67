"""Preparing sequences for a model: padding, its mask, and cutting rows into shorter ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuragged.arrays import as_array, as_indices, as_int, one_of
from gpuragged.backend import Array
from gpuragged.composite import as_tensor, is_records
from gpuragged.dispatch import backend_of, common_device
from gpuragged.dtypes import as_dtype
from gpuragged.ops.levels import peel, ragged_rank_of, renest, shared_levels, unnest
from gpuragged.ops.masking import cut_before
from gpuragged.ops.operands import as_operand
from gpuragged.ops.padding import fill_item, pad_rows, with_fill
from gpuragged.ops.slicing import slice_axis
from gpuragged.partition import RowPartition, one_row, uniform_partition
from gpuragged.rows.apply import Items, PerRow, apply, apply_flat, reduce_flat
from gpuragged.rows.lookup import local_index
from gpuragged.rows.nodes import BOOL
from gpuragged.rows.traced import Traced
from gpuragged.tensor import RaggedTensor, levels, nest

_SIDES = ("left", "right")


def first_longer(rows: RowPartition, limit: int) -> str:
    """Names the first row with more than `limit` items, for an error."""
    with rows.backend.active():
        row = int((rows.lengths > limit).argmax())
        return f"row {row} has {int(rows.lengths[row])} items"


def _rounded_up(width: int, multiple_of: Any) -> int:
    step = as_int(multiple_of, "multiple_of", 1)
    return -(-width // step) * step


def pad(
    x: Any,
    width: int | None = None,
    value: Any = 0,
    side: str = "right",
    truncate: str | None = None,
    multiple_of: int = 1,
) -> Any:
    """The rows, padded with `value` on one `side` to `width`, which is the longest row's by default.

    A longer row is an error, unless `truncate` names the end to cut: "left" or "right". The result's width is
    then rounded up to a `multiple_of`. With several ragged axes, the innermost is padded.

    >>> gr.pad(gr.constant([[1, 2, 3], [4]]), 2, side="left", truncate="left")
    array([[2, 3],
           [0, 4]])
    """
    one_of(side, _SIDES, "side")
    one_of(truncate, (None, *_SIDES), "truncate")
    x = as_operand(x, common_device(x, value), "x")
    if x.ndim < 2:
        raise ValueError(f"x must have rows to pad, not shape {x.shape}")
    (*outer, rows), values = unnest(x, ragged_rank_of(x) or 1)
    if is_records(values):
        raise TypeError("gr.pad takes one field of a record at a time")
    width = rows.longest if width is None else as_int(width, "width", 0)
    padded_width = _rounded_up(width, multiple_of)
    if rows.longest > width:
        if truncate is None:
            raise ValueError(
                f"{first_longer(rows, width)}, more than the width of {width}: "
                'pass truncate="left" or "right"'
            )
        if truncate == "left" or padded_width > width:  # the mover cuts only at the padded row's end
            kept = slice(-width, None) if truncate == "left" and width else slice(width)
            (rows,), values = levels(slice_axis(RaggedTensor(values, rows), 1, kept))

    def padded(values: Array, value: Any) -> Array:
        return pad_rows(values, rows, padded_width, fill_item(value, values, "value"), side == "left")

    return nest(with_fill(padded, values, value, "value"), outer)


def _covered(length: Traced, left: bool, dtype: np.dtype) -> Traced:
    position = local_index(length)
    return (position >= length.length - length if left else position < length).astype(dtype)


def _largest(lengths: Traced) -> Traced:
    return lengths.max(initial=lengths.like(0))


def sequence_mask(
    lengths: Any,
    maxlen: int | None = None,
    dtype: Any = BOOL,
    name: Any = None,
    side: str = "right",
    multiple_of: int = 1,
) -> Any:
    """Which places of a padded batch hold items. Give the rows' lengths, or the ragged tensor itself.

    `maxlen`, `side` and `multiple_of` are `pad`'s `width`, `side` and `multiple_of`.

    >>> gr.sequence_mask(gr.constant([[7, 8], [9]]))
    array([[ True,  True],
           [ True, False]])
    """
    one_of(side, _SIDES, "side")
    partitions, values = peel(as_tensor(lengths, name="lengths"))
    lengths = partitions[-1].lengths if partitions else as_indices(values, None, "lengths")
    backend, flat = backend_of(lengths), lengths.reshape(-1)
    if maxlen is None:
        maxlen = partitions[-1].longest if partitions else reduce_flat(_largest, Items(flat))
    limit = as_int(maxlen, "maxlen", 0)
    width = _rounded_up(limit, multiple_of)
    if width > limit:
        flat = apply_flat(np.minimum, Items(flat), limit)
    rows = uniform_partition(backend, len(flat), width)
    mask = apply(_covered, rows, PerRow(flat), side == "left", as_dtype(dtype))
    return nest(mask.reshape((*lengths.shape, width)), partitions[:-1])


def _openings(starts: Traced) -> tuple[Traced, Traced]:
    opens = starts | (local_index(starts) == starts.length.like(0))
    return opens, opens.sum()


def split_rows(x: Any, starts: Any) -> Any:
    """Cuts each row before every item where the bool mask `starts` is set, which adds a ragged level.

    No piece is empty, and the values are not copied.

    >>> times = gr.constant([[1, 2, 60, 61], [], [5]])
    >>> gr.split_rows(times, gr.diff(times) > 30)
    <RaggedTensor [[[1, 2], [60, 61]], [], [[5]]] int64>
    """
    device = common_device(x, starts)
    x, starts = as_operand(x, device, "x"), as_operand(starts, device, "starts")
    if not 0 < starts.ndim <= x.ndim:
        raise ValueError(f"starts, of shape {starts.shape}, must match the leading axes of x")
    partitions, (values, flags) = shared_levels([x, starts], starts.ndim - 1, "x and starts")
    if flags.dtype != BOOL and flags.size:
        raise TypeError(f"starts must be a bool mask, not {flags.dtype}")
    rows = partitions[-1] if partitions else one_row(flags)
    outer, pieces = cut_before(rows, *apply(_openings, rows, Items(as_array(flags, dtype=BOOL))))
    return renest(values, (*partitions[:-1], outer, pieces) if partitions else (pieces,))
