"""What a call gives back: its result, and its changes to the caller's objects."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from autoloop.jit import transfer
from autoloop.jit.outside import Copy, Outside
from autoloop.staging import branches, hidden_state, lists, objects
from autoloop.staging.choice import Choice
from autoloop.staging.export import Exporter, Plan, Run
from autoloop.staging.objects import UNBOUND, Namespace
from autoloop.staging.rows import has_rows
from autoloop.staging.steps import Range
from autoloop.staging.text import Text
from autoloop.tracing import failures
from autoloop.tracing.context import current
from autoloop.tracing.signals import Restart, need_constant, refuse
from autoloop.values import integers, operands
from autoloop.values import raw as raws
from autoloop.values.array import Array, result
from autoloop.values.buffers import Buffer, Derived, Storage, holds, is_case
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar, is_number
from autoloop.values.traced import Kind, origins_of
from autoloop.values.views import View


class _Results(Exporter):
    def __init__(self, outside: Outside) -> None:
        super().__init__()
        self.outside = outside

    def opaque(self, value: Any) -> Plan:
        if id(value) in self.outside.functions:
            value = self.outside.functions[id(value)][1]
        elif isinstance(value, hidden_state.Opaque):
            position = self.outside.copies[id(value)].position
            return lambda run: run.originals[position]
        elif hidden_state.has_hidden_state(value) or _is_made_in_trace(value):
            refuse(
                f"A {'function' if callable(value) else 'generator or other stateful object'} that the compiled code made would outlive it.",
                "Return or store the values that it holds or gives instead.",
            )
        return lambda run: value


def _is_made_in_trace(value: Any) -> bool:
    function = getattr(value, "__func__", value)
    return isinstance(function, types.FunctionType) and isinstance(function.__globals__, Namespace)


class DirectResults(_Results):
    """Gives back the caller's own objects, and views of them, as Python does."""

    def __init__(self, outside: Outside) -> None:
        super().__init__(outside)
        arrays = (
            copy for copy in outside.copies.values() if isinstance(copy.value, Array) and copy.value.kind is Kind.NUMPY
        )
        self.given = {id(copy.value.buffer): copy for copy in arrays}
        self.bases: dict[int, Plan] = {}
        self.written: list[int] = []

    def build(self, value: Any, key: int) -> Plan:
        copy = self.outside.copies.get(id(value))
        if copy is not None and copy.position >= 0 and objects.is_mutable(value) and not self._holds_written_jax(value):
            return lambda run: run.originals[copy.position]
        if isinstance(value, types.MethodType):
            function, owner = self.plan(value.__func__), self.plan(value.__self__)
            return lambda run: types.MethodType(function(run), owner(run))
        return super().build(value, key)

    def _holds_written_jax(self, value: Any, seen: frozenset[int] = frozenset()) -> bool:
        """The caller's JAX arrays never change, so a container of written ones comes back as a new container."""
        if isinstance(value, Array):
            copy = self.outside.copies.get(id(value))
            return copy is not None and value.kind is Kind.JAX and value.buffer.root.value is not copy.first
        parts = None if id(value) in seen or not current().decisions.uses_jax else objects.split(value)
        return bool(parts) and any(self._holds_written_jax(each, seen | {id(value)}) for each in parts[1])  # type: ignore[index]

    def scalar(self, value: Scalar) -> Plan:
        if value.kind <= Kind.NUMPY:
            return super().scalar(value)
        at = self.output(value.raw)
        return lambda run: run.values[at]

    def finisher(self, kind: Kind) -> Callable[[np.ndarray], Any]:
        return jnp.asarray if kind > Kind.NUMPY else super().finisher(kind)

    def array(self, value: Array) -> Plan:
        if value.kind > Kind.NUMPY and value.is_window:
            inner = super().array(value)
            return lambda run: jnp.asarray(inner(run))
        if value.kind > Kind.NUMPY:
            at = self.output(raws.lift(value.load().data))
            return lambda run: run.values[at]
        if not isinstance(value.buffer, (Storage, Derived)):
            return super().array(value)
        return self._viewed(value.buffer, value.view)

    def _viewed(self, buffer: Buffer, view: View) -> Plan:
        base = self._base(buffer)
        if view.is_whole(buffer.shape):
            return base
        numbers, blank = list(map(self.integer, view.numbers)), view.with_numbers([0] * len(view.numbers))
        return lambda run: blank.with_numbers([number(run) for number in numbers]).of(base(run))

    def _base(self, buffer: Buffer) -> Plan:
        if id(buffer) in self.given:
            position = self.given[id(buffer)].position
            return lambda run: run.originals[position]
        if isinstance(buffer, Derived):
            parent, forward = self._viewed(buffer.parent, buffer.parent_view), buffer.forward
            return lambda run: forward(parent(run))
        if not isinstance(buffer, Storage):
            return super().array(Array(buffer, buffer.own_view, Kind.NUMPY))
        if id(buffer) not in self.bases:
            self.bases[id(buffer)] = self._own_or_home(buffer)
        return self.bases[id(buffer)]

    def _own_or_home(self, buffer: Storage) -> Plan:
        visible = [
            home for home in buffer.homes if id(home.buffer.root) in self.given or id(home.buffer.root) in self.bases
        ]
        homes = [(self.integer(holds(home.guard)), self._viewed(home.buffer, home.view)) for home in visible]
        key = -1 - current().tick()
        order: Any = buffer.layout or "C"
        known = buffer.value if raws.is_known(buffer.value) else None
        fetch: Plan = self._fetching(buffer.value, order) if known is None else lambda run: np.array(known, order=order)

        def build(run: Run) -> np.ndarray:
            if key not in run.made:
                for shared, home in homes:
                    if shared(run):
                        return home(run)
                run.made[key] = fetch(run)
            return run.made[key]

        return build

    def _fetching(self, value: Raw, order: Any = "C") -> Plan:
        """Gives a writable array. It gets an output of its own, since it may be that output's very memory."""
        at = len(self.values)
        self.values.append(value)
        if transfer.is_large(value) and order == "C":
            return lambda run: transfer.contents(run.values[at])
        return lambda run: np.array(run.values[at], order=order)

    def write_back(self) -> Callable[[Run], None] | None:
        """The plan that makes the trace's changes to the caller's arrays and objects.

        Make it first: the written arrays are then the first outputs, each in the memory of its own input.
        """
        arrays = []
        for copy in self.given.values():
            if copy.value.buffer.value is not copy.first:
                self._check_unwatched(copy, None)
                arrays.append((copy.position, self._fetching(raws.lift(copy.value.buffer.value))))
                self.written.append(copy.position)
        changes = [change for copy in list(self.outside.copies.values()) if (change := self._change(copy))]
        if not (arrays or changes):
            return None

        def write(run: Run) -> None:
            for position, fetch in arrays:
                run.originals[position][...] = fetch(run)
            for change in changes:
                change(run)

        return write

    def _change(self, copy: Copy) -> Callable[[Run], None] | None:
        if not isinstance(copy.first, dict):
            return None
        target, position = copy.value, copy.position
        now = objects.contents(target)
        keys = objects.changed_keys(target, copy.first, now)
        if not keys:
            return None
        for key in keys:
            self._check_unwatched(copy, key)
        plans = {
            key: self.entries(now[key]) if isinstance(target, objects.SEQUENCES) else self.plan(now.get(key, UNBOUND))
            for key in keys
        }
        real = target.real if isinstance(target, Namespace) else None

        def change(run: Run) -> None:
            original = run.originals[position] if real is None else real
            objects.update(original, {key: plan(run) for key, plan in plans.items()})

        return change

    def _check_unwatched(self, copy: Copy, key: Any) -> None:
        is_global = isinstance(copy.value, Namespace)
        root = (id(copy.value.real), key) if is_global else copy.root
        if (root if is_global else id(self.outside.walk.originals[copy.position])) in self.outside.frozen:
            refuse(
                "The function changes something that code which is not converted reads.",
                "Pass it to that code as an argument.",
            )
        assigned = current().decisions.assigned_inputs
        if self.outside.has_constants(root) and root not in assigned and not isinstance(copy.value, Array):
            # Otherwise a counter would be a new constant at every call.
            assigned.add(root)
            raise Restart


class TransformedResults(_Results):
    """Under an outer transformation every result is a JAX value, whose shape must be known.

    `lengths` are the traced lengths of results, which are found after the trace if they depend on no data.
    """

    def __init__(self, outside: Outside) -> None:
        super().__init__(outside)
        self.lengths: list[Raw] = []
        self.known_lengths: list[int] = []

    def scalar(self, value: Scalar) -> Plan:
        at, weak = self.output(value.raw), value.kind is Kind.PYTHON
        return lambda run: raws.weakly_typed(run.values[at]) if weak else run.values[at]

    def array(self, value: Array) -> Plan:
        contents = value.load().leading()
        at = self.output(raws.lift(contents.data))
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

    def build(self, value: Any, key: int) -> Plan:
        if isinstance(value, (Text, Range)):
            value.constant("in a result that is not an array, under a JAX transformation")
        return super().build(value, key)

    def choice(self, value: Choice) -> Plan:
        """Numbers and arrays are broadcast to one type. Taking a path that gives anything else is an error."""
        numeric = [is_number(each) or isinstance(each, Array) for each in value.alternatives]
        kept = numeric if any(numeric) else [objects.split(each) is not None for each in value.alternatives]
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
        parts = [objects.split(each) for each in value.alternatives]
        shapes = {(part[0], len(part[1])) if part and not has_rows(part[1]) else None for part in parts}
        if len(shapes) == 1 and None not in shapes:
            columns = zip(*(part[1] for part in parts))  # type: ignore[index]
            return self.plan(parts[0][0].build([branches.choose(value.selector, column) for column in columns]))  # type: ignore[index]
        if all(type(each) is list and lists.is_numeric(each) for each in value.alternatives):
            return self.plan(branches.choose(value.selector, list(map(operands.as_array, value.alternatives))))
        need_constant(value.selector.origins, "to decide the type of the result, under a JAX transformation")


_SHAPE = "to decide the shape of the result, under a JAX transformation"
