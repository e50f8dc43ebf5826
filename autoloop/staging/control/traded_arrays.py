"""Loops whose names trade arrays, as in `u, v = v, u`. After two steps each name has its own array again.

So they run two steps at a time, and neither copy an array nor keep track of which is which.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autoloop.staging.control import branches
from autoloop.staging.control.blocks import Outcome
from autoloop.staging.control.journal import Entry
from autoloop.staging.state import objects
from autoloop.tracing.origins import NONE
from autoloop.values import integers
from autoloop.values.array import Array
from autoloop.values.integers import Bool, Int

Pairs = list[tuple[Entry, Entry]]
Step = Callable[[Any], Bool]


def swapped_in(outcome: Outcome, entries: Sequence[Entry]) -> Pairs:
    """The entries that hold each other's array or object after the block."""
    named = [entry for entry in entries if objects.is_mutable(owner := entry.owner.value) and not _is_sequence(owner)]
    before = [entry.get(NONE) for entry in named]
    with outcome.resumed():
        after = [entry.get(NONE) for entry in named]
    movable = [k for k, value in enumerate(before) if isinstance(value, Array) or objects.is_mutable(value)]
    pairs = [(i, j) for i in movable for j in movable if i < j and after[i] is before[j] and after[j] is before[i]]
    is_one_to_one = len({k for pair in pairs for k in pair}) == 2 * len(pairs)
    return [(named[i], named[j]) for i, j in pairs] if is_one_to_one else []


def _is_sequence(owner: object) -> bool:
    return isinstance(owner, objects.SEQUENCES)


class TwoSteps:
    """A loop that ends between two steps trades the names back, and `finish` trades them again."""

    def __init__(self, pairs: Pairs, trips: Int | None, step: Step, roots: Sequence[Any], go: Bool) -> None:
        self.pairs, self.step, self.roots = pairs, step, roots
        self.count = None if trips is None else integers.maximum(trips, 0)
        self.trips = None if self.count is None else integers.quotient(self.count, 2)
        self.state = {"going": go, "midway": False}

    def reaches(self) -> tuple[Any, ...]:
        return (self.state, *self.roots)

    def __call__(self, count: Int) -> Bool:
        first = integers.mul(count, 2)
        going = branches.cond(self.step(first), lambda: self.step(integers.add(first, 1)), self._stop_midway)
        self.state["going"] = going
        return going

    def _stop_midway(self) -> bool:
        self._trade()
        self.state["midway"] = True
        return False

    def _trade(self) -> None:
        for a, b in self.pairs:
            first, second = a.get(NONE), b.get(NONE)
            a.put(second, NONE)
            b.put(first, NONE)

    def finish(self) -> None:
        branches.cond(self.state["midway"], self._trade, lambda: None)
        if self.count is not None and self.trips is not None:
            last = integers.mul(self.trips, 2)
            is_left = integers.both(self.state["going"], integers.less(last, self.count))
            branches.cond(is_left, lambda: self.step(last), lambda: False)
