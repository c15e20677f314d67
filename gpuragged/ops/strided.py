"""Packing a strided array with the run mover, which is parallel where NumPy's copy is not."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpuragged.backend import Array, Runs
from gpuragged.dispatch import backend_of, is_cuda_array
from gpuragged.ops.items import move_items
from gpuragged.partition import uniform_partition
from gpuragged.rows.nodes import INT64


def is_strided(x: Any) -> bool:
    """Whether this is an array that is not contiguous, but whose values the mover can read where they are."""
    if not (type(x) is np.ndarray or is_cuda_array(x)) or x.flags.c_contiguous:
        return False
    address = x.ctypes.data if isinstance(x, np.ndarray) else x.data.ptr
    plain = x.dtype.isnative and x.dtype.kind not in "OSUT" and x.itemsize > 0
    return plain and address % x.dtype.alignment == 0 and all(step % x.itemsize == 0 for step in x.strides)


def packed(x: Array) -> Array:
    """A contiguous copy of an array that `is_strided`."""
    backend = backend_of(x)
    *outer, (length, step), (width, _) = _runs_and_items(x)
    axes = [*outer, (length, step)]
    # The memory from the lowest item to the highest, as one contiguous array of items.
    lowest = x[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in x.strides)]
    span = 1 + sum((size - 1) * abs(stride) for size, stride in axes)
    first = sum((size - 1) * -stride for size, stride in axes if stride < 0)
    with backend.active():
        memory = backend.xp.lib.stride_tricks.as_strided(lowest, (span * width,), (x.itemsize,))
        starts = backend.xp.full(1, first, INT64)
        for size, stride in outer:
            starts = (starts[:, None] + backend.xp.arange(size, dtype=INT64) * stride).reshape(-1)
    runs = Runs(memory.reshape(span, width), starts, step=step)
    return move_items([runs], uniform_partition(backend, len(starts), length)).reshape(x.shape)


def _runs_and_items(x: Array) -> list[tuple[int, int]]:
    """Sizes and strides of the fewest axes that walk `x`. The last is an item, and the rest count items."""
    axes: list[tuple[int, int]] = []
    for size, stride in zip(x.shape, (stride // x.itemsize for stride in x.strides), strict=True):
        if axes and axes[-1][1] == size * stride:
            axes[-1] = (axes[-1][0] * size, stride)
        elif size != 1:
            axes.append((size, stride))
    if axes[-1][1] != 1:
        return [*axes, (1, 1)]
    *outer, (size, _) = axes
    width = math.gcd(size, *(stride for _, stride in outer))
    rest = [(size // width, 1)] if width < size else []
    return [*((count, stride // width) for count, stride in outer), *rest, (width, 1)]
