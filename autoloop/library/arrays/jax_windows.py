"""JAX knows nothing of windows, so its functions borrow the rules of their NumPy and SciPy namesakes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np

from autoloop.library import table
from autoloop.library.arrays import ufuncs
from autoloop.library.arrays.scipy_rules import SPECIAL
from autoloop.library.numbers import special
from autoloop.values import operands, windows
from autoloop.values import raw as raws
from autoloop.values.array import Array, result
from autoloop.values.scalar import Scalar, is_number
from autoloop.values.traced import Kind, origins_of
from autoloop.values.windows import Padded

_ACTIVATIONS = "celu elu gelu leaky_relu log_sigmoid relu relu6 selu sigmoid silu soft_sign softplus"


def call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`None` unless an argument is a window and there is a rule for it."""
    has_window = any(isinstance(value, Array) and value.is_window for value in jax.tree.leaves(tuple(args)))
    if not has_window or (rule := _rule(function)) is None:
        return None
    leaves, structure = jax.tree.flatten(rule(*args, **kwargs))
    dtypes: list[Any] = _dtypes(function, args, kwargs) or [None] * len(leaves)
    made = [result(operands.load(leaf, dtype), Kind.JAX, origins_of(leaf)) for leaf, dtype in zip(leaves, dtypes)]
    return jax.tree.unflatten(structure, made)


def _rule(function: Any) -> Callable[..., Any] | None:
    name = getattr(function, "__name__", "")

    def is_from(module: Any) -> bool:
        return getattr(module, name, None) is function

    ufunc = getattr(np, name, None) if is_from(jnp) else None
    is_plain_ufunc = isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and not ufunc.signature
    is_special = is_from(jax.scipy.special) and name in special.NAMES
    if is_plain_ufunc or is_special or (is_from(jax.nn) and name in _ACTIVATIONS.split()):
        return functools.partial(_itemwise, function)
    if name in SPECIAL and is_from(jax.nn):
        return SPECIAL[name] if name == "logsumexp" else lambda x, axis=-1: SPECIAL[name](x, axis)
    if name in SPECIAL and is_from(jax.scipy.special):
        return SPECIAL[name]
    for ours, theirs in ((np, jnp), (np.linalg, jnp.linalg)):
        if is_from(theirs) and hasattr(ours, name):
            return functools.partial(table.call, getattr(ours, name))
    return None


def _itemwise(function: Any, *args: Any, **kwargs: Any) -> Array:
    datas, extents = windows.broadcast_together(list(map(operands.load, args)))
    datas = ufuncs.safe_padding(datas, extents)
    plain = [_bare_number(value) if is_number(value) else data for value, data in zip(args, datas)]
    data = function(*plain, **{key: _bare_number(value) for key, value in kwargs.items()})
    return Array.of(Padded(data, extents), Kind.JAX, origins_of(args, kwargs))


def _bare_number(value: Any) -> Any:
    if not isinstance(value, Scalar):
        return value
    return raws.weakly_typed(value.raw) if value.kind is Kind.PYTHON else value.raw


def _dtypes(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any] | None:
    """Those that JAX gives for arrays as large as the windows may get. `None` if it takes no such arrays."""

    def stand_in(value: Any) -> Any:
        return jnp.zeros(value.bounds, value.dtype) if isinstance(value, Array) else _bare_number(value)

    def run() -> Any:
        plain_args, plain_kwargs = jax.tree.map(stand_in, (tuple(args), kwargs))
        return function(*plain_args, **plain_kwargs)

    try:
        return [leaf.dtype for leaf in jax.tree.leaves(jax.eval_shape(run))]
    except (TypeError, ValueError):
        return None
