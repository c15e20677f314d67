"""Prints a row program as CUDA C++ functions, which the schedules in the .cu files call with a team of threads.

A program that combines becomes `run_row`, for a team that has the whole row, and `run_piece`, for one that has
a piece of a giant row. Any other becomes `run_tile`, for its items, and `finish_row`, for its per-row results.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from gpuragged.kernels_cuda.expressions import COMBINERS, PLACES, flag, is_storage, spell
from gpuragged.kernels_cuda.launch import c_type
from gpuragged.rows.nodes import FLOATING, ROW, UNIFORM, Node, in_order
from gpuragged.rows.program import Program, Stage

_INLINE = (*PLACES, "constant", "scalar")
# What uses one of these goes in a later loop, so that a thread's loads are all in flight together.
_AWAITED = ("load", "neighbour", "scan")
_LONG_CODE = {*FLOATING, "quotient", "modulo", "integer_power"} - {
    "floor",
    "ceil",
    "trunc",
    "rint",
    "copysign",
}


def items_per_thread(program: Program) -> int:
    """About 64 bytes of loads in flight for each thread; fewer items where the unrolled code would be long."""
    item_nodes = [n for n in program.nodes if n.per_item]
    held = max(
        sum(n.dtype.itemsize for n in item_nodes if n.op in ("input", "load", "neighbour")),
        sum(n.dtype.itemsize for n in item_nodes if n.op == "scan"),
        sum(output.node.dtype.itemsize for output in program.outputs if output.per_item),
    )
    code = sum(3 * n.dtype.itemsize if n.op in _LONG_CODE else 1 for n in item_nodes)
    return 16 if held <= 4 and code <= 48 else 8 if held <= 16 and code <= 96 else 4


def short_limit(program: Program) -> int:
    """The longest row that short_rows.cu takes."""
    return 256 if program.has_columns else 32 * items_per_thread(program)


def partial_fields(program: Program) -> tuple[dict[Node, int], int]:
    """Where each reduction's and scan's state lies among the bytes that a piece saves, and how many they are."""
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


def _placed(lines: list[str], item: str = "k") -> list[str]:
    return [f"const Place at = team.at({item});", *lines] if any("at." in line for line in lines) else lines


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

    def loops(
        self, nodes: Sequence[Node], fetched: Callable[[list[Node]], list[str]], stage: Stage | None = None
    ) -> list[str]:
        """Computes `nodes` for a thread's items, and with a stage, reduces, stores and checks them."""
        inputs = [n for n in nodes if n.op == "input" and n.per_item]
        lines = [f"team.template fetch<{flag(n.per_column)}>(in{n.slot}, {self.names[n]});" for n in inputs]
        lines += fetched(inputs)
        ready: dict[Node, int] = defaultdict(int)  # the first loop that may use the node
        within: dict[int, list[str]] = defaultdict(list)
        after: dict[int, list[str]] = defaultdict(list)
        for n in nodes:
            loop = max((ready[arg] for arg in n.args), default=0)
            ready[n] = loop + (n.op in _AWAITED)
            if n.op == "scan":
                name = self.names[n]
                after[loop] += self.with_item(f"scan_items(team, {name}_carry, {name}, ", n, ");")
            elif n.op not in _INLINE and n not in inputs:
                within[loop].append(f"{self.value(n)} = {self.expression(n)};")
        ending = []
        if stage is not None:
            for n in stage.reductions:
                within[ready[n.args[0]]].append(f"{self.names[n]}_part.add({self.value(n.args[0])});")
            for n in stage.totals:
                fold = f"fold_items<{COMBINERS[n.detail]}, {c_type(n.dtype)}>"
                ending += self.with_item(f"team.advance({self.names[n]}_carry, {fold}(team, ", n, "));")
            for i in stage.stores:
                output = self.program.outputs[i]
                lines.append(f"{c_type(output.node.dtype)} result{i}[ITEMS];")
                within[ready[output.node]].append(f"result{i}[k] = {self.value(output.node)};")
                ending.append(f"team.template store<{flag(output.per_column)}>(out{i}, result{i});")
            for i in stage.checks:
                check = self.program.checks[i]
                lines.append(f"bool holds{i}[ITEMS];")
                within[ready[check]].append(f"holds{i}[k] = {self.value(check)};")
                ending.append(f"check_items(team, failures + {i}, holds{i});")
        for loop in sorted({*within, *after}):
            if within[loop]:
                lines += _braces("EACH_ITEM(k, team.count)", _placed(within[loop]))
            lines += after[loop]
        return lines + ending

    def with_item(self, head: str, scan: Node, tail: str) -> list[str]:
        """A call that takes a function from k to the scan's k-th item."""
        args = ", ".join(map(self.value, scan.args))
        item = f"affine({args})" if scan.detail == "linear" else args
        return _braces(f"{head}[&](int k)", _placed([f"return {item};"]), tail)


class _TilePrinter(_Printer):
    """A thread's items lie in any rows, so it computes the per-row values for each of them."""

    def __init__(self, program: Program) -> None:
        super().__init__(program, lambda n: n.varies != UNIFORM)

    def functions(self) -> list[str]:
        program = self.program
        results = [*(output.node for output in program.outputs if output.per_item)]
        nodes = in_order([*results, *(check for check in program.checks if check.per_item)])
        varying = [n for n in nodes if self.in_array(n)]
        finds_rows = any(
            n.op in ("position", "neighbour") or (n.varies & ROW and not n.per_item) for n in nodes
        )
        tile = _placed(self.once(n for n in nodes if not self.in_array(n)), "0") + self.declare(varying)
        for stage in program.stages:
            tile += self.loops(varying, lambda _: ["team.find_rows();"] * finds_rows, stage)
        per_row = _Printer(program, lambda _: False)
        results_of_row = per_row.row_results()
        finish = per_row.once(program.setup) + results_of_row if results_of_row else []
        return [
            f"constexpr bool FINDS_ROWS = {flag(finds_rows)};",
            "",
            *_braces("template <class Team> DEVICE void run_tile(Team& team, OPERANDS)", tile),
            "",
            *_braces("DEVICE void finish_row(const Place& at, OPERANDS)", finish),
        ]


class _RowPrinter(_Printer):
    def __init__(self, program: Program) -> None:
        super().__init__(program, lambda n: n.per_item)

    def functions(self) -> list[str]:
        program = self.program
        return [
            f"constexpr int SHORT = {short_limit(program)};",
            f"constexpr bool HAS_SCANS = {flag(any(n.op == 'scan' for n in program.nodes))};",
            f"constexpr bool REVERSE = {flag(program.reverse)};",
            *self.function("run_row", self.whole_stages()),
            *self.function("run_piece", self.split_stages()),
        ]

    def function(self, name: str, stages: list[str]) -> list[str]:
        lines = ["const Place at = team.place;", *self.once(self.program.setup), *stages]
        if results := self.row_results():
            lines += _braces("if (team.leads)", results)
        return ["", *_braces(f"template <class Team> DEVICE void {name}(Team& team, OPERANDS)", lines)]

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
        def arrange(inputs: list[Node]) -> list[str]:
            return [f"team.arrange({self.names[n]});" for n in inputs]

        return self.declare(n for n in nodes if n not in declared) + self.loops(nodes, arrange, stage)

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
