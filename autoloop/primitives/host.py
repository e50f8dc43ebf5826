"""Calls from a running program back into Python.

Outside a program these declare only JAX's unordered debugging effect, which every transformation and any number of
devices accept. They are put in order when their program is lowered, by a token that stays in the module: one that
JAX passed from call to call would carry one call's failure into the next.
"""

import atexit
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from autoloop.primitives.arrays import take
from autoloop.primitives.sharding import NO_MESH, Devices

# Operands: `when`, then the values. Each `vmap` adds a leading axis to all of them.
host_p = Primitive("host_call")
host_p.multiple_results = True


def host_call(fn: Callable[..., Any], *values: Any, when: Any = True, ordered: bool = True) -> None:
    """At run time, if `when` holds, call `fn` with the values as NumPy arrays. A PRNG key arrives as its data."""
    if when is not False:
        host_p.bind(when, *map(_data, values), fn=fn, ordered=ordered, raises=False)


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


def _deliver(fn: Callable[..., Any], raises: bool, when: Any, *values: Any) -> None:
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
            _deliver(fn, raises, when, *values)
    except Exception as error:
        raise jax.errors.JaxRuntimeError(f"{type(error).__name__}: {error}") from error
    return []


@functools.cache
def _effects(ordered: bool) -> frozenset[Any]:
    """JAX has no public name for either effect."""

    def sample() -> None:
        return io_callback(print, None, ordered=True) if ordered else jax.debug.callback(print)  # type: ignore[return-value]

    return frozenset(jax.make_jaxpr(sample)().effects)


@host_p.def_effectful_abstract_eval
def _abstract(*avals: Any, **params: Any) -> tuple[list[Any], frozenset[Any]]:
    return [], _effects(False)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> tuple[list[Any], list[Any]]:
    return host_p.bind(*primals, **params), []


def _batch(axis: Any, args: Sequence[Any], dims: Sequence[int | None], **params: Any) -> tuple[list[Any], list[Any]]:
    if axis.size == 0:
        return [], []
    if not params["raises"] or any(dim is not None for dim in dims):
        args = [lax.broadcast(x, [axis.size]) if dim is None else jnp.moveaxis(x, dim, 0) for x, dim in zip(args, dims)]
    return host_p.bind(*args, **params), []


def _to_words(array: Any) -> Any:
    """A callback's thread does not see a scoped 64-bit mode, and would narrow these."""
    if array.dtype == np.complex128:
        array = jnp.stack([lax.real(array), lax.imag(array)], -1)
    return lax.bitcast_convert_type(array, np.uint32) if _is_wide(array.dtype) else array


def _from_words(words: Any, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    return np.ascontiguousarray(words).reshape(-1).view(dtype).reshape(shape) if _is_wide(dtype) else words


def _is_wide(dtype: np.dtype) -> bool:
    return dtype.itemsize >= 8 and dtype != np.complex64


def emit(
    devices: Devices, in_step: bool, when: Any, *values: Any, fn: Callable[..., Any], ordered: bool, raises: bool
) -> list[Any]:
    """The call as JAX's own operations. Lower them with `lower_plainly`.

    `in_step` says that every device of a `shard_map` is sure to get here, so that a collective is safe.
    """
    manual = devices.manual
    arrays, wanted = [jnp.asarray(array) for array in (when, *values)], jnp.any(when)
    if not raises:
        # JAX has no ordered callback for a mesh that is only partly manual.
        ordered = ordered and (not manual or len(manual) == len(devices.mesh.axis_names))
        call = functools.partial(_send, fn, False, ordered, arrays)
    elif manual and in_step:
        wanted = lax.pmax(wanted.astype(np.int32), manual) > 0
        call = functools.partial(_fail_together, fn, manual, arrays)
    elif devices.partitioned and not manual:
        call = functools.partial(_fail_everywhere, fn, devices.mesh, arrays)
    else:
        call = functools.partial(_send, fn, True, not manual, arrays)
    lax.cond(wanted, call, lambda: None)
    return []


def _send(fn: Callable[..., Any], raises: bool, ordered: bool, arrays: Sequence[Any]) -> None:
    dtypes, shapes = [array.dtype for array in arrays], [array.shape for array in arrays]

    def receive(*words: Any) -> None:
        try:
            _deliver(fn, raises, *map(_from_words, words, dtypes, shapes))
        except Exception:
            _forgive_at_exit()
            raise

    if ordered:
        io_callback(receive, None, *map(_to_words, arrays), ordered=True)
    else:
        jax.debug.callback(receive, *map(_to_words, arrays))


def _first_row(arrays: Sequence[Any]) -> list[Any]:
    when = arrays[0]
    row = lax.argmax(when.reshape(-1), 0, np.int32)
    return [take(array.reshape(when.size, *array.shape[when.ndim :]), row) for array in arrays]


def _fail_together(fn: Callable[..., Any], axes: tuple[Any, ...], arrays: Sequence[Any]) -> None:
    """A device that failed alone would leave the others waiting for it in their next collective."""
    _send(fn, True, False, [lax.all_gather(array, axes) for array in _first_row(arrays)])


def _fail_everywhere(fn: Callable[..., Any], mesh: Any, arrays: Sequence[Any]) -> None:
    """Outside `shard_map` a callback would run on the first device only."""
    fail = functools.partial(_fail_together, fn, mesh.axis_names)
    jax.shard_map(fail, mesh=mesh, in_specs=jax.P(), out_specs=None, check_vma=False)(_first_row(arrays))


def lower_plainly(ctx: Any, function: Callable[..., Any], args: Sequence[Any], has_calls: bool) -> Any:
    """Lower `function` on plain types, with a token for the calls that `emit` orders."""
    tokens = dict(ctx.tokens_in.items())
    if has_calls:
        tokens = dict.fromkeys(_effects(True), _latest_token()) | tokens
    avals = [jax.core.ShapedArray(aval.shape, aval.dtype, aval.weak_type) for aval in ctx.avals_in]
    inner = ctx.replace(avals_in=avals, tokens_in=mlir.TokenSet(tokens), tokens_out=None)
    results = mlir.lower_fun(function)(inner, *args)
    ctx.set_tokens_out(inner.tokens_out.subset([effect for effect, _ in ctx.tokens_in.items()]))
    return results


def _latest_token() -> Any:
    """Follow the calls that were lowered before these, so that two programs, or a print and an error, keep order."""
    for operation in reversed(list(mlir.ir.InsertionPoint.current.block)):
        for result in operation.results:
            if result.type == mlir.token_type():
                return result
    [(_, token)] = mlir.TokenSet.create(list(_effects(True))).items()
    return token


def _lower(ctx: Any, *args: Any, **params: Any) -> Any:
    devices = Devices.of(ctx)
    in_step = bool(devices.manual) and not _inside_control_flow(ctx.module_context.module.operation)
    mesh = jax.sharding.get_abstract_mesh() if devices.manual else NO_MESH
    with jax.enable_x64(any(_is_wide(aval.dtype) for aval in ctx.avals_in)), jax.sharding.use_abstract_mesh(mesh):
        return lower_plainly(ctx, functools.partial(emit, devices, in_step, **params), args, has_calls=True)


def _inside_control_flow(operation: Any) -> bool:
    """Whether lowering is in the middle of a loop or a branch: one whose block has no `return` yet."""
    blocks = [[child.operation for child in block] for region in operation.regions for block in region]
    unfinished = any(not block or block[-1].name != "stablehlo.return" for block in blocks)
    if unfinished and operation.name in ("stablehlo.while", "stablehlo.case"):
        return True
    return any(_inside_control_flow(child) for block in blocks for child in block)


@functools.cache
def _forgive_at_exit() -> None:
    """At exit JAX waits for each device's last call with effects, and would report its failure a second time."""

    @atexit.register
    def succeed() -> None:
        for device in jax.local_devices():
            jax.jit(lambda x: jax.debug.callback(lambda _: None, x))(jax.device_put(np.int32(0), device))


ad.primitive_jvps[host_p] = _jvp
ad.primitive_transposes[host_p] = lambda cotangents, *args, **params: [None] * len(args)
batching.fancy_primitive_batchers[host_p] = _batch
mlir.register_lowering(host_p, _lower, cacheable=False)
