"""The table of library functions that have a rule for traced values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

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


def rule_for(function: Any) -> Rule | None:
    try:
        return RULES.get(function)
    except TypeError:
        return None


def name_of(function: Any) -> str:
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", type(function).__name__)
    module = getattr(function, "__module__", None) or ""
    public = [part for part in module.split(".") if part and not part.startswith("_") and part != "builtins"]
    return ".".join([*public, name])


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Lets one rule be written with other library functions."""
    return Traced.rules.call(function, *args, **kwargs)
