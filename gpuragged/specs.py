"""Specs: the shape and dtype of a tensor, without its values."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from gpuragged.arrays import as_index_dtype, as_int
from gpuragged.composite import as_tensor
from gpuragged.dtypes import as_dtype
from gpuragged.tensor import RaggedTensor, Shape


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class TensorSpec:
    """Describes a dense tensor. None stands for any size, any shape or any dtype.

    >>> spec = gr.TensorSpec([None, 3], np.float32)
    >>> spec.is_compatible_with(np.zeros((5, 3), np.float32)), spec.is_compatible_with(np.zeros((5, 3)))
    (True, False)
    """

    shape: Shape | None
    dtype: np.dtype | None
    name: str | None = dataclasses.field(compare=False)

    def __init__(self, shape: Any, dtype: Any = None, name: str | None = None) -> None:
        vars(self).update(shape=as_spec_shape(shape), dtype=_optional_dtype(dtype), name=name)

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> TensorSpec:
        tensor = tensor if hasattr(tensor, "shape") else as_tensor(tensor, name="tensor")
        return cls(tensor.shape, tensor.dtype, name)

    @classmethod
    def from_spec(cls, spec: Any, name: str | None = None) -> TensorSpec:
        return cls(spec.shape, spec.dtype, name or spec.name)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        """Whether some tensor fits both."""
        dense = not isinstance(spec_or_tensor, RaggedTensor | RaggedTensorSpec)
        return dense and _compatible(self, spec_or_tensor)

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype})"


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class RaggedTensorSpec:
    """Describes a ragged tensor. With `ragged_rank=0`, a dense one that stacks into a ragged one.

    >>> gr.RaggedTensorSpec.from_value(gr.constant([[1, 2], [3]]))
    RaggedTensorSpec(shape=(2, None), dtype=int64, ragged_rank=1)
    """

    shape: Shape | None
    dtype: np.dtype | None
    ragged_rank: int
    row_splits_dtype: np.dtype

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = None,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = np.int64,
    ) -> None:
        shape = as_spec_shape(shape)
        if ragged_rank is None:
            if shape is None:
                raise ValueError("give a shape or a ragged_rank")
            ragged_rank = len(shape) - 1
        ragged_rank = as_int(ragged_rank, "ragged_rank", 0)
        if shape is not None and ragged_rank >= len(shape):
            raise ValueError(f"ragged_rank ({ragged_rank}) must be less than the rank of shape {shape}")
        vars(self).update(
            shape=shape,
            dtype=_optional_dtype(dtype),
            ragged_rank=ragged_rank,
            row_splits_dtype=as_index_dtype(row_splits_dtype),
        )

    @classmethod
    def from_value(cls, value: RaggedTensor) -> RaggedTensorSpec:
        return cls(value.shape, value.dtype, value.ragged_rank, value.partition.dtype)

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether some tensor fits both."""
        same_levels = getattr(spec_or_value, "ragged_rank", 0) == self.ragged_rank
        return same_levels and _compatible(self, spec_or_value)

    def __repr__(self) -> str:
        return f"RaggedTensorSpec(shape={self.shape}, dtype={self.dtype}, ragged_rank={self.ragged_rank})"


Spec = TensorSpec | RaggedTensorSpec


def as_spec_shape(shape: Any, name: str = "shape") -> Shape | None:
    """A shape that may hold None, from a sequence or from one size. None is a shape of any rank."""
    if shape is None:
        return None
    sizes = shape if np.iterable(shape) else [shape]
    return Shape(None if size is None else as_int(size, f"a size in {name}", 0) for size in sizes)


def shapes_agree(left: Any, right: Any) -> bool:
    """Whether two shapes are the same wherever both are known."""
    if left is None or right is None:
        return True
    return len(left) == len(right) and all(
        a is None or b is None or a == b for a, b in zip(left, right, strict=True)
    )


def _optional_dtype(dtype: Any) -> np.dtype | None:
    return None if dtype is None else as_dtype(dtype)


def _compatible(spec: Spec, other: Any) -> bool:
    other = other if hasattr(other, "shape") else as_tensor(other)
    any_dtype = spec.dtype is None or other.dtype is None
    return shapes_agree(spec.shape, other.shape) and (any_dtype or spec.dtype == other.dtype)
