"""A set or dict from the caller, as one that takes keys from the data."""

from __future__ import annotations

from typing import Any

from autoloop.library.python.hashing import check_key
from autoloop.library.python.key_tables import Hashed, new_table
from autoloop.library.python.keyed import STAND_INS, Keyed
from autoloop.staging.state import objects, surroundings
from autoloop.staging.templates.rows import Rows
from autoloop.tracing.context import current
from autoloop.tracing.origins import DATA
from autoloop.values import integers
from autoloop.values.integers import Int
from autoloop.values.scalar import Scalar


class Given(Hashed):
    """The host finds a known key among those that it came with, once a call. Their `Keys` are at `position`."""

    def __init__(self, depth: int, position: int, keys: Rows, values: Rows) -> None:
        super().__init__(depth)
        self.fill([keys], [values])
        self.position, self.changes = position, 0

    def find(self, key: Any) -> Int:
        if not (objects.is_plain_key(key) and integers.same(self.changes, 0) and isinstance(self.position, int)):
            return super().find(key)
        position = self.position
        found = surroundings.outside().read(
            ("key", position, repr(key)),
            repr(key),
            lambda walk: walk.originals[position].places.get(key),
            is_input=True,
        )
        if not isinstance(found, Scalar):
            return -1 if found is None else found
        return integers.within(Scalar(found.raw, found.kind, DATA, found.form), 0, integers.upper(self.size()))


def packed_stand_in(cls: type, factory: Any, position: int, keys: Rows, values: Rows) -> Keyed:
    depth = current().decisions.nesting * (cls is not set)
    return STAND_INS[cls].on(Given(depth, position, keys, values), factory)


def stand_in(real: Any) -> Keyed:
    """For the trace's copy of a small one."""
    table = new_table(holds_values=type(real) is not set)
    for key in real:
        check_key(key)
    table.fill(list(real), [None] * len(real) if type(real) is set else list(real.values()))
    return STAND_INS[type(real)].on(table, getattr(real, "default_factory", None))
