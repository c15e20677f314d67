"""Best-fit bin packing, which is sequential by nature and so planned on the host for every device."""

from __future__ import annotations

import numpy as np

from gpuragged.kernels_cpu.kernel import Kernel, Longs, inline


@inline
def _tightest(stocked: Longs, leaves: int, size: int) -> int:
    """The least room of at least `size` that some bin has, or 0. `stocked` is a binary tree of counts."""
    node = leaves + size
    while not stocked[node]:
        while node & 1:
            node >>= 1
        if not node:
            return 0
        node += 1
    while node < leaves:
        node = 2 * node + (stocked[2 * node] == 0)
    return node - leaves


@inline
def _restock(stocked: Longs, leaves: int, room: int, change: int) -> None:
    node = leaves + room
    while node:
        stocked[node] += change
        node >>= 1


@Kernel
def _place(
    task: int, sizes: Longs, count: int, length: int, stocked: Longs, leaves: int,
    top: Longs, below: Longs, places: Longs,
) -> None:  # fmt: skip
    """The bins that have the same room form a stack: `top` by room, and `below` by bin."""
    opened = 0
    for piece in range(count):
        room = _tightest(stocked, leaves, sizes[piece])
        if room:
            chosen = top[room]
            top[room] = below[chosen]
            _restock(stocked, leaves, room, -1)
        else:
            chosen, room = opened, length
            opened += 1
        places[piece] = (chosen + 1) * length - room
        room -= sizes[piece]
        if room:
            below[chosen], top[room] = top[room], chosen
            _restock(stocked, leaves, room, 1)


def best_fit_decreasing(sizes: np.ndarray, length: int) -> np.ndarray:
    """For sizes from 1 to `length`: where each piece begins, in bins of that length laid end to end."""
    # The narrowest dtype gets NumPy's radix sort.
    order = np.argsort((length - sizes).astype(np.min_scalar_type(length)), kind="stable")
    leaves = 1 << length.bit_length()
    stocked, top = np.zeros(2 * leaves, np.int64), np.zeros(length + 1, np.int64)
    below, sorted_places, places = (np.empty_like(sizes) for _ in range(3))
    _place(1, sizes[order], len(sizes), length, stocked, leaves, top, below, sorted_places)
    places[order] = sorted_places
    return places
