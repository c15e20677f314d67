"""What turns gpuragged's objects into TensorFlow's: its default dtypes, and the device of `tf.device`."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar

import numpy as np

from gpuragged.composite import to_device
from gpuragged.dispatch import resolve_device
from gpuragged.dtypes import python_numbers_as
from gpuragged.rows.traced import Traced

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_device: contextvars.ContextVar[str | None] = contextvars.ContextVar("tf.device", default=None)


@contextlib.contextmanager
def device(device_name: str | None) -> Iterator[None]:
    """Tensors created in this block are on that device. Every other op runs where its operands are."""
    token = _device.set(None if device_name is None else resolve_device(device_name))
    try:
        yield
    finally:
        _device.reset(token)


class _WithDefaults:
    __qualname__: str

    def __init__(self, function: Callable[..., Any], creates: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._creates = function, creates

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with python_numbers_as(np.int32, np.float32):
            result = self._function(*args, **kwargs)
        if not self._creates or (where := _device.get()) is None:
            return result
        if isinstance(result, Traced):
            return result
        return result.to(where) if hasattr(result, "to") else to_device(result, where)

    def __reduce__(self) -> Any:
        defined_here = self.__module__.startswith(__package__)
        return self.__qualname__ if defined_here else (_WithDefaults, (self._function, self._creates))

    def __repr__(self) -> str:
        return f"<function {self.__qualname__} with TensorFlow's defaults>"


def op(function: Function) -> Function:
    """The function, with int32 and float32 for Python's numbers."""
    return _WithDefaults(function, creates=False)  # type: ignore[return-value]


def creator(function: Function) -> Function:
    """As `op`, for a function whose result goes to the device of `tf.device`."""
    return _WithDefaults(function, creates=True)  # type: ignore[return-value]


class _StandIn(type):
    """Answers for a class of gpuragged's: that class's objects are its instances, and what it builds."""

    _real: type

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls._real)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or issubclass(subclass, cls._real)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return creator(cls._real)(*args, **kwargs)

    def __getattr__(cls, name: str) -> Any:
        found = getattr(cls._real, name)
        return creator(found) if name.startswith("from_") and inspect.isroutine(found) else found

    def __dir__(cls) -> list[str]:
        return dir(cls._real)


def tensor_class(real: Class, module: str) -> Class:
    """The class, with `creator` on its constructors."""
    namespace = {"_real": real, "__doc__": real.__doc__, "__module__": module}
    return _StandIn(real.__name__, (), namespace)  # type: ignore[return-value]


def not_covered(module: str, name: str) -> NoReturn:
    """With the module's name bound, this is its `__getattr__`."""
    path = f"{module.removeprefix('gpuragged.')}.{name}"
    raise AttributeError(
        f"{path} is not in gpuragged, which covers a part of TensorFlow: see docs/tensorflow.md"
    )
