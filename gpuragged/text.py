"""Text: an array of strings in Arrow's layout, on either device."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpuragged.arrays import as_array, as_indices, as_int
from gpuragged.backend import Array
from gpuragged.composite import Composite, as_tensor
from gpuragged.dispatch import backend_for
from gpuragged.display import abridged, on_device
from gpuragged.dtypes import TEXT
from gpuragged.interop.exports import Exports
from gpuragged.ops.items import keep_items, take_items
from gpuragged.ops.slicing import slice_axis
from gpuragged.partition import RowPartition, uniform_partition
from gpuragged.rows.nodes import BOOL, INT64
from gpuragged.tensor import RaggedTensor, Shape

_STRINGS_AT_ONCE = 4096  # how many an iterator decodes ahead


class Text(Composite, Exports):
    """A dense array of strings: `partition` cuts the UTF-8 bytes in `utf8` into them, in C order.

    Immutable. Build one from strings, or nested lists or arrays of them.

    >>> words = gr.Text(["tea", "", "café"])
    >>> words[2], words.shape, words == "tea"
    ('café', (3,), array([ True, False, False]))
    """

    __slots__ = ("_shape", "partition", "utf8")
    utf8: Array
    partition: RowPartition
    _shape: Shape
    dtype = TEXT

    def __init__(self, strings: Any, device: Any = None) -> None:
        text = as_text(strings, name="strings")
        text = text if device is None else text.to(device)
        self.utf8, self.partition, self._shape = text.utf8, text.partition, text.shape

    @property
    def device(self) -> str:
        return self.partition.backend.device

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return self.partition.count

    def reshape(self, *shape: Any) -> Text:
        """The same strings in another shape, where one size may be -1. Nothing is copied."""
        sizes = np.broadcast_to(False, self.size).reshape(*shape).shape
        return text_of(self.utf8, self.partition, sizes)

    def to(self, device: Any) -> Text:
        return super().to(device) if self.ndim == 1 else self.reshape(-1).to(device).reshape(self.shape)

    def numpy(self) -> np.ndarray:
        """On the host: an object array of Python strings."""
        from gpuragged.interop.arrow import to_arrow

        return to_arrow(self.reshape(-1).to("cpu")).to_numpy(zero_copy_only=False).reshape(self.shape)

    def to_list(self) -> Any:
        return self.numpy().tolist()

    tolist = to_list

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a single string has no axis to count; gr.strings.length gives its length")
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        if self.ndim != 1:
            return map(self.__getitem__, range(len(self)))
        starts = range(0, len(self), _STRINGS_AT_ONCE)
        return itertools.chain.from_iterable(self[i : i + _STRINGS_AT_ONCE].to_list() for i in starts)

    def __getitem__(self, key: Any) -> Any:
        """NumPy's basic indexing, or one array of indices or flags. One element is a Python string."""
        if isinstance(key, list) or getattr(key, "ndim", 0) > 0:
            return self._picked(key)
        x, shape, axis = self, [], 0
        for own in _one_key_per_axis(key, self.ndim):
            if own is None:
                shape.append(1)
                continue
            x = slice_axis(x, axis, own if isinstance(own, slice) else _only(own, x.shape[axis], axis))
            shape += [x.shape[axis]] * isinstance(own, slice)
            axis += 1
        return x.reshape(shape) if shape else x.to("cpu").utf8.tobytes().decode()

    def _picked(self, key: Any) -> Text:
        array = as_array(key, self.device, name="the index")
        if array.dtype == BOOL:
            if array.shape != self.shape[: array.ndim]:
                raise IndexError(f"a mask of shape {array.shape} does not fit text of shape {self.shape}")
            return keep_items(self.reshape(array.size, *self.shape[array.ndim :]), array.reshape(-1))
        indices = as_indices(array, None, "the index").reshape(-1)
        with self.partition.backend.active():
            indices = indices + len(self) * ((indices < 0) & (indices >= -len(self)))
        return take_items(self, indices, "the index").reshape(*array.shape, *self.shape[1:])

    def __eq__(self, other: object) -> Any:
        return NotImplemented if other is None else np.equal(self, other)  # type: ignore[call-overload]

    def __ne__(self, other: object) -> Any:
        return NotImplemented if other is None else np.not_equal(self, other)  # type: ignore[call-overload]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method != "__call__" or kwargs:
            return NotImplemented
        from gpuragged.ops.compare_text import compare_text

        return compare_text(ufunc, inputs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if self.device != "cpu":
            raise TypeError(f'this text is on {self.device}: use .to("cpu") or .numpy()')
        if copy is False:
            raise ValueError("text cannot become a NumPy array without a copy")
        return self.numpy().astype(TEXT if dtype is None else dtype)

    def __bool__(self) -> bool:
        raise TypeError('text has no truth value: compare it with "", or use len()')

    def _parts(self) -> tuple[RowPartition, tuple[Any]]:
        if self.ndim == 1:
            return self.partition, (self.utf8,)
        rows = uniform_partition(self.partition.backend, len(self), self._shape[1])
        return rows, (text_of(self.utf8, self.partition, (rows.total, *self._shape[2:])),)

    def _rebuilt(self, count: int, partition: Any, children: Sequence[Any]) -> Any:
        (child,) = children
        if self.ndim == 1:
            return text_of(child, partition)
        if partition.uniform is None or not isinstance(child, Text):
            return RaggedTensor(child, partition)
        return text_of(child.utf8, child.partition, (count, partition.uniform, *child.shape[1:]))

    def __reduce__(self) -> tuple[Any, ...]:
        return text_of, (self.utf8, self.partition, tuple(self._shape))

    def __repr__(self) -> str:
        return f"<Text {abridged(self if self.ndim else self[()])}{on_device(self)}>"


def text_of(utf8: Array, partition: RowPartition, shape: Sequence[int] | None = None) -> Text:
    """Text from parts that are known to fit, where each row of the partition is valid UTF-8."""
    text = object.__new__(Text)
    text.utf8, text.partition = utf8, partition
    text._shape = Shape((partition.count,) if shape is None else shape)
    return text


def as_text(value: Any, device: str | None = None, name: str = "values") -> Text:
    """Text as it is, and strings or UTF-8 bytes, alone or in lists or arrays, as text on `device`."""
    if isinstance(value, Text):
        return as_tensor(value, device, name)
    if isinstance(value, Composite):
        raise TypeError(f"{name} must be dense text, not a {type(value).__name__}")
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, whose mask would be lost: pass .filled()")
    if isinstance(value, list) and value and isinstance(value[0], str | bytes):
        text = _encoded(value, name)
    else:
        cells = np.array(value, object)
        text = _encoded(cells.reshape(-1).tolist(), name).reshape(cells.shape)
    return text.to(device or "cpu")


def _encoded(strings: list[Any], name: str) -> Text:
    if len(strings) == 1 and type(strings[0]) is str:  # the usual operand, which needs no Arrow
        utf8 = np.frombuffer(strings[0].encode(), np.uint8)
        return text_of(utf8, RowPartition(backend_for("cpu"), 1, len(utf8), np.array([0, len(utf8)], INT64)))
    import pyarrow as pa

    from gpuragged.interop.arrow import from_arrow

    try:
        array = pa.array(strings, pa.large_string())
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        array = None
    if array is not None and not array.null_count:
        return from_arrow(array)
    for place, odd in enumerate(strings):
        if isinstance(odd, list | tuple | np.ndarray):
            raise ValueError(f"{name} is not rectangular; gr.constant builds ragged tensors")
        if not isinstance(odd, str | bytes):
            raise TypeError(f"{name} must hold only strings, but item {place} is {odd!r}")
    raise ValueError(f"{name} holds bytes that are not UTF-8")


def _one_key_per_axis(key: Any, ndim: int) -> list[Any]:
    keys = list(key) if isinstance(key, tuple) else [key]
    gaps = [place for place, own in enumerate(keys) if own is Ellipsis]
    spare = ndim - sum(own is not None for own in keys) + len(gaps)
    if spare < 0 or len(gaps) > 1:
        raise IndexError(f"too many indices for text of {ndim} axes")
    place = gaps[0] if gaps else len(keys)
    return [*keys[:place], *[slice(None)] * spare, *keys[place + 1 :]]


def _only(index: Any, size: int, axis: int) -> slice:
    index = as_int(index, "an index")
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of range for axis {axis}, of size {size}")
    return slice(index % size, index % size + 1)
