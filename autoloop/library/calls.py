"""Where each call in converted code goes: to the user's code, to JAX, to a rule, or to the real function."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import operator
import sys
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from autoloop.library import border, known
from autoloop.library.arrays import borrowed, creation, reductions, ufuncs
from autoloop.library.python import attributes, comparisons, containers, items, text, user_code
from autoloop.library.table import Rule, implements, name_of, rule_for
from autoloop.source import JAX_PACKAGES, package_of
from autoloop.staging import branches, hidden_state, lists, objects
from autoloop.staging.choice import Choice
from autoloop.staging.rows import has_rows
from autoloop.staging.steps import Lazy, require_all_keys
from autoloop.tracing.context import current
from autoloop.tracing.origins import DATA
from autoloop.tracing.signals import need_constant, refuse
from autoloop.values.array import Array
from autoloop.values.traced import Traced, origins_of

PURE_PACKAGES = frozenset(
    """
    abc array bisect builtins cmath collections contextlib copy dataclasses decimal enum fractions functools heapq itertools
    json math numbers numpy operator re scipy statistics string struct textwrap types typing
    """.split()
)
"""Libraries whose functions may run while tracing, since they depend on their arguments alone."""

IMPURE_NAMES = frozenset(
    """
    __import__ breakpoint fromfile genfromtxt id input load loadtxt memmap open save savetxt savez savez_compressed
    set_printoptions seterr urandom
    """.split()
)
_SEEDED = frozenset(
    {"default_rng", "RandomState", "Generator", "Random", "SeedSequence", "PCG64", "MT19937", "Philox", "SFC64"}
)
_CACHE_WRAPPER = type(functools.cache(len))
_CONTEXT_WRAPPER = contextlib.contextmanager(len).__code__  # type: ignore[arg-type]
_DISPATCH_WRAPPER = functools.singledispatch(len).__code__  # type: ignore[attr-defined]

for _function, _rule in {
    operator.getitem: items.get_item, operator.setitem: items.set_item, operator.eq: comparisons.eq,
    operator.ne: comparisons.ne, operator.is_: comparisons.is_, operator.is_not: comparisons.is_not,
    operator.contains: comparisons.contains, functools.partial: functools.partial,
}.items():  # fmt: skip
    implements(_function, always=True, takes_choices=True)(_rule)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    cls = type(function)
    if cls is types.MethodType and not hidden_state.has_hidden_state(function.__self__):
        return call(function.__func__, function.__self__, *args, **kwargs)
    if cls is functools.partial:
        return call(function.func, *function.args, *args, **{**function.keywords, **kwargs})
    if cls is Choice:
        return _call_choice(function, args, kwargs)
    if isinstance(function, hidden_state.Opaque):
        function.constant("")
    if isinstance(function, Traced):
        raise TypeError(f"'{function.python_type.__name__}' object is not callable")
    if (rule := rule_for(function)) is not None:
        return _apply(function, rule, args, kwargs)
    if hasattr(cls, "_autoloop_function"):
        return call(function._autoloop_function(), *args, **kwargs)
    package = _package(function)
    if package == "autoloop":
        return function(*args, **kwargs)
    if package is None:
        return _call_users(function, args, kwargs)
    if package in JAX_PACKAGES:
        current().outside.watch_wrapped(function)
        return border.call(function, args, kwargs)
    if cls is _CACHE_WRAPPER or getattr(function, "__code__", None) in (_CONTEXT_WRAPPER, _DISPATCH_WRAPPER):
        return _call_wrapped(function, args, kwargs)
    return _call_library(function, package, args, kwargs)


def _is_plain(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    return known.is_known((args, kwargs))


def _package(function: Any) -> str | None:
    if isinstance(function, types.MethodType):
        function = function.__func__
    if isinstance(function, types.FunctionType):
        return package_of(function.__code__)
    if isinstance(function, type):
        return objects.package_of_class(function)
    if not isinstance(function, types.BuiltinFunctionType):
        if type(function).__name__ == "cython_function_or_method":
            return str(function.__module__).partition(".")[0]
        return objects.package_of_class(type(function))
    owner = function.__self__
    if owner is None or isinstance(owner, types.ModuleType):
        return (function.__module__ or "builtins").partition(".")[0]
    return objects.package_of_class(owner if isinstance(owner, type) else type(owner)) or "builtins"


def _call_choice(choice: Choice, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    cls = type(choice.alternatives[0])
    if (
        objects.keeps_state_in_attributes(cls)
        and callable(choice.alternatives[0])
        and all(type(each) is cls for each in choice.alternatives)
    ):
        return call(attributes.class_attribute(cls, "__call__"), choice, *args, **kwargs)
    return branches.for_each(choice, lambda each: call(each, *args, **kwargs))


def _call_users(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if isinstance(function, types.FunctionType):
        return user_code.call_function(function, args, kwargs)
    if isinstance(function, type):
        return user_code.instantiate(function, args, kwargs)
    if hidden_state.has_hidden_state(getattr(function, "__self__", None)):
        hidden_state.touch(function.__self__)
        return call(function.__func__, function.__self__, *args, **kwargs)
    if not callable(function):
        raise TypeError(f"'{type(function).__name__}' object is not callable")
    return call(attributes.class_attribute(type(function), "__call__"), function, *args, **kwargs)


def _call_wrapped(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The standard library's decorators would call the user's function unconverted."""
    if getattr(function, "__code__", None) is _DISPATCH_WRAPPER:
        return call(function.dispatch(call(type, args[0])), *args, **kwargs)
    if type(function) is _CACHE_WRAPPER:
        return _call_cached(function.__wrapped__, args, kwargs)
    return contextlib.contextmanager(user_code.prepared(function.__wrapped__))(*args, **kwargs)


def _call_cached(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs or not all(map(objects.is_value, args)):
        return call(function, *args, **kwargs)
    return current().cached((id(function), *map(objects.Pin, args)), function, lambda: call(function, *args))


def _over_choices(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any] | None:
    for k, value in enumerate(args):
        if isinstance(value, Choice):
            return (
                branches.for_each(value, lambda each, k=k: call(function, *args[:k], each, *args[k + 1 :], **kwargs)),
            )
    for k, value in enumerate(args):
        for j, item in enumerate(value if type(value) in (list, tuple) else ()):
            if isinstance(item, Choice) and _differ_in_shape(item):
                return (branches.for_each(item, functools.partial(_with_item, function, args, kwargs, k, j)),)
    for name, value in kwargs.items():
        if isinstance(value, Choice):
            return (branches.for_each(value, lambda each, name=name: call(function, *args, **{**kwargs, name: each})),)
    return None


def _differ_in_shape(choice: Choice) -> bool:
    return len({each.bounds for each in choice.alternatives if isinstance(each, Array)}) > 1


def _with_item(function: Any, args: Sequence[Any], kwargs: dict[str, Any], k: int, j: int, item: Any) -> Any:
    changed = type(args[k])([*args[k][:j], item, *args[k][j + 1 :]])
    return call(function, *args[:k], changed, *args[k + 1 :], **kwargs)


def _apply(function: Any, rule: Rule, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if not rule.takes_choices and (found := _over_choices(function, args, kwargs)):
        return found[0]
    if (
        not rule.always
        and "out" not in kwargs
        and _is_plain(args, kwargs)
        and not any(isinstance(each, Lazy) for each in args)
    ):
        return known.run(function, args, kwargs)
    try:
        return rule.apply(*args, **kwargs)
    except TypeError as error:
        if (
            "argument" in str(error)
            and _accepts(function, args, kwargs)
            and not _accepts(rule.apply, args, kwargs, unknown=False)
        ):
            if _is_plain(args, kwargs):
                return known.run(function, args, kwargs)
            ufuncs.lacking(function, f"{name_of(function)} with these arguments")
        raise


def _accepts(function: Any, args: Sequence[Any], kwargs: dict[str, Any], unknown: bool = True) -> bool:
    try:
        signature = inspect.signature(function)
    except ValueError:
        return True
    if not unknown and any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values()):
        return not kwargs
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _call_library(function: Any, package: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(function, (types.MethodDescriptorType, types.WrapperDescriptorType)) and args:
        if not objects.keeps_state_in_attributes(type(args[0])) and isinstance(call(type, args[0]), type):
            return call(attributes.get_attr(args[0], name), *args[1:], **kwargs)
    if type(owner) in (*objects.SEQUENCES, *objects.DICTS) or isinstance(owner, objects.Namespace):
        return containers.method(owner, name, *args, **kwargs)
    if (
        isinstance(owner, str)
        and name in text.TEXT_METHODS
        and not (name != "format" and name != "join" and _is_plain(args, kwargs))
    ):
        return text.method(name, owner, *args, **kwargs)
    if isinstance(function, np.ufunc):
        return _apply(
            function, Rule(functools.partial(ufuncs.call, function), always=len(args) > function.nin), args, kwargs
        )
    if isinstance(owner, np.ufunc) and name in reductions.UFUNC_METHODS:
        return _apply(
            function, Rule(functools.partial(reductions.UFUNC_METHODS[name], owner), always=name == "at"), args, kwargs
        )
    if isinstance(function, type) and issubclass(function, (np.number, np.bool_)):
        return _apply(function, Rule(functools.partial(creation.scalar_constructor, function)), args, kwargs)
    _check_repeatable(function, package, owner, args, kwargs)
    if package not in ("numpy", "scipy"):
        return _call_natively(function, args, kwargs)
    for module in borrowed.NAMES:
        if module.startswith("scipy") and module in sys.modules:
            borrowed.load(module)
    if rule := rule_for(function):
        return _apply(function, rule, args, kwargs)
    if found := _over_choices(function, args, kwargs):
        return found[0]
    if not _is_plain(args, kwargs):
        for value in (*args, *kwargs.values()):
            if isinstance(value, hidden_state.Opaque):
                value.constant("")
        if origins_of(args, kwargs) & DATA:
            ufuncs.lacking(function)
        need_constant(origins_of(args, kwargs), f"by `{name_of(function)}`, which runs only on constants")
    return known.run(function, [_converted_callback(each) for each in args], kwargs)


def _converted_callback(value: Any) -> Any:
    """NumPy calls this with real arrays, and needs real arrays back."""
    if not _is_users_function(value):
        return value

    def callback(*args: Any, **kwargs: Any) -> Any:
        result = call(
            value, *(known.adopted(each.copy() if isinstance(each, np.ndarray) else each) for each in args), **kwargs
        )
        return np.array(result.constant("by NumPy")) if isinstance(result, Array) else result

    return callback


def _check_repeatable(function: Any, package: str, owner: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """Whatever runs while tracing does not run again, so it must give the same at every call."""
    name, module = getattr(function, "__name__", ""), str(getattr(function, "__module__", ""))
    stateful = [value for value in (owner, *args, *kwargs.values()) if hidden_state.has_hidden_state(value)]
    made_here = hidden_state.has_hidden_state(owner) and id(owner) in current().stateful
    is_random = package in ("random", "_random") or module.startswith("numpy.random") or name == "rvs"
    is_random = is_random or type(owner).__module__.startswith("numpy.random")
    seeded = name in _SEEDED and any(value is not None for value in (*args, *kwargs.values()))
    if is_random and not (seeded or (made_here and name != "rvs")):
        refuse(
            f"`{name_of(function)}` draws from a random state that compiled code cannot advance.",
            "Draw the numbers beforehand and pass them in, or use `jax.random` with a key.",
        )
    is_pure = package.lstrip("_") in PURE_PACKAGES and name not in IMPURE_NAMES and not module.startswith("scipy.io")
    if not (is_pure or is_random or made_here or (isinstance(function, type) and issubclass(function, BaseException))):
        refuse(
            f"`{name_of(function)}` reads or changes state outside the function, and would run only once, while compiling.",
            "Call it outside the function, and pass in what it gives.",
        )
    for value in stateful:
        if not isinstance(value, Lazy):
            hidden_state.touch(value)


def _call_natively(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A pure function of the standard library meets traced values through their operators, which refuse if they must."""
    package = _package(function)
    is_record = isinstance(function, type) and issubclass(function, (BaseException, types.SimpleNamespace, slice))
    if is_record or function in (object.__setattr__, object.__init__):
        return function(*args, **kwargs)
    if found := _over_choices(function, args, kwargs):
        return found[0]
    keeps_functions = package in ("functools", "contextlib", "builtins") or function is collections.defaultdict

    def prepare(value: Any) -> Any:
        if isinstance(value, list) and has_rows(value):
            value[:] = lists.items(value)
        elif isinstance(value, dict):
            require_all_keys(value)
        elif _is_users_function(value) and not keeps_functions:
            return functools.partial(call, value)
        return value

    return known.adopted(function(*map(prepare, args), **{name: prepare(value) for name, value in kwargs.items()}))


def _is_users_function(value: Any) -> bool:
    return isinstance(value, types.FunctionType) and package_of(value.__code__) is None
