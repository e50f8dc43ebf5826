"""Where each call in converted code goes: to the user's code, to JAX, or to a library."""

from __future__ import annotations

import contextlib
import functools
import operator
import types
from collections.abc import Sequence
from typing import Any

from autoloop import operators
from autoloop.library import border, foreign, hidden_code
from autoloop.library.python import attributes, comparisons, items, memoised, new_tables, owned_items, user_code
from autoloop.library.table import RULES, Rule, rule_for
from autoloop.source import JAX_PACKAGES, package_of
from autoloop.staging.containers.handles import Handle
from autoloop.staging.control import branches, unfinished
from autoloop.staging.state import hidden_state, objects, surroundings
from autoloop.staging.templates.choice import Choice
from autoloop.values.traced import Traced

_CACHE_WRAPPER = type(functools.cache(len))
_CONTEXT_WRAPPER = contextlib.contextmanager(iter).__code__
_DISPATCH_WRAPPER = functools.singledispatch(len).__code__  # type: ignore[attr-defined]
_AS_OPERATORS: dict[Any, Any] = {
    operator.getitem: items.get_item,
    operator.setitem: items.set_item,
    operator.eq: comparisons.eq,
    operator.ne: comparisons.ne,
    operator.is_: comparisons.is_,
    operator.is_not: comparisons.is_not,
    operator.contains: comparisons.contains,
    functools.partial: functools.partial,
}
_HINTS: dict[Any, Any] = {
    operators._borrow: owned_items.borrow,
    operators._give_back: owned_items.give_back,
    operators._of_new_rows: new_tables.of_new_rows,
}
RULES.update({function: Rule(rule, always=True, takes_choices=True) for function, rule in _AS_OPERATORS.items()})


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    cls = type(function)
    if cls is types.MethodType and isinstance(function.__self__, Choice) and _package(function) == "autoloop":
        return branches.for_each(function.__self__, lambda each: function.__func__(each, *args, **kwargs))
    if cls is types.MethodType and not hidden_state.has_hidden_state(function.__self__):
        return call(function.__func__, function.__self__, *args, **kwargs)
    if cls is functools.partial:
        return call(function.func, *function.args, *args, **{**function.keywords, **kwargs})
    if isinstance(function, Traced):
        return _call_traced(function, args, kwargs)
    if (
        not (objects.is_mutable(function) or objects.is_librarys_pytree(cls))
        and (rule := rule_for(function)) is not None
    ):
        return foreign.apply_rule(function, rule, args, kwargs)
    if hasattr(cls, "_autoloop_function"):
        return call(function._autoloop_function(), *args, **kwargs)
    if hidden_code.is_under_jax_context(function):
        return hidden_code.opened(function, lambda inner: functools.partial(call, inner))(*args, **kwargs)
    package = _package(function)
    if package == "autoloop":
        return (_HINTS.get(function, function) if cls is types.FunctionType else function)(*args, **kwargs)
    if package is None:
        return _call_users(function, args, kwargs)
    if package in JAX_PACKAGES:
        surroundings.outside().unconverted.watch_wrapped(function)
        return border.call(function, args, kwargs)
    if cls is _CACHE_WRAPPER:
        return memoised.call_memoised(function, args, kwargs)
    is_wrapper = getattr(function, "__code__", None) in (_CONTEXT_WRAPPER, _DISPATCH_WRAPPER)
    if is_wrapper and _package(function.__wrapped__) != "numpy":
        return _call_wrapped(function, args, kwargs)
    result = foreign.call_library(function, package, args, kwargs)
    return memoised.made_here(result) if package == "functools" else result


def _package(function: object) -> str | None:
    if isinstance(function, types.MethodType):
        function = function.__func__
    if isinstance(function, types.FunctionType):
        return package_of(function.__code__)
    if isinstance(function, type):
        return objects.package_of_class(function)
    if type(function).__name__ == "cython_function_or_method":
        return str(function.__module__).partition(".")[0]
    if not isinstance(function, types.BuiltinFunctionType):
        return objects.package_of_class(type(function))
    owner = function.__self__
    if owner is None or isinstance(owner, types.ModuleType):
        return (function.__module__ or "builtins").partition(".")[0]
    return objects.package_of_class(owner if isinstance(owner, type) else type(owner)) or "builtins"


def _call_traced(function: Traced, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if isinstance(function, (hidden_state.Opaque, Handle)):
        function.constant("as a function")
    if not isinstance(function, Choice):
        raise TypeError(f"'{function.python_type.__name__}' object is not callable")
    cls, *others = {type(each) for each in function.alternatives}
    if not others and objects.is_mutable(function.alternatives[0]) and callable(function.alternatives[0]):
        # One class, so one trace of its method serves every alternative.
        return call(attributes.class_attribute(cls, "__call__"), function, *args, **kwargs)
    return branches.for_each(function, lambda each: call(each, *args, **kwargs))


def _call_users(function: object, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if isinstance(function, types.FunctionType):
        return user_code.call_function(function, args, kwargs)
    if isinstance(function, type):
        return user_code.instantiate(function, args, kwargs)
    if isinstance(function, types.MethodType):
        hidden_state.touch(function.__self__)
        return call(function.__func__, function.__self__, *args, **kwargs)
    if not callable(function):
        raise TypeError(f"'{type(function).__name__}' object is not callable")
    return call(attributes.class_attribute(type(function), "__call__"), function, *args, **kwargs)


def _call_wrapped(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The standard library's decorators would call the user's function unconverted."""
    inner = function.__wrapped__
    if getattr(function, "__code__", None) is _DISPATCH_WRAPPER:
        return call(_registered(function, call(type, args[0])), *args, **kwargs)
    return contextlib.contextmanager(unfinished.watched(user_code.prepared(inner), is_manager=True))(*args, **kwargs)


def _registered(function: Any, cls: type) -> Any:
    """A `singledispatch` from outside may have gained another by the next call."""
    if isinstance(getattr(function.__wrapped__, "__globals__", None), objects.Namespace):
        return function.dispatch(cls)
    return surroundings.outside().read((function, cls), function.__name__, lambda walk: function.dispatch(cls))
