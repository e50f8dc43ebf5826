"""What a call may give back, however it is called."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

from autoloop.jit.copies import Copy, is_argument
from autoloop.jit.outside import Outside
from autoloop.staging.state import hidden_state, objects
from autoloop.staging.state.objects import Namespace
from autoloop.staging.templates.export import Exporter, Plan, Run
from autoloop.tracing.context import current
from autoloop.tracing.signals import refuse
from autoloop.values.array import Array, dispute
from autoloop.values.raw import Raw
from autoloop.values.traced import Kind


class Results(Exporter):
    """`written` has the positions of the caller's arrays that a run changes.

    `lengths` are traced lengths of results that must be known. If they depend on no data, they are computed after
    the trace and put in `known_lengths`.
    """

    def __init__(self, outside: Outside) -> None:
        super().__init__()
        self.outside = outside
        self.written: list[int] = []
        self.lengths: list[Raw] = []
        self.known_lengths: list[int] = []

    def write_back(self) -> Callable[[Run], None] | None:
        return None

    def check_effect_is_kept(self, result: Any) -> None:
        """A function that returns nothing and writes to a copy has no effect, which cannot be what was meant."""
        if result is None and any(map(self._is_lost, self.outside.copier.copies.values())):
            refuse(
                "The function writes to an argument and returns `None`, but it works on a copy: "
                "JAX arrays never change, and under a JAX transformation no argument does.",
                "Return the array.",
            )

    def _is_lost(self, copy: Copy) -> bool:
        trace, value = current(), copy.value
        if isinstance(value, Array):
            if value.buffer.root in trace.disputed:
                raise dispute(trace.disputed[value.buffer.root])
            return (value.kind is Kind.JAX or not trace.direct) and value.buffer.root.value is not copy.first
        if trace.direct or not is_argument(copy.root) or not objects.is_mutable(value):
            return False
        return bool(objects.changed_keys(value, copy.first, objects.contents(value)))

    def opaque(self, value: Any) -> Plan:
        if id(value) in self.outside.functions:
            value = self.outside.functions[id(value)]
        elif id(value) in self.outside.copier.encoded:
            at = self.outside.copier.encoded[id(value)]
            return lambda run: run.originals[at][0]
        elif isinstance(value, hidden_state.Opaque):
            position = self.outside.copier.copies[id(value)].position
            return lambda run: run.originals[position]
        elif hidden_state.has_hidden_state(value) or _is_made_in_trace(value):
            what = "function" if callable(value) else "generator or other stateful object"
            refuse(
                f"A {what} that the compiled code made would outlive it.",
                "Return or store the values that it holds or gives instead.",
            )
        return lambda run: value


def _is_made_in_trace(value: Any) -> bool:
    function = getattr(value, "__func__", value)
    return isinstance(function, types.FunctionType) and isinstance(function.__globals__, Namespace)
