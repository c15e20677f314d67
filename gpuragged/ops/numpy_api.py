"""NumPy's common functions on ragged tensors, each mapped onto gr functions. Loaded on first use.

Arguments and their defaults are NumPy's, so `np.sum(x)` sums everything and `np.sort(x)` sorts the last axis.

>>> x = gr.constant([[3, 1], [], [2]])
>>> np.sum(x, axis=1), np.where(x > 1, x, 0)
(array([4, 0, 2]), <RaggedTensor [[3, 0], [], [2]] int64>)
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import gpuragged as gr
from gpuragged.arrays import as_axes, as_axis, as_int
from gpuragged.composite import Composite, as_tensor
from gpuragged.dispatch import common_device
from gpuragged.dtypes import is_float, mean_dtype
from gpuragged.ops.elementwise import map_items
from gpuragged.ops.gather import as_index_tensor, gather_axis
from gpuragged.rows import ufuncs
from gpuragged.rows.traced import Traced
from gpuragged.shape import DynamicRaggedShape
from gpuragged.tensor import levels


def call_function(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if (known := _FUNCTIONS.get(function)) is None:
        raise TypeError(
            f"np.{function.__name__} does not take ragged tensors: look for a gr function, or apply it "
            "with gr.map_flat_values or to .to_tensor()"
        )
    if kwargs.get("out") is not None:
        raise TypeError(f"np.{function.__name__} takes no out= with ragged tensors: use its result")
    return known(*args, **{key: value for key, value in kwargs.items() if key != "out"})


def _as(x: Any, dtype: Any) -> Any:
    return x if dtype is None else gr.cast(x, dtype)


def _ravel(a: Any) -> Any:
    return gr.reshape(a, [-1])


def _along(a: Any, axis: int | None) -> tuple[Any, int]:
    """To NumPy, no axis means the flattened tensor."""
    return (_ravel(a), 0) if axis is None else (a, axis)


def _accumulating(reduce: Callable[..., Any], combine: np.ufunc) -> Callable[..., Any]:
    def reduction(
        a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, initial: Any = None
    ) -> Any:
        reduced = reduce(_as(a, dtype), axis, keepdims)
        return _as(reduced if initial is None else map_items(combine, (reduced, initial)), dtype)

    return reduction


def _extreme(reduce: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, axis=None, *, keepdims=False, initial=None: reduce(a, axis, keepdims, initial=initial)


def _plain(reduce: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, axis=None, *, keepdims=False: reduce(a, axis, keepdims)


def _positional(find: Callable[..., Any]) -> Callable[..., Any]:
    def position(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
        return _kept(find(*_along(a, axis)), a, axis, keepdims)

    return position


def _kept(reduced: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    return functools.reduce(gr.expand_dims, as_axes(axis, a.ndim) if keepdims else (), reduced)


def _running(scan: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, axis=None, dtype=None: _as(scan(*_along(_as(a, dtype), axis)), dtype)


def _ordering(sort: Callable[..., Any]) -> Callable[..., Any]:
    """Every sort here is stable, which suits any `kind`."""
    return lambda a, axis=-1, kind=None, *, stable=None: sort(*_along(a, axis))


def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return _as(gr.reduce_mean(_as(a, dtype), axis, keepdims), dtype)


def _var(a: Any, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    variance = gr.reduce_variance(_as(a, dtype), axis, keepdims)
    if not ddof:
        return variance
    return map_items(_corrected, (variance, gr.reduce_sum(gr.ones_like(a, bool), axis, keepdims), ddof))


def _corrected(variance: Traced, count: Traced, ddof: float) -> Traced:
    return (variance * (count / np.maximum(count - ddof, 0))).astype(variance.dtype)


def _without_nan(a: Any, neutral: float) -> Any:
    return map_items(_nan_replaced, (a,), neutral) if is_float(a.dtype) else a


def _nan_replaced(x: Traced, neutral: float) -> Traced:
    return ufuncs.where(x != x, neutral, x)


def _nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = gr.reduce_sum(_without_nan(a, 0), axis, keepdims)
    return gr.cast(gr.divide(total, gr.reduce_sum(gr.equal(a, a), axis, keepdims)), mean_dtype(a.dtype))


def _quantile(a: Any, q: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """Several quantiles go on the first axis, as in NumPy."""
    if np.ndim(q):
        return gr.dense_stack([_quantile(a, one, axis, keepdims=keepdims) for one in q])
    values, along = _along(a, axis)
    return _kept(gr.quantile(values, q, along), a, axis, keepdims)


def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    before = (slice(None),) * as_axis(axis, a.ndim)
    for _ in range(as_int(n, "n", 0)):
        later, earlier = a[(*before, slice(1, None))], a[(*before, slice(None, -1))]
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = (a_min if min is None else min), (a_max if max is None else max)
    if low is None:
        return a if high is None else map_items(_at_most, (a, high))
    return map_items(ufuncs.clip, (a, low) if high is None else (a, low, high))


def _at_most(x: Any, high: Any) -> Any:
    return ufuncs.clip(x, None, high)


def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    return map_items(_close, (a, b), rtol, atol, bool(equal_nan))


def _close(x: Any, y: Any, rtol: float, atol: float, equal_nan: bool) -> Any:
    y = y * 1.0
    close = ((abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y)) | (x == y)
    return close | ((x != x) & (y != y)) if equal_nan else close


def _array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    device = common_device(a1, a2)
    x, y = (gr.constant(a).to(device) if _is_nested(a) else as_tensor(a, device) for a in (a1, a2))
    if DynamicRaggedShape.from_tensor(x) != DynamicRaggedShape.from_tensor(y):
        return False
    x, y = _ravel(x), _ravel(y)
    same = gr.equal(x, y)
    if equal_nan and not isinstance(x, Composite):
        same = gr.logical_or(same, gr.logical_and(gr.is_nan(x), gr.is_nan(y)))
    return bool(gr.reduce_all(same))


def _is_nested(a: Any) -> bool:
    return isinstance(a, list | tuple) and bool(a) and isinstance(a[0], list | tuple)


def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    value = gr.cast(as_tensor(fill_value, a.device, "fill_value"), a.dtype if dtype is None else dtype)
    return gr.broadcast_to(value, gr.shape(a))


def _concatenate(arrays: Sequence[Any], axis: int | None = 0, *, dtype: Any = None) -> Any:
    return _as(gr.concat([_along(a, axis)[0] for a in arrays], axis or 0), dtype)


def _tile(a: Any, reps: Any) -> Any:
    reps = np.ravel(reps).tolist()
    while a.ndim < len(reps):
        a = gr.expand_dims(a, 0)
    return gr.tile(a, [1] * (a.ndim - len(reps)) + reps)


def _take(a: Any, indices: Any, axis: int | None = None) -> Any:
    values, along = _along(a, axis)
    indices = as_index_tensor(indices, common_device(values, indices), "indices")
    return gather_axis(values, indices, as_axis(along, values.ndim), wrap=True)


def _size(a: Any, axis: int | None = None) -> int:
    return int(gr.size(a) if axis is None else gr.shape(a)[axis])


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is not None and (ord != 2 or len(as_axes(axis, x.ndim)) != 1):
        raise ValueError(f"np.linalg.norm of a ragged tensor is the Euclidean one, not ord={ord}")
    return gr.sqrt(gr.reduce_sum(gr.square(gr.cast(x, mean_dtype(x.dtype))), axis, keepdims))


def _copy(a: Any) -> Any:
    values = levels(a)[1]
    if isinstance(values, Composite):  # nobody can write to these
        return a
    with a.partition.backend.active():
        return a.with_flat_values(values.copy())


def _nonzero(a: Any) -> tuple[Any, ...]:
    return tuple(gr.where(a).T)


_sum, _prod = _accumulating(gr.reduce_sum, np.add), _accumulating(gr.reduce_prod, np.multiply)
_max, _min = _extreme(gr.reduce_max), _extreme(gr.reduce_min)

_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.sum: _sum,
    np.prod: _prod,
    **dict.fromkeys((np.max, np.amax), _max),
    **dict.fromkeys((np.min, np.amin), _min),
    np.any: _plain(gr.reduce_any),
    np.all: _plain(gr.reduce_all),
    np.mean: _mean,
    np.var: _var,
    np.std: lambda *args, **kwargs: gr.sqrt(_var(*args, **kwargs)),
    np.nansum: lambda a, *args, **kwargs: _sum(_without_nan(a, 0), *args, **kwargs),
    np.nanprod: lambda a, *args, **kwargs: _prod(_without_nan(a, 1), *args, **kwargs),
    np.nanmean: _nanmean,
    np.count_nonzero: _plain(lambda a, *args: gr.reduce_sum(gr.cast(a, bool), *args)),
    np.linalg.norm: norm,
    np.argmax: _positional(gr.argmax),
    np.argmin: _positional(gr.argmin),
    np.median: _positional(gr.median),
    np.quantile: _quantile,
    np.percentile: lambda a, q, *args, **kwargs: _quantile(a, np.divide(q, 100), *args, **kwargs),
    np.cumsum: _running(gr.cumsum),
    np.cumprod: _running(gr.cumprod),
    np.diff: _diff,
    np.sort: _ordering(gr.sort),
    np.argsort: _ordering(gr.argsort),
    np.where: lambda condition, *values: gr.where(condition, *values) if values else _nonzero(condition),
    np.nonzero: _nonzero,
    np.argwhere: gr.where,
    np.clip: _clip,
    **dict.fromkeys((np.round, np.around), lambda a, decimals=0: map_items(np.round, (a,), decimals)),
    np.nan_to_num: lambda x, copy=True, nan=0.0, posinf=None, neginf=None: map_items(
        np.nan_to_num, (x,), True, nan, posinf, neginf
    ),
    np.isclose: _isclose,
    np.allclose: lambda *args, **kwargs: bool(gr.reduce_all(_isclose(*args, **kwargs))),
    np.array_equal: _array_equal,
    np.astype: lambda x, dtype, *, copy=True: _copy(x) if copy and x.dtype == dtype else gr.cast(x, dtype),
    np.copy: _copy,
    np.zeros_like: lambda a, dtype=None: gr.zeros_like(a, dtype),
    np.ones_like: lambda a, dtype=None: gr.ones_like(a, dtype),
    np.full_like: _full_like,
    np.concatenate: _concatenate,
    np.stack: lambda arrays, axis=0: gr.stack(arrays, axis),
    np.expand_dims: lambda a, axis: gr.expand_dims(a, axis),
    np.squeeze: lambda a, axis=None: gr.squeeze(a, axis),
    np.flip: lambda m, axis=None: gr.reverse(m, as_axes(axis, m.ndim)),
    np.tile: _tile,
    np.take: _take,
    np.ravel: _ravel,
    np.reshape: lambda a, shape: gr.reshape(a, shape),
    np.broadcast_to: lambda array, shape: gr.broadcast_to(array, shape),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: _size,
    np.result_type: lambda *args: np.result_type(
        *(x.dtype if isinstance(x, gr.RaggedTensor) else x for x in args)
    ),
}

UFUNC_METHODS: dict[tuple[np.ufunc, str], Callable[..., Any]] = {
    (np.add, "reduce"): _sum,
    (np.multiply, "reduce"): _prod,
    (np.maximum, "reduce"): _max,
    (np.minimum, "reduce"): _min,
    (np.logical_or, "reduce"): _FUNCTIONS[np.any],
    (np.logical_and, "reduce"): _FUNCTIONS[np.all],
    (np.logaddexp, "reduce"): _plain(gr.reduce_logsumexp),
    (np.add, "accumulate"): _FUNCTIONS[np.cumsum],
    (np.multiply, "accumulate"): _FUNCTIONS[np.cumprod],
    (np.maximum, "accumulate"): _running(gr.cummax),
    (np.minimum, "accumulate"): _running(gr.cummin),
}
