"""Lists inside a container, held as stretches of one run. Each is known by a handle, so a loop can carry it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autoloop.ir.cropping import OPEN
from autoloop.staging.containers import handles, lists
from autoloop.staging.containers.handles import Handle
from autoloop.staging.state.stores import Store
from autoloop.staging.templates.rows import length_of
from autoloop.tracing.context import current
from autoloop.tracing.origins import NONE
from autoloop.values import integers, operands
from autoloop.values.array import Array
from autoloop.values.integers import Int
from autoloop.values.windows import Padded

_LONGEST = 2**31 - 1


class Ragged(Store):
    """`entries` has the items of all the lists. Each has a start, a length, and the room to grow where it is."""

    def __init__(
        self, position: int, starts: list[Any], lengths: list[Any], rooms: list[Any], entries: list[Any]
    ) -> None:
        super().__init__(position)
        self.starts, self.lengths, self.rooms, self.entries = starts, lengths, rooms, entries

    def parts(self) -> tuple[Any, ...]:
        return self.starts, self.lengths, self.rooms, self.entries

    def member(self, at: Int) -> Row:
        return Row(self, at)

    def contents(self) -> tuple[Callable[..., Any], list[Any]]:
        return lists_of, [self.starts, self.lengths, self.entries]

    def stacked(self, places: Array) -> Array:
        return handles.stacked(operands.as_array(self.entries), self.starts, self.lengths, places)


class Pool(Ragged):
    """The lists in a dict that the function makes. It crosses joins with that dict, and its memory goes with it."""

    @staticmethod
    def from_parts(parts: Sequence[Any]) -> Pool:
        return Pool(-1, *parts)

    def new_row(self) -> Row:
        row = Row(self, length_of(self.starts))
        for column in (self.starts, self.lengths, self.rooms):
            lists.append_in_place(column, 0)
        return row


def lists_of(starts: list[int], lengths: list[int], entries: list[Any]) -> list[list[Any]]:
    return [entries[start : start + length] for start, length in zip(starts, lengths)]


class Row(Handle):
    python_type = list

    def _number(self, column: list[Any]) -> Int:
        """The same number for as long as the column is unchanged, which is how a loop tells that a length is."""

        def read() -> Int:
            return integers.within(handles.read(column, self.at), 0, _LONGEST)

        return current().cached(("row", integers.form(self.at), *map(id, column)), tuple(column), read)

    @property
    def start(self) -> Int:
        return self._number(self.store.starts)

    @property
    def length(self) -> Int:
        return self._number(self.store.lengths) if self.store.entries else 0

    @property
    def room(self) -> Int:
        return self._number(self.store.rooms)

    def item(self, at: Int) -> Any:
        if not self.store.entries:
            raise IndexError("list index out of range")
        return handles.read(self.store.entries, integers.add(self.start, at))

    def put(self, at: Int, value: Any) -> None:
        handles.write(self.store.entries, integers.add(self.start, at), value)

    def resize(self, length: Int) -> None:
        handles.write(self.store.lengths, self.at, length)

    def move(self, room: Int, filler: Any) -> None:
        """To the end of the run, with more room."""
        store, spare = self.store, lists.repeated(handles.storable(filler), integers.sub(room, self.length))
        start, items = length_of(store.entries), self.copied()
        store.entries[:] = [lists.gathered([*store.entries, *items, *spare], NONE, OPEN)]
        handles.write(store.starts, self.at, start)
        handles.write(store.rooms, self.at, room)

    def copied(self) -> list[Any]:
        if not self.store.entries:
            return []
        return [lists.gathered(self.store.entries, NONE).sliced(self.start, 1, self.length)]

    def load_as_array(self, dtype: Any) -> Padded:
        return operands.load(self.copied(), dtype)
