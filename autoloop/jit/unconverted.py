"""The user's code that Python or JAX calls itself, and that so reads the real globals. All it may read is frozen."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from autoloop.jit.inputs import Walk, fingerprint
from autoloop.jit.roots import Root
from autoloop.library.python.user_code import is_generated
from autoloop.source import is_user_code
from autoloop.staging.state import hidden_state, objects
from autoloop.staging.state.objects import UNBOUND, Namespace
from autoloop.tracing.signals import Restart, refuse

_ALWAYS_CONVERTED = frozenset({
    "bool", "call", "contains", "delitem", "enter", "exit", "format", "getattr", "getitem", "init", "iter", "len",
    "new", "next", "post_init", "repr", "setattr", "setitem", "str",
})  # fmt: skip
_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "lshift", "rshift", "and", "or", "xor")
_OPERATORS = {"neg", "pos", "invert", "lt", "le", "gt", "ge", *(side + op for side in ("", "r", "i") for op in _BINARY)}
_STATEFUL_MODULES = ("random", "time", "numpy.random")
_MOST_WRAPPERS = 16


class Unconverted:
    """`frozen` has the key of each frozen global, and the id of each object in one."""

    def __init__(self, roots: list[Root], has_operators: bool) -> None:
        self.roots, self.has_operators = roots, has_operators
        self.frozen: set[Hashable] = set()

    def watch_class(self, cls: type) -> None:
        if objects.package_of_class(cls) is not None or not self._is_new(cls):
            return
        for name, method in [item for base in cls.__mro__ for item in vars(base).items()]:
            if name.startswith("__") and name.strip("_") not in _ALWAYS_CONVERTED and _is_written_by_user(method):
                if name.strip("_") in _OPERATORS:
                    self.need_operators()
                self.watch(method, cls)

    def need_operators(self) -> None:
        """Only now is it worth rewriting arithmetic: for the user's methods, or for `+=` of a list and a handle."""
        if not self.has_operators:
            self.has_operators = True
            raise Restart

    def watch_wrapped(self, function: Any) -> None:
        """JAX calls the function inside `jax.jit(f)` or `jax.grad(f)`."""
        for _ in range(_MOST_WRAPPERS):
            if (function := getattr(function, "__wrapped__", None)) is None:
                return
            self.watch(function)

    def watch(self, function: Any, cls: type | None = None) -> None:
        if not _is_written_by_user(function) or isinstance(function.__globals__, Namespace):
            return
        if not self._is_new(function):
            return
        names = set(_names_in(function.__code__))
        self._freeze(None, function.__name__, lambda walk: function)
        for name in sorted(names):
            if cls is not None and not name.startswith("__") and hasattr(cls, name):
                self._watch_member(cls, name)
            if name in function.__globals__:
                self._watch_global(function, function.__globals__, name, names)

    def _is_new(self, value: object) -> bool:
        is_new = id(value) not in self.frozen
        self.frozen.add(id(value))
        return is_new

    def _watch_member(self, cls: type, name: str) -> None:
        self._freeze(None, f"{cls.__name__}.{name}", lambda walk: getattr(cls, name, UNBOUND))
        member = getattr(cls, name)
        self.watch(member.fget if isinstance(member, property) else getattr(member, "__func__", member), cls)

    def _watch_global(self, reader: Any, real: dict[str, Any], name: str, names: set[str]) -> None:
        value = real[name]
        module = value.__name__ if isinstance(value, types.ModuleType) else ""
        if module in _STATEFUL_MODULES or (module == "numpy" and "random" in names) or _is_stateful(value):
            refuse(
                f"`{reader.__qualname__}` is not converted, and it uses `{name}`, whose state would be read only once.",
                "Pass the values in as arguments.",
            )
        self._freeze((id(real), name), name, lambda walk: real.get(name, UNBOUND))
        if callable(value):
            self.watch(value)
            self.watch_wrapped(value)
        elif module and is_user_module(value) and self._is_new(value):
            for inner in sorted(names & vars(value).keys()):
                self._watch_global(reader, vars(value), inner, names)

    def _freeze(self, key: Hashable, name: str, get: Callable[[Walk], Any]) -> None:
        walk = Walk()
        spec = walk.spec(get(walk), True)
        self.frozen.update([key, *map(id, walk.originals)])
        self.roots.append(Root(name, get, spec, True, contents=tuple(map(fingerprint, walk.leaves))))


def is_user_module(module: types.ModuleType) -> bool:
    if file := getattr(module, "__file__", None):
        return is_user_code(file)
    return module.__name__.partition(".")[0] not in (*sys.stdlib_module_names, *objects.JAX_PACKAGES)


def _is_stateful(value: Any) -> bool:
    return any(map(hidden_state.has_hidden_state, (value, getattr(value, "__self__", None))))


def _is_written_by_user(function: object) -> bool:
    return isinstance(function, types.FunctionType) and is_user_code(function.__code__) and not is_generated(function)


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)
