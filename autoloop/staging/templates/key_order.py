"""The order of a dict's keys, which the data decides if compiled loops and branches add them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from jax import lax

from autoloop.staging.state import surroundings
from autoloop.staging.state.objects import UNBOUND
from autoloop.staging.templates.choice import Choice
from autoloop.tracing import failures
from autoloop.tracing.context import PerTrace, Slot, current
from autoloop.tracing.origins import DATA, NONE
from autoloop.tracing.signals import need_constant
from autoloop.values import integers
from autoloop.values import raw as raws
from autoloop.values.buffers import is_case
from autoloop.values.integers import Bool
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind

_key_times = PerTrace(dict[int, "KeyTimes"])

T = TypeVar("T")

_NEVER = np.int32(0)


class KeyTimes:
    """When each key of `mapping` was added, by a clock that runs with the program. It is as old as the dict."""

    def __init__(self, mapping: dict[Any, Any], born: int) -> None:
        self.mapping, self.born = mapping, born
        self.clock = self.new_slot()
        self.added: dict[Any, Slot] = {}

    def new_slot(self) -> Slot:
        slot = Slot(np.zeros((), np.int32))
        slot.born = self.born
        return slot

    def stamp(self, key: Any, when: Bool) -> None:
        if key not in self.added:
            self.added[key] = self.new_slot()
        is_new = integers.flag(when)
        self.clock.assign(lax.add(self.clock.value, raws.cast(is_new, _NEVER.dtype)))
        self.added[key].assign(lax.select_n(is_new, self.added[key].value, self.clock.value))


def put(mapping: dict[Any, Any], key: Any, value: Any) -> None:
    """`mapping[key] = value`, for a key that is known."""
    note_write(mapping, key)
    mapping[key] = value


def note_write(mapping: dict[Any, Any], key: Any, when: Bool = True) -> None:
    """The key is about to be assigned, if `when` holds."""
    _trace, missing = current(), integers.both(when, _is_missing(dict.get(mapping, key, UNBOUND)))
    if missing is not False:
        outermost = next((journal for journal in surroundings.open_journals() if journal.is_old(mapping)), None)
        if outermost and id(mapping) not in _key_times():
            _key_times()[id(mapping)] = KeyTimes(mapping, outermost.start - 1)
        if times := _key_times().get(id(mapping)):
            times.stamp(key, missing)


def resume(mapping: dict[Any, Any], times: Sequence[Any]) -> None:
    """A new dict stands for one whose keys had these times."""
    trace = current()
    resumed = _key_times()[id(mapping)] = KeyTimes(mapping, trace.tick())
    for key, time in zip(mapping, times):
        resumed.added[key] = resumed.new_slot()
        resumed.added[key].value = time.raw if isinstance(time, Scalar) else np.asarray(time, _NEVER.dtype)
        resumed.clock.value = lax.max(resumed.clock.value, resumed.added[key].value)


def copied(original: dict[Any, Any], copy: T) -> T:
    if isinstance(copy, dict) and (times := times_of(original)):
        resume(copy, times)
    return copy


def _is_missing(value: object) -> Bool:
    if not (isinstance(value, Choice) and value.may_be_unbound):
        return value is UNBOUND
    cases = (is_case(value.selector, k) for k, each in enumerate(value.alternatives) if each is UNBOUND)
    return functools.reduce(integers.either, cases)


def times_of(mapping: dict[Any, Any]) -> list[Scalar] | None:
    """A time for each key, if their order is open. Keys of equal times are in the order that they have now."""
    times = _key_times().get(id(mapping))
    if times is None or not any(key in times.added for key in list(mapping)[:-1]):
        return None
    values = (times.added[key].value if key in times.added else _NEVER for key in mapping)
    return [Scalar(value, Kind.NUMPY, NONE) for value in values]


def require_traced_order(mapping: dict[Any, Any]) -> None:
    """The trace is about to rely on the order in which it met the keys."""
    for earlier, later in itertools.pairwise(times_of(mapping) or ()):
        cause = "The data decides in which order a dict gets its keys, and the function goes on to use that order."
        fix = "Give the dict all its keys before the loop or branch."
        if later.raw is not _NEVER or earlier.raw is not _NEVER:
            failures.refuse_when(lax.gt(earlier.raw, later.raw), cause, fix, always=True)


def require_settled(mapping: dict[Any, Any]) -> None:
    """The keys are about to be reordered in a way that times cannot express."""
    trace = current()
    if id(mapping) in _key_times() or any(journal.is_old(mapping) for journal in surroundings.open_journals()):
        origins = trace.control_since(0) or DATA
        need_constant(origins, "to decide when a key moves to the front of a dict", "Keep the order in a list.")
