"""The builtins that reduce an iterable to one value, written as loops so that they stay loops."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from autoloop.library.python.iterables import MISSING
from autoloop.library.python.keyed import in_any_order
from autoloop.library.table import call, implements
from autoloop.operators import NO_VALUE
from autoloop.staging.control import branches
from autoloop.staging.control.iteration import for_each
from autoloop.staging.control.truth import truth
from autoloop.staging.templates.merging import choose
from autoloop.values import integers
from autoloop.values.checks import raise_when
from autoloop.values.integers import Bool


def _fold(function: Callable[[Any, Any], Any], iterable: Any, total: Any) -> Any:
    def step(item: Any) -> None:
        nonlocal total
        total = function(total, item)

    for_each(iterable, step)
    return total


implements(sum, always=True, takes_choices=True)(
    lambda iterable, start=0: _fold(operator.add, in_any_order(iterable), start)
)
implements(math.prod, always=True, takes_choices=True)(
    lambda iterable, *, start=1: _fold(operator.mul, iterable, start)
)


@implements(math.fsum, takes_choices=True)
def _fsum(iterable: Any) -> Any:
    def add(state: tuple[Any, Any], item: Any) -> tuple[Any, Any]:
        (total, lost), item = state, call(float, item)
        new = total + item
        return new, lost + choose(abs(total) >= abs(item), [(item - new) + total, (total - new) + item])

    total, lost = _fold(add, iterable, (0.0, 0.0))
    return choose(truth(call(math.isfinite, total)), [total, total + lost])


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
