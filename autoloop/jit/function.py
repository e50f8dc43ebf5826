"""`autojit`, and the callable that it makes."""

from __future__ import annotations

import functools
import os
import sys
import types
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack, overload

import jax
import numpy as np
from jax.extend.core import get_opaque_trace_state

from autoloop import backends, library, operators, passes, source
from autoloop.backends import Backend
from autoloop.errors import AutoloopError
from autoloop.internals import is_set_test, is_under_checkify
from autoloop.jit import eager, error_state, inline
from autoloop.jit.cache import LONG_CONTAINERS, Cache, Care, Described, Key
from autoloop.jit.inputs import TooDeep, Walk
from autoloop.jit.options import Dialect, JitOptions, Options, parameter_keys, placed, positional_names
from autoloop.jit.packs import Packing
from autoloop.jit.program import Request, last_line, refusal_at
from autoloop.jit.running import Runner
from autoloop.jit.stages import Lowered, TracedStage
from autoloop.library.random import states
from autoloop.staging.control import effects
from autoloop.tracing import limits
from autoloop.tracing.guesses import FailedHope, WrongGuess
from autoloop.tracing.settings import of_a_transformation
from autoloop.values.traced import Traced

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
S = TypeVar("S")

_LITERAL = Care.LITERAL
_may_be_disabled = is_set_test("AUTOLOOP_DISABLE")

with jax.core.eval_context():
    _UNTRANSFORMED = get_opaque_trace_state()


def is_transformed() -> bool:
    """Whether `jit`, `grad`, `vmap` or another transformation is tracing the caller."""
    return get_opaque_trace_state() != _UNTRANSFORMED


def _context() -> Hashable:
    return of_a_transformation(), is_under_checkify()


def is_disabled() -> bool:
    return os.environ.get("AUTOLOOP_DISABLE", "") not in ("", "0")


def is_called_from_trace(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether code that is not converted, such as an operator's method, makes the call with our own values."""
    if operators.backend.get() is not library.OPERATORS:
        return False
    return not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves((args, kwargs)))


class Compiled(Generic[P, R]):
    """A function under `autojit`."""

    __wrapped__: Callable[P, R]
    __name__: str
    __qualname__: str

    def __init__(
        self,
        function: Callable[P, R],
        static: frozenset[Any],
        dialect: Dialect | None,
        checks: bool,
        backend: Backend | None = None,
        cache: bool = False,
        jit: JitOptions = JitOptions(),  # noqa: B008 (it is immutable)
    ) -> None:
        functools.update_wrapper(self, function, updated=["__dict__"] * isinstance(function, types.FunctionType))
        self._function, self._static, self._dialect, self._checks = function, static, dialect, checks
        self._backend, self._jit = backend, jit
        self._cache = Cache(getattr(function, "__name__", type(function).__name__), last_line(function), cache)

    def _autoloop_function(self) -> Callable[P, R]:
        return self._function

    @functools.cached_property
    def _numba_type_(self) -> Any:
        """Numba asks for this when a function under `njit` calls this one, which it then compiles itself."""
        if "numba" not in sys.modules:
            raise AttributeError("_numba_type_")
        self._for_numba = sys.modules["numba"].njit(self._function)  # The type refers to it only weakly.
        return self._for_numba._numba_type_

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if is_called_from_trace(args, kwargs):
            return Traced.rules.call(self._function, *args, **kwargs)
        if _may_be_disabled() and is_disabled():
            return eager.run(self._function, args, kwargs)
        direct = get_opaque_trace_state() == _UNTRANSFORMED
        key, runner, walk = self._find(args, kwargs, direct)
        if runner.program.is_inline:
            described = self._described(args, kwargs, key[-5:], None)
            return inline.run(self._request(kwargs, described), self._cache.families[key].decisions)
        if not direct:
            return runner.run_transformed(walk)
        if error_state.traps_errors() and runner.program.is_plain_numpy:
            self._cache.warn("errstate", error_state.WARNING.format(self._cache.name))
            return self._function(*args, **kwargs)
        if runner.program.advanced:
            # Another thread may have drawn since the states were read.
            with states.held(walk.originals[position] for position in runner.program.advanced):
                return self._run(*self._find(args, kwargs, True), args, kwargs)
        return self._run(key, runner, walk, args, kwargs)

    def _run(self, key: Key, runner: Runner, walk: Walk, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Starts over for as long as the data proves a guess wrong, such as the room that a list needs."""
        care, call, hoped, refused = key[-1], None, None, None
        while True:
            if runner.has_token:
                call = (call or effects.Call()).from_the_start()
            try:
                result = runner.run(walk, call)
                break
            except FailedHope:
                care, hoped = Care.EXACT, key
            except WrongGuess as guess:
                self._cache.correct(key, runner, guess)
            except AutoloopError as error:
                # With constants for the sizes and the items, Python itself does what compiled code cannot.
                if not runner.program.is_general:
                    raise
                care, refused = Care.LITERAL, (Described(key, walk, len(args) + len(kwargs)), error.cause)
            key, runner, walk = self._find(args, kwargs, True, care)
        if refused:
            self._cache.stop_generalising(*refused, key)
        if hoped:
            self._cache.abandon_hope(hoped, key)
        return result

    def _find(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        direct: bool,
        care: Care = Care.HOPEFUL,
        backend: Backend | None = None,
    ) -> tuple[Key, Runner, Walk]:
        backend = backend or self._backend or backends.default()
        settings = direct, jax.enable_x64.value if direct else _context(), passes.skipped(), backend, care
        walk = Walk(LONG_CONTAINERS if direct and backend == "native" and care < _LITERAL else None)
        try:
            key = self._key(walk, args, kwargs, settings) if kwargs or self._static else (*walk.specs(args), *settings)
            if found := (family := self._cache.families.get(key)) and family.find(walk):
                return key, found[0], found[1]
            described = Described(key, walk, len(args) + len(kwargs))
            describe = functools.partial(self._described, args, kwargs, settings)
            return self._cache.get(described, describe, functools.partial(self._request, kwargs))
        except TooDeep:
            cause = f"An argument or a global holds containers more than {limits.INPUT_DEPTH} deep."
            raise refusal_at(self._cache.place, cause, "Pass the data in arrays.") from None

    def _described(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], settings: tuple[Any, ...], packing: Packing | None
    ) -> Described:
        return Described(self._key(walk := Walk(packing), args, kwargs, settings), walk, len(args) + len(kwargs))

    def _key(self, walk: Walk, args: tuple[Any, ...], kwargs: dict[str, Any], settings: tuple[Any, ...]) -> Key:
        static = self._static
        specs = [walk.spec(value, k in static or k - len(args) in static) for k, value in enumerate(args)]
        specs += [walk.spec(value, name in static) for name, value in kwargs.items()]
        return *specs, *kwargs, *settings

    def _request(self, keywords: Iterable[str], described: Described) -> Request:
        *_, direct, _, skipped, backend, care = described.key
        keywords, parameters = list(keywords), positional_names(self._function)
        positions = range(described.arguments - len(keywords))
        names = [parameters[k] if k < len(parameters) else f"args[{k - len(parameters)}]" for k in positions]
        keys: list[Hashable] = [*positions, *keywords]
        arguments = list(zip(described.key, keys, names + keywords))
        may_hope = direct and care is Care.HOPEFUL and "hope" not in skipped and not self._jit.donated
        options = self._checks, self._dialect, backend, may_hope, described.key[described.arguments :], self._jit
        return Request(self._function, arguments, self._static, described.walk, direct, *options)

    def lower(self, *args: Any, **kwargs: Any) -> Lowered:
        """The JAX program for these arguments, as `jax.jit(f).lower` gives it. It is portable: no native code."""
        return self.trace(*args, **kwargs).lower()

    def trace(self, *args: Any, **kwargs: Any) -> TracedStage:
        """As `jax.jit(f).trace`."""
        _, runner, walk = self._find(args, kwargs, True, backend="xla")
        with runner.precision():
            return TracedStage(runner.jitted.trace(*runner.arguments(walk, np.int32(0))), runner, self)

    def eval_shape(self, *args: Any, **kwargs: Any) -> Any:
        """The shapes and dtypes of the result, as `jax.eval_shape` gives them. Only the arrays are abstract."""
        leaves, structure = jax.tree.flatten((args, kwargs))
        arrays = {
            k: each for k, each in enumerate(leaves) if isinstance(each, (jax.Array, np.ndarray, jax.ShapeDtypeStruct))
        }

        def run(given: dict[int, Any]) -> Any:
            args, kwargs = jax.tree.unflatten(structure, (dict(enumerate(leaves)) | given).values())
            return self(*args, **kwargs)

        return jax.eval_shape(run, arrays)

    def clear_cache(self) -> None:
        """Forget every program that is in memory."""
        self._cache = Cache(self._cache.name, self._cache.place, self._cache.uses_disk)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self: Compiled[Concatenate[S, Q], R], instance: S, owner: type | None = None) -> Compiled[Q, R]: ...
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name. cloudpickle takes a closure, or a function of `__main__`, by value, as it does a plain one."""
        if self.__module__ != "__main__" and self._is_named():
            return self.__qualname__
        options = self._static, self._dialect, self._checks, self._backend, self._cache.uses_disk, self._jit
        return _unpickled, (self._portable, source.sources_for(self._function), *options)

    def _is_named(self) -> bool:
        return _named(self.__module__, getattr(self, "__qualname__", "")) is self

    @functools.cached_property
    def _portable(self) -> Any:
        """The function under a name that leads to it, since its own leads to this object."""
        function = self._function
        if not isinstance(function, types.FunctionType) or not self._is_named():
            return function
        twin = types.FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
        )
        twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, f"{self.__qualname__}._portable"
        return twin

    def __repr__(self) -> str:
        return f"<autojit of {self._function!r}>"


def _named(module: str, qualname: str) -> Any:
    return functools.reduce(
        lambda owner, name: getattr(owner, name, None), qualname.split("."), sys.modules.get(module)
    )


def _unpickled(function: Any, sources: list[Any], *options: Any) -> Compiled[..., Any]:
    source.receive(sources)
    if (qualname := getattr(function, "__qualname__", "")).endswith("._portable"):
        if _named(function.__module__, qualname) is function:
            return _named(function.__module__, qualname.removesuffix("._portable"))
        function.__qualname__ = qualname.removesuffix("._portable")
    return _compiled(function, *options)


class _Method:
    """A compiled method bound to its instance."""

    def __init__(self, compiled: Compiled[..., Any], instance: Any) -> None:
        self.__func__, self.__self__ = compiled, instance
        functools.update_wrapper(self, self._autoloop_function(), updated=())

    def _autoloop_function(self) -> Any:
        return types.MethodType(self.__func__._function, self.__self__)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

    def lower(self, *args: Any, **kwargs: Any) -> Lowered:
        return self.trace(*args, **kwargs).lower()

    def trace(self, *args: Any, **kwargs: Any) -> TracedStage:
        return self.__func__.trace(self.__self__, *args, **kwargs)

    def eval_shape(self, *args: Any, **kwargs: Any) -> Any:
        return self.__func__.eval_shape(self.__self__, *args, **kwargs)

    def clear_cache(self) -> None:
        self.__func__.clear_cache()


class _Sharded(Compiled[P, R]):
    """With `in_shardings` or `out_shardings`."""

    def _placed(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        shardings = self._jit.in_shardings
        return placed(args, tuple(shardings) if isinstance(shardings, list) else shardings)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if is_called_from_trace(args, kwargs):
            return super().__call__(*args, **kwargs)
        return placed(super().__call__(*self._placed(args), **kwargs), self._jit.out_shardings)

    def trace(self, *args: Any, **kwargs: Any) -> TracedStage:
        return super().trace(*self._placed(args), **kwargs)


def _compiled(function: Any, *options: Any) -> Compiled[..., Any]:
    is_sharded = options[-1].in_shardings is not None or options[-1].out_shardings is not None
    return (_Sharded if is_sharded else Compiled)(function, *options)


@overload
def autojit(function: Callable[P, R], /, **options: Unpack[Options]) -> Compiled[P, R]: ...
@overload
def autojit(**options: Unpack[Options]) -> Callable[[Callable[P, R]], Compiled[P, R]]: ...
def autojit(
    function: Any = None,
    /,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    dialect: Dialect | None = None,
    checks: bool = True,
    backend: Backend | None = None,
    cache: bool = False,
    donate_argnums: int | Iterable[int] = (),
    donate_argnames: str | Iterable[str] = (),
    in_shardings: Any = None,
    out_shardings: Any = None,
    compiler_options: dict[str, Any] | None = None,
) -> Any:
    """Compile a plain Python or NumPy function, loops and branches included, with JAX.

    The result does what `function` does, or raises an `AutoloopError` that says where and why it cannot.

    Args:
        static_argnums: positions of arguments to compile for by value. Those that decide a shape are found unasked.
        static_argnames: the same, by name.
        dialect: whether the tracers of an outer transformation are NumPy's arrays or JAX's, where `+=` must know.
        checks: `False` drops the checks of bounds, division and overflow, and every `assert`.
        backend: `"xla"` leaves everything to XLA. The default is `AUTOLOOP_BACKEND`, or else `"native"`.
        cache: `True` keeps native programs on disk, so that another process need not trace or compile them.
        donate_argnums: as in `jax.jit`. So are `donate_argnames`, `in_shardings`, `out_shardings` and
            `compiler_options`.
    """
    if dialect not in (None, "numpy", "jax"):
        raise ValueError(f'dialect must be "numpy", "jax" or None, not {dialect!r}')
    if backend is not None:
        backends.checked(backend, "backend")

    def decorate(function: Any) -> Any:
        if isinstance(function, (staticmethod, classmethod)):
            return type(function)(decorate(function.__func__))
        if not callable(function := unwrapped(getattr(function, "py_func", function))):
            raise TypeError(f"autojit takes a function, not {type(function).__name__}")
        static = parameter_keys(function, "static", static_argnums, static_argnames)
        donated = parameter_keys(function, "donate", donate_argnums, donate_argnames)
        jit = JitOptions(donated, in_shardings, out_shardings, compiler_options)
        return _compiled(function, static, dialect, checks, backend, cache, jit)

    return decorate if function is None else decorate(function)


def unwrapped(function: Any) -> Any:
    """The function under `autojit` or `convert`."""
    return function._autoloop_function() if hasattr(type(function), "_autoloop_function") else function


def compiled_form(function: Any) -> Compiled[..., Any]:
    """`function` under `autojit`, with the options that it already has."""
    return function if isinstance(function, Compiled) else autojit(function)
