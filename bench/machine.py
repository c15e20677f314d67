"""What `gpuragged info` prints, and what a benchmark's JSON records of the machine."""

from __future__ import annotations

import os
import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

from gpuragged.dispatch import INSTALL_CUDA, best_device, cuda_problem

_PACKAGES = r"gpuragged|numpy|numba|pyarrow|awkward|polars|torch|tensorflow(.cpu)?|(cupy|cudf|cuda.cccl).*"


def _processor() -> str:
    path = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", path.read_text()) if path.exists() else None
    return match[1] if match else platform.processor() or platform.machine()


def _cards() -> dict[str, str]:
    import cupy

    runtime = cupy.cuda.runtime
    return {
        f"cuda:{n}": runtime.getDeviceProperties(n)["name"].decode() for n in range(runtime.getDeviceCount())
    }


def describe() -> dict[str, Any]:
    from gpuragged.kernels_cpu import cache, driver

    installed = {str(package.name).lower(): package for package in metadata.distributions()}
    problem = cuda_problem()
    return {
        "system": platform.platform(),
        "processor": _processor(),
        "cores": os.cpu_count(),
        "threads": driver.thread_count(),
        "best_device": best_device(),
        "cards": {} if problem else _cards(),
        "cuda": f"not usable: {problem}. To set it up, run {INSTALL_CUDA}" if problem else "usable",
        "kernel_cache": str(cache.folder() or "none, for want of a private folder: set GPURAGGED_CACHE_DIR"),
        "versions": {"python": platform.python_version()}
        | {name: installed[name].version for name in sorted(installed) if re.fullmatch(_PACKAGES, name)},
    }
