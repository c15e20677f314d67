"""The record of one call of a row function: its operands, its checks, and the launches they lead to."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuragged.backend import Array
from gpuragged.dtypes import require_computable, widened
from gpuragged.partition import RowPartition
from gpuragged.rows.launch import Check, Launch, Result
from gpuragged.rows.nodes import COLUMN, INT64, ITEM, ROW, Node, node


class TraceError(TypeError):
    """A row function does something that cannot be fused."""


class Table(NamedTuple):
    """An array that a row function indexes freely."""

    slot: int
    dtype: np.dtype
    inner: tuple[int, ...]
    extent: Node


class Trace:
    def __init__(self, rows: RowPartition, operands: Sequence[Any]) -> None:
        self.rows = rows
        self.operands = list(operands)  # by slot: the arguments, then whatever the function captures
        self.extents: list[tuple[int, int]] = []  # (a scalar's slot, the slot of the table it measures)
        self.checks: list[Check] = []
        self.reverse: bool | None = None  # the direction of the scans so far
        self.early: list[Launch] = []  # what had to run while tracing

    def add(self, operand: Any) -> int:
        self.operands.append(operand)
        return len(self.operands) - 1

    def input(self, slot: int, varies: int) -> Result:
        """The operand as one entry per ITEM or per ROW, or else as one entry for all."""
        array = self.operands[slot]
        inner = array.shape[1:] if varies else array.shape
        dtype = require_computable(array.dtype)
        if math.prod(inner) != 1:
            value = node("input", dtype, detail=slot, varies=varies | COLUMN)
        elif varies:
            value = node("input", dtype, detail=slot, varies=varies)
        else:
            self.operands[slot] = array.reshape(1)
            value = node("load", dtype, node("constant", INT64, detail=0), detail=(slot, False))
        return Result(value, varies == ITEM, inner)

    def scalar(self, value: np.generic) -> Node:
        dtype = require_computable(value.dtype)
        wide = widened(dtype)
        passed = node("scalar", wide, detail=self.add(value if wide == dtype else wide.type(value)))
        return passed if wide == dtype else node("cast", dtype, passed)

    def table(self, slot: int) -> Table:
        array = self.operands[slot]
        extent = self.scalar(np.int64(len(array)))
        self.extents.append((extent.slot, slot))
        return Table(slot, require_computable(array.dtype), array.shape[1:], extent)

    def force(self, value: Result) -> Array:
        """The value as an array, now: for the steps that one kernel cannot take."""
        if value.node.op == "input" and value.node.varies == value.output.layout:
            array = self.operands[value.node.slot]
            return array.reshape(len(array), *value.inner)
        self.early.append(Launch([value], reverse=bool(self.reverse)))
        return self.early[-1](self.rows, self.operands)[0]

    def feed(self, array: Array, per_item: bool) -> Result:
        """An array computed on the way, as a value again."""
        return self.input(self.add(array), ITEM if per_item else ROW)

    def launches(self, results: Sequence[Result]) -> list[tuple[Launch, list[int]]]:
        """One launch for each width among the results, with the places of those that it computes."""
        widths = [result.width for result in results]
        checks = [check for check in self.checks if check.holds.width]
        present = dict.fromkeys([*widths, *(check.holds.width for check in checks)])
        shared = next((width for width in present if width > 1), 1)  # takes those without columns along

        def group(width: int) -> int:
            return shared if width == 1 else width

        launches = []
        for width in dict.fromkeys(map(group, present)):
            places = [i for i, own in enumerate(widths) if group(own) == width]
            own_checks = [check for check in checks if group(check.holds.width) == width]
            launches.append((Launch([results[i] for i in places], own_checks, bool(self.reverse)), places))
        return launches
