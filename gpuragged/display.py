"""What the reprs of all tensors share."""

from __future__ import annotations

from typing import Any

from gpuragged.composite import Composite, to_device

_SHOWN = 3  # rows and values at each end of a list


def abridged(x: Any, depth: int = 0) -> str:
    """A tensor as nested lists, with only the ends of long ones."""
    if not isinstance(x, Composite) and not getattr(x, "ndim", 0):
        return repr(x) if isinstance(x, str | bytes) else str(to_device(x, "cpu")[()])
    count, shown = len(x), max(_SHOWN - depth // 2, 1)
    places = (
        range(count)
        if count <= 2 * shown + 2 * (depth < 3)
        else [*range(shown), None, *range(count - shown, count)]
    )
    return "[" + ", ".join("..." if i is None else abridged(x[i], depth + 1) for i in places) + "]"


def on_device(x: Any) -> str:
    """The end of a repr. The CPU goes without saying."""
    return "" if x.device == "cpu" else f" on {x.device}"
