"""A row program as Numba source: the loops around its values.

Without columns the lanes run along the rows: eight rows of up to 8 items share a vector, a row of up to 16 or
64 stays in registers, and a longer one is walked once for each stage. With columns the lanes run across
those, an item at a time. Giant rows have a kernel of their own, which runs one stage on one piece.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

import numpy as np

from gpuragged.kernels_cpu import lanes as lane_operations
from gpuragged.kernels_cpu.kernel import storage_name
from gpuragged.kernels_cpu.render_values import Values, as_read, literal, type_name
from gpuragged.kernels_cpu.spans import BATCH
from gpuragged.rows.nodes import FLOATING, INT64, Node
from gpuragged.rows.program import Program, Stage

BAND = 1024  # columns per task
COMMON = ("splits", "failures", "count", "width", "chunk", "giant", "pieces", "phase")
_POINTERS = ("splits", "failures", "pieces")
_SETTLE_EVERY = 16  # vectors that a float sum takes in before it joins its compensated total
_AHEAD = 2048  # bytes between a load and its prefetch
_IDS_AHEAD = 16
_CACHED = 1 << 20  # bytes of a table that needs no prefetch
_COSTLY = set(FLOATING) - {"floor", "ceil", "trunc", "rint", "copysign", "divide"}
_IMPORTS = """from math import inf, nan
from numba import boolean, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from gpuragged.kernels_cpu.kernel import first_above
from gpuragged.kernels_cpu.memory import data_of, prefetch
from gpuragged.kernels_cpu.spans import batch, too_long
from gpuragged.kernels_cpu.lanes import """


def has_state(node: Node) -> bool:
    return node.op in ("reduce", "scan")


def _compensated(node: Node) -> bool:
    return node.detail == "add" and node.dtype.kind == "f"


def _parked(program: Program) -> dict[Node, int]:
    """The costly values that several stages need, each with an output that only the last stage writes."""
    if len(program.stages) < 2:
        return {}
    *earlier, last = program.stages
    spare = {(program.outputs[i].node.dtype, program.outputs[i].per_column): i for i in last.stores}
    repeated = (node for node in reversed(last.body) if any(node in stage.body for stage in earlier))
    return {
        node: spare.pop(form)
        for node in repeated
        if node.op in _COSTLY and (form := (node.dtype, node.per_column)) in spare
    }


class Renderer(Values):
    """The frame holds COMMON, the arrays, the tables' lengths, the scalars, the outputs, then any states."""

    def __init__(self, program: Program, lanes: int) -> None:
        super().__init__(program)
        self.lanes, self.parked = lanes, _parked(program)

    def whole_rows(self) -> str:
        """The kernel for a chunk of rows, less the giant ones; or for a chunk of a flat program's items."""
        with self.entry(states=[]):
            if self.program.flat:
                self.emit("begin = task * chunk", "end = room_end = min(begin + chunk, count)")
                self.all_stages()
            else:
                self.emit(
                    "first_row = first_above(splits, count, task * chunk - 1, 1)",
                    "last_row = first_above(splits, count, task * chunk + chunk - 1, 1)",
                    "chunk_end = splits[last_row]",
                )
                with self.each_row():
                    for lanes in () if self.columns else sorted({16, self.lanes}):
                        with self.block(f"if length <= {lanes}"):
                            self.emit("item = start", f"span = span{lanes}(length, room_end - start)")
                            self.in_registers()
                            self.emit("continue")
                    with self.block("if length <= giant"):
                        self.all_stages()
        return self.source()

    def pieces(self) -> str:
        """The kernel for stage `phase` of one piece. Past the last stage, it writes the per-row results.

        Each piece leaves its totals in the states. Between phases the host merges them: a reduction's into
        the row's value, and a scan's into what the piece starts from.
        """
        with self.entry(states=[node for node in self.program.nodes if has_state(node)]):
            self.emit(
                "row, begin, end = pieces[3 * task], pieces[3 * task + 1], pieces[3 * task + 2]",
                "start, room_end = splits[row], end",
                "length = splits[row + 1] - start",
            )
            with self.each_column():
                for number, stage in enumerate(self.program.split_stages):
                    with self.block(f"if phase == {number}"):
                        self.walk(stage, from_memory=True, in_piece=True)
                        for node in stage.reductions + stage.totals:
                            self.save_state(node)
                        self.emit("continue" if self.columns else "return")
                    self.emit(*(f"{self.names[node]} = {self.state(node)}" for node in stage.reductions))
                    self.define(stage.then)
                with self.block("if begin == start"):
                    self.write_row()
        return self.source()

    def source(self) -> str:
        body = "\n".join(self.lines)
        used = sorted({name for name in re.findall(r"\b(\w+)\(", body) if hasattr(lane_operations, name)})
        return f"{_IMPORTS}{', '.join(used)}\n\n{body}\n"

    @contextlib.contextmanager
    def entry(self, states: list[Node]) -> Iterator[None]:
        program = self.program
        pointers = [(self.arrays[slot], dtype) for slot, dtype in program.arrays.items()]
        results = [(f"out{i}", output.node.dtype) for i, output in enumerate(program.outputs)]
        results += [(f"{self.names[node]}_state", node.dtype) for node in states]
        fields = [
            *(_pointer(name, INT64) if name in _POINTERS else f"{name} = frame[{{}}]" for name in COMMON),
            *(_pointer(*pair) for pair in pointers),
            *(f"{self.arrays[slot]}_extent = frame[{{}}]" for slot in program.tables),
            *(f"{self.names[node]} = {_scalar(node)}" for node in program.scalars),
            *(_pointer(*pair) for pair in results),
        ]
        with self.block("def entry(frame, task)"):
            self.emit(*(field.format(place) for place, field in enumerate(fields)), "one = span1(1, 1)")
            self.define(node for node in program.setup if not node.varies and node.op != "scalar")
            if self.columns:
                self.emit(
                    f"task, band = divmod(task, (width + {BAND - 1}) // {BAND})",
                    f"band_end = min(width, (band + 1) * {BAND})",
                )
            yield

    @contextlib.contextmanager
    def each_row(self) -> Iterator[None]:
        """Runs the rows that batches can take, and yields inside a loop over the others."""
        bounds = "start = begin = splits[row]", "end = splits[row + 1]", "length = end - start"
        offsets = {node.args[0] for node in self.program.nodes if node.op == "neighbour"}
        if self.columns or any(offset.varies for offset in offsets):
            with self.block("for row in range(first_row, last_row)"):
                self.emit(*bounds, "room_end = chunk_end")
                yield
            return
        # A batch reads and writes without masks, so it keeps away from the ends.
        reaches = sorted(f"abs(number({self.names[offset]}))" for offset in offsets)
        self.emit(f"margin = max(0, {', '.join(reaches) or 0})", f"last_start = chunk_end - margin - {BATCH}")
        inside = f"margin <= splits[first] and splits[first + {BATCH - 1}] <= last_start"
        with self.block(f"for first in range(first_row, last_row, {BATCH})"):
            self.emit(f"left = every = (1 << min(last_row - first, {BATCH})) - 1")
            with self.block(f"if first + {BATCH} <= last_row and {inside}"):
                self.emit(
                    f"row, item, span, each = first, 0, batch(splits, first), span{BATCH}({BATCH}, {BATCH})"
                )
                self.emit("left = too_long(span)")
                with self.block("if left != every"):
                    self.batched = True
                    self.prefetch(self.program.nodes, "splits[first]")
                    self.in_registers()
                    self.batched = False
            self.emit("none_done = left == every")
            with self.block("while left"):
                self.emit("row = first + trailing_zeros(left)", "left &= left - 1", *bounds)
                self.emit("room_end = chunk_end if none_done else end")
                yield

    @contextlib.contextmanager
    def each_column(self) -> Iterator[None]:
        with contextlib.ExitStack() as loop:
            if self.columns:
                loop.enter_context(self.block(f"for column in range(band * {BAND}, band_end, {self.lanes})"))
                self.emit(f"span = span{self.lanes}(band_end - column, band_end - column)")
            self.define(node for node in self.program.setup if node.varies)
            yield

    def all_stages(self) -> None:
        with self.each_column():
            for number, stage in enumerate(self.program.stages):
                self.walk(stage, from_memory=number == 0)
                self.emit(*(f"{self.names[node]} = {self.total(node)}" for node in stage.reductions))
                self.define(stage.then)
            self.write_row()

    def prefetch(self, nodes: tuple[Node, ...], item: str) -> None:
        """The hardware's own prefetcher stops at each page, and at each mispredicted end of a row."""
        for node in nodes:
            if node.op == "load" and node.detail[1]:
                self.prefetch_entry(node)
            if node.op == "input" and node.per_item and node.per_column == self.columns:
                array, line = self.arrays[node.slot], 64 // node.dtype.itemsize
                first = f"{item}{' * width + column' * self.columns}"
                ahead = (
                    (-1 if self.program.reverse and not self.batched else 1) * _AHEAD // node.dtype.itemsize
                )
                lanes = BATCH * BATCH // 2 if self.batched else self.lanes
                self.emit(*(f"prefetch({array}, {first} + {ahead + lane})" for lane in range(0, lanes, line)))

    def prefetch_entry(self, load: Node) -> None:
        """For table[ids], with columns: the entry that an id some items on names."""
        ids = load.args[0].args[0] if load.args[0].op == "cast" else load.args[0]
        if ids.op == "input" and ids.per_item and ids.dtype.kind in "iu":
            later = f"{self.arrays[ids.slot]}[min(item + {_IDS_AHEAD}, room_end - 1)]"
            table, lines = self.arrays[load.slot], range(0, self.lanes + 1, 64 // load.dtype.itemsize)
            with self.block(f"if {table}_extent * width > {_CACHED // load.dtype.itemsize}"):
                self.emit(f"soon = int64({later}) * width + column")
                self.emit(*(f"prefetch({table}, soon + {lane})" for lane in lines))

    def walk(self, stage: Stage, from_memory: bool, in_piece: bool = False) -> None:
        """One pass over the items from `begin` to `end`."""
        scans = [node for node in stage.body if node.op == "scan"]
        recurrences = [node for node in stage.totals if node.detail == "linear"]
        folds = [node for node in stage.reductions + stage.totals if node not in recurrences]
        for node in folds + scans + recurrences:
            self.start(node, is_fold=node in folds, resume=in_piece and node in scans)
        for node in recurrences:
            self.emit(f"{self.names[node]}_decay = add({self.names[node]}_part, {literal(1, node.dtype)})")
        stride, reverse = 1 if self.columns else self.lanes, self.program.reverse
        self.emit(f"steps = (end - begin + {stride - 1}) >> {stride.bit_length() - 1}")
        with self.block("for step in range(steps)"):
            self.emit(f"item = begin + {'(steps - 1 - step)' if reverse else 'step'} * {stride}")
            if not self.columns:  # going forward, whatever is written past the row is written again later
                self.emit(f"span = span{self.lanes}(end - item, {'end' if reverse else 'room_end'} - item)")
            if from_memory:
                self.prefetch(stage.body, "item")
            for node in stage.body:
                if node in self.parked and not in_piece:
                    self.park(node, stage)
                elif node.op == "scan":
                    self.step_scan(node)
                else:
                    self.define([node])
            for node in recurrences:
                self.step_scan(node)
                decay = self.decay(node) if self.columns else f"multiply_across({self.decay(node)}, span)"
                self.emit(f"{self.names[node]}_decay = multiply({self.names[node]}_decay, {decay})")
            for node in folds:
                part = f"{self.names[node]}_part"
                self.emit(f"{part} = {node.detail}({part}, {self.operand(node)})")
            self.write(stage.stores, stage.checks)
            self.settle([self.names[node] for node in folds + scans if _compensated(node)])

    def park(self, node: Node, stage: Stage) -> None:
        """The first stage that needs the value leaves it in an output, and the later ones read it there."""
        place = f"out{self.parked[node]}, {self.place('item', node.per_column, True)}"
        if stage is next(each for each in self.program.stages if node in each.body):
            self.define([node])
            self.emit(f"store({place}, {self.names[node]})")
        else:
            self.emit(f"{self.names[node]} = load({place})")

    def start(self, node: Node, is_fold: bool, resume: bool) -> None:
        """A fold accumulates in every lane. A scan carries one value, or one for each column."""
        name, neutral = self.names[node], self.neutral(node)
        if node.per_column if self.columns else is_fold:
            neutral = f"spread({neutral}, span{self.lanes}(0, 0))"
        self.emit(f"{name}_part = {self.state(node) if resume else neutral}")
        if _compensated(node):
            self.emit(f"{name}_total, {name}_part = {name}_part, {neutral}")

    def step_scan(self, node: Node) -> None:
        name = self.names[node]
        last = "" if self.columns else "first_lane" if self.program.reverse else "last_lane"
        if node.detail == "linear":
            self.emit(f"{name} = {self.scanned(node, f'{name}_part')}", f"{name}_part = {last}({name})")
            return
        # The carry takes the vector's own total, so that the next step waits for one operation alone.
        self.emit(
            f"{name}_own = {self.scanned(node)}",
            f"{name} = {node.detail}({name}_part, {name}_own)",
            f"{name}_part = {node.detail}({name}_part, {last}({name}_own))",
        )
        if _compensated(node):
            self.emit(f"{name} = add({name}_total, {name})")

    def settle(self, sums: list[str]) -> None:
        if sums:
            with self.block(f"if step & {_SETTLE_EVERY - 1} == {_SETTLE_EVERY - 1}"):
                for both in (f"{name}_total, {name}_part" for name in sums):
                    self.emit(f"{both} = add({both}), rounding_error({both})")

    def total(self, node: Node) -> str:
        name = self.names[node]
        value = f"add({name}_total, {name}_part)" if _compensated(node) else f"{name}_part"
        if self.columns or node.detail == "linear":
            return value
        return f"{node.detail}_across({value}, span{self.lanes}(0, 0))"

    def state(self, node: Node) -> str:
        return as_read(f"load({self.names[node]}_state, {self.state_place(node, 0)})", node.dtype)

    def state_place(self, node: Node, half: int) -> str:
        """States are [pieces, 2, width]: a total, and the product of a linear scan's decays."""
        own_band = " * width + band" * (self.columns and not node.per_column)
        return self.place(f"(2 * task + {half}){own_band}", node.per_column, False)

    def save_state(self, node: Node) -> None:
        name = self.names[node]
        self.emit(f"store({name}_state, {self.state_place(node, 0)}, {self.total(node)})")
        if node.detail == "linear":
            self.emit(f"store({name}_state, {self.state_place(node, 1)}, {name}_decay)")


def _pointer(name: str, dtype: np.dtype) -> str:
    return f"{name} = data_of(frame[{{}}], {storage_name(dtype)})"


def _scalar(node: Node) -> str:
    """The frame holds a float's bits, and any other number's value."""
    if node.dtype.kind != "f":
        return f"single({type_name(node.dtype)}, frame[{{}}])"
    return f"bitcast(single(uint{8 * node.dtype.itemsize}, frame[{{}}]), {type_name(node.dtype)})"
