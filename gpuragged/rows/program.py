"""Lowering: nodes become stages, each one pass over a row. Done once, for both back ends."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpuragged.rows.nodes import COLUMN, ITEM, ROW, Node, in_order

MAX_NODES = 2_000
MAX_OPERANDS = 200  # CUDA takes 4 KB of kernel arguments


class Output(NamedTuple):
    """A result, laid out per ITEM or per ROW, with or without COLUMN. The node may vary less than that."""

    node: Node
    layout: int

    @property
    def per_item(self) -> bool:
        return self.layout & ITEM == ITEM

    @property
    def per_column(self) -> bool:
        return bool(self.layout & COLUMN)


@dataclass(frozen=True)
class Stage:
    """One pass over a row's items."""

    body: tuple[Node, ...]  # per-item nodes in order, the scans among them
    reductions: tuple[Node, ...]  # accumulated over the pass
    totals: tuple[Node, ...]  # scans whose total over each piece a later stage starts from
    stores: tuple[int, ...]  # which of the program's outputs are written
    checks: tuple[int, ...]  # which of its checks are made
    then: tuple[Node, ...]  # per-row nodes in order, that this pass's reductions make known


class Program:
    """A lowered row function. Per-row outputs and checks come after the last stage.

    A kernel takes one array for each of `arrays` and one value for each of `scalars`, in that order.
    """

    def __init__(self, outputs: tuple[Output, ...], checks: tuple[Node, ...], reverse: bool) -> None:
        self.outputs = outputs
        self.checks = checks  # bool nodes that must hold everywhere
        self.reverse = reverse  # every scan runs from the row's end
        self.nodes = in_order([*(output.node for output in outputs), *checks])
        readers = [n for n in self.nodes if n.op in ("input", "load", "neighbour")]
        self.arrays = {n.slot: n.dtype for n in readers}
        self.tables = tuple(dict.fromkeys(n.slot for n in readers if n.op == "load"))
        self.scalars = tuple(n for n in self.nodes if n.op == "scalar")
        if len(self.nodes) > MAX_NODES or len(self.arrays) + len(self.scalars) + len(outputs) > MAX_OPERANDS:
            raise ValueError(
                f"the row function is too large to fuse: the limits are {MAX_NODES} operations and "
                f"{MAX_OPERANDS} arrays and numbers. Split it into several calls."
            )
        self.has_columns = any(n.per_column for n in self.nodes) or any(out.per_column for out in outputs)
        self.combines = any(n.op in ("reduce", "scan") for n in self.nodes)
        # A flat program never looks at where rows begin, so it runs without splits.
        self.flat = all(output.per_item for output in outputs) and not any(map(_needs_rows, self.nodes))
        self.flat &= all(check.per_item for check in checks)
        # `setup` holds the per-row and uniform nodes that need no pass. `stages` is for a worker that
        # walks a whole row, and `split_stages` for a row cut into pieces, where a scan costs a pass more.
        self.setup, self.stages = self._schedule(split=False)
        _, self.split_stages = self._schedule(split=True)
        self.compiled: dict[Any, Any] = {}  # for the back ends' kernels

    def _schedule(self, split: bool) -> tuple[tuple[Node, ...], tuple[Stage, ...]]:
        waits: dict[Node, int] = {}  # how many passes end before the node's value is known
        for n in self.nodes:
            own_pass = n.op == "reduce" or (split and n.op == "scan")
            waits[n] = max((waits[arg] for arg in n.args), default=0) + own_pass
        stores = {i: output.node for i, output in enumerate(self.outputs) if output.per_item}
        checks = {i: check for i, check in enumerate(self.checks) if check.per_item}
        count = max([0, *waits.values(), *(waits[n] + 1 for n in (*stores.values(), *checks.values()))])

        def per_row_after(passes: int) -> tuple[Node, ...]:
            return tuple(n for n in self.nodes if waits[n] == passes and not n.per_item and n.op != "reduce")

        def stage(number: int) -> Stage:
            finished = [n for n in self.nodes if waits[n] == number + 1]
            reductions = tuple(n for n in finished if n.op == "reduce")
            totals = tuple(n for n in finished if split and n.op == "scan")
            stored = {i: n for i, n in stores.items() if waits[n] == number}
            checked = {i: n for i, n in checks.items() if waits[n] == number}
            needed = [
                *(arg for n in reductions + totals for arg in n.args),
                *stored.values(),
                *checked.values(),
            ]
            body = in_order(needed, within_items=True)
            return Stage(body, reductions, totals, tuple(stored), tuple(checked), per_row_after(number + 1))

        return per_row_after(0), tuple(map(stage, range(count)))

    def describe(self) -> str:
        """The stages as text."""
        names = {n: f"v{i}" for i, n in enumerate(self.nodes)}

        def line(n: Node) -> str:
            detail = "" if n.detail is None else f"[{n.detail}]"
            return f"  {names[n]}: {n.dtype} = {n.op}{detail}({', '.join(names[arg] for arg in n.args)})"

        lines = ["setup", *map(line, self.setup)] if self.setup else []
        for number, stage in enumerate(self.stages, 1):
            lines += [f"stage {number}", *map(line, stage.body + stage.reductions + stage.then)]
        lines.append("return " + ", ".join(names[output.node] for output in self.outputs))
        return "\n".join(lines)


def _needs_rows(n: Node) -> bool:
    return n.varies & ITEM == ROW or n.op in ("position", "neighbour", "scan")


@functools.lru_cache(maxsize=4096)
def lower(outputs: tuple[Output, ...], checks: tuple[Node, ...] = (), reverse: bool = False) -> Program:
    return Program(outputs, checks, reverse)
