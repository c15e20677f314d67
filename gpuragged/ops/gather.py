"""Picking by index."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuragged.arrays import as_axis, as_indices, as_int
from gpuragged.backend import Array, Runs
from gpuragged.composite import Composite
from gpuragged.dispatch import backend_of, common_device, is_array
from gpuragged.dtypes import INT32
from gpuragged.ops.dims import expand_dims
from gpuragged.ops.items import move_items, take_items
from gpuragged.ops.levels import (
    Partitions,
    as_ragged,
    composed,
    peel,
    ragged_rank_of,
    renest,
    shared_levels,
    unnest,
)
from gpuragged.ops.operands import as_operand
from gpuragged.ops.picking import pick_many, pick_one, pick_paths, pick_same
from gpuragged.partition import RowPartition, one_row, uniform_partition
from gpuragged.rows import lookup
from gpuragged.rows.apply import Items, apply_flat
from gpuragged.rows.trace import TraceError
from gpuragged.rows.traced import Traced
from gpuragged.rows.ufuncs import where
from gpuragged.tensor import RaggedTensor


def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: int | None = None,
    batch_dims: int = 0,
    name: Any = None,
) -> Any:
    """The slices of `params` along `axis` at `indices`. An index outside its row is an error, -1 too.

    The first `batch_dims` axes of both are matched, so that each row has indices of its own, and `axis` is
    by default the next. In a row function, this is a look-up in a table or in the row.

    >>> x = gr.constant([[1, 2], [], [3]])
    >>> gr.gather(x, [2, 0])
    <RaggedTensor [[3], [1, 2]] int64>
    >>> gr.gather(x, gr.constant([[1, 1, 0], [], [0]]), batch_dims=1)
    <RaggedTensor [[2, 2, 1], [], [3]] int64>
    """
    if isinstance(params, Traced) or isinstance(indices, Traced):
        if axis or batch_dims:
            raise TraceError("a row function can gather only along axis 0: apply gr.gather outside it")
        look_up = lookup.item_at if isinstance(params, Traced) else lookup.gather
        return look_up(params, indices)
    picks_rows = type(params) is RaggedTensor and not axis and not batch_dims
    if picks_rows and is_array(indices) and indices.ndim == 1:  # the usual case, with the least overhead
        return take_items(params, as_indices(indices, params.device, "indices"))
    params, indices = _operands(params, indices)
    given = as_int(batch_dims, "batch_dims")
    batch_dims = given + indices.ndim if given < 0 else given
    if not 0 <= batch_dims <= indices.ndim:
        raise ValueError(f"batch_dims {given} is out of range for indices of rank {indices.ndim}")
    axis = as_axis(batch_dims if axis is None else axis, params.ndim)
    if axis < batch_dims:
        raise ValueError(f"axis ({axis}) must not come before batch_dims ({batch_dims})")
    return gather_axis(params, indices, axis, batch_dims)


def _operands(params: Any, indices: Any) -> tuple[Any, Any]:
    device = common_device(params, indices)
    params = as_operand(params, device, "params")
    if not params.ndim:
        raise ValueError("cannot gather from a scalar")
    indices = as_operand(indices, device, "indices")
    # Kernels widen these as they read them, which spares a copy that may be larger than the result.
    narrow = getattr(indices, "dtype", None) == INT32
    return params, indices if narrow else as_index_tensor(indices, device, "indices")


def as_index_tensor(value: Any, device: str, name: str) -> Any:
    """A dense or ragged tensor of int64."""
    partitions, flat = peel(as_operand(value, device, name))
    if isinstance(flat, Composite):
        raise TypeError(f"{name} must hold integers, not {type(flat).__name__}")
    return renest(as_indices(flat, device, name), partitions)


def gather_axis(params: Any, indices: Any, axis: int, batch_dims: int = 0, wrap: bool = False) -> Any:
    """`gather` of checked arguments. With `wrap`, a negative index counts from the end of its row."""
    if axis == 0:
        if indices.ndim == 0:
            return gather_axis(params, indices.reshape(1), 0, 0, wrap)[0]
        inner, flat = unnest(indices, indices.ndim - 1)
        if isinstance(params, Composite):
            flat = as_indices(flat, None, "indices")
        if wrap:
            flat = apply_flat(_from_end, Items(flat), len(params))
        return _nested(take_items(params, flat), (), inner, ragged_rank_of(indices))
    (*outer, rows), values = unnest(params, axis)
    keep = min(ragged_rank_of(params), axis - 1)
    if batch_dims == 0 and not isinstance(indices, Composite):
        picked = pick_same(values, rows, indices.reshape(-1), axis, wrap)
        return _nested(picked, outer, _dense_levels(rows, indices.shape), keep)
    own = _indices_by_row(params, indices, outer, batch_dims)
    inner, flat = unnest(own, own.ndim - 1)
    if not inner:
        picked = pick_one(values, rows, flat, axis, wrap)
    else:
        picked = pick_many(values, rows, flat, composed(inner), axis, wrap)
    if isinstance(own, Composite):
        keep = len(outer) + ragged_rank_of(own)
    return _nested(picked, outer, inner, keep)


def _from_end(index: Traced, size: int) -> Traced:
    return where((index < index.like(0)) & (index >= -size), index + size, index)


def _dense_levels(rows: RowPartition, shape: tuple[int, ...]) -> Partitions:
    """The partitions that give each of the rows this shape."""
    partitions, count = [], rows.count
    for size in shape:
        partitions.append(uniform_partition(rows.backend, count, size, rows.dtype))
        count *= size
    return tuple(partitions)


def _indices_by_row(params: Any, indices: Any, outer: list[RowPartition], batch_dims: int) -> Any:
    """One entry for each row under `outer`: the indices of the batch that the row is in."""
    backend = backend_of(params)
    if batch_dims == 0:
        own, groups = expand_dims(indices, 0), [one_row(params), *outer]
    else:
        _, (_, own) = shared_levels([params, indices], batch_dims - 1, "params and indices")
        groups = outer[batch_dims - 1 :]
    if not groups:
        return own
    with backend.active():
        return move_items([Runs(own, backend.xp.arange(len(own)), step=0)], composed(groups))


def _nested(picked: Any, outer: Any, inner: Partitions, keep: int) -> Any:
    if ragged_rank_of(picked):  # as in TensorFlow, where only trailing axes are dense
        inner = tuple(
            rows if level < keep else as_ragged(rows) for level, rows in enumerate(inner, len(outer))
        )
    return renest(picked, (*outer, *inner), keep)


def gather_nd(
    params: Any, indices: Any, batch_dims: int = 0, name: Any = None, bad_indices_policy: str = ""
) -> Any:
    """The slices of `params` that the index tuples, along the last axis of `indices`, lead to.

    >>> gr.gather_nd(gr.constant([[1, 2], [], [3]]), [[2, 0], [0, 1]])
    array([3, 2])
    """
    if bad_indices_policy.upper() not in ("", "DEFAULT", "ERROR"):
        raise ValueError(
            f"bad_indices_policy cannot be {bad_indices_policy!r}: a bad index is always an error"
        )
    params, indices = _operands(params, indices)
    batch_dims = as_int(batch_dims, "batch_dims", 0)
    if batch_dims >= indices.ndim:
        raise ValueError(f"indices must have more than {batch_dims} axes, the last for the index tuples")
    if (depth := indices.shape[-1]) is None:
        raise ValueError("the last axis of indices must not be ragged: build them with a lower ragged_rank")
    if batch_dims + depth > params.ndim:
        raise ValueError(f"params has {params.ndim} axes, too few for tuples of {depth} indices")
    if indices.ndim == 1:
        return gather_nd(params, indices.reshape(1, depth))[0]
    partitions, paths = unnest(indices, indices.ndim - 2)
    paths = _as_matrix(paths, depth)
    backend = backend_of(params)
    groups: Partitions
    if batch_dims == 0:
        batches, groups = expand_dims(params, 0), (one_row(paths),)
    else:
        _, (batches, _) = shared_levels([params, indices], batch_dims - 1, "params and indices")
        groups = partitions[batch_dims - 1 :] or (uniform_partition(backend, len(paths), 1),)
    if depth == 0:
        picked = take_items(batches, composed(groups).with_dtype(np.int64).value_rowids())
    else:
        levels, values = unnest(batches, depth)
        picked = pick_paths(values, levels, paths, composed(groups), batch_dims)
    return renest(picked, partitions, ragged_rank_of(indices))


def _as_matrix(paths: Any, depth: int) -> Array:
    return paths.values.reshape(len(paths), depth) if isinstance(paths, RaggedTensor) else paths
