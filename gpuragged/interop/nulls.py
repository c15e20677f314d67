"""Saying in which row and field a null or another fault is, and sharing `fill_null` out among fields."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any


class NullError(ValueError):
    """A null that nothing fills. On its way out, each level turns `row` into its own."""

    def __init__(self, row: int, fields: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.row, self.fields = row, fields

    def __reduce__(self) -> tuple[Any, ...]:
        return NullError, (self.row, self.fields)

    def __str__(self) -> str:
        field = f", in field {'.'.join(self.fields)!r}" if self.fields else ""
        return (
            f"row {self.row} holds a null{field}: pass fill_null= with a value to put in its place, "
            "[] to fill only missing lists, or a dict of these by field"
        )


@contextlib.contextmanager
def in_rows(row_of: Callable[[int], int]) -> Iterator[None]:
    """For a block that converts items: `row_of` gives the row that holds one."""
    try:
        yield
    except NullError as error:
        error.row = row_of(error.row)
        raise


@contextlib.contextmanager
def in_field(name: str) -> Iterator[None]:
    """Adds a field's name to what the block raises."""
    try:
        yield
    except NullError as error:
        error.fields = (name, *error.fields)
        raise
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"field {name!r}: {error}") from None


def require_distinct(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two fields are named {repeated[0]!r}")


def own_fills(names: Sequence[str], fill: Any) -> list[Any]:
    """Each field's `fill_null`."""
    if not isinstance(fill, Mapping):
        return [fill] * len(names)
    if unknown := [name for name in fill if name not in names]:
        raise ValueError(f"fill_null names {unknown[0]!r}, but the fields are {list(names)}")
    return [fill.get(name) for name in names]
