"""Functions under `functools.cache`, whose results outlive the call."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Sequence
from typing import Any

import jax

from autoloop.library.python.dicts import Dict
from autoloop.library.python.recursive_calls import key_of
from autoloop.library.table import call, lacking, name_of
from autoloop.staging.state import objects, seals, surroundings
from autoloop.staging.state.objects import StandIn
from autoloop.tracing.context import current
from autoloop.tracing.origins import only_inputs
from autoloop.tracing.signals import Restart, need_constant
from autoloop.values.array import Array
from autoloop.values.traced import Kind, origins_of


class Memoised(StandIn):
    """A cached function that calls itself. Its cache is a dict of the trace's, which starts empty."""

    python_type, can_leave = type(functools.cache(len)), False

    def __init__(self, function: Any) -> None:
        self.__wrapped__, self._results = function, Dict()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        table, key = self._results.table, (*args, *kwargs.items())

        def compute() -> Any:
            value = call(self.__wrapped__, *args, **kwargs)
            table.add(key, value)
            return value

        return self._results._with(key, table.value, compute)

    def cache_clear(self) -> None:
        self._results.clear()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.python_type, name):
            raise AttributeError(name)
        lacking(f"functools.cache(...).{name}")


def made_here(value: Any) -> Any:
    """What a decorator of `functools` gives, or its stand-in."""
    is_needed = type(value) is Memoised.python_type and current().decisions.memoises and _is_recursive(value)
    return Memoised(value.__wrapped__) if is_needed else value


def _is_recursive(function: Any) -> bool:
    inner, trace = function.__wrapped__, current()
    return hasattr(inner, "__code__") and trace.crops and trace.decisions.recursive.get(key_of(inner), False)


def _of_the_callers(function: Any) -> Memoised:
    outside = surroundings.outside()
    found = (each for each in outside.shared if isinstance(each, Memoised) and each.__wrapped__ is function.__wrapped__)
    if (made := next(found, None)) is None:
        with outside.at_top():
            made = Memoised(function.__wrapped__)
        outside.share(made)
    return made


def call_memoised(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    inner, trace = function.__wrapped__, current()
    if _is_recursive(function) and not trace.decisions.memoises:
        trace.decisions.memoises = True
        raise Restart
    if not all(map(_is_constant, (*args, *kwargs.values()))):
        return (
            _of_the_callers(function)(*args, **kwargs)
            if _is_recursive(function)
            else _on_traced(function, args, kwargs)
        )
    key = ("cached", id(function), *map(_pinned, args), *((name, _pinned(x)) for name, x in kwargs.items()))
    if isinstance(getattr(inner, "__globals__", None), objects.Namespace):
        return trace.cached(key, function, lambda: call(inner, *args, **kwargs))
    # The cache belongs to the caller, so what it holds is an input, which every call asks it for.
    surroundings.outside().unconverted.watch(inner)
    is_x64 = trace.callers.x64

    def get(walk: Any) -> Any:
        with jax.core.eval_context(), jax.enable_x64(is_x64):
            return contextvars.Context().run(function, *args, **kwargs)

    return surroundings.outside().read(key, f"{name_of(function)}(...)", get)


def _is_constant(value: object) -> bool:
    return all(map(_is_constant, value)) if type(value) is tuple else objects.is_value(value)


def _pinned(value: object) -> Any:
    return tuple(map(_pinned, value)) if type(value) is tuple else objects.Pin(value)


def _on_traced(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Computing the result afresh gives the same, unless someone changes it."""
    result, origins = call(function.__wrapped__, *args, **kwargs), origins_of(args, kwargs)
    for part in result if isinstance(result, tuple) else (result,):
        if objects.is_mutable(part) or (isinstance(part, Array) and part.kind is Kind.NUMPY):
            if origins and only_inputs(origins):
                need_constant(origins, f"to find a result in the cache of `{name_of(function)}`")
            seals.seal(part, origins)
    return result
