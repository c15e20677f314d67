"""Stages with no input: tensors in memory, ranges and generators."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import optree

from gpuragged.data import leaves
from gpuragged.data.blocks import Columns, one
from gpuragged.data.errors import Failure
from gpuragged.data.graph import Run, Stream

_BLOCK_BYTES = 1 << 20


def slices(whole: Columns, run: Run) -> Stream:
    size = sum(map(leaves.nbytes, whole.columns))
    step = max(1, _BLOCK_BYTES * len(whole) // max(size, 1))
    for start in range(0, len(whole), step):
        block = whole.window(start, start + step)
        # A copy, so that changing an element in place changes neither the caller's arrays nor the next pass.
        yield block.each(leaves.copy, len(block))


def single(element: Any, run: Run) -> Stream:
    yield one(optree.tree_map(leaves.copy, element))


def numbers(values: range, dtype: np.dtype, run: Run) -> Stream:
    while part := values[: _BLOCK_BYTES // 8]:
        block = np.arange(len(part)) * np.int64(part.step if len(part) > 1 else 0) + np.int64(part.start)
        yield Columns.of(block.astype(dtype, copy=False), len(part))
        values = values[len(part) :]


def generated(
    generator: Callable[..., Iterable], args: tuple, conform: Callable[[Any], Any], run: Run
) -> Stream:
    def pieces() -> Stream:
        for value in generator(*args):
            try:
                # Generators often fill one buffer again and again.
                yield one(optree.tree_map(leaves.copy, conform(value)))
            except (TypeError, ValueError) as error:
                yield Failure(error)

    return run.drain(pieces())
