"""The user's generators that are left suspended in a `try` or a `with`.

Python runs the rest of such a statement when the last reference goes. So it does under trace, unless the trace keeps
the generator alive. The garbage collector would then run the code after the trace, or in the middle of another.
"""

from __future__ import annotations

import contextlib
import dis
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import jax

from autoloop.staging.control import blocks
from autoloop.staging.control.journal import Journal
from autoloop.tracing import places
from autoloop.tracing.context import PerTrace, current
from autoloop.tracing.origins import DATA
from autoloop.tracing.signals import Refusal, Signal

_made = PerTrace(list[tuple[weakref.ref[Any], types.FunctionType]])
"""Each generator and its function, also from the parts of the trace that were taken back."""


def watched(function: types.FunctionType, *, is_manager: bool = False) -> Callable[..., Any]:
    """The generator function, with its generators noted. It is for `with` to finish that of a manager."""
    if all(instruction.opname != "PUSH_EXC_INFO" for instruction in dis.get_instructions(function)):
        return function

    def start(*args: Any, **kwargs: Any) -> Any:
        generator = function(*args, **kwargs)
        _made().append((weakref.ref(generator), function))
        if not is_manager:
            current().generators.append((weakref.ref(generator), function, places.here()))
        return generator

    return start


def refuse_lost_cleanup() -> None:
    """Once the call has returned. The moment does not matter if the cleanup does nothing."""
    for reference, function, place in current().generators:
        if (generator := reference()) and generator.gi_suspended and _closing_has_effect(generator, function):
            raise Refusal(
                f"The generator `{generator.__name__}` is left unfinished, and compiled code cannot tell when Python "
                "would run its cleanup.",
                "Call its `close()` when you are done with it.",
                place,
            )


@contextlib.contextmanager
def closing_all() -> Iterator[None]:
    try:
        yield
    finally:
        for reference, function in reversed(_made()):
            if (generator := reference()) and generator.gi_suspended:
                with contextlib.suppress(Signal):
                    _closing_has_effect(generator, function)


def _closing_has_effect(generator: Any, function: types.FunctionType) -> bool:
    """Closes it, and takes back what that did."""
    trace, outcomes = current(), []
    mark = trace.mark()
    with Journal([function, *generator.gi_frame.f_locals.values()]) as journal:
        try:
            traced = jax.make_jaxpr(lambda: outcomes.append(blocks.run(journal, DATA, generator.close)))()
        finally:
            trace.rewind(mark)
    return bool(traced.effects or outcomes[0].changes or outcomes[0].writes)
