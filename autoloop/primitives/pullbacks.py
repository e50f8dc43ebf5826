"""Sends a cotangent back through one operation. Reads and writes touch only the elements that they name."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from autoloop import passes
from autoloop.primitives.arrays import scatter_targets, set_window, window
from autoloop.primitives.evaluator import Env, State
from autoloop.primitives.flow import Flow
from autoloop.primitives.graph import Op, Value


class Cotangents:
    """One accumulator for an array and all its views. A missing one is zero."""

    def __init__(self, flow: Flow, active: set[Value], totals: State) -> None:
        self.flow, self.active, self.totals = flow, active, dict(totals)

    def add(self, value: Value, cotangent: Any) -> None:
        if value in self.active and cotangent is not None:
            base = self.flow.base(value)
            cotangent = lax.reshape(cotangent, base.shape)
            self.totals[base] = lax.add(self.totals[base], cotangent) if base in self.totals else cotangent

    def pop(self, value: Value) -> Any:
        """Remove and return the total so far, as an array."""
        base = self.flow.base(value)
        return lax.reshape(self.totals.pop(base), value.shape) if base in self.totals else value.zeros()


class Pullbacks:
    """Holds JAX's own rule for each operation, traced once for each signature."""

    def __init__(self) -> None:
        self._traced: dict[Any, tuple[ClosedJaxpr, list[bool]]] = {}

    def needs(self, op: Op, active: set[Value]) -> Sequence[Value]:
        """The operands whose values `pull` will ask for."""
        if op.is_view:
            return ()
        if _rule(op):
            return [value for value in op.ins[1:] if not value.inexact]
        return list(compress(op.ins, self._trace(op, active, tuple(out in active for out in op.outs))[1]))

    def pull(self, op: Op, env: Env, cotangents: Cotangents) -> None:
        reached = tuple(out in cotangents.totals for out in op.outs)
        if not any(reached):
            return
        given = [cotangents.pop(out) for out in compress(op.outs, reached)]
        if rule := _rule(op):
            rule(op, env, cotangents, *given)
            return
        program, used = self._trace(op, cotangents.active, reached)
        args = env.each(compress(op.ins, used)) + list(compress(given, used[len(op.ins) :]))
        for value, cotangent in zip((v for v in op.ins if v in cotangents.active), jaxpr_as_fun(program)(*args)):
            cotangents.add(value, cotangent)

    def _trace(self, op: Op, active: set[Value], reached: tuple[bool, ...]) -> tuple[ClosedJaxpr, list[bool]]:
        moving = [slot for slot, value in enumerate(op.ins) if value in active]

        def pullback(args: list[Any], given: list[Any]) -> Any:
            def function(*moved: Any) -> list[Any]:
                changes = dict(zip(moving, moved))
                return list(compress(op.apply(*(changes.get(slot, arg) for slot, arg in enumerate(args))), reached))

            return jax.vjp(function, *(args[slot] for slot in moving))[1](given)

        avals = [value.aval for value in op.ins]
        key = op.eqn.primitive, tuple(map(_hashable, op.eqn.params.values())), tuple(avals), tuple(moving), reached
        if key not in self._traced:
            program = jax.make_jaxpr(pullback)(avals, [out.aval for out in compress(op.outs, reached)])
            self._traced[key] = passes.prune(program, [True] * len(moving))
        return self._traced[key]


def _hashable(value: Any) -> Any:
    try:
        return hash(value), value
    except TypeError:
        return id(value)  # Its equation outlives the cache.


def _rule(op: Op) -> Any:
    if op.name == "slice" and any(stride != 1 for stride in op.eqn.params["strides"] or ()):
        return None
    if op.name == "scatter":
        # `_scatter` numbers the updates in their own dtype, which must count that far.
        too_many = _may_collide(op) and op.ins[2].size >= 2 ** jnp.finfo(op.ins[2].dtype).nmant
        combine = op.eqn.params["update_jaxpr"]
        if too_many or (combine is not None and combine.eqns):
            return None
    return _RULES.get(op.name)


def _may_collide(op: Op) -> bool:
    params, shape = op.eqn.params, op.ins[1].shape[:-1]
    rows = params["dimension_numbers"].scatter_indices_batching_dims
    return not params["unique_indices"] and math.prod(n for axis, n in enumerate(shape) if axis not in rows) > 1


def _slice(op: Op, env: Env, cotangents: Cotangents, given: Any) -> None:
    starts = list(map(np.int32, op.eqn.params["start_indices"])) if op.name == "slice" else env.each(op.ins[1:])
    total = cotangents.pop(op.ins[0])
    cotangents.add(op.ins[0], set_window(total, lax.add(window(total, starts, given.shape), given), starts))


def _update_slice(op: Op, env: Env, cotangents: Cotangents, given: Any) -> None:
    array, update, *index = op.ins
    starts = env.each(index)
    cotangents.add(update, window(given, starts, update.shape))
    cotangents.add(array, set_window(given, update.zeros(), starts))


def _gather(op: Op, env: Env, cotangents: Cotangents, given: Any) -> None:
    array, indices = op.ins
    dims, mode = op.eqn.params["dimension_numbers"], op.eqn.params["mode"]
    numbers = lax.ScatterDimensionNumbers(
        dims.offset_dims,
        dims.collapsed_slice_dims,
        dims.start_index_map,
        dims.operand_batching_dims,
        dims.start_indices_batching_dims,
    )
    cotangents.add(array, lax.scatter_add(cotangents.pop(array), env[indices], given, numbers, mode=mode))


def _scatter(op: Op, env: Env, cotangents: Cotangents, given: Any) -> None:
    array, indices, updates = op.ins
    mode = "clip" if op.eqn.params["mode"] == lax.GatherScatterMode.CLIP else "fill"

    def targets(operand: Any) -> jax.Array:
        return scatter_targets(operand, env[indices], updates.shape, op.eqn.params, mode)

    share = targets(given)
    if _may_collide(op):
        # Of several updates to one element only one lands. Write their numbers and read them back to see which.
        numbers = lax.reshape(lax.iota(updates.dtype, updates.size), updates.shape)
        [given] = op.apply(given, env[indices], numbers)
        share = lax.select(targets(given) == numbers, share, updates.zeros())
    cotangents.add(updates, share)
    cotangents.add(array, op.apply(given, env[indices], updates.zeros())[0])


# JAX's rule for scatter-add is in place already.
_RULES = {
    "slice": _slice,
    "dynamic_slice": _slice,
    "dynamic_update_slice": _update_slice,
    "gather": _gather,
    "scatter": _scatter,
}
