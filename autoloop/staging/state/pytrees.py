"""The classes that JAX's libraries register as pytrees."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax

T = TypeVar("T")


def cached(function: Callable[[type], T]) -> Callable[[type], T]:
    return functools.lru_cache(maxsize=4096)(function)


def one_level(node: Any) -> tuple[list[Any], Any]:
    """Its children, and the structure that has its static parts."""
    return jax.tree.flatten(node, is_leaf=lambda each: each is not node)


def comes_from(cls: type, package: str) -> bool:
    """Whether it or a base is defined in the package."""
    return any(f"{base.__module__}.".startswith(f"{package}.") for base in cls.__mro__)


@cached
def is_changed_by_its_library(cls: type) -> bool:
    """Flax NNX's variables and modules are pytrees, and also keep their identity."""
    names = {base.__name__ for base in cls.__mro__ if base.__module__.startswith("flax.nnx.")}
    return not names.isdisjoint(("Variable", "Pytree")) and jax.tree_util.is_tree_node(cls)
