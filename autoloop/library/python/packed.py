"""What Python's operations mean for the objects and lists inside a packed container."""

from __future__ import annotations

import functools
import operator
from typing import Any

from autoloop.library.table import call
from autoloop.staging.containers import handles
from autoloop.staging.containers.handles import Handle, Member, Row
from autoloop.staging.state.stores import need_items
from autoloop.values import integers
from autoloop.values.array import Array
from autoloop.values.checks import position
from autoloop.values.integers import Bool

_READING_METHODS = ("copy", "count", "index")


def get_item(value: Handle, index: Any) -> Any:
    if not isinstance(value, Row):
        need_items("with a subscript")
    if isinstance(index, slice):
        return call(operator.getitem, value.copied(), index)
    return value.item(position(integers.as_index(index), value.length, "list index out of range"))


def set_item(value: Handle, index: Any, item: Any) -> None:
    if not isinstance(value, Row) or isinstance(index, slice):
        need_items("in an assignment to a slice")
    at = position(integers.as_index(index), value.length, "list assignment index out of range")
    handles.write(value.store.entries, integers.add(value.start, at), item)


def method_of_row(value: Row, name: str) -> Any:
    if name not in _READING_METHODS:
        need_items(f"for its `{name}`")
    return functools.partial(_on_copy, value, name)


def _on_copy(value: Row, name: str, /, *args: Any) -> Any:
    return call(getattr(value.copied(), name), *args)


def set_attr(value: Handle, name: str, new: Any) -> None:
    is_plain = isinstance(value, Member) and value.python_type.__setattr__ is object.__setattr__
    if not (is_plain and name in value.store.fields):
        need_items(f"in an assignment to `{name}`")
    handles.write(value.store.fields[name], value.at, new)


def as_read(value: Any) -> Any:
    """For a use that neither changes a list nor keeps it."""
    return value.copied() if isinstance(value, Row) else value


def identical(left: Any, right: Any) -> Bool | None:
    """`left is right`, if both are from packed containers."""
    if all(isinstance(each, Array) and handles.is_packed(each) for each in (left, right)):
        left, right = map(handles.handle_of, (left, right))
        if isinstance(left, Array) or isinstance(right, Array):
            need_items("with `is`")
    if not (isinstance(left, Handle) and isinstance(right, Handle)):
        return None
    return left.store is right.store and integers.equal(left.at, right.at)
