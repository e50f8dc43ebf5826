"""What a direct call gives back: its result, and its changes to the caller's objects."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Hashable
from typing import Any

import jax.numpy as jnp
import numpy as np

from autoloop.backends.xla import transfer
from autoloop.jit.copies import Copy
from autoloop.jit.outside import Outside
from autoloop.jit.packs import PACKED
from autoloop.jit.results import Results
from autoloop.jit.stores import write_arrays, write_table
from autoloop.library.python import numba_containers
from autoloop.library.random import states
from autoloop.staging.containers import handles
from autoloop.staging.state import ambient, anatomy, holdings, objects, pytrees
from autoloop.staging.state.objects import UNBOUND, Namespace
from autoloop.staging.state.stores import Store, need_items
from autoloop.staging.templates.export import Plan, Run
from autoloop.tracing.context import current
from autoloop.tracing.origins import only_inputs
from autoloop.tracing.signals import Restart, need_constant, refuse
from autoloop.values import raw as raws
from autoloop.values.array import Array
from autoloop.values.buffers import Buffer, Derived, Storage, holds
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind
from autoloop.values.views import View


class DirectResults(Results):
    """Gives back the caller's own objects, and views of them, as Python does."""

    def __init__(self, outside: Outside, donated: frozenset[Hashable]) -> None:
        super().__init__(outside)
        self.donated = donated
        arrays = (
            copy
            for copy in outside.copier.copies.values()
            if isinstance(copy.value, Array) and copy.value.kind is Kind.NUMPY
        )
        self.given = {id(copy.value.buffer): copy for copy in arrays}
        self.bases: dict[int, Plan] = {}

    def build(self, value: object, key: int) -> Plan:
        copy = self.outside.copier.copies.get(id(value := handles.handle_of(value)))
        if copy is not None and copy.position >= 0 and objects.is_mutable(value) and not self._holds_written_jax(value):
            return functools.partial(_original, copy.position)
        if id(value) in self.outside.copier.encoded:
            return self.opaque(value)
        if isinstance(value, types.MethodType):
            function, owner = self.plan(value.__func__), self.plan(value.__self__)
            return lambda run: types.MethodType(function(run), owner(run))
        return super().build(value, key)

    def store(self, value: Store) -> Plan:
        position = value.position
        return lambda run: run.originals[position]

    def _holds_written_jax(self, value: object, seen: frozenset[int] = frozenset()) -> bool:
        """The caller's JAX arrays never change, so a container of written ones comes back as a new container."""
        if isinstance(value, Array):
            copy = self.outside.copier.copies.get(id(value))
            is_gone = copy is not None and (value.buffer.root.value is not copy.first or copy.root in self.donated)
            return is_gone and value.kind is Kind.JAX
        parts = None if id(value) in seen or not current().decisions.uses_jax else anatomy.split(value)
        return bool(parts) and any(self._holds_written_jax(each, seen | {id(value)}) for each in parts[1])  # type: ignore[index]

    def scalar(self, value: Scalar) -> Plan:
        if value.kind <= Kind.NUMPY:
            return super().scalar(value)
        at = self.output(raws.for_jax(value.raw))
        return lambda run: run.values[at]

    def finisher(self, kind: Kind) -> Callable[[np.ndarray], Any]:
        return jnp.asarray if kind > Kind.NUMPY else super().finisher(kind)

    def array(self, value: Array) -> Plan:
        root = value.buffer.root
        is_seen = id(root.stands_for) in self.given or id(root.stands_for) in self.bases
        if is_seen and only_inputs(origins := current().seals[id(root)].origins):
            need_constant(origins, "to decide whether a result is a view")
        if value.kind > Kind.NUMPY and value.is_window:
            inner = super().array(value)
            return lambda run: jnp.asarray(inner(run))
        if value.kind > Kind.NUMPY:
            at = self.output(raws.for_jax(raws.lift(value.load().data)))
            return lambda run: run.values[at]
        if not isinstance(value.buffer, (Storage, Derived)):
            return super().array(value)
        return self._viewed(value.buffer, value.view)

    def _viewed(self, buffer: Buffer, view: View) -> Plan:
        base = self._base(buffer)
        if buffer.is_all(view) if isinstance(buffer, Storage) else view.is_whole(buffer.shape):
            return base
        numbers, blank = list(map(self.integer, view.numbers)), view.with_numbers([0] * len(view.numbers))
        return lambda run: blank.with_numbers([number(run) for number in numbers]).of(base(run))

    def _base(self, buffer: Buffer) -> Plan:
        if id(buffer) in self.given:
            if handles.is_packed(self.given[id(buffer)].value):
                need_items("as a result, in a view")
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
        is_lent = transfer.is_large(value) and order == "C"

        def fetch(run: Run) -> np.ndarray:
            if isinstance(array := run.values[at], np.ndarray):
                return array if order == "C" else np.asarray(array, order=order)
            return transfer.contents(array) if is_lent else np.array(array, order=order)

        return fetch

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
        changes = [change for copy in list(self.outside.copier.copies.values()) if (change := self._change(copy))]
        changes += self._changes_to_stores() + self.changes_to_jax_state()
        for position, stream, first in self.outside.copier.streams:
            if any(map(operator.is_not, now := stream.saved(), first)):
                self.advanced.append(position)
                changes.append(functools.partial(_write_store, states.restore, position, [self.plan(now)]))
        for position, made, data, contents in self.outside.copier.byte_arrays:
            if made._data is not data or data.buffer.root.value is not contents:
                changes.append(functools.partial(_write_store, _write_bytes, position, [self.plan(made._data)]))
        if (context := ambient.decimal_context()) != self.outside.first_decimal_context:
            changes.append(lambda run: ambient.set_decimal_context(context))
        if changes:
            changes += [functools.partial(_write_typed, position) for position in self.outside.copier.typed]
        if not (arrays or changes):
            return None

        def write(run: Run) -> None:
            for position, fetch in arrays:
                # Native code has written in place.
                if (new := fetch(run)) is not run.originals[position]:
                    transfer.copy_into(run.originals[position], new)
            for change in changes:
                change(run)

        return write

    def _changes_to_stores(self) -> list[Callable[[Run], None]]:
        stores, walk = self.outside.copier.stores, self.outside.walk
        watched, changes = [each for each in stores.watched if each.has_changed()], []
        for made, first_count, values in stores.tables:
            if made.table.changes is not first_count or (made.table.pool is not None and values.has_changed()):
                whole = Results.build(self, made, -current().tick())
                changes.append(functools.partial(_write_store, write_table, values.position, [whole]))
            elif values.has_changed():
                watched.append(values)
            else:
                continue
            self._check_unwatched(self.outside.copier.copies[id(made)], None)
        for columns, _, position, write in watched:
            changes.append(functools.partial(_write_store, write, position, list(map(self.entries, columns))))
        for store, are_own in stores.joined:
            if self.written and not are_own:
                need_items("as a view, by a function that writes to arrays")
            if (at := self.given[id(store.whole.buffer)].position) in self.written:
                whole = functools.partial(_original, at)
                changes.append(functools.partial(_write_store, write_arrays, store.position, [whole]))
        frozen = self.outside.unconverted.frozen
        if changes and any(key in frozen for key, at in walk.positions.items() if at == PACKED):
            need_items("by code that is not converted")
        return list(changes)

    def _change(self, copy: Copy) -> Callable[[Run], None] | None:
        if not isinstance(copy.first, dict) or pytrees.is_changed_by_its_library(type(copy.value)):
            return None
        target, position = copy.value, copy.position
        now = holdings.contents(target)
        keys = holdings.changed_keys(target, copy.first, now)
        if not keys:
            return None
        for key in keys:
            self._check_unwatched(copy, key)
        plans = {
            key: self.entries(now[key]) if isinstance(target, objects.SEQUENCES) else self.plan(now.get(key, UNBOUND))
            for key in keys
        }
        real_keys = self.keys(tuple(plans))
        real = target.real if isinstance(target, Namespace) else None
        order = self.key_order(target) if type(target) in objects.DICTS else None

        def change(run: Run) -> None:
            original = run.originals[position] if real is None else real
            holdings.update(original, {key: plan(run) for key, plan in zip(real_keys(run), plans.values())})
            if order:
                holdings.put_in_order(original, order(run))

        return change

    def _check_unwatched(self, copy: Copy, key: Any) -> None:
        is_global = isinstance(copy.value, Namespace)
        root = (id(copy.value.real), key) if is_global else copy.root
        if (root if is_global else id(self.outside.walk.originals[copy.position])) in self.outside.unconverted.frozen:
            refuse(
                "The function changes something that code which is not converted reads.",
                "Pass it to that code as an argument.",
            )
        assigned = current().decisions.assigned_inputs
        if (
            root in self.outside.copier.roots_with_constants
            and root not in assigned
            and not isinstance(copy.value, Array)
        ):
            # Otherwise a counter would be a new constant at every call.
            assigned.add(root)
            raise Restart


def _original(position: int, run: Run) -> Any:
    return run.originals[position]


def _write_store(write: Callable[..., None], position: int, contents: list[Plan], run: Run) -> None:
    write(run.originals[position], *[plan(run) for plan in contents])


def _write_typed(position: int, run: Run) -> None:
    numba_containers.write_back(run.originals[position], *run.originals[position + 1])


def _write_bytes(original: bytearray, data: np.ndarray) -> None:
    original[:] = data.tobytes()
