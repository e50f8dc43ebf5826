"""Iterables as a length and a way to get any item, which is what a compiled loop needs."""

from __future__ import annotations

import collections
import enum
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from autoloop.staging.containers import lists, stand_ins
from autoloop.staging.containers.encoded import Encoded
from autoloop.staging.containers.letters import Spelled
from autoloop.staging.containers.ragged import Row
from autoloop.staging.control import branches
from autoloop.staging.state import anatomy, hidden_state, objects
from autoloop.staging.templates import key_order
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.rows import has_rows, length_of
from autoloop.tracing import places
from autoloop.tracing.context import current
from autoloop.tracing.signals import need_constant, refuse
from autoloop.values import integers, subscripts
from autoloop.values.array import Array, adopt
from autoloop.values.checks import raise_when
from autoloop.values.forms import assume_not_positive
from autoloop.values.integers import Int
from autoloop.values.scalar import Scalar, dtype_of, is_number, kind_of
from autoloop.values.traced import Traced, origins_of

_LONG = 64
_LONG_TEXT = 12


class Fit(enum.IntEnum):
    """How well the items suit a compiled loop. Zipping takes the greatest."""

    ARRAY = 0
    BLOCKS = 1  # Python containers of one structure, with arrays inside
    ITEMS = 2  # numbers or arrays of one type, in a Python container
    MIXED = 3


class Steps(NamedTuple):
    """`length()` may be negative for none, and `None` for no end."""

    length: Callable[[], Any]
    at: Callable[[Any], Any]
    fit: Fit = Fit.ARRAY


Source = Steps | Iterator[Any]


class Range(Traced):
    """A `range` with traced arguments."""

    python_type = range

    def __init__(self, start: Int, stop: Int, step: Int) -> None:
        self.start, self.stop, self.step = start, stop, step

    @staticmethod
    def from_parts(parts: Sequence[Any]) -> Any:
        return Range(*parts) if any(isinstance(part, Scalar) for part in parts) else range(*parts)

    def parts(self) -> tuple[Any, ...]:
        return self.start, self.stop, self.step

    @property
    def origins(self) -> Any:
        return origins_of(self.parts())

    def __iter__(self) -> Iterator[Any]:
        return pull(range_steps(self))


class Lazy:
    """A one-shot iterator that a loop can also take whole: as `source()`, or as `push(body, stop)`."""

    def __init__(
        self, source: Callable[[], Source], push: Callable[..., None] | None = None, filters: bool = False
    ) -> None:
        self.source, self.push, self.filters = source, push, filters
        self.native: Iterator[Any] | None = None
        hidden_state.note_birth(self)

    def reaches(self) -> tuple[Any, ...]:
        return self.source, self.push

    def spend(self) -> None:
        hidden_state.touch(self)
        self.native = _spent()

    def __iter__(self) -> Lazy:
        return self

    def _started(self) -> Any:
        hidden_state.touch(self)
        self.native = self.native or pull(self.source())
        return self.native

    def __next__(self) -> Any:
        return next(self._started())

    def __getattr__(self, name: str) -> Any:
        if name not in ("send", "throw", "close"):
            raise AttributeError(name)
        return getattr(self._started(), name)


def _spent() -> Iterator[Any]:
    refuse("An iterator is used again after a loop has run over it.", "Make a list of it, or make it anew.")
    yield


def range_steps(value: Any) -> Steps:
    start, stop, step = value.start, value.stop, value.step
    forward = integers.less(0, step)
    span = integers.select(forward, integers.sub(stop, start), integers.sub(start, stop))
    stride = integers.within(integers.select(forward, step, integers.sub(0, step)), 1, 2**62)
    length = span
    if not integers.same(stride, 1):
        length = integers.quotient(integers.add(integers.maximum(span, 0), integers.sub(stride, 1)), stride)

    def at(count: Int) -> Int:
        index = integers.add(start, integers.mul(count, step))
        if isinstance(step, Scalar):
            return integers.within(
                index, *(f(map(g, (start, stop))) for f, g in ((min, integers.lower), (max, integers.upper)))
            )
        if isinstance(count, Scalar):
            assume_not_positive(integers.form(index).minus(integers.form(stop)).times(1 if step > 0 else -1).shifted(1))
        return index

    return Steps(lambda: length, at)


def make_range(*args: Any) -> Any:
    if not 1 <= len(args) <= 3:
        raise TypeError(f"range expected 1 to 3 arguments, got {len(args)}")
    numbers = list(map(integers.as_index, args))
    start, stop, step = (0, numbers[0], 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    raise_when(integers.equal(step, 0), ValueError, "range() arg 3 must not be zero")
    return Range.from_parts((start, stop, step))


def source_of(iterable: object) -> Source:
    value = adopt(iterable) if isinstance(iterable, (np.ndarray, jax.Array)) else iterable
    value = branches.bound(value)
    if isinstance(value, (range, Range)):
        return range_steps(value)
    if isinstance(value, Array):
        if not value.ndim:
            raise TypeError("iteration over a 0-d array")
        return Steps(lambda: value.shape[0], lambda k: subscripts.get(value, k))
    if type(value) in (list, collections.deque) or isinstance(value, tuple):
        return _sequence_steps(value)
    if isinstance(value, (Row, Spelled)):
        return Steps(lambda: value.length, value.item)
    if isinstance(value, Encoded) and value.ndim:
        return Steps(lambda: value.shape[0], functools.partial(value.rules.get_item, value))
    if isinstance(value, Encoded) and value.dtype.names:
        return _sequence_steps(tuple(value.rules.get_item(value, name) for name in value.dtype.names))
    if isinstance(value, Choice):
        return _choice_steps(value)
    if isinstance(value, Lazy) and value.native is None:
        value.spend()
        return value.source()
    if isinstance(value, Traced):
        if isinstance(value, Scalar):
            raise TypeError(f"'{value.python_type.__name__}' object is not iterable")
        value.constant("as something to loop over")
    return _other_source(value)


def _sequence_steps(sequence: Any) -> Steps:
    first_length = length_of(sequence)

    def length() -> Int:
        now = length_of(sequence)
        if isinstance(sequence, collections.deque):
            raise_when(
                integers.negate(integers.equal(now, first_length)), RuntimeError, "deque mutated during iteration"
            )
        return now

    return Steps(length, lambda k: lists.item_at(list(sequence), k), _fit(list(sequence)))


def _choice_steps(value: Choice) -> Steps:
    if any(isinstance(each, objects.StandIn) for each in value.alternatives):
        return _snapshot_steps(value)
    if not all(
        isinstance(each, (list, tuple, Array, range, Range, Row)) or each is None for each in value.alternatives
    ):
        value.constant("to choose what a loop runs over")
    rules = Traced.rules
    growable = [each for each in value.alternatives if isinstance(each, list)]
    first_lengths, first = list(map(length_of, growable)), rules.call(len, value)

    def length() -> Int:
        unchanged = all(map(integers.same, first_lengths, map(length_of, growable)))
        return first if unchanged else rules.call(len, value)

    return Steps(length, lambda k: rules.get_item(value, k))


def _snapshot_steps(value: Choice) -> Steps:
    """The keys of one of several sets or dicts, as they are now."""
    rules = Traced.rules
    if not all(issubclass(rules.call(type, each), (set, dict)) for each in value.alternatives):
        value.constant("to choose what a loop runs over")
    steps = _sequence_steps(branches.for_each(value, functools.partial(rules.call, list)))

    def length() -> Int:
        changed = integers.differ(rules.call(len, value), steps.length())
        raise_when(changed, RuntimeError, "the set or dictionary changed size during iteration")
        return steps.length()

    return steps._replace(length=length)


def _other_source(value: Any) -> Source:
    cls = type(value)
    if isinstance(value, dict):
        require_all_keys(value)
    if issubclass(cls, (dict, set, frozenset, str, bytes, *objects.DICT_VIEWS)):
        entries = list(value)
        if isinstance(value, (set, frozenset)):
            note_hashing(entries)
        watched = anatomy.split(value) is not None

        def length() -> int:
            if watched and len(value) != len(entries):
                raise RuntimeError(f"{cls.__name__} changed size during iteration")
            return len(entries)

        is_long_text = isinstance(value, str) and len(value) > _LONG_TEXT
        fit = Fit.ITEMS if is_long_text else Fit.MIXED if isinstance(value, (dict, set)) else _fit(entries)
        return Steps(length, lambda k: lists.item_at(entries, k), fit)
    if objects.keeps_state_in_attributes(cls) and hasattr(cls, "__iter__"):
        iterator = Traced.rules.call(cls.__iter__, value)
        return _user_items(iterator) if objects.keeps_state_in_attributes(type(iterator)) else source_of(iterator)
    if hidden_state.has_hidden_state(value):
        hidden_state.touch(value)
    return iter(value)


def note_hashing(values: Sequence[Any]) -> None:
    if not all(map(_hashes_alike, values)):
        current().uses.of_this_process = "it depends on a hash or on the order of a set, which differ between processes"


def _hashes_alike(value: object) -> bool:
    return all(map(_hashes_alike, value)) if type(value) is tuple else type(value) in (bool, int)


def _user_items(iterator: Any) -> Iterator[Any]:
    while True:
        try:
            yield Traced.rules.call(type(iterator).__next__, iterator)
        except StopIteration:
            return


def require_all_keys(mapping: dict[Any, Any], *, in_order: bool = True) -> None:
    for value in dict.values(mapping):
        if isinstance(value, Choice) and value.may_be_unbound:
            use = f"to decide which keys {places.name_of(mapping) or 'a dict'} has"
            with stand_ins.keying(mapping):
                value.constant(use, "Give the dict all its keys before the loop or branch.")
    if in_order:
        key_order.require_traced_order(mapping)


def known_length(steps: Steps) -> int | None:
    length = steps.length()
    if isinstance(length, Scalar):
        need_constant(length.origins, "as the number of items to take one by one", "Use a loop, or `np.array`.")
    return length


def pull(source: Source) -> Iterator[Any]:
    if not isinstance(source, Steps):
        return source

    def items() -> Iterator[Any]:
        count = 0
        while (length := known_length(source)) is None or count < length:
            yield source.at(count)
            count += 1

    return items()


def _fit(entries: list[Any]) -> Fit:
    if has_rows(entries):
        return Fit.ARRAY
    if all(map(is_number, entries)) and len(entries) > _LONG:
        return Fit.ITEMS
    structures = {_structure(entry, 0) for entry in entries}
    if len(structures) != 1:
        return Fit.MIXED
    return Fit.BLOCKS if not isinstance(entries[0], Array) and "array" in repr(structures.pop()) else Fit.ITEMS


def _structure(value: object, depth: int) -> Hashable:
    if is_number(value):
        return str(dtype_of(value)), kind_of(value)
    if isinstance(value, Array):
        return "array", value.bounds, str(value.dtype)
    parts = anatomy.split(value) if depth < 16 and not (callable(value) and not objects.is_mutable(value)) else None
    if parts is None:
        return objects.Pin(value)
    return hash(parts[0]), tuple(_structure(each, depth + 1) for each in parts[1])
