"""What every peer has in common."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuragged.bench.rows import Rows
from gpuragged.dispatch import backend_for, is_array

_MOST_PADDING = 64  # times the values


class TooSlowError(Exception):
    """By an estimate, this method would take minutes."""


class Peer:
    """A method named for a case computes it. Others named `case__way` are tried too, and the fastest counts.

    Methods take converted inputs and give materialised results. One that does not apply to its input raises
    NotImplementedError.
    """

    def __init__(self, device: str) -> None:
        self.device = device

    def methods(self, case: str) -> dict[str, Callable[..., Any]]:
        return {name: getattr(self, name) for name in dir(self) if name.partition("__")[0] == case}

    def convert(self, value: Any) -> Any:
        if isinstance(value, Rows):
            return self.from_rows(value)
        if isinstance(value, dict):
            return self.from_fields({name: self.from_rows(field) for name, field in value.items()})
        return self.from_array(value) if is_array(value) else value

    def from_rows(self, rows: Rows) -> Any:
        raise NotImplementedError

    def from_fields(self, fields: dict[str, Any]) -> Any:
        return fields

    def from_array(self, array: Any) -> Any:
        return array

    def plain(self, result: Any) -> Any:
        """The result as an array, `Rows`, or a tuple of them."""
        if isinstance(result, list):  # batches
            return tuple(map(np.concatenate, zip(*map(self.plain, result), strict=True)))
        return tuple(map(self.to_plain, result)) if isinstance(result, tuple) else self.to_plain(result)

    def to_plain(self, result: Any) -> Any:
        return result

    def release(self) -> None:
        """Hands back pooled memory that others may need."""

    def allow_padding(self, count: int, longest: int, total: int, *, item_bytes: int) -> None:
        """Refuses, before it starts, a method that pads every row to the longest at too great a cost."""
        if self.device == "cpu":
            memory = (
                os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 2**33
            )
        else:
            memory = backend_for(self.device).xp.cuda.runtime.memGetInfo()[1]
        if (size := count * longest * item_bytes) > memory / 16:  # such methods hold several copies
            raise MemoryError(f"padding takes {size / 2**30:,.1f} GiB for each copy")
        if count * longest > max(_MOST_PADDING * total, 10**6):
            raise TooSlowError(f"padding makes {count * longest // total} times the values")


def require(condition: bool, reason: str) -> None:
    if not condition:
        raise NotImplementedError(reason)
