"""The options of `autojit`, checked against the function's parameters."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, TypedDict

import jax
import numpy as np

from autoloop.backends import Backend

Dialect = Literal["numpy", "jax"]


class Options(TypedDict, total=False):
    static_argnums: int | Iterable[int]
    static_argnames: str | Iterable[str]
    dialect: Dialect | None
    checks: bool
    backend: Backend | None
    cache: bool
    donate_argnums: int | Iterable[int]
    donate_argnames: str | Iterable[str]
    in_shardings: Any
    out_shardings: Any
    compiler_options: dict[str, Any] | None


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return []


def positional_names(function: Any) -> list[str]:
    return [each.name for each in _parameters(function) if each.kind <= each.POSITIONAL_OR_KEYWORD]


def parameter_keys(
    function: Any, option: str, numbers: int | Iterable[int], names: str | Iterable[str]
) -> frozenset[Any]:
    """Each parameter that the `option` names, by position and by name."""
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
            raise ValueError(f"{option}_argnums has {number}, but the function has {len(positional)} positions")
    for name in [names] if isinstance(names, str) else names:
        if not takes_any_name and name not in [each.name for each in parameters]:
            raise ValueError(f"{option}_argnames has {name!r}, but the function has no such parameter")
        keys |= {name, *([positional.index(name)] if name in positional else [])}
    return frozenset(keys)


class JitOptions(NamedTuple):
    """Those of `jax.jit`. `donated` has each such parameter by position and by name."""

    donated: frozenset[Any] = frozenset()
    in_shardings: Any = None
    out_shardings: Any = None
    compiler_options: dict[str, Any] | None = None


def placed(values: Any, shardings: Any) -> Any:
    """`shardings` is a prefix of the pytree, as `jax.jit` takes it."""

    def put(sharding: Any, leaf: Any) -> Any:
        if isinstance(leaf, jax.core.Tracer):
            return jax.lax.with_sharding_constraint(leaf, sharding)
        return jax.device_put(leaf, sharding) if isinstance(leaf, (jax.Array, np.ndarray)) else leaf

    def place(sharding: Any, part: Any) -> Any:
        return part if sharding is None else jax.tree.map(functools.partial(put, sharding), part)

    return jax.tree.map(place, shardings, values, is_leaf=lambda each: each is None)
