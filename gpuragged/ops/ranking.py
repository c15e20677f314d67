"""Equal runs in sorted rows, and numbers that stand in for strings and other sequences in a sort."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuragged.backend import Array
from gpuragged.composite import Composite, as_tensor
from gpuragged.dtypes import require_computable
from gpuragged.ops.items import pick_items, pick_numbered
from gpuragged.ops.levels import with_ragged_rank
from gpuragged.ops.lines import order_key, sort_lines
from gpuragged.ops.masking import cut_before
from gpuragged.ops.operands import refuse_traced
from gpuragged.partition import RowPartition, one_row, partition_from_lengths
from gpuragged.rows import lookup
from gpuragged.rows.apply import Indexed, Items, PerRow, apply, apply_flat
from gpuragged.rows.nodes import INT64
from gpuragged.rows.trace import Table
from gpuragged.rows.traced import Traced
from gpuragged.tensor import RaggedTensor, levels, nest
from gpuragged.text import Text

_BYTES_PER_WORD = 7
_MOST_RANKS = math.isqrt(2**63) - 1  # two fit in a word


def equal_runs(keys: Array, rows: RowPartition) -> tuple[RowPartition, RowPartition]:
    """For sorted rows: the rows cut into runs of equal keys, and those runs cut into items. One sync."""
    return cut_before(rows, *apply(_first_of_equals, rows, Items(keys)))


def _first_of_equals(row: Traced) -> tuple[Traced, Traced]:
    key, position = order_key(row), lookup.local_index(row)
    is_first = (position == position.like(0)) | (key != lookup.neighbour(key, position.like(-1), key))
    return is_first, is_first.sum(0)


def grouped(keys: Array) -> tuple[Array, RowPartition]:
    """The order that sorts 1-D keys, and its runs of equal ones."""
    sorted_keys, order = sort_lines(keys, rows := one_row(keys))
    return order, equal_runs(sorted_keys, rows)[1]


def _ranked(keys: Array) -> tuple[Array, Array]:
    """For each key how many distinct ones are less, and for each distinct one where it first occurs."""
    order, runs = grouped(keys)
    ranks = runs.backend.empty(order.shape, INT64)
    with runs.backend.active():
        ranks[order] = runs.value_rowids()
    return ranks, pick_items(order, runs.splits[:-1])


def item_keys(x: Any, name: str) -> Array:
    """A number for each item of `x`, that orders as the item does. Sequences order as words in a dictionary.

    Neighbouring symbols are joined into one, and ranked again, until each sequence has only one left.
    """
    if not isinstance(x, Composite) and x.ndim == 1:
        require_computable(x.dtype)
        return x
    if isinstance(x, Composite) and not isinstance(x, RaggedTensor | Text):
        raise TypeError(f"{name} must hold numbers or text, not a {type(x).__name__}")
    rows, (symbols,) = (x if isinstance(x, Composite) else with_ragged_rank(x, 1))._parts()
    assert rows is not None
    if isinstance(x, Text) and x.ndim == 1:
        symbols, rows = _joined(symbols, rows, _BYTES_PER_WORD, 256)
    else:
        symbols, rows = _paired(item_keys(symbols, name), rows)
    while rows.total > rows.count:
        symbols, rows = _paired(symbols, rows)
    return symbols


def _paired(symbols: Array, rows: RowPartition) -> tuple[Array, RowPartition]:
    ranks, distinct = _ranked(symbols)
    if len(distinct) > _MOST_RANKS:
        raise ValueError(f"cannot order sequences made of more than {_MOST_RANKS} distinct parts")
    return _joined(ranks, rows, 2, _MOST_RANKS)


def _joined(symbols: Array, rows: RowPartition, per_word: int, kinds: int) -> tuple[Array, RowPartition]:
    """Symbols in range(kinds) as the digits of words, at least one word for each row."""
    starts, stops = rows.splits[:-1], rows.splits[1:]
    words = partition_from_lengths(apply_flat(_count_words, Items(starts), Items(stops), per_word))
    return apply(_word, words, Indexed(symbols), PerRow(starts), PerRow(stops), per_word, kinds), words


def _count_words(start: Traced, stop: Traced, per_word: int) -> Traced:
    return np.maximum((stop - start + start.like(per_word - 1)) // start.like(per_word), start.like(1))


def _word(symbols: Table, start: Traced, stop: Traced, per_word: int, kinds: int) -> Traced:
    """The digit 0 stands for the row's end, which comes before any symbol."""
    first, word = start + lookup.local_index(start) * start.like(per_word), start.like(0)
    for step in range(per_word):
        place = first + start.like(step)
        digit = np.where(
            place < stop, lookup.load(symbols, place).astype(INT64) + start.like(1), start.like(0)
        )
        word = word * start.like(kinds + 1) + digit
    return word


def as_numbers(x: Any, operation: str) -> tuple[Any, Callable[[Any], Any]]:
    """`x` with any strings replaced by their ranks, and the function that takes such numbers back."""
    refuse_traced(operation, x)
    partitions, values = levels(x := as_tensor(x, name="x"))
    if not isinstance(values, Text):
        return x, lambda numbers: numbers
    strings = values.reshape(-1)
    ranks, distinct = _ranked(item_keys(strings, "x"))

    def as_strings(numbers: Any) -> Any:
        own, flat = levels(numbers)
        return nest(pick_numbered(strings, pick_numbered(distinct, flat)), own)

    return nest(ranks.reshape(values.shape), partitions), as_strings
