"""Sorting rows."""

from __future__ import annotations

import numpy as np

from gpuragged.backend import Rows
from gpuragged.dtypes import is_float


def sort_rows(
    values: np.ndarray,
    rows: Rows,
    descending: bool,
    target: Rows,
    keys: np.ndarray | None,
    indices: np.ndarray | None,
) -> None:
    row_ids = np.repeat(np.arange(rows.count), np.diff(rows.splits))
    order = values.astype(float) if is_float(values.dtype) else values
    if descending:
        order = -order if is_float(values.dtype) else ~order
    starts = rows.splits[row_ids]
    kept = np.arange(rows.total) - starts < np.diff(target.splits)[row_ids]
    places = np.lexsort((order, row_ids))[kept]
    if keys is not None:
        keys[:] = values[places]
    if indices is not None:
        indices[:] = places - starts[kept]
