"""A loop as one JAX loop: its step is traced until what it carries stops changing type."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import jaxpr_as_fun

from autoloop.staging import blocks, seals
from autoloop.staging.blocks import Outcome
from autoloop.staging.carry import Carry
from autoloop.staging.choice import Choice
from autoloop.staging.describing import outline
from autoloop.staging.joining import join
from autoloop.staging.journal import Entry, Journal
from autoloop.staging.merging import Layout, describe
from autoloop.staging.packing import Packer, Unpacker, avals_of
from autoloop.staging.templates import Template, Tensor, position_of
from autoloop.tracing import failures, limits
from autoloop.tracing.context import current
from autoloop.tracing.origins import NONE, Loop, Origins, only_inputs
from autoloop.tracing.signals import NeedsConstant, refuse
from autoloop.values import buffers, integers
from autoloop.values.array import dispute
from autoloop.values.forms import Symbol
from autoloop.values.integers import Bool, Int
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, origins_of

_MOST_PASSES = 40
_MOST_SHAPES = 3
_FIRST_CAPACITY = 1024
_RESERVED_BYTES = 2**24
"""A list that may need more than this starts small, if the call can start over."""

# Past these lengths a counted loop ends at an error. Shorter ones run on, which keeps them scans.
_LONG_WITH_RAISE, _LONG = 10**5, 10**8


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
        staged.settle()
    staged.emit(unroll)


class _StagedLoop:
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
        self.unsettled = ""

    def settle(self) -> None:
        trace = current()
        seal_count, self.failure_count, note_count = len(trace.seals), len(trace.failures), len(trace.notes)
        for _ in range(_MOST_PASSES):
            del trace.failures[self.failure_count :], trace.notes[note_count:]
            code = failures.code().value
            self._enter()
            self.settled = False
            avals = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in (integers.raw(0), *self.initial)]
            self.body = jax.make_jaxpr(self._trace_step)(*avals)
            seals.forget_since(seal_count, self.journal.outlives)
            if self.settled:
                self.carry.remember(self.key, self.journal)
                return
            failures.code().value = code
        self._give_up()

    def _give_up(self) -> None:
        raise NeedsConstant(
            self.inside,
            f"`{self.unsettled}` changes its shape or kind at every step of this loop.",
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
            return self.step(Scalar(count, Kind.PYTHON, self.inside, symbol.form))

        outcome = self.outcome = blocks.run(self.journal, self.control, body)
        if outcome.live and outcome.value is not True:
            self.stops, self.control = True, self.control | origins_of(outcome.value)
        carry, slot_count = self.carry, len(self.carry.slots)
        for slot, (_, origins) in outcome.writes.items():
            carry.slots[slot] = carry.slots.get(slot, NONE) | origins
        self.strides: dict[int, int] = {}
        self.leaving: list[Template] = []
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
            templates = [join(known[entry], left, self._room) for entry, left in zip(entries, self.leaving)]
            layout = Layout(templates)
            if entries[: len(carry.entries)] == carry.entries:
                layout.links, layout.sealed = dict(carry.layout.links), set(carry.layout.sealed)
            sharing = layout.admit(describer, self.journal.start, self.inside)
            self.settled = same_slots and entries == carry.entries and layout == carry.layout
            self._check_shapes(entries, known, templates)
            carry.entries, carry.layout = entries, layout
            if not self.settled:
                return []
            self._check_copies(outcome)
            packer = Packer(self.journal.is_old)
            leaves = layout.pack(values, sharing, packer)
            for position, form in self.unpacker.forms.items():
                if id(leaves[position]) in packer.forms:
                    stride = integers.form(packer.forms[id(leaves[position])][1]).minus(form)
                    if not stride.terms:
                        self.strides[len(carry.slots) + position] = stride.const
            return [integers.flag(outcome.value), *blocks.slot_values(list(carry.slots)), *leaves]

    def _check_shapes(self, entries: list[Entry], before: dict[Entry, Template], after: list[Template]) -> None:
        for entry, template in zip(entries, after):
            if template != before[entry]:
                self.unsettled = self._name(entry, self.journal.names())
                if sum(isinstance(variant, Tensor) for variant in template) > _MOST_SHAPES:
                    self._give_up()

    def _check_copies(self, outcome: Outcome) -> None:
        """What the end of a step does to an array matters to the start of the next."""
        for slot in outcome.writes:
            if (found := current().seals.get(id(slot))) is not None:
                raise buffers.lost_write(found, "An array")
        for slot, place in outcome.disputed.items():
            if slot.born < self.journal.start and slot in outcome.block.reads and slot not in current().disputed:
                raise dispute(place)

    def _room(self, base: int, growth: int, item: Template) -> tuple[int, Hashable]:
        trace = current()
        item_bytes = sum(math.prod(shape) * dtype.itemsize for shape, dtype in avals_of(item)) or 1
        if only_inputs(origins_of(self.trips)):
            raise NeedsConstant(origins_of(self.trips), "It decides the length of a list.", "", self.loop.place)
        proven = math.inf if self.most is None else base + self.most * growth
        if proven * item_bytes <= _RESERVED_BYTES or (not trace.direct and proven * item_bytes <= limits.LIST_BYTES):
            return int(proven), None
        if not trace.direct:
            raise NeedsConstant(
                self.control,
                "A list grows in this loop, and under a JAX transformation its length needs a bound.",
                "Loop over `range(most)` and `break`, or call the function directly.",
                self.loop.place,
            )
        first = max(min(_FIRST_CAPACITY, _RESERVED_BYTES // item_bytes), 4 * growth)
        capacity = base + max(trace.decisions.capacities.get(self.loop, first), growth)
        if capacity >= proven:
            capacity, limit = int(proven), None
        else:
            limit = self.loop
        if capacity * item_bytes > limits.LIST_BYTES:
            refuse(f"A list built in this loop needs more than {limits.LIST_BYTES >> 30} GiB.", "Keep fewer items.")
        return capacity, limit

    def emit(self, unroll: int) -> None:
        trace, step = current(), jaxpr_as_fun(self.body)
        raised = trace.failures[self.failure_count :]
        long = _LONG_WITH_RAISE if any(failure.raised_by_user for failure in raised) else _LONG if raised else math.inf
        counted = isinstance(self.trips, int) and not self.stops and self.trips <= long
        scope = f"loop{trace.tick()}"

        def advance(state: tuple[Any, ...]) -> tuple[Any, ...]:
            count, go, *leaves = state
            for position, stride in self.strides.items():
                leaves[position] = lax.add(self.initial[position], lax.mul(count, integers.raw(stride)))
            going, *leaves = step(count, *leaves)
            return (lax.add(count, integers.raw(1)), going if self.stops else go, *leaves)

        def running(state: tuple[Any, ...]) -> Raw:
            count, go, code = state[:3]
            tests = [] if self.trips is None else [lax.lt(count, integers.raw(self.trips))]
            tests += [go] * self.stops + [lax.eq(code, np.int32(0))] * bool(trace.failures)
            return tests[0] if len(tests) == 1 else tests[0] & tests[1] & tests[-1]

        state: Any = (integers.raw(0), integers.flag(self.go), *self.initial)
        with jax.named_scope(scope):
            if counted:
                state = lax.scan(lambda state, _: (advance(state), None), state, length=self.trips, unroll=unroll)[0]  # type: ignore[arg-type]
            else:
                state = lax.while_loop(running, advance, state)
        self._finish(list(state[2:]))
        names = self.journal.names()
        carried = [self._name(entry, names) for entry in self.carry.entries] + [
            names.get(id(slot)) for slot in self.carry.slots
        ]
        trace.note("scan" if counted else "compiled loop", "", tuple(sorted(set(filter(None, carried)))), scope)

    def _finish(self, leaves: list[Any]) -> None:
        if not self.stops:
            assert self.trips is not None
            for position, stride in self.strides.items():
                start = self.entering.forms.get(id(self.initial[position]))
                if start and isinstance(self.trips, int) and not isinstance(start[1], Scalar):
                    leaves[position] = int(start[1]) + self.trips * stride
        current().disputed.update({s: p for s, p in self.outcome.disputed.items() if s.born < self.journal.start})
        _, values = self._install(leaves, self.control)
        if self.go is True and (self.trips is None or integers.lower(self.trips) > 0):
            # At least one step ran, so what only the first could start with is gone.
            for entry, value, template in zip(self.carry.entries, values, self.leaving):
                if isinstance(value, Choice) and len(template) == 1:
                    own = tuple(outline(each, self.journal.is_old)[0] for each in value.alternatives)
                    at = position_of(own, template[0].key, getattr(template[0], "family", None))
                    entry.put(value if at is None else value.alternatives[at], self.inside)

    @staticmethod
    def _name(entry: Entry, names: dict[int, str]) -> str:
        owner = names.get(id(entry.owner.value), "")
        if entry.key is None:
            return owner
        return (
            f"{owner}[{entry.key!r}]"
            if owner and isinstance(entry.owner.value, dict)
            else f"{owner}.{entry.key}".lstrip(".")
        )
