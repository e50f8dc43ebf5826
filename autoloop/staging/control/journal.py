"""Finding what a block changes. Buffers report their writes; all else that it can reach is compared with a snapshot."""

from __future__ import annotations

import collections
import types
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from autoloop.staging.containers import stand_ins
from autoloop.staging.containers.tables import Table, packed_tables
from autoloop.staging.state import anatomy, holdings, objects, surroundings
from autoloop.staging.state.objects import ATOMS, UNBOUND, Namespace, Pin
from autoloop.staging.templates.rows import Rows
from autoloop.tracing import places
from autoloop.tracing.context import PerTrace, Slot, current
from autoloop.tracing.origins import Origins
from autoloop.tracing.signals import need_constant
from autoloop.values.array import Array
from autoloop.values.buffers import Compacted, Derived, Storage
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Traced

thrown = PerTrace(lambda: types.CellType(None))
"""The exception that is on its way to a handler."""

Changes = dict[int, dict[Any, Any]]
"""The contents of each object that changed, by its id."""


class Entry(NamedTuple):
    """A variable, an attribute, a dict's value, or all the items of a list or table."""

    owner: Pin
    key: Any = None

    def get(self, origins: Origins) -> Any:
        owner = self.owner.value
        if isinstance(owner, Table):
            return owner.entries(origins)
        if isinstance(owner, set):
            use = f"to decide what is in {places.name_of(owner) or 'a set'}"
            with stand_ins.keying(owner):
                need_constant(origins, use, "Instead of a set, use a boolean array indexed by the members.")
        if isinstance(owner, objects.SEQUENCES):
            return list(owner)
        if isinstance(owner, Namespace):
            return owner.lookup(self.key)
        return holdings.contents(owner).get(self.key, UNBOUND)

    def name(self, names: dict[int, str]) -> str:
        """As the user would write it, given `Journal.names`."""
        owner = names.get(id(self.owner.value), "")
        if self.key is None:
            return owner
        if owner and isinstance(self.owner.value, dict):
            return f"{owner}[{self.key!r}]"
        return f"{owner}.{self.key}".lstrip(".")

    def put(self, value: Any, origins: Origins) -> None:
        owner = self.owner.value
        if isinstance(owner, Table):
            owner.assign(value)
            return
        if isinstance(owner, collections.deque) and owner.maxlen is not None and len(value) > owner.maxlen:
            need_constant(origins, "to decide the length of a very short deque", "Use a list.")
        holdings.update(owner, {self.key: value})


class Journal:
    """All that `roots` can reach, as it is now. `objects` has it in an order that depends on its structure alone."""

    def __init__(self, roots: Iterable[Any]) -> None:
        trace = current()
        self.start = trace.tick()
        self.objects: list[Any] = []
        self.signature: list[object] = []
        self._known: dict[int, int] = {}
        self._snapshots: dict[int, tuple[Any, dict[Any, Any]]] = {}
        self.add([*roots, *surroundings.outside().shared, *[thrown()] * bool(trace.decisions.catches)])

    def __enter__(self) -> Journal:
        # Globals are brought in as they are first read, and open journals must then learn of them.
        surroundings.open_journals().append(self)
        return self

    def __exit__(self, *error: object) -> None:
        surroundings.open_journals().pop()

    def is_old(self, value: object) -> bool:
        return id(value) in self._known

    def outlives(self, target: object) -> bool:
        return target.born < self.start if isinstance(target, Slot) else self.is_old(target)

    def add(self, roots: Sequence[Any]) -> None:
        pending = list(roots)
        while pending:
            value = pending.pop()
            if type(value) in ATOMS:
                self.signature.append((type(value), value))
            elif id(value) in self._known:
                self.signature.append(self._known[id(value)])
            else:
                self._known[id(value)] = len(self.objects)
                self.objects.append(value)
                self.signature.append(_outline(value))
                pending += self._children(value)

    def _children(self, value: object) -> Iterable[Any]:
        if isinstance(value, Traced):
            return value.parts()
        if isinstance(value, Storage):
            return [*(home.buffer for home in value.homes), *(mirror for mirror, _ in value.mirrors())]
        if isinstance(value, (Derived, Compacted)):
            return [value.root]
        if not objects.is_mutable(value):
            parts = anatomy.split(value)
            return parts[1] if parts else getattr(type(value), "reaches", _nothing)(value)
        held = holdings.contents(value)
        self._snapshots[id(value)] = value, held
        children = held[None] if isinstance(value, objects.SEQUENCES) else held.values()
        self.signature.append(len(children))
        if type(value) in objects.DICTS and not set(map(type, held)) <= ATOMS:
            return [*children, *held]
        if len(children) > 8 and (kinds := frozenset(map(type, children))) <= ATOMS:
            self.signature.append(kinds)
            return ()
        return children

    def changes(self) -> Changes:
        now = ((key, target, before, holdings.contents(target)) for key, (target, before) in self._snapshots.items())
        return {key: after for key, target, before, after in now if holdings.changed_keys(target, before, after)}

    def targets(self, changes: Changes) -> list[Any]:
        return [self._snapshots[key][0] for key in changes]

    def redo(self, changes: Changes) -> None:
        for key, held in changes.items():
            holdings.refill(self._snapshots[key][0], held)

    def undo(self, changes: Changes) -> None:
        for key in changes:
            holdings.refill(*self._snapshots[key])

    def entries(self, changes: Iterable[Changes], earlier: Iterable[Entry] = ()) -> list[Entry]:
        found = list(earlier)
        for changed in changes:
            for key, after in changed.items():
                target, before = self._snapshots[key]
                found += [Entry(Pin(target), each) for each in holdings.changed_keys(target, before, after)]
        for table in packed_tables():
            if all(map(self.is_old, table.members)):
                found = [Entry(Pin(table)) if id(entry.owner.value) in table.row_of else entry for entry in found]
        return list(dict.fromkeys(found))

    def names(self) -> dict[int, str]:
        """The user's names for variables, and for the objects and buffers that they hold."""
        names: dict[int, str] = {}
        for function in self.objects:
            if isinstance(function, types.FunctionType):
                for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
                    value = self._snapshots[id(cell)][1].get(None)
                    names.setdefault(id(cell), name)
                    names.setdefault(id(value.buffer.root if isinstance(value, Array) else value), name)
                    if isinstance(value, dict) or objects.keeps_state_in_attributes(type(value)):
                        names = {**_member_names(name, value), **names}
        return names


def _member_names(name: str, owner: object) -> dict[int, str]:
    pattern = "{}[{!r}]" if isinstance(owner, dict) else "{}.{}"
    return {
        id(member.buffer.root if isinstance(member, Array) else member): pattern.format(name, key)
        for key, member in holdings.contents(owner).items()
        if isinstance(member, Array) or objects.is_mutable(member)
    }


def _nothing(value: Any) -> tuple[Any, ...]:
    return ()


def _outline(value: object) -> object:
    if isinstance(value, Scalar):
        return str(value.dtype), value.kind, len(value.parts())
    if isinstance(value, Array):
        return str(value.dtype), value.kind, value.bounds, value.is_window
    if isinstance(value, Rows):
        return value.capacity, value.is_static, tuple(str(column.dtype) for column in value.columns)
    if isinstance(value, types.FunctionType):
        return id(value.__code__)
    return Pin(value) if objects.is_value(value) or callable(value) else type(value)
