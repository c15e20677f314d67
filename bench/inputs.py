"""Everything that the cases take, derived on demand from one set of rows."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gpuragged.bench.rows import Rows, spans, splits_of
from gpuragged.dispatch import transfer

VOCABULARY, EMBEDDING_WIDTH = 1000, 32
CONTEXT, CSV_BATCH, TOP = 2048, 8192, 3
DISCOUNT, SESSION_GAP = 0.99, 1800
EPSILON = 1e-3  # keeps the z-score of nearly equal values from being mere rounding
_LARGE, _PYTHON_ITEMS, _SLICES, _PAIRED_ITEMS = 400_000, 2_000_000, 100_000, 8


def _rng(seed: int) -> np.random.Generator:
    return np.random.default_rng(seed)


class Inputs:
    """Host arrays, `Rows` and plain values. A case names the attributes that it takes."""

    def __init__(self, x: Rows, device: str, scratch: Path) -> None:
        self.x, self.device, self._scratch = x, device, scratch
        self.count, self.total = len(x), len(x.values)
        self.mean_length = self.total / self.count
        # One giant row rules out padding to the longest.
        self.width = max(round(2 * self.mean_length), 1)
        self.half = max(round(self.mean_length / 2), 1)
        self._moved: dict[int, tuple[Any, Any]] = {}

    def of(self, names: str) -> list[Any]:
        return [getattr(self, name) for name in names.split()]

    def on_device(self, value: Any) -> Any:
        if isinstance(value, Rows):
            return Rows(self.on_device(value.values), self.on_device(value.splits))
        if isinstance(value, dict):
            return {name: self.on_device(field) for name, field in value.items()}
        if not isinstance(value, np.ndarray) or value.dtype.kind == "T":
            return value
        if id(value) not in self._moved:
            self._moved[id(value)] = value, transfer(value, self.device)
        return self._moved[id(value)][1]

    @cached_property
    def preview(self) -> Inputs | None:
        """A fiftieth of a large input's rows, on which to find the methods that would take too long."""
        splits = self.x.splits[: self.count // 50 + 1]
        if self.device != "cpu" or self.x.values.size < _LARGE or not splits[-1]:
            return None
        (scratch := self._scratch / "preview").mkdir(exist_ok=True)
        return Inputs(Rows(self.x.values[: splits[-1]], splits), self.device, scratch)

    @cached_property
    def floats(self) -> Rows:
        values = self.x.values
        return self.x.holding(values.astype(np.result_type(values.dtype, np.float32), copy=False))

    @cached_property
    def numbers(self) -> Rows:
        """Libraries differ on whether sums of narrow integers wrap, so those are summed as floats."""
        return self.x if self.x.values.dtype == np.int64 else self.floats

    @cached_property
    def cut(self) -> Any:
        """About half of the values are greater."""
        sample = np.sort(self.x.values[:: self.total // 1000 + 1], axis=None)
        return sample[len(sample) // 2].item()

    @cached_property
    def order(self) -> np.ndarray:
        return _rng(1).permutation(self.count)

    @cached_property
    def other(self) -> Rows:
        """As many rows and values, cut differently."""
        return Rows(self.x.values.copy(), splits_of(self.lengths[::-1]))

    @cached_property
    def twin(self) -> Rows:
        return self.x.holding(self.numbers.values[::-1].copy())

    @cached_property
    def per_row(self) -> np.ndarray:
        values = self.numbers.values
        return _rng(2).integers(1, 9, (self.count, *values.shape[1:])).astype(values.dtype)

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.x.lengths

    @cached_property
    def row_ids(self) -> np.ndarray:
        return np.repeat(np.arange(self.count), self.lengths)

    @cached_property
    def clipped(self) -> np.ndarray:
        return np.minimum(self.lengths, self.width)

    @cached_property
    def dense(self) -> np.ndarray:
        return np.resize(self.x.values, (self.count, self.width, *self.x.values.shape[1:]))

    @cached_property
    def nested(self) -> Rows:
        return Rows(self.x, np.append(np.arange(0, self.count, 3), self.count))

    @cached_property
    def flat(self) -> np.ndarray:
        return self.numbers.values

    @cached_property
    def keys(self) -> np.ndarray:
        return _rng(3).integers(0, self.count, self.total)

    @cached_property
    def ids(self) -> Rows:
        return self.x.holding(_rng(4).integers(0, VOCABULARY, self.total))

    @cached_property
    def table(self) -> np.ndarray:
        return _rng(5).standard_normal((VOCABULARY, EMBEDDING_WIDTH), np.float32)

    @cached_property
    def scores(self) -> np.ndarray:
        return self.table[:, 0].copy()

    @cached_property
    def times(self) -> np.ndarray:
        return _rng(6).integers(0, 86_400, self.total)

    @cached_property
    def few(self) -> Rows:
        """Rows short enough to take all pairs of."""
        lengths = np.minimum(self.lengths, _PAIRED_ITEMS)
        return Rows(self.x.values[spans(self.x.splits[:-1], lengths)], splits_of(lengths))

    @cached_property
    def records(self) -> dict[str, Rows]:
        return {f"f{number}": self.x.holding(np.roll(self.x.values, number)) for number in range(10)}

    @cached_property
    def muons(self) -> dict[str, Rows]:
        rng, size = _rng(7), len(self.few.values)
        fields = {
            "pt": rng.exponential(30, size),
            "eta": rng.normal(0, 1.2, size),
            "phi": rng.uniform(-3, 3, size),
        }
        fields["charge"] = rng.choice([-1, 1], size)
        return {name: self.few.holding(values.astype(np.float32)) for name, values in fields.items()}

    @cached_property
    def slices(self) -> np.ndarray:
        return np.resize(self.floats.values, (min(_SLICES, self.total // 16 + 1), 16))

    def _first(self, rows: Rows) -> Rows:
        """The leading rows, for inputs that are built from Python objects."""
        splits = np.minimum(rows.splits[: np.searchsorted(rows.splits, _PYTHON_ITEMS) + 1], _PYTHON_ITEMS)
        return Rows(rows.values[: splits[-1]], splits)

    @cached_property
    def lists(self) -> list[list[Any]]:
        rows = self._first(self.x)
        return [rows[row].tolist() for row in range(len(rows))]

    @cached_property
    def cells(self) -> np.ndarray:
        """Strings like 3|17|42."""
        rows = self._first(self.ids)
        cells = ["|".join(map(str, rows[row].tolist())) or "0" for row in range(len(rows))]
        return np.array(cells, np.dtypes.StringDType())

    @cached_property
    def columns(self) -> tuple[np.ndarray, ...]:
        rng, count = _rng(8), min(self.total // 4 + 1, _PYTHON_ITEMS // 4)
        return np.arange(count), rng.integers(0, 10**6, count), *rng.random((2, count), np.float32)

    @cached_property
    def csv(self) -> Path:
        import pyarrow as pa
        from pyarrow import csv

        path = self._scratch / "table.csv"
        csv.write_csv(
            pa.table(list(self.columns), list("abcd")), path, csv.WriteOptions(include_header=False)
        )
        return path
