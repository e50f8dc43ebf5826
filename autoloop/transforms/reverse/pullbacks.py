"""Sends a cotangent back through one operation. Reads and writes touch only the elements that they name."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from autoloop import passes
from autoloop.ir import Op, Value
from autoloop.ir.reader import aval
from autoloop.ir.slicing import scatter_targets, set_window, window
from autoloop.transforms.evaluator import Env, State
from autoloop.transforms.flow import Flow
from autoloop.transforms.normal_form import (
    apply,
    is_inexact,
    is_view,
    zeros,
)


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
        return lax.reshape(self.totals.pop(base), value.shape) if base in self.totals else zeros(value)


class Pullbacks:
    """Holds JAX's own rule for each operation, traced once for each signature."""

    def __init__(self) -> None:
        self._traced: dict[Any, tuple[ClosedJaxpr, list[bool]]] = {}

    def needs(self, op: Op, active: set[Value]) -> Sequence[Value]:
        """The operands whose values `pull` will ask for."""
        if is_view(op):
            return ()
        if _rule(op):
            return [value for value in op.inputs[1:] if not is_inexact(value)]
        return list(compress(op.inputs, self._trace(op, active, tuple(out in active for out in op.outputs))[1]))

    def pull(self, op: Op, env: Env, cotangents: Cotangents) -> None:
        reached = tuple(out in cotangents.totals for out in op.outputs)
        if not any(reached):
            return
        given = [cotangents.pop(out) for out in compress(op.outputs, reached)]
        if rule := _rule(op):
            rule(op, env, cotangents, *given)
            return
        program, used = self._trace(op, cotangents.active, reached)
        args = env.each(compress(op.inputs, used)) + list(compress(given, used[len(op.inputs) :]))
        for value, cotangent in zip((v for v in op.inputs if v in cotangents.active), jaxpr_as_fun(program)(*args)):
            cotangents.add(value, cotangent)

    def _trace(self, op: Op, active: set[Value], reached: tuple[bool, ...]) -> tuple[ClosedJaxpr, list[bool]]:
        moving = [slot for slot, value in enumerate(op.inputs) if value in active]

        def pullback(args: list[Any], given: list[Any]) -> Any:
            def function(*moved: Any) -> list[Any]:
                changes = dict(zip(moving, moved))
                return list(compress(apply(op, *(changes.get(slot, arg) for slot, arg in enumerate(args))), reached))

            return jax.vjp(function, *(args[slot] for slot in moving))[1](given)

        avals = [aval(value) for value in op.inputs]
        eqn = op.attrs.get("equation")
        what = (eqn.primitive, *eqn.params.values()) if eqn else (op.name, *op.attrs.values())
        key = tuple(map(_hashable, what)), (*avals, *map(aval, op.outputs)), tuple(moving), reached
        if key not in self._traced:
            program = jax.make_jaxpr(pullback)(avals, [aval(out) for out in compress(op.outputs, reached)])
            self._traced[key] = passes.prune(program, [True] * len(moving))
        return self._traced[key]


def _hashable(value: object) -> Any:
    try:
        return hash(value), value
    except TypeError:
        return id(value)  # Its equation outlives the cache.


def _rule(op: Op) -> Any:
    if op.name == "scatter":
        # `_scatter` numbers the updates in their own dtype, which must count that far.
        too_many = _may_collide(op) and op.update.size >= 2 ** jnp.finfo(op.update.dtype).nmant
        combine = op.attrs["update_jaxpr"]
        if too_many or (combine is not None and combine.eqns):
            return None
    return _RULES.get(op.name)


def _may_collide(op: Op) -> bool:
    params, shape = op.attrs, op.indices.shape[:-1]
    rows = params["dimension_numbers"].scatter_indices_batching_dims
    return not params["unique_indices"] and math.prod(n for axis, n in enumerate(shape) if axis not in rows) > 1


def _read(op: Op, env: Env, cotangents: Cotangents, given: Any) -> None:
    starts = env.each(op.starts)
    total = cotangents.pop(op.array)
    cotangents.add(op.array, set_window(total, lax.add(window(total, starts, given.shape), given), starts))


def _write(op: Op, env: Env, cotangents: Cotangents, given: Any) -> None:
    array, update, *index = op.inputs
    starts = env.each(index)
    cotangents.add(update, window(given, starts, update.shape))
    cotangents.add(array, set_window(given, zeros(update), starts))


def _gather(op: Op, env: Env, cotangents: Cotangents, given: Any) -> None:
    array, indices = op.inputs
    dims, mode = op.attrs["dimension_numbers"], op.attrs["mode"]
    numbers = lax.ScatterDimensionNumbers(
        dims.offset_dims,
        dims.collapsed_slice_dims,
        dims.start_index_map,
        dims.operand_batching_dims,
        dims.start_indices_batching_dims,
    )
    cotangents.add(array, lax.scatter_add(cotangents.pop(array), env[indices], given, numbers, mode=mode))


def _scatter(op: Op, env: Env, cotangents: Cotangents, given: Any) -> None:
    array, indices, updates = op.inputs
    mode = "clip" if op.attrs["mode"] == lax.GatherScatterMode.CLIP else "fill"

    def targets(operand: Any) -> jax.Array:
        return scatter_targets(operand, env[indices], updates.shape, op.attrs, mode)

    share = targets(given)
    if _may_collide(op):
        # Of several updates to one element only one lands. Write their numbers and read them back to see which.
        numbers = lax.reshape(lax.iota(updates.dtype, updates.size), updates.shape)
        [given] = apply(op, given, env[indices], numbers)
        share = lax.select(targets(given) == numbers, share, zeros(updates))
    cotangents.add(updates, share)
    cotangents.add(array, apply(op, given, env[indices], zeros(updates))[0])


# JAX's rule for scatter-add is in place already.
_RULES = {
    "read": _read,
    "write": _write,
    "gather": _gather,
    "scatter": _scatter,
}
