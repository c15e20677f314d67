"""`tf.config`: which devices there are."""

from __future__ import annotations

import functools
import sys
from typing import NamedTuple

from gpuragged.dispatch import cuda_problem
from gpuragged.tf._defaults import not_covered


class PhysicalDevice(NamedTuple):
    name: str
    device_type: str


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The CPU, and each GPU that gpuragged can use."""
    gpus = 0 if cuda_problem() else sys.modules["cupy"].cuda.runtime.getDeviceCount()
    return [
        PhysicalDevice(f"/physical_device:{kind}:{number}", kind)
        for kind, count in (("CPU", 1), ("GPU", gpus))
        for number in range(count)
        if device_type in (None, kind)
    ]


__getattr__ = functools.partial(not_covered, __name__)
