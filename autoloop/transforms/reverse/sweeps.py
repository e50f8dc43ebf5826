"""Reverse mode: a forward pass that fills a tape, and a backward pass that updates cotangents in place."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.ir import Block, Value, walk
from autoloop.ir.reader import aval
from autoloop.ir.slicing import put, strong, take
from autoloop.transforms.evaluator import Env, Evaluator, Residual, State
from autoloop.transforms.flow import Flow, is_active
from autoloop.transforms.normal_form import (
    Branch,
    Loop,
    computed,
    read,
)
from autoloop.transforms.reverse import checkpoints
from autoloop.transforms.reverse.checkpoints import Checkpoints
from autoloop.transforms.reverse.nests import Flattener, is_nest
from autoloop.transforms.reverse.pullbacks import Cotangents
from autoloop.transforms.reverse.tape import Plan, Track

_ZERO = np.int32(0)


class Reverse:
    """The two passes of a graph, for derivatives with respect to the inputs marked in `moving`."""

    def __init__(self, graph: Block, moving: Sequence[bool]) -> None:
        while True:
            flow = Flow(graph)
            self.perturbed = flow.perturbed(moving)
            active = flow.active(self.perturbed, graph.results)
            if not any(is_nest(node, active) for node in walk(graph.ops)):
                break
            graph = _flatten(flow, active)
        self.graph, self.moving = graph, moving
        self.plan = Plan(flow, active)
        self.residuals: list[Residual] = self.plan.residuals(graph)

    def forward(self, *args: Any) -> list[Any]:
        """Arguments to results and residuals."""
        return _Recorder(self.plan).call(self.graph, args).each([*self.graph.results, *self.residuals])

    def backward(self, given: Sequence[bool], *args: Any) -> list[Any]:
        """Arguments, residuals and the cotangents of the `given` results to the cotangents of the moving inputs."""
        known = [*self.graph.params, *self.residuals]
        results = list(compress(self.graph.results, given))
        active = self.plan.flow.active(self.perturbed, results)
        cotangents = Cotangents(self.plan.flow, active, {})
        for result, cotangent in zip(results, args[len(known) :], strict=True):
            cotangents.add(result, strong(cotangent))
        Backward(self.plan, active).block(self.graph, Env.of(known, args[: len(known)]), cotangents)
        return [cotangents.pop(value) for value in compress(self.graph.params, self.moving)]


def _flatten(flow: Flow, active: set[Value]) -> Block:
    def flat(*args: Any) -> list[Any]:
        return Flattener(flow, active).call(flow.graph, args).each(flow.graph.results)

    return read(jax.make_jaxpr(flat)(*(aval(value) for value in flow.graph.params)))


def _count_to(limit: Any, step: Callable[[Any, Any], Any], state: Any) -> Any:
    return lax.while_loop(lambda s: s[0] < limit, lambda s: (s[0] + 1, step(*s)), (_ZERO, state))[1]


class _Recorder(Evaluator):
    def __init__(self, plan: Plan, keep: set[Any] | None = None) -> None:
        super().__init__(keep)
        self.plan = plan

    def threaded(self, node: Loop | Branch) -> Sequence[Value]:
        return self.plan.within(node)

    def block(self, block: Block, env: Env) -> None:
        # Save each value as soon as it exists, while the array that it was read from is still intact.
        tracks = {track.value: track for track in self.plan.tracks[block]}
        for value in sorted(tracks.keys() - computed(block)):
            self.save(tracks[value], env)
        for node in filter(self.keeps, block.ops):
            self.node(node, env)
            for value in filter(tracks.__contains__, node.outputs):
                self.save(tracks[value], env)

    def save(self, track: Track, env: Env) -> None:
        value = strong(env[track.value])
        env[track] = put(env[track], value, *env.each(self.plan.index(track))) if track.loops else value

    def record(self, loop: Loop, env: Env, step: Any, state: State) -> State:
        return self.step(loop, env.new_child({self.plan.segments[loop].step: step}), state)

    def loop(self, loop: Loop, env: Env) -> None:
        if loop not in self.plan.segments:
            return super().loop(loop, env)
        cut = self.plan.segments[loop]

        def segment(outer: tuple[Any, ...]) -> tuple[Any, ...]:
            count, _, state, kept = outer
            kept = kept.store(count, {value: state[value] for value in cut.states})
            steps, state = lax.while_loop(
                lambda inner: (inner[0] < cut.steps) & loop.continues(inner[1][loop.control]),
                lambda inner: (inner[0] + 1, self.record(loop, env, *inner)),
                (_ZERO, state),
            )
            return count + 1, steps, state, kept

        state = {carry: strong(env[init]) for carry, init in zip(loop.body.params, loop.inits)}
        state |= env.state(self.plan.residuals(loop.body))
        kept = checkpoints.empty(cut.slots, {value: env[rows] for value, rows in cut.states.items()})
        env[cut.count], env[cut.last_steps], state, kept = lax.while_loop(
            lambda outer: loop.continues(outer[2][loop.control]), segment, (_ZERO, _ZERO, state, kept)
        )
        env[cut.positions], env[cut.levels] = kept.positions, kept.levels
        env.update((rows, kept.states[value]) for value, rows in cut.states.items())
        self.leave(loop, env, state)


class Backward:
    def __init__(self, plan: Plan, active: set[Value]) -> None:
        self.plan, self.flow, self.active = plan, plan.flow, active

    def restore(self, block: Block, env: Env, cotangents: Cotangents) -> None:
        for track in self.plan.tracks[block]:
            env[track.value] = take(env[track], *env.each(self.plan.index(track)))

    def block(self, block: Block, env: Env, cotangents: Cotangents) -> None:
        self.restore(block, env, cotangents)
        for op in self.plan.recomputed[block]:
            Evaluator().op(op, env)
        for node in reversed(block.ops):
            if not is_active(node, self.active):
                continue
            if isinstance(node, Loop):
                self.loop(node, env, cotangents)
            elif isinstance(node, Branch):
                self.branch(node, env, cotangents)
            else:
                self.plan.pullbacks.pull(node, env, cotangents)

    def accumulators(self, node: Loop | Branch) -> list[Value]:
        return sorted({self.flow.base(value) for value in node.captured & self.active})

    def branch(self, branch: Branch, env: Env, cotangents: Cotangents) -> None:
        given = [cotangents.totals.pop(out, None) for out in branch.outputs]
        shared = self.accumulators(branch)

        def arm(block: Block) -> State:
            inner = Cotangents(self.flow, self.active, cotangents.totals)
            for result, cotangent in zip(block.results, given):
                inner.add(result, cotangent)
            self.block(block, env.new_child(), inner)
            return {value: inner.pop(value) for value in shared}

        cotangents.totals.update(lax.switch(env[branch.control], [partial(arm, block) for block in branch.blocks]))

    def loop(self, loop: Loop, env: Env, cotangents: Cotangents) -> None:
        state = {c: strong(cotangents.pop(out)) for c, out in zip(loop.body.params, loop.outputs) if c in self.active}
        state |= {value: strong(cotangents.pop(value)) for value in self.accumulators(loop)}
        origins = dict(zip(loop.body.params, loop.inits))
        for value, cotangent in self.steps(loop, env, state).items():
            cotangents.add(origins.get(value, value), cotangent)

    def steps(self, loop: Loop, env: Env, state: State) -> State:
        if loop in self.plan.segments:
            return self.segments(loop, env, state)
        assert loop.steps is not None, "nests are flattened, so every `while` is outermost"

        def step(carry: tuple[Any, State], _: None) -> tuple[tuple[Any, State], None]:
            return (carry[0] - 1, self.step(loop, env.new_child({loop.control: carry[0]}), carry[1])), None

        start = np.int32(loop.steps - 1), state
        return lax.scan(step, start, length=loop.steps, unroll=loop.attrs["unroll"])[0][1]

    def step(self, loop: Loop, env: Env, state: State) -> State:
        inner = Cotangents(self.flow, self.active, {v: total for v, total in state.items() if v not in loop.successor})
        for carry, result in loop.successor.items():
            inner.add(result, state.get(carry))
        self.block(loop.body, env.new_child(), inner)
        return {value: inner.pop(value) for value in state}

    def segments(self, loop: Loop, env: Env, state: State) -> State:
        """Undo the segment on the tape, record the one before it from a checkpoint, and so on to the first."""
        cut = self.plan.segments[loop]
        full = np.int32(cut.steps)

        def advance(position: Any, replayed: State, kept: Checkpoints) -> tuple[Any, State, Checkpoints]:
            replayed = _count_to(full, lambda _, values: Evaluator(cut.replay).step(loop, env, values), replayed)
            return position + 1, replayed, kept.store(position + 1, replayed)

        def undo(number: Any, steps: Any, tape: State, kept: Checkpoints, state: State) -> tuple[Any, ...]:
            def step(done: Any, state: State) -> State:
                row = steps - 1 - done
                counter = {} if loop.steps is None else {loop.control: number * full + row}
                return self.step(loop, env.new_child({**tape, **counter, cut.step: row}), state)

            state = _count_to(steps, step, state)
            before = number - 1
            kept, position, replayed = kept.rewind(before)
            _, replayed, kept = lax.while_loop(
                lambda s: s[0] < before, lambda s: advance(*s), (position, replayed, kept)
            )
            length = jnp.where(before < 0, _ZERO, full)
            recorded = _count_to(length, partial(_Recorder(self.plan, cut.replay).record, loop, env), replayed | tape)
            return before, length, {track: recorded[track] for track in tape}, kept, state

        kept = Checkpoints(env[cut.positions], env[cut.levels], {v: env[rows] for v, rows in cut.states.items()})
        start = env[cut.count] - 1, env[cut.last_steps], env.state(self.plan.residuals(loop.body)), kept, state
        return lax.while_loop(lambda s: s[0] >= 0, lambda s: undo(*s), start)[-1]
