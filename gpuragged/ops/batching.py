"""Folding several batch axes into one, and back."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import optree

from gpuragged.arrays import as_int
from gpuragged.dispatch import backend_of, common_device
from gpuragged.ops.dims import expand_dims
from gpuragged.ops.levels import is_dense, renest, splits_dtype, unnest
from gpuragged.ops.operands import as_operand, is_listed_numbers
from gpuragged.ops.strided import is_strided, packed
from gpuragged.rows import lookup
from gpuragged.rows.apply import Items, apply_flat
from gpuragged.rows.nodes import INT64
from gpuragged.rows.traced import Traced
from gpuragged.shape import DynamicRaggedShape, as_shape, unfolded
from gpuragged.sparse import SparseTensor
from gpuragged.specs import RaggedTensorSpec, TensorSpec
from gpuragged.structured import ListedShape, StructuredTensor


class BatchSquash:
    """Folds the first `batch_dims` axes of a tensor into one, and restores them on a result.

    For dense, sparse, ragged, text and structured tensors. Batch axes may be ragged. Contiguous values are
    never copied.

    >>> squash = gr.BatchSquash(2)
    >>> steps = squash.flatten(gr.constant([[[1, 2], [3, 4]], [[5, 6]]], ragged_rank=1))
    >>> steps.shape
    (3, 2)
    >>> squash.unflatten(steps.sum(axis=1))
    <RaggedTensor [[3, 7], [11]] int64>
    """

    def __init__(self, batch_dims: int) -> None:
        self.batch_dims = as_int(batch_dims, "batch_dims", 0)
        self._batch: tuple[DynamicRaggedShape, int] | None = None  # and how many of its axes were partitions

    def flatten(self, tensor: Any) -> Any:
        """The tensor with one batch axis. `unflatten` restores those of the latest call."""
        x = _as_batch(tensor, "tensor")
        if (rank := len(x.shape)) < self.batch_dims:
            raise ValueError(f"tensor has rank {rank}, too few axes for batch_dims {self.batch_dims}")
        flat, shape = _flattened(x, self.batch_dims)
        self._batch = shape, getattr(x, "ragged_rank", 0)
        return flat

    def unflatten(self, tensor: Any) -> Any:
        """The tensor with the remembered batch axes in place of its first."""
        if self._batch is None:
            raise ValueError("call flatten before unflatten, which restores the axes that it folded")
        return _unflattened(_as_batch(tensor, "tensor"), *self._batch, "tensor")


def flatten_multi_batched_nested_tensors(tensors: Any, specs: Any) -> tuple[Any, DynamicRaggedShape]:
    """The nest with one batch axis, and the batch shape that its tensors share.

    `specs` is a nest of the same structure that describes one unbatched item. For records, give a dict with
    the spec of each field, or `TensorSpec(())`.

    >>> nest = {"seen": np.zeros((4, 5, 3)), "reward": np.zeros((4, 5))}
    >>> specs = {"seen": gr.TensorSpec([3]), "reward": gr.TensorSpec([])}
    >>> flat, batch_shape = gr.flatten_multi_batched_nested_tensors(nest, specs)
    >>> flat["seen"].shape, tuple(batch_shape)
    ((20, 3), (4, 5))
    """
    structure, pairs = _paired(tensors, specs)
    if not pairs:
        raise ValueError("tensors must hold at least one tensor")
    common_device(*(leaf for _, leaf, _ in pairs))
    flats, shapes = [], list[DynamicRaggedShape]()
    for path, leaf, spec in pairs:
        x = _as_batch(leaf, path)
        flat, shape = _flattened(x, _batch_rank(x, spec, path))
        if shapes and shape != shapes[0]:
            raise ValueError(
                f"{path} has batch shape {_shown(shape)}, but {pairs[0][0]} has {_shown(shapes[0])}"
            )
        flats.append(flat)
        shapes.append(shape)
    return structure.unflatten(flats), max(shapes, key=lambda shape: shape.num_row_partitions)


def unflatten_multi_batched_nested_tensors(tensors: Any, batch_shape: Any) -> Any:
    """The inverse of `flatten_multi_batched_nested_tensors`, for a nest of any structure and item shapes.

    >>> gr.unflatten_multi_batched_nested_tensors({"value": np.zeros((20, 2))}, (4, 5))["value"].shape
    (4, 5, 2)
    """
    shape = as_shape(batch_shape, "batch_shape")
    paths, leaves, structure = _leaves(tensors)
    return structure.unflatten(
        _unflattened(_as_batch(leaf, path), shape, 0, path) for leaf, path in zip(leaves, paths, strict=True)
    )


def _leaves(tensors: Any) -> tuple[list[str], list[Any], Any]:
    """The paths, the leaves and the structure of a nest, where a list of numbers is one tensor."""
    leaves, structure = optree.tree_flatten(tensors, is_leaf=lambda x: is_listed_numbers(x) and len(x) > 0)
    return [path.codify("tensors") for path in structure.accessors()], leaves, structure


def _as_batch(value: Any, name: str) -> Any:
    """A tensor. A strided array stays as it is, for the mover to pack where its axes have to fold."""
    if isinstance(value, SparseTensor) or is_strided(value):
        return value
    return as_operand(value, common_device(value), name)


def _flattened(x: Any, batch_dims: int) -> tuple[Any, DynamicRaggedShape]:
    sizes = tuple(x.shape)[:batch_dims]
    if None in sizes:
        partitions, values = unnest(x, batch_dims - 1)
        return values, ListedShape(partitions, [len(values)])
    shape = ListedShape((), sizes)
    if batch_dims == 1:
        return x, shape
    if isinstance(x, SparseTensor):
        return _flat_sparse(x, sizes), shape
    if not batch_dims:
        return x[None] if is_strided(x) else expand_dims(x, 0), shape
    return unnest(packed(x) if is_strided(x) else x, batch_dims - 1)[1], shape


def _unflattened(y: Any, shape: DynamicRaggedShape, keep: int, name: str) -> Any:
    """The first `keep` axes after axis 0 stay partitions, even where they are uniform."""
    size = math.prod(shape.inner_sizes)
    if tuple(y.shape)[:1] != (size,):
        raise ValueError(
            f"{name} has shape {tuple(y.shape)}, but the batch shape {shape.sizes} calls for {size} on axis 0"
        )
    device = common_device(y, shape)
    if shape.rank == 1:
        return y
    if isinstance(y, SparseTensor):
        if None in shape.sizes:
            raise ValueError(f"{name} is sparse, and so cannot have the ragged batch shape {shape.sizes}")
        return _batched_sparse(y, shape.sizes)
    y = packed(y) if is_strided(y) else y
    if not shape.rank:
        return y.reshape(y.shape[1:]) if is_dense(y) else y[0]
    partitions, _ = unfolded(shape, shape.rank - 1, device, dtype=splits_dtype(y))
    return renest(y, partitions, keep)


def _flat_sparse(x: SparseTensor, sizes: tuple[int, ...]) -> SparseTensor:
    backend, rest = backend_of(x), x.shape[len(sizes) :]
    indices = backend.empty((len(x.values), 1 + len(rest)), INT64)
    with backend.active():
        columns = [Items(backend.xp.ascontiguousarray(x.indices[:, axis])) for axis in range(len(sizes))]
        indices[:, 0] = apply_flat(_flat_index, *columns, *sizes) if sizes else 0
        indices[:, 1:] = x.indices[:, len(sizes) :]
    return SparseTensor(indices, x.values, [math.prod(sizes), *rest])


def _flat_index(*indices_then_sizes: Any) -> Traced:
    """Checked, since an index past the end of one batch axis would land in the next batch."""
    rank = len(indices_then_sizes) // 2
    flat = indices_then_sizes[0].like(0)
    for axis, index in enumerate(indices_then_sizes[:rank]):
        size = indices_then_sizes[rank + axis]
        lookup.require_within(index, np.full_like(index, size), "indices", f"at [{{item}}, {axis}]")
        flat = flat * size + index
    return flat


def _batched_sparse(y: SparseTensor, sizes: tuple[int, ...]) -> SparseTensor:
    backend, rest = backend_of(y), y.shape[1:]
    indices = backend.empty((len(y.values), len(sizes) + len(rest)), INT64)
    with backend.active():
        flat = y.indices[:, 0]
        for axis in reversed(range(len(sizes))):
            indices[:, axis], flat = (flat % sizes[axis], flat // sizes[axis]) if axis else (flat, None)
        indices[:, len(sizes) :] = y.indices[:, 1:]
    return SparseTensor(indices, y.values, [*sizes, *rest])


def _paired(tensors: Any, specs: Any) -> tuple[Any, list[tuple[str, Any, Any]]]:
    """The structure of `tensors`, and the path, tensor and spec of each leaf."""
    paths, leaves, structure = _leaves(tensors)
    try:
        return structure, list(zip(paths, leaves, structure.flatten_up_to(specs), strict=True))
    except ValueError:
        described = optree.tree_structure(specs)
    odd = sorted({path.codify("tensors") for path in described.accessors()}.symmetric_difference(paths))
    where = f"at {odd[0]}" if odd else "in the types of their containers"
    raise ValueError(f"tensors and specs differ in structure {where}: {structure} and {described}")


def _batch_rank(x: Any, spec: Any, path: str) -> int:
    """How many axes `x` has before those of its spec."""
    if isinstance(x, StructuredTensor) and isinstance(spec, Mapping):
        if odd := sorted(spec.keys() ^ set(x.field_names())):
            raise ValueError(f"tensors and specs differ in structure at {path}[{odd[0]!r}]")
        ranks = {name: _batch_rank(x[name], own, f"{path}[{name!r}]") for name, own in spec.items()}
        rank = min(x.rank, *ranks.values()) if ranks else x.rank
        if odd := [name for name in ranks if ranks[name] != rank]:
            raise ValueError(f"{path}[{odd[0]!r}] has {ranks[odd[0]]} batch axes, but {path} has {rank}")
        return rank
    if not isinstance(spec, TensorSpec | RaggedTensorSpec):
        raise ValueError(f"tensors and specs differ in structure at {path}: a tensor, and {spec!r}")
    if spec.shape is None:
        raise ValueError(f"the spec of {path} needs a shape, to tell the item's axes from the batch's")
    sizes, dtype = tuple(x.shape), getattr(x, "dtype", None)
    rank = len(sizes) - len(spec.shape)
    if rank < 0 or any(want not in (None, size) for want, size in zip(spec.shape, sizes[rank:], strict=True)):
        raise ValueError(f"{path} has shape {sizes}, which does not end in its spec's {spec.shape}")
    if spec.dtype is not None and (dtype is None or dtype != spec.dtype):
        raise ValueError(f"{path} has dtype {dtype}, but its spec has {spec.dtype}")
    return rank


def _shown(shape: DynamicRaggedShape) -> str:
    return repr(shape) if shape.row_partitions else str(shape.sizes)
