"""Between a list of pytrees and a pytree of stacked arrays."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from autoloop.library import border
from autoloop.library.table import implements


def stack_leaves(trees: Sequence[Any], axis: int = 0) -> Any:
    """One pytree, whose every leaf is the corresponding leaves of `trees` stacked along a new `axis`."""
    if not (trees := list(trees)):
        raise ValueError("stack_leaves needs at least one pytree")
    return jax.tree.map(lambda *leaves: jnp.stack(leaves, axis), *trees)


def unstack_leaves(tree: Any) -> list[Any]:
    """A pytree for each position along the leading axis of `tree`'s leaves."""
    leaves, structure = jax.tree.flatten(tree)
    return [jax.tree.unflatten(structure, [leaf[k] for leaf in leaves]) for k in range(leading_length(leaves) or 0)]


def leading_length(arrays: Sequence[Any], given: int | None = None) -> int | None:
    shapes = [jnp.shape(array) if not hasattr(array, "shape") else array.shape for array in arrays]
    if () in shapes:
        raise ValueError("a leaf is a scalar, and has no leading axis to run along")
    lengths = {int(shape[0]) for shape in shapes} | ({int(given)} if given is not None else set())
    if len(lengths) > 1:
        raise ValueError(f"the leading axes must have one length, but the lengths are {sorted(lengths)}")
    return lengths.pop() if lengths else None


def _across_border(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return border.call(function, args, kwargs)


for _function in (stack_leaves, unstack_leaves):
    implements(_function, always=True)(functools.partial(_across_border, _function))
