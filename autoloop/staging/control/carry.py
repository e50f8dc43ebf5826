"""What a loop carries from step to step, and the memory of it that keeps nests from tracing in exponential time."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from autoloop.staging.control.journal import Entry, Journal
from autoloop.staging.state.objects import UNBOUND, Pin, is_value
from autoloop.staging.templates.merging import Layout
from autoloop.staging.templates.variants import Variant
from autoloop.tracing.context import PerTrace, Slot
from autoloop.tracing.origins import NONE, Origins

_earlier = PerTrace(dict[Hashable, tuple["Carry", Journal]])


@dataclass
class Carry:
    """Buffers, with what their contents depend on, and all other state."""

    slots: dict[Slot, Origins]
    entries: list[Entry] = field(default_factory=list)
    layout: Layout = field(default_factory=lambda: Layout([]))

    def remember(self, key: Hashable, journal: Journal) -> None:
        _earlier()[key] = self, journal

    @staticmethod
    def recalled(key: Hashable, journal: Journal) -> Carry | None:
        """The carry that this loop had when it last met state of the same structure, for the state it has now."""
        if (found := _earlier().get(key)) is None:
            return None
        carry, earlier = found
        twins = dict(zip(map(id, earlier.objects), journal.objects))

        def twin(value: object) -> Any:
            if id(value) in twins:
                return twins[id(value)]
            if is_value(value) or value is UNBOUND or isinstance(value, CodeType) or _is_permanent(value, journal):
                return value
            raise LookupError

        try:
            state = _translated(
                (carry.entries, carry.layout.templates, [*carry.layout.links], [*carry.layout.sealed]), twin
            )
            slots = {twin(slot): NONE for slot in carry.slots}
        except LookupError:
            return None
        entries, templates, links, sealed = state
        return Carry(slots, entries, Layout(templates, dict.fromkeys(links), set(sealed)))


def _is_permanent(value: object, journal: Journal) -> bool:
    return not value.born if isinstance(value, Slot) else journal.is_old(value)


def _translated(value: object, twin: Callable[[Any], Any]) -> Any:
    if isinstance(value, Pin):
        return Pin(twin(value.value))
    if isinstance(value, (list, tuple)):
        parts = [_translated(each, twin) for each in value]
        return parts if isinstance(value, list) else tuple.__new__(type(value), parts)
    if isinstance(value, Variant):
        fields = {each.name: _translated(getattr(value, each.name), twin) for each in dataclasses.fields(value)}
        return type(value)(**fields)
    return value
