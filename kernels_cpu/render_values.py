"""A row program's nodes, one line of Numba source each. `span` says which items or columns the lanes hold."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

import numpy as np

from gpuragged.dtypes import HALVES
from gpuragged.kernels_cpu.kernel import storage_name
from gpuragged.rows.nodes import BOOL, ROW, Node, identity
from gpuragged.rows.program import Program

# What holds the sum of one vector, in far fewer registers than the 64 bits that the result has.
_NARROW_SUMS = {"bool": "uint8", "int8": "int16", "uint8": "int16", "int16": "int32", "uint16": "int32"}


def type_name(dtype: np.dtype) -> str:
    return "boolean" if dtype == BOOL else storage_name(dtype)


def literal(value: object, dtype: np.dtype) -> str:
    return f"single({type_name(dtype)}, {value!r})"


def as_read(read: str, dtype: np.dtype) -> str:
    return f"cast({read}, boolean)" if dtype == BOOL else read


class Values:
    def __init__(self, program: Program) -> None:
        self.program, self.columns = program, program.has_columns
        self.names = {node: f"v{i}" for i, node in enumerate(program.nodes)}
        self.arrays = {slot: f"array{i}" for i, slot in enumerate(program.arrays)}
        self.batched = False  # whether the lanes hold several rows, for the lines being written
        self.lines: list[str] = []
        self._depth = 0

    def emit(self, *lines: str) -> None:
        self.lines.extend("    " * self._depth + line for line in lines)

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.emit(header + ":")
        self._depth += 1
        opened = len(self.lines)
        yield
        if len(self.lines) == opened:
            self.emit("pass")
        self._depth -= 1

    def span(self, per_column: bool, per_item: bool) -> str:
        if per_column or (per_item and not self.columns):
            return "span"
        return "each" if self.batched else "one"

    def place(self, entry: str, per_column: bool, per_item: bool) -> str:
        """The offset and span of an item's or a row's entry in an array."""
        return f"{entry}{' * width + column' * per_column}, {self.span(per_column, per_item)}"

    def define(self, nodes: Iterable[Node]) -> None:
        self.emit(*(f"{self.names[node]} = {self.expression(node)}" for node in nodes))

    def expression(self, node: Node) -> str:
        args = [self.names[arg] for arg in node.args]
        match node.op:
            case "constant":
                return literal(node.detail, node.dtype)
            case "row" | "start" | "length" | "position" | "index" | "column":
                return self.coordinate(node)
            case "input" | "load" | "neighbour":
                return as_read(self.read(node, args), node.dtype)
            case "cast" if node.dtype in HALVES:
                return f"to_{node.dtype.name}({args[0]})"
            case "cast" if node.args[0].dtype in HALVES:
                return f"from_{node.args[0].dtype.name}({args[0]})"
            case "cast" | "bitcast":
                return f"{node.op}({args[0]}, {type_name(node.dtype)})"
        return f"{node.op}({', '.join(args)})"

    def coordinate(self, node: Node) -> str:
        if self.batched:
            start, position = "load(splits, row, each)", "counting(0, span)"
            length = f"subtract(load(splits, row + 1, each), {start})"
            known = {
                "start": start,
                "length": length,
                "position": position,
                "index": f"add({start}, {position})",
            }
            return known.get(node.op, "counting(row, each)")
        first = {"position": "item - start", "index": "item"}.get(node.op, node.op)
        return f"counting({first}, {self.span(node.per_column, node.per_item)})"

    def read(self, node: Node, args: list[str]) -> str:
        array = self.arrays[node.slot]
        if node.op == "input":
            entry = "item" if node.per_item else "row" if node.varies & ROW else "0"
            return f"load({array}, {self.place(entry, node.per_column, node.per_item)})"
        if node.op == "neighbour" and self.batched:
            return f"load_nearby({array}, number({args[0]}), span)"
        if node.op == "neighbour":
            index = f"add(counting(item - start, {self.span(False, True)}), {args[0]})"
            place = self.place(f"(item + number({args[0]}))", node.per_column, True)
            return f"load_within({array}, {place}, {index}, length)"
        index, extent = args[0], f"{array}_extent"
        if not node.detail[1]:
            return f"gather({array}, {index}, {extent})"
        return f"load_entry({array}, number({index}) * width + column, span, number({index}), {extent})"

    def neutral(self, node: Node) -> str:
        return literal(0 if node.detail == "linear" else identity(node.detail, node.dtype), node.dtype)

    def operand(self, node: Node) -> str:
        """What a reduction or scan takes in, with nothing in the lanes past the row's end."""
        value = self.names[node.args[0]]
        return value if self.columns else f"padded({value}, {self.neutral(node)}, span)"

    def decay(self, node: Node) -> str:
        decay = self.names[node.args[1]]
        return decay if self.columns else f"padded({decay}, {literal(1, node.dtype)}, span)"

    def scanned(self, node: Node, before: str = "") -> str:
        """The scan within one vector. Only a linear one needs to be told what came `before`."""
        function = f"{node.detail}_{'reverse_scan' if self.program.reverse else 'scan'}"
        if node.detail != "linear":
            return self.operand(node) if self.columns else f"{function}({self.operand(node)}, span)"
        args = f"{self.operand(node)}, {self.decay(node)}, {before}"
        return f"carried({args})" if self.columns else f"{function}({args}, span)"

    def write(self, outputs: Iterable[int], checks: Iterable[int]) -> None:
        for i in outputs:
            output = self.program.outputs[i]
            place = self.place("item" if output.per_item else "row", output.per_column, output.per_item)
            self.emit(f"store(out{i}, {place}, {self.names[output.node]})")
        for i in checks:
            check = self.program.checks[i]
            tested = f"{self.names[check]}, {self.span(check.per_column, check.per_item)}"
            if self.batched:  # the rows are then run one by one, which finds the place
                self.emit(f"left |= every * number(fails({tested}))")
            else:
                where = f"item, {int(not self.columns)}" if check.per_item else "row, 0"
                self.emit(f"note_failure(failures, {i}, {tested}, {where})")

    def write_row(self) -> None:
        outputs = [i for i, output in enumerate(self.program.outputs) if not output.per_item]
        self.write(outputs, [i for i, check in enumerate(self.program.checks) if not check.per_item])

    def reduced(self, node: Node) -> str:
        """The reduction of one vector."""
        (term,) = node.args
        source = term.args[0] if term.op == "cast" and term.dtype.kind in "iu" else term
        narrow = _NARROW_SUMS.get(source.dtype.name) if node.detail == "add" else None
        if narrow is None or np.dtype(narrow).itemsize >= node.dtype.itemsize:
            return f"{node.detail}_across({self.operand(node)}, span)"
        terms = f"padded(cast({self.names[source]}, {narrow}), single({narrow}, 0), span)"
        return f"cast(add_across({terms}, span), {type_name(node.dtype)})"

    def in_registers(self) -> None:
        """The whole program, for rows that `span` holds whole."""
        for node in self.program.nodes:
            if node.op == "reduce":
                self.emit(f"{self.names[node]} = {self.reduced(node)}")
            elif node.op == "scan":
                self.emit(f"{self.names[node]} = {self.scanned(node, self.neutral(node))}")
            elif node.varies:
                self.define([node])
        for stage in self.program.stages:
            self.write(stage.stores, stage.checks)
        self.write_row()
