"""What Python's operations mean for the objects and lists inside a packed container."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from autoloop.library.table import call
from autoloop.staging.containers import handles
from autoloop.staging.containers.handles import Handle, Member
from autoloop.staging.containers.ragged import Row
from autoloop.staging.control import branches
from autoloop.staging.control.iteration import for_each
from autoloop.staging.state.stores import need_items
from autoloop.values import integers
from autoloop.values.array import Array
from autoloop.values.checks import position, raise_when
from autoloop.values.integers import Bool
from autoloop.values.traced import Traced

_READING_METHODS = ("copy", "count", "index")
_CHANGING_METHODS = ("insert", "pop", "remove", "reverse", "sort")


def get_item(value: Handle, index: object) -> Any:
    if not isinstance(value, Row):
        need_items("with a subscript")
    if isinstance(index, slice):
        return call(operator.getitem, value.copied(), index)
    return value.item(position(integers.as_index(index), value.length, "list index out of range"))


def set_item(value: Handle, index: object, item: Any) -> None:
    if not isinstance(value, Row):
        need_items("with a subscript")
    if isinstance(index, slice):
        change(value, lambda entries: Traced.rules.set_item(entries, index, as_read(item)))
    else:
        value.put(position(integers.as_index(index), value.length, "list assignment index out of range"), item)


def append(row: Row, item: Any, /) -> None:
    length = row.length
    room = integers.add(integers.mul(length, 2), 2)
    has_room = bool(row.store.entries) and integers.less(length, row.room)
    branches.cond(has_room, lambda: None, lambda: row.move(room, item))
    row.put(length, item)
    row.resize(integers.add(length, 1))


def extend(row: Row, iterable: Any, /) -> None:
    for_each(as_read(iterable), functools.partial(append, row))


def _pop(row: Row, *index: Any) -> Any:
    if index and not integers.same(integers.as_index(*index), -1):
        return _changed_by(row, "pop", *index)
    raise_when(integers.equal(row.length, 0), IndexError, "pop from empty list")
    item = row.item(last := integers.sub(row.length, 1))
    row.resize(last)
    return item


def change(row: Row, action: Callable[[list[Any]], Any]) -> Any:
    """`action` on a copy of the items, which then take their place."""
    result = action(entries := row.copied())
    row.resize(0)
    extend(row, entries)
    return result


def _changed_by(row: Row, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return change(row, lambda entries: call(getattr(entries, name), *args, **kwargs))


_IN_PLACE: dict[str, Callable[..., Any]] = {
    "append": append,
    "extend": extend,
    "pop": _pop,
    "clear": lambda row: row.resize(0),
}


def method_of_row(value: Row, name: str) -> Any:
    if name in _IN_PLACE:
        return functools.partial(_IN_PLACE[name], value)
    if name not in (*_READING_METHODS, *_CHANGING_METHODS):
        need_items(f"for its `{name}`")
    return functools.partial(_on_copy if name in _READING_METHODS else _changed_by, value, name)


def _on_copy(value: Row, name: str, /, *args: Any) -> Any:
    return call(getattr(value.copied(), name), *args)


def set_attr(value: Handle, name: str, new: Any) -> None:
    is_plain = isinstance(value, Member) and value.python_type.__setattr__ is object.__setattr__
    if not (is_plain and name in value.store.fields):
        need_items(f"in an assignment to `{name}`")
    handles.write(value.store.fields[name], value.at, new)


def as_read(value: object) -> Any:
    """For a use that neither changes a list nor keeps it."""
    return value.copied() if isinstance(value, Row) else value


def identical(left: object, right: object) -> Bool | None:
    """`left is right`, if both are from packed containers."""
    if all(isinstance(each, Array) and handles.is_packed(each) for each in (left, right)):
        left, right = map(handles.handle_of, (left, right))
        if isinstance(left, Array) or isinstance(right, Array):
            need_items("with `is`")
    if not (isinstance(left, Handle) and isinstance(right, Handle)):
        return None
    return left.store is right.store and integers.equal(left.at, right.at)
