"""Running a row program: chunks of whole rows, then each stage over the pieces of any giant rows."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Sequence

import numpy as np

from gpuragged.backend import Rows
from gpuragged.kernels_cpu.kernel import Compiled, tasks_for
from gpuragged.kernels_cpu.render import BAND, COMMON, Renderer, has_state
from gpuragged.kernels_cpu.spans import HAS_MASKS
from gpuragged.rows.nodes import Node, identity
from gpuragged.rows.program import Program

_CHUNK = 1 << 15  # rows plus values in a task; also a giant row's piece
_GIANT = 4  # chunks: about what a core's cache holds from one stage to the next
_MIN_PIECE = 256  # items, which keeps the pieces' states a small fraction of wide values
_LONG_PROGRAM = 40  # nodes, past which wide vectors spill and compile slowly
_NO_FAILURE = np.iinfo(np.int64).max
_NOTHING = np.empty(0, np.int64)


def _lanes(program: Program, width: int) -> int:
    if program.has_columns:
        return next((lanes for lanes in (4, 16, 32) if width <= lanes), 64)
    # Wider vectors share out a loop's own cost and mispredict less, where their unused lanes are free.
    if not HAS_MASKS or len(program.nodes) > _LONG_PROGRAM:
        return 16
    return 32 if program.flat or any(dtype.itemsize > 4 for dtype in program.arrays.values()) else 64


def render_rows(program: Program) -> str:
    return Renderer(program, _lanes(program, 16)).whole_rows()


class _Kernels:
    """One program's kernels for one number of lanes, each compiled when it is first needed."""

    def __init__(self, program: Program, lanes: int) -> None:
        self.program, self.lanes = program, lanes
        self.whole_rows = Compiled(Renderer(program, lanes).whole_rows())
        self._pieces: Compiled | None = None
        self.table_places = [list(program.arrays).index(slot) for slot in program.tables]
        scalars = "".join(
            {"f": "f4x", "d": "d", "L": "Q", "Q": "Q", "?": "?7x"}.get(n.dtype.char, "q")
            for n in program.scalars
        )
        self.pack = struct.Struct(
            f"={len(COMMON) + len(program.arrays) + len(program.tables)}q{scalars}{len(program.outputs)}q"
        ).pack

    @property
    def pieces(self) -> Compiled:
        if self._pieces is None:
            self._pieces = Compiled(Renderer(self.program, self.lanes).pieces())
        return self._pieces


def _kernels(program: Program, lanes: int) -> _Kernels:
    if (key := ("cpu lanes", lanes)) not in program.compiled:
        program.compiled[key] = _Kernels(program, lanes)
    return program.compiled[key]


def run_rows(
    program: Program,
    rows: Rows,
    width: int,
    arrays: Sequence[np.ndarray],
    scalars: Sequence[np.generic],
    outputs: Sequence[np.ndarray],
) -> Sequence[int]:
    if (kernels := program.compiled.get(key := ("cpu", width))) is None:
        kernels = program.compiled[key] = _kernels(program, _lanes(program, width))
    failures = np.full(len(program.checks), _NO_FAILURE) if program.checks else _NOTHING
    extents = [len(arrays[i]) for i in kernels.table_places] if kernels.table_places else ()
    operands = (*map(id, arrays), *extents, *scalars, *map(id, outputs))
    chunk, bands = (_CHUNK, 1) if width == 1 else (_CHUNK // min(width, BAND), tasks_for(width, BAND))
    if program.flat:
        frame = kernels.pack(
            id(_NOTHING), id(failures), rows.total, width, chunk, 0, id(_NOTHING), 0, *operands
        )
        kernels.whole_rows(tasks_for(rows.total, chunk) * bands, frame)
    else:
        piece = max(chunk, _MIN_PIECE)
        giant = _GIANT * piece if program.stages else rows.total
        common = (id(rows.splits), id(failures), rows.count, width, chunk, giant)
        frame = kernels.pack(*common, id(_NOTHING), 0, *operands)
        kernels.whole_rows(tasks_for(rows.count + rows.total, chunk) * bands, frame)
        if rows.total > giant and len(pieces := _pieces_of_giants(rows, giant, piece)):
            states = {n: np.zeros((len(pieces), 2, width), n.dtype) for n in program.nodes if has_state(n)}
            addresses = struct.pack(f"={len(states)}q", *map(id, states.values()))
            for phase, stage in enumerate((*program.split_stages, None)):
                frame = kernels.pack(*common, id(pieces), phase, *operands) + addresses
                kernels.pieces(len(pieces) * bands, frame)
                for node in stage.reductions + stage.totals if stage else ():
                    _merge(node, states[node], pieces, program.reverse)
    return [-1 if where == _NO_FAILURE else where for where in failures.tolist()] if program.checks else ()


def _pieces_of_giants(rows: Rows, giant: int, piece: int) -> np.ndarray:
    """[pieces, 3]: the row, and the piece's first and last items."""
    if (pieces := rows.plans.get(("cpu pieces", piece))) is None:
        splits = rows.splits
        # A row longer than the gap between probes holds one, so the other rows need no look.
        probed = np.unique(np.searchsorted(splits, np.arange(0, rows.total, giant), "right") - 1)
        giants = probed[splits[probed + 1] - splits[probed] > giant].tolist()
        cuts = [
            (row, begin, min(begin + piece, splits[row + 1]))
            for row in giants
            for begin in range(splits[row], splits[row + 1], piece)
        ]
        pieces = rows.plans["cpu pieces", piece] = np.array(cuts, np.int64).reshape(-1, 3)
    return pieces


def _merge(node: Node, states: np.ndarray, pieces: np.ndarray, reverse: bool) -> None:
    """Turns each piece's totals into the row's (a reduction), or into what the piece starts from (a scan)."""
    edges = [0, *(np.flatnonzero(np.diff(pieces[:, 0])) + 1).tolist(), len(pieces)]
    exact = np.longdouble if node.dtype.kind == "f" else node.dtype
    with np.errstate(all="ignore"):
        for first, last in itertools.pairwise(edges):
            own = states[first:last][:: -1 if reverse else 1]
            totals = own[:, 0]
            if node.op == "reduce":
                totals[:] = getattr(np, node.detail).reduce(totals, dtype=exact)
            elif node.detail == "linear":
                before = np.zeros_like(totals[0])
                for total, decay in own:
                    total[:], before = before, np.where(before == 0, total, total + decay * before)
            else:
                totals[1:] = getattr(np, node.detail).accumulate(totals[:-1], dtype=exact)
                totals[0] = identity(node.detail, node.dtype)
