"""NumPy: reduceat and repeat, or a plain loop where the rows are long."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gpuragged.bench import reference
from gpuragged.bench.inputs import TOP
from gpuragged.bench.peers.base import require
from gpuragged.bench.peers.composed import Composed, Jagged
from gpuragged.bench.rows import Rows, splits_of

UFUNCS = {"sum": "add", "max": "maximum", "min": "minimum"}


def _rows(x: Jagged) -> list[np.ndarray]:
    require(x.values.size >= 200 * len(x.lengths), "too many rows for a loop")
    return [x.values[start:stop] for start, stop in itertools.pairwise(x.splits.tolist())]


def _joined(rows: Iterable[np.ndarray]) -> Rows:
    rows = list(rows)
    return Rows(np.concatenate(rows), splits_of([len(row) for row in rows]))


def _looped(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[Any, Jagged], Rows]:
    return lambda _, x: _joined(function(row) if len(row) else row for row in _rows(x))


def _looped_reduction(function: Callable[..., Any]) -> Callable[[Any, Jagged], np.ndarray]:
    return lambda _, x: np.array(
        [function(row if len(row) else x.values[:1] * 0, axis=0) for row in _rows(x)]
    )


def _top(row: np.ndarray) -> np.ndarray:
    return np.sort(np.partition(row, -TOP, axis=0)[-TOP:] if len(row) > TOP else row, axis=0)[::-1]


class NumPy(Composed):
    xp = np

    def _reduce(self, how: str, x: Jagged) -> np.ndarray:
        ufunc = getattr(np, UFUNCS[how])
        # reduceat takes no start at the very end, and gives an empty row its neighbour's first value.
        count = np.searchsorted(x.starts, len(x.values))
        out = np.zeros((len(x.lengths), *x.values.shape[1:]), x.values.dtype)
        ufunc.reduceat(x.values, x.starts[:count], axis=0, out=out[:count])
        if how == "sum":
            out[x.lengths == 0] = 0
        return out

    def sum__bincount(self, x: Jagged) -> np.ndarray:
        require(x.values.ndim == 1 and self._is_float(x.values), "bincount sums single floats")
        return np.bincount(self.to_row_ids(x), x.values, len(x.lengths))

    sum__loop = _looped_reduction(np.add.reduce)
    max__loop = _looped_reduction(np.maximum.reduce)
    min__loop = _looped_reduction(np.minimum.reduce)
    mean__loop = _looped_reduction(np.mean)
    variance__loop = _looped_reduction(np.var)
    argmax__loop = _looped_reduction(np.argmax)
    median__loop = _looped_reduction(np.median)
    softmax__loop = _looped(reference.softmax)
    centre__loop = _looped(reference.centre)
    zscore__loop = _looped(reference.zscore)
    cumsum__loop = _looped(lambda row: row.cumsum(axis=0))
    cummax__loop = _looped(np.maximum.accumulate)
    slice__loop = _looped(lambda row: row[1:])
    reverse__loop = _looped(lambda row: row[::-1])
    sort__loop = _looped(lambda row: np.sort(row, axis=0))
    top_k__loop = _looped(_top)

    def argsort__loop(self, x: Jagged) -> Rows:
        return _joined(row.argsort(axis=0, stable=True) for row in _rows(x))

    def gather__loop(self, x: Jagged, order: np.ndarray) -> Rows:
        return _joined(map(_rows(x).__getitem__, order.tolist()))

    def concat__loop(self, x: Jagged, y: Jagged) -> Rows:
        pieces = [row for pair in zip(_rows(x), _rows(y), strict=True) for row in pair]
        return Rows(np.concatenate(pieces), x.splits + y.splits)

    def pad__loop(self, x: Jagged, width: int) -> np.ndarray:
        rows = _rows(x)
        dense = np.zeros((len(rows), width, *x.values.shape[1:]), x.values.dtype)
        for target, row in zip(dense, rows, strict=True):
            target[: len(row)] = row[:width]
        return dense

    to_tensor__loop = pad__loop

    def constant(self, lists: list[list[Any]]) -> Rows:
        return Rows(np.array(list(itertools.chain.from_iterable(lists))), splits_of(list(map(len, lists))))

    def sessions(self, times: np.ndarray, users: np.ndarray) -> np.ndarray:
        return reference.session_lengths(times, users)


PEER = NumPy
