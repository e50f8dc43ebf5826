"""Runs a graph with `lax`. Each transformation overrides the part that it changes."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Container, Iterable, Sequence
from functools import partial
from typing import Any

from jax import lax

from autoloop.ir import Block, Op, Value
from autoloop.ir.slicing import strong
from autoloop.ir.writer import constant
from autoloop.transforms.normal_form import (
    Branch,
    Loop,
    apply,
    zeros,
)

State = dict[Value, Any]


class Residual(Value):
    """An array handed from the forward pass to the backward pass. It stays zero in a branch not taken."""


class Env(ChainMap[Value, Any]):
    """The arrays in scope. A block's scope ends with its trace."""

    def __missing__(self, value: Value) -> Any:
        if isinstance(value, Residual):
            return zeros(value)
        if value.data is None:
            raise KeyError(value)
        return constant(value)

    @classmethod
    def of(cls, values: Sequence[Value], arrays: Sequence[Any]) -> Env:
        """An array that nothing reads may be None."""
        return cls({value: strong(array) for value, array in zip(values, arrays, strict=True) if array is not None})

    def each(self, values: Iterable[Value]) -> list[Any]:
        return [self[value] for value in values]

    def state(self, values: Iterable[Value]) -> State:
        return {value: self[value] for value in sorted(values)}


class Evaluator:
    def __init__(self, keep: Container[Value | Op] | None = None) -> None:
        self.keep = keep

    def keeps(self, item: Value | Op) -> bool:
        return self.keep is None or item in self.keep

    def call(self, graph: Block, args: Sequence[Any]) -> Env:
        env = Env.of(graph.params, args)
        self.block(graph, env)
        return env

    def block(self, block: Block, env: Env) -> None:
        for node in filter(self.keeps, block.ops):
            self.node(node, env)

    def node(self, node: Op, env: Env) -> None:
        if isinstance(node, Loop):
            self.loop(node, env)
        elif isinstance(node, Branch):
            self.branch(node, env)
        else:
            self.op(node, env)

    def threaded(self, node: Loop | Branch) -> Sequence[Value]:
        """Further variables that the node's blocks assign."""
        return ()

    def op(self, op: Op, env: Env) -> None:
        env.update(zip(op.outputs, apply(op, *env.each(op.inputs))))

    def enter(self, loop: Loop, env: Env) -> State:
        state = {carry: strong(env[init]) for carry, init in zip(loop.body.params, loop.inits) if self.keeps(carry)}
        return state | env.state(self.threaded(loop))

    def step(self, loop: Loop, env: Env, state: State) -> State:
        inner = env.new_child(dict(state))
        self.block(loop.body, inner)
        return {value: inner[loop.successor.get(value, value)] for value in state}

    def leave(self, loop: Loop, env: Env, state: State) -> None:
        outs = dict(zip(loop.body.params, loop.outputs))
        env.update((outs.get(value, value), array) for value, array in state.items())

    def loop(self, loop: Loop, env: Env) -> None:
        step, state = partial(self.step, loop, env), self.enter(loop, env)
        if loop.steps is None:
            state = lax.while_loop(lambda state: state[loop.control], step, state)
        else:
            state, _ = lax.scan(
                lambda state, _: (step(state), None), state, length=loop.steps, unroll=loop.attrs["unroll"]
            )
        self.leave(loop, env, state)

    def branch(self, branch: Branch, env: Env) -> None:
        def arm(block: Block) -> State:
            inner = env.new_child()
            self.block(block, inner)
            results = {out: inner[result] for out, result in zip(branch.outputs, block.results) if self.keeps(out)}
            return results | inner.state(self.threaded(branch))

        env.update(lax.switch(env[branch.control], [partial(arm, block) for block in branch.blocks]))
