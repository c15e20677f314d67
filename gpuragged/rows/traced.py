"""The stand-in that a row function gets for a row: it looks like a NumPy array, and records nodes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from gpuragged.arrays import as_array
from gpuragged.dtypes import HALVES, as_dtype, fit, require_computable
from gpuragged.operators import Operators
from gpuragged.rows.launch import Check, Result
from gpuragged.rows.nodes import FLOAT32, INT64, LENGTH, UNIFORM, Node, constant, node
from gpuragged.rows.trace import Trace, TraceError

Function = TypeVar("Function", bound=Callable[..., Any])

# What NumPy's functions do to a traced value, by name. The modules that define them fill this in.
FUNCTIONS: dict[str, Callable[..., Any]] = {}
_MEMO_SIZE = 10_000


def implements(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


def _method(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: FUNCTIONS[name](self, *args, **kwargs)


def _refusal(construct: str, advice: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise TraceError(f"a row function cannot use {construct}: {advice}")

    return refuse


class Traced(Operators):
    """A value of shape (row length, *inner) if `per_item`, and of shape `inner` otherwise."""

    __slots__ = ("inner", "node", "per_item", "trace")

    def __init__(self, trace: Trace, node: Node, per_item: bool, inner: tuple[int, ...]) -> None:
        self.trace, self.node, self.per_item, self.inner = trace, node, per_item, inner

    @property
    def result(self) -> Result:
        return Result(self.node, self.per_item, self.inner)

    @property
    def dtype(self) -> np.dtype:
        return self.node.dtype

    @property
    def ndim(self) -> int:
        return self.per_item + len(self.inner)

    @property
    def length(self) -> Traced:
        """The row's length."""
        return self.plain(LENGTH)

    @property
    def shape(self) -> tuple[Any, ...]:
        return (Size(self.trace, LENGTH, False, ()), *self.inner) if self.per_item else self.inner

    @property
    def size(self) -> Any:
        width = math.prod(self.inner)
        if not self.per_item:
            return width
        length = LENGTH if width == 1 else node("multiply", INT64, LENGTH, constant(width, INT64))
        return Size(self.trace, length, False, ())

    def plain(self, value: Node) -> Traced:
        """A node without trailing axes, as a value of this trace."""
        return Traced(self.trace, value, value.per_item, ())

    def holding(self, value: Node) -> Traced:
        """Another node in this shape."""
        return Traced(self.trace, value, self.per_item, self.inner)

    def with_inner(self, inner: tuple[int, ...]) -> Traced:
        return Traced(self.trace, self.node, self.per_item, inner)

    def like(self, value: Any, dtype: Any = None) -> Traced:
        """A literal of this dtype. Unlike a Python number it is compiled in, so it must never vary."""
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        if dtype in HALVES:
            return self.like(value, FLOAT32).astype(dtype)
        return Traced(self.trace, constant(value, dtype), False, ())

    def astype(self, dtype: Any, copy: bool = True) -> Traced:
        dtype = require_computable(as_dtype(dtype))
        if dtype == self.dtype:
            return self
        through_float32 = (dtype in HALVES or self.dtype in HALVES) and FLOAT32 not in (dtype, self.dtype)
        source = node("cast", FLOAT32, self.node) if through_float32 else self.node
        return self.holding(node("cast", dtype, source))

    def view(self, dtype: Any) -> Traced:
        dtype = require_computable(as_dtype(dtype))
        if dtype.itemsize != self.dtype.itemsize:
            raise TraceError(f"a row function cannot view {self.dtype} as {dtype}: their sizes differ")
        if "b" in (dtype.kind, self.dtype.kind):
            return self.astype(dtype)
        return self if dtype == self.dtype else self.holding(node("bitcast", dtype, self.node))

    def require(self, error: type[Exception], message: str, *shown: Traced) -> None:
        """Has the kernel check that this bool value holds everywhere. See `Check` for the message."""
        holds = self.node
        if not holds.varies:  # a check is made for some row or item, so tie it to the rows
            holds = node("bitwise_and", holds.dtype, holds, (self.length >= self.like(0, INT64)).node)
        inner = self.inner if holds.per_column else ()
        nodes = tuple(value.node for value in shown)
        self.trace.checks.append(Check(Result(holds, holds.per_item, inner), error, message, nodes))

    def copy(self) -> Traced:
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method not in ("__call__", "reduce", "accumulate"):
            raise TraceError(f"a row function cannot use np.{ufunc.__name__}.{method}")
        return FUNCTIONS[f"ufunc.{method}"](ufunc, *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if (known := FUNCTIONS.get(function.__name__)) is None:
            raise TraceError(
                f"a row function cannot use np.{function.__name__}: write it with ufuncs, reductions and "
                "scans, apply the gr function of that name outside, or use gr.map_fn, "
                "which takes any function"
            )
        return known(*args, **kwargs)

    sum, prod, min, max = _method("sum"), _method("prod"), _method("min"), _method("max")
    mean, var, std, dot = _method("mean"), _method("var"), _method("std"), _method("dot")
    any, all, argmax, argmin = _method("any"), _method("all"), _method("argmax"), _method("argmin")
    cumsum, cumprod, clip, round = _method("cumsum"), _method("cumprod"), _method("clip"), _method("round")
    __getitem__, __round__ = _method("getitem"), _method("round")

    __bool__ = _refusal(
        "`if`, `and`, `or`, min() or max() on its values", "write np.where, &, | or row.max()"
    )
    __len__ = _refusal("len(row)", "write row.size")
    __iter__ = _refusal("a loop over a row, or the built-in sum()", "write row.sum() or np.cumsum(row)")
    __int__ = __float__ = __complex__ = _refusal("int(), float() or math.*", "write .astype() or np.*")
    __index__ = _refusal(
        "a value as an index or a size", "write gr.gather(table, row) or gr.local_index(row)"
    )
    __array__ = _refusal("table[row] or np.array(row)", "write gr.gather(table, row), or return a tuple")
    __setitem__ = _refusal("assignment to items", "write np.where(condition, new, row)")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a traced row has no attribute {name!r}")
        raise _MissingMethodError(
            f"a row function cannot use .{name}: use gr.map_fn, which takes any function"
        )

    def __repr__(self) -> str:
        sizes = ["length"] * self.per_item + list(map(str, self.inner))
        return f"<traced {self.dtype} [{', '.join(sizes)}]>"


class Size(Traced):
    """`row.size` and arithmetic on it, which promote as the Python numbers that they are on a real row."""

    __slots__ = ()

    @property
    def zero(self) -> int | float:
        """A Python number of this kind."""
        return self.dtype.type(0).item()


def _staying_python(name: str) -> Callable[..., Traced]:
    def operator(size: Size, *others: Any) -> Traced:
        value = getattr(Traced, name)(size, *others)
        is_python = all(is_number(other) or type(other) is Size for other in others)
        return Size(size.trace, *value.result) if is_python else value

    return operator


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    for _method_name in (f"__{_name}__", f"__r{_name}__"):
        setattr(Size, _method_name, _staying_python(_method_name))
Size.__neg__ = _staying_python("__neg__")  # type: ignore[method-assign]


class _MissingMethodError(TraceError, AttributeError):
    pass


def is_number(value: Any) -> bool:
    return type(value) in (int, float, bool)


def lift(trace: Trace, value: Any, dtype: np.dtype | None = None) -> Traced:
    """Anything that a row function may compute with, as a traced value. `dtype` is for Python numbers."""
    if isinstance(value, Traced):
        if value.trace is not trace:
            raise TraceError("a row function cannot use a row of another call: pass both tensors to one call")
        return value
    if is_number(value):
        value = fit(value, dtype or np.dtype(type(value)))
    elif isinstance(value, np.ndarray) and value.ndim == 0:
        value = as_array(value)[()]
    if isinstance(value, np.generic):
        return Traced(trace, trace.scalar(value), False, ())
    if hasattr(value, "_parts"):
        raise TraceError("a row function cannot capture a ragged tensor: pass it as an argument")
    array = as_array(value, trace.rows.device, name="a captured array")
    return Traced(trace, *trace.input(trace.add(array), UNIFORM))


def trace_of(*values: Any) -> Trace:
    return next(value.trace for value in values if isinstance(value, Traced))


def aligned(*values: Traced) -> tuple[list[Node], bool, tuple[int, ...]]:
    """Broadcasts by NumPy's rules. Returns the nodes, and the result's `per_item` and `inner`."""
    per_item = any(value.per_item for value in values)
    if not any(value.inner for value in values):
        return [value.node for value in values], per_item, ()
    ndim = max(value.ndim for value in values)
    inners = []
    for value in values:
        meets_row_axis = per_item and not value.per_item and value.ndim == ndim
        if (value.per_item and value.ndim < ndim) or (meets_row_axis and value.inner[0] != 1):
            raise TraceError(
                f"{' and '.join(map(repr, values))} do not broadcast, since a row's length would meet a "
                "fixed axis: add the missing axis with row[:, None]"
            )
        inners.append(value.inner[meets_row_axis:])
    inner = np.broadcast_shapes(*inners)
    nodes = [_stretched(value.with_inner(own), inner) for value, own in zip(values, inners, strict=True)]
    return nodes, per_item, inner


def _stretched(value: Traced, inner: tuple[int, ...]) -> Node:
    if not value.node.per_column or math.prod(value.inner) == math.prod(inner):
        return value.node
    # Its columns are numbered for a smaller shape, so they are laid out anew.
    trace, backend = value.trace, value.trace.rows.backend
    padded = (1,) * (len(inner) - len(value.inner)) + value.inner
    array = trace.force(value.with_inner(padded).result)
    stretched = backend.empty((len(array), *inner), array.dtype)
    with backend.active():
        stretched[...] = array
    return trace.feed(stretched, value.per_item).node


def remembered(function: Function) -> Function:
    """Skips a function of traced values that has seen the same nodes, and then left its trace unchanged."""
    memo: dict[Any, Result] = {}

    @functools.wraps(function)
    def lookup(*args: Any, **kwargs: Any) -> Any:
        trace, key = None, [*kwargs.items()]
        for arg in args:
            if isinstance(arg, Traced):
                trace = lift(trace or arg.trace, arg).trace
                key.append((arg.node, arg.per_item, arg.inner, type(arg)))  # type: ignore[arg-type]
            else:
                key.append(arg)
        assert trace is not None
        try:
            known = memo.get(frozen := tuple(key))
        except TypeError:
            return function(*args, **kwargs)
        if known is not None:
            return Traced(trace, *known)
        before = len(trace.operands), len(trace.checks), len(trace.early)
        value = function(*args, **kwargs)
        if type(value) is Traced and before == (len(trace.operands), len(trace.checks), len(trace.early)):
            if len(memo) > _MEMO_SIZE:
                memo.clear()
            memo[frozen] = value.result
        return value

    return lookup  # type: ignore[return-value]
