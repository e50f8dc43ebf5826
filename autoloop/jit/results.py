"""What a call may give back, however it is called."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any, cast

import jax

from autoloop import operators
from autoloop.jit.copies import Copy, is_argument
from autoloop.jit.outside import Outside
from autoloop.staging.containers import stand_ins
from autoloop.staging.state import hidden_state, holdings, objects, pytrees
from autoloop.staging.state.objects import Namespace
from autoloop.staging.templates.export import Exporter, Plan, Run
from autoloop.tracing.context import current
from autoloop.tracing.signals import refuse
from autoloop.values.array import Array, dispute, disputed
from autoloop.values.raw import Raw
from autoloop.values.scalar import is_number, kind_of
from autoloop.values.traced import Kind, Traced


class Results(Exporter):
    """`written` has the positions of the caller's arrays that a run changes, and `advanced` those of its generators.

    `lengths` are traced lengths of results that must be known. If they depend on no data, they are computed after
    the trace and put in `known_lengths`.
    """

    def __init__(self, outside: Outside) -> None:
        super().__init__()
        self.outside = outside
        self.written: list[int] = []
        self.advanced: list[int] = []
        self.lengths: list[Raw] = []
        self.known_lengths: list[int] = []

    def write_back(self) -> Callable[[Run], None] | None:
        changes = self.changes_to_jax_state()

        def write(run: Run) -> None:
            for change in changes:
                change(run)

        return write if changes else None

    def changes_to_jax_state(self) -> list[Callable[[Run], None]]:
        """JAX's references and NNX's objects see a change under a transformation too."""
        copier, changes = self.outside.copier, list[Callable[[Run], None]]()
        for position, ref, first in copier.refs:
            if ref.array.buffer.root.value is not first:
                changes.append(functools.partial(_write_ref, position, self.plan(ref[...])))
        for value, position, first, _ in list(copier.copies.values()):
            if pytrees.is_changed_by_its_library(type(value)):
                now = holdings.contents(value)
                if new := {key: now.get(key, objects.UNBOUND) for key in holdings.changed_keys(value, first, now)}:
                    changes.append(functools.partial(_write_attributes, position, self.plan(new)))
        return changes

    def build(self, value: object, key: int) -> Plan:
        """A frozen pytree keeps the very static parts that the caller's had, so the next call finds its program."""
        is_frozen = getattr(getattr(type(value), "__dataclass_params__", None), "frozen", False)
        if (is_frozen or pytrees.comes_from(type(value), "equinox")) and jax.tree_util.is_tree_node(type(value)):
            children, structure = pytrees.one_level(value)
            if not any(isinstance(each, Traced) for each in jax.tree.leaves(structure.node_data()[1])):
                structures = self.outside.copier.structures
                if structure in structures:
                    known, plans = structures[structures.index(structure)], list(map(self.plan, children))
                    return lambda run: known.unflatten([plan(run) for plan in plans])
        return super().build(value, key)

    def check_effect_is_kept(self, result: Any) -> None:
        """A function that returns nothing and writes to a copy has no effect, which cannot be what was meant."""
        copies = self.outside.copier.copies.values()
        if current().decisions.inline and any(
            self._is_lost(each) and kind_of(each.value) is not Kind.JAX for each in copies
        ):
            refuse(
                "A NumPyro model changes its argument, and works on a copy of it.", "Copy it first, and return that."
            )
        if result is None and not current().decisions.inline and any(map(self._is_lost, copies)):
            refuse(
                "The function writes to an argument and returns `None`, but it works on a copy: "
                "JAX arrays never change, and under a JAX transformation no argument does.",
                "Return the array.",
            )

    def _is_lost(self, copy: Copy) -> bool:
        trace, value = current(), copy.value
        if isinstance(value, Array):
            if value.buffer.root in disputed():
                raise dispute(disputed()[value.buffer.root])
            return (value.kind is Kind.JAX or not trace.direct) and value.buffer.root.value is not copy.first
        if (
            trace.direct
            or pytrees.is_changed_by_its_library(type(value))
            or not is_argument(copy.root)
            or not objects.is_mutable(value)
        ):
            return False
        return bool(holdings.changed_keys(value, copy.first, holdings.contents(value)))

    def factory(self, function: object) -> Plan:
        """It gets the numbers that it closes over as they are in the run."""
        if type(function) is not types.FunctionType or not _is_made_in_trace(function):
            return super().factory(function)
        code, names, cells = function.__code__, cast(Namespace, function.__globals__).real, function.__closure__ or ()
        held = [holdings.contents(cell).get(None) for cell in cells]
        numbers = {k: self.plan(each) for k, each in enumerate(held) if is_number(each)}
        defaults, keywords = self.plan(function.__defaults__), self.plan(function.__kwdefaults__)

        def build(run: Run) -> Any:
            closure = (types.CellType(numbers[k](run)) if k in numbers else cell for k, cell in enumerate(cells))
            made = types.FunctionType(code, names, None, defaults(run), tuple(closure))
            made.__kwdefaults__ = keywords(run)
            return made

        return build

    def opaque(self, value: object) -> Plan:
        if id(value) in self.outside.functions:
            value = self.outside.functions[id(value)]
        elif id(value) in self.outside.copier.encoded:
            at = self.outside.copier.encoded[id(value)]
            return lambda run: run.originals[at][0]
        elif isinstance(value, hidden_state.Opaque):
            position = self.outside.copier.copies[id(value)].position
            return lambda run: run.originals[position]
        elif id(value) in stand_ins.sites():
            stand_ins.require(value, "in a result")
        elif _is_made_in_trace(value) and _holds_nothing(value):
            return self.factory(value)
        elif hidden_state.has_hidden_state(value) or _is_made_in_trace(value):
            what = "function" if callable(value) else "generator or other stateful object"
            refuse(
                f"A {what} that the compiled code made would outlive it.",
                "Return or store the values that it holds or gives instead.",
            )
        return lambda run: value


def _write_ref(position: int, contents: Plan, run: Run) -> None:
    run.originals[position][...] = contents(run)


def _write_attributes(position: int, changed: Plan, run: Run) -> None:
    holdings.update(run.originals[position], changed(run))


def _holds_nothing(function: object) -> bool:
    """As the factory of a `defaultdict` mostly does not. Outside a trace its code is plain Python."""
    if type(function) is not types.FunctionType or function.__defaults__ or function.__kwdefaults__ or vars(function):
        return False
    return all(holdings.contents(cell).get(None) is operators for cell in function.__closure__ or ())


def _is_made_in_trace(value: Any) -> bool:
    function = getattr(value, "__func__", value)
    return isinstance(function, types.FunctionType) and isinstance(function.__globals__, Namespace)
