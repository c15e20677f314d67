"""What results should be, in plain NumPy on one row at a time, with floats widened to float64."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuragged.bench.inputs import CONTEXT, DISCOUNT, EPSILON, SESSION_GAP, TOP
from gpuragged.bench.rows import Rows, splits_of

Function = Callable[..., Any]


def wide(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float64) if values.dtype.kind == "f" else values


def each(function: Function) -> Function:
    """Row i of the result, from row i of each ragged input and the whole of every other."""

    def row_of(value: Any, row: int) -> Any:
        if isinstance(value, dict):
            return {name: row_of(field, row) for name, field in value.items()}
        return wide(value[row]) if isinstance(value, Rows) else value

    return lambda row, *inputs: function(*(row_of(value, row) for value in inputs))


def reduced(function: Function) -> Function:
    """Libraries differ on what an empty row reduces to, so there anything goes."""
    return each(lambda row: function(row, axis=0) if len(row) else None)


def mapped(function: Function) -> Function:
    return each(lambda row, *rest: function(row, *rest) if len(row) else row)


def centre(row: Any) -> Any:
    return row - row.mean(axis=0)


def zscore(row: Any) -> Any:
    return (row - row.mean(axis=0)) / (row.std(axis=0) + EPSILON)


def logsumexp(row: np.ndarray, axis: int = 0) -> np.ndarray:
    return np.log(np.exp(row - row.max(axis)).sum(axis)) + row.max(axis)


def softmax(row: np.ndarray) -> np.ndarray:
    weights = np.exp(row - row.max(axis=0))
    return weights / weights.sum(axis=0)


def padded(row: np.ndarray, width: int) -> np.ndarray:
    result = np.zeros((width, *row.shape[1:]), row.dtype)
    result[: len(row)] = row[:width]
    return result


def leading(values: Any) -> Any:
    """What a mask looks at: each number, or the first of each vector."""
    return values if values.ndim == 1 else values[:, 0]


def top(row: np.ndarray) -> np.ndarray:
    ascending = np.sort(row, axis=0)
    if ascending.ndim == 1 and ascending[-1] != ascending[-1]:  # any number wins over NaN
        ascending = np.roll(ascending, np.isnan(ascending).sum())
    return ascending[::-1][:TOP]


def distinct(row: np.ndarray) -> np.ndarray:
    return row[np.sort(np.unique(row, return_index=True)[1])]


def discounted(row: np.ndarray) -> np.ndarray:
    returns = itertools.accumulate(row[::-1].tolist(), lambda later, reward: reward + DISCOUNT * later)
    return np.array(list(returns))[::-1]


def pairs(row: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(row[side] for side in np.triu_indices(len(row), 1))


def summed_by(values: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, *values.shape[1:]), wide(values[:0]).dtype)
    np.add.at(sums, keys, wide(values))
    return sums


def column_sums(x: Rows) -> np.ndarray:
    positions = np.arange(len(x.values)) - np.repeat(x.splits[:-1], x.lengths)
    return summed_by(x.values, positions, x.lengths.max())


def appended(x: Rows, y: Rows) -> Rows:
    return Rows(np.concatenate([x.values, y.values]), splits_of(np.concatenate([x.lengths, y.lengths])))


def grouped(values: np.ndarray, keys: np.ndarray, then: np.ndarray | None = None) -> Rows:
    order = np.lexsort([keys] if then is None else [then, keys])
    return Rows(values[order], splits_of(np.unique(keys, return_counts=True)[1]))


def session_lengths(times: np.ndarray, users: np.ndarray) -> np.ndarray:
    visits = grouped(times, users, times)
    gaps = np.flatnonzero(np.diff(visits.values) > SESSION_GAP) + 1
    return np.diff(np.union1d(gaps, visits.splits))


def mass(a: Any, b: Any) -> Any:
    return np.sqrt(2 * a["pt"] * b["pt"] * (np.cosh(a["eta"] - b["eta"]) - np.cos(a["phi"] - b["phi"])) + 1)


def is_good(muons: Any) -> Any:
    return (muons["pt"] > 20) & (abs(muons["eta"]) < 2.5)


def dimuon_masses(muons: dict[str, np.ndarray]) -> np.ndarray:
    sides = {name: pairs(field[is_good(muons)]) for name, field in muons.items()}
    a, b = ({name: pair[side] for name, pair in sides.items()} for side in (0, 1))
    return mass(a, b)[a["charge"] != b["charge"]]


def attention(ids: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return softmax(np.maximum(wide(scores[ids]), 0.2 * scores[ids]))


def llm_batch(tokens: np.ndarray) -> tuple[np.ndarray, ...]:
    return np.append(tokens, 2)[:CONTEXT], np.append(tokens, [2, -100])[1 : CONTEXT + 1]
