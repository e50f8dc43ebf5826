"""A loop as one JAX loop: its step is traced until what it carries stops changing type."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import numpy as np

from autoloop.ir import dependents, walk
from autoloop.ir.reader import from_jaxpr
from autoloop.passes.cost import multiplications
from autoloop.staging.control import blocks
from autoloop.staging.control.blocks import Outcome
from autoloop.staging.control.carry import Carry
from autoloop.staging.control.emitting import TracedLoop
from autoloop.staging.control.journal import Entry, Journal
from autoloop.staging.control.traded_arrays import Pairs, TwoSteps, swapped_in
from autoloop.staging.state.stores import all_stores
from autoloop.staging.templates.capacity import room_for
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.describing import describe_number, outline
from autoloop.staging.templates.joining import join
from autoloop.staging.templates.merging import Layout, describe, stacked_items
from autoloop.staging.templates.numbers import type_key
from autoloop.staging.templates.packing import Packer
from autoloop.staging.templates.unpacking import Unpacker
from autoloop.staging.templates.variants import Number, Template, Tensor, Words, position_of
from autoloop.tracing import failures
from autoloop.tracing.context import current
from autoloop.tracing.origins import NONE, Loop, Origins
from autoloop.tracing.signals import Halt, NeedsConstant
from autoloop.transforms.primitive import call_traced
from autoloop.values import buffers, integers
from autoloop.values.array import dispute, disputed
from autoloop.values.forms import Symbol
from autoloop.values.integers import Bool, Int
from autoloop.values.mixed import Mixed
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, origins_of

_MOST_PASSES = 40
_MOST_SHAPES = 3
_MANY_ITEMS, _MOST_LAYERS, _PRODUCTS_PER_ITEM = 1 << 21, 256, 100
_ITEMS_PER_OPERATION = 1 << 13  # Compiling an operation again costs as much as copying so many in 300 calls.
_MANY_VARIANTS = 12
"""So many that, if a pass still doubles them, they will never settle: text that the loop makes longer."""


def run_loop(
    loop: Loop,
    trips: Int | None,
    step: Callable[[Scalar], Bool],
    roots: Sequence[Any],
    go: Bool = True,
    unroll: int = 1,
) -> None:
    """While `go` holds, and at most `trips` times: `go = step(count)`. `roots` are all that the step can reach."""
    with Journal(roots) as journal:
        staged = _StagedLoop(loop, trips, step, go, journal)
        pairs = staged.settle(may_pair=not isinstance(step, TwoSteps))
    if not pairs:
        staged.emit(unroll)
        if staged.catcher:
            staged.catcher.resume()
        return
    two_steps = TwoSteps(pairs, trips, step, roots, go)
    run_loop(loop, two_steps.trips, two_steps, [two_steps], go, unroll)
    two_steps.finish()


class _StagedLoop:
    """`inside` is what a carried value depends on within a step, and `control` what it depends on after the loop."""

    initial: list[Raw]
    strides: dict[int, int]
    leaving: list[Template]

    def __init__(
        self, loop: Loop, trips: Int | None, step: Callable[[Scalar], Bool], go: Bool, journal: Journal
    ) -> None:
        self.loop, self.trips, self.step, self.go, self.journal = loop, trips, step, go, journal
        self.most = None if trips is None else max(integers.upper(trips), 0)
        self.inside: Origins = frozenset({loop})
        self.control = self.inside | origins_of(trips, go)
        self.key = (loop, self.most, tuple(journal.signature))
        self.carry = Carry.recalled(self.key, journal) or Carry({failures.code(): NONE})
        self.stops = trips is None or go is not True
        self.unsettled, self.catcher = "", failures.catcher()

    def settle(self, *, may_pair: bool) -> Pairs:
        """Trace the step until a pass leaves the carry as it found it, or the first shows names that trade arrays."""
        trace = current()
        for turn in range(_MOST_PASSES):
            self.mark = trace.mark()
            code, stacked_items()[self.loop] = failures.code().value, 0
            self._enter()
            self.settled = False
            avals = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in (integers.raw(0), *self.initial)]
            # JAX caches traces by function, and bound methods compare equal, so each pass needs a function of its own.
            self.body = jax.make_jaxpr(lambda *leaves: self._trace_step(*leaves))(*avals)
            trace.unseal(self.mark, self.journal.outlives)
            self._check_stacking()
            if self.settled:
                self.carry.remember(self.key, self.journal)
                return []
            trace.rewind(self.mark, keeps_seals=True)
            failures.code().value = code
            if may_pair and not turn and (pairs := swapped_in(self.outcome, self.carry.entries)):
                return pairs
        self._give_up()

    def _check_stacking(self) -> None:
        """Stacking copies every array at every call, which only much work on each makes up for."""
        items = stacked_items()[self.loop]
        is_short = isinstance(self.trips, int) and self.trips <= _MOST_LAYERS and not self.stops
        if items <= _MANY_ITEMS or not is_short:
            return
        body, per_step = from_jaxpr(self.body), items / (self.most or 1)
        varying = dependents(body, body.params)
        ops = [op for op in walk(body.ops) if not varying.isdisjoint(op.outputs)]
        products = sum(multiplications(op) for op in ops if op.name == "dot")
        if products < _PRODUCTS_PER_ITEM * per_step and per_step > _ITEMS_PER_OPERATION * len(ops):
            cause = "It picks from a list of large arrays, which a compiled loop would have to copy."
            raise NeedsConstant(self.inside, cause, "Stack the arrays beforehand.", self.loop.place)

    def _give_up(self) -> NoReturn:
        name = f"`{self.unsettled}`" if self.unsettled else "A value"
        raise NeedsConstant(
            self.inside,
            f"{name} changes its shape or kind at every step of this loop.",
            "A compiled loop needs fixed shapes. Allocate it at full size and assign into it, or append to a list.",
            self.loop.place,
        )

    def _values(self, entries: list[Entry]) -> list[Any]:
        return [entry.get(self.inside) for entry in entries]

    def _enter(self) -> None:
        """Flatten the state as it is before the loop."""
        carry, values = self.carry, self._values(self.carry.entries)
        templates, describer = describe(values, self.journal.is_old)
        carry.layout.templates = [join(*pair) for pair in zip(carry.layout.templates, templates)]
        sharing = carry.layout.admit(describer, self.journal.start, self.inside)
        self.entering = Packer(self.journal.is_old)
        leaves = carry.layout.pack(values, sharing, self.entering)
        self.initial = blocks.slot_values(list(carry.slots)) + leaves

    def _install(self, leaves: Sequence[Any], origins: Origins) -> tuple[Unpacker, list[Any]]:
        for (slot, written), leaf in zip(self.carry.slots.items(), leaves):
            slot.assign(leaf, origins | written)
        unpacker = Unpacker(leaves[len(self.carry.slots) :], origins)
        values = self.carry.layout.unpack(unpacker)
        for entry, value in zip(self.carry.entries, values):
            entry.put(value, self.inside)
        return unpacker, values

    def _trace_step(self, count: Raw, *leaves: Raw) -> list[Raw]:
        def body() -> Bool:
            self.unpacker, _ = self._install(leaves, self.inside)
            last = () if self.trips is None else (integers.form(self.trips).shifted(-1),)
            symbol = Symbol(0, 2**60 if self.most is None else self.most - 1, uppers=last)
            step = functools.partial(self.step, Scalar(count, Kind.PYTHON, self.inside, symbol.form))
            return self.catcher.step(step) if self.catcher else step()

        outcome = self.outcome = blocks.run(self.journal, self.control, body)
        if outcome.live and outcome.value is not True:
            self.stops, self.control = True, self.control | origins_of(outcome.value)
        carry, slot_count = self.carry, len(self.carry.slots)
        for slot, (_, origins) in outcome.writes.items():
            carry.slots[slot] = carry.slots.get(slot, NONE) | origins
        self.strides, self.leaving = {}, []
        if not outcome.live:
            self.settled = len(carry.slots) == slot_count
            with outcome.resumed():
                slots = [slot.value if slot in outcome.writes else leaf for slot, leaf in zip(carry.slots, leaves)]
            return [np.False_, *slots, *leaves[slot_count:]]
        return self._leave(outcome, len(carry.slots) == slot_count)

    def _leave(self, outcome: Outcome, same_slots: bool) -> list[Raw]:
        """Flatten the state at the end of a step, if it fits the carry. If not, widen the carry."""
        carry = self.carry
        entries = self.journal.entries([outcome.changes], carry.entries)
        known = dict(zip(carry.entries, carry.layout.templates))
        new = [entry for entry in entries if entry not in known]
        known.update(zip(new, describe(self._values(new), self.journal.is_old)[0]))
        with outcome.resumed():
            values = self._values(entries)
            self.leaving, describer = describe(values, self.journal.is_old)
            room = functools.partial(room_for, self.loop, self.trips, self.control)
            templates = [join(known[entry], left, room) for entry, left in zip(entries, self.leaving)]
            layout = Layout(templates)
            if entries[: len(carry.entries)] == carry.entries:
                layout.links, layout.sealed = dict(carry.layout.links), set(carry.layout.sealed)
            sharing = layout.admit(describer, self.journal.start, self.inside, ("apart", self.loop))
            self.settled = same_slots and entries == carry.entries and layout == carry.layout
            self._check_shapes(entries, known, templates)
            carry.entries, carry.layout = entries, layout
            if not self.settled:
                return []
            self._check_copies(outcome)
            packer = Packer(self.journal.is_old)
            leaves = layout.pack(values, sharing, packer)
            self._find_strides(leaves, packer)
            return [integers.flag(outcome.value), *blocks.slot_values(list(carry.slots)), *leaves]

    def _find_strides(self, leaves: list[Raw], packer: Packer) -> None:
        """The integers that leave a step a constant away from how they entered it."""
        for position, entered in self.unpacker.forms.items():
            if id(leaves[position]) in packer.forms:
                stride = integers.form(packer.forms[id(leaves[position])][1]).minus(entered)
                if not stride.terms:
                    self.strides[len(self.carry.slots) + position] = stride.const

    def _check_shapes(self, entries: list[Entry], before: dict[Entry, Template], after: list[Template]) -> None:
        for entry, template in zip(entries, after):
            if template != before[entry]:
                self.unsettled = entry.name(self.journal.names()) or self.unsettled
                shapes = sum(isinstance(variant, Tensor) for variant in template)
                # With packed text there is a better way to try: the same text as a constant.
                shapes += sum(isinstance(variant, Words) for variant in template) * bool(all_stores())
                if shapes > _MOST_SHAPES or (
                    len(before[entry]) > _MANY_VARIANTS and len(template) > 2 * len(before[entry])
                ):
                    self._give_up()

    def _check_copies(self, outcome: Outcome) -> None:
        """What the end of a step does to an array matters to the start of the next."""
        for slot in outcome.writes:
            if (found := current().seals.get(id(slot))) is not None:
                raise buffers.lost_write(
                    found, f"`{name}`" if (name := self.journal.names().get(id(slot))) else "An array"
                )
        for slot, place in outcome.disputed.items():
            if slot.born < self.journal.start and slot in outcome.block.reads and slot not in disputed():
                raise dispute(place)

    def emit(self, unroll: int) -> None:
        trace = current()
        raised = trace.failures[self.mark.failures :]
        traced = TracedLoop(self.body, self.initial, self.strides, self.trips, self.go, self.stops, raised)
        scope = f"loop{trace.tick()}"
        with jax.named_scope(scope):
            if trace.is_inline:  # No program is made around it.
                leaves = call_traced(jax.make_jaxpr(lambda: traced.emit(unroll))())
            else:
                leaves = traced.emit(unroll)
        self._finish(leaves)
        names = self.journal.names()
        carried = {entry.name(names) for entry in self.carry.entries}
        carried |= {names.get(id(slot), "") for slot in self.carry.slots}
        verdict = "compiled loop" if traced.scan_length is None else "scan"
        trace.note(verdict, "", tuple(sorted(carried - {""})), scope)
        if not self.outcome.live and self._surely_runs():
            raise Halt

    def _surely_runs(self) -> bool:
        return self.go is True and (self.trips is None or integers.lower(self.trips) > 0)

    def _finish(self, leaves: list[Any]) -> None:
        if not self.stops:
            assert self.trips is not None
            for position, stride in self.strides.items():
                start = self.entering.forms.get(id(self.initial[position]))
                if start and isinstance(self.trips, int) and not isinstance(start[1], Scalar):
                    leaves[position] = int(start[1]) + self.trips * stride
        disputed().update({s: p for s, p in self.outcome.disputed.items() if s.born < self.journal.start})
        _, values = self._install(leaves, self.control)
        if self._surely_runs():
            self._drop_initial_variants(values)

    def _drop_initial_variants(self, values: list[Any]) -> None:
        """At least one step ran, so what only the first could start with is gone."""
        for entry, value, template in zip(self.carry.entries, values, self.leaving):
            only = template[0] if len(template) == 1 else None
            if isinstance(value, Mixed) and isinstance(only, Number) and not only.cases:
                keys = [type_key(describe_number(each, False)) for each in (value.promoted, *value.cases)]
                entry.put((value.promoted, *value.cases)[keys.index(type_key(only))], self.inside)
            elif isinstance(value, Choice) and only:
                own = tuple(outline(each, self.journal.is_old)[0] for each in value.alternatives)
                at = position_of(own, template[0].key, getattr(template[0], "family", None))
                entry.put(value if at is None else value.alternatives[at], self.inside)
