"""Calls from a running program back into Python.

Outside a program these declare only JAX's unordered debugging effect, which every transformation and any number of
devices accept. They are put in order when their program is lowered, by a token that stays in the module: one that
JAX passed from call to call would carry one call's failure into the next.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

from autoloop.ir import Op

# Operands: `when`, then the values. Each `vmap` adds a leading axis to all of them.
host_p = Primitive("host_call")
host_p.multiple_results = True


def host_call(fn: Callable[..., Any], *values: Any, when: Any = True, ordered: bool = True) -> None:
    """At run time, if `when` holds, call `fn` with the values as NumPy arrays. A PRNG key arrives as its data."""
    if when is not False:
        host_p.bind(when, *map(_data, values), fn=fn, ordered=ordered, raises=False)


def is_host_call(op: Op) -> bool:
    return op.name == "opaque" and op.attrs["equation"].primitive is host_p


def raise_if(
    failed: Any, make_error: Callable[..., BaseException], payload: Sequence[Any], results: Sequence[Any]
) -> list[jax.Array]:
    """Return `results`, but if `failed` holds in any row, fail with `make_error(*payload)` of the first such row."""
    if failed is False:
        return list(results)
    bind = functools.partial(host_p.bind, fn=make_error, ordered=False, raises=True)
    values = list(map(_data, payload))
    bind(failed, *values)
    if _in_eager_shard_map():
        # There each operation is a computation of its own, and nothing would ever wait for this one.
        try:
            jax.effects_barrier()
        except Exception:
            bind(False, *values)  # a call that succeeds replaces the failed one as what a later barrier waits for
            raise
    return list(results)


def _in_eager_shard_map() -> bool:
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return False
    probe: Any = lax.neg(np.int32(0))
    return not isinstance(probe, jax.core.Tracer) or probe.to_concrete_value() is not None


def _data(value: Any) -> Any:
    return jax.random.key_data(value) if jax.dtypes.issubdtype(jax.typeof(value).dtype, jax.dtypes.prng_key) else value


def deliver(fn: Callable[..., Any], raises: bool, when: Any, *values: Any) -> None:
    arrays = list(map(np.asarray, values))
    for row in np.argwhere(np.asarray(when)):
        result = fn(*(array[(*row, ...)] for array in arrays))
        if raises:
            raise result


@host_p.def_impl
def _run(when: Any, *values: Any, fn: Callable[..., Any], ordered: bool, raises: bool) -> list[Any]:
    if not all(getattr(array, "is_fully_addressable", True) for array in (when, *values)):
        return jax.jit(functools.partial(host_p.bind, fn=fn, ordered=ordered, raises=raises))(when, *values)
    try:
        if np.asarray(when).any():
            deliver(fn, raises, when, *values)
    except Exception as error:
        raise jax.errors.JaxRuntimeError(f"{type(error).__name__}: {error}") from error
    return []


@functools.cache
def effects(ordered: bool) -> frozenset[Any]:
    """JAX has no public name for either effect."""

    def sample() -> None:
        return io_callback(print, None, ordered=True) if ordered else jax.debug.callback(print)  # type: ignore[return-value]

    return frozenset(jax.make_jaxpr(sample)().effects)


@host_p.def_effectful_abstract_eval
def _abstract(*avals: Any, **params: Any) -> tuple[list[Any], frozenset[Any]]:
    return [], effects(False)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> tuple[list[Any], list[Any]]:
    return host_p.bind(*primals, **params), []


def _batch(axis: Any, args: Sequence[Any], dims: Sequence[int | None], **params: Any) -> tuple[list[Any], list[Any]]:
    if axis.size == 0:
        return [], []
    if not params["raises"] or any(dim is not None for dim in dims):
        args = [lax.broadcast(x, [axis.size]) if dim is None else jnp.moveaxis(x, dim, 0) for x, dim in zip(args, dims)]
    return host_p.bind(*args, **params), []


ad.primitive_jvps[host_p] = _jvp
ad.primitive_transposes[host_p] = lambda cotangents, *args, **params: [None] * len(args)
batching.fancy_primitive_batchers[host_p] = _batch
