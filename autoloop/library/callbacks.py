"""Converted code that JAX calls. JAX may transform it, so it is a program of its own that only returns."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
from jax.extend.core import jaxpr_as_fun

from autoloop.staging.control import blocks, effects
from autoloop.staging.control.journal import Journal
from autoloop.tracing import failures, places
from autoloop.tracing.context import current
from autoloop.tracing.origins import DATA
from autoloop.tracing.signals import refuse
from autoloop.transforms.primitive import call_traced


def run_apart(body: Callable[[], Any], roots: Sequence[Any]) -> Any:
    """`body()`, a pytree of JAX values. `roots` are all that it can reach."""
    trace, apart = current(), _Apart(body, roots)
    was_differentiable, trace.differentiable = trace.differentiable, True
    trace.callback_depth += 1
    try:
        with failures.registers.replaced({}), failures.handlers.replaced([]):
            return _traced_apart(apart)
    finally:
        trace.differentiable = was_differentiable
        trace.callback_depth -= 1


def _traced_apart(apart: _Apart) -> Any:
    trace = current()
    failure_count = len(trace.failures)
    program = jax.make_jaxpr(apart.outputs)()
    has_control_flow = any(eqn.primitive.name in ("while", "scan", "cond") for eqn in program.eqns)
    outputs = call_traced(program) if has_control_flow or trace.decisions.wide_numbers else jaxpr_as_fun(program)()
    registers, arrays = dict(zip(apart.registers, outputs)), list(outputs[len(apart.registers) :])
    if len(trace.failures) > failure_count:
        arrays = effects.report_failure(registers, arrays, to_call=trace.direct)
        del trace.failures[failure_count:]
    fresh = iter(arrays)
    return jax.tree.map(lambda leaf: next(fresh) if isinstance(leaf, jax.Array) else leaf, apart.value)


class _Apart:
    def __init__(self, body: Callable[[], Any], roots: Sequence[Any]) -> None:
        self.body, self.roots = body, roots
        self.registers: list[Hashable] = []
        self.value: Any = None

    def outputs(self) -> list[Any]:
        """The failure registers, then the arrays in the value."""
        trace = current()
        with Journal(self.roots) as journal:
            outcome = blocks.run(journal, DATA, self.body)
        if not outcome.live:
            failure = trace.failures[-1]
            if failure.registers:
                refuse("This function, which JAX calls, raises on every path.", "Raise outside it.")
            raise places.with_traceback(failure.make(), failure.stack)
        written = {key: outcome.writes[slot][0] for key, slot in failures.registers().items() if slot in outcome.writes}
        if outcome.changes or len(outcome.writes) > len(written):
            refuse("A function that JAX calls changes something outside itself.", "Return the new value instead.")
        self.registers, self.value = list(written), outcome.value
        return [*written.values(), *(leaf for leaf in jax.tree.leaves(self.value) if isinstance(leaf, jax.Array))]
