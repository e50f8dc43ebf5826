"""Hands a program to XLA, through the optimisation passes."""

from typing import Any

from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jax.interpreters import partial_eval

from autoloop import passes
from autoloop.primitives import host
from autoloop.primitives.derived import has_effects
from autoloop.primitives.evaluator import Env, Evaluator
from autoloop.primitives.graph import Op
from autoloop.primitives.reader import read
from autoloop.primitives.sharding import Devices
from autoloop.primitives.tracing import settings, trace


def lower(ctx: Any, program: ClosedJaxpr, *args: Any) -> Any:
    platforms, devices = ctx.platforms or ctx.module_context.platforms, Devices.of(ctx)
    # A loop that is compiled as one kernel cannot hold the collectives that partitioning may add to it.
    with settings(program), passes.disabled(*(["kernels"] if devices.partitioned else [])):
        if program.jaxpr.is_high and (expand := getattr(partial_eval, "lower_jaxpr2", None)):
            program = expand(program)
        if has_effects(program):
            program = _with_callbacks(program, devices)
        optimised = passes.optimise(program, platform=platforms[0] if len(platforms) == 1 else "any")
        return host.lower_plainly(ctx, jaxpr_as_fun(optimised), args, has_calls=bool(program.effects))


def _with_callbacks(program: ClosedJaxpr, devices: Devices) -> ClosedJaxpr:
    """Replace the host calls ahead of lowering, so that the loops around them know to carry a token."""

    class Emitter(Evaluator):
        def op(self, op: Op, env: Env) -> None:
            if op.eqn.primitive is host.host_p:
                host.emit(devices, False, *env.each(op.ins), **op.eqn.params)
            else:
                super().op(op, env)

    graph = read(program)
    return trace(lambda *args: Emitter().call(graph, args).each(graph.body.results), program.in_avals)
