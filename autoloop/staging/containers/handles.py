"""The objects, lists and arrays inside a packed container. Each is a store and a position, so a loop can carry it."""

from __future__ import annotations

import types
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from autoloop.staging.containers import encoded, lists
from autoloop.staging.containers.letters import Spelled
from autoloop.staging.state import anatomy, objects
from autoloop.staging.state.stores import Store, all_stores, need_items
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.rows import Rows
from autoloop.staging.templates.unpacking import item_of
from autoloop.staging.templates.variants import Const, Number, Record, Template
from autoloop.tracing import failures
from autoloop.tracing.context import PerTrace, current
from autoloop.tracing.origins import DATA, NONE, Origins
from autoloop.values import integers, operands, subscripts
from autoloop.values.array import Array
from autoloop.values.integers import Int
from autoloop.values.scalar import is_number
from autoloop.values.traced import Subscriptable, Traced
from autoloop.values.windows import Padded

known_handles = PerTrace(dict[int, tuple[Any, Any]])
"""Each value that was read from a store, and its handle, by its id."""


class Handle(Subscriptable):
    store: Any = None
    at: Int = 0

    def __init__(self, store: Store, at: Int) -> None:
        self.store, self.at = store, at

    @staticmethod
    def from_parts(parts: Sequence[Any]) -> Any:
        store, at = parts
        if isinstance(store, Choice):
            return Choice(store.selector, tuple(each.member(at) for each in store.alternatives))
        return store.member(at) if isinstance(store, Store) else store[at]

    def parts(self) -> tuple[Any, ...]:
        return self.store, self.at

    def family(self) -> Hashable:
        """Handles into different stores have no common template."""
        return self.store.position

    @property
    def origins(self) -> Origins:
        return DATA

    def constant(self, use: str, fix: str = "") -> Any:
        need_items(use)

    def load_as_array(self, dtype: Any) -> Padded:
        need_items("as an array")


class Fields(Store):
    """Objects of one class. Each attribute has a list, so that loops and branches carry it as they do any other."""

    def __init__(self, position: int, cls: type, fields: dict[str, list[Any]]) -> None:
        super().__init__(position)
        self.cls, self.fields = cls, fields

    def parts(self) -> tuple[Any, ...]:
        return tuple(self.fields.values())

    def member(self, at: Int) -> Member:
        return Member(self, at)


class Member(Handle):
    @staticmethod
    def can_stand_for(cls: type, names: Sequence[str]) -> bool:
        """Whether these attributes are read and written plainly, and none hides behind one of ours."""
        found = (getattr(cls, name, None) for name in names)
        if any(hasattr(type(each), "__set__") and type(each) is not types.MemberDescriptorType for each in found):
            return False
        ours = {name for name in dir(Member) if not name.startswith("_")}
        return not isinstance(cls.__getattribute__, types.FunctionType) and ours.isdisjoint((*names, *dir(cls)))

    @property
    def python_type(self) -> type:
        return self.store.cls


class Joined(Store):
    """Arrays, each a view of `whole`: one of its rows, or with `spans` a stretch of them."""

    def __init__(self, position: int, spans: Rows | None, whole: Array) -> None:
        super().__init__(position)
        self.spans, self.whole = spans, whole

    def parts(self) -> tuple[Any, ...]:
        return (self.whole,)

    def member(self, at: Int) -> Array:
        if not current().crops:  # The items of a list are being copied, and a copy would not follow later writes.
            need_items("beside an array that is not from that container")
        if self.spans is None:
            array = subscripts.get(self.whole, at)
        else:
            start, length = item_of(self.spans, at)
            array = subscripts.get(self.whole, slice(start, integers.add(start, length)))
        known_handles()[id(array)] = array, Handle(self, at)
        return array

    def stacked(self, places: Array) -> Array:
        if self.spans is None:
            return self.whole[places]
        starts, lengths = lists.by_position([self.spans])
        return stacked(self.whole, starts, lengths, places)


def stacked(whole: Array, all_starts: list[Any], all_lengths: list[Any], places: Array) -> Array:
    starts, lengths = (operands.as_array(each)[places] for each in (all_starts, all_lengths))
    call, cause, fix = Traced.rules.call, "The rows of an array have no common length.", "Keep them in a list."
    failures.refuse_when(integers.flag(integers.equal(places.size, 0)), cause, fix, always=True)
    failures.refuse_when(call(np.any, lengths != lengths[0]).raw, cause, fix, always=True)
    return whole[starts[:, None] + call(np.arange, lengths[0])]


def template(cls: type, store: Store, place: Template) -> Template:
    return (Record(anatomy.Shape(cls, (), store.position), ((Const(objects.Pin(store)),), place)),)


def handle_of(value: object) -> Any:
    """The handle of an array or a list that is one of a container's, and any other value as it is."""
    return known_handles().get(id(value), (None, value))[1]


def is_packed(array: Array) -> bool:
    return any(isinstance(store, Joined) and store.whole.buffer is array.buffer.root for store in all_stores())


def read(entries: list[Any], at: Int) -> Any:
    return item_of(lists.gathered(entries, NONE), at)


def write(entries: list[Any], at: Int, value: Any) -> None:
    entries[:] = [lists.with_item(lists.gathered(entries, NONE), at, storable(value))]


def storable(value: Any) -> Any:
    require_no_identity(value := handle_of(value))
    return value


def require_no_identity(value: object) -> None:
    """A store holds its items by value."""
    if isinstance(value, (tuple, Choice)):
        for each in value if isinstance(value, tuple) else value.alternatives:
            require_no_identity(each)
    elif isinstance(value, Rows):
        for variant in value.item:
            if not isinstance(variant, Number):
                require_no_identity(variant.same.value if variant.same else [])
    elif not (
        is_number(value) or objects.is_value(value) or isinstance(value, (Handle, Spelled)) or encoded.is_time(value)
    ):
        need_items(f"to hold a new {getattr(value, 'python_type', type(value)).__name__}")
