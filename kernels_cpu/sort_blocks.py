"""Sorting rows that fit in the cache.

Each item becomes one 32-bit word: the leading bits of its key, counted from the least key nearby, above its
position. Sorting the words is stable, and serves every dtype and direction. The values are then fetched by
position, so they keep their bits. The few whose prefixes tied, and that came out of order, are sorted again.
"""

from __future__ import annotations

from numba import int64, uint32, uint64

from gpuragged.kernels_cpu.kernel import Elements, Kernel, Longs, first_above, inline
from gpuragged.kernels_cpu.lanes import load, number, span16, store
from gpuragged.kernels_cpu.memory import advance, atomic_add, call_kernel
from gpuragged.kernels_cpu.sort_keys import (
    address_of,
    append_up_to,
    bit_length,
    descents,
    difference,
    filled_like,
    key_of,
    key_range,
    keys_of,
    minimum,
    offset_by,
    on_stack,
    pick,
    positions_of,
    prefixes_of,
    words_of,
)
from gpuragged.kernels_cpu.sort_network import LANES, padded

BLOCK = 4096  # the longest row: more would leave the prefixes too few bits
TASK_WORK, ROW_WORK = 1 << 15, 4
WANTS_KEYS, WANTS_INDICES, HAS_POSITIONS = 1, 2, 4

_BATCH_ROWS, _BATCH_ITEMS = 64, 1024  # neighbouring rows go through each phase together
_WORDS, _BOUNDS = BLOCK + LANES, _BATCH_ROWS + 1
_PAD = 0xFFFFFFFF
_INSERTION = 24  # the most tied items that are sorted by insertion


@inline
def _sort_words(words: Elements, size: int, network: int) -> None:
    bounds = on_stack(int64, 2)
    bounds[0], bounds[1] = address_of(words), address_of(advance(words, size))
    call_kernel(network, address_of(bounds), 1)


@inline
def _keep_candidates(words: Elements, count: int, wanted: int, ties: int, network: int) -> int:
    """Moves a few words that include the `wanted` least to the front, pads them, and returns their number.

    Of the least words of some interleaved groups, the `wanted`-th least is a bound that so many words meet.
    """
    minima, groups, whole = on_stack(uint32, BLOCK), padded(wanted + (wanted >> 1)), span16(LANES, LANES)
    for group in range(0, groups, LANES):
        least = load(words, group, whole)
        for at in range(group + groups, count, groups):
            least = minimum(least, load(words, at, whole))
        store(minima, group, whole, least)
    _sort_words(minima, groups, network)
    bound, kept = minima[wanted - 1] | ties, 0
    for at in range(0, count, LANES):
        kept = number(append_up_to(load(words, at, whole), bound, words, kept))
    kept = min(kept, count)
    for at in range(kept, padded(kept), LANES):
        store(words, at, whole, filled_like(load(minima, 0, whole), _PAD))
    return kept


@inline
def _untie(
    words: Elements, count: int, at: int, mask: int, row: Elements, flip: int, infinity: int, network: int
) -> int:
    """Sorts the run of words with the prefix of words[at] by their whole keys. Returns its start."""
    keys, begin, end, tied = on_stack(int64, BLOCK), at - 1, at + 1, words[at] | mask
    while begin > 0 and words[begin - 1] | mask == tied:
        begin -= 1
    while end < count and words[end] | mask == tied:
        end += 1
    run, size = advance(words, begin), end - begin
    if size <= _INSERTION:
        for item in range(size):
            word, to = run[item], item
            key = key_of(row[word & mask], flip, infinity)
            while to > 0 and keys[to - 1] > key:
                keys[to], run[to] = keys[to - 1], run[to - 1]
                to -= 1
            keys[to], run[to] = key, word
        return begin
    low, high = 2**63 - 1, -(2**63)
    for item in range(size):
        key = keys[run[item] & mask] = key_of(row[run[item] & mask], flip, infinity)
        low, high = min(low, key), max(high, key)
    # A stable pass for each digit, from the lowest: at most three.
    digits, bits = on_stack(uint32, BLOCK), bit_length(size - 1)
    for shift in range(0, bit_length(difference(high, low)), 32 - bits):
        for item in range(padded(size)):
            if item < size:
                digit = uint64(difference(keys[run[item] & mask], low)) >> uint64(shift)
                digits[item] = int64(digit) << bits | item
            else:
                digits[item] = _PAD
        _sort_words(digits, padded(size), network)
        for item in range(size):
            digits[item] = run[digits[item] & ((1 << bits) - 1)]
        for item in range(size):
            run[item] = digits[item]
    return begin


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
    words, bounds, sizes = on_stack(uint32, _WORDS), on_stack(int64, _BOUNDS), on_stack(int64, _BOUNDS)
    after = first_above(starts, count, task * TASK_WORK - 1, ROW_WORK)
    last = first_above(starts, count, (task + 1) * TASK_WORK - 1, ROW_WORK)
    whole = span16(LANES, LANES)
    while after < last:
        first, longest = after, stops[after] - starts[after]
        after += 1
        if longest > BLOCK:
            too_long[1 + atomic_add(too_long, 0, 1)] = first
            continue
        most_rows, most_stop = min(last, first + _BATCH_ROWS), starts[first] + _BATCH_ITEMS
        while after < most_rows and stops[after] <= most_stop:
            if (starts[after] ^ stops[after - 1]) | (places[after] ^ ends[after - 1]):
                break
            longest = max(longest, stops[after] - starts[after])
            after += 1
        if not longest:
            continue
        stop, end = stops[after - 1], ends[after - 1]
        low, high = key_range(values, starts[first], stop, flip, infinity)
        bits = bit_length(longest - 1)
        mask, shift = (1 << bits) - 1, max(bit_length(difference(high, low)) + bits - 32, 0)

        slot = words
        for row in range(first, after):
            start, wanted = starts[row], ends[row] - places[row]
            size = stops[row] - start
            at, filled = 0, LANES if size <= LANES else padded(size)
            while True:
                span = span16(max(size - at, 0), stop - start - at)
                prefixes = prefixes_of(keys_of(load(values, start + at, span), flip, infinity), low, shift)
                store(slot, at, whole, words_of(prefixes, bits, at, span))
                at += LANES
                if at == filled:
                    break
            if size > 2 * LANES and 0 < 4 * wanted <= size:
                size = _keep_candidates(slot, size, wanted, mask if shift else 0, network)
                filled = padded(size)
            bounds[row - first], sizes[row - first] = address_of(slot), size
            slot = advance(slot, filled)
        bounds[after - first] = address_of(slot)

        call_kernel(network, address_of(bounds), after - first)

        for row in range(first, after):
            slot = advance(words, (bounds[row - first] - bounds[0]) >> 2)
            start, place, size = starts[row], places[row], sizes[row - first]
            source, length, wanted = advance(values, start), stops[row] - start, ends[row] - place
            at, earlier = 0, filled_like(load(values, start, span16(0, 0)), low)
            while True:
                span, out = span16(size - at, 0), span16(max(wanted - at, 0), end - place - at)
                order = positions_of(load(slot, at, whole), mask)
                if shift or mode & WANTS_KEYS:
                    picked = pick(source, order, span, length)
                    sorted_keys = keys_of(picked, flip, infinity)
                    wrong = number(descents(sorted_keys, earlier, span))
                    if wrong:
                        begin = at
                        while wrong:
                            lane = bit_length(wrong) - 1
                            begin = _untie(slot, size, at + lane, mask, source, flip, infinity, network)
                            wrong &= (1 << max(begin - at, 0)) - 1
                        at, earlier = begin & -LANES, filled_like(earlier, low)
                        continue
                    earlier = sorted_keys
                    if mode & WANTS_KEYS:
                        store(keys, place + at, out, picked)
                if mode & HAS_POSITIONS:
                    store(indices, place + at, out, pick(advance(positions, start), order, span, length))
                elif mode & WANTS_INDICES:
                    store(indices, place + at, out, offset_by(order, start - origins[row]))
                at += LANES
                if at >= size:
                    break
