"""Sorting rows that fit in the cache.

Each item becomes one 32-bit word: the leading bits of its key, counted from the least key nearby, above its
position. Sorting the words is stable, and serves every dtype and direction. The few whose prefixes tie are
sorted again by their whole keys, and the values are then fetched by position, so they keep their bits.

Short neighbouring rows are sorted as one batch, with the row's number above the prefix, so no lane is idle.
"""

from __future__ import annotations

from numba import int64, uint32

from gpuragged.kernels_cpu.kernel import Elements, Kernel, Longs, first_above, inline
from gpuragged.kernels_cpu.lanes import load, number, single, span16, store
from gpuragged.kernels_cpu.memory import advance, atomic_add, call_kernel, memcpy
from gpuragged.kernels_cpu.sort_keys import (
    append,
    at_most,
    bit_length,
    come_before,
    difference,
    fetch,
    field,
    filled,
    key_of,
    key_range,
    keys_of,
    minimum,
    offset_by,
    on_stack,
    placed_above,
    prefixes_of,
    squeezed,
    subtract,
    ties,
    words_of,
)
from gpuragged.kernels_cpu.sort_network import GROUP, LANES, address_of, padded

BLOCK = 4096  # the longest row: more would leave the prefixes too few bits
TASK_WORK, ROW_WORK = 1 << 15, 4
WANTS_KEYS, WANTS_INDICES, HAS_POSITIONS = 1, 2, 4

_BATCH = GROUP * LANES  # items
_WORDS, _MARKS = BLOCK + LANES, _BATCH + LANES
_PAD = 0xFFFFFFFF
_INSERTION = 24  # the most tied items that are sorted by insertion
_DENSE_BINADES = 10  # below the largest float: those that keep all their keys' spacing
# An item of a batch has a mark of three bytes: its row's start, the end of the wanted part, and its number.
_START, _CUT, _NUMBER, _BYTE = 0, 8, 16, 0xFF


@inline
def _take_batch(
    marks: Elements,
    row: int,
    last: int,
    starts: Longs,
    stops: Longs,
    origins: Longs,
    places: Longs,
    ends: Longs,
) -> tuple[int, int]:
    """Marks as many neighbours as fit. Returns the row after them, and how many of them have items."""
    start, place, whole = starts[row], places[row], span16(LANES, LANES)
    size = wanted = rows = 0
    while row < last and stops[row] - start <= _BATCH:
        if (starts[row] ^ start + size) | (origins[row] ^ start + size) | (places[row] ^ place + wanted):
            break
        after, kept = stops[row] - start, ends[row] - place
        mark = filled(size << _START | (size + kept - wanted) << _CUT | rows << _NUMBER, whole)
        store(marks, size, whole, mark)
        at = size + LANES
        while at < after:
            store(marks, at, whole, mark)
            at += LANES
        row, size, wanted, rows = row + 1, after, kept, rows + (after > size)
    return row, rows


@inline
def _make_words(
    words: Elements, marks: Elements, rows: int, source: Elements, size: int, flip: int, infinity: int
) -> bool:
    """Returns whether different keys may have the same prefix."""
    low, high = key_range(source, 0, size, flip, infinity)
    bits, whole = bit_length(size - 1), span16(LANES, LANES)
    prefix_bits = 32 - bits - bit_length(max(rows - 1, 0))
    is_rough, floor, squeeze = bit_length(difference(high, low)) > prefix_bits, 0, 0
    if is_rough and infinity:
        # Most keys between floats of two signs, or from zero on, are those of tiny numbers, which are rare.
        binade = infinity & -infinity
        floor = max(max(high, -low) - _DENSE_BINADES * binade, 0)
        squeeze = bit_length(infinity) - bit_length(8 * binade)  # into the room of 16 binades at most
        low = number(squeezed(single(int64, low), floor, squeeze))
        high = number(squeezed(single(int64, high), floor, squeeze))
    shift = max(bit_length(difference(high, low)) - prefix_bits, 0)
    for at in range(0, padded(size), LANES):
        span = span16(max(size - at, 0), size - at)
        keys = keys_of(load(source, at, span), flip, infinity)
        prefixes = prefixes_of(squeezed(keys, floor, squeeze) if floor else keys, low, shift)
        if rows > 1:
            prefixes = placed_above(prefixes, field(load(marks, at, span), _NUMBER, _BYTE), prefix_bits)
        store(words, at, whole, words_of(prefixes, bits, at, span))
    return is_rough


@inline
def _keep_candidates(words: Elements, count: int, wanted: int, tied: int, network: int) -> int:
    """Moves a few words that include the `wanted` least to the front, pads them, and returns their number.

    Of the least words of some interleaved groups, the `wanted`-th least is a bound that so many words meet.
    """
    minima, groups, whole = on_stack(uint32, BLOCK), padded(wanted + (wanted >> 1)), span16(LANES, LANES)
    for group in range(0, groups, LANES):
        least = load(words, group, whole)
        for at in range(group + groups, count, groups):
            least = minimum(least, load(words, at, whole))
        store(minima, group, whole, least)
    call_kernel(network, address_of(minima), groups)
    bound, kept = minima[wanted - 1] | tied, 0
    for at in range(0, count, LANES):
        some = load(words, at, whole)
        kept = number(append(at_most(some, bound), some, words, kept))
    kept = min(kept, count)
    for at in range(kept, padded(kept), LANES):
        store(words, at, whole, filled(_PAD, whole))
    return kept


@inline
def _untie(run: Elements, most: int, mask: int, row: Elements, flip: int, infinity: int, network: int) -> int:
    """Sorts the words that have the first one's prefix by their whole keys, and returns their number."""
    keys, tied = on_stack(int64, BLOCK), run[0] | mask
    size, low, high = 0, 2**63 - 1, -(2**63)
    while size < most and run[size] | mask == tied:
        key = keys[run[size] & mask] = key_of(row[run[size] & mask], flip, infinity)
        size, low, high = size + 1, min(low, key), max(high, key)
    if size <= _INSERTION and low < high:
        for item in range(1, size):
            word, to = run[item], item
            while to > 0 and keys[run[to - 1] & mask] > keys[word & mask]:
                run[to] = run[to - 1]
                to -= 1
            run[to] = word
        return size
    # A stable pass for each digit, from the lowest: at most three, and none for equal keys.
    digits, bits, shift = on_stack(uint32, BLOCK), bit_length(size - 1), 0
    while shift < bit_length(difference(high, low)):
        for at in range(size & -LANES, padded(size), LANES):
            store(digits, at, span16(LANES, LANES), filled(_PAD, span16(LANES, LANES)))
        for item in range(size):
            digits[item] = difference(fetch(keys, run[item] & mask), low) >> shift << bits | item
        call_kernel(network, address_of(digits), padded(size))
        for item in range(size):
            digits[item] = fetch(run, digits[item] & ((1 << bits) - 1))
        memcpy(run, digits, size)
        shift += 32 - bits
    return size


@inline
def _cut_rows(words: Elements, marks: Elements, size: int) -> None:
    """Moves the wanted words of a sorted batch, and their marks, to the front."""
    kept = 0
    for at in range(0, size, LANES):
        span = span16(size - at, LANES)
        mark = load(marks, at, span)
        is_kept = come_before(at, field(mark, _CUT, _BYTE), span)
        append(is_kept, mark, marks, kept)
        kept = number(append(is_kept, load(words, at, span), words, kept))


@inline
def _fetch_all(target: Elements, source: Elements, words: Elements, mask: int, count: int) -> None:
    for item in range(count):
        target[item] = fetch(source, words[item] & mask)


@Kernel
def sort_blocks(
    task: int, values: Elements, positions: Longs, flip: int, infinity: int,
    count: int, starts: Longs, stops: Longs, origins: Longs, places: Longs, ends: Longs,
    keys: Elements, indices: Longs, mode: int, too_long: Longs, network: int,
) -> None:  # fmt: skip
    """Writes the first of sorted values[starts[i]:stops[i]] from places[i] to ends[i]. `starts` ascend.

    An item's index is in `positions`, or else counts from origins[i]. A row longer than BLOCK is only added
    to `too_long`, which begins with its own size.
    """
    words, marks = on_stack(uint32, _WORDS), on_stack(uint32, _MARKS)
    row = first_above(starts, count, task * TASK_WORK - 1, ROW_WORK)
    last = first_above(starts, count, (task + 1) * TASK_WORK - 1, ROW_WORK)
    while row < last:
        first, start, place = row, starts[row], places[row]
        row, rows = _take_batch(marks, row, last, starts, stops, origins, places, ends)
        row = max(row, first + 1)
        size, wanted = stops[row - 1] - start, ends[row - 1] - place
        if size > BLOCK:
            too_long[1 + atomic_add(too_long, 0, 1)] = first
        if size > BLOCK or not wanted:
            continue

        source, is_batch, mask = advance(values, start), rows > 1, (1 << bit_length(size - 1)) - 1
        is_rough = _make_words(words, marks, rows, source, size, flip, infinity)
        if size > 2 * LANES and 4 * wanted <= size and not is_batch:
            size = _keep_candidates(words, size, wanted, mask if is_rough else 0, network)

        call_kernel(network, address_of(words), padded(size))

        at = 0
        while is_rough and at < size - 1:
            span = span16(size - 1 - at, LANES)
            tied = number(ties(load(words, at, span), load(words, at + 1, span), mask, span))
            if tied:
                at += bit_length(tied & -tied) - 1
                at += _untie(advance(words, at), size - at, mask, source, flip, infinity, network)
            else:
                at += LANES
        if is_batch and wanted < size:
            _cut_rows(words, marks, size)

        if mode & WANTS_KEYS:
            _fetch_all(advance(keys, place), source, words, mask, wanted)
        if mode & HAS_POSITIONS:
            _fetch_all(advance(indices, place), advance(positions, start), words, mask, wanted)
        elif mode & WANTS_INDICES:
            for at in range(0, wanted, LANES):
                span = span16(wanted - at, wanted - at)
                order = field(load(words, at, span), 0, mask)
                if is_batch:
                    order = subtract(order, field(load(marks, at, span), _START, _BYTE))
                store(indices, place + at, span, offset_by(order, start - origins[first]))
