"""Between plain inputs and results, and this library's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import gpuragged as gr
from gpuragged.bench.rows import Rows


def converted(inputs: Sequence[Any], device: str) -> Callable[[], list[Any]]:
    """Makes the arguments on each call with new partitions, which have nothing planned or cached."""
    built: dict[int, gr.RowPartition] = {}
    inputs = [gr.Text(x, device) if isinstance(x, np.ndarray) and x.dtype.kind == "T" else x for x in inputs]

    def convert(value: Any, fresh: dict[int, gr.RowPartition]) -> Any:
        if isinstance(value, dict):
            fields = {name: convert(field, fresh) for name, field in value.items()}
            return gr.StructuredTensor.from_fields_and_rank(fields, 2)
        if not isinstance(value, Rows):
            return value
        key = id(value.splits)
        if key not in built:
            built[key] = gr.RowPartition.from_row_splits(value.splits)
        if key not in fresh:
            rows = built[key]
            fresh[key] = gr.RowPartition(rows.backend, rows.count, rows.total, rows.splits, rows.longest)
        return gr.RaggedTensor.from_row_partition(convert(value.values, fresh), fresh[key])

    def arguments() -> list[Any]:
        fresh: dict[int, gr.RowPartition] = {}
        return [convert(value, fresh) for value in inputs]

    return arguments


def plain(result: Any) -> Any:
    if isinstance(result, gr.RaggedTensor):
        return Rows(plain(result.values), result.partition.splits)
    if isinstance(result, gr.StructuredTensor):
        return tuple(plain(result[name]) for name in result.field_names())
    if isinstance(result, gr.Packed):
        return result.values, result.segment_ids, result.positions, result.cu_seqlens
    if isinstance(result, list):  # batches
        return tuple(map(np.concatenate, zip(*result, strict=True)))
    return tuple(map(plain, result)) if isinstance(result, tuple | list) else result
