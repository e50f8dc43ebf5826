"""A set whose members the data decides. It keeps them in the order in which they were added."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from autoloop.library.python import items, keyed
from autoloop.library.python.iterables import generator
from autoloop.library.python.key_tables import new_table
from autoloop.library.python.keyed import Keyed
from autoloop.library.table import call, implements
from autoloop.staging.containers import stand_ins
from autoloop.staging.control import branches
from autoloop.staging.control.iteration import for_each
from autoloop.staging.control.steps import pull, source_of
from autoloop.staging.state import objects
from autoloop.staging.templates.choice import Choice
from autoloop.values import integers
from autoloop.values.checks import raise_when
from autoloop.values.integers import Bool, Int


def _between_sets(method: Callable[..., Any], *, in_place: bool = False) -> Any:
    def operate(self: Set, other: object) -> Any:
        if isinstance(other, Choice):
            return branches.for_each(other, functools.partial(operate, self))
        if not issubclass(call(type, other), collections.abc.Set):
            return NotImplemented
        result = method(self, other)
        return self if in_place else result

    return operate


class Set(Keyed, stands_for=set):
    def __init__(self, members: Any = ()) -> None:
        self.table = new_table(holds_values=False)
        self.update(members)

    def _real(self, keys: list[Any], values: Iterable[Any]) -> set[Any]:
        return set(keys)

    def _add_new(self, member: Any) -> None:
        self.table.add(member, None)

    def add(self, member: Any) -> None:
        self._with(member, lambda at: None, lambda: self._add_new(member))

    def update(self, *others: Any) -> None:
        for other in keyed.given(*others):
            is_plain = type(other) in (set, frozenset, tuple) and objects.is_plain_key(tuple(other))
            if other is not self and not (is_plain and self._fill(dict.fromkeys(other))):
                for_each(other, self.add)

    def discard(self, member: Any) -> None:
        self._with(member, functools.partial(self.table.take, member), lambda: None)

    def remove(self, member: Any) -> None:
        self._with(member, functools.partial(self.table.take, member), lambda: items.raise_missing(member))

    def pop(self) -> Any:
        raise_when(integers.equal(self.__len__(), 0), KeyError, "pop from an empty set")
        member = self.table.end(last=True)
        self.table.take(member, self.table.find(member))
        return member

    def _filtered(self, other: Keyed, inside: bool) -> Set:
        made = Set()
        for_each(generator(self, lambda each: each, lambda each: other.__contains__(each) == inside), made._add_new)
        return made

    def _become(self, other: Set) -> None:
        self.clear()
        for_each(other, self._add_new)

    def union(self, *others: Any) -> Set:
        made = self.copy()
        made.update(*others)
        return made

    def _shared_with(self, other: Set) -> Set:
        """As in CPython, the smaller is walked, and gives the members."""
        is_smaller = integers.less(self.__len__(), other.__len__())
        return branches.cond(is_smaller, lambda: self._filtered(other, True), lambda: other._filtered(self, True))

    def intersection(self, *others: Any) -> Set:
        return functools.reduce(Set._shared_with, map(_as_set, others), self) if others else self.copy()

    def difference(self, *others: Any) -> Set:
        made = self
        for other in others:
            made = made._filtered(_as_set(other), False)
        return made if others else self.copy()

    def symmetric_difference(self, other: Any) -> Set:
        made = self.difference(other := _as_set(other))
        for_each(other.difference(self), made._add_new)
        return made

    def intersection_update(self, *others: Any) -> None:
        self._become(self.intersection(*others))

    def difference_update(self, *others: Any) -> None:
        for other in others:
            self.clear() if other is self else for_each(other, self.discard)

    def symmetric_difference_update(self, other: Any) -> None:
        self._become(self.symmetric_difference(other))

    def issubset(self, other: Any) -> Bool:
        return call(all, generator(self, _as_set(other).__contains__))

    def issuperset(self, other: Any) -> Bool:
        return call(all, generator(other, self.__contains__))

    def isdisjoint(self, other: Any) -> Bool:
        return integers.negate(call(any, generator(other, self.__contains__)))

    def _is_within(self, other: Any, sizes: Callable[[Int, Int], Bool]) -> Bool:
        return branches.cond(sizes(self.__len__(), call(len, other)), lambda: self.issubset(other), lambda: False)

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, Choice):
            return branches.for_each(other, self.__eq__)
        return issubclass(call(type, other), collections.abc.Set) and self._is_within(other, integers.equal)

    __or__, __ior__ = _between_sets(union), _between_sets(update, in_place=True)
    __and__, __iand__ = _between_sets(intersection), _between_sets(intersection_update, in_place=True)
    __sub__, __isub__ = _between_sets(difference), _between_sets(difference_update, in_place=True)
    __xor__, __ixor__ = _between_sets(symmetric_difference), _between_sets(symmetric_difference_update, in_place=True)
    __le__, __ge__ = _between_sets(issubset), _between_sets(issuperset)
    __lt__ = _between_sets(lambda self, other: self._is_within(other, integers.less))
    __gt__ = _between_sets(lambda self, other: _as_set(other)._is_within(self, integers.less))

    def _reflected(self, *args: Any, what: str = "") -> NoReturn:
        """The other may be about to change in place, so it has to be one of these too."""
        stand_ins.require(args[0], "as a member of a set")

    __ror__ = __rand__ = __rsub__ = __rxor__ = _reflected


def _as_set(members: object) -> Any:
    if isinstance(members, Choice) and any(isinstance(each, Set) for each in members.alternatives):
        return branches.for_each(members, Set)
    return members if isinstance(members, Set) else Set(members)


@implements(set, always=True)
def _new_set(iterable: Any = ()) -> Any:
    return stand_ins.make(lambda: set(pull(source_of(iterable))), lambda: Set(iterable))
