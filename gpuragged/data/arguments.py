"""Checks of arguments, made when a pipeline is built rather than when it first runs."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, TypeAlias

from gpuragged.arrays import as_int

AUTOTUNE = -1

Files: TypeAlias = str | os.PathLike | Iterable[str | os.PathLike]


def tuned(name: str, value: Any, automatic: int, least: int = 1) -> int:
    return automatic if value is None or value == AUTOTUNE else as_int(value, name, least)


def function(name: str, value: Any) -> Any:
    if not callable(value):
        raise TypeError(f"{name} must be callable, not {type(value).__name__}")
    return value


def file_names(files: Files) -> tuple[str, ...]:
    """Absolute paths, so that they mean the same on a worker. A name is never a pattern or a URL."""
    listed = [files] if isinstance(files, str | bytes | os.PathLike) else list(files)
    if not listed:
        raise ValueError("the list of files is empty")
    return tuple(os.path.join(os.getcwd(), os.fsdecode(name)) for name in listed)
