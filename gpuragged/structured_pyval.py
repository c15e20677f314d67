"""Records from Python's dicts and lists."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuragged.ops.construct import constant
from gpuragged.partition import partition_from_lengths
from gpuragged.rows.nodes import INT64
from gpuragged.specs import RaggedTensorSpec, TensorSpec, shapes_agree
from gpuragged.structured import StructuredTensor
from gpuragged.tensor import MAX_RANK

_LISTS = (list, tuple)


def from_pyval(pyval: Any, typespec: Any, path: tuple[str, ...] = ()) -> StructuredTensor:
    """Goes a field at a time, so each column is converted by one call of `constant`."""
    if len(path) > MAX_RANK:
        raise ValueError(f"pyval nests records deeper than the limit of {MAX_RANK} levels")
    if not (typespec is None or isinstance(typespec, Mapping)):
        raise TypeError(f"typespec must be a dict from field names to specs, not {typespec!r}")
    nested_lengths, records = _flattened(pyval)
    where = f"field {_named(path)}" if path else "pyval"
    names = typespec if typespec is not None else records[0] if records else {}
    for place, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise ValueError(f"{where} must hold dicts at one depth, but its item {place} is {record!r}")
        if record.keys() != names.keys():
            odd = (*path, min(record.keys() ^ names.keys(), key=str))
            other = "record 0" if typespec is None else "typespec"
            raise ValueError(f"field {_named(odd)} is in only one of {other} and record {place}")
    fields = {}
    for name in names:
        column = [record[name] for record in records] if nested_lengths else records[0][name]
        fields[name] = _field(column, (typespec or {}).get(name), (*path, name), bool(nested_lengths))
    if not nested_lengths:
        return StructuredTensor.from_fields(fields)
    result = StructuredTensor.from_fields(fields, [len(records)])
    for lengths in reversed(nested_lengths[1:]):
        result = result.partition_outer_dimension(partition_from_lengths(lengths))
    return result


def _flattened(pyval: Any) -> tuple[list[np.ndarray], list[Any]]:
    """The lengths of the lists at each depth, and what the innermost hold."""
    nested_lengths, items = list[np.ndarray](), [pyval]
    while items and all(isinstance(item, _LISTS) for item in items):
        if len(nested_lengths) >= MAX_RANK:
            raise ValueError(f"pyval nests lists deeper than the limit of {MAX_RANK} levels")
        nested_lengths.append(np.fromiter(map(len, items), INT64, len(items)))
        items = list(itertools.chain.from_iterable(items))
    return nested_lengths, items


def _holds_records(column: Any, depth: int = 0) -> bool | None:
    """Goes by the first thing that is not a list. None where there is nothing but lists."""
    if not isinstance(column, _LISTS) or depth > MAX_RANK:
        return isinstance(column, Mapping)
    verdicts = (_holds_records(item, depth + 1) for item in column)
    return next((verdict for verdict in verdicts if verdict is not None), None)


def _field(column: Any, spec: Any, path: tuple[str, ...], batched: bool) -> Any:
    """`spec` describes the field of one record."""
    if isinstance(spec, Mapping) or (spec is None and _holds_records(column)):
        return from_pyval(column, spec, path)
    try:
        if spec is None:
            return column if isinstance(column, str) else constant(column)
        return _as_specified(column, spec, batched)
    except (TypeError, ValueError) as error:
        raise ValueError(f"in field {_named(path)}, {error}") from None


def _as_specified(column: Any, spec: Any, batched: bool) -> Any:
    if not isinstance(spec, TensorSpec | RaggedTensorSpec):
        raise TypeError(f"typespec must hold specs, not {spec!r}")
    if spec.shape is None:
        return constant(column, spec.dtype)
    sizes = [None] * batched + spec.shape.as_list()
    ragged_rank = max((axis for axis, size in enumerate(sizes) if size is None), default=0)
    inner = sizes[ragged_rank + 1 :]
    field = constant(column, spec.dtype, ragged_rank, inner) if sizes else constant(column, spec.dtype)
    if not shapes_agree(
        [None if axis < ragged_rank else size for axis, size in enumerate(sizes)], field.shape
    ):
        raise ValueError(f"shape {field.shape} does not fit {spec}")
    return field


def _named(path: tuple[str, ...]) -> str:
    return repr(path[0] if len(path) == 1 else path)
