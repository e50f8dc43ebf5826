"""The keys and values of a set or dict, in the order in which they were added, and the way to find a key among them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from jax import lax

from autoloop.ir.cropping import OPEN
from autoloop.library.python import comparisons
from autoloop.library.python.hashing import check_key, hash_code, hash_codes
from autoloop.library.python.iterables import array_items, generator
from autoloop.library.table import call, xp
from autoloop.staging.containers import lists, stand_ins
from autoloop.staging.containers.ragged import Pool
from autoloop.staging.control import branches, iteration
from autoloop.staging.control.steps import make_range
from autoloop.staging.control.truth import truth
from autoloop.staging.state import objects
from autoloop.staging.state.objects import StandIn
from autoloop.staging.templates.rows import has_rows, length_of
from autoloop.staging.templates.unpacking import item_of
from autoloop.staging.templates.variants import Number
from autoloop.tracing.context import current, unnoted
from autoloop.tracing.origins import DATA, NONE
from autoloop.values import crops, integers, operands
from autoloop.values import raw as raws
from autoloop.values.array import Array
from autoloop.values.integers import Bool, Int
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind

_EMPTY, _VACATED = -1, -2
_DEAD = -1
_MOST = 2**31 - 1
_FIRST_SIZE = 16

Walk = tuple[Callable[[Int], Any], Callable[[Int], Any]]
"""Give the key, and the value, that has so many before it."""


class Spot(NamedTuple):
    """A key's position, or -1. In a hash table, also its hash and the slot that has it or would."""

    at: Int
    code: Int = 0
    place: Int = 0


class Searched(StandIn):
    """Compares a key with each that it has. That needs no memory without a bound, so it runs anywhere.

    The containers among its values are in `pool` and `inner`, if it has those. `changes` counts additions and removals.
    """

    python_type = dict

    def __init__(self, pool: Any = None, inner: Any = None) -> None:
        self.keys: list[Any] = []
        self.values: list[Any] = []
        self.pool, self.inner = pool, inner
        self.changes: Int = 0

    def plain(self) -> Searched:
        return self

    def size(self) -> Int:
        return length_of(self.keys)

    def fill(self, keys: list[Any], values: list[Any]) -> None:
        """Replace all with these keys, which differ."""
        self.keys[:], self.values[:] = keys, values
        self.changes = integers.add(self.changes, 1)

    def copy(self) -> Searched:
        made = object.__new__(type(self))
        vars(made).update({name: list(each) if type(each) is list else each for name, each in vars(self).items()})
        return made

    def _state(self) -> tuple[Any, ...]:
        return self, self.changes, *self.keys

    def _remembered(self, key: Any, find: Callable[[], Spot]) -> Spot:
        state = self._state()
        return current().cached(("spot", _identity(key), *map(id, state)), (key, state), find)

    def spot(self, key: Any) -> Spot:
        def find() -> Spot:
            check_key(key)
            return self._search(key) if self.keys else Spot(-1)

        return self._remembered(key, find)

    def find(self, key: Any) -> Int:
        """The key's position, or -1."""
        if not objects.is_plain_key(key) or not all(map(objects.is_plain_key, self.keys)) or not self._is_dense():
            return self.spot(key).at
        check_key(key)
        return next((at for at, each in enumerate(self.keys) if {each} == {key}), -1)

    def note_found(self, key: Any, at: Int) -> None:
        """So that `d[k] += 1` looks only once."""
        self._remembered(key, lambda: Spot(at, place=-1))

    def _is_dense(self) -> bool:
        return True

    def _search(self, key: Any) -> Spot:
        matches = generator(call(enumerate, self.keys), lambda pair: pair[0], lambda pair: _same(pair[1], key))
        return Spot(_from_data(call(next, matches, -1)))

    def value(self, at: Int) -> Any:
        return lists.item_at(self.values, at)

    def replace(self, at: Int, value: Any) -> None:
        lists.put_at(self.values, at, value)

    def add(self, key: Any, value: Any) -> Int:
        """For a key that it lacks. Gives its position."""
        self.keys.append(key)
        self.values.append(value)
        self.changes = integers.add(self.changes, 1)
        return integers.sub(length_of(self.keys), 1)

    def take(self, key: Any, at: Int) -> None:
        lists.pop(self.keys, at)
        lists.pop(self.values, at)
        self.changes = integers.add(self.changes, 1)

    def _positions(self) -> Callable[[Int], Int]:
        return lambda count: count

    def walk(self) -> Walk:
        position = self._positions()
        return lambda count: lists.item_at(self.keys, position(count)), lambda count: self.value(position(count))

    def end(self, last: bool) -> Any:
        """The last key or the first. There must be one."""
        return lists.item_at(self.keys, integers.sub(self.size(), 1) if last else 0)


class Hashed(Searched):
    """Open addressing, at most half full. A slot holds a hash and a position, in 32 bits each.

    A key that is taken out stays in the lists, with `_DEAD` among the `codes`, until the slots are next made anew.
    None before `head` is alive.
    """

    def __init__(self, depth: int) -> None:
        """It can hold containers inside one another to this `depth`."""
        super().__init__(*((Pool(-1, [], [], [], []), Hashed(depth - 1)) if depth else ()))
        current().uses.hashing = True
        self.codes: list[Any] = []
        self.slots: list[Any] = []
        self._index()

    def leaving(self) -> Searched:
        twin = Searched(self.pool, self.inner)
        twin.keys, twin.values = self._alive(self.keys, self.values)
        return twin

    def size(self) -> Int:
        return integers.within(integers.sub(length_of(self.keys), self.dead), 0, _MOST)

    def fill(self, keys: list[Any], values: list[Any]) -> None:
        super().fill(keys, values)
        if has_rows(keys) and _are_plain_numbers(keys):
            # Only a table that changes reads `codes`, so the slots are made without them.
            column = raws.lift(operands.load(keys).leading().data)
            self.codes[:] = lists.of_numbers(hash_codes(column), length_of(keys), Kind.PYTHON, DATA)
            return self._index(lambda at: hash_codes(raws.take_row(column, at)))
        if has_rows(keys):
            self.codes[:] = lists.repeated(0, count := length_of(keys))
            iteration.for_each(
                make_range(count), lambda at: lists.put_at(self.codes, at, hash_code(lists.item_at(keys, at)))
            )
        else:
            self.codes[:] = map(hash_code, keys)
        self._index()

    def _index(self, code_at: Callable[[Raw], Raw] | None = None) -> None:
        """Make the slots for lists in which nothing is dead."""
        count = length_of(self.codes)
        size = _power_of_two_from(integers.add(integers.mul(count, 3), _FIRST_SIZE))
        slots = crops.cropped(raws.broadcast(np.int64(_EMPTY), (OPEN,)), {0: size})
        if self.codes:
            if code_at is None:
                codes = raws.lift(operands.load(self.codes, np.dtype(np.int64)).leading().data)
                code_at = functools.partial(raws.take_row, codes)
            slots = _entered(slots, integers.raw(size) - 1, code_at, integers.raw(count))
        self.slots[:] = lists.of_numbers(slots, size, Kind.PYTHON, DATA)
        self.used = count
        self.dead: Int = 0
        self.head: Int = 0

    def _is_dense(self) -> bool:
        return integers.same(self.dead, 0)

    def spot(self, key: Any) -> Spot:
        return self._remembered(key, lambda: self._search(key))

    def _search(self, key: Any) -> Spot:
        check_key(key)
        code, mask = hash_code(key), integers.sub(length_of(self.slots), 1)
        place = _bits(lax.bitwise_and, code, mask)
        if not self.keys:
            return Spot(-1, code, place)
        slots = lists.gathered(self.slots, NONE)

        def entry() -> Int:
            return item_of(slots, place)

        def is_taken_by_another() -> Bool:
            found = entry()
            is_alike = integers.equal(_bits(lax.shift_right_logical, found, 32, 2**32), code)
            return branches.cond(
                is_alike,
                lambda: integers.negate(_same(lists.item_at(self.keys, _bits(lax.bitwise_and, found, _MOST)), key)),
                lambda: integers.differ(found, _EMPTY),
            )

        def step() -> None:
            nonlocal place
            place = _bits(lax.bitwise_and, integers.add(place, 1), mask)

        with unnoted():
            iteration.until(is_taken_by_another, step)
        at = raws.cast(raws.cast(integers.raw(entry()), np.dtype(np.int32)), np.dtype(np.int64))
        return Spot(integers.bounded(at, -1, _MOST, DATA), code, place)

    def _exact_spot(self, key: Any) -> Spot:
        spot = self.spot(key)
        return self._search(key) if integers.same(spot.place, -1) else spot

    def add(self, key: Any, value: Any) -> Int:
        _, code, place = self._exact_spot(key)
        entry = _bits(lax.bitwise_or, _bits(lax.shift_left, code, 32, 2**63 - 1), length_of(self.keys), 2**63 - 1)
        lists.put_at(self.slots, place, entry)
        for column, item in ((self.keys, key), (self.values, value), (self.codes, code)):
            lists.append_in_place(column, item)
        self.used, self.changes = integers.add(self.used, 1), integers.add(self.changes, 1)
        branches.cond(integers.less(length_of(self.slots), integers.mul(self.used, 2)), self._renew, lambda: None)
        return integers.sub(length_of(self.keys), 1)

    def _renew(self) -> None:
        self.keys[:], self.values[:], self.codes[:] = self._alive(self.keys, self.values, self.codes)
        self._index()

    def _living(self) -> Array:
        return xp.flatnonzero(operands.as_array(self.codes) != _DEAD)

    def _alive(self, *columns: list[Any]) -> list[list[Any]]:
        if self._is_dense():
            return list(columns)
        living = self._living()
        return [lists.picked(column, living) for column in columns]

    def take(self, key: Any, at: Int) -> None:
        lists.put_at(self.slots, self._exact_spot(key).place, _VACATED)
        lists.put_at(self.codes, at, _DEAD)
        self.dead, self.changes = integers.add(self.dead, 1), integers.add(self.changes, 1)

    def _positions(self) -> Callable[[Int], Int]:
        if self._is_dense():
            return super()._positions()
        return functools.partial(lists.item_at, array_items(self._living(), Kind.PYTHON))

    def end(self, last: bool) -> Any:
        count = length_of(self.keys)
        at = integers.sub(count, 1) if last else self.head

        def step() -> None:
            nonlocal at
            at = integers.add(at, -1 if last else 1)

        if not self._is_dense():
            with unnoted():
                iteration.until(lambda: integers.equal(lists.item_at(self.codes, at), _DEAD), step)
            # The next search starts here.
            if last:
                self.dead = integers.sub(self.dead, integers.sub(count, length := integers.add(at, 1)))
                for column in (self.keys, self.values, self.codes):
                    lists.shorten(column, length)
            else:
                self.head = at
        return lists.item_at(self.keys, at)


def new_table(*, holds_values: bool) -> Searched:
    return Hashed(current().decisions.nesting * holds_values) if stand_ins.can_hash() else Searched()


def _are_plain_numbers(keys: list[Any]) -> bool:
    rows = lists.gathered(keys, NONE)
    return len(rows.item) == len(rows.columns) == 1 and isinstance(rows.item[0], Number) and not rows.item[0].cases


def _same(a: Any, b: Any) -> Bool:
    return truth(comparisons.eq(a, b))


def _identity(key: object) -> Hashable:
    return tuple(map(_identity, key)) if isinstance(key, tuple) else objects.Pin(key)


def _from_data(at: Int) -> Int:
    """No loop of the user's could be unrolled to make it known."""
    return Scalar(at.raw, at.kind, DATA, at.form) if isinstance(at, Scalar) else at


def _bits(operation: Callable[..., Raw], a: Int, b: Int, most: int = _MOST) -> Scalar:
    return integers.bounded(operation(integers.raw(a), integers.raw(b)), 0, most, DATA)


def _power_of_two_from(count: Int) -> Int:
    if isinstance(count, int):
        return 1 << (count - 1).bit_length()
    size = lax.shift_left(np.int64(1), 64 - lax.clz(integers.raw(integers.sub(count, 1))))
    return integers.bounded(size, _FIRST_SIZE, _MOST + 1, DATA)


def _entered(slots: Raw, mask: Raw, code_at: Callable[[Raw], Raw], count: Raw) -> Raw:
    def enter(at: Raw, slots: Raw) -> Raw:
        code = code_at(at)
        place = lax.while_loop(lambda k: raws.take_row(slots, k) != _EMPTY, lambda k: (k + 1) & mask, code & mask)
        return lax.dynamic_update_index_in_dim(slots, code << 32 | at, place, 0, allow_negative_indices=False)

    return lax.fori_loop(np.int64(0), count, enter, slots)
