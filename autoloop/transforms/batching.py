"""`vmap` of a graph. Where rows disagree about a branch or a trip count, they run together under a mask.

Under a mask three things hold. A write leaves the masked rows' elements alone, so an array that is only updated in
place never has to be selected whole. A loop stops when no row is live. And every nonlinear operation gets ones in
the masked rows, through a select that also stops their cotangents, so that they put no NaN in a gradient.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.backends.host import is_host_call
from autoloop.ir import Block, Op, Value, walk
from autoloop.ir.slicing import scatter_targets, set_window, strong, where_rows, window
from autoloop.transforms.evaluator import Env, Evaluator, State
from autoloop.transforms.flow import Flow, reachable
from autoloop.transforms.normal_form import (
    READS,
    WRITES,
    Branch,
    Loop,
    apply,
    effects,
    is_inexact,
    is_view,
    kind,
    zeros,
)

_REARRANGING = frozenset({"reshape", "broadcast", "transpose", "rev", "pad", "concatenate", "select_n"})
_LINEAR = READS | _REARRANGING | {"convert", "optimization_barrier", "add", "sub", "neg", "reduce_sum"}
_PRODUCTS = frozenset({"dot", "conv_general_dilated"})
_SMALL_MATRIX = 16
_FEW_ITEMS = 8


class Batch:
    """A graph over `size` rows. The values in `varying` get a leading axis, and the others are shared."""

    def __init__(self, flow: Flow, mapped: Sequence[bool], size: int, axis_name: Hashable) -> None:
        self.flow, self.size, self.axis_name = flow, size, axis_name
        nodes = list(walk(flow.graph.ops))
        seeds = set(compress(flow.graph.params, mapped))
        seeds.update(out for node in nodes if self.is_collective(node) for out in node.outputs)
        self.varying: set[Value] = set()
        while not seeds <= self.varying:
            self.varying = flow.affected(seeds)
            for node in nodes:
                if isinstance(node, Loop | Branch) and node.control in self.varying:
                    seeds.update(self._written_under_mask(node))

    def suits_rows(self) -> bool:
        """Whether a CPU does better to run each row alone than the rows in vector lanes."""
        nodes = list(walk(self.flow.graph.ops))
        factors = (value for node in nodes if kind(node) in _PRODUCTS for value in node.inputs)
        if any(value not in self.varying and value.size > _SMALL_MATRIX and value.ndim > 1 for value in factors):
            return False
        loops = [node for node in nodes if isinstance(node, Loop)]
        return any(
            loop.control in self.varying or any(map(self._fills_no_lanes, walk(loop.body.ops))) for loop in loops
        )

    def _fills_no_lanes(self, op: Op) -> bool:
        """Whether the rows reach different places, go back to what they wrote, or each have arrays to work on."""
        if op.blocks or is_view(op) or self.varying.isdisjoint(op.outputs):
            return False
        if op.name not in READS | WRITES:
            return any(value.size > _FEW_ITEMS for value in op.outputs)
        is_state = op.name in READS and self.flow.base(op.inputs[0]) in self._written
        return is_state or any(value in self.varying and not is_inexact(value) for value in op.inputs[1:])

    @cached_property
    def _written(self) -> set[Value]:
        writes = (op.output for op in walk(self.flow.graph.ops) if op.name in WRITES)
        return reachable(writes, lambda value: (each for each in self.flow.users[value] if each.size == value.size))

    def is_collective(self, op: Op) -> bool:
        return any(getattr(effect, "name", None) == self.axis_name for effect in effects(op))

    def _written_under_mask(self, node: Loop | Branch) -> list[Value]:
        inner = (child for block in node.blocks for child in walk(block.ops))
        written = [child.output for child in inner if child.name in WRITES]
        return written + list(self.updated(node).values()) if isinstance(node, Branch) else written

    def updated(self, branch: Branch) -> dict[Value, Value]:
        """The results that every arm gets by updating one array in place, each with that array."""
        outs = {self.flow.previous(out): out for out in branch.outputs}
        return {out: root for root, out in outs.items() if root and root.data is None and root.shape == out.shape}

    def call(self, *args: Any) -> list[Any]:
        rows = _Rows(self)
        env = rows.call(self.flow.graph, args)
        return [rows.get(env, result) for result in self.flow.graph.results]


class _Rows(Evaluator):
    """Evaluates under one mask. `live` is None if every row is, and `some` is None if at least one must be."""

    def __init__(self, batch: Batch, live: Any = None, some: Any = None) -> None:
        super().__init__()
        self.batch, self.varying, self.live, self.some = batch, batch.varying, live, some
        self.guarded: set[Value] = set()  # values whose cotangents meet a select before they leave the mask

    def spread(self, array: Any, value: Value) -> Any:
        return array if np.ndim(array) > len(value.shape) else lax.broadcast(array, (self.batch.size,))

    def rows(self, env: Env, value: Value) -> Any:
        return self.spread(env[value], value)

    def get(self, env: Env, value: Value, like: Value | None = None) -> Any:
        return self.rows(env, value) if (like or value) in self.varying else env[value]

    def narrowed(self, mask: Any) -> Any:
        return mask if self.live is None else mask & self.live

    def map(self, function: Callable[..., Any], values: Sequence[Value], args: Sequence[Any]) -> Any:
        axes = tuple(0 if np.ndim(arg) > len(value.shape) else None for value, arg in zip(values, args))
        return jax.vmap(function, axes, axis_size=self.batch.size, axis_name=self.batch.axis_name)(*args)

    def op(self, op: Op, env: Env) -> None:
        if is_host_call(op):
            when, *values = (self.rows(env, value) for value in op.inputs)
            apply(op, when if self.live is None else where_rows(self.live, when, jnp.zeros_like(when)), *values)
            return
        args = [self.get(env, value) for value in op.inputs]
        varies = not self.varying.isdisjoint([*op.inputs, *op.outputs])
        if op.name in WRITES and varies:
            outs = self.write(op, *args)
        elif self.live is None or not any(is_inexact(out) for out in op.outputs):
            outs = self.apply(op, args, varies)
        elif op.name in _LINEAR:
            outs = self.apply(op, args, varies)
            if all(self.is_safe(value, varies) for value in op.inputs):
                self.guarded.update(op.outputs)
        elif kind(op) in _PRODUCTS and varies:
            # Guarding shared weights would copy them for each row. Finite rows in, and a guard after, do as well.
            args = [
                self.guard(arg, value, True) if value in self.varying else arg for value, arg in zip(op.inputs, args)
            ]
            outs = self.apply(op, args, varies)
        else:
            args = [arg if self.is_safe(v, varies) else self.guard(arg, v, varies) for v, arg in zip(op.inputs, args)]
            outs = self.apply(op, args, varies)
            self.guarded.update(op.outputs)
        env.update(zip(op.outputs, outs))

    def is_safe(self, value: Value, varies: bool) -> bool:
        if not is_inexact(value) or value.data is not None:
            return True
        return value in self.guarded and (value in self.varying) == varies

    def guard(self, array: Any, value: Value, varies: bool) -> Any:
        mask, array = (self.live, self.spread(array, value)) if varies else (self.some, array)
        return array if mask is None else where_rows(mask, array, lax.full_like(array, 1))

    def apply(self, op: Op, args: list[Any], varies: bool) -> list[Any]:
        if not varies:
            return apply(op, *args)
        if op.name == "read" and op.starts and self.varying.isdisjoint(op.starts):
            return [window(self.spread(args[0], op.array), _from_first_row(args[1:]), self.shape(op.output))]
        return self.map(partial(apply, op), op.inputs, args)

    def shape(self, value: Value) -> tuple[int, ...]:
        return (self.batch.size, *value.shape)

    def write(self, op: Op, array: Any, *rest: Any) -> list[Any]:
        args = [self.spread(array, op.array), *rest]
        slot = 1 if op.name == "write" else 2
        update = op.update
        args[slot] = self.spread(args[slot], update)
        # With the same index in every row it stays a slice, where JAX would make it a scatter.
        aligned = slot == 1 and op.starts and self.varying.isdisjoint(op.starts)
        if self.live is not None:
            if aligned:
                old = window(args[0], _from_first_row(args[2:]), self.shape(update))
            else:
                old = self.map(partial(_neutral_update, op), op.inputs, args)
            args[slot] = where_rows(self.live, args[slot], old)
        return (
            [set_window(args[0], args[1], _from_first_row(args[2:]))]
            if aligned
            else self.map(partial(apply, op), op.inputs, args)
        )

    def enter(self, loop: Loop, env: Env) -> State:
        return {carry: strong(self.get(env, init, carry)) for carry, init in zip(loop.body.params, loop.inits)}

    def step(self, loop: Loop, env: Env, state: State) -> State:
        inner = env.new_child(dict(state))
        self.block(loop.body, inner)
        return {carry: self.get(inner, result, carry) for carry, result in loop.successor.items()}

    def loop(self, loop: Loop, env: Env) -> None:
        if loop.control in self.varying:
            self.ragged_loop(loop, env)
        elif loop.steps is None and self.some is not None:
            step = partial(_Rows(self.batch, self.live).step, loop, env)
            self.leave(loop, env, lax.while_loop(lambda s: s[loop.control] & self.some, step, self.enter(loop, env)))
        else:
            super().loop(loop, env)

    def ragged_loop(self, loop: Loop, env: Env) -> None:
        """A counter stays shared by the rows still in the loop. Each row keeps the value at which it left."""
        in_place = {carry for carry, out in zip(loop.body.params, loop.outputs) if self.batch.flow.previous(out)}

        def step(carried: tuple[Any, State, State]) -> tuple[Any, State, State]:
            live, state, final = carried
            new = _Rows(self.batch, live).step(loop, env, state)
            final = {carry: where_rows(live, self.spread(new[carry], carry), old) for carry, old in final.items()}
            for carry in sorted(self.varying.intersection(loop.body.params) - in_place):
                new[carry] = where_rows(live, new[carry], state[carry])
            return live & new[loop.control], new, final

        state = self.enter(loop, env)
        final = {c: self.spread(array, c) for c, array in state.items() if c not in self.varying and c not in in_place}
        start = self.narrowed(state[loop.control]), state, final
        _, state, final = lax.while_loop(lambda carried: jnp.any(carried[0]), step, start)
        self.leave(loop, env, state | final)

    def arm(self, branch: Branch, block: Block, env: Env) -> list[Any]:
        inner = env.new_child()
        self.block(block, inner)
        return [self.get(inner, result, out) for out, result in zip(branch.outputs, block.results)]

    def branch(self, branch: Branch, env: Env) -> None:
        if branch.control in self.varying:
            self.ragged_branch(branch, env)
        else:
            arms = [partial(self.arm, branch, block, env) for block in branch.blocks]
            env.update(zip(branch.outputs, lax.switch(env[branch.control], arms)))

    def ragged_branch(self, branch: Branch, env: Env) -> None:
        """Run the arms in turn, each on the arrays that the one before it updated."""
        updated = self.batch.updated(branch)
        # An outer mask relies on rows that take no arm keeping whatever all the arms update in place.
        roots = {out: self.batch.flow.previous(out) for out in branch.outputs}
        merged = {
            out: lax.reshape(self.rows(env, root), self.shape(out)) if root else jnp.zeros(self.shape(out), out.dtype)
            for out, root in roots.items()
        }

        def run(block: Block, live: Any, some: Any, merged: State) -> State:
            inner = env.new_child({root: merged[out] for out, root in updated.items()})
            results = zip(branch.outputs, _Rows(self.batch, live, some).arm(branch, block, inner))
            return {out: new if out in updated else where_rows(live, new, merged[out]) for out, new in results}

        for number, block in enumerate(branch.blocks):
            live = self.narrowed(self.rows(env, branch.control) == number)
            if any(map(_is_heavy, walk(block.ops))):
                merged = lax.cond(jnp.any(live), partial(run, block, live, None), lambda merged: merged, merged)
            else:
                merged = run(block, live, jnp.any(live), merged)
        env.update(merged)


def _from_first_row(starts: Sequence[Any]) -> list[Any]:
    return [np.zeros((), jax.typeof(starts[0]).dtype), *starts]


def _neutral_update(op: Op, array: Any, *rest: Any) -> jax.Array:
    """The update with which the write `op` changes nothing."""
    if op.name == "write":
        return window(array, rest[1:], op.update.shape)
    if op.name == "scatter":
        return scatter_targets(array, rest[0], op.update.shape, op.attrs, "clip")
    return zeros(op.update)


def _is_heavy(node: Op) -> bool:
    """Whether it pays to skip this node when no row needs it."""
    if node.blocks:
        return isinstance(node, Loop)
    return node.name not in WRITES and not is_view(node) and any(out.size > 256 for out in node.outputs)
