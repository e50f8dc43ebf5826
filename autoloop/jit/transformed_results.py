"""What a call gives back under an outer transformation."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp

from autoloop.jit.results import Results
from autoloop.staging.containers import lists
from autoloop.staging.control import branches
from autoloop.staging.control.steps import Range
from autoloop.staging.state import anatomy
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.export import Plan
from autoloop.staging.templates.rows import has_rows
from autoloop.staging.templates.text import Text
from autoloop.tracing import failures
from autoloop.tracing.signals import need_constant
from autoloop.values import integers, operands
from autoloop.values import raw as raws
from autoloop.values.array import Array, result
from autoloop.values.buffers import is_case
from autoloop.values.scalar import Scalar, is_number
from autoloop.values.traced import Kind, origins_of
from autoloop.values.wide import Wide

_SHAPE = "to decide the shape of the result, under a JAX transformation"


class TransformedResults(Results):
    """Every result is a JAX value, whose shape must be known."""

    def scalar(self, value: Scalar) -> Plan:
        at, weak = self.output(raws.for_jax(raws.lift(value.raw))), value.kind is Kind.PYTHON
        return lambda run: raws.weakly_typed(run.values[at]) if weak else run.values[at]

    def array(self, value: Array) -> Plan:
        contents = value.load().leading()
        at = self.output(raws.for_jax(raws.lift(contents.data)))
        if not contents.is_window:
            return lambda run: run.values[at]
        first, known = len(self.lengths), self.known_lengths
        self.lengths += map(integers.raw, contents.shape)
        ndim = value.ndim
        return lambda run: run.values[at][tuple(map(slice, known[first : first + ndim]))]

    def listing(self, value: list[Any], key: int) -> Plan:
        if has_rows(value):
            return self.plan(operands.as_array(value) if lists.is_numeric(value) else lists.items(value, _SHAPE))
        return super().listing(value, key)

    def build(self, value: object, key: int) -> Plan:
        if isinstance(value, Wide):
            return self.scalar(value)
        if isinstance(value, (Text, Range)):
            value.constant("in a result that is not an array, under a JAX transformation")
        return super().build(value, key)

    def choice(self, value: Choice) -> Plan:
        """Numbers and arrays are broadcast to one type. Taking a path that gives anything else is an error."""
        numeric = [is_number(each) or isinstance(each, Array) for each in value.alternatives]
        kept = numeric if any(numeric) else [anatomy.split(each) is not None for each in value.alternatives]
        options = [each for each, keep in zip(value.alternatives, kept) if keep]
        if not options or (len(options) > 1 and not any(numeric)):
            return self._containers(value)
        for case in (k for k, keep in enumerate(kept) if not keep):
            cause = "The result is not a number on this path, and under a JAX transformation it must have one type."
            failures.refuse_when(
                integers.flag(is_case(value.selector, case)), cause, "Return a number such as -1 or NaN."
            )
        if len(options) == 1:
            return self.plan(options[0])
        datas = [operands.as_array(each).data(_SHAPE) for each in options]
        if len({data.shape for data in datas} - {()}) > 1:
            need_constant(value.selector.origins, _SHAPE)
        dtype, shape = (
            jnp.result_type(
                *(each if is_number(each) and not isinstance(each, Scalar) else each.dtype for each in options)
            ),
            max(data.shape for data in datas),
        )
        ready = iter([raws.broadcast(raws.cast(data, dtype), shape) for data in datas])
        filler = raws.zeros(shape, dtype)
        return self.plan(
            result(
                raws.pick(value.selector.raw, [next(ready) if keep else filler for keep in kept]),
                Kind.JAX,
                origins_of(value),
            )
        )

    def _containers(self, value: Choice) -> Plan:
        parts = [anatomy.split(each) for each in value.alternatives]
        shapes = {(part[0], len(part[1])) if part and not has_rows(part[1]) else None for part in parts}
        if len(shapes) == 1 and None not in shapes:
            columns = zip(*(part[1] for part in parts))  # type: ignore[index]
            return self.plan(parts[0][0].build([branches.choose(value.selector, column) for column in columns]))  # type: ignore[index]
        if all(type(each) is list and lists.is_numeric(each) for each in value.alternatives):
            return self.plan(branches.choose(value.selector, list(map(operands.as_array, value.alternatives))))
        need_constant(value.selector.origins, "to decide the type of the result, under a JAX transformation")
