"""The table of library functions that have a rule for traced values."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from autoloop.tracing.signals import Refusal
from autoloop.values.traced import Traced

F = TypeVar("F", bound=Callable[..., Any])


class Rule(NamedTuple):
    """If the arguments are all known the real function runs instead, unless `always` is set.

    A rule that `takes_choices` is not run once for each alternative of an argument.
    """

    apply: Callable[..., Any]
    always: bool = False
    takes_choices: bool = False


RULES: dict[Any, Rule] = {}


def implements(*functions: Any, always: bool = False, takes_choices: bool = False) -> Callable[[F], F]:
    def register(apply: F) -> F:
        for function in functions:
            RULES[function] = Rule(apply, always, takes_choices)
        return apply

    return register


def enter(rules: Mapping[Any, Callable[..., Any]], *, always: bool = False) -> None:
    """Many rules at once, each under the function that it implements."""
    RULES.update({function: Rule(apply, always) for function, apply in rules.items()})


def rule_for(function: object) -> Rule | None:
    if type(function) is np.vectorize:
        rule = RULES[np.vectorize.__call__]
        return rule._replace(apply=functools.partial(rule.apply, function, function.pyfunc))
    try:
        return RULES.get(function)
    except TypeError:
        return None


def binds(rule: Callable[..., Any], args: Any, kwargs: Mapping[str, Any]) -> bool:
    try:
        inspect.signature(rule).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def name_of(function: object) -> str:
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", type(function).__name__)
    module = getattr(function, "__module__", None) or ""
    public = [part for part in module.split(".") if part and not part.startswith("_") and part != "builtins"]
    return ".".join([*public, name])


class Lacking(Refusal):
    """No rule covers this use of a library function."""


def lacking(what: object, how: str = "") -> NoReturn:
    """`what` is a function or a name, and `how` says which use of it."""
    name = what if isinstance(what, str) else name_of(what)
    raise Lacking(
        f"`{name}`{how and ' '}{how} is not supported on values known only at run time.",
        "Call it outside the function, or write it with the functions that the manual lists.",
    )


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Lets one rule be written with other library functions."""
    return Traced.rules.call(function, *args, **kwargs)


class _NumPy:
    """`xp.sum(a)` is `np.sum(a)` as converted code would call it."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(call, getattr(np, name))


xp = _NumPy()
