"""What the readers of files share."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gpuragged.data.blocks import Columns
from gpuragged.data.errors import Failure, fatal
from gpuragged.data.graph import Piece, Run, Stream


def read_each(read: Callable[[str], Iterator[Piece]], run: Run, files: Sequence[str]) -> Stream:
    """An error that costs the rest of a file is never dropped as a bad record. The next file follows it."""
    for path in files:
        try:
            yield from run.drain(read(require_file(path)))
        except (OSError, ValueError) as error:
            yield fatal(error)


def require_file(path: str) -> str:
    if not os.path.exists(path):
        patterned = any(mark in os.path.basename(path) for mark in "*?[")
        hint = " (a name is never a pattern: pass sorted(glob.glob(...)))" if patterned else ""
        raise FileNotFoundError(errno.ENOENT, f"No such file{hint}", path)
    return path


def around_failures(block: Columns, places: np.ndarray, errors: Iterable[Exception]) -> Iterator[Piece]:
    """The block, with each error before the element at its place."""
    start = 0
    for place, error in zip(places.tolist(), errors, strict=True):
        if place > start:
            yield block.window(start, place)
        yield Failure(error)
        start = place
    yield block.window(start, len(block))


def positions_by_name(wanted: Sequence[str], names: Sequence[str], path: str) -> list[int]:
    """Where each wanted column is. Letter case counts only where it tells two columns apart."""
    exact: dict[str, list[int]] = {}
    folded: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        exact.setdefault(name, []).append(position)
        folded.setdefault(name.casefold(), []).append(position)
    found = [exact.get(name) or folded.get(name.casefold(), []) for name in wanted]
    for name, positions in zip(wanted, found, strict=True):
        if len(positions) != 1:
            problem = f"{len(positions)} columns are" if positions else "no column is"
            raise ValueError(f"{path}: {problem} named {name!r}; the columns are {_listed(names)}")
    return [position for (position,) in found]


def require_no_others(used: Sequence[int], names: Sequence[str], path: str) -> None:
    taken = set(used)
    if others := [name for position, name in enumerate(names) if name and position not in taken]:
        raise ValueError(
            f"{path}: the first file lacks this one's columns {_listed(others)}; choose with columns="
        )


def column_list(columns: Iterable[str] | None, name: str = "columns") -> list[str] | None:
    if columns is None:
        return None
    listed = [columns] if isinstance(columns, str) else list(columns)
    if not listed or not all(isinstance(each, str) for each in listed) or len(set(listed)) < len(listed):
        raise ValueError(f"{name} must be one or more different names, not {columns!r}")
    return listed


def record_of(names: Sequence[str], columns: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(names, columns, strict=True))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + (", ..." if len(names) > 20 else "")
