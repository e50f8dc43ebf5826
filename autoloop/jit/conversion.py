"""`convert` and `to_code`: the rewritten function without `jit`, and its source."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax

from autoloop import converters, operators
from autoloop.errors import AutoloopError
from autoloop.jit import eager
from autoloop.jit.function import Compiled, is_called_from_trace, is_transformed, unwrapped
from autoloop.jit.inputs import Walk
from autoloop.jit.program import innermost

P = ParamSpec("P")
R = TypeVar("R")


class _Converted:
    def __init__(self, function: Any) -> None:
        self._compiled = Compiled(function, frozenset(), None, True)
        self._function = function
        operators.converted(_python_function(function))
        functools.update_wrapper(self, function, updated=())

    def _autoloop_function(self) -> Any:
        return self._function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if is_called_from_trace(args, kwargs) or (is_transformed() and self._sees_tracers(args, kwargs)):
            return self._compiled(*args, **kwargs)
        if any(isinstance(value, jax.Array) for value in (*args, *kwargs.values())):
            return eager.run(self._function, args, kwargs)
        token = operators.backend.set(None)
        try:
            return operators.call(self._function, *args, **kwargs)
        finally:
            operators.backend.reset(token)

    def _sees_tracers(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        walk = Walk()
        walk.spec((args, kwargs, self._function))
        return eager.uses_jax(self._function) or any(isinstance(leaf, jax.core.Tracer) for leaf in walk.leaves)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)


def _python_function(function: Any) -> types.FunctionType:
    found = innermost(unwrapped(getattr(function, "__func__", function)))
    if not isinstance(found, types.FunctionType):
        raise AutoloopError(
            f"{function!r} is not written in Python, so it has no source.", "Call it from a function of your own."
        )
    return found


def convert(function: Callable[P, R]) -> Callable[P, R]:
    """The rewritten function, without `jit`. On Python values it is plain Python; on tracers it stages its loops."""
    return _Converted(unwrapped(function))


def to_code(function: Callable[..., Any]) -> str:
    """The source that `function` is rewritten to. `ops` in it is `autoloop.operators`."""
    return converters.to_code(_python_function(function))
