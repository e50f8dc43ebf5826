"""A list of lists that takes two traced indices: all its rows are parts of one run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autoloop.staging.containers import lists
from autoloop.staging.templates.rows import Rows, length_of
from autoloop.staging.templates.unpacking import item_of
from autoloop.staging.templates.variants import Number
from autoloop.tracing.context import PerTrace
from autoloop.tracing.origins import NONE, Origins
from autoloop.tracing.signals import need_constant
from autoloop.values import integers
from autoloop.values.checks import position
from autoloop.values.integers import Int
from autoloop.values.scalar import is_number

packed_tables = PerTrace(list["Table"])


class Table:
    """Distinct lists of `width` numbers each. A block that changes any of them carries them as one."""

    def __init__(self, members: Sequence[list[Any]], width: int) -> None:
        self.members, self.width = tuple(members), width
        self.row_of = {id(member): k for k, member in enumerate(members)}

    @staticmethod
    def of(members: Sequence[Any]) -> Table | None:
        if len(members) <= 2 or set(map(type, members)) != {list} or len(set(map(id, members))) < len(members):
            return None
        width = length_of(members[0])
        if not (isinstance(width, int) and width and all(_holds_numbers(member, width) for member in members)):
            return None
        ids = list(map(id, members))
        return next(
            (table for table in packed_tables() if list(table.row_of) == ids and table.width == width),
            Table(members, width),
        )

    @staticmethod
    def holding(member: list[Any]) -> Table | None:
        return next((table for table in packed_tables() if id(member) in table.row_of and table.packed()), None)

    def packed(self) -> Rows | None:
        first = self.members[0][0] if self.members[0] else None
        for k, member in enumerate(self.members):
            rows = member[0] if len(member) == 1 else None
            if not (
                isinstance(rows, Rows) and isinstance(first, Rows) and rows.is_static and rows.columns is first.columns
            ):
                return None
            if (rows.start, rows.length) != (k * self.width, self.width):
                return None
        assert isinstance(first, Rows)
        return first.part(0, len(self.members) * self.width)

    def entries(self, origins: Origins = NONE) -> list[Any]:
        if (rows := self.packed()) is not None:
            return [rows]
        if not all(_holds_numbers(member, self.width) for member in self.members):
            need_constant(origins, "to pick a row of a list of lists whose rows also change length", "Use an array.")
        return [entry for member in self.members for entry in member]

    def assign(self, entries: list[Any]) -> None:
        rows = lists.gathered(entries, NONE)
        for k, member in enumerate(self.members):
            member[:] = [rows.part(k * self.width, self.width)]

    def _position(self, row: Int, column: Any) -> Int:
        at = position(integers.as_index(column), self.width, "list index out of range")
        return integers.add(integers.mul(integers.as_index(row), self.width), at)

    def get(self, row: Int, column: Any) -> Any:
        return item_of(lists.gathered(self.entries(), NONE), self._position(row, column))

    def put(self, row: Int, column: Any, value: Any) -> None:
        self.assign([lists.with_item(lists.gathered(self.entries(), NONE), self._position(row, column), value)])
        if self not in packed_tables():
            packed_tables().append(self)


def _holds_numbers(member: list[Any], width: int) -> bool:
    if set(map(type, member)) <= {bool, int, float}:
        return len(member) == width
    return integers.same(length_of(member), width) and all(
        len(entry.item) == 1 and isinstance(entry.item[0], Number) if isinstance(entry, Rows) else is_number(entry)
        for entry in member
    )
