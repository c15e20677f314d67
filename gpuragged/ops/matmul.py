"""Products of matrices that differ in size from one batch entry to the next. Nothing is padded."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuragged.backend import Array
from gpuragged.composite import Composite
from gpuragged.dispatch import backend_of, common_device
from gpuragged.dtypes import as_dtype, promote, require_computable, widened
from gpuragged.ops.dims import expand_dims
from gpuragged.ops.levels import is_dense, peel, ragged_rank_of, renest, shared_levels, unnest
from gpuragged.ops.operands import as_operand
from gpuragged.partition import RowPartition, partition_from_lengths, uniform_partition
from gpuragged.rows import lookup
from gpuragged.rows.apply import Indexed, Items, PerRow, apply, apply_flat
from gpuragged.rows.nodes import COLUMN_NUMBER, INT64
from gpuragged.rows.trace import Table
from gpuragged.rows.traced import Traced


class _Axis(NamedTuple):
    """One axis of every matrix in a batch."""

    sizes: Array
    strides: Array
    uniform: int | None


class _Matrices(NamedTuple):
    values: Array
    starts: Array
    down: _Axis
    across: _Axis
    shapeless: Array  # those whose width nothing shows, for want of a row


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: Any = None,
) -> Any:
    """The product of each matrix in `a`, its last two axes, and the matching one in `b`.

    Each matrix is rectangular, but its size is its own. One dense matrix `b` serves all of `a`.

    >>> x = gr.constant([[[1, 2], [3, 4]], [[5, 6]]], ragged_rank=1)
    >>> gr.matmul(x, [[1], [10]])
    <RaggedTensor [[[21], [43]], [[65]]] int64>
    >>> gr.matmul(x, x, transpose_b=True)
    <RaggedTensor [[[5, 11], [11, 25]], [[61]]] int64>
    """
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("give transpose or adjoint for an operand, not both")
    device = common_device(a, b)
    a, b = as_operand(a, device, "a"), as_operand(b, device, "b")
    if min(a.ndim, b.ndim) < 2 or any(isinstance(peel(x)[1], Composite) for x in (a, b)):
        raise ValueError("a and b must be tensors of numbers with at least two axes")
    dtype = require_computable(promote(a.dtype, b.dtype) if output_type is None else as_dtype(output_type))
    flips = bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b)
    partitions, flat = peel(a)
    if is_dense(b) and (not partitions or (b.ndim == 2 and flat.ndim > 1 + flips[0])):
        return renest(_dense_product(flat, b, flips, dtype), partitions)
    if a.ndim == 2 and b.ndim == 2:
        product = _batch_product(expand_dims(a, 0), expand_dims(b, 0), flips, dtype, False)
        (down, across), values = unnest(product, 2)
        return values.reshape(down.total, across.uniform or across.longest)
    if a.ndim != b.ndim and not (is_dense(b) and b.ndim == 2):
        raise ValueError(f"a and b must have one rank, or b be one dense matrix, not {a.shape} and {b.shape}")
    if b.ndim == 2:
        outer, own = unnest(a, a.ndim - 3)
        return renest(_batch_product(own, expand_dims(b, 0), flips, dtype, True), outer)
    outer, (own_a, own_b) = shared_levels([a, b], a.ndim - 3, "a and b")
    if is_dense(own_a) and is_dense(own_b):
        return renest(_dense_product(own_a, own_b, flips, dtype), outer, max(map(ragged_rank_of, (a, b))))
    return renest(_batch_product(own_a, own_b, flips, dtype, False), outer)


def _dense_product(a: Array, b: Array, flips: tuple[bool, bool], dtype: np.dtype) -> Array:
    backend, wide = backend_of(a), widened(dtype)
    a, b = (x.swapaxes(-1, -2) if flip else x for x, flip in zip((a, b), flips, strict=True))
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"cannot multiply: a has {a.shape[-1]} columns, but b has {b.shape[-2]} rows")
    out = backend.empty((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]), wide)
    with backend.active():
        backend.xp.matmul(a.astype(wide, copy=False), b.astype(wide, copy=False), out=out)
        return out.astype(dtype, copy=False)


def _batch_product(a: Any, b: Any, flips: tuple[bool, bool], dtype: np.dtype, one_b: bool) -> Any:
    """For tensors of rank 3. Each sum is a row of a partition, whose items are loaded from both."""
    backend = backend_of(a)
    with backend.active():
        left = _matrices(a, flips[0], "a", len(a))
        right = _matrices(b, flips[1], "b", len(a) if one_b else len(b))
        terms = backend.xp.minimum(left.across.sizes, right.down.sizes)
        unknown = (left.shapeless & (not flips[0])) | (right.shapeless & flips[1])
    apply_flat(_require_fit, Items(left.across.sizes), Items(right.down.sizes), Items(unknown))

    rows = _partition(left.down)
    owners = rows.value_rowids()
    a_starts = apply(_walk, rows, PerRow(left.starts), PerRow(left.down.strides))
    with backend.active():
        b_starts, width, levels = right.starts.take(owners), right.across.uniform, [rows]
        if width is None:  # the kernel's columns cannot vary in number, so each value is a row of its own
            cells = partition_from_lengths(right.across.sizes.take(owners))
            b_starts = apply(_walk, cells, PerRow(b_starts), PerRow(right.across.strides.take(owners)))
            a_starts, owners = a_starts.take(cells.value_rowids()), owners.take(cells.value_rowids())
            levels.append(cells)
        sums = partition_from_lengths(terms.take(owners))
    strides = Indexed(left.across.strides), Indexed(right.down.strides), Indexed(right.across.strides)
    operands = PerRow(owners), PerRow(a_starts), PerRow(b_starts), Indexed(left.values), Indexed(right.values)
    return renest(apply(_dot, sums, *operands, *strides, width, dtype), levels)


def _matrices(x: Any, flip: bool, name: str, count: int) -> _Matrices:
    (down, across), values = unnest(x, 2)
    xp, heights = down.backend.xp, down.lengths
    edges = down.compose(across).splits
    if across.uniform is None:
        widths = apply(_width, down, Items(across.lengths), name)
    else:
        widths = xp.full(down.count, across.uniform, INT64)
    starts, shapeless = edges[:-1], (heights == 0) & (across.uniform is None)
    if count != down.count:
        starts, heights, widths, shapeless = (
            own.repeat(count) for own in (starts, heights, widths, shapeless)
        )
    axes = _Axis(heights, widths, down.uniform), _Axis(widths, xp.ones(count, INT64), across.uniform)
    return _Matrices(values, starts, axes[flip], axes[not flip], shapeless)


def _width(lengths: Traced, name: str) -> Traced:
    width = lengths.max(initial=lengths.like(0))
    (lengths == width).require(
        ValueError,
        f"matrix {{row}} of {name} is not rectangular: it has rows of {{}} and {{}}",
        lengths,
        width,
    )
    return width


def _require_fit(columns: Traced, rows: Traced, unknown: Traced) -> tuple[()]:
    message = "cannot multiply matrix {item}: a has {} columns, but b has {} rows"
    ((columns == rows) | unknown).require(ValueError, message, columns, rows)
    return ()


def _partition(axis: _Axis) -> RowPartition:
    if axis.uniform is None:
        return partition_from_lengths(axis.sizes)
    return uniform_partition(backend_of(axis.sizes), len(axis.sizes), axis.uniform)


def _walk(start: Traced, stride: Traced) -> Traced:
    return start + lookup.local_index(start) * stride


def _dot(
    owner: Traced,
    a_start: Traced,
    b_start: Traced,
    a: Table,
    b: Table,
    a_across: Table,
    b_down: Table,
    b_across: Table,
    width: int | None,
    dtype: np.dtype,
) -> Traced:
    a_place, b_place = (
        _walk(a_start, lookup.load(a_across, owner)),
        _walk(b_start, lookup.load(b_down, owner)),
    )
    if width is not None:
        a_place, b_place = a_place.with_inner((1,)), b_place.with_inner((1,))
    if width not in (None, 1):
        b_place = b_place + owner.plain(COLUMN_NUMBER).with_inner((width,)) * lookup.load(b_across, owner)
    wide = widened(dtype)
    products = lookup.load(a, a_place).astype(wide) * lookup.load(b, b_place).astype(wide)
    return products.sum(0, dtype=wide).astype(dtype)
