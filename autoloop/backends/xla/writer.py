"""Tracing back the operations that only this back end makes."""

from collections.abc import Sequence
from typing import Any

import jax

from autoloop.backends.xla import hints
from autoloop.ir import Op, Value, operands
from autoloop.ir.writer import Writer, lax_function, lookup


class XlaWriter(Writer):
    def perform(self, op: Op, inputs: Sequence[Any], arrays: dict[Value, Any]) -> Sequence[Any]:
        if op.kernel:
            return self._kernel(op, arrays)
        if op.name == "fence":
            return hints.fence(inputs, op.attrs["platform"])
        if op.name == "streamed_reduce":
            return [hints.streamed_reduce(inputs[0], inputs[1], lax_function(op.attrs["combine"]), op.attrs["axes"])]
        return super().perform(op, inputs, arrays)

    def _kernel(self, op: Op, arrays: dict[Value, Any]) -> Sequence[Any]:
        def function(arguments: Sequence[Any]) -> Sequence[Any]:
            own = dict(zip(needed, arguments))
            return Writer.perform(self, op, lookup(op.inputs, own), own)

        needed = [value for value in operands(op) if value.data is None or isinstance(value.data, jax.core.Tracer)]
        return hints.one_kernel(function, lookup(needed, arrays))
