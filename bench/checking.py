"""Whether a result is right.

The reference is slow, so it runs on a sample of the rows. Our result is also compared with a peer's in full,
and the reference then decides the rows on which the two differ.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuragged.bench.cases import Case
from gpuragged.bench.rows import Rows, arrays_in, spans, splits_of
from gpuragged.dispatch import backend_of, device_of, transfer

_SAMPLED_ROWS, _DISPUTED_ROWS = 500, 100
_OF_RESULT, _OF_INPUT = 1e-3, 1e-4  # ordinary rounding, as a part of each one's magnitude


def _parts(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _host(array: Any) -> np.ndarray:
    return transfer(array, "cpu")


def _peak(values: np.ndarray) -> float:
    return float(np.abs(values).max(initial=0, where=np.isfinite(values)))


def _picked(part: Any, rows: np.ndarray) -> Any:
    """Some rows of a result, on the host."""
    if not isinstance(part, Rows):
        return _host(part[transfer(rows, str(device_of(part)))])
    device = str(device_of(part.values))
    starts, stops = (_picked(part.splits, rows + end) for end in (0, 1))
    if len(rows) == 1:
        return [_host(part.values[starts[0] : stops[0]])]
    lengths = stops - starts
    return Rows(_host(part.values[transfer(spans(starts, lengths), device)]), splits_of(lengths))


class Checker:
    def __init__(self, case: Case, inputs: Sequence[Any]) -> None:
        self._case, self._inputs = case, inputs
        self._slack = 1e-30
        if case.rounding == "sums":
            values = [a for a, is_splits in arrays_in(tuple(inputs)) if not is_splits and a.dtype.kind == "f"]
            self._slack += _OF_INPUT * max((_peak(a[:: len(a) // 1000 + 1]) for a in values), default=0)
        self._known: dict[int, Any] = {}
        if case.whole:
            self._whole = _parts(case.whole(*inputs))
            return
        first = next(iter(inputs[0].values())) if isinstance(inputs[0], dict) else inputs[0]
        self._count = count = len(first)
        spread = np.random.default_rng(0).integers(0, count, _SAMPLED_ROWS)
        sample = np.arange(count) if count <= _SAMPLED_ROWS else np.union1d(spread, [0, count - 1])
        longest = np.array([first.lengths.argmax() if isinstance(first, Rows) else 0])
        self._samples = [np.setdiff1d(sample, longest), longest]

    def fault(self, result: Any) -> str | None:
        """What is wrong with the result, if anything."""
        parts = _parts(result)
        if self._case.whole:
            return self._whole_fault(parts)
        if counts := {len(part) for part in parts} - {self._count}:
            return f"{counts.pop()} rows in place of {self._count}"
        return next(filter(None, (self._row_fault(parts, rows) for rows in self._samples)), None)

    def disputed_fault(self, ours: Any, theirs: Any) -> str | None:
        """What is wrong with our result where it differs from a peer's. Both have passed `fault`."""
        if self._case.whole:
            return None
        rows = np.concatenate(
            [self._differing(*pair) for pair in zip(_parts(ours), _parts(theirs), strict=True)]
        )
        return self._row_fault(_parts(ours), np.setdiff1d(rows, self._samples[1]))

    def _differing(self, ours: Any, theirs: Any) -> np.ndarray:
        backend = backend_of(ours.values if isinstance(ours, Rows) else ours)
        xp, splits = backend.xp, None
        if isinstance(ours, Rows):
            if len(rows := xp.flatnonzero(ours.lengths != theirs.lengths)):
                return _host(rows[:_DISPUTED_ROWS])
            ours, theirs, splits = ours.values, theirs.values, ours.splits
        differs = ours != theirs
        if self._case.rounding != "none":
            differs &= ~(abs(ours - theirs) <= _OF_RESULT * abs(theirs) + self._slack)
        differs = differs.any(axis=tuple(range(1, differs.ndim))) if differs.ndim > 1 else differs
        first = self._inputs[0]
        if splits is None and isinstance(first, Rows):
            differs &= transfer(first.lengths > 0, backend.device)
        places = xp.flatnonzero(differs)
        places = places[:: len(places) // _DISPUTED_ROWS + 1].copy()
        return _host(places if splits is None else xp.searchsorted(splits, places, side="right") - 1)

    def _row_fault(self, parts: Sequence[Any], rows: np.ndarray) -> str | None:
        assert self._case.row
        picked = [_picked(part, rows) for part in parts]
        for place, row in enumerate(rows.tolist()):
            if row not in self._known:
                self._known[row] = self._case.row(row, *self._inputs)
            if self._known[row] is None:
                continue
            if len(expected := _parts(self._known[row])) != len(parts):
                return f"{len(parts)} results in place of {len(expected)}"
            for part, wanted in zip(picked, expected, strict=True):
                if fault := self._mismatch(part[place], wanted):
                    return f"row {row}: {fault}"
        return None

    def _whole_fault(self, parts: Sequence[Any]) -> str | None:
        found, expected = list(arrays_in(tuple(parts))), list(arrays_in(self._whole))
        if len(found) != len(expected):
            return f"{len(found)} arrays in place of {len(expected)}"
        faults = (self._mismatch(_host(a), b) for (a, _), (b, _) in zip(found, expected, strict=True))
        return next(filter(None, faults), None)

    def _mismatch(self, found: Any, wanted: Any) -> str | None:
        found, wanted = np.asarray(found), np.asarray(wanted)
        if found.shape != wanted.shape:
            return f"shape {found.shape} in place of {wanted.shape}"
        if self._case.rounding == "none" or wanted.dtype.kind != "f":
            right = found == wanted
        else:
            right = np.abs(found - wanted) <= _OF_RESULT * _peak(wanted) + self._slack
        if right.all():
            return None
        wrong = np.flatnonzero(~right & (found != wanted) & ((found == found) | (wanted == wanted)))
        return f"{found.flat[wrong[0]]} in place of {wanted.flat[wrong[0]]}" if len(wrong) else None
