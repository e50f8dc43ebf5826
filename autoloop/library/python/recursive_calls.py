"""Whether a function that calls itself is traced call by call, or once for all its calls."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from autoloop.staging.control.budget import call_depth, calls_made
from autoloop.staging.control.recursion import Recursion
from autoloop.staging.state import objects
from autoloop.staging.templates.choice import Choice
from autoloop.tracing import limits
from autoloop.tracing.context import PerTrace, current, pushed
from autoloop.tracing.signals import Restart
from autoloop.values import crops
from autoloop.values.traced import Traced

_activations = PerTrace(dict[Hashable, list["_Activation"]])

_MOST_NESTED_BLOCKS = 3
_MOST_CALLS = 64


class _Activation(NamedTuple):
    """A call that is being traced, and the trace's numbers of blocks and of scalars when it began."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    blocks: int
    scalars: int
    inner: list[int]
    recursion: Recursion | None = None


def key_of(function: FunctionType) -> Hashable:
    """The same in every variant of the converted code."""
    code = function.__code__
    return code.co_filename, code.co_firstlineno, code.co_name


def call(function: FunctionType, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    trace, key = current(), key_of(function)
    outer = [each for each in _activations().setdefault(key, []) if _is_same(each.function, function)]
    now = _Activation(function, (*args, *kwargs.values()), len(trace.blocks), trace.scalars, [])
    decided = trace.decisions.recursive.get(key) if crops.are_possible() else False
    if outer and decided is None and _is_worth_staging(outer, now):
        trace.decisions.recursive[key] = True
        raise Restart
    run: Callable[[], Any] = functools.partial(function, *args, **kwargs)
    if decided:
        bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
        bound.apply_defaults()
        if outer and outer[0].recursion:
            return outer[0].recursion.call(list(bound.arguments.values()))
        recursion = Recursion(
            functools.partial(_with_values, function, bound), list(bound.arguments.values()), [function]
        )
        now, run = now._replace(recursion=recursion), recursion.run
    with pushed(_activations()[key], now):
        return run()


def _with_values(function: FunctionType, bound: inspect.BoundArguments, values: list[Any]) -> Any:
    bound.arguments.update(zip(bound.arguments, values))
    return function(*bound.args, **bound.kwargs)


def _is_same(a: Any, b: FunctionType) -> bool:
    return all(map(operator.is_, a.__closure__ or (), b.__closure__ or ()))


def _is_worth_staging(outer: list[_Activation], now: _Activation) -> bool:
    """A walk over the user's objects ends with them, and Python's own numbers have no largest."""
    _trace, first = current(), outer[0]
    if not all(new is old or _is_data(new) for new, old in zip(now.arguments, outer[-1].arguments)):
        return False
    first.inner.append(now.blocks)
    is_near_a_limit = call_depth() >= limits.CALL_DEPTH - 1 or calls_made() >= limits.CALLS_IN_ALL
    is_nested = len({each.blocks for each in (*outer, now)}) > _MOST_NESTED_BLOCKS
    return is_near_a_limit or is_nested or (len(first.inner) > _MOST_CALLS and now.scalars > first.scalars)


def _is_data(value: Any) -> bool:
    if isinstance(value, Choice):
        return all(map(_is_data, value.alternatives))
    if type(value) in (list, tuple):
        return all(type(each) is not type(value) and _is_data(each) for each in value)
    return isinstance(value, (Traced, objects.StandIn)) or type(value) is set or objects.is_value(value)
