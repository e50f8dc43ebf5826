"""Reverse mode in one native kernel, whose tape grows as it is needed. A loop then needs no bound and no replay.

A block pushes what it saves when it ends, and the backward pass pops that when it starts on the block.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.ir import Block, Op, Value, cropping, walk
from autoloop.ir.cropping import OPEN
from autoloop.ir.ranges import stride
from autoloop.ir.slicing import set_window, strong, window
from autoloop.transforms.evaluator import Env, Evaluator, State
from autoloop.transforms.flow import Flow, is_active
from autoloop.transforms.normal_form import Branch, Loop, zeros
from autoloop.transforms.reverse.pullbacks import Cotangents
from autoloop.transforms.reverse.sweeps import Backward
from autoloop.transforms.reverse.tape import Plan, budget

_WORD = np.dtype(np.int64)
_ZERO, _ONE = _WORD.type(0), _WORD.type(1)
_DEFAULT_BUDGET = 1 << 30


def pull_back(flow: Flow, moving: Sequence[bool], given: Sequence[bool], *args: Any) -> tuple[list[Any], list[Any]]:
    """Arguments and the cotangents of the `given` results to the cotangents of the moving inputs, and the results."""
    graph = flow.graph
    results = list(compress(graph.results, given))
    plan = _Plan(flow, flow.active(flow.perturbed(moving), results))
    env = Env.of(graph.params, args[: len(graph.params)])
    for stack, top in plan.stacks.values():
        env[stack], env[top] = cropping.window(zeros(stack), {0: (_ZERO, _ONE, _ZERO)}, stack.shape), _ZERO
    _Recorder(plan).block(graph, env)
    outcome = env.each(graph.results)

    tops = [top for _, top in plan.stacks.values()]
    cotangents = Cotangents(flow, plan.active.union(tops), env.state(tops))
    for result, cotangent in zip(results, args[len(graph.params) :], strict=True):
        cotangents.add(result, strong(cotangent))
    _Backward(plan, cotangents.active).block(graph, env, cotangents)
    return [cotangents.pop(value) for value in compress(graph.params, moving)], outcome


class _Plan(Plan):
    def __init__(self, flow: Flow, active: set[Value]) -> None:
        whiles = [op for op in walk(flow.graph.ops) if isinstance(op, Loop) and op.steps is None]
        self.counts = {loop: Value((), _WORD) for loop in whiles if is_active(loop, active)}
        self.counters: dict[Loop, set[Value]] = defaultdict(set)
        """The carries that the backward pass reads, and works out from the number of the step."""
        super().__init__(flow, active)
        self.tracks[flow.graph] = []  # Those are still at hand.
        dtypes = dict.fromkeys(track.dtype for tracks in self.tracks.values() for track in tracks if track.value.size)
        self.stacks = {dtype: (Value((OPEN,), dtype), Value((), _WORD)) for dtype in dtypes}

    def strides(self, loop: Loop) -> dict[Value, Value]:
        steps = {carry: stride(loop, position) for position, carry in enumerate(loop.body.params)}
        return {carry: step for carry, step in steps.items() if step and step.constant is not None}

    def frame(self, block: Block) -> dict[np.dtype, list[Value]]:
        frame = defaultdict(list)
        for value in sorted({track.value for track in self.tracks[block] if track.value.size}):
            frame[value.dtype].append(value)
        return frame

    def stacks_within(self, node: Op) -> list[tuple[Value, Value]]:
        dtypes = {track.dtype for track in self.within(node)}
        return [pair for dtype, pair in self.stacks.items() if dtype in dtypes]

    def _counters(self, loop: Loop) -> Sequence[Value]:
        return list(self.strides(loop))

    def _plan(self, block: Block, loops: tuple[Loop, ...]) -> set[Value]:
        wanted = super()._plan(block, loops)
        self._save({self.counts[node] for node in block.ops if node in self.counts}, block, loops)
        if loops and block is loops[-1].body:
            loop = loops[-1]
            self.counters[loop] = wanted.intersection(self.strides(loop))
            wanted |= {init for carry, init in zip(block.params, loop.inits) if carry in self.counters[loop]}
        return wanted

    def _cut(self, loop: Loop) -> set[Value]:
        return set()


class _Recorder(Evaluator):
    def __init__(self, plan: _Plan) -> None:
        super().__init__()
        self.plan = plan

    def threaded(self, node: Loop | Branch) -> Sequence[Value]:
        count = [self.plan.counts[node]] if isinstance(node, Loop) and node in self.plan.counts else []
        return [*count, *(value for pair in self.plan.stacks_within(node) for value in pair)]

    def enter(self, loop: Loop, env: Env) -> State:
        if loop in self.plan.counts:
            env[self.plan.counts[loop]] = _ZERO
        return super().enter(loop, env)

    def step(self, loop: Loop, env: Env, state: State) -> State:
        state = super().step(loop, env, state)
        if count := self.plan.counts.get(loop):
            state[count] += _ONE
        return state

    def block(self, block: Block, env: Env) -> None:
        super().block(block, env)
        most_bytes = budget(_DEFAULT_BUDGET) // max(len(self.plan.stacks), 1)
        for dtype, values in self.plan.frame(block).items():
            stack, top = self.plan.stacks[dtype]
            end = env[top] + _WORD.type(sum(value.size for value in values))
            env[stack] = cropping.extend(env[stack], end, OPEN, most_bytes)
            for value, start in zip(values, _starts(values, env[top])):
                env[stack] = set_window(env[stack], jnp.ravel(strong(env[value])), [start])
            env[top] = end


class _Backward(Backward):
    """The top of each stack goes round the loops among the cotangents."""

    plan: _Plan

    def accumulators(self, node: Loop | Branch) -> list[Value]:
        return [*super().accumulators(node), *(top for _, top in self.plan.stacks_within(node))]

    def restore(self, block: Block, env: Env, cotangents: Cotangents) -> None:
        env.update((track.value, zeros(track.value)) for track in self.plan.tracks[block] if not track.value.size)
        for dtype, values in self.plan.frame(block).items():
            stack, top = self.plan.stacks[dtype]
            cotangents.totals[top] -= _WORD.type(sum(value.size for value in values))
            for value, start in zip(values, _starts(values, cotangents.totals[top])):
                env[value] = lax.reshape(window(env[stack], [start], (value.size,)), value.shape)

    def steps(self, loop: Loop, env: Env, state: State) -> State:
        count = _WORD.type(loop.steps) if loop.steps is not None else env[self.plan.counts[loop]]
        strides, inits = self.plan.strides(loop), dict(zip(loop.body.params, loop.inits))

        def step(carried: tuple[Any, State]) -> tuple[Any, State]:
            done, state = carried
            number = count - _ONE - done
            counters = {
                carry: env[inits[carry]] + number.astype(carry.dtype) * strides[carry].constant
                for carry in sorted(self.plan.counters[loop])
            }
            return done + _ONE, self.step(loop, env.new_child(counters), state)

        return lax.while_loop(lambda carried: carried[0] < count, step, (_ZERO, state))[1]


def _starts(values: Sequence[Value], first: Any) -> list[Any]:
    return [first + offset for offset in np.cumsum([0, *(value.size for value in values)], dtype=_WORD)[:-1]]
