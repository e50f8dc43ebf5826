"""The border with JAX and its libraries: they see JAX values, and the functions handed to them see ours."""

from __future__ import annotations

import functools
import re
import types
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import io_callback

from autoloop.library.arrays import jax_windows
from autoloop.library.callbacks import run_apart
from autoloop.source import is_user_code
from autoloop.staging.containers import lists
from autoloop.staging.control import branches, effects
from autoloop.staging.state import objects
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.rows import has_rows
from autoloop.tracing import failures
from autoloop.tracing.context import current
from autoloop.tracing.origins import DATA, NONE, Origins
from autoloop.tracing.signals import Halt, Restart, need_constant, refuse, reraise_swallowed
from autoloop.values import operands
from autoloop.values import raw as raws
from autoloop.values.array import Array, adopt
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, Traced, origins_of

_ABOUT_TRACERS = re.compile(r"[Tt]race[rd]|concrete|hashable|static")
_ON_STRUCTURE = {id(function) for module in (jax.tree, jax.tree_util) for function in vars(module).values()}
_HOST_CALLS = (jax.pure_callback, jax.debug.callback, io_callback)
_STACKING = {"stack", "array", "asarray"}


def note_jax() -> None:
    """The function computes with JAX, which decides its precision and its dialect."""
    trace = current()
    if not trace.decisions.uses_jax:
        trace.decisions.uses_jax = True
        if trace.outside.assumed_numpy or trace.crops:
            raise Restart


def call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if id(function) in _ON_STRUCTURE:
        return _on_structure(function, args, kwargs)
    note_jax()
    if getattr(function, "__name__", "") in _STACKING and args and isinstance(args[0], list) and has_rows(args[0]):
        args = (Array.of(operands.load(args[0]), Kind.JAX, origins_of(args[0])), *args[1:])
    if (outcome := jax_windows.call(function, args, kwargs)) is not None:
        return outcome
    if any(function is each for each in _HOST_CALLS) and args:
        function, args = functools.partial(function, _for_host(args[0])), args[1:]
    crossing = _Crossing()
    plain_args, plain_kwargs = crossing.unwrap((tuple(args), kwargs))
    if objects.is_mutable(function):
        function = crossing.unwrap(function)
    # What JAX makes of one of our functions has that function's module.
    if crossing.has_functions or not str(getattr(function, "__module__", "")).startswith("jax."):
        effects.announce_failure()
    try:
        value = function(*plain_args, **plain_kwargs)
    except (TypeError, ValueError, IndexError) as error:
        reraise_swallowed()
        if crossing.numbers and _ABOUT_TRACERS.search(str(error)):
            need_constant(crossing.numbers, "where JAX needs a constant")
        if isinstance(error, jax.errors.JAXTypeError) or "racer" in str(error):
            refuse(f"JAX cannot compile this: {str(error).splitlines()[0]}", "Pass the value in as a Python number.")
        raise
    return wrap(value, crossing.origins | DATA if crossing.has_functions else crossing.origins)


def _for_host(function: Any) -> Any:
    """The host calls this when the program runs, so it must be the user's real function."""
    if not _is_users(function):
        return function
    if id(function) not in current().outside.functions:
        refuse("A callback that the host runs is made inside the compiled function.", "Define it at module level.")
    return current().outside.functions[id(function)]


def _on_structure(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The functions of `jax.tree` take our values as leaves."""

    def settled(value: Any) -> Any:
        if callable(value) and not (objects.is_mutable(value) or isinstance(value, Traced)):
            return functools.partial(Traced.rules.call, value)
        return jax.tree.map(_opened, value, is_leaf=_needs_opening)

    return function(*map(settled, args), **{name: settled(value) for name, value in kwargs.items()})


def _needs_opening(value: Any) -> bool:
    return isinstance(value, list) and has_rows(value)


def _opened(value: Any) -> Any:
    if isinstance(value, objects.StandIn):
        return unwrap(value)
    if isinstance(value, Choice) and len({jax.tree.structure(each) for each in value.alternatives}) == 1:
        return jax.tree.map(lambda *leaves: branches.choose(value.selector, leaves), *value.alternatives)
    return lists.items(value) if _needs_opening(value) else value


def wrap(value: Any, origins: Origins = DATA) -> Any:
    """Only containers with arrays inside are rebuilt, so that other objects keep their identity."""
    if isinstance(value, (jax.Array, np.ndarray)):
        return adopt(value, origins)
    leaves, structure = jax.tree.flatten(value)
    if not any(isinstance(leaf, (jax.Array, np.ndarray)) for leaf in leaves):
        return value
    return jax.tree.unflatten(structure, [adopt(leaf, origins) for leaf in leaves])


def unwrap(value: Any) -> Any:
    return _Crossing().unwrap(value)


def _is_users(value: Any) -> bool:
    if isinstance(value, (types.MethodType, functools.partial)):
        return True
    return (isinstance(value, types.FunctionType) and is_user_code(value.__code__)) or hasattr(
        type(value), "_autoloop_function"
    )


class _Crossing:
    """`numbers` is what the data-free Python numbers among the values depend on."""

    def __init__(self) -> None:
        self.origins = self.numbers = NONE
        self.has_functions = False

    def unwrap(self, value: Any) -> Any:
        if isinstance(value, Traced):
            return self._leaf(value)
        return jax.tree.map(self._leaf, value, is_leaf=_needs_opening)

    def _leaf(self, value: Any) -> Any:
        if isinstance(value, Choice):
            return self._choice(value)
        if isinstance(value, (Scalar, Array)):
            self.origins |= value.origins
        if isinstance(value, Scalar):
            if value.kind <= Kind.NUMPY and not value.origins & DATA:
                self.numbers |= value.origins
            return raws.weakly_typed(value.raw) if value.kind is Kind.PYTHON else value.raw
        if isinstance(value, Array):
            data = value.data("as the shape of an array that JAX code gets")
            return jax.numpy.asarray(data) if value.kind is Kind.JAX and raws.is_known(data) else data
        if isinstance(value, Traced):
            return value.constant("by JAX code")
        if isinstance(value, objects.StandIn):
            need_constant(DATA, "to decide the keys of a dict that JAX code gets", "Give the dict all its keys first.")
        if isinstance(value, list):
            return self.unwrap(lists.items(value))
        if isinstance(value, slice):
            return slice(*self.unwrap((value.start, value.stop, value.step)))
        if _is_users(value):
            self.has_functions = True
            return _callback(value)
        return value

    def _choice(self, value: Choice) -> Any:
        opened = _opened(bound) if isinstance(bound := branches.bound(value), Choice) else bound
        if isinstance(opened, Choice):
            present = [each for each in opened.alternatives if each is not None]
            if len(present) != 1:
                opened.constant("to choose between values of different types that JAX code gets")
            opened = branches.for_each(opened, _require_value)
        return self.unwrap(opened)


def _require_value(value: Any) -> Any:
    if value is None:
        failures.refuse_when(
            True, "JAX code gets `None` on this path and an array on another.", "Test for `None` first."
        )
        raise Halt
    return value


def _callback(function: Any) -> Callable[..., Any]:
    def converted(*args: Any, **kwargs: Any) -> Any:
        def body() -> Any:
            wrapped_args, wrapped_kwargs = wrap((args, kwargs))
            return unwrap(Traced.rules.call(function, *wrapped_args, **wrapped_kwargs))

        return run_apart(body, (function,))

    converted.__name__ = converted.__qualname__ = getattr(function, "__name__", "function")
    return converted
