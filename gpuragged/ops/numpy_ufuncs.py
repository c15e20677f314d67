"""NumPy's and CuPy's ufuncs on ragged tensors, and through them Python's operators.

>>> np.hypot(gr.constant([[3.0], [5.0, 9.0]]), [[4], [12]])
<RaggedTensor [[5.0], [13.0, 15.0]] float64>
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import gpuragged as gr
from gpuragged.composite import as_tensor
from gpuragged.dispatch import backend_for, common_device
from gpuragged.dtypes import as_dtype
from gpuragged.ops.elementwise import map_items
from gpuragged.rows import ufuncs
from gpuragged.rows.traced import is_number
from gpuragged.shape import DynamicRaggedShape

_FUSED_FROM_SCIPY = ("erf", "erfc", "expit", "gammaln")
_FUSED = frozenset(vars(np)[name] for name in ufuncs._UFUNCS if isinstance(vars(np).get(name), np.ufunc))


def call_ufunc(ufunc: Any, method: str, inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if method == "__call__" and not kwargs and ufunc in _FUSED:
        return map_items(ufunc, inputs)
    name = f"{ufunc.__name__}.{method}".removesuffix(".__call__")
    if "out" in kwargs or len(inputs) > ufunc.nin:
        raise TypeError(f"{name} cannot write to `out`, since ragged tensors are immutable: use its result")
    if method != "__call__":
        from gpuragged.ops.numpy_api import UFUNC_METHODS

        if (known := UFUNC_METHODS.get((ufunc, method))) is None:
            raise TypeError(f"np.{name} does not take ragged tensors")
        return known(*inputs, **{"axis": 0, **kwargs})
    if unknown := [key for key in kwargs if key != "dtype"]:
        raise TypeError(f"{name} takes no {unknown[0]}= with ragged tensors")
    dtype = None if kwargs.get("dtype") is None else as_dtype(kwargs["dtype"])
    if ufunc is np.matmul:
        return gr.matmul(*(x if dtype is None else gr.cast(x, dtype) for x in inputs))
    from_scipy = name in _FUSED_FROM_SCIPY and ufunc is getattr(sys.modules.get("scipy.special"), name, None)
    if ufunc in _FUSED or from_scipy:
        return map_items(_ufunc_as, inputs, ufunc, dtype)
    if ufunc.signature is not None:
        raise TypeError(f"{name} is not elementwise, so it does not take ragged tensors")
    return _on_flat_values(ufunc, inputs, kwargs)


def _ufunc_as(*args: Any) -> Any:
    *inputs, ufunc, dtype = args
    return ufunc(*inputs, dtype=dtype)


def call_cupy_kernel(kernel: Any, inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """For CuPy's ufuncs, and for a user's own `ElementwiseKernel`."""
    is_ufunc = type(kernel).__name__ == "ufunc"
    twin = vars(np).get(kernel.name.removeprefix("cupy_")) if is_ufunc else None
    if isinstance(twin, np.ufunc):
        return call_ufunc(twin, "__call__", inputs, kwargs)
    if "out" in kwargs or len(inputs) > kernel.nin:
        raise TypeError(f"{kernel.name} cannot write to an output, since ragged tensors are immutable")
    return _on_flat_values(kernel, inputs, kwargs)


def _on_flat_values(function: Callable[..., Any], inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """An elementwise function that cannot fuse runs as it is, on operands that are stretched first."""
    device = common_device(*inputs)
    tensors = [x if is_number(x) else as_tensor(x, device, "an operand") for x in inputs]
    shapes = [DynamicRaggedShape.from_tensor(x) for x in tensors if not is_number(x)]
    shape = functools.reduce(gr.broadcast_dynamic_shape, shapes)
    stretched = [x if is_number(x) or not x.shape else gr.broadcast_to(x, shape) for x in tensors]
    with backend_for(device).active():
        return gr.map_flat_values(function, *stretched, **kwargs)
