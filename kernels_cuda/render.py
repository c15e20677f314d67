"""Prints a row program as CUDA C++ functions, which the .cu files call with a team of threads (program.cuh).

A program that combines becomes `run_row`, for a team that has the whole row, and `run_piece`, for one that
has a piece of a giant row. Any other becomes `run_tile` for its items and `finish_row` for per-row results.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from gpuragged.kernels_cuda.expressions import COMBINERS, PLACES, flag, is_storage, spell
from gpuragged.kernels_cuda.launch import c_type
from gpuragged.rows.nodes import FLOATING, UNIFORM, Node, in_order
from gpuragged.rows.program import Program, Stage

_FOR_TEAM = "template <class Team> __device__ __forceinline__ void {}(Team& team, OPERANDS)"
_INLINE = (*PLACES, "constant", "scalar")
# What uses one of these goes in a later loop, so that a thread's loads are all in flight together.
_AWAITED = ("load", "neighbour", "scan")
_ONE_INSTRUCTION = {"floor", "ceil", "trunc", "rint", "copysign"}
_LONG_CODE = {*FLOATING, "quotient", "modulo", "integer_power"} - _ONE_INSTRUCTION


def items_per_thread(program: Program) -> int:
    """About 64 bytes of loads in flight for each thread, or fewer where the unrolled code would be long."""
    item_nodes = [n for n in program.nodes if n.per_item]
    held = max(
        sum(n.dtype.itemsize for n in item_nodes if n.op in ("input", "load", "neighbour")),
        sum(n.dtype.itemsize for n in item_nodes if n.op == "scan"),
        sum(output.node.dtype.itemsize for output in program.outputs if output.per_item),
    )
    code = sum(3 * n.dtype.itemsize if n.op in _LONG_CODE else 1 for n in item_nodes)
    return 16 if held <= 4 and code <= 48 else 8 if held <= 16 and code <= 96 else 4


def partial_fields(program: Program) -> tuple[dict[Node, int], int]:
    """Where each reduction's and scan's state lies in the bytes that a piece saves, and their number."""
    fields, size = {}, 0
    for n in program.nodes:
        if n.op in ("reduce", "scan"):
            fields[n] = size
            size += 24 if n.detail == "linear" else 8
    return fields, size


def render(program: Program) -> str:
    moved = [n for n in program.nodes if n.op == "input" and n.per_item]
    moved += [output.node for output in program.outputs if output.per_item]
    operands = _operands(program)
    lines = [
        f"constexpr int ITEMS = {items_per_thread(program)};  // in each thread",
        f"constexpr int WIDEST = {max((n.dtype.itemsize for n in moved), default=1)};  // bytes in an item",
        f"constexpr bool HAS_COLUMNS = {flag(program.has_columns)};",
        '#include "program.cuh"',
        *(['#include "float16.cuh"'] if any(n.dtype.name == "float16" for n in program.nodes) else []),
        "#define OPERANDS " + ", ".join(operands),
        "#define OPERAND_NAMES " + ", ".join(operand.split()[-1] for operand in operands),
        *(_RowPrinter(program) if program.combines else _TilePrinter(program)).functions(),
    ]
    return "\n".join(lines) + "\n"


def _operands(program: Program) -> list[str]:
    return [
        "u64* failures",
        *(f"const {c_type(dtype)}* __restrict__ in{slot}" for slot, dtype in program.arrays.items()),
        *(f"i64 extent{slot}" for slot in program.tables),
        *(f"{'u16' if is_storage(n.dtype) else c_type(n.dtype)} scalar{n.slot}" for n in program.scalars),
        *(f"{c_type(output.node.dtype)}* __restrict__ out{i}" for i, output in enumerate(program.outputs)),
    ]


def _braces(head: str, lines: Iterable[str], tail: str = "") -> list[str]:
    return [f"{head} {{".lstrip(), *(f"  {line}" for line in lines), "}" + tail]


def _placed(lines: list[str], place: str = "team.at(k)") -> list[str]:
    return [f"const Place at = {place};", *lines] if any("at." in line for line in lines) else lines


@dataclass
class _Loop:
    """One loop over a thread's items."""

    arrays: dict[str, str] = field(default_factory=dict)  # the expression that each is set to
    parts: dict[str, str] = field(default_factory=dict)  # the expression that each reduction adds
    scans: list[str] = field(default_factory=list)  # the lines of those that wait for this loop

    def lines(self) -> list[str]:
        body = [f"{name}[k] = {value};" for name, value in self.arrays.items()]
        body += [f"if (k < team.count) {name}.add({value});" for name, value in self.parts.items()]
        cleared = [f"clear({', '.join(self.arrays)});"] if self.arrays else []
        return cleared + (_braces("EACH_ITEM(k, team.count)", _placed(body)) if body else []) + self.scans


class _Printer:
    """Prints nodes. Those that are `in_array` have a value for each of a thread's items."""

    def __init__(self, program: Program, in_array: Callable[[Node], bool]) -> None:
        self.program = program
        self.in_array = in_array
        self.names = {n: f"v{i}" for i, n in enumerate(program.nodes)}  # as in Program.describe

    def value(self, n: Node) -> str:
        return spell(n, ()) if n.op in _INLINE else self.names[n] + "[k]" * self.in_array(n)

    def expression(self, n: Node) -> str:
        return spell(n, [self.value(arg) for arg in n.args])

    def once(self, nodes: Iterable[Node]) -> list[str]:
        computed = [n for n in nodes if n.op not in _INLINE]
        return [f"const {c_type(n.dtype)} {self.names[n]} = {self.expression(n)};" for n in computed]

    def declare(self, nodes: Iterable[Node]) -> list[str]:
        return [f"{c_type(n.dtype)} {self.names[n]}[ITEMS];" for n in nodes if n.op not in _INLINE]

    def row_results(self) -> list[str]:
        outputs = [(i, output) for i, output in enumerate(self.program.outputs) if not output.per_item]
        checks = [(i, check) for i, check in enumerate(self.program.checks) if not check.per_item]
        return [
            *(f"at.store_for_row<{flag(o.per_column)}>(out{i}, {self.value(o.node)});" for i, o in outputs),
            *(f"if (!{self.value(check)}) report(failures + {i}, at.row);" for i, check in checks),
        ]

    def loops(self, nodes: Sequence[Node], stage: Stage | None = None) -> list[str]:
        """Computes `nodes` for a thread's items, and with a stage, reduces, stores and checks them."""
        inputs = [n for n in nodes if n.op == "input" and n.per_item]
        lines = [f"team.template fetch<{flag(n.per_column)}>(in{n.slot}, {self.names[n]});" for n in inputs]
        lines += self.after_fetching(inputs)
        loops: dict[int, _Loop] = defaultdict(_Loop)
        ready: dict[Node, int] = defaultdict(int)  # the first loop that may use the node
        for n in nodes:
            number, name = max((ready[arg] for arg in n.args), default=0), self.names[n]
            ready[n] = number + (n.op in _AWAITED)
            if n.op == "scan":
                loops[number].scans += self.with_item(f"scan_items(team, {name}_carry, {name}, ", n, ");")
            elif n.op not in _INLINE and n not in inputs:
                loops[number].arrays[name] = self.expression(n)
        ending = []
        if stage is not None:
            for n in stage.reductions:
                loops[ready[n.args[0]]].parts[f"{self.names[n]}_part"] = self.value(n.args[0])
            for n in stage.totals:
                fold = f"fold_items<{COMBINERS[n.detail]}, {c_type(n.dtype)}>"
                ending += self.with_item(f"team.advance({self.names[n]}_carry, {fold}(team, ", n, "));")
            for i in stage.stores:
                output = self.program.outputs[i]
                lines.append(f"{c_type(output.node.dtype)} result{i}[ITEMS];")
                loops[ready[output.node]].arrays[f"result{i}"] = self.value(output.node)
                ending.append(f"team.template store<{flag(output.per_column)}>(out{i}, result{i});")
            for i in stage.checks:
                check = self.program.checks[i]
                lines.append(f"bool holds{i}[ITEMS];")
                loops[ready[check]].arrays[f"holds{i}"] = self.value(check)
                ending.append(f"check_items(team, failures + {i}, holds{i});")
        return [*lines, *(line for number in sorted(loops) for line in loops[number].lines()), *ending]

    def after_fetching(self, inputs: Sequence[Node]) -> list[str]:
        return [f"team.template arrange<{flag(n.per_column)}>({self.names[n]});" for n in inputs]

    def with_item(self, head: str, scan: Node, tail: str) -> list[str]:
        """A call that takes a function from k to the scan's k-th item."""
        args = ", ".join(map(self.value, scan.args))
        item = f"affine({args})" if scan.detail == "linear" else args
        return _braces(f"{head}[&](int k)", _placed([f"return {item};"]), tail)


class _TilePrinter(_Printer):
    """A thread's items lie in any rows, so it computes the per-row values for each of them."""

    def __init__(self, program: Program) -> None:
        super().__init__(program, lambda n: n.varies != UNIFORM)
        results = [output.node for output in program.outputs if output.per_item]
        self.nodes = in_order([*results, *(check for check in program.checks if check.per_item)])

    def after_fetching(self, inputs: Sequence[Node]) -> list[str]:
        return [] if self.program.flat else ["team.find_rows();"]

    def functions(self) -> list[str]:
        program = self.program
        varying = [n for n in self.nodes if self.in_array(n)]
        # These are the same everywhere, and come before the tile has found its rows.
        tile = _placed(self.once(n for n in self.nodes if not self.in_array(n)), "{}") + self.declare(varying)
        for stage in program.stages:
            tile += self.loops(varying, stage)
        per_row = _Printer(program, lambda _: False)
        results_of_row = per_row.row_results()
        finish = per_row.once(program.setup) + results_of_row if results_of_row else []
        return [
            f"constexpr bool FINDS_ROWS = {flag(not program.flat)};",
            "",
            *_braces(_FOR_TEAM.format("run_tile"), tile),
            "",
            *_braces("__device__ __forceinline__ void finish_row(const Place& at, OPERANDS)", finish),
        ]


class _RowPrinter(_Printer):
    def __init__(self, program: Program) -> None:
        super().__init__(program, lambda n: n.per_item)

    def functions(self) -> list[str]:
        program = self.program
        return [
            f"constexpr bool HAS_SCANS = {flag(any(n.op == 'scan' for n in program.nodes))};",
            f"constexpr bool REVERSE = {flag(program.reverse)};",
            *self.function("run_row", self.whole_stages()),
            *self.function("run_piece", self.split_stages()),
        ]

    def function(self, name: str, stages: list[str]) -> list[str]:
        lines = ["const Place at = team.place;", *self.once(self.program.setup), *stages]
        if results := self.row_results():
            lines += _braces("if (team.leads)", results)
        return ["", *_braces(_FOR_TEAM.format(name), lines)]

    def whole_stages(self) -> list[str]:
        """Where the row is one tile, the items that earlier stages computed are still in registers."""
        stages = self.program.stages
        known: set[Node] = set()
        reused = []
        for stage in stages:
            used = {arg for n in (*stage.body, *stage.reductions) if n not in known for arg in n.args}
            used |= {self.program.outputs[i].node for i in stage.stores}
            used |= {self.program.checks[i] for i in stage.checks}
            reused.append([n for n in stage.body if n in known and n in used and n.op not in _INLINE])
            known.update(stage.body)
        kept = dict.fromkeys(n for nodes in reused for n in nodes)
        lines = self.declare(kept)
        known.clear()
        for number, (stage, wanted) in enumerate(zip(stages, reused, strict=True), 1):
            tile = []
            if wanted:
                tile += _braces(
                    "if (team.tiles() > 1)", self.items(in_order(wanted, within_items=True), wanted)
                )
            tile += self.items([n for n in stage.body if n not in known], kept, stage)
            known.update(stage.body)
            lines += [f"// stage {number}", *self.accumulators(stage.reductions)]
            lines += _braces("", [*self.accumulators(stage.body), *self.each_tile(stage, tile)])
            lines += self.reduced(stage, lambda n: f"team.total({self.names[n]}_part)")
        return lines

    def split_stages(self) -> list[str]:
        """A launch runs one stage, and reads what the earlier ones found."""
        fields, _ = partial_fields(self.program)
        lines = []
        for number, stage in enumerate(self.program.split_stages):
            work = self.accumulators([*stage.reductions, *stage.totals, *stage.body])
            work += [
                f"team.resume({fields[n]}, {self.names[n]}_carry);" for n in stage.body if n.op == "scan"
            ]
            work += self.each_tile(stage, self.items(stage.body, (), stage))
            work += [f"team.save({fields[n]}, {self.names[n]}_part);" for n in stage.reductions]
            work += [f"team.save({fields[n]}, {self.names[n]}_carry);" for n in stage.totals]
            if stage.reductions or stage.totals:
                work.append("return;")
            lines += _braces(f"if (team.stage == {number})", work)
            lines += self.reduced(stage, lambda n: f"team.template merged<{c_type(n.dtype)}>({fields[n]})")
        return lines

    def items(
        self, nodes: Sequence[Node], declared: Collection[Node], stage: Stage | None = None
    ) -> list[str]:
        return self.declare(n for n in nodes if n not in declared) + self.loops(nodes, stage)

    def accumulators(self, nodes: Iterable[Node]) -> list[str]:
        kinds = {"reduce": ("Reduction", "part"), "scan": ("Prefix", "carry")}
        return [
            f"{kinds[n.op][0]}<{COMBINERS[n.detail]}, {c_type(n.dtype)}> {self.names[n]}_{kinds[n.op][1]};"
            for n in nodes
            if n.op in kinds
        ]

    def each_tile(self, stage: Stage, lines: list[str]) -> list[str]:
        settle = [f"if (tile > 0) {self.names[n]}_part.settle();" for n in stage.reductions]
        return _braces(
            "for (int tile = 0; tile < team.tiles(); tile++)", ["team.seek(tile);", *settle, *lines]
        )

    def reduced(self, stage: Stage, total: Callable[[Node], str]) -> list[str]:
        totals = [f"const {c_type(n.dtype)} {self.names[n]} = {total(n)};" for n in stage.reductions]
        return totals + self.once(stage.then)
