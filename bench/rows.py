"""The plain form in which inputs reach every contestant, and in which their results are compared."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuragged.backend import Array
from gpuragged.dispatch import is_array


class UsageError(Exception):
    """A bad option or file, which the command reports in one line."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Row i is values[splits[i]:splits[i + 1]]."""

    values: Any
    splits: Array

    def __len__(self) -> int:
        return len(self.splits) - 1

    def __getitem__(self, row: int) -> Array:
        return self.values[self.splits[row] : self.splits[row + 1]]

    @property
    def lengths(self) -> Array:
        return self.splits[1:] - self.splits[:-1]

    def holding(self, values: Any) -> Rows:
        return Rows(values, self.splits)


def splits_of(lengths: Any) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The indices from each start on, for its length, end to end."""
    splits = splits_of(lengths)
    return np.repeat(starts - splits[:-1], lengths) + np.arange(splits[-1])


def arrays_in(value: Any) -> Iterator[tuple[Array, bool]]:
    """Each array within an input or a result, and whether it holds splits."""
    if isinstance(value, Rows):
        yield value.splits, True
        yield from arrays_in(value.values)
    elif isinstance(value, tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(part)
    elif is_array(value):
        yield value, False
