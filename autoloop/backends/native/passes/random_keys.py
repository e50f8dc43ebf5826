"""JAX's random keys as numbers. A key becomes one 64-bit word, so whatever only moves keys needs no rule."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import threefry_prng_impl as threefry

from autoloop.ir import Block, Op, Value, walk
from autoloop.ir.builder import Builder, rewrite
from autoloop.ir.reader import trace

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)
_MOVES = frozenset({
    "broadcast_in_dim", "concatenate", "dynamic_slice", "dynamic_update_slice", "gather", "reshape", "select_n",
    "slice", "split", "squeeze", "stack", "transpose", "unstack",
})  # fmt: skip


def is_key(value: object) -> bool:
    """Of a value or of JAX's type for one."""
    dtype = getattr(value, "dtype", None)
    return not isinstance(dtype, np.dtype) and str(dtype) == "key<fry>"


def as_data(out: Builder, value: Value) -> Value:
    """What XLA hands to a block that `expand_keys` has been through."""
    return trace(out, jax.random.key_data, value)[0] if is_key(value) else value


def from_data(out: Builder, data: Value, like: Value) -> Value:
    wrap = functools.partial(jax.random.wrap_key_data, impl="threefry2x32")
    return trace(out, wrap, data)[0] if is_key(like) else data


def expand_keys(block: Block) -> None:
    """Afterwards the block takes and gives the data of its keys, and draws by integer arithmetic."""
    ops = list(walk(block.ops))
    inner = [value for op in ops for value in (*op.outputs, *(each for part in op.blocks for each in part.params))]
    keys = set(filter(is_key, [*block.params, *inner]))
    if not keys:
        return
    for value in keys:
        value.dtype = np.dtype(np.uint64)
    out, words = Builder(), block.params
    block.params = [Value((*each.shape, 2), np.dtype(np.uint32)) if each in keys else each for each in words]
    with jax.enable_x64(True):
        given = [trace(out, _joined, data)[0] if word in keys else data for word, data in zip(words, block.params)]
        body = Block(words, block.ops, block.results)
        gives_key = [value in keys for value in block.results]
        rewrite(body, functools.partial(_on_words, keys))
        rewrite(body, _without_threefry)
        results = out.inline(body, given)
        block.results = [trace(out, _halves, each)[0] if key else each for each, key in zip(results, gives_key)]
    block.ops = out.ops


def _joined(data: jax.Array) -> jax.Array:
    return data[..., 0].astype(np.uint64) << 32 | data[..., 1].astype(np.uint64)


def _halves(word: jax.Array) -> jax.Array:
    return jnp.stack([(word >> 32).astype(np.uint32), word.astype(np.uint32)], -1)


def _for_each(function: Callable[..., jax.Array], *operands: jax.Array) -> jax.Array:
    for _ in jnp.broadcast_shapes(*(each.shape for each in operands)):
        function = jax.vmap(function)
    return function(*jnp.broadcast_arrays(*operands))


_OF_ONE_KEY: dict[str, Callable[..., jax.Array]] = {
    "random_seed": lambda seed, impl: _joined(threefry.seed(seed)),
    "random_split": lambda key, shape: _joined(threefry.split(_halves(key), shape)),
    "random_fold_in": lambda key, number: _joined(threefry.fold_in(_halves(key), number)),
    "random_bits": lambda key, bit_width, shape: threefry.random_bits(_halves(key), bit_width, shape),
    "random_unwrap": _halves,
    "random_clone": lambda key: key,
}


def _on_words(keys: set[Value], op: Op, out: Builder) -> Sequence[Value] | None:
    if op.name != "opaque":
        return None
    equation = op.attrs["equation"]
    name, params = equation.primitive.name, equation.params
    if name == "random_wrap" and op.output in keys:
        return trace(out, _joined, *op.inputs)
    if not any(is_key(each.aval) for each in (*equation.invars, *equation.outvars)):
        return None
    options = {key: value for key, value in params.items() if value is not None and (key, value) != ("num_streams", 1)}
    # An option that a later JAX has added leaves the loop to XLA.
    if name in _OF_ONE_KEY and options.keys() <= inspect.signature(_OF_ONE_KEY[name]).parameters.keys():
        return trace(out, functools.partial(_for_each, functools.partial(_OF_ONE_KEY[name], **options)), *op.inputs)
    if name in _MOVES:
        return trace(out, functools.partial(equation.primitive.bind, **params), *op.inputs)
    return None


def _without_threefry(op: Op, out: Builder) -> Sequence[Value] | None:
    name = op.name == "opaque" and op.attrs["equation"].primitive.name
    if name == "iota_2x32_shape":
        return trace(out, functools.partial(_counters, op.output.shape))
    return trace(out, _threefry, *op.inputs) if name == "threefry2x32" else None


def _counters(shape: tuple[int, ...]) -> tuple[jax.Array, jax.Array]:
    counts = jnp.arange(math.prod(shape), dtype=np.uint64).reshape(shape)
    return (counts >> 32).astype(np.uint32), counts.astype(np.uint32)


def _threefry(first: Any, second: Any, x: Any, y: Any) -> tuple[jax.Array, jax.Array]:
    """Threefry-2x32 with twenty rounds, of Salmon, Moraes, Dror and Shaw."""
    schedule = first, second, first ^ second ^ _PARITY
    x, y = x + first, y + second
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = (y << bits | y >> (32 - bits)) ^ x
        x, y = x + schedule[group % 3], y + schedule[(group + 1) % 3] + np.uint32(group)
    return x, y
