"""Stages that choose and order the elements of one input, a block at a time."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuragged.data import leaves
from gpuragged.data.blocks import Block, Columns, join
from gpuragged.data.errors import Failure
from gpuragged.data.graph import Input, Run, Seeds, Stream


def take(count: int, run: Run, source: Input) -> Stream:
    if count == 0:
        return
    for piece in source:
        if isinstance(piece, Failure):
            yield piece
        elif len(piece) < count:
            count -= len(piece)
            yield piece
        else:
            source.close()  # its threads end now, whether or not the caller asks for more
            yield piece.window(0, count)
            return


def skip(count: int, run: Run, source: Input) -> Stream:
    for piece in source:
        if isinstance(piece, Failure):
            yield piece.displaced() if count else piece
        else:
            skipped = min(count, len(piece))
            count -= skipped
            yield piece.window(skipped, len(piece))


def shard(shards: int, index: int, group: int, run: Run, source: Input) -> Stream:
    """Deals the elements out in groups. A bad record goes to one shard, so the counts of drops add up."""
    position = 0
    for piece in source:
        if isinstance(piece, Failure):
            if not piece.droppable or position // group % shards == index:
                yield piece.displaced()
            continue
        owners = np.arange(position, position + len(piece)) // group % shards
        position += len(piece)
        pick: Callable[[np.ndarray], Block] = piece.take
        yield run.call(pick, np.flatnonzero(owners == index))


def repeat(count: int | None, run: Run, source: Input) -> Stream:
    for _ in itertools.count() if count is None else range(count):
        any_element = False
        for piece in source:
            any_element |= not isinstance(piece, Failure)
            yield piece
        if count is None and not any_element:
            return


def shuffle(size: int, seeds: Seeds, run: Run, source: Input) -> Stream:
    """Each element that arrives replaces a random one of a full buffer, which goes out."""
    random = seeds.generator(run)
    held: list[Block] = []
    count = 0
    for piece in source:
        if isinstance(piece, Failure):
            yield piece.displaced()
            continue
        held.append(piece)
        count += len(piece)
        if (
            count > size + size // 4
        ):  # a turn copies the buffer, so it waits for enough arrivals to pay for that
            out, buffer = run.call(_turn, held, size, random)
            held, count = [buffer], size
            yield out
    if count > size:
        out, buffer = run.call(_turn, held, size, random)
        held, count = [buffer], size
        yield out
    if held:
        yield run.call(lambda: join(held).take(random.permutation(count)))


def _turn(held: list[Block], size: int, random: np.random.Generator) -> tuple[Block, Block]:
    """What goes out, and the new buffer, when all past the first `size` elements arrive one by one."""
    pool = join(held)
    arrivals = len(pool) - size
    slots = (random.random(arrivals) * size).astype(np.int64)  # one draw each, wherever the blocks are cut
    order = np.argsort(slots, kind="stable")
    ordered = slots[order]
    again = np.flatnonzero(ordered[1:] == ordered[:-1])
    out = slots.copy()
    out[order[again + 1]] = size + order[again]  # a slot that is drawn again holds its previous arrival
    buffer = np.arange(size)
    last = np.delete(order, again)
    buffer[slots[last]] = size + last
    return pool.take(out), pool.take(buffer)


def unique(key: Any, run: Run, source: Input) -> Stream:
    seen: set[int | str] = set()
    for piece in source:
        yield piece if isinstance(piece, Failure) else run.call(_unseen, piece, key, seen)


def _unseen(block: Block, key: Any, seen: set[int | str]) -> Block:
    if isinstance(block, Columns):
        values = leaves.exact_keys(block.nest() if key is None else block.nest()[key])
    else:
        values = [leaves.exact_key(element if key is None else element[key]) for element in block]
    # Going backwards leaves each value's first position. These loops all run inside the interpreter's C code.
    firsts = dict(zip(reversed(values), range(len(values) - 1, -1, -1), strict=True))
    known = np.fromiter(map(seen.__contains__, firsts), bool, len(firsts))
    seen.update(firsts)
    return block.take(np.sort(np.fromiter(firsts.values(), np.int64, len(firsts))[~known]))
