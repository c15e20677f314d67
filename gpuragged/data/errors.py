"""Errors as values: they travel down a pipeline in order, so that it can go on after one."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

KEPT_CAUSES = 10


class BadRecordError(ValueError):
    """One record of a file cannot be read. The message names the file, the line and the column."""


@dataclass(frozen=True)
class Failure:
    error: Exception
    droppable: bool = True  # False where more than one element is lost, such as the rest of a file
    in_place: bool = True  # it stands exactly where its element would have, so `zip` stays in step

    def displaced(self) -> Failure:
        return replace(self, in_place=False)


def fatal(error: Exception) -> Failure:
    return Failure(error, droppable=False, in_place=False)


@dataclass
class Dropped:
    """What `ignore_errors` dropped: how many elements, and the first ten causes."""

    count: int = 0
    causes: list[str] = field(default_factory=list)

    def add(self, count: int, causes: list[str]) -> None:
        self.count += count
        self.causes += causes[: KEPT_CAUSES - len(self.causes)]
