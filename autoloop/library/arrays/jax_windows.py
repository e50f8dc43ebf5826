"""JAX knows nothing of windows, so its functions borrow the rules of their NumPy and SciPy namesakes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
from jax.extend.core import ClosedJaxpr

from autoloop.ir import ELEMENTWISE
from autoloop.ir.reader import from_jaxpr
from autoloop.library import table
from autoloop.library.arrays import ufuncs
from autoloop.library.arrays.scipy_rules import SPECIAL
from autoloop.library.numbers import special
from autoloop.staging.state import objects
from autoloop.tracing.context import current
from autoloop.values import operands, windows
from autoloop.values import raw as raws
from autoloop.values.array import Array, result
from autoloop.values.scalar import Scalar, is_number
from autoloop.values.traced import Kind, origins_of
from autoloop.values.windows import Padded

_SIZED_BY_VALUES = (jnp.where, jnp.nonzero, jnp.flatnonzero, jnp.argwhere, jnp.unique)
_ACTIVATIONS = "celu elu gelu leaky_relu log_sigmoid relu relu6 selu sigmoid silu soft_sign softplus"


def call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`None` unless an argument is a window and there is a rule for it."""
    has_window = any(isinstance(value, Array) and value.is_window for value in jax.tree.leaves(tuple(args)))
    if not (has_window or _gives_window(function, args, kwargs)) or (rule := _rule(function, args, kwargs)) is None:
        return None
    leaves, structure = jax.tree.flatten(rule(*args, **kwargs))
    dtypes = _dtypes(function, args, kwargs) or [
        current().callers.canonical(operands.load(x).data.dtype) for x in leaves
    ]
    made = [result(operands.load(leaf, dtype), Kind.JAX, origins_of(leaf)) for leaf, dtype in zip(leaves, dtypes)]
    return jax.tree.unflatten(structure, made)


def _gives_window(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Without a `size`, JAX itself needs the values."""
    is_sized = any(function is each for each in _SIZED_BY_VALUES) and len(args) == 1 and isinstance(args[0], Array)
    return is_sized and kwargs.keys().isdisjoint(("size", "fill_value", "x", "y"))


def _is_itemwise(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    if not all(isinstance(each, Array) or is_number(each) for each in args) or not all(map(_is_plain, kwargs.values())):
        return False
    try:
        block = from_jaxpr(_traced(function, args, kwargs), final=True)
    except (TypeError, ValueError):
        return False
    is_item_by_item = (op.name in ELEMENTWISE or op.name in ("broadcast", "reshape") for op in block.ops)
    keeps_order = all(op.operand.size == 1 for op in block.ops if op.name in ("broadcast", "reshape"))
    return (
        len(block.results) == 1
        and all(is_item_by_item)
        and keeps_order
        and block.results[0].shape == max(each.shape for each in block.params)
    )


def _is_plain(value: Any) -> bool:
    return is_number(value) or objects.is_value(value)


def _rule(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Callable[..., Any] | None:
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
    is_pure = str(getattr(function, "__module__", "")).startswith("jax.")
    return functools.partial(_itemwise, function) if is_pure and _is_itemwise(function, args, kwargs) else None


def _itemwise(function: Any, *args: Any, **kwargs: Any) -> Array:
    datas, extents = windows.broadcast_together(list(map(operands.load, args)))
    datas = ufuncs.safe_padding(datas, extents)
    plain = [_bare_number(value) if is_number(value) else raws.for_jax(data) for value, data in zip(args, datas)]
    options = {key: _bare_number(value) for key, value in kwargs.items()}
    with current().callers.entered():
        data = function(*plain, **options)
    return Array.of(Padded(data, extents), Kind.JAX, origins_of(args, kwargs))


def _bare_number(value: object) -> Any:
    if not isinstance(value, Scalar):
        return value
    return raws.weakly_typed(raws.for_jax(value.raw)) if value.kind is Kind.PYTHON else raws.for_jax(value.raw)


def _traced(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> ClosedJaxpr:
    """On arrays as large as the windows may get."""
    leaves, structure = jax.tree.flatten((tuple(args), kwargs))
    traced, callers = {k: each for k, each in enumerate(leaves) if isinstance(each, (Array, Scalar))}, current().callers

    def run(*given: Any) -> Any:
        plain_args, plain_kwargs = jax.tree.unflatten(
            structure, (dict(enumerate(leaves)) | dict(zip(traced, given))).values()
        )
        return function(*plain_args, **plain_kwargs)

    def aval(each: Array | Scalar) -> jax.ShapeDtypeStruct:
        shape = each.bounds if isinstance(each, Array) else ()
        return jax.ShapeDtypeStruct(shape, callers.canonical(each.dtype), weak_type=each.kind is Kind.PYTHON)

    with callers.entered():
        return jax.make_jaxpr(run)(*map(aval, traced.values()))


def _dtypes(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any] | None:
    """Those that JAX gives. `None` if it takes no such arrays."""
    try:
        return [aval.dtype for aval in _traced(function, args, kwargs).out_avals]
    except (TypeError, ValueError):
        return None
