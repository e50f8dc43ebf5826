"""The options of `autojit`, checked against the function's parameters."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any, Literal, TypedDict

from autoloop.backends import Backend

Dialect = Literal["numpy", "jax"]


class Options(TypedDict, total=False):
    static_argnums: int | Iterable[int]
    static_argnames: str | Iterable[str]
    dialect: Dialect | None
    checks: bool
    backend: Backend | None
    cache: bool


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return []


def positional_names(function: Any) -> list[str]:
    return [each.name for each in _parameters(function) if each.kind <= each.POSITIONAL_OR_KEYWORD]


def static_keys(function: Any, numbers: int | Iterable[int], names: str | Iterable[str]) -> frozenset[Any]:
    """Each static parameter by position and by name."""
    parameters, positional = _parameters(function), positional_names(function)
    takes_any_count = any(each.kind is each.VAR_POSITIONAL for each in parameters)
    takes_any_name = any(each.kind is each.VAR_KEYWORD for each in parameters)
    keys: set[Any] = set()
    for number in [numbers] if isinstance(numbers, int) else numbers:
        if (0 if takes_any_count else -len(positional)) <= number < len(positional):
            keys |= {number % len(positional), positional[number]}
        elif takes_any_count:
            keys.add(number)
        else:
            raise ValueError(f"static_argnums has {number}, but the function has {len(positional)} positions")
    for name in [names] if isinstance(names, str) else names:
        if not takes_any_name and name not in [each.name for each in parameters]:
            raise ValueError(f"static_argnames has {name!r}, but the function has no such parameter")
        keys |= {name, *([positional.index(name)] if name in positional else [])}
    return frozenset(keys)
