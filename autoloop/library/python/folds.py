"""The builtins that reduce an iterable to one value, written as loops so that they stay loops."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

from autoloop.library.numbers import by_type
from autoloop.library.python.iterables import MISSING
from autoloop.library.table import call, implements
from autoloop.operators import NO_VALUE
from autoloop.staging.control import branches
from autoloop.staging.control.iteration import for_each
from autoloop.staging.control.truth import truth
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.merging import choose
from autoloop.values import integers
from autoloop.values.checks import raise_when
from autoloop.values.integers import Bool
from autoloop.values.mixed import Mixed
from autoloop.values.scalar import Scalar, is_number

_SUM_IS_COMPENSATED, _INTS_ARE_COMPENSATED = sys.version_info >= (3, 12), sys.version_info >= (3, 14)


def _fold(function: Callable[[Any, Any], Any], iterable: Any, total: Any) -> Any:
    def step(item: Any) -> None:
        nonlocal total
        total = function(total, item)

    for_each(iterable, step)
    return total


@implements(sum, always=True, takes_choices=True)
def _sum(iterable: Any, start: Any = 0) -> Any:
    if not _SUM_IS_COMPENSATED:
        return _fold(operator.add, iterable, start)

    def add(state: tuple[Any, Any], item: object) -> tuple[Any, Any]:
        total, lost = state
        if isinstance(item, Choice):
            return branches.for_each(item, functools.partial(add, state))
        if not (_may_be_float(total) and is_number(item) and (isinstance(lost, Scalar) or lost or _may_be_float(item))):
            return _with_lost(total, lost) + item, 0.0
        return (
            by_type.each(_add_as_sum_does, total, lost, item)
            if by_type.has_mixed((total, item))
            else _add_as_sum_does(total, lost, item)
        )

    return _with_lost(*_fold(add, iterable, (start, 0.0)))


def _may_be_float(value: object) -> bool:
    cases = value.cases if isinstance(value, Mixed) else (value,)
    return is_number(value) and any(call(type, case) is float for case in cases)


def _add_as_sum_does(total: Any, lost: Any, item: Any) -> tuple[Any, Any]:
    """It keeps what rounding loses for as long as it adds Python's own floats and ints to a float."""
    kinds = call(type, total), call(type, item)
    if kinds[0] is not float or kinds[1] not in (float, int, bool):
        return _with_lost(total, lost) + item, 0.0
    if kinds[1] is not float and not _INTS_ARE_COMPENSATED:
        return total + item, lost
    return _compensated((total, lost), item)


def _compensated(state: tuple[Any, Any], item: Any) -> tuple[Any, Any]:
    """One step of Neumaier's sum."""
    (total, lost), item = state, call(float, item)
    new = total + item
    return new, lost + choose(abs(total) >= abs(item), [(item - new) + total, (total - new) + item])


def _with_lost(total: Any, lost: Any) -> Any:
    if not (_may_be_float(total) and (isinstance(lost, Scalar) or lost)):
        return total
    if isinstance(total, Mixed):
        return by_type.each(_with_lost, total, lost)
    return choose(integers.both(truth(lost), truth(call(math.isfinite, lost))), [total, total + lost])


implements(math.prod, always=True, takes_choices=True)(
    lambda iterable, *, start=1: _fold(operator.mul, iterable, start)
)


@implements(math.fsum, takes_choices=True)
def _fsum(iterable: Any) -> Any:
    return _with_lost(*_fold(_compensated, iterable, (0.0, 0.0)))


def fold_from_first(
    function: Callable[[Any, Any], Any], iterable: Any, start: Callable[[Any], Any]
) -> tuple[Bool, Any]:
    """Whether there was any item, and the total."""
    seen, total = False, NO_VALUE

    def step(item: Any) -> None:
        nonlocal seen, total
        total = branches.cond(seen, lambda: function(total, item), lambda: start(item))
        seen = True

    for_each(iterable, step)
    return seen, total


@implements(functools.reduce, always=True, takes_choices=True)
def _reduce(function: Any, iterable: Any, initial: Any = MISSING) -> Any:
    if initial is not MISSING:
        return _fold(functools.partial(call, function), iterable, initial)
    seen, total = fold_from_first(functools.partial(call, function), iterable, lambda item: item)
    raise_when(integers.negate(seen), TypeError, "reduce() of empty iterable with no initial value")
    return total


def _search(wanted: bool, iterable: Any) -> Bool:
    found: Bool = False

    def step(item: Any) -> None:
        nonlocal found
        found = truth(item) if wanted else integers.negate(truth(item))

    for_each(iterable, step, lambda: found)
    return found if wanted else integers.negate(found)


implements(any, always=True, takes_choices=True)(functools.partial(_search, True))
implements(all, always=True, takes_choices=True)(functools.partial(_search, False))
