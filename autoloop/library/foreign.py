"""Calling library code: by its rule if it has one, and else for real, if that gives Python's answer."""

from __future__ import annotations

import array
import collections
import decimal
import functools
import inspect
import operator
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autoloop import internals
from autoloop.library import any_function, known
from autoloop.library.arrays import borrowed, creation, distributions, records, reductions, times, ufuncs
from autoloop.library.numbers import by_type
from autoloop.library.purity import check_repeatable, without_drawing
from autoloop.library.python import attributes, containers, numba_code, packed, progress, strings, text
from autoloop.library.random import making
from autoloop.library.table import Lacking, Rule, call, lacking, name_of, rule_for
from autoloop.source import is_user_code
from autoloop.staging.containers import lists, stand_ins
from autoloop.staging.containers.encoded import Encoded
from autoloop.staging.containers.handles import Handle
from autoloop.staging.containers.letters import Chars, Spelled
from autoloop.staging.control import branches
from autoloop.staging.control.steps import Lazy, note_hashing, require_all_keys
from autoloop.staging.state import ambient, hidden_state, holdings, objects, surroundings
from autoloop.staging.state.stores import all_stores
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.rows import has_rows
from autoloop.tracing.context import current
from autoloop.tracing.origins import DATA
from autoloop.tracing.signals import need_constant
from autoloop.values.array import Array
from autoloop.values.scalar import Scalar
from autoloop.values.traced import origins_of

Args = Sequence[Any]
Kwargs = dict[str, Any]


def call_library(function: Any, package: str, args: Args, kwargs: Kwargs) -> Any:
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    is_unbound = isinstance(function, (types.MethodDescriptorType, types.WrapperDescriptorType))
    if is_unbound and args and not objects.keeps_state_in_attributes(args[0].__class__):
        return call(attributes.get_attr(args[0], name), *args[1:], **kwargs)
    if type(owner) in (*objects.SEQUENCES, *objects.DICTS) or isinstance(owner, objects.Namespace):
        return containers.method(owner, name, *args, **kwargs)
    if isinstance(owner, (str, bytes)) and name in strings.SEARCHES and args and isinstance(args[0], Spelled):
        return strings.method(name, Chars.of(owner), *args, **kwargs)
    if isinstance(owner, str) and name in text.TEXT_METHODS:
        return text.method(name, owner, *args, **kwargs)
    if package == "numba":
        return call(numba_code.plain_form(function), *args, **kwargs)
    if package == "tqdm":
        return progress.in_place_of(function)(*args, **kwargs)
    if type(owner) in (array.array, bytearray) and name != "tolist":
        stand_ins.require_if_needed(owner, known.is_known(args))
    if instead := making.in_place_of(function, args, kwargs):
        return call(instead, *args, **kwargs)
    if rule := _rule_of_family(function, args):
        return apply_rule(function, rule, args, kwargs)
    check_repeatable(function, package, args, kwargs)
    if any(function is each for each in ambient.READERS):
        surroundings.outside().watch_setting(function)
    if package == "decimal" or any(each is decimal.Decimal for each in (*args, *kwargs.values())):
        surroundings.outside().watch_setting(ambient.decimal_context)
    if function is decimal.setcontext:
        hidden_state.touch(decimal.getcontext())
    if package == "scipy":
        with without_drawing(function):
            return _call_numerical(function, args, kwargs)
    if package == "numpy":
        return _call_numerical(function, args, kwargs)
    with stand_ins.keying(args[0] if package == "collections" and args else None):  # A `Counter`'s method, say.
        return _call_standard(function, package, args, kwargs)


def _rule_of_family(function: object, args: Args) -> Rule | None:
    """Ufuncs, their methods, the scalar types and the methods of distributions are too many for the table."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(function, np.ufunc):
        return Rule(functools.partial(ufuncs.call, function), always=len(args) > function.nin)
    if isinstance(owner, np.ufunc) and name in reductions.UFUNC_METHODS:
        return Rule(functools.partial(reductions.UFUNC_METHODS[name], owner), always=name == "at")
    if function is np.datetime64 or function is np.timedelta64:
        return None if known.is_known(args) else Rule(functools.partial(times.constructor, function))
    if isinstance(function, type) and issubclass(function, (np.number, np.bool_)):
        return Rule(functools.partial(creation.scalar_constructor, function))
    return distributions.rule_of(args[0], name) if args else None


def apply_rule(function: Any, rule: Rule, args: Args, kwargs: Kwargs) -> Any:
    if "numba" in sys.modules:
        args = list(map(numba_code.as_dtype, args))
        kwargs = {name: numba_code.as_dtype(each) for name, each in kwargs.items()}
    try:
        return _by_rule(function, rule, args, kwargs)
    except Lacking as signal:
        if signal is not current().signal or not (
            _is_numerical(function) and any_function.can_take(function, args, kwargs)
        ):
            raise
    current().signal = None
    return any_function.call(name_of(function), function, args, kwargs)


def _by_rule(function: Any, rule: Rule, args: Args, kwargs: Kwargs) -> Any:
    if not rule.takes_choices and (split := _split_on_choice(function, args, kwargs)):
        return branches.for_each(*split)
    if _is_about_records(function, args, kwargs):
        return records.call_numpy(function, args, kwargs)
    if all_stores() and _is_numerical(function):
        args, kwargs = list(map(packed.as_read, args)), {name: packed.as_read(each) for name, each in kwargs.items()}
    if by_type.has_mixed((*args, *kwargs.values())) and _is_numerical(function):
        return _with_each_type(function, args, kwargs)
    is_known = known.is_known((args, kwargs)) and not any(isinstance(each, Lazy) for each in args)
    if is_known and not rule.always and "out" not in kwargs:
        return known.run(function, args, kwargs)
    try:
        return rule.apply(*args, **kwargs)
    except TypeError as error:
        if not _is_missing_option(error, function, rule, args, kwargs):
            raise
    if is_known:
        return known.run(function, args, kwargs)
    return lacking(function, "with these arguments")


def _is_numerical(function: object) -> bool:
    module = getattr(function, "__module__", None) or ""
    is_ufunc = any(isinstance(each, np.ufunc) for each in (function, getattr(function, "__self__", None)))
    return is_ufunc or (module.startswith(("numpy", "scipy")) and not isinstance(function, type))


def _is_about_records(function: Any, args: Args, kwargs: Kwargs) -> bool:
    if not _is_numerical(function):
        return False
    if records.makes_encoded(function, args, kwargs):
        return True
    return records.holds_encoded((*args, *kwargs.values())) and (
        not known.is_known((args, kwargs)) or any(isinstance(each, Encoded) for each in args)
    )


def _with_each_type(function: Any, args: Args, kwargs: Kwargs) -> Any:
    values = (*args, *kwargs.values())

    def action(*given: Any) -> Any:
        return call(function, *given[: len(args)], **dict(zip(kwargs, given[len(args) :])))

    is_plain = isinstance(function, np.ufunc) and not function.signature and kwargs.keys() <= {"out"}
    if is_plain and len(args) >= function.nin and not isinstance(args[-1], tuple):
        return by_type.apply(function, action, values, is_operator=False)
    return by_type.of_arrays(action, values)


def _is_missing_option(error: TypeError, function: Any, rule: Rule, args: Args, kwargs: Kwargs) -> bool:
    """Whether the real function takes these arguments, and only the rule does not."""
    names_ours = any(internals.is_about_keyword(error, name) for name in kwargs)
    return _binds(function, args, kwargs) and (names_ours or not _binds(rule.apply, args, kwargs))


def _binds(function: Any, args: Args, kwargs: Kwargs) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    except ValueError:
        pass  # It has no signature.
    return True


def _split_on_choice(function: Any, args: Args, kwargs: Kwargs) -> tuple[Choice, Callable[[Any], Any]] | None:
    """A choice among the arguments, and the same call as a function of what stands in its place."""

    def with_arg(k: int, new: Any) -> Any:
        return call(function, *args[:k], new, *args[k + 1 :], **kwargs)

    def with_item(k: int, j: int, new: Any) -> Any:
        return with_arg(k, type(args[k])([*args[k][:j], new, *args[k][j + 1 :]]))

    def with_keyword(name: str, new: Any) -> Any:
        return call(function, *args, **{**kwargs, name: new})

    for k, value in enumerate(args):
        if isinstance(value, Choice):
            return value, functools.partial(with_arg, k)
        for j, item in enumerate(value if type(value) in (list, tuple) else ()):
            if isinstance(item, Choice) and len({x.bounds for x in item.alternatives if isinstance(x, Array)}) > 1:
                return item, functools.partial(with_item, k, j)
    keywords = ((value, name) for name, value in kwargs.items() if isinstance(value, Choice))
    return next(((value, functools.partial(with_keyword, name)) for value, name in keywords), None)


def _call_numerical(function: Any, args: Args, kwargs: Kwargs) -> Any:
    for module in borrowed.NAMES:
        if module.startswith("scipy") and module in sys.modules:
            borrowed.load(module)
    if rule := rule_for(function):
        return apply_rule(function, rule, args, kwargs)
    if split := _split_on_choice(function, args, kwargs):
        return branches.for_each(*split)
    if _is_about_records(function, args, kwargs):
        return records.call_numpy(function, args, kwargs)
    if known.is_known((args, kwargs)):
        return known.run(function, list(map(_for_numpy, args)), {k: _for_numpy(v) for k, v in kwargs.items()})
    for value in (*args, *kwargs.values()):
        if isinstance(value, hidden_state.Opaque):
            value.constant("")
    is_method = hidden_state.has_hidden_state(getattr(function, "__self__", None))
    is_varying = origins_of(args, kwargs) & DATA or current().decisions.any_size
    if (
        is_varying
        and not (is_method or isinstance(function, np.vectorize))
        and any_function.can_take(function, args, kwargs)
    ):
        return any_function.call(name_of(function), function, args, kwargs)
    if origins_of(args, kwargs) & DATA:
        lacking(np.vectorize if isinstance(function, np.vectorize) else function)
    need_constant(origins_of(args, kwargs), f"by `{name_of(function)}`, which runs only on constants")


def _for_numpy(value: Any) -> Any:
    """NumPy calls a function of the user's with real arrays, and needs real arrays back."""

    def callback(*args: Any, **kwargs: Any) -> Any:
        copies = (known.adopted(each.copy()) if isinstance(each, np.ndarray) else each for each in args)
        result = call(value, *copies, **kwargs)
        return np.array(result.constant("by NumPy")) if isinstance(result, Array) else result

    return callback if _is_users_function(value) else value


def _call_standard(function: Any, package: str, args: Args, kwargs: Kwargs) -> Any:
    """The standard library meets traced values through their operators, which refuse if they must."""
    is_record = isinstance(function, type) and issubclass(function, (BaseException, types.SimpleNamespace, slice))
    if is_record or function in (object.__setattr__, object.__init__):
        return function(*args, **kwargs)
    if split := _split_on_choice(function, args, kwargs):
        return branches.for_each(*split)
    keeps_functions = package in ("functools", "contextlib", "builtins") or function is collections.defaultdict

    def prepare(value: object) -> Any:
        if isinstance(value, (list, collections.deque)) and has_rows(value):
            holdings.refill(value, {None: lists.items(list(value))})
        elif isinstance(value, (set, frozenset)) or function is hash:
            note_hashing(list(value) if isinstance(value, (set, frozenset)) else [value])
        elif isinstance(value, dict):
            require_all_keys(value)
        elif isinstance(value, Handle) and not isinstance(function, (operator.attrgetter, operator.itemgetter)):
            value.constant(f"by `{name_of(function)}`")
        elif isinstance(value, objects.StandIn):
            lacking(function, "on a set or dict that gets its keys from the data")
        elif _is_users_function(value) and not keeps_functions:
            return functools.partial(call, value)
        return value

    try:
        return known.adopted(function(*map(prepare, args), **{name: prepare(value) for name, value in kwargs.items()}))
    except TypeError:
        # It may take only real numbers, as `Decimal` does.
        if package != "builtins" and (ours := [each for each in (*args, *kwargs.values()) if isinstance(each, Scalar)]):
            need_constant(origins_of(ours), f"by `{name_of(function)}`")
        raise


def _is_users_function(value: object) -> bool:
    return isinstance(value, types.FunctionType) and is_user_code(value.__code__)
