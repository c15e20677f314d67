"""Picking by index."""

from __future__ import annotations

from typing import Any

from gpuragged.arrays import as_indices
from gpuragged.composite import as_tensor
from gpuragged.dispatch import common_device
from gpuragged.ops.items import take_items
from gpuragged.rows import lookup
from gpuragged.rows.traced import Traced


def gather(params: Any, indices: Any) -> Any:
    """The rows of `params` at `indices`. In a row function, a checked look-up in a table or in the row.

    >>> gr.gather(gr.constant([[1, 2], [], [3]]), [2, 0])
    <RaggedTensor [[3], [1, 2]] int64>
    """
    if isinstance(params, Traced):
        return lookup.item_at(params, indices)
    if isinstance(indices, Traced):
        return lookup.gather(params, indices)
    device = common_device(params, indices)
    return take_items(as_tensor(params, device, "params"), as_indices(indices, device, "indices"))
