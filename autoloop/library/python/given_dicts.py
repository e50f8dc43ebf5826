"""A large dict that a call is given. The keys that it came with are found by bisection."""

from __future__ import annotations

import collections
from typing import Any, NoReturn

from autoloop.library.python import comparisons, keyed
from autoloop.library.python.ordering import is_less
from autoloop.library.python.rewritten import rewritten
from autoloop.staging.containers import handles
from autoloop.staging.state import objects
from autoloop.staging.state.stores import Store, need_items
from autoloop.staging.templates.rows import Rows
from autoloop.staging.templates.unpacking import item_of
from autoloop.tracing.context import current
from autoloop.tracing.origins import DATA
from autoloop.values import integers
from autoloop.values.integers import Int
from autoloop.values.scalar import Scalar


class GivenKeys(Store):
    """`order` has the positions of the keys, from the least key to the greatest."""

    can_change = False

    def __init__(self, position: int, keys: Rows, order: Rows) -> None:
        super().__init__(position)
        self.keys, self.order = keys, order

    def find(self, key: Any) -> Int:
        if not objects.is_plain_key(key):
            return _bisected(self.keys, self.order, self.keys.length, key)
        # The host looks for a known key, once a call.
        position = self.position
        found = current().outside.read(
            ("key", position, repr(key)),
            repr(key),
            lambda walk: walk.originals[position].places.get(key),
            is_input=True,
        )
        return -1 if found is None else integers.within(found, 0, integers.upper(self.keys.length))


@rewritten
def _bisected(keys: Rows, order: Rows, count: Int, key: Any) -> Int:
    lo, hi = 0, count
    while lo < hi:
        middle = integers.quotient(integers.add(lo, hi), 2)
        if is_less(item_of(keys, item_of(order, middle)), key):
            lo = middle + 1
        else:
            hi = middle
    if lo < count and comparisons.eq(item_of(keys, at := item_of(order, lo)), key):
        return at
    return -1


@rewritten
def _among_added(keys: list[Any], first: Int, key: Any) -> Int:
    for at in range(first, len(keys)):
        if comparisons.eq(handles.read(keys, at), key):
            return at
    return -1


@rewritten
def _anywhere(count: Int, find: Any, keys: list[Any], key: Any) -> Int:
    at = find(key)
    return at if at >= 0 else _among_added(keys, count, key)


class _Given(keyed.Dict):
    given: GivenKeys

    def _find(self, key: Any) -> Int:
        keyed.check_key(key)
        if len(self.known_keys) == 1 and self.known_keys[0] is self.given.keys:
            at = self.given.find(key)
        else:
            at = _anywhere(self.given.keys.length, self.given.find, self.known_keys, key)
        return Scalar(at.raw, at.kind, DATA, at.form) if isinstance(at, Scalar) else at

    def _value(self, at: Int) -> Any:
        return handles.read(self.known_values, at)

    def _replace(self, at: Int, value: Any) -> None:
        handles.write(self.known_values, at, value)

    def _added(self, key: Any, value: Any) -> Any:
        handles.require_no_identity(value)
        return super()._added(key, value)

    def _taken(self, at: Int) -> NoReturn:
        self.clear()

    def clear(self) -> NoReturn:
        need_items("after keys are taken out of it")


class _GivenDefaults(_Given, keyed.DefaultDict):
    pass


class _GivenCounts(_Given, keyed.Counter):
    pass


_CLASSES: dict[type, Any] = {dict: _Given, collections.defaultdict: _GivenDefaults, collections.Counter: _GivenCounts}


def made(cls: type, factory: Any, given: GivenKeys, values: Rows) -> Any:
    mapping = object.__new__(_CLASSES[cls])
    vars(mapping).update(given=given, known_keys=[given.keys], known_values=[values])
    if cls is collections.defaultdict:
        mapping.default_factory = factory
    return mapping
