"""A function that calls itself to a depth that the data decides.

Its body is traced until the types of its arguments, of its result and of the state that it changes have settled, as a
loop's step is. Arrays and objects from before the outermost call keep their identity. Those that a call makes go to
other calls by value, and are sealed.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr

from autoloop.passes.recursion import call_p, run_recursive
from autoloop.staging.control import blocks
from autoloop.staging.control.journal import Entry, Journal
from autoloop.staging.state import seals, surroundings
from autoloop.staging.templates.capacity import room_for
from autoloop.staging.templates.joining import Room, join
from autoloop.staging.templates.merging import Layout, describe
from autoloop.staging.templates.packing import Packer
from autoloop.staging.templates.unpacking import Unpacker
from autoloop.tracing import failures, places
from autoloop.tracing.context import Slot, current
from autoloop.tracing.origins import DATA, Loop
from autoloop.tracing.signals import Halt, refuse
from autoloop.values import buffers, crops, integers
from autoloop.values.array import Array
from autoloop.values.buffers import Storage
from autoloop.values.checks import raise_when
from autoloop.values.raw import Raw
from autoloop.values.traced import Traced
from autoloop.values.views import View

_MOST_PASSES = 24


class _Part(Traced):
    """An argument that is a view of an array from before the recursion. Only its position and lengths are passed."""

    def __init__(self, array: Array) -> None:
        self.array = array

    @staticmethod
    def from_parts(parts: Sequence[Any]) -> _Part:
        like, *numbers = parts
        view = like.view.with_numbers(numbers)
        axes = tuple(
            axis._replace(bound=crops.bound_for(axis.length, 1 if axis.base is None else like.buffer.shape[axis.base]))
            for axis in view.axes
        )
        return _Part(Array(like.buffer, View(view.origin, axes), like.kind))

    def parts(self) -> tuple[Any, ...]:
        array = self.array
        key = "like", id(array.buffer), tuple(axis.base for axis in array.view.axes)
        like = current().blocks[0].memo.setdefault(key, (_Like(array), None))[0]
        return like, *array.view.numbers

    def family(self) -> Hashable:
        return self.parts()[0]


class _Like:
    def __init__(self, array: Array) -> None:
        self.buffer, self.view, self.kind = array.buffer, array.view, array.kind


class _Crossing:
    """How some values pass between calls. `has_grown` says that one did not fit."""

    def __init__(self, journal: Journal, room: Room) -> None:
        self.journal, self.room, self.layout, self.has_grown = journal, room, Layout([]), False

    def leaves(self, values: Sequence[Any], *, seal: bool, widen: bool = True) -> list[Raw]:
        templates, describer = describe(values, self.journal.is_old)
        old, room = self.layout, self.room if widen else None
        joined = [join(known, new, room) for known, new in zip(old.templates, templates)]
        self.layout = Layout(joined + templates[len(joined) :], dict(old.links), set(old.sealed))
        for sighting in describer.sightings if seal else ():
            if not self.journal.is_old(sighting.value):
                seals.seal(sighting.value, DATA)
        sharing = self.layout.admit(describer, self.journal.start, DATA)
        self.has_grown |= self.layout != old
        return self.layout.pack(values, sharing, Packer(self.journal.is_old))

    def avals(self) -> list[Any]:
        return [jax.core.ShapedArray(each.shape, each.dtype) for each in jax.eval_shape(self.layout.blank)]

    def values(self, leaves: Iterator[Raw]) -> list[Any]:
        return self.layout.unpack(Unpacker(leaves, DATA))


class Recursion:
    """`body` takes the list of arguments."""

    def __init__(self, body: Callable[[list[Any]], Any], arguments: list[Any], roots: Sequence[Any]) -> None:
        self.body, self.first, self.roots = body, arguments, [*roots, *arguments]
        self.handler_count, self.catcher = len(failures.handlers()), failures.catcher()
        self.slots: dict[Slot, None] = {failures.code(): None}
        self.entries: list[Entry] = []
        self.as_parts: set[int] = set()
        self.limit = surroundings.outside().read(
            ("setting", "recursion"), "the recursion limit", _recursion_limit, is_input=True
        )

    def run(self) -> Any:
        trace, loop = current(), Loop(places.stack(), places.here())
        trace.uses.cropping = trace.uses.recursion = True
        with Journal(self.roots) as self.journal:
            room = functools.partial(room_for, loop, None, DATA)
            self.state, self.arguments, self.result = (_Crossing(self.journal, room) for _ in range(3))
            surroundings.outside().shared.append(
                roots := tuple(self.roots)
            )  # Any call may change what any other was given.
            try:
                body, operands, state_count = self._settle()
            finally:
                surroundings.outside().shared[:] = [each for each in surroundings.outside().shared if each is not roots]
        with jax.named_scope(scope := f"loop{trace.tick()}"):
            leaves = run_recursive(body, self.journal.start, operands, state_count)
        trace.note("compiled recursion", scope=scope)
        return self._returned(leaves)

    def _settle(self) -> tuple[ClosedJaxpr, list[Raw], int]:
        trace = current()
        mark = trace.mark()
        for _ in range(_MOST_PASSES):
            state = self._state_leaves(seal=False, widen=False)
            arguments = self.arguments.leaves(self._passed(self.first), seal=False, widen=False)
            operands, sizes = [*state, integers.raw(1), *arguments], self._sizes()
            self.state.has_grown = self.arguments.has_grown = self.result.has_grown = False
            avals = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in operands]
            body = jax.make_jaxpr(lambda *leaves: self._trace_body(iter(leaves)))(*avals)
            trace.unseal(mark, self.journal.outlives)
            if sizes == self._sizes() and not any(each.has_grown for each in (self.state, self.arguments, self.result)):
                return body, operands, len(state)
            trace.rewind(mark, keeps_seals=True)
        refuse(
            "The arguments or the result of this recursive function change their shape or kind at every level.",
            "Pass numbers and arrays, and keep a tree in arrays of positions.",
        )

    def _sizes(self) -> tuple[int, ...]:
        return len(self.slots), len(self.as_parts)

    def _passed(self, arguments: list[Any]) -> list[Any]:
        for k, (value, first) in enumerate(zip(arguments, self.first)):
            if value is not first and self._is_part(value) and k not in self.as_parts:
                self.as_parts.add(k)
                self.arguments.layout = Layout([])
        return [_Part(each) if k in self.as_parts and self._is_part(each) else each for k, each in enumerate(arguments)]

    def _is_part(self, value: object) -> bool:
        return isinstance(value, Array) and isinstance(value.buffer, Storage) and self.journal.outlives(value.buffer)

    def _state_leaves(self, *, seal: bool, widen: bool = True) -> list[Raw]:
        entries = self.journal.entries([self.journal.changes()], self.entries)
        if entries[: len(self.entries)] != self.entries:
            self.state.layout = Layout([])
        self.entries = entries
        for block in current().blocks:
            if block.start > self.journal.start:
                self.slots.update(dict.fromkeys(filter(self.journal.outlives, block.undo)))
        leaves = self.state.leaves([entry.get(DATA) for entry in entries], seal=seal, widen=widen)
        return blocks.slot_values(list(self.slots)) + leaves

    def _install(self, leaves: Iterator[Raw]) -> None:
        for slot in self.slots:
            if (found := current().seals.get(id(slot))) is not None:
                raise buffers.lost_write(found, "An array")
            slot.assign(next(leaves), DATA)
        for entry, value in zip(self.entries, self.state.values(leaves)):
            entry.put(value, DATA)
        for slot in self.slots:
            for mirror, home in slot.mirrors() if isinstance(slot, Storage) else ():
                if not self.journal.outlives(mirror):
                    mirror.refresh(home, DATA)

    def _trace_body(self, leaves: Iterator[Raw]) -> list[Raw]:
        def body() -> Any:
            self._install(leaves)
            entered.update({slot: slot.value for slot in self.slots})
            self.depth = integers.bounded(next(leaves), 1, 2**40, DATA)
            values = [each.array if isinstance(each, _Part) else each for each in self.arguments.values(leaves)]
            call = functools.partial(self.body, values)
            return self.catcher.region(call) if self.catcher else call()

        entered: dict[Slot, Raw] = {}
        outcome = blocks.run(self.journal, DATA, body)
        with outcome.resumed():
            if outcome.live:
                return self._state_leaves(seal=True) + self.result.leaves([outcome.value], seal=False)
            self.slots.update(dict.fromkeys(outcome.writes))
            slots = [slot.value if slot in outcome.writes else entered.get(slot, slot.value) for slot in self.slots]
            return slots + self.state.layout.blank() + self.result.layout.blank()

    def call(self, arguments: list[Any]) -> Any:
        """From inside the body."""
        within = failures.handlers()[self.handler_count :]
        if any(each.kinds() or (self.catcher and not each.catcher) for each in within):
            refuse(
                "A recursive call is inside a `try` or a `with` that may catch what it raises.",
                "Catch the exception around the outermost call, or return a flag.",
            )
        depth = integers.add(self.depth, 1)
        raise_when(integers.less(self.limit, depth), RecursionError, "maximum recursion depth exceeded")
        given = self.arguments.leaves(self._passed(arguments), seal=True)
        operands = [*self._state_leaves(seal=True), integers.raw(depth), *given]
        slots = (jax.core.ShapedArray(slot.value.shape, slot.value.dtype) for slot in self.slots)
        out_avals = (*slots, *self.state.avals(), *self.result.avals())
        return self._returned(call_p.bind(*operands, callee=self.journal.start, out_avals=out_avals))

    def _returned(self, leaves: Sequence[Raw]) -> Any:
        self._install(rest := iter(leaves))
        if not self.result.layout.templates:
            raise Halt
        [value] = self.result.values(rest)
        if catcher := failures.catcher():
            catcher.resume()
        return value


def _recursion_limit(walk: object) -> int:
    return sys.getrecursionlimit()
