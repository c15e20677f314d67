"""What ragged tensors, text and records have in common: arrays under partitions."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import gpuragged
from gpuragged.arrays import as_array
from gpuragged.dispatch import resolve_device, transfer, two_devices

if TYPE_CHECKING:
    from gpuragged.partition import RowPartition

_NUMPY_MAX_AXES = 64


class Composite:  # not an abc.ABC, whose isinstance costs a small operation a tenth of its time
    """A sequence of items made of other tensors. Whatever moves items works on any subclass."""

    __slots__ = ()

    @property
    @abc.abstractmethod
    def device(self) -> str: ...

    @property
    @abc.abstractmethod
    def shape(self) -> Any: ...

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def _parts(self) -> tuple[RowPartition | None, Sequence[Any]]:
        """The children, and the partition that cuts them into this tensor's items.

        With no partition, item i of this tensor is item i of each child.
        """

    @abc.abstractmethod
    def _rebuilt(self, count: int, partition: RowPartition | None, children: Sequence[Any]) -> Self:
        """A tensor of this kind with `count` items, from parts that are known to fit."""

    def _require_joinable(self, other: Self) -> None:
        """Raises unless the children of both stand for the same things."""

    def to(self, device: Any) -> Self:
        """This tensor on "cpu", "cuda" or "cuda:N"; itself if it is there already."""
        device = resolve_device(device)
        if device == self.device:
            return self
        partition, children = self._parts()
        moved = None if partition is None else partition.to(device)
        return self._rebuilt(len(self), moved, [to_device(child, device) for child in children])


def as_tensor(value: Any, device: str | None = None, name: str = "values") -> Any:
    """A composite as it is, strings as text, and anything else as an array. Lists follow `device`."""
    if not isinstance(value, Composite):
        if holds_strings(value):
            return gpuragged.text.as_text(value, device, name)
        return as_array(value, device, name=name)
    if device is not None and value.device != device:
        raise two_devices(f": {name} is on {value.device} and the others on {device}")
    return value


def is_records(value: Any) -> bool:
    """For the modules that `StructuredTensor` is built on, which cannot import it."""
    return isinstance(value, gpuragged.StructuredTensor)


def holds_strings(value: Any) -> bool:
    """Whether this is a string, or a list or a NumPy array that starts with one."""
    for _ in range(_NUMPY_MAX_AXES):  # a list may hold itself
        if isinstance(value, np.ndarray) and value.dtype.kind != "O":
            return value.dtype.kind in "UT"
        if isinstance(value, np.ndarray) and value.size:
            value = value.flat[0]
        elif isinstance(value, list | tuple) and value:
            value = value[0]
        else:
            break
    return isinstance(value, str) or type(value) is bytes


def to_device(value: Any, device: Any) -> Any:
    """An array, list or tensor on "cpu", "cuda" or "cuda:N".

    >>> gr.to_device([1, 2], "cpu")
    array([1, 2])
    """
    value = as_tensor(value)
    if isinstance(value, Composite):
        return value.to(device)
    return transfer(value, resolve_device(device))
