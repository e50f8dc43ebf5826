"""What the sets and dicts whose keys the data decides have in common, and the containers among a dict's values."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn

from autoloop.converters.assignments import HANDED_OVER
from autoloop.library.python import key_tables, packed
from autoloop.library.python.hashing import check_key
from autoloop.library.python.key_tables import Hashed, Searched, new_table
from autoloop.source import is_user_code
from autoloop.staging.containers import handles
from autoloop.staging.containers.handles import known_handles
from autoloop.staging.containers.ragged import Row
from autoloop.staging.control import branches
from autoloop.staging.control.iteration import for_each
from autoloop.staging.control.journal import Journal
from autoloop.staging.control.steps import Lazy, Steps
from autoloop.staging.state import hidden_state, objects, seals, surroundings
from autoloop.staging.state.objects import StandIn
from autoloop.staging.templates import key_order
from autoloop.staging.templates.choice import Choice
from autoloop.tracing import failures, places
from autoloop.tracing.context import current
from autoloop.tracing.origins import DATA
from autoloop.tracing.signals import Restart, refuse
from autoloop.values import integers
from autoloop.values.checks import raise_when
from autoloop.values.integers import Bool, Int
from autoloop.values.scalar import is_number

_DEEPEST = 4
STAND_INS: dict[type, type[Keyed]] = {}


class Collection(StandIn):
    def __radd__(self, other: object) -> Any:
        """Python asks this before a list extends itself, which it would do item by item."""
        surroundings.outside().unconverted.need_operators()
        return NotImplemented


class Keyed(Collection):
    table: Any

    def __init_subclass__(cls, *, stands_for: type | None = None) -> None:
        if stands_for is not None:
            cls.python_type, STAND_INS[stands_for] = stands_for, cls

    @classmethod
    def on(cls, table: Any, factory: Any = None) -> Any:
        made = object.__new__(cls)
        made.table = table
        if cls.python_type is collections.defaultdict:
            vars(made)["default_factory"] = factory
        return made

    def _like(self, table: Any) -> Any:
        return self.on(table, vars(self).get("default_factory"))

    @property
    def _is_handle(self) -> bool:
        return isinstance(self.table, Share)

    def _real(self, keys: list[Any], values: Iterable[Any]) -> Any:
        raise NotImplementedError

    def plain(self) -> Any:
        table = self.table
        if isinstance(table, Share):
            return _on_host(table.owner, Inside(table.at, type(self), vars(self).get("default_factory")))
        return self._real(table.keys, host_values(table))

    def _with(self, key: Any, present: Callable[[Int], Any], absent: Callable[[], Any]) -> Any:
        at = self.table.find(key)
        return branches.cond(integers.less(at, 0), absent, lambda: present(at))

    def _fill(self, source: Any) -> bool:
        """Take all of a real set or dict at once, if this is still empty and that is simple."""
        values = list(source.values()) if type(source) in objects.DICTS else [None] * len(source)
        if self._is_handle or self.table.keys or not all(is_number(each) or objects.is_value(each) for each in values):
            return False
        if not all(map(objects.is_plain_key, source)) or key_order.times_of(source):
            return False
        for key in source:
            check_key(key)
        self.table.fill(list(source), values)
        return True

    def __contains__(self, key: Any) -> Bool:
        return integers.less(-1, self.table.find(key))

    def __len__(self) -> Any:
        return self.table.size()

    def clear(self) -> None:
        self.table.fill([], [])

    def copy(self) -> Any:
        if not self._is_handle:
            return self._like(self.table.copy())
        made = self._like(new_table(holds_values=self.python_type is not set))
        made.update(self)
        return made

    def _each(self, item: Callable[[Any, Any, Int], Any], *, backwards: bool = False) -> Lazy:
        """`item` takes the two functions of a `Walk`, and a count."""
        table, name = self.table, "Set" if self.python_type is set else "dictionary"
        size, changes, (key, value) = table.size(), table.changes, table.walk()

        def length() -> Int:
            if not integers.same(table.changes, changes) or not integers.same(table.size(), size):
                raise_when(integers.differ(table.size(), size), RuntimeError, f"{name} changed size during iteration")
                cause = "Keys are both added and taken out while a loop runs over them."
                if (differs := integers.differ(table.changes, changes)) is not False:
                    failures.refuse_when(integers.flag(differs), cause, "Loop over a `list` of them.")
            return size

        def at(count: Int) -> Any:
            return item(key, value, integers.sub(integers.sub(size, 1), count) if backwards else count)

        return Lazy(lambda: Steps(length, at))

    def __iter__(self) -> Lazy:
        return self._each(lambda key, value, count: key(count))

    def __ne__(self, other: Any) -> Any:
        return integers.negate(self == other)

    def _unsupported(self, *args: Any, what: str = "This operator") -> NoReturn:
        cause = f"{what} is not supported on a {self.python_type.__name__} that gets its keys from the data."
        refuse(cause, "Write it as a loop over the keys.")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.python_type, name):
            raise AttributeError(name)
        self._unsupported(what=f"`{name}`")

    __lt__ = __le__ = __gt__ = __ge__ = __reversed__ = _unsupported
    __or__ = __and__ = __sub__ = __xor__ = __add__ = __neg__ = __pos__ = _unsupported
    __ror__ = __rand__ = __rsub__ = __rxor__ = __radd__ = __array__ = _unsupported


class Inside(NamedTuple):
    """Among a table's values, a container that is a row of its pool. Without `cls`, a copy of a list."""

    at: Int
    cls: Any
    factory: Any = None


class Share(StandIn):
    """The table of a set or dict that is a value of `owner`. Its keys are a row of that one's pool, and are entered,
    after the row's number, in a table for all such rows.
    """

    python_type, changes = dict, 0

    def __init__(self, owner: Searched, at: Int) -> None:
        self.owner, self.at = owner, at

    def plain(self) -> Share:
        return self

    def _row(self) -> Row:
        return Row(self.owner.pool, self.at)

    def size(self) -> Int:
        return self._row().length

    def find(self, key: Any) -> Int:
        return self.owner.inner.find((self.at, key))

    def note_found(self, key: Any, at: Int) -> None:
        self.owner.inner.note_found((self.at, key), at)

    def value(self, at: Int) -> Any:
        return self.owner.inner.value(at)

    def replace(self, at: Int, value: Any) -> None:
        self.owner.inner.replace(at, value)

    def add(self, key: Any, value: Any) -> Int:
        packed.append(self._row(), key)
        return self.owner.inner.add((self.at, key), value)

    def take(self, key: Any, at: Int) -> None:
        self.owner.inner.take((self.at, key), at)
        packed.method_of_row(self._row(), "remove")(key)

    def fill(self, keys: list[Any], values: list[Any]) -> None:
        """Only with nothing."""
        for_each(self._row(), lambda key: self.owner.inner.take((self.at, key), self.find(key)))
        self._row().resize(0)

    def walk(self) -> key_tables.Walk:
        return self._row().item, lambda count: self.value(self.find(self._row().item(count)))

    def end(self, last: bool) -> Any:
        return self._row().item(integers.sub(self.size(), 1) if last else 0)


def _holder(table: Any) -> Searched:
    return table.owner.inner if isinstance(table, Share) else table


def is_container(value: object) -> bool:
    return type(value) in (list, *STAND_INS) or (isinstance(value, Keyed) and not value._is_handle)


def is_unshared(value: Any) -> bool:
    """Whether it is a container that the user's code has just made, and cannot reach again."""
    if not is_container(value) or any(journal.is_old(value) for journal in surroundings.open_journals()):
        return False
    paused = (
        getattr(vars(each).get("native"), "gi_frame", None)
        for each, _ in hidden_state.births().values()
        if type(each) is Lazy
    )
    frames = (frame for frame in (*places.frames(), *paused) if frame and is_user_code(frame.f_code))
    held = [each for frame in frames for name, each in frame.f_locals.items() if not name.startswith(HANDED_OVER)]
    return not Journal(held).is_old(value)


def stored(table: Any, value: object, unshared: bool) -> Any:
    """What the table keeps for `value`. A container that is `unshared` moves into it."""
    holder, value, trace = _holder(table), handles.handle_of(value), current()
    if isinstance(value, Choice) and any(isinstance(each, (Row, Keyed, list)) for each in value.alternatives):
        return branches.for_each(value, lambda each: stored(table, each, False))
    if isinstance(value, Row) and value.store is holder.pool:
        return Inside(value.at, list)
    if isinstance(value, Keyed) and value._is_handle and value.table.owner is holder:
        return Inside(value.table.at, type(value), vars(value).get("default_factory"))
    if not isinstance(holder, Hashed) or not (unshared or (type(value) is list and not _is_callers(value))):
        return value
    if holder.pool is None:
        if trace.decisions.nesting == _DEEPEST:
            return value
        trace.decisions.nesting += 1
        raise Restart
    surroundings.outside().unconverted.need_operators()
    row = holder.pool.new_row()
    if type(value) is list:
        packed.extend(row, value)
        marker = Inside(row.at, list if unshared else None)
    else:
        cls = type(value) if isinstance(value, Keyed) else STAND_INS[type(value)]
        marker = Inside(row.at, cls, value.default_factory if cls.python_type is collections.defaultdict else None)
        loaded(holder, marker).update(value)
    if unshared:
        known_handles()[id(value)] = value, loaded(holder, marker)
    else:
        seals.seal(value, DATA)
    return marker


def _is_callers(value: Any) -> bool:
    return surroundings.outside().is_given(value)


def loaded(table: Any, value: object) -> Any:
    if isinstance(value, Choice) and any(isinstance(each, Inside) for each in value.alternatives):
        return branches.for_each(value, functools.partial(loaded, table))
    if not isinstance(value, Inside):
        return value
    holder = _holder(table)
    if isinstance(value.cls, Choice):
        return branches.for_each(value.cls, lambda cls: loaded(holder, value._replace(cls=cls)))
    if value.cls is None:
        seals.seal(copy := Row(holder.pool, value.at).copied(), DATA)
        return copy
    return Row(holder.pool, value.at) if value.cls is list else value.cls.on(Share(holder, value.at), value.factory)


def host_values(table: Searched) -> list[Any]:
    return [_on_host(table, each) for each in table.values] if table.pool else table.values


def _on_host(table: Searched, value: object) -> Any:
    if not isinstance(value, Inside):
        return value
    if value.cls in (list, None):
        return table.pool[value.at]
    inner, keys = table.inner, table.pool[value.at]
    if not hasattr(inner, "made"):
        inner.made, inner.entries = {}, dict(zip(inner.keys, host_values(inner)))
    if value.at not in inner.made:
        values = (inner.entries[value.at, key] for key in keys)
        inner.made[value.at] = value.cls.on(None, value.factory)._real(keys, values)
    return inner.made[value.at]


def given(*sources: Any) -> list[Any]:
    """Without the defaults that stand for no argument."""
    return [each for each in sources if type(each) not in (tuple, dict) or each]
