"""The ways out that ragged tensors, text and records share."""

from __future__ import annotations

from typing import Any


class Exports:
    __slots__ = ()

    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[Any, Any]:
        """Arrow's PyCapsule interface, through which `pa.array(x)` and `pl.Series(x)` share the memory."""
        from gpuragged.interop.arrow import to_arrow

        return to_arrow(self).__arrow_c_array__(requested_schema)

    def to_torch(self) -> Any:
        """A jagged torch tensor on the same device and memory; for records, a dict of tensors.

        >>> gr.constant([[1, 2], [3]]).to_torch().offsets()
        tensor([0, 2, 3])
        """
        from gpuragged.interop.pytorch import to_torch

        return to_torch(self)

    def to_awkward(self) -> Any:
        """An Awkward array on the same device and memory.

        >>> gr.constant([[1, 2], [3]]).to_awkward()
        <Array [[1, 2], [3]] type='2 * var * int64'>
        """
        from gpuragged.interop.awkward import to_awkward

        return to_awkward(self)
