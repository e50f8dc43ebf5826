"""A NumPyro model, whose `sample` and `param` must reach the caller's handlers at every call.

So it is traced at every call, straight into the caller's trace. An earlier trace, hidden from the handlers, has made
the decisions, since starting over would repeat what they have seen.
"""

from __future__ import annotations

from typing import Any

import jax

from autoloop.jit.program import Attempt, Request, last_line, refusal_at
from autoloop.source import PROGRAM_FRAMES, room_for_frames
from autoloop.staging.templates.export import Run
from autoloop.tracing import failures
from autoloop.tracing.context import Decisions
from autoloop.tracing.signals import Refusal, Signal
from autoloop.transforms import raise_if


def run(request: Request, decisions: Decisions) -> Any:
    attempt = Attempt(request._replace(direct=False), decisions, has_operators=True)
    attempt.trace.is_inline = True
    try:
        with room_for_frames(PROGRAM_FRAMES), attempt.tracing():
            values = attempt.outputs()
    except Signal as signal:
        place = last_line(request.function)
        if isinstance(found := attempt.trace.signal or signal, Refusal):
            raise found.error(place) from None
        cause = "Under these handlers the model takes another path than it does under `seed` alone."
        raise refusal_at(place, cause, "Decorate the model's loops, in a helper that draws nothing.") from None
    count = len(attempt.results.values)
    results, registers = values[:count], values[count : count + len(attempt.registers)]
    attempt.results.known_lengths.extend(map(int, values[count + len(registers) :]))
    if registers:
        named, recorded = dict(zip(attempt.registers, registers)), attempt.trace.failures

        def make(*given: Any) -> BaseException:
            return failures.exception_of(recorded, dict(zip(named, given)))

        if not isinstance(code := named[failures.CODE], jax.core.Tracer) and code:
            raise make(*registers)
        results = raise_if(code != 0, make, registers, results)
    run = Run(results, attempt.outside.walk.originals)
    if attempt.write_back:
        attempt.write_back(run)
    return attempt.result(run) if attempt.result else None
