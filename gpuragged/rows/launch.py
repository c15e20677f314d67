"""Running a lowered program: allocate its outputs, call the back end, and explain a failed check."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuragged.backend import Array
from gpuragged.dispatch import transfer
from gpuragged.rows.nodes import COLUMN, INT64, ITEM, ROW, Node, node
from gpuragged.rows.program import Output, lower

if TYPE_CHECKING:
    from gpuragged.partition import RowPartition


class Result(NamedTuple):
    """A node, and the array to leave it in: [items, *inner] or [rows, *inner]."""

    node: Node
    per_item: bool
    inner: tuple[int, ...]

    @property
    def width(self) -> int:
        return math.prod(self.inner)

    @property
    def output(self) -> Output:
        return Output(self.node, (ITEM if self.per_item else ROW) | (COLUMN if self.width != 1 else 0))


class Check(NamedTuple):
    """A condition. `message` is formatted with the `shown` values, `row` and `item` where it first fails."""

    holds: Result
    error: type[Exception]
    message: str
    shown: tuple[Node, ...]


def _picker(slots: list[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """Takes these slots from the operands, without a Python call."""
    if len(slots) > 1:
        return operator.itemgetter(*slots)
    return operator.itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


class Launch:
    """One kernel call: results and checks that have one width, or no columns."""

    def __init__(
        self, results: Sequence[Result], checks: Sequence[Check] = (), reverse: bool = False
    ) -> None:
        self.results, self.checks = results, checks
        self.width = max((result.width for result in (*results, *(c.holds for c in checks))), default=1)
        outputs = tuple(result.output for result in results)
        self.program = lower(outputs, tuple(check.holds.node for check in checks), reverse)
        self._arrays = _picker(list(self.program.arrays))
        self._scalars = _picker([scalar.slot for scalar in self.program.scalars])

    def __call__(self, rows: RowPartition, operands: Sequence[Any]) -> list[Array]:
        backend, outputs = rows.backend, []
        for value, per_item, inner in self.results:
            outputs.append(backend.empty((rows.total if per_item else rows.count, *inner), value.dtype))
        if self.width and rows.count:
            arrays, scalars = self._arrays(operands), self._scalars(operands)
            failures = backend.run_rows(self.program, rows, self.width, arrays, scalars, outputs)
            for place, where in enumerate(failures):
                if where >= 0:
                    raise self._error(self.checks[place], where, rows, operands)
        return outputs

    def _error(self, check: Check, where: int, rows: RowPartition, operands: Sequence[Any]) -> Exception:
        holds = check.holds._replace(per_item=check.holds.node.per_item)
        witnesses = [holds, *(holds._replace(node=shown) for shown in check.shown)]
        arrays = Launch(witnesses, reverse=self.program.reverse)(rows, operands)
        passed, *shown = (transfer(array[where : where + 1], "cpu").reshape(-1) for array in arrays)
        row = where
        if holds.per_item:
            row = int(np.searchsorted(transfer(rows.splits, "cpu"), where, "right")) - 1
        values = (column[passed.argmin()] for column in shown)
        return check.error(check.message.format(*values, row=row, item=where))


def evaluate(value: Node, layout: int, rows: RowPartition, dtype: np.dtype = INT64) -> Array:
    """A node that needs nothing but the partition, for each ITEM or each ROW."""
    typed = value if value.dtype == dtype else node("cast", dtype, value)
    return Launch([Result(typed, layout == ITEM, ())])(rows, ())[0]
