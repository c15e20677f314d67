"""A row program as Numba source on lanes.

Without columns the lanes run along a row, and a row of up to 16 items stays in one vector. With columns they run
across the columns, an item at a time. Giant rows have a kernel of their own, which runs a stage on one piece.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator

import numpy as np

from gpuragged.dtypes import HALVES
from gpuragged.kernels_cpu import lanes as lane_operations
from gpuragged.kernels_cpu.kernel import storage_name
from gpuragged.rows.nodes import BOOL, Node, identity
from gpuragged.rows.program import Program, Stage

BAND = 1024  # columns per task
_SETTLE_EVERY = 16  # vectors that a float sum takes in before it joins its compensated total
_COMMON = ("splits", "failures", "count", "width", "chunk", "giant", "pieces", "phase")
_POINTERS = ("splits", "failures", "pieces")


def has_state(node: Node) -> bool:
    return node.op in ("reduce", "scan")


def _type(dtype: np.dtype) -> str:
    return "boolean" if dtype == BOOL else storage_name(dtype)


def _literal(value: object, dtype: np.dtype) -> str:
    return f"single({_type(dtype)}, {value!r})"


def _compensated(node: Node) -> bool:
    return node.detail == "add" and node.dtype.kind == "f"


class Renderer:
    """The frame holds _COMMON, the arrays, the tables' lengths, the scalars, the outputs, then any states."""

    def __init__(self, program: Program, lanes: int) -> None:
        self.program, self.lanes, self.columns = program, lanes, program.has_columns
        self.names = {node: f"v{i}" for i, node in enumerate(program.nodes)}
        self.arrays = {slot: f"array{i}" for i, slot in enumerate(program.arrays)}
        self.lines: list[str] = []
        self.depth = 0

    def emit(self, *lines: str) -> None:
        self.lines.extend("    " * self.depth + line for line in lines)

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.emit(header + ":")
        self.depth += 1
        opened = len(self.lines)
        yield
        if len(self.lines) == opened:
            self.emit("pass")
        self.depth -= 1

    def whole_rows(self) -> str:
        """The kernel for a chunk of rows, less the giant ones; or for a chunk of a flat program's items."""
        program = self.program
        with self.block("def entry(frame, task)"):
            self.unpack(states=[])
            if program.flat:
                self.emit("begin = task * chunk", "end = room_end = min(begin + chunk, count)")
                with self.each_column():
                    self.define(node for node in program.setup if node.varies)
                    self.walk(program.stages[0])
                return self.source()
            self.emit(
                "first_row = first_above(splits, count, task * chunk - 1, 1)",
                "last_row = first_above(splits, count, task * chunk + chunk - 1, 1)",
                "room_end = splits[last_row]",
            )
            with self.block("for row in range(first_row, last_row)"):
                self.emit("start = begin = splits[row]", "end = splits[row + 1]", "length = end - start")
                if not self.columns and program.stages:
                    with self.block(f"if length <= {self.lanes}"):
                        self.in_one_vector()
                        self.emit("continue")
                with self.block("if length <= giant"), self.each_column():
                    self.define(node for node in program.setup if node.varies)
                    for stage in program.stages:
                        self.walk(stage)
                        self.emit(*(f"{self.names[node]} = {self.total(node)}" for node in stage.reductions))
                        self.define(stage.then)
                    self.finish_row()
        return self.source()

    def pieces(self) -> str:
        """The kernel for stage `phase` of one piece. Past the last stage, it writes the per-row results.

        Each piece leaves its totals in the states. Between phases the host merges them: a reduction's into
        the row's value, and a scan's into what the piece starts from.
        """
        with self.block("def entry(frame, task)"):
            self.unpack(states=[node for node in self.program.nodes if has_state(node)])
            self.emit(
                "row, begin, end = pieces[3 * task], pieces[3 * task + 1], pieces[3 * task + 2]",
                "start, room_end = splits[row], end",
                "length = splits[row + 1] - start",
            )
            with self.each_column():
                self.define(node for node in self.program.setup if node.varies)
                for number, stage in enumerate(self.program.split_stages):
                    with self.block(f"if phase == {number}"):
                        self.walk(stage, resume=True)
                        for node in stage.reductions + stage.totals:
                            self.save_state(node)
                        self.emit("continue" if self.columns else "return")
                    self.emit(*(f"{self.names[node]} = {self.state(node)}" for node in stage.reductions))
                    self.define(stage.then)
                with self.block("if begin == start"):
                    self.finish_row()
        return self.source()

    def source(self) -> str:
        body = "\n".join(self.lines)
        used = sorted({name for name in re.findall(r"\b(\w+)\(", body) if hasattr(lane_operations, name)})
        return (
            "from math import inf, nan\n"
            "from numba import boolean, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64\n"
            "from gpuragged.kernels_cpu.kernel import first_above\n"
            f"from gpuragged.kernels_cpu.lanes import {', '.join(used)}\n"
            f"from gpuragged.kernels_cpu.memory import data_of\n\n{body}\n"
        )

    def unpack(self, states: list[Node]) -> None:
        program = self.program

        def pointer(name: str, dtype: np.dtype) -> str:
            return f"{name} = data_of(frame[{{}}], {storage_name(dtype)})"

        def scalar(node: Node) -> str:
            kind, stored = (
                _type(node.dtype),
                f"single({'uint32' if node.dtype.itemsize == 4 else 'uint64'}, frame[{{}}])",
            )
            value = f"bitcast({stored}, {kind})" if node.dtype.kind == "f" else f"single({kind}, frame[{{}}])"
            return f"{self.names[node]} = {value}"

        fields = [
            pointer(name, np.dtype("int64")) if name in _POINTERS else f"{name} = frame[{{}}]"
            for name in _COMMON
        ]
        fields += [pointer(self.arrays[slot], dtype) for slot, dtype in program.arrays.items()]
        fields += [f"{self.arrays[slot]}_extent = frame[{{}}]" for slot in program.tables]
        fields += map(scalar, program.scalars)
        fields += [pointer(f"out{i}", output.node.dtype) for i, output in enumerate(program.outputs)]
        fields += [pointer(f"{self.names[node]}_state", node.dtype) for node in states]
        self.emit(*(field.format(place) for place, field in enumerate(fields)), "one = span1(1, 1)")
        self.define(node for node in program.setup if not node.varies and node.op != "scalar")
        if self.columns:
            self.emit(
                f"task, band = divmod(task, (width + {BAND - 1}) // {BAND})",
                f"band_end = min(width, (band + 1) * {BAND})",
            )

    @contextlib.contextmanager
    def each_column(self) -> Iterator[None]:
        if not self.columns:
            yield
            return
        with self.block(f"for column in range(band * {BAND}, band_end, {self.lanes})"):
            self.emit(f"span = span{self.lanes}(band_end - column, band_end - column)")
            yield

    def is_wide(self, value: Node) -> bool:
        return value.per_column if self.columns else value.per_item

    def place(self, entry: str, per_column: bool, per_item: bool) -> str:
        """The offset and span of an item's or a row's entry in an array."""
        if per_column:
            return f"{entry} * width + column, span"
        return f"{entry}, {'span' if per_item and not self.columns else 'one'}"

    def define(self, nodes: Iterable[Node]) -> None:
        self.emit(*(f"{self.names[node]} = {self.expression(node)}" for node in nodes))

    def expression(self, node: Node) -> str:
        args = [self.names[arg] for arg in node.args]
        match node.op:
            case "constant":
                return _literal(node.detail, node.dtype)
            case "row" | "start" | "length":
                return f"single(int64, {node.op})"
            case "position" | "index" | "column":
                first = {"position": "item - start", "index": "item", "column": "column"}[node.op]
                return f"counting({first}, {'span' if self.is_wide(node) else 'one'})"
            case "input" | "load" | "neighbour":
                return self.as_read(self.read(node, args), node.dtype)
            case "cast" if node.dtype in HALVES:
                return f"to_{node.dtype.name}({args[0]})"
            case "cast" if node.args[0].dtype in HALVES:
                return f"from_{node.args[0].dtype.name}({args[0]})"
            case "cast" | "bitcast":
                return f"{node.op}({args[0]}, {_type(node.dtype)})"
        return f"{node.op}({', '.join(args)})"

    @staticmethod
    def as_read(read: str, dtype: np.dtype) -> str:
        return f"cast({read}, boolean)" if dtype == BOOL else read

    def read(self, node: Node, args: list[str]) -> str:
        array = self.arrays[node.slot]
        if node.op == "input":
            entry = "item" if node.per_item else "row" if node.varies & 1 else "0"
            return f"load({array}, {self.place(entry, node.per_column, node.per_item)})"
        if node.op == "neighbour":
            index = f"add(counting(item - start, {'one' if self.columns else 'span'}), {args[0]})"
            place = self.place(f"(item + number({args[0]}))", node.per_column, True)
            return f"load_within({array}, {place}, {index}, length)"
        index, extent = args[0], f"{array}_extent"
        if not node.detail[1]:
            return f"gather({array}, {index}, {index}, {extent})"
        return f"load_within({array}, number({index}) * width + column, span, {index}, {extent})"

    def neutral(self, node: Node) -> str:
        return _literal(0 if node.detail == "linear" else identity(node.detail, node.dtype), node.dtype)

    def operand(self, node: Node) -> str:
        """What a reduction or scan takes in, with nothing in the lanes past the row's end."""
        value = self.names[node.args[0]]
        return value if self.columns else f"padded({value}, {self.neutral(node)}, span)"

    def scanned(self, node: Node, before: str) -> str:
        """The scan within one vector. Only a linear one needs to be told what came `before`."""
        function = f"{node.detail}_{'reverse_scan' if self.program.reverse else 'scan'}"
        if node.detail != "linear":
            return self.operand(node) if self.columns else f"{function}({self.operand(node)})"
        function = "carried" if self.columns else function
        return f"{function}({self.operand(node)}, {self.decay(node)}, {before})"

    def decay(self, node: Node) -> str:
        decay = self.names[node.args[1]]
        return decay if self.columns else f"padded({decay}, {_literal(1, node.dtype)}, span)"

    def in_one_vector(self) -> None:
        self.emit("item = start", f"span = span{self.lanes}(length, room_end - start)")
        for node in self.program.nodes:
            if node.op == "reduce":
                self.emit(f"{self.names[node]} = {node.detail}_across({self.operand(node)})")
            elif node.op == "scan":
                self.emit(f"{self.names[node]} = {self.scanned(node, self.neutral(node))}")
            elif node.varies:
                self.define([node])
        for stage in self.program.stages:
            self.write(stage.stores, stage.checks)
        self.finish_row()

    def walk(self, stage: Stage, resume: bool = False) -> None:
        """One pass over the items from `begin` to `end`."""
        scans = [node for node in stage.body if node.op == "scan"]
        recurrences = [node for node in stage.totals if node.detail == "linear"]
        folds = [node for node in stage.reductions + stage.totals if node not in recurrences]
        for node in folds + scans + recurrences:
            wide = node.per_column if self.columns else node in folds
            neutral = f"spread({self.neutral(node)}, span{self.lanes}(0, 0))" if wide else self.neutral(node)
            name = self.names[node]
            self.emit(f"{name}_part = {self.state(node) if resume and node in scans else neutral}")
            if _compensated(node):
                self.emit(f"{name}_total, {name}_part = {name}_part, {neutral}")
            if node in recurrences:
                self.emit(f"{name}_decay = add({name}_part, {_literal(1, node.dtype)})")
        stride = 1 if self.columns else self.lanes
        self.emit(f"steps = (end - begin + {stride - 1}) >> {stride.bit_length() - 1}")
        with self.block("for step in range(steps)"):
            self.emit(f"item = begin + {'(steps - 1 - step)' if self.program.reverse else 'step'} * {stride}")
            if not self.columns:  # going forward, whatever is written past the row is written again later
                self.emit(
                    f"span = span{self.lanes}(end - item, {'end' if self.program.reverse else 'room_end'} - item)"
                )
            for node in stage.body:
                self.step_scan(node) if node.op == "scan" else self.define([node])
            for node in recurrences:
                self.step_scan(node)
                decay = self.decay(node) if self.columns else f"multiply_across({self.decay(node)})"
                self.emit(f"{self.names[node]}_decay = multiply({self.names[node]}_decay, {decay})")
            for node in folds:
                self.emit(
                    f"{self.names[node]}_part = {node.detail}({self.names[node]}_part, {self.operand(node)})"
                )
            self.write(stage.stores, stage.checks)
            self.settle([self.names[node] for node in folds + scans if _compensated(node)])

    def step_scan(self, node: Node) -> None:
        name = self.names[node]
        last = "" if self.columns else "first_lane" if self.program.reverse else "last_lane"
        if node.detail == "linear":
            self.emit(f"{name} = {self.scanned(node, f'{name}_part')}", f"{name}_part = {last}({name})")
            return
        # The carry takes the vector's own total, so that the next step waits for one operation alone.
        self.emit(
            f"{name}_own = {self.scanned(node, '')}",
            f"{name} = {node.detail}({name}_part, {name}_own)",
            f"{name}_part = {node.detail}({name}_part, {last}({name}_own))",
        )
        if _compensated(node):
            self.emit(f"{name} = add({name}_total, {name})")

    def settle(self, sums: list[str]) -> None:
        if not sums:
            return
        with self.block(f"if step & {_SETTLE_EVERY - 1} == {_SETTLE_EVERY - 1}"):
            for name in sums:
                both = f"{name}_total, {name}_part"
                self.emit(f"{both} = add({both}), rounding_error({both})")

    def total(self, node: Node) -> str:
        name = self.names[node]
        value = f"add({name}_total, {name}_part)" if _compensated(node) else f"{name}_part"
        return value if self.columns or node.detail == "linear" else f"{node.detail}_across({value})"

    def state(self, node: Node) -> str:
        return self.as_read(f"load({self.names[node]}_state, {self.state_place(node, 0)})", node.dtype)

    def state_place(self, node: Node, half: int) -> str:
        """States are [pieces, 2, width]: a total, and the product of a linear scan's decays."""
        entry = f"(2 * task + {half})"
        return self.place(
            entry if node.per_column else f"{entry} * width + band" if self.columns else entry,
            node.per_column,
            False,
        )

    def save_state(self, node: Node) -> None:
        name = self.names[node]
        self.emit(f"store({name}_state, {self.state_place(node, 0)}, {self.total(node)})")
        if node.detail == "linear":
            self.emit(f"store({name}_state, {self.state_place(node, 1)}, {name}_decay)")

    def write(self, outputs: Iterable[int], checks: Iterable[int]) -> None:
        for i in outputs:
            output = self.program.outputs[i]
            place = self.place("item" if output.per_item else "row", output.per_column, output.per_item)
            self.emit(f"store(out{i}, {place}, {self.names[output.node]})")
        for i in checks:
            check = self.program.checks[i]
            span = "span" if self.is_wide(check) else "one"
            where = f"item, {int(not self.columns)}" if check.per_item else "row, 0"
            self.emit(f"note_failure(failures, {i}, {self.names[check]}, {span}, {where})")

    def finish_row(self) -> None:
        outputs = [i for i, output in enumerate(self.program.outputs) if not output.per_item]
        self.write(outputs, [i for i, check in enumerate(self.program.checks) if not check.per_item])
