"""Objects that compiled code copied by value: a later change to one would be lost, so it is caught instead."""

from __future__ import annotations

from autoloop.staging.state import holdings
from autoloop.tracing import places
from autoloop.tracing.context import Seal, current
from autoloop.tracing.origins import Origins
from autoloop.values import buffers
from autoloop.values.array import Array


def seal(value: object, origins: Origins) -> None:
    if isinstance(value, Array):
        buffers.seal(value.buffer, origins)
    else:
        current().seals.setdefault(id(value), Seal(value, holdings.contents(value), origins, places.here()))


def verify() -> None:
    """Arrays are caught as they are written; other objects have no hook, so they are compared."""
    for found in current().seals.values():
        target = found.target
        if found.contents is not None and holdings.changed_keys(target, found.contents, holdings.contents(target)):
            raise buffers.lost_write(found, places.name_of(target) or f"A {type(target).__name__}")
