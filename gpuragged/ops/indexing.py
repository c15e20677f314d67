"""x[key]."""

from __future__ import annotations

from typing import Any

from gpuragged.arrays import as_int
from gpuragged.ops.items import window
from gpuragged.ops.slicing import slice_axis


def getitem(x: Any, key: Any) -> Any:
    keys = key if isinstance(key, tuple) else (key,)
    if isinstance(keys[0], slice):
        for axis, own in enumerate(keys):
            x = slice_axis(x, axis, own)
        return x
    row = as_int(keys[0], "an index")
    if not -len(x) <= row < len(x):
        raise IndexError(f"row {row} is out of range for {len(x)} rows")
    row %= len(x)
    picked = window(x.values, *x.partition.splits[row : row + 2].tolist())
    return picked[keys[1:]] if keys[1:] else picked
