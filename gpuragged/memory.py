"""The error for a result that cannot fit, the same on every device."""

from __future__ import annotations

import math

import numpy as np


class TooLargeError(MemoryError, ValueError):
    """A result would not fit in the device's memory."""


def refuse(shape: tuple[int, ...], dtype: np.dtype) -> TooLargeError:
    size = math.prod(shape) * dtype.itemsize
    return TooLargeError(
        f"a result of shape {shape} and dtype {dtype} needs {size / 2**30:,.1f} GiB, more than the device has"
    )
