"""Packing rows into bins of one length, as language models train on."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import optree

from gpuragged.arrays import as_int, one_of
from gpuragged.backend import Array, Runs
from gpuragged.composite import Composite, as_tensor
from gpuragged.dispatch import common_device, transfer
from gpuragged.dtypes import INT32
from gpuragged.ops.items import move_items
from gpuragged.ops.levels import shared_levels
from gpuragged.ops.operands import as_operand
from gpuragged.ops.padding import fill_item
from gpuragged.ops.sequences import first_longer
from gpuragged.partition import RowPartition, partition_from_lengths
from gpuragged.rows.apply import PerRow, apply
from gpuragged.rows.lookup import local_index
from gpuragged.rows.traced import Traced
from gpuragged.rows.ufuncs import where
from gpuragged.tensor import RaggedTensor

_MAX_TOKENS = 2**31 - 1  # cu_seqlens is int32


class _Pieces(NamedTuple):
    """The stretches that rows are cut into, on the host, in the order of the rows."""

    rows: np.ndarray
    starts: np.ndarray  # among the flat values
    sizes: np.ndarray


@dataclass(frozen=True)
class Packed:
    """What `pack` returns. A segment is one row, or one piece of a row, within one bin."""

    values: Any  # [bins, length, ...], or the nest of them that was packed
    segment_ids: Array  # int32 [bins, length]: counting from 1 in each bin, and 0 on padding
    positions: Array  # int32 [bins, length]: counting from 0 in each segment, and 0 on padding
    cu_seqlens: Array  # int32 [segments + 1]: where segments begin among the tokens that are not padding
    max_seqlen: int
    source_rows: Array  # int64 [segments]
    _rows: RowPartition = field(repr=False)  # what unpacking gives
    _pieces: RowPartition = field(repr=False)
    _places: Array = field(repr=False)  # where each piece is in the bins

    @property
    def fill_rate(self) -> float:
        """The share of places that hold a token."""
        return self._rows.total / self.segment_ids.size if self._rows.total else 1.0

    def unpack(self, values: Any = None) -> Any:
        """See `gr.unpack`."""
        return unpack(self, values)


def pack(x: Any, length: int, strategy: str = "best_fit", overflow: str = "error", value: Any = 0) -> Packed:
    """Packs the rows of `x`, or of a tuple or dict of tensors with the same rows, into bins of `length`.

    "best_fit" keeps rows whole, and places the longest first, each in the fullest bin that has room. "concat"
    keeps the rows' order, and cuts one wherever a bin ends. A row longer than `length` is an error, unless
    `overflow` is "split" or "truncate". `value` pads, and may be a nest like `x`.

    >>> packed = gr.pack(gr.constant([[1, 2], [3, 4, 5], [6]]), 4)
    >>> packed.values, packed.segment_ids
    (array([[3, 4, 5, 6],
           [1, 2, 0, 0]]), array([[1, 1, 1, 2],
           [1, 1, 0, 0]], dtype=int32))
    """
    one_of(strategy, ("best_fit", "concat"), "strategy")
    one_of(overflow, ("error", "split", "truncate"), "overflow")
    length = as_int(length, "length", 1)
    leaves, structure = optree.tree_flatten(x, is_leaf=_is_listed)
    rows, sources = _shared_rows(leaves)
    is_nest = isinstance(value, dict | tuple)
    values = structure.flatten_up_to(value) if is_nest else [value] * len(sources)
    fills = [fill_item(own, source, "value") for own, source in zip(values, sources, strict=True)]
    if rows.longest > length and overflow == "error":
        raise ValueError(
            f"{first_longer(rows, length)}, more than the length of {length}: "
            'pass overflow="split" or "truncate"'
        )
    splits = transfer(rows.splits, "cpu")
    lengths = np.diff(splits) if overflow != "truncate" else np.minimum(np.diff(splits), length)
    if max(int(lengths.sum()), length) > _MAX_TOKENS:
        raise ValueError(f"one call packs up to {_MAX_TOKENS} tokens, which int32 cu_seqlens can count")
    pieces, places = _plan(splits[:-1], lengths, length, strategy)

    def there(array: np.ndarray) -> Array:
        return transfer(array, rows.device)

    order = np.argsort(places) if strategy == "best_fit" else slice(None)
    source_rows, starts, sizes, begins = (array[order] for array in (*pieces, places))
    bins = -(-int(begins[-1] + 1) // length) if len(begins) else 0
    # A bin's last segment takes the padding along, so that the segments cover the bins.
    segments = partition_from_lengths(np.diff(begins, append=bins * length)).to(rows.device)
    numbers = np.arange(len(begins))
    ids = numbers - np.maximum.accumulate(np.where(begins % length == 0, numbers, 0)) + 1
    runs = there(starts), there(starts + sizes)
    moved = [
        move_items([Runs(source, *runs)], segments, fill) for source, fill in zip(sources, fills, strict=True)
    ]
    labels = apply(_labels, segments, PerRow(there(ids)), PerRow(there(sizes)))
    *moved, segment_ids, positions = (a.reshape(bins, length, *a.shape[1:]) for a in (*moved, *labels))
    return Packed(
        structure.unflatten(moved),
        segment_ids,
        positions,
        there(np.cumulative_sum(sizes, dtype=INT32, include_initial=True)),
        int(sizes.max(initial=0)),
        there(source_rows),
        rows
        if rows.longest <= length or overflow == "split"
        else partition_from_lengths(lengths).to(rows.device),
        partition_from_lengths(pieces.sizes).to(rows.device),
        there(places),
    )


def _is_listed(value: Any) -> bool:
    """A list of rows is one tensor, and a list of tensors a nest."""
    return isinstance(value, list) and not any(isinstance(item, Composite) for item in value[:1])


def _shared_rows(leaves: list[Any]) -> tuple[RowPartition, list[Array]]:
    device = common_device(*leaves)
    tensors = [as_operand(leaf, device, "x") for leaf in leaves]
    if not tensors or any(tensor.ndim < 2 for tensor in tensors):
        raise ValueError("x must be a tensor with rows, or a tuple or dict of them")
    (rows,), sources = shared_levels(tensors, 1, "the tensors in x")
    if any(isinstance(source, Composite) for source in sources):
        raise TypeError("gr.pack takes rows of numbers: one ragged axis, and a dict in place of a record")
    return rows, sources


def _plan(starts: np.ndarray, lengths: np.ndarray, length: int, strategy: str) -> tuple[_Pieces, np.ndarray]:
    """The pieces, and where each begins in the bins laid end to end."""
    if strategy == "concat":
        pieces = _cut(starts, lengths, (np.cumsum(lengths) - lengths) % length, length)
        return pieces, np.cumsum(pieces.sizes) - pieces.sizes
    from gpuragged.kernels_cpu.best_fit import best_fit_decreasing

    pieces = _cut(starts, lengths, np.zeros_like(lengths), length)
    return pieces, best_fit_decreasing(pieces.sizes, length)


def _cut(starts: np.ndarray, lengths: np.ndarray, leads: np.ndarray, length: int) -> _Pieces:
    """Cuts each row wherever a bin would end, were it to begin `leads` places into one."""
    counts = np.where(lengths > 0, (leads + lengths - 1) // length + 1, 0)
    rows = np.repeat(np.arange(len(lengths)), counts)
    edges = (np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]) * length - leads[rows]
    offsets = np.maximum(edges, 0)
    return _Pieces(rows, starts[rows] + offsets, np.minimum(edges + length, lengths[rows]) - offsets)


def _labels(number: Traced, size: Traced) -> tuple[Traced, Traced]:
    position, zero = local_index(number), number.like(0)
    is_token = position < size
    return where(is_token, number, zero).astype(INT32), where(is_token, position, zero).astype(INT32)


def unpack(packed: Packed, values: Any = None) -> Any:
    """The rows that were packed, in their first order.

    `values`, such as a model's output, stands in for `packed.values`: arrays [bins, length, ...], or a nest.

    >>> packed = gr.pack(gr.constant([[1, 2], [], [3, 4, 5]]), 3)
    >>> gr.unpack(packed, packed.values * 10)
    <RaggedTensor [[10, 20], [], [30, 40, 50]] int64>
    """

    def rows_of(bins: Any) -> RaggedTensor:
        bins = as_tensor(bins, packed._rows.device, "values")
        if bins.shape[:2] != packed.segment_ids.shape:
            raise ValueError(f"values must begin with the axes {packed.segment_ids.shape}, not {bins.shape}")
        flat = bins.reshape((packed.segment_ids.size, *bins.shape[2:]))
        return RaggedTensor(move_items([Runs(flat, packed._places)], packed._pieces), packed._rows)

    return optree.tree_map(rows_of, packed.values if values is None else values)
