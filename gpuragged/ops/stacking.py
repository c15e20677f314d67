"""The results of a function on each slice, stacked, and brought to the form that was declared for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import optree

from gpuragged.arrays import as_array
from gpuragged.composite import Composite
from gpuragged.dispatch import backend_for
from gpuragged.dtypes import TEXT, is_float
from gpuragged.ops.items import join_items
from gpuragged.ops.joining import stack
from gpuragged.ops.levels import as_ragged, is_dense, ragged_rank_of, renest, unnest
from gpuragged.ops.operands import as_operand, is_python
from gpuragged.partition import RowPartition, partition_from_lengths, uniform_partition
from gpuragged.rows.nodes import INT64
from gpuragged.specs import RaggedTensorSpec, Spec, TensorSpec, shapes_agree
from gpuragged.structured import StructuredTensor
from gpuragged.text import Text, as_text


class Declared(NamedTuple):
    """What the caller says that one result is, on each slice, and the arguments that say so."""

    spec: Spec
    shape_name: str
    dtype_name: str
    converts: bool  # whether another width of the same kind of number is converted, or refused


def stacked(results: Sequence[Any], device: str, declared: Declared | None) -> Any:
    """One result for each of some slices, along a new axis 0. The axes where they differ become ragged."""
    dtype = declared.spec.dtype if declared else None
    if all(type(result) is str for result in results):
        return as_text(list(results), device)
    if all(type(result) in (bool, int, float) for result in results):
        return as_array(results, device, python_dtype(results, dtype), "the result of fn")
    tensors = [_as_result(result, device, dtype) for result in results]
    if any(isinstance(tensor, Text) for tensor in tensors):  # an empty list is text as well as numbers
        tensors = [_no_text(x.shape, device) if is_dense(x) and not x.size else x for x in tensors]
    kinds = [_kind(tensor) for tensor in tensors]
    if (odd := _first_unlike(kinds)) is not None:
        name = declared.shape_name if declared else "fn_output_signature"
        raise ValueError(f"no {name} fits both {kinds[0]}, from slice 0, and {kinds[odd]}, from slice {odd}")
    if declared and declared.spec.dtype is not None and not declared.converts:
        for place, tensor in enumerate(tensors):
            _require_dtype(getattr(tensor, "dtype", None), declared, f" for slice {place}")
    if isinstance(tensors[0], StructuredTensor) and not tensors[0].rank:
        columns = {name: [each[name] for each in tensors] for name in tensors[0].field_names()}
        fields = {name: stacked(column, device, None) for name, column in columns.items()}
        return StructuredTensor.from_fields(fields, [len(tensors)]).to(device)
    if not all(map(is_dense, tensors)):
        return stack(tensors)
    shapes = [tuple(tensor.shape) for tensor in tensors]
    if declared and isinstance(declared.spec, TensorSpec) and (odd := _first_unlike(shapes)) is not None:
        raise ValueError(
            f"{declared.shape_name} is dense, but fn returned shape {shapes[0]} for slice 0 and "
            f"{shapes[odd]} for slice {odd}: gr.map_fn with a RaggedTensorSpec takes results that differ"
        )
    return _stack_dense(tensors, np.array(shapes, INT64).reshape(len(shapes), tensors[0].ndim), device)


def _as_result(result: Any, device: str, declared: np.dtype | None) -> Any:
    if result is None:
        raise TypeError("fn returned None where a tensor is needed")
    tensor = as_operand(result, device, "the result of fn")
    if not is_python(result) or isinstance(tensor, Composite):
        return tensor
    if declared is None or any(hasattr(part, "dtype") for part in optree.tree_iter(result)):
        return tensor
    return as_array(result, device, python_dtype(result, declared), "the result of fn")


def python_dtype(numbers: Any, declared: np.dtype | None) -> np.dtype:
    """Python's numbers take the declared dtype, unless they are floats and it is not."""
    written = as_array(numbers, name="the result of fn")
    if declared is None or declared == TEXT:
        return written.dtype
    return written.dtype if written.size and is_float(written.dtype) and not is_float(declared) else declared


def _no_text(shape: tuple[int, ...], device: str) -> Text:
    return as_text([], device).reshape(shape)


def _first_unlike(values: Sequence[Any]) -> int | None:
    return next((place for place, value in enumerate(values) if value != values[0]), None)


def _kind(tensor: Any) -> str:
    if isinstance(tensor, StructuredTensor):
        return f"records {sorted(tensor.field_names())} of rank {tensor.rank}"
    return f"{'text' if tensor.dtype == TEXT else 'numbers'} of rank {tensor.ndim}"


def _stack_dense(tensors: Sequence[Any], shapes: np.ndarray, device: str) -> Any:
    differing = np.flatnonzero((shapes != shapes[0]).any(axis=0))
    depth = int(differing[-1]) + 1 if len(differing) else 0
    inner = shapes[0, depth:].tolist()
    partitions, rows_in_slice = [], np.ones(len(shapes), INT64)
    for sizes in shapes.T[:depth]:
        partitions.append(partition_from_lengths(np.repeat(sizes, rows_in_slice)).to(device))
        rows_in_slice = rows_in_slice * sizes
    # An empty array is often float64 for want of anything better, so it has no say in the dtype.
    pairs = list(zip(tensors, rows_in_slice.tolist(), strict=True))
    filled = [pair for pair in pairs if pair[1]] or pairs[:1]
    return renest(join_items([tensor.reshape((count, *inner)) for tensor, count in filled]), partitions)


def conformed(x: Any, declared: Declared) -> Any:
    """Stacked results with the declared dtype and ragged axes. Raises where they do not fit."""
    spec = declared.spec
    depth = spec.ragged_rank + 1 if isinstance(spec, RaggedTensorSpec) else 0
    if x.ndim <= depth:
        raise ValueError(f"{declared.shape_name} is {spec}, but fn returned rank {x.ndim - 1}")
    partitions, values = unnest(x, max(depth, ragged_rank_of(x)))
    inner = values.shape[1:] if is_dense(values) else ()
    sizes = [*map(common_length, partitions), *inner]
    wanted = [None] * len(sizes) if spec.shape is None else list(spec.shape)
    fits = shapes_agree(wanted, sizes)
    for level, rows in enumerate(partitions if fits else ()):
        if not rows.count:
            sizes[level] = wanted[level] or 0
        fits &= sizes[level] is not None or (level < depth and wanted[level] is None)
    if not fits:
        raise ValueError(f"{declared.shape_name} is {spec}, but fn returned shape {tuple(sizes)}")
    ragged = [
        as_ragged(rows).with_dtype(getattr(spec, "row_splits_dtype", INT64)) for rows in partitions[:depth]
    ]
    dense = [
        uniform_partition(rows.backend, rows.count, size or 0)
        for rows, size in zip(partitions[depth:], sizes[depth:], strict=False)
    ]
    return renest(_in_declared_dtype(values, declared), (*ragged, *dense), keep=depth)


def common_length(rows: RowPartition) -> int | None:
    """The length of every row, if there are rows and they have one."""
    if rows.uniform is not None or not rows.count:
        return rows.uniform
    return rows.longest if rows.longest * rows.count == rows.total else None


def _in_declared_dtype(values: Any, declared: Declared) -> Any:
    dtype, own = declared.spec.dtype, getattr(values, "dtype", None)
    if dtype is None or (own is not None and own == dtype):
        return values
    if not (declared.converts and own is not None and is_same_kind(own, dtype)):
        _require_dtype(own, declared, "")
    return as_array(values, dtype=dtype, name="the result of fn")


def is_same_kind(left: np.dtype, right: np.dtype) -> bool:
    """Whether both are floats, or both integers."""
    return (is_float(left) and is_float(right)) or (left.kind in "iu" and right.kind in "iu")


def _require_dtype(own: np.dtype | None, declared: Declared, where: str) -> None:
    if own is None or own != declared.spec.dtype:
        found = "records" if own is None else own
        raise ValueError(f"{declared.dtype_name} is {declared.spec.dtype}, but fn returned {found}{where}")


def no_results(declared: Declared, device: str) -> Any:
    """The stack of no slices. A size that only the results could give is 0."""
    spec = declared.spec
    rank = spec.ragged_rank + 1 if isinstance(spec, RaggedTensorSpec) else 0
    shape = (0, *(size or 0 for size in ([0] * rank if spec.shape is None else spec.shape)))
    if spec.dtype is not None and spec.dtype == TEXT:
        return conformed(_no_text(shape, device), declared)
    return conformed(backend_for(device).empty(shape, np.dtype(spec.dtype)), declared)
