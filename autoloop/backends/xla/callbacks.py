"""Host calls as JAX's callbacks, kept in order by a token."""

import atexit
import functools
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback
from jax.interpreters import mlir

from autoloop.backends.host import deliver, effects
from autoloop.backends.xla.devices import NO_MESH, Devices
from autoloop.ir.slicing import take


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
            deliver(fn, raises, *map(_from_words, words, dtypes, shapes))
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
        tokens = dict.fromkeys(effects(True), _latest_token()) | tokens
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
    [(_, token)] = mlir.TokenSet.create(list(effects(True))).items()
    return token


def follows_calls() -> bool:
    """Whether a call that is ordered has been lowered before this point, or before a loop or branch around it."""
    block = mlir.ir.InsertionPoint.current.block
    while not any(value.type == mlir.token_type() for each in block for value in each.results):
        if (owner := block.owner.operation).name == "func.func":
            return False
        block = owner.block
    return True


def explained(fn: Callable[..., Any], when: Any, *values: Any) -> str:
    """The error of the first row that has one, as text."""
    _forgive_at_exit()
    try:
        deliver(fn, True, when, *values)
    except Exception as error:
        return "".join(traceback.format_exception(error))
    raise AssertionError("no row has failed")


def lower(ctx: Any, *args: Any, **params: Any) -> Any:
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
