"""Functions under `functools.cache`, whose results outlive the call."""

from __future__ import annotations

import contextvars
from collections.abc import Sequence
from typing import Any

import jax

from autoloop.library.table import call, name_of
from autoloop.staging.state import objects, seals
from autoloop.tracing.context import current
from autoloop.tracing.origins import only_inputs
from autoloop.tracing.signals import need_constant
from autoloop.values.array import Array
from autoloop.values.traced import Kind, origins_of


def call_memoised(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    inner, trace = function.__wrapped__, current()
    if not all(map(_is_constant, (*args, *kwargs.values()))):
        return _on_traced(function, args, kwargs)
    key = ("cached", id(function), *map(_pinned, args), *((name, _pinned(x)) for name, x in kwargs.items()))
    if isinstance(getattr(inner, "__globals__", None), objects.Namespace):
        return trace.cached(key, function, lambda: call(inner, *args, **kwargs))
    # The cache belongs to the caller, so what it holds is an input, which every call asks it for.
    trace.outside.unconverted.watch(inner)
    is_x64 = trace.outside.callers_x64

    def get(walk: Any) -> Any:
        with jax.core.eval_context(), jax.enable_x64(is_x64):
            return contextvars.Context().run(function, *args, **kwargs)

    return trace.outside.read(key, f"{name_of(function)}(...)", get)


def _is_constant(value: Any) -> bool:
    return all(map(_is_constant, value)) if type(value) is tuple else objects.is_value(value)


def _pinned(value: Any) -> Any:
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
