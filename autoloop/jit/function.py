"""`autojit`, and the callable that it makes."""

from __future__ import annotations

import functools
import inspect
import os
import types
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Self, TypeVar, overload

import jax
import numpy as np
from jax.extend.core import get_opaque_trace_state

from autoloop import library, operators, passes
from autoloop.errors import AutoloopError
from autoloop.jit import eager
from autoloop.jit.cache import Cache
from autoloop.jit.inputs import TooDeep, Walk
from autoloop.jit.program import Request, last_line
from autoloop.jit.running import Runner
from autoloop.staging import effects
from autoloop.staging.packing import ListFull
from autoloop.tracing import limits
from autoloop.values.traced import Traced

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
S = TypeVar("S")
Dialect = Literal["numpy", "jax"]

with jax.core.eval_context():
    _UNTRANSFORMED = get_opaque_trace_state()


def is_transformed() -> bool:
    """Whether `jit`, `grad`, `vmap` or another transformation is tracing the caller."""
    return get_opaque_trace_state() != _UNTRANSFORMED


def is_disabled() -> bool:
    return os.environ.get("AUTOLOOP_DISABLE", "") not in ("", "0")


def is_called_from_trace(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether code that is not converted, such as an operator's method, makes the call with our own values."""
    return operators.backend.get() is library.OPERATORS and not any(
        isinstance(leaf, jax.Array) for leaf in jax.tree.leaves((args, kwargs))
    )


class Compiled(Generic[P, R]):
    """A function under `autojit`."""

    __wrapped__: Callable[P, R]
    __name__: str

    def __init__(
        self, function: Callable[P, R], static_argnums: int | Iterable[int], static_argnames: str | Iterable[str],
        dialect: Dialect | None, checks: bool,
    ) -> None:  # fmt: skip
        if not callable(function):
            raise TypeError(f"autojit takes a function, not {type(function).__name__}")
        if dialect not in (None, "numpy", "jax"):
            raise ValueError(f'dialect must be "numpy", "jax" or None, not {dialect!r}')
        functools.update_wrapper(
            self, function, updated=("__dict__",) if isinstance(function, types.FunctionType) else ()
        )
        self._function, self._dialect, self._checks = function, dialect, checks
        self._positional = _positional_names(function)
        self._static = _static_keys(function, self._positional, static_argnums, static_argnames)
        place = last_line(function)
        self._cache = Cache(getattr(function, "__name__", type(function).__name__), place)

    def _autoloop_function(self) -> Callable[P, R]:
        return self._function

    def _find(self, args: tuple[Any, ...], kwargs: dict[str, Any], direct: bool) -> tuple[Hashable, Runner, Walk]:
        walk, static = Walk(), self._static
        try:
            specs = (
                [walk.spec(value, key in static or key - len(args) in static) for key, value in enumerate(args)]
                if static
                else list(map(walk.spec, args))
            )
            specs += [walk.spec(value, key in static) for key, value in kwargs.items()]

            def request() -> Request:
                names = [
                    *self._positional[: len(args)],
                    *(f"args[{k}]" for k in range(len(self._positional), len(args))),
                    *kwargs,
                ]
                arguments: Any = list(zip(specs, [*range(len(args)), *kwargs], names))
                return Request(self._function, arguments, static, walk, direct, self._checks, self._dialect)

            key = (*specs, *kwargs, direct, jax.config.jax_enable_x64, passes.skipped())
            return key, *self._cache.find(key, walk, request)
        except TooDeep:
            place = self._cache.place
            cause = f"An argument or a global holds containers more than {limits.INPUT_DEPTH} deep."
            raise AutoloopError(cause, "Pass the data in arrays.", *(place[:2] if place else ())) from None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if is_called_from_trace(args, kwargs):
            return Traced.rules.call(self._function, *args, **kwargs)
        if is_disabled():
            return eager.run(self._function, args, kwargs)
        if is_transformed():
            _, runner, walk = self._find(args, kwargs, False)
            return runner.run_transformed(walk)
        key, runner, walk = self._find(args, kwargs, True)
        if not runner.has_token:
            try:
                return runner.run(walk, None)
            except ListFull as full:
                self._cache.grow(key, runner, full)
        with effects.open_call() as call:
            while True:
                key, runner, walk = self._find(args, kwargs, True)
                try:
                    return runner.run(walk, call)
                except ListFull as full:
                    self._cache.grow(key, runner, full)
                    call.seen = 0

    def lower(self, *args: Any, **kwargs: Any) -> Lowered:
        """The JAX program for these arguments, as `jax.jit(f).lower` gives it."""
        _, runner, walk = self._find(args, kwargs, True)
        with runner.precision():
            return Lowered(runner.jitted.lower(*runner.arguments(walk, np.int32(0))), runner, self)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self: Compiled[Concatenate[S, Q], R], instance: S, owner: type | None = None) -> Compiled[Q, R]: ...
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> str:
        return self.__qualname__  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return f"<autojit of {self._function!r}>"


class _Method:
    """A compiled method bound to its instance."""

    def __init__(self, compiled: Compiled[..., Any], instance: Any) -> None:
        self.__func__, self.__self__ = compiled, instance
        functools.update_wrapper(self, types.MethodType(compiled._function, instance), updated=())

    def _autoloop_function(self) -> Any:
        return types.MethodType(self.__func__._function, self.__self__)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

    def lower(self, *args: Any, **kwargs: Any) -> Lowered:
        return self.__func__.lower(self.__self__, *args, **kwargs)


class Lowered:
    """JAX's lowered program, with `as_text` and the rest. Compiling it gives a callable for the user's arguments."""

    def __init__(self, stage: Any, runner: Runner, compiled: Compiled[..., Any]) -> None:
        self._stage, self._runner, self._compiled = stage, runner, compiled

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stage, name)

    def compile(self, *args: Any, **kwargs: Any) -> Executable:
        with self._runner.precision():
            return Executable(self._stage.compile(*args, **kwargs), self._compiled)


class Executable:
    def __init__(self, stage: Any, compiled: Compiled[..., Any]) -> None:
        self._stage, self._compiled = stage, compiled

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stage, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*args, **kwargs)


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return []


def _positional_names(function: Any) -> list[str]:
    return [
        each.name for each in _parameters(function) if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]


def _static_keys(
    function: Any, positional: list[str], numbers: int | Iterable[int], names: str | Iterable[str]
) -> frozenset[Any]:
    """Each static parameter by position and by name."""
    parameters = _parameters(function)
    kinds = {each.kind for each in parameters}
    keys: set[Any] = set()
    for number in [numbers] if isinstance(numbers, int) else numbers:
        if -len(positional) <= number < len(positional) and (
            number >= 0 or inspect.Parameter.VAR_POSITIONAL not in kinds
        ):
            keys |= {number % len(positional), positional[number]}
        elif inspect.Parameter.VAR_POSITIONAL in kinds:
            keys.add(number)
        else:
            raise ValueError(
                f"static_argnums has {number}, but the function takes {len(positional)} positional arguments"
            )
    for name in [names] if isinstance(names, str) else names:
        if name not in [each.name for each in parameters] and inspect.Parameter.VAR_KEYWORD not in kinds:
            raise ValueError(f"static_argnames has {name!r}, but the function has no such parameter")
        keys |= {name, *([positional.index(name)] if name in positional else [])}
    return frozenset(keys)


@overload
def autojit(
    function: Callable[P, R], /, *, static_argnums: int | Iterable[int] = (), static_argnames: str | Iterable[str] = (),
    dialect: Dialect | None = None, checks: bool = True,
) -> Compiled[P, R]: ...  # fmt: skip
@overload
def autojit(
    *, static_argnums: int | Iterable[int] = (), static_argnames: str | Iterable[str] = (),
    dialect: Dialect | None = None, checks: bool = True,
) -> Callable[[Callable[P, R]], Compiled[P, R]]: ...  # fmt: skip
def autojit(
    function: Any = None, /, *, static_argnums: int | Iterable[int] = (), static_argnames: str | Iterable[str] = (),
    dialect: Dialect | None = None, checks: bool = True,
) -> Any:  # fmt: skip
    """Compile a plain Python or NumPy function, loops and branches included, with JAX.

    The result does what `function` does, or raises an `AutoloopError` that says where and why it cannot.

    Args:
        static_argnums: positions of arguments to compile for by value. Those that decide a shape are found unasked.
        static_argnames: the same, by name.
        dialect: whether the tracers of an outer transformation are NumPy's arrays or JAX's, where `+=` must know.
        checks: `False` drops the checks of bounds, division and overflow, and every `assert`.
    """

    def decorate(function: Any) -> Any:
        if isinstance(function, (staticmethod, classmethod)):
            return type(function)(decorate(function.__func__))
        return Compiled(unwrapped(function), static_argnums, static_argnames, dialect, checks)

    return decorate if function is None else decorate(function)


def unwrapped(function: Any) -> Any:
    """The function under `autojit` or `convert`."""
    if hasattr(type(function), "_autoloop_function"):
        return function._autoloop_function()
    return function


def compiled_form(function: Any) -> Compiled[..., Any]:
    """`function` under `autojit`, with the options that it already has."""
    return function if isinstance(function, Compiled) else autojit(function)
