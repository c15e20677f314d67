"""Any function of arrays, applied under the rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import optree

from gpuragged.composite import as_tensor
from gpuragged.ops.levels import merge_levels
from gpuragged.tensor import RaggedTensor, nest


def map_flat_values(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls `op` with the flat values in place of each ragged tensor, and puts the rows back on its result.

    Ragged tensors may sit inside lists, tuples and dicts, and must all have the same rows.

    >>> gr.map_flat_values(np.add, gr.constant([[1, 2], [3]]), 10)
    <RaggedTensor [[11, 12], [13]] int64>
    """
    arguments: Any = args, kwargs
    leaves, structure = optree.tree_flatten(arguments)
    ragged = [leaf for leaf in leaves if isinstance(leaf, RaggedTensor)]
    if not ragged:
        return op(*args, **kwargs)
    partitions = ragged[0].nested_row_partitions
    for other in ragged[1:]:
        partitions = merge_levels(partitions, other.nested_row_partitions, "the ragged arguments")
    flat: Any = structure.unflatten(x.flat_values if isinstance(x, RaggedTensor) else x for x in leaves)
    result = op(*flat[0], **flat[1])

    def under_rows(values: Any) -> Any:
        values = as_tensor(values, partitions[0].device, "the result of op")
        if values.shape[:1] != (partitions[-1].total,):
            raise ValueError(
                f"op must keep the outer size of the flat values, {partitions[-1].total}, "
                f"but returned shape {values.shape}"
            )
        return nest(values, partitions)

    is_nest = isinstance(result, tuple | dict)
    return optree.tree_map(under_rows, result, is_leaf=lambda x: isinstance(x, list) or not is_nest)
