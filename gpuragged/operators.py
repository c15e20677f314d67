"""Python's operators, for the types that answer NumPy's ufuncs."""

from __future__ import annotations

from typing import Any

from numpy.lib.mixins import NDArrayOperatorsMixin


class Operators(NDArrayOperatorsMixin):
    __slots__ = ()

    def _rebind(self, other: Any) -> Any:
        """Values are immutable, so `x += y` falls back on `x = x + y`."""
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _rebind
    __ilshift__ = __irshift__ = __iand__ = __ior__ = __ixor__ = __imatmul__ = _rebind
