"""Whether one traced call of a function can stand for a call on every slice.

Tracing runs the function, so it is too late to find out then that it appends to a list or draws a number.
This reads the function instead: its code, and whatever that code can name. In doubt, the answer is no.
"""

from __future__ import annotations

import dis
import enum
import functools
import itertools
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

import gpuragged
from gpuragged.composite import Composite
from gpuragged.dispatch import is_array

_MAX_VALUES = 100_000
_CONSTANTS = (
    *(int, float, complex, str, bytes, range, slice, type(None), type(...), type(NotImplemented), enum.Enum),
    *(np.generic, np.dtype, np.ufunc, Composite),
)
_LIBRARIES = frozenset({"numpy", "cupy", "gpuragged", "ml_dtypes", "math", "operator", "_operator"})
_BUILTINS = frozenset(
    """abs all any bool dict divmod enumerate filter float int len list map max min pow range reversed round
    slice sorted sum tuple zip reduce partial""".split()  # noqa: SIM905
)
# What else those libraries have: state, output, and questions that a traced row answers wrongly.
_NOT_MATHEMATICS = frozenset(
    """random rand print save savez savez_compressed savetxt load loadtxt genfromtxt fromfile memmap seterr
    isscalar iterable ndarray data testing cuda map_fn map_defun BatchSquash""".split()  # noqa: SIM905
)
_MUTATORS = frozenset(
    """append extend insert pop popitem remove clear update setdefault reverse sort fill put putmask place
    copyto at out resize setitem iadd""".split()  # noqa: SIM905
)
_STORES = frozenset({"STORE_ATTR", "DELETE_ATTR", "STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE"})
# Special methods that work on an object's making, comparing, printing or pickling.
_BOOKKEEPING = frozenset(
    f"__{name}__"
    for name in (
        "init",
        "post_init",
        "new",
        "repr",
        "eq",
        "setattr",
        "delattr",
        "getstate",
        "setstate",
        "replace",
    )
)


class _Code(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]
    rebinds: frozenset[str]  # variables of enclosing functions
    stores: bool  # to an item or an attribute
    objection: str | None


@functools.lru_cache(maxsize=1024)
def _read(code: types.CodeType) -> _Code:
    steps = list(dis.get_instructions(code))
    inner = [_read(value) for value in code.co_consts if isinstance(value, types.CodeType)]

    def named(*operations: str) -> frozenset[str]:
        return frozenset(step.argval for step in steps if step.opname in operations)

    objections = [part.objection for part in inner]
    objections += [f"assigns to the global {name}" for name in named("STORE_GLOBAL", "DELETE_GLOBAL")]
    objections += [f"imports {name}" for name in named("IMPORT_NAME")]
    if any(step.opname == "PUSH_EXC_INFO" for step in steps):
        objections.append("has a try or with block")
    rebinds = named("STORE_DEREF", "DELETE_DEREF").union(*(part.rebinds for part in inner))
    keywords = (value for value in code.co_consts if type(value) is tuple)
    return _Code(
        named("LOAD_GLOBAL", "LOAD_NAME").union(*(part.globals for part in inner)),
        named("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR").union(*(part.attributes for part in inner)),
        rebinds & frozenset(code.co_freevars),
        any(step.opname in _STORES for step in steps)
        or _updates_an_alias(code, steps)
        or "out" in itertools.chain.from_iterable(keywords)
        or any(part.stores for part in inner),
        next(filter(None, objections), None),
    )


def _updates_an_alias(code: types.CodeType, steps: list[dis.Instruction]) -> bool:
    """Whether `+=` or the like is applied to a variable that may hold something not computed here."""
    stores = [(before, step.argval) for before, step in itertools.pairwise(steps) if "STORE_" in step.opname]
    aliases = {name for before, name in stores if before.opname not in ("BINARY_OP", "CALL", "LOAD_CONST")}
    aliases.update(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    return any(
        before.opname == "BINARY_OP" and "=" in before.argrepr for before, name in stores if name in aliases
    )


class _ImpureError(Exception):
    pass


class _Survey:
    """Visits all that a function can reach. Of modules and objects, only the attributes that code names."""

    def __init__(self) -> None:
        self.pending: list[tuple[str, Any]] = []
        self.seen: dict[int, Any] = {}
        self.holders: list[tuple[str, Any, set[str]]] = []  # each with the attributes followed so far
        self.attributes: set[str] = set()
        self.mutable: str | None = None  # the name of something that the function could change
        self.stores = False

    def run(self, fn: Any) -> None:
        self.pending.append(("fn", fn))
        while self.pending:
            while self.pending:
                name, value = self.pending.pop()
                if not isinstance(value, _CONSTANTS) and id(value) not in self.seen:
                    self.seen[id(value)] = value
                    self._visit(name, value)
            for name, holder, followed in self.holders:
                for attribute in sorted(self.attributes - followed):
                    self._follow(name, holder, attribute)
                followed |= self.attributes
        if self.mutable and (self.stores or self.attributes & _MUTATORS):
            raise _ImpureError(f"may change {self.mutable}")

    def _add(self, name: str, values: Iterable[Any]) -> None:
        self.pending += ((name, value) for value in itertools.islice(values, _MAX_VALUES + 1))
        if len(self.seen) + len(self.pending) > _MAX_VALUES:
            raise _ImpureError(f"reaches more than {_MAX_VALUES} Python objects through {name}")

    def _visit(self, name: str, value: Any) -> None:
        if is_array(value) and not value.dtype.hasobject:
            self.mutable = name
        elif type(value) in (list, dict) or isinstance(value, tuple | frozenset):
            self.mutable = name if type(value) in (list, dict) else self.mutable
            self._add(name, value.values() if isinstance(value, dict) else value)
            if type(value) not in (list, dict, tuple, frozenset):
                self.holders.append((name, value, set(getattr(value, "_fields", ()))))
        elif isinstance(value, types.ModuleType):
            self.holders.append((name, value, set()))
        elif isinstance(value, functools.partial):
            self._add(name, [value.func, *value.args, *value.keywords.values()])
        elif isinstance(value, types.MethodType):
            self._add(name, [value.__func__, value.__self__])
        elif isinstance(value, property | staticmethod):
            self._add(name, [value.fget if isinstance(value, property) else value.__func__])
        elif _is_mathematics(value):
            self.attributes.add(getattr(value, "__name__", ""))
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif _is_plain_object(value):
            self.mutable = name
            self.holders.append((name, value, set()))
            for kind in type(value).__mro__:
                special = (
                    own for key, own in vars(kind).items() if key[:2] == "__" and key not in _BOOKKEEPING
                )
                self._add(name, (own for own in special if isinstance(own, types.FunctionType)))
        else:
            raise _ImpureError(f"uses {name}, which may have side effects or draw random numbers")

    def _visit_function(self, function: Any) -> None:
        code = _read(function.__code__)
        if code.objection or code.rebinds:
            raise _ImpureError(code.objection or f"assigns to {min(code.rebinds)}, which is not its own")
        self.attributes |= code.attributes
        self.stores |= code.stores
        for scope_name in sorted(code.globals):
            for scope in (function.__globals__, function.__builtins__):
                if scope_name in scope:
                    self.pending.append((scope_name, scope[scope_name]))
                    break
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                self.pending.append((name, cell.cell_contents))
            except ValueError:
                raise _ImpureError(f"uses {name}, which has no value yet") from None
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        self._add(f"a default of {function.__name__}", defaults)

    def _follow(self, name: str, holder: Any, attribute: str) -> None:
        """Finds the attribute without running any of the holder's code."""
        name, is_module = f"{name}.{attribute}", isinstance(holder, types.ModuleType)
        if is_module and attribute == "random":  # which may not have been loaded yet
            raise _ImpureError(f"draws random numbers from {name}")
        if holder is gpuragged:
            getattr(holder, attribute, None)  # loads a subpackage, so that it is followed like the rest
        scopes = [getattr(holder, "__dict__", {}), *map(vars, () if is_module else type(holder).__mro__)]
        for scope in scopes:
            if attribute in scope:
                value = scope[attribute]
                is_slot = isinstance(value, types.MemberDescriptorType)
                self.pending.append((name, getattr(holder, attribute, None) if is_slot else value))
        is_lazy = is_module and attribute not in scopes[0] and "__getattr__" in scopes[0]
        if is_lazy and not _is_library(holder.__name__):
            raise _ImpureError(f"uses {holder.__name__}, which may have side effects")


def _is_library(module: str) -> bool:
    path = module.split(".")
    return path[0] in _LIBRARIES and _NOT_MATHEMATICS.isdisjoint(path)


def _is_mathematics(value: Any) -> bool:
    if isinstance(value, type) and issubclass(value, BaseException | np.generic):
        return True
    if isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields"):
        return True
    owner = getattr(value, "__self__", None)
    if not callable(value) or not (owner is None or isinstance(owner, types.ModuleType | np.ufunc)):
        return False
    module, name = (
        getattr(value, "__module__", None) or type(value).__module__,
        getattr(value, "__name__", ""),
    )
    if module in ("builtins", "functools", "_functools"):
        return isinstance(owner, np.ufunc) or name in _BUILTINS
    return _is_library(module) and name not in _NOT_MATHEMATICS


def _is_plain_object(value: Any) -> bool:
    """An instance of classes written in Python, so that all its state is in its attributes."""
    if isinstance(value, type) or hasattr(type(value), "__next__"):
        return False
    return all(kind is types.SimpleNamespace or _is_python_class(kind) for kind in type(value).__mro__[:-1])


def _is_python_class(kind: type) -> bool:
    compiled = (types.MethodDescriptorType, types.WrapperDescriptorType, types.BuiltinFunctionType)
    return not any(isinstance(member, compiled) for member in vars(kind).values())


def impurity(fn: Callable[..., Any]) -> str | None:
    """What `fn` does that may matter beyond its result, or make two calls differ, if anything."""
    try:
        _Survey().run(fn)
    except _ImpureError as objection:
        return f"fn {objection}"
    return None
