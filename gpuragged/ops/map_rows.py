"""The segmented map, for users' own functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import optree

from gpuragged.composite import Composite, as_tensor
from gpuragged.dispatch import backend_for, common_device
from gpuragged.ops.levels import merge_levels
from gpuragged.partition import RowPartition
from gpuragged.rows.apply import Items, PerRow, Recipe, Shared
from gpuragged.rows.trace import TraceError
from gpuragged.rows.traced import is_number
from gpuragged.tensor import RaggedTensor, levels, nest


class RowCall:
    """A user's function, traced on the innermost rows of its arguments."""

    def __init__(self, fn: Callable[..., Any], args: Sequence[Any]) -> None:
        leaves, structure = optree.tree_flatten(tuple(args), is_leaf=_is_listed_numbers)  # type: ignore[arg-type]
        self.partitions = _shared_rows(leaves)
        self.operands = [self._operand(leaf) for leaf in leaves]

        def flat_fn(*stand_ins: Any) -> list[Any]:
            results, self._structure = optree.tree_flatten(fn(*structure.unflatten(stand_ins)))
            if not results:
                raise TraceError("a row function must return a value, or a tuple or dict of values")
            return results

        self.recipe = Recipe(flat_fn, self.partitions[-1], self.operands)

    def _operand(self, leaf: Any) -> Any:
        if is_number(leaf):
            return leaf
        partitions, values = levels(as_tensor(leaf, self.partitions[0].device, "an argument"))
        if isinstance(values, Composite):
            raise TraceError(f"a row function takes numbers, not {type(values).__name__}")
        if len(partitions) == len(self.partitions):
            return Items(values)
        if not values.ndim:
            return Shared(values)
        merge_levels(partitions, self.partitions[:-1], "the per-row argument and the rows")
        if len(values) != self.partitions[-1].count:
            raise ValueError(
                f"a dense argument must have one item for each of {self.partitions[-1].count} rows, "
                f"not {len(values)}: to use all of an array in every row, let the function capture it"
            )
        return PerRow(values)

    def run(self) -> Any:
        arrays = self.recipe(self.partitions[-1], self.operands)
        return self._structure.unflatten(
            nest(array, self.partitions if result.per_item else self.partitions[:-1])
            for array, result in zip(arrays, self.recipe.results, strict=True)
        )


def _is_listed_numbers(value: Any) -> bool:
    while isinstance(value, list) and value and isinstance(value[0], list):
        value = value[0]
    return isinstance(value, list) and (not value or is_number(value[0]))


def _shared_rows(leaves: Sequence[Any]) -> tuple[RowPartition, ...]:
    common_device(*leaves)
    nested = [leaf.nested_row_partitions for leaf in leaves if isinstance(leaf, RaggedTensor)]
    if not nested:
        raise TypeError("map_rows needs a ragged argument; for the slices of dense ones, use gr.map_fn")
    partitions = max(nested, key=len)
    for other in nested:
        if len(other) == len(partitions):
            partitions = merge_levels(partitions, other, "the ragged arguments")
    return partitions


def map_rows(fn: Callable[..., Any], *args: Any) -> Any:
    """Runs a NumPy function of one row on every row, as one fused kernel.

    `fn` gets one row of each ragged argument and one item of each dense one. What it returns in the shape of
    a row comes back ragged, and what it returns once per row comes back dense; so may a tuple or dict of
    them. With several ragged axes the rows are those of the innermost. What cannot fuse raises `TraceError`.

    >>> x = gr.constant([[1.0, 3.0], [], [2.0, 6.0, 4.0]])
    >>> gr.map_rows(lambda row: row - row.mean(), x)
    <RaggedTensor [[-1.0, 1.0], [], [-2.0, 2.0, 0.0]] float64>
    >>> gr.map_rows(lambda row, limit: (row > limit).sum(), x, [0.0, 0.0, 3.0])
    array([2, 0, 2])
    """
    return RowCall(fn, args).run()


def explain(fn: Callable[..., Any], *args: Any, device: str | None = None) -> str:
    """The stages that `map_rows` would run, and the source generated for `device` ("cpu" or "cuda").

    By default that is the arguments' device. The CUDA source needs no GPU.

    >>> print(gr.explain(lambda row: row.sum(), gr.constant([[1.0]])))  # doctest: +ELLIPSIS
    kernel 1
    stage 1
      v0: float64 = input[0]()
      v1: float64 = reduce[add](v0)
    return v1
    ...
    """
    call = RowCall(fn, args)
    kind = (device or call.partitions[0].device).partition(":")[0]
    if kind not in ("cpu", "cuda"):
        raise ValueError(f'device must be "cpu" or "cuda", not {device!r}')
    backend = backend_for("cpu" if kind == "cpu" else "cuda:0")
    launches = [*call.recipe.early, *(launch for launch, _ in call.recipe.launches)]
    return "\n".join(
        f"kernel {number}\n{launch.program.describe()}\n\n{backend.render_rows(launch.program)}"
        for number, launch in enumerate(launches, 1)
    )
