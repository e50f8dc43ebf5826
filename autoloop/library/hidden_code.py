"""The user's functions inside what JAX's decorators and transformations make of them."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import jax

from autoloop.source import JAX_PACKAGES, is_user_code, package_of
from autoloop.staging.state import holdings, objects

Replace = Callable[[Any], Any]
_DEEPEST = 12
_JITTED = type(jax.jit(len))
_WITH_RULES = (jax.custom_jvp, jax.custom_vjp)
_CONTEXT_DECORATOR = contextlib.ContextDecorator()(len).__code__  # type: ignore[attr-defined]


def is_users(value: object) -> bool:
    if isinstance(value, types.MethodType):
        value = value.__func__
    elif not isinstance(value, (type, types.FunctionType)) and callable(value):
        value = (getattr(value, "_autoloop_function", None) and value) or type(value).__call__
    is_function = isinstance(value, types.FunctionType) and is_user_code(value.__code__)
    return is_function or hasattr(type(value), "_autoloop_function")


def is_under_jax_context(function: Any) -> bool:
    """Whether a decorator such as `jax.named_scope` made it, which calls the function as it is."""
    if getattr(function, "__code__", None) is not _CONTEXT_DECORATOR:
        return False
    return any(objects.package_of_class(type(cell.cell_contents)) in JAX_PACKAGES for cell in function.__closure__)


def opened(value: Any, replace: Replace, depth: int = 0) -> Any:
    """A copy of the wrapper with `replace(function)` for each of the user's functions in it. Itself if it has none."""
    if is_users(value):
        return replace(value)
    if depth > _DEEPEST:
        return value

    def inside(parts: Sequence[Any]) -> list[Any] | None:
        new = [opened(each, replace, depth + 1) for each in parts]
        return None if all(map(operator.is_, new, parts)) else new

    if type(value) is _JITTED or type(value).__name__ == "_JitWrapper":
        return (inside([value.__wrapped__]) or [value])[0]  # All of it is compiled anyway.
    if type(value) is functools.partial and (parts := inside([value.func, *value.args])):
        return functools.partial(parts[0], *parts[1:], **value.keywords)
    if isinstance(value, _WITH_RULES) and (parts := inside(list(vars(value).values()))):
        vars(copy := object.__new__(type(value))).update(zip(vars(value), parts))
        return copy
    if isinstance(value, types.FunctionType) and package_of(value.__code__) in (*JAX_PACKAGES, "contextlib"):
        cells = value.__closure__ or ()
        if parts := inside([holdings.contents(cell).get(None) for cell in cells]):
            closure = (old if new is None else types.CellType(new) for old, new in zip(cells, parts))
            twin = types.FunctionType(value.__code__, value.__globals__, None, value.__defaults__, tuple(closure))
            twin.__kwdefaults__ = value.__kwdefaults__
            return twin
    return value


def is_linen(value: object) -> bool:
    linen = sys.modules.get("flax.linen")
    return linen is not None and issubclass(value if isinstance(value, type) else type(value), linen.Module)


def linen_methods(replace: Replace) -> contextlib.AbstractContextManager[Any]:
    """Linen calls the methods of a module itself, and lets us step in."""

    def intercept(proceed: Any, args: Any, kwargs: Any, context: Any) -> Any:
        method = context.orig_method
        if proceed is not method or not is_users(method.func):
            return proceed(*args, **kwargs)
        return replace(method)(*args, **kwargs)

    linen = sys.modules.get("flax.linen")
    return linen.intercept_methods(intercept) if linen else contextlib.nullcontext()
