"""Cutting strings into tokens: find the separators, plan each token's run of bytes, and move the runs."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuragged.arrays import as_int
from gpuragged.backend import Array, Runs
from gpuragged.dispatch import transfer
from gpuragged.ops.items import move_items
from gpuragged.ops.levels import with_ragged_rank
from gpuragged.partition import RowPartition, partition_from_lengths, uniform_partition
from gpuragged.rows.apply import Indexed, Items, PerRow, apply
from gpuragged.rows.lookup import load, local_index
from gpuragged.rows.nodes import BOOL, INDEX, ROW_NUMBER
from gpuragged.rows.trace import Table
from gpuragged.rows.traced import Traced
from gpuragged.rows.ufuncs import where
from gpuragged.strings.common import is_blank, text_levels
from gpuragged.tensor import RaggedTensor, levels, nest
from gpuragged.text import Text, as_text, text_of


class Tokens(NamedTuple):
    """Runs of bytes, with one row of them for each string."""

    rows: RowPartition
    starts: Array
    lengths: Array

    def where(self, flags: Array) -> Tokens:
        rows = partition_from_lengths(apply(_count, self.rows, Items(flags)))
        return Tokens(rows, *rows.backend.compact(flags, [self.starts, self.lengths], rows.total))


def split(input: Any, sep: Any = None, maxsplit: int = -1, name: Any = None, skip_empty: bool = False) -> Any:
    """Each string's tokens, along a new ragged axis.

    Every `sep` cuts, so "a||b" and "" have an empty token, unless `skip_empty` drops those. Without a `sep`,
    runs of ASCII whitespace cut and no token is empty. `maxsplit`, unless negative, limits a string's cuts.

    >>> gr.strings.split(["3|17|42", "5"], "|")
    <RaggedTensor [['3', '17', '42'], ['5']] StringDType()>
    >>> gr.strings.split([" to  be ", ""])
    <RaggedTensor [['to', 'be'], []] StringDType()>
    """
    if not isinstance(sep, str | bytes | None):
        raise TypeError(f"sep must be a string, not {type(sep).__name__}")
    separator = as_text(sep or "", name="sep").utf8
    maxsplit = as_int(maxsplit, "maxsplit")
    partitions, text = text_levels(input)
    tokens = _tokens(text, separator)
    backend = text.partition.backend
    if skip_empty or not len(separator):
        with backend.active():
            tokens = tokens.where(tokens.lengths != 0)
    if 0 <= maxsplit < tokens.rows.longest:
        ends = PerRow(text.partition.splits[1:])
        lengths, kept = apply(
            _limited, tokens.rows, Items(tokens.starts), Items(tokens.lengths), ends, maxsplit
        )
        tokens = tokens._replace(lengths=lengths).where(kept)
    target = partition_from_lengths(tokens.lengths)
    words = text_of(move_items([Runs(text.utf8, tokens.starts)], target), target)
    if text.ndim == 0:
        return words
    outer, _ = levels(with_ragged_rank(nest(text, partitions), len(partitions) + text.ndim - 1))
    return nest(RaggedTensor(words, tokens.rows.with_dtype(outer[-1].dtype) if outer else tokens.rows), outer)


def _count(flags: Traced) -> Traced:
    return flags.sum()


def _tokens(text: Text, separator: np.ndarray) -> Tokens:
    """What lies before, between and after the separators. An empty `separator` means any blank."""
    strings, backend, size = text.partition, text.partition.backend, max(len(separator), 1)
    flags, counts = apply(
        _candidates, strings, Items(text.utf8), separator[0] if len(separator) else None, size
    )
    rows = partition_from_lengths(counts)
    (places,) = backend.compact(flags, [None], rows.total - rows.count)
    if size > 1:
        rows, places = _confirmed(text, separator, rows, places)
    bounds = PerRow(strings.splits[:-1]), PerRow(strings.splits[1:])
    return Tokens(rows, *apply(_between, rows, *bounds, Indexed(places), size))


def _candidates(string: Traced, first: np.uint8 | None, size: int) -> tuple[Traced, Traced]:
    """Where a separator may start, and the number of tokens if one does at each such place."""
    flags = is_blank(string) if first is None else string == first
    if size > 1:
        flags = flags & (string.length - local_index(string) >= size)
    return flags, flags.sum() + string.length.like(1)


def _confirmed(
    text: Text, separator: np.ndarray, rows: RowPartition, places: Array
) -> tuple[RowPartition, Array]:
    """Keeps the candidates where the whole separator is, taking the leftmost of those that overlap."""
    backend, size = rows.backend, len(separator)
    tables = Indexed(text.utf8), Indexed(transfer(separator, text.device))
    flags = apply(_matches, uniform_partition(backend, len(places), size), PerRow(places), *tables)
    (places,) = backend.compact(flags, [places])
    pattern = separator.tobytes()
    if any(pattern.startswith(pattern[-overlap:]) for overlap in range(1, size)):
        (places,) = backend.compact(_leftmost(places, size, backend), [places])
    with backend.active():
        counts = backend.xp.diff(backend.xp.searchsorted(places, text.partition.splits)) + 1
    return partition_from_lengths(counts), places


def _matches(place: Traced, utf8: Table, separator: Table) -> Traced:
    offset = local_index(place)
    return (load(utf8, place + offset) == load(separator, offset)).all()


def _leftmost(places: Array, size: int, backend: Any) -> Array:
    """Flags the matches that a scan from the left would take, such as two of the four "::" in ":::::".

    A match that overlaps no earlier one is taken. From there the scan hops to the next match that is clear
    of it, and each round doubles the hops, so a run of n overlapping matches takes log(n) rounds.
    """
    xp, end = backend.xp, len(places)
    with backend.active():
        taken = xp.ones(end + 1, BOOL)
        taken[1:end] = places[1:] - places[:-1] >= size
        hops = xp.append(xp.searchsorted(places, places + size), xp.full(1, end))
        hops = xp.where(taken.take(hops), end, hops)
        while (hops != end).any():
            taken[xp.where(taken, hops, end)] = True
            hops = hops.take(hops)
    return taken[:end]


def _between(begin: Traced, end: Traced, places: Table, size: int) -> tuple[Traced, Traced]:
    """A string has one token more than it has separators, so token t of string s ends at separator t - s."""
    position, one = local_index(begin), begin.like(1)
    separator = begin.plain(INDEX) - begin.plain(ROW_NUMBER)
    start = where(position < one, begin, load(places, separator - one) + size)
    stop = where(position == begin.length - one, end, load(places, separator))
    return start, stop - start


def _limited(start: Traced, length: Traced, end: Traced, maxsplit: int) -> tuple[Traced, Traced]:
    """The token after the last cut runs to the string's end, and the later ones go."""
    position = local_index(start)
    return where(position == maxsplit, end - start, length), position <= maxsplit
