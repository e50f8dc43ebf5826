"""The stand-ins for packed containers, and the way back for what the trace changes in them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from autoloop.jit.packs import SMALL_INT, Column
from autoloop.jit.sizes import LONGEST, Open, Pattern
from autoloop.library.python import given_dicts
from autoloop.library.python.keyed import Keyed
from autoloop.staging.containers import handles, lists
from autoloop.staging.containers.handles import Fields, Handle, Joined, Member
from autoloop.staging.containers.letters import Chars, Letters
from autoloop.staging.containers.ragged import Ragged, Row
from autoloop.staging.state import holdings, surroundings
from autoloop.staging.state.anatomy import Shape
from autoloop.staging.state.objects import Pin
from autoloop.staging.state.stores import Store, add_store, need_items
from autoloop.staging.templates.describing import describe_number
from autoloop.staging.templates.numbers import join_numbers
from autoloop.staging.templates.rows import Rows
from autoloop.staging.templates.variants import Const, Number, Record, Template
from autoloop.tracing.context import current
from autoloop.tracing.origins import DATA, NONE
from autoloop.values.array import Array
from autoloop.values.integers import Int
from autoloop.values.raw import Raw
from autoloop.values.scalar import PYTHON_NUMBERS, limits_of
from autoloop.values.traced import Kind

_INT = np.dtype(np.int64)
_POSITION = (Number(_INT, Kind.PYTHON, True, 0, LONGEST, None, DATA),)
_SPAN = (Record(Shape(tuple, (), 2), (_POSITION, _POSITION)),)


class Source(Protocol):
    """Gives a walk's leaves and originals in their order."""

    classes: list[type]

    def new_size(self) -> Open: ...

    def at_top(self) -> contextlib.AbstractContextManager[None]: ...
    def column(self, name: str, size: Open, dtype: Any) -> tuple[Raw, Int]: ...
    def reserve(self, value: Any = None) -> int: ...
    def array(self, name: str, shape: Pattern, dtype: np.dtype, writeable: bool) -> Array: ...


class Watched(NamedTuple):
    """If `columns` no longer hold what they `first` did, `write` gives their items to the original at `position`."""

    columns: Sequence[list[Any]]
    first: list[tuple[Any, ...]]
    position: int
    write: Callable[..., None]

    def has_changed(self) -> bool:
        return any(holdings.changed_keys(now, {None: old}, {None: now}) for now, old in zip(self.columns, self.first))


class Stores:
    """`joined` has each store of arrays, and whether they own their memory. `tables` has each set and dict, with
    the count of changes that it began with.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.watched: list[Watched] = []
        self.joined: list[tuple[Joined, bool]] = []
        self.tables: list[tuple[Keyed, Int, Watched]] = []

    def text(self, name: str, cls: type, dtype: np.dtype) -> Chars:
        position = self.source.reserve()
        codes, length = self.source.column(name, self.source.new_size(), dtype)
        return Chars(self.added(Letters(position, cls, codes, length)), 0, 1, length)

    def entries(self, name: str, column: Column) -> list[Any]:
        return [_Group(self, name).rows(column)]

    def table(self, name: str, position: int, cls: type, factory: Any, keys: Column, values: Column) -> Any:
        if not current().decisions.hashes:
            need_items("beside a set or dict that cannot be a hash table")
        group, keys_at = _Group(self, name), self.source.reserve()
        rows = group.rows(keys), group.rows(values)
        with self.source.at_top():
            return self.keyed(given_dicts.packed_stand_in(cls, factory, keys_at, *rows), position)

    def keyed(self, made: Keyed, position: int) -> Keyed:
        self.tables.append((made, made.table.changes, watched([made.table.values], position, _write_values)))
        return made

    def added(self, store: Any) -> Any:
        add_store(store)
        return store

    def watch(self, columns: Sequence[list[Any]], position: int, write: Callable[..., None]) -> list[Any]:
        self.watched.append(watched(columns, position, write))
        return columns[0]


def watched(columns: Sequence[list[Any]], position: int, write: Callable[..., None]) -> Watched:
    return Watched(columns, list(map(tuple, columns)), position, write)


class _Group:
    """Columns of one length. Each tag has a method, which gives the template of an item and its leaves."""

    length: Int

    def __init__(self, stores: Stores, name: str) -> None:
        self.stores, self.source, self.name = stores, stores.source, name
        self.size = self.source.new_size()

    def leaf(self, dtype: Any) -> Raw:
        column, self.length = self.source.column(self.name, self.size, dtype)
        self.room = len(column)
        return column

    def rows(self, column: Column) -> Rows:
        return self.run(*self._build(column))

    def run(self, item: Template, leaves: Sequence[Raw]) -> Rows:
        return Rows(item, tuple(leaves), 0, self.length, self.room, NONE)

    def _build(self, column: Column) -> tuple[Template, list[Raw]]:
        return getattr(self, f"_{column[0]}")(*column[1:])

    def _numbers(self, cls: type, small: bool) -> tuple[Template, list[Raw]]:
        return (_number(cls, small),), [self.leaf(cls)]

    def _reals(self) -> tuple[Template, list[Raw]]:
        return (join_numbers(_number(int, True), _number(float, False)),), [self.leaf(float), self.leaf(bool)]

    def _nothing(self) -> tuple[Template, list[Raw]]:
        return _const(None), []

    def _optional(self, column: Column) -> tuple[Template, list[Raw]]:
        selector = self.leaf(np.int32)
        item, leaves = self._build(column)
        return (*_const(None), *item), [selector, *leaves]

    def _members(self, cls: Any) -> tuple[Template, list[Raw]]:
        selector = self.leaf(np.int32)
        return tuple(Const(Pin(member)) for member in cls), [selector] * (len(cls) > 1)

    def _texts(self, cls: type, dtype: np.dtype) -> tuple[Template, list[Raw]]:
        spans, whole = [self.leaf(_INT), self.leaf(_INT)], self.stores.text(self.name, cls, dtype)
        fields = _const(whole.store), _POSITION, (describe_number(1, False),), _POSITION, _const("")
        return (Record(Shape(Chars, (), whole.family()), fields),), spans

    def _tuples(self, shape: Shape, columns: Sequence[Column]) -> tuple[Template, list[Raw]]:
        self.source.classes.append(shape.cls)
        fields = list(map(self._build, columns))
        return (Record(shape, tuple(item for item, _ in fields)),), [leaf for _, leaves in fields for leaf in leaves]

    def _lists(self, column: Column) -> tuple[Template, list[Raw]]:
        position, places, spans = self.source.reserve(), self.leaf(_INT), self._spans()
        starts, lengths = lists.by_position([spans])
        store = Ragged(position, starts, lengths, list(lengths), self.stores.entries(f"{self.name}[...]", column))
        self.stores.watch(store.contents()[1], position, _write_lists)
        surroundings.outside().unconverted.need_operators()
        return self._handles(Row, store, places)

    def _objects(self, cls: type, names: Sequence[str], columns: Sequence[Column]) -> tuple[Template, list[Raw]]:
        self.source.classes.append(cls)
        position, places = self.source.reserve(), self.leaf(_INT)
        fields = {
            name: self.stores.watch([[self.rows(column)]], position, functools.partial(_write_field, name))
            for name, column in zip(names, columns)
        }
        return self._handles(Member, Fields(position, cls, fields), places)

    def _arrays(
        self, dtype: np.dtype, length: int | None, rest: tuple[int, ...], writeable: bool, are_own: bool
    ) -> tuple[Template, list[Raw]]:
        position, places = self.source.reserve(), self.leaf(_INT)
        spans = self._spans() if length is None else None
        first: Pattern = (self.source.new_size(),) if length is None else (self.size, length)
        store = Joined(position, spans, self.source.array(self.name, (*first, *rest), dtype, writeable))
        self.stores.joined.append((store, are_own))
        return self._handles(Handle, store, places)

    def _spans(self) -> Rows:
        return self.run(_SPAN, [self.leaf(_INT), self.leaf(_INT)])

    def _handles(self, cls: type, store: Store, places: Raw) -> tuple[Template, list[Raw]]:
        return handles.template(cls, self.stores.added(store), _POSITION), [places]


def _const(value: Any) -> Template:
    return (Const(Pin(value)),)


def _number(cls: type, small: bool) -> Number:
    dtype, is_pythons = np.dtype(cls), cls in PYTHON_NUMBERS
    lo, hi = (-SMALL_INT, SMALL_INT) if small else limits_of(dtype) if dtype.kind in "biu" else (0, 0)
    return Number(dtype, Kind.PYTHON if is_pythons else Kind.NUMPY, is_pythons, lo, hi, None, DATA)


def _write_lists(members: Sequence[list[Any]], starts: list[int], lengths: list[int], items: list[Any]) -> None:
    for member, start, length in zip(members, starts, lengths):
        member[:] = items[start : start + length]


def _write_field(name: str, members: Sequence[Any], values: list[Any]) -> None:
    for member, value in zip(members, values):
        object.__setattr__(member, name, value)


def write_arrays(members: Sequence[np.ndarray], whole: np.ndarray) -> None:
    rows, end = whole if whole.ndim == members[0].ndim else whole.reshape(-1, *whole.shape[2:]), 0
    for member in members:
        member[...] = rows[end : (end := end + len(member))]


def write_table(original: Any, contents: Any) -> None:
    original.clear()
    original.update(contents)


def _write_values(mapping: dict[Any, Any], values: list[Any]) -> None:
    dict.update(mapping, zip(list(mapping), values))
