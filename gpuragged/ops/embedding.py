"""Embedding bags: a table look-up and a reduction in one kernel."""

from __future__ import annotations

from typing import Any

from gpuragged.arrays import as_array, as_indices, one_of
from gpuragged.composite import as_tensor
from gpuragged.dispatch import common_device
from gpuragged.dtypes import is_float, mean_dtype, sum_dtype, widened
from gpuragged.ops.levels import Partitions, merge_levels, renest, with_ragged_rank
from gpuragged.ops.operands import numeric_levels
from gpuragged.rows import lookup
from gpuragged.rows.apply import Indexed, Items, apply
from gpuragged.rows.trace import Table
from gpuragged.rows.traced import Traced
from gpuragged.rows.ufuncs import where
from gpuragged.tensor import nest


def _bag(ids: Traced, table: Table, weights: Traced | None, mode: str) -> Traced:
    dtype = table.dtype
    if mode == "mean" or (weights is not None and is_float(weights.dtype)):
        dtype = mean_dtype(dtype)
    elif mode == "sum" or weights is not None:
        dtype = sum_dtype(dtype)
    vectors = lookup.gather(table, ids, "ids").astype(widened(dtype))
    zero, share = vectors.like(0), ids.length.astype(vectors.dtype)
    if weights is not None:
        weights = weights.astype(vectors.dtype)
        vectors, share = vectors * weights.with_inner((1,) * len(table.inner)), weights.sum()
    if mode == "max":
        return where(ids.length == ids.length.like(0), zero, vectors.max(0)).astype(dtype)
    total = vectors.sum(0)
    return (total if mode == "sum" else where(share == zero, zero, total / share)).astype(dtype)


def _bags(x: Any, device: str, name: str) -> tuple[Partitions, Any]:
    x = as_tensor(x, device, name)
    if x.ndim < 2:
        raise ValueError(f"{name} must have a row for each bag, not shape {x.shape}")
    return numeric_levels(with_ragged_rank(x, x.ndim - 1), name)


def embedding_bag(table: Any, ids: Any, mode: str = "sum", weights: Any = None) -> Any:
    """The "sum", "mean" or "max" of table[ids] over each row of `ids`; zeros for an empty row.

    `weights` has the rows of `ids`, and scales each vector. A weighted mean divides by the weights' sum.

    >>> gr.embedding_bag([[1.0, 0.0], [3.0, 4.0]], gr.constant([[0, 1], []]), "mean")
    array([[2., 2.],
           [0., 0.]])
    """
    one_of(mode, ("sum", "mean", "max"), "mode")
    device = common_device(table, ids, weights)
    table = as_array(table, device, name="table")
    if not table.ndim:
        raise ValueError("table must have a row for each id")
    partitions, flat_ids = _bags(ids, device, "ids")
    if flat_ids.dtype.kind not in "iu":
        flat_ids = as_indices(flat_ids, device, "ids")
    if weights is not None:
        own, flat_weights = _bags(weights, device, "weights")
        partitions, weights = merge_levels(partitions, own, "ids and weights"), Items(flat_weights)
    bags = apply(_bag, partitions[-1], Items(flat_ids), Indexed(table), weights, mode)
    is_ragged = any(rows.uniform is None for rows in partitions[:-1])
    return nest(bags, partitions[:-1]) if is_ragged else renest(bags, partitions[:-1], keep=0)
