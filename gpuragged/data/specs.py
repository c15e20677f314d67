"""What is known of a pipeline's elements before it runs: a nest of specs, where a part may be UNKNOWN."""

from __future__ import annotations

import contextlib
import enum
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import optree

from gpuragged.composite import Composite
from gpuragged.data import leaves
from gpuragged.data.blocks import name_of
from gpuragged.data.errors import Failure
from gpuragged.data.graph import Stage
from gpuragged.dispatch import is_array
from gpuragged.dtypes import python_numbers_as
from gpuragged.ops.construct import constant
from gpuragged.specs import RaggedTensorSpec, TensorSpec, as_spec_shape, shapes_agree
from gpuragged.structured import StructuredTensor
from gpuragged.tensor import RaggedTensor


class _Unknown(enum.Enum):
    UNKNOWN = enum.auto()


UNKNOWN = _Unknown.UNKNOWN


@dataclass(frozen=True)
class StructuredTensorSpec:
    """Describes records: their own axes, and the spec of each field of one record."""

    shape: tuple[int | None, ...]
    fields: dict[str, Any]


def scalar(dtype: np.dtype) -> TensorSpec:
    return TensorSpec((), dtype)


def of(leaf: Any) -> Any:
    if isinstance(leaf, StructuredTensor):
        describe = of_item if leaf.rank else of
        sizes = (len(leaf), *(rows.uniform for rows in leaf.row_partitions)) if leaf.rank else ()
        return StructuredTensorSpec(
            sizes, {name: describe(field) for name, field in leaf.flat_fields.items()}
        )
    if isinstance(leaf, RaggedTensor):
        return RaggedTensorSpec.from_value(leaf)
    return TensorSpec(getattr(leaf, "shape", ()), leaves.dtype_of(leaf))


def of_item(column: Any) -> Any:
    return _item(of(column))


def _reshaped(spec: Any, shape: Sequence[int | None] | None, more_ragged: int = 0) -> Any:
    if isinstance(spec, StructuredTensorSpec):
        return StructuredTensorSpec(tuple(shape or ()), spec.fields)
    if isinstance(spec, RaggedTensorSpec) and spec.ragged_rank + more_ragged >= 0:
        return RaggedTensorSpec(shape, spec.dtype, spec.ragged_rank + more_ragged, spec.row_splits_dtype)
    return TensorSpec(shape, spec.dtype)


def _item(spec: Any) -> Any:
    if spec is UNKNOWN or spec.shape is None:
        return UNKNOWN
    if not spec.shape:
        raise ValueError("unbatch needs a first axis, but the elements hold a scalar")
    return _reshaped(spec, spec.shape[1:], -1)


def ragged_depth(spec: Any) -> int:
    """How many leading axes of an element become ragged in `ragged_batch`."""
    if isinstance(spec, RaggedTensorSpec):
        return spec.ragged_rank + 1
    return max((axis + 1 for axis, size in enumerate(spec.shape) if size is None), default=0)


def batched(spec: Any, size: int | None, splits_dtype: np.dtype | None = None) -> Any:
    """With a `splits_dtype`, as `ragged_batch` stacks."""
    shape = (size, *spec.shape)
    if splits_dtype is None or isinstance(spec, StructuredTensorSpec) or not ragged_depth(spec):
        return _reshaped(spec, shape, 1)
    return RaggedTensorSpec(shape, spec.dtype, ragged_depth(spec), splits_dtype)


def padded(spec: Any, size: int | None, shape: Sequence[int | None] | None) -> Any:
    if isinstance(spec, StructuredTensorSpec):
        return UNKNOWN
    return TensorSpec((size, *(spec.shape if shape is None else shape)), spec.dtype)


def as_shape(shape: Any) -> tuple[int | None, ...] | None:
    """A padded shape, where -1 means None."""
    if shape is None:
        return None
    sizes = [None if size == -1 else size for size in (shape if np.iterable(shape) else [shape])]
    return as_spec_shape(sizes, "padded_shapes")


def spread(name: str, nest: Any, structure: optree.PyTreeSpec) -> list[Any]:
    """The part of `nest` for each leaf of `structure`. One value serves all."""
    if not isinstance(nest, tuple | dict):
        return [nest] * structure.num_leaves
    try:
        return structure.flatten_up_to(cast(Any, nest))
    except ValueError as error:
        raise ValueError(f"{name} does not have the structure of the elements: {error}") from None


def by_leaf(spec: Any, structure: optree.PyTreeSpec) -> list[Any]:
    if spec is UNKNOWN:
        return [UNKNOWN] * structure.num_leaves
    found = optree.broadcast_prefix(spec, structure.unflatten(range(structure.num_leaves)))
    return [each if getattr(each, "shape", None) is not None else UNKNOWN for each in found]


def is_complete(spec: Any) -> bool:
    return all(getattr(each, "shape", None) is not None for each in optree.tree_leaves(spec))


# How a stage's spec follows from those of its inputs. These are functions of a module, so that they pickle.


def same(spec: Any) -> Any:
    return spec


def fixed(spec: Any) -> Callable[[], Any]:
    return functools.partial(same, spec)


def unbatched(spec: Any) -> Any:
    return optree.tree_map(_item, spec)


def zipped(structure: optree.PyTreeSpec, *parts: Any) -> Any:
    return structure.unflatten(parts)


def common(selectors: int, *parts: Any) -> Any:
    """What the elements of several datasets share. The first inputs only select among the others."""
    complete = [part for part in parts[selectors:] if is_complete(part)]
    try:
        merged = optree.tree_map(_merged, *complete) if complete else UNKNOWN
    except ValueError as error:
        raise TypeError(f"the datasets have different kinds of elements: {error}") from None
    return merged if len(complete) == len(parts) - selectors else UNKNOWN


def _merged(first: Any, *others: Any) -> Any:
    def kind(spec: Any) -> tuple:
        return type(spec), *(getattr(spec, name, None) for name in ("dtype", "ragged_rank", "fields"))

    for other in others:
        if kind(other) != kind(first):
            raise ValueError(f"{first} and {other}")
    shapes = [spec.shape for spec in (first, *others)]
    if len(set(map(len, shapes))) > 1:
        return UNKNOWN
    return _reshaped(
        first, [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)]
    )


def known(stage: Stage) -> Any:
    return UNKNOWN if stage.describe is None else stage.describe(*map(known, stage.inputs))


def found(stage: Stage) -> Any:
    """The known spec, with its gaps filled from the first element, whose sizes need not be the others'."""
    spec = known(stage)
    if UNKNOWN not in optree.tree_leaves(spec):
        return spec
    with contextlib.closing(stage.open(stage.start(peeking=True))) as stream:
        piece = next(stream, None)
    if piece is None:
        raise ValueError("the dataset is empty, so its element_spec is unknown: give an output_signature")
    if isinstance(piece, Failure):
        raise piece.error

    def sizeless(leaf: Any) -> Any:
        return _reshaped(of(leaf), [None] * getattr(leaf, "ndim", 0))

    def filled(part: Any, nest: Any) -> Any:
        return optree.tree_map(sizeless, nest) if part is UNKNOWN else part

    return optree.tree_map(filled, spec, next(iter(piece)))


def require_exact(spec: Any, key: Any) -> None:
    if not is_complete(spec):
        return
    if key is not None:
        try:
            spec = getattr(spec, "fields", spec)[key]
        except (LookupError, TypeError):
            raise ValueError(f"the elements have no part {key!r}") from None
    leaves.require_exact(len(getattr(spec, "shape", ())), getattr(spec, "dtype", None))


def signature(output_signature: Any, output_types: Any = None, output_shapes: Any = None) -> Any:
    if output_types is None:
        if output_shapes is not None:
            raise TypeError("output_shapes needs output_types")
        return UNKNOWN if output_signature is None else optree.tree_map(_as_spec, tupled(output_signature))
    if output_signature is not None:
        raise TypeError("give output_signature or output_types, not both")
    dtypes, structure = optree.tree_flatten(tupled(output_types))
    return structure.unflatten(map(TensorSpec, spread("output_shapes", output_shapes, structure), dtypes))


def tupled(nest: Any) -> Any:
    return tuple(nest) if isinstance(nest, list) else nest


def _as_spec(spec: Any) -> Any:
    if not isinstance(spec, TensorSpec | RaggedTensorSpec | StructuredTensorSpec):
        raise TypeError(f"output_signature must be a nest of gpuragged's specs, but holds {spec!r}")
    return spec


@dataclass(frozen=True)
class Conformer:
    """Turns what a user's function gives into an element."""

    spec: Any
    number_dtypes: tuple[Any, Any]
    lists_are_tuples: bool = False  # where they hold tensors

    def describe(self, *inputs: Any) -> Any:
        return self.spec

    def __call__(self, value: Any) -> Any:
        if self.spec is UNKNOWN and isinstance(value, np.number):
            return value
        with python_numbers_as(*self.number_dtypes):
            if self.spec is not UNKNOWN:
                value = tupled(value) if isinstance(self.spec, tuple) else value
                return optree.tree_map_with_path(_conformed, self.spec, _shaped_like(self.spec, value))
            if self.lists_are_tuples and isinstance(value, list) and any(map(_is_tensor, value)):
                value = tuple(value)
            if value is None:
                raise TypeError("an element cannot be None: does the function lack a return?")
            return leaves.as_nest(value)


def _is_tensor(value: Any) -> bool:
    return is_array(value) or isinstance(value, np.generic | Composite | dict)


def _shaped_like(spec: Any, value: Any) -> Any:
    try:
        optree.tree_structure(spec).flatten_up_to(value)
    except ValueError as error:
        raise TypeError(f"an element does not have the structure of the signature: {error}") from None
    return value


def _conformed(path: tuple, spec: Any, value: Any) -> Any:
    ragged_rank = getattr(spec, "ragged_rank", 0)
    if ragged_rank and isinstance(value, list):
        value = constant(value, spec.dtype, ragged_rank)
    leaf = leaves.as_leaf(value, getattr(spec, "dtype", None))
    if is_array(leaf) and leaf.shape == (0,) and spec.shape and None not in spec.shape[1:]:
        leaf = leaf.reshape(0, *spec.shape[1:])  # an empty list cannot show its inner axes
    actual = of(leaf)
    if not shapes_agree(spec.shape, actual.shape) or getattr(actual, "ragged_rank", 0) != ragged_rank:
        raise TypeError(f"{name_of(path)} has shape {actual.shape}, which does not fit {spec}")
    return leaf
