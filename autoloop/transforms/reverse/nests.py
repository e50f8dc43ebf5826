"""Turns a nest of loops with an unknown trip count inside into one loop over a state machine.

Checkpointing an inner loop on its own would save its arrays whole each time that it starts, which is quadratic for
a triangular solve or a sort. A single loop can be cut anywhere, so checkpoints can be as far apart as is cheap.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from jax import lax

from autoloop.ir import Block, Op, Value, operands
from autoloop.ir.slicing import strong
from autoloop.transforms.evaluator import Env, Evaluator, State
from autoloop.transforms.flow import Flow, has_active_while, is_active
from autoloop.transforms.normal_form import (
    Branch,
    Loop,
    is_view,
    zeros,
)


def is_nest(node: Op, active: set[Value]) -> bool:
    return isinstance(node, Loop) and has_active_while(node.body, active)


class Flattener(Evaluator):
    def __init__(self, flow: Flow, active: set[Value]) -> None:
        super().__init__()
        self.flow, self.active = flow, active

    def loop(self, loop: Loop, env: Env) -> None:
        if is_nest(loop, self.active):
            _Machine(self.flow, self.active, loop).run(env)
        else:
            super().loop(loop, env)


@dataclass(eq=False)
class _Stretch:
    """One step of the machine: run `nodes`, make `moves` all at once, and let `chooser` pick among `targets`."""

    number: int
    nodes: list[Op] = field(default_factory=list)
    moves: dict[Value, Value] = field(default_factory=dict)
    chooser: Loop | Branch | None = None
    targets: list[_Stretch] = field(default_factory=list)
    live_in: set[Value] = field(default_factory=set)

    @property
    def live_out(self) -> set[Value]:
        return set().union(*(target.live_in for target in self.targets))

    @property
    def defined(self) -> set[Value]:
        return {value for node in self.nodes for value in node.outputs}


class _Machine:
    def __init__(self, flow: Flow, active: set[Value], loop: Loop) -> None:
        self.flow, self.active, self.loop = flow, active, loop
        self.stretches: list[_Stretch] = []
        self.variables: set[Value] = set()
        # A view is made again where it is used: stored beside its array, it would be a copy.
        self.views: dict[Value, Value] = {}
        self.end = self._cut_loop(loop, self._new())
        self._find_live()
        self.register = self._allocate()

    def _new(self) -> _Stretch:
        self.stretches.append(_Stretch(len(self.stretches)))
        return self.stretches[-1]

    def _cut(self, block: Block, stretch: _Stretch) -> _Stretch:
        """Append the block to `stretch`, and return the stretch in which it ends."""
        for node in block.ops:
            holds_while = any(has_active_while(inner, self.active) for inner in node.blocks)
            if isinstance(node, Loop) and (holds_while or (node.steps is None and is_active(node, self.active))):
                stretch = self._cut_loop(node, stretch)
            elif isinstance(node, Branch) and holds_while:
                stretch = self._cut_branch(node, stretch)
            elif is_view(node) and node.name != "optimization_barrier":
                self.views[node.output] = node.inputs[0]
            else:
                stretch.nodes.append(node)
                self.variables.update(node.outputs)
        return stretch

    def _cut_loop(self, loop: Loop, before: _Stretch) -> _Stretch:
        first = self._new()
        last = self._cut(loop.body, first)
        after = self._new()
        for stretch, values in (before, loop.inits), (last, loop.body.results):
            stretch.moves, stretch.chooser, stretch.targets = dict(zip(loop.body.params, values)), loop, [after, first]
        self.variables.update(loop.body.params)
        self.views.update(zip(loop.outputs, loop.body.params))
        return after

    def _cut_branch(self, branch: Branch, before: _Stretch) -> _Stretch:
        before.chooser, before.targets = branch, [self._new() for _ in branch.blocks]
        lasts = [self._cut(block, first) for block, first in zip(branch.blocks, before.targets)]
        after = self._new()
        for block, last in zip(branch.blocks, lasts):
            last.moves, last.targets = dict(zip(branch.outputs, block.results)), [after]
        self.variables.update(branch.outputs)
        return after

    def _base(self, value: Value) -> Value:
        while value in self.views:
            value = self.views[value]
        return value

    def _find_live(self) -> None:
        self.end.live_in = set(self.loop.body.params)
        changed = True
        while changed:
            changed = False
            for stretch in reversed(self.stretches[:-1]):
                wanted = stretch.live_out | ({stretch.chooser.control} if stretch.chooser else set())
                used = {stretch.moves.get(value, value) for value in wanted}.union(
                    *(operands(n) for n in stretch.nodes)
                )
                live = (set(map(self._base, used)) & self.variables) - stretch.defined
                changed |= live != stretch.live_in
                stretch.live_in = live

    def _allocate(self) -> dict[Value, Value]:
        """Give an array and its updates in place one register, unless both are live at once."""
        together = [stretch.live_out for stretch in self.stretches]
        groups = {value: {value} for live in together for value in live}
        for stretch in self.stretches:
            for value in sorted(stretch.live_out):
                root = self._root(stretch.moves.get(value, value), stretch.defined)
                if root in groups and (root.size, root.dtype) == (value.size, value.dtype):
                    merged = groups[root] | groups[value]
                    if all(len(merged & live) < 2 for live in together):
                        groups.update(dict.fromkeys(merged, merged))
        return {value: min(group) for value, group in groups.items()}

    def _root(self, value: Value, defined: set[Value]) -> Value:
        while (root := self._base(self.flow.root(value, defined))) is not value:
            value = root
        return value

    def _make_views(self, values: Iterable[Value], env: Env) -> None:
        for view in sorted(self.views.keys() & values):
            env[view] = lax.reshape(env[self._base(view)], view.shape)

    def _step(self, stretch: _Stretch, outer: Env, registers: State) -> tuple[Any, State]:
        env = outer.new_child({v: lax.reshape(registers[self.register[v]], v.shape) for v in sorted(stretch.live_in)})
        for node in stretch.nodes:
            self._make_views(operands(node), env)
            Evaluator().node(node, env)

        def final(value: Value) -> Any:
            value = stretch.moves.get(value, value)
            self._make_views([value], env)
            return strong(env[value])

        stored = {self.register[v]: lax.reshape(final(v), self.register[v].shape) for v in sorted(stretch.live_out)}
        numbers = [np.int32(target.number) for target in stretch.targets]
        if stretch.chooser is None:
            return numbers[0], registers | stored
        choice = final(stretch.chooser.control)
        if isinstance(stretch.chooser, Loop):
            choice = stretch.chooser.continues(choice)
        return lax.select_n(choice, *numbers), registers | stored

    def run(self, env: Env) -> None:
        start, *middle, end = self.stretches
        steps = [partial(self._step, stretch, env) for stretch in middle]
        blank = {register: zeros(register) for register in sorted(set(self.register.values()))}
        _, registers = lax.while_loop(
            lambda state: state[0] != end.number,
            lambda state: lax.switch(state[0] - 1, steps, state[1]),
            self._step(start, env, blank),
        )
        for carry, out in zip(self.loop.body.params, self.loop.outputs):
            env[out] = lax.reshape(registers[self.register[carry]], out.shape)
