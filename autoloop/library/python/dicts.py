"""A dict whose keys the data decides, its relatives in `collections`, and its views."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from autoloop.ir.cropping import OPEN
from autoloop.library.python import comparisons, items, keyed
from autoloop.library.python.iterables import MISSING, generator, new_list
from autoloop.library.python.key_tables import Hashed, Searched, new_table
from autoloop.library.python.keyed import Keyed
from autoloop.library.python.sets import Set
from autoloop.library.table import call, implements
from autoloop.staging.containers import stand_ins
from autoloop.staging.control import branches
from autoloop.staging.control.iteration import for_each
from autoloop.staging.control.steps import Lazy, pull, require_all_keys, source_of
from autoloop.staging.control.truth import truth
from autoloop.staging.state import objects
from autoloop.staging.templates.choice import Choice
from autoloop.tracing.signals import refuse
from autoloop.values import integers
from autoloop.values.checks import raise_when
from autoloop.values.integers import Bool, Int


class Dict(Keyed, stands_for=dict):
    def __init__(self, source: Any = (), /, **entries: Any) -> None:
        self.table = new_table(holds_values=True)
        self.update(source, **entries)

    def _real(self, keys: list[Any], values: Iterable[Any]) -> Any:
        return dict(zip(keys, values))

    def _value(self, at: Int) -> Any:
        return keyed.loaded(self.table, self.table.value(at))

    def _or_added(self, key: Any, make: Callable[[], tuple[Any, bool]]) -> Any:
        """`make` gives the default, and whether it is unshared."""

        def add() -> Int:
            value = keyed.stored(self.table, *make())
            # Such a value is there to be changed in place, and unrolling the loop to allow that takes minutes.
            if objects.is_mutable(value):
                name = call(type, value).__name__
                if (
                    isinstance(self.table, Searched)
                    and not isinstance(self.table, Hashed)
                    and keyed.is_container(value)
                ):
                    cause = (
                        f"A {name} is the default in a dict that gets its keys from the data, which needs native code."
                    )
                    refuse(cause, "Give the dict all its keys beforehand, or call the function directly.")
                cause = f"A {name} that cannot move into it is the default in a dict with keys from the data."
                refuse(
                    cause, "Write a new list, set or dict in the call itself, or keep each field in a dict of its own."
                )
            return self.table.add(key, value)

        at = integers.within(self._with(key, lambda at: at, add), 0, OPEN)
        self.table.note_found(key, at)
        return self._value(at)

    def _missing(self, key: Any) -> Any:
        items.raise_missing(key)

    def _taken(self, key: Any, at: Int) -> Any:
        value = self._value(at)
        self.table.take(key, at)
        return value

    def __getitem__(self, key: Any) -> Any:
        return self._with(key, self._value, lambda: self._missing(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        value = keyed.stored(self.table, value, keyed.is_unshared(value))

        def add() -> None:
            self.table.add(key, value)

        self._with(key, lambda at: self.table.replace(at, value), add)

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def __reversed__(self) -> Lazy:  # type: ignore[override]
        return self.keys().__reversed__()

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, Choice):
            return branches.for_each(other, self.__eq__)
        if not issubclass(call(type, other), dict):
            return False
        if self.python_type is call(type, other) and self.python_type in (collections.Counter, collections.OrderedDict):
            return self._equals_its_like(other)

        def has(pair: Any) -> Bool:
            return self._with(pair[0], lambda at: truth(comparisons.eq(self._value(at), pair[1])), lambda: False)

        alike = integers.equal(self.__len__(), call(len, other))
        return branches.cond(alike, lambda: call(all, generator(call(other.items), has)), lambda: False)

    def _equals_its_like(self, other: Any) -> Bool:
        raise NotImplementedError

    def __or__(self, other: Any) -> Any:  # type: ignore[override]
        if not issubclass(call(type, other), dict):
            return NotImplemented
        (made := self.copy()).update(other)
        return made

    def get(self, key: Any, default: Any = None) -> Any:
        return self._with(key, self._value, lambda: default)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        is_unshared = keyed.is_unshared(default)
        return self._or_added(key, lambda: (default, is_unshared))

    def pop(self, key: Any, default: Any = MISSING) -> Any:
        taken = functools.partial(self._taken, key)
        return self._with(key, taken, lambda: items.raise_missing(key) if default is MISSING else default)

    def popitem(self) -> tuple[Any, Any]:
        return self._pop_end(last=True)

    def _pop_end(self, last: bool) -> tuple[Any, Any]:
        raise_when(integers.equal(self.__len__(), 0), KeyError, "popitem(): dictionary is empty")
        key = self.table.end(last)
        return key, self._taken(key, self.table.find(key))

    def update(self, source: Any = (), /, **entries: Any) -> None:
        for each in keyed.given(source, entries):
            if isinstance(each, Choice):
                branches.for_each(each, functools.partial(Dict.update, self))
            elif not self._fill_from(each):
                pairs = call(each.items) if isinstance(each, (dict, Dict)) else each
                for_each(pairs, lambda pair: self.__setitem__(*call(tuple, pair)))

    def _fill_from(self, source: object) -> bool:
        if type(source) is tuple and all(type(pair) is tuple and objects.is_plain_key(pair[:1]) for pair in source):
            source = dict(source)
        return type(source) in objects.DICTS and self._fill(source)

    def keys(self) -> _View:
        return _Keys(self)

    def values(self) -> _View:
        return _Values(self)

    def items(self) -> _View:
        return _Items(self)


class DefaultDict(Dict, stands_for=collections.defaultdict):
    def __init__(self, factory: Any = None, /, *args: Any, **entries: Any) -> None:
        self.default_factory = factory
        super().__init__(*args, **entries)

    def _real(self, keys: list[Any], values: Iterable[Any]) -> Any:
        return collections.defaultdict(self.default_factory, zip(keys, values))

    def __getitem__(self, key: Any) -> Any:
        if self.default_factory is None:
            return super().__getitem__(key)
        return self._or_added(key, lambda: (value := call(self.default_factory), keyed.is_unshared(value)))


class OrderedDict(Dict, stands_for=collections.OrderedDict):
    def _real(self, keys: list[Any], values: Iterable[Any]) -> Any:
        return collections.OrderedDict(zip(keys, values))

    def _equals_its_like(self, other: Any) -> Bool:
        return truth(comparisons.eq(new_list(self.items()), new_list(call(other.items))))

    def popitem(self, last: Any = True) -> tuple[Any, Any]:
        return self._pop_end(bool(last))

    def move_to_end(self, key: Any, last: Any = True) -> None:
        if not last:
            self._unsupported(what="Moving a key to the front")
        self[key] = self.pop(key)


class Counter(Dict, stands_for=collections.Counter):
    def _real(self, keys: list[Any], values: Iterable[Any]) -> Any:
        return collections.Counter(dict(zip(keys, values)))

    def _missing(self, key: Any) -> int:
        return 0

    def _equals_its_like(self, other: Any) -> Bool:
        def agrees(key: Any) -> Bool:
            return truth(comparisons.eq(self[key], items.get_item(other, key)))

        return integers.both(*(call(all, generator(each, agrees)) for each in (self, other)))

    def __delitem__(self, key: Any) -> None:
        self.pop(key, None)

    def _count(self, combine: Callable[[Any, Any], Any], source: Any, entries: dict[str, Any]) -> None:
        def count(key: Any, more: Any = 1) -> None:
            self[key] = combine(self.setdefault(key, 0), more)

        for each in keyed.given(() if source is None else source, entries):
            if isinstance(each, (dict, Dict)):
                for_each(call(each.items), lambda pair: count(*pair))
            else:
                for_each(each, count)

    def update(self, source: Any = (), /, **entries: Any) -> None:
        self._count(operator.add, source, entries)

    def subtract(self, source: Any = (), /, **entries: Any) -> None:
        self._count(operator.sub, source, entries)

    def total(self) -> Any:
        return call(sum, self.values())

    def most_common(self, n: Any = None) -> list[Any]:
        ranked = call(sorted, self.items(), key=operator.itemgetter(1), reverse=True)
        return ranked if n is None else items.get_item(ranked, slice(integers.maximum(integers.as_index(n), 0)))

    __or__ = Dict._unsupported  # type: ignore[assignment]


class _View(keyed.Collection):
    def __init__(self, owner: Dict) -> None:
        self.owner = owner

    def _item(self, key: Any, value: Any, count: Int) -> Any:
        raise NotImplementedError

    def __len__(self) -> Any:
        return self.owner.__len__()

    def __iter__(self) -> Lazy:
        return self.owner._each(self._item)

    def __reversed__(self) -> Lazy:
        return self.owner._each(self._item, backwards=True)

    def __contains__(self, item: Any) -> Bool:
        return comparisons.contains(new_list(self), item)

    def _unsupported(self, *args: Any) -> NoReturn:
        self.owner._unsupported()

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __array__ = _unsupported
    __or__ = __and__ = __sub__ = __xor__ = __ror__ = __rand__ = __rsub__ = __rxor__ = _unsupported


def _as_sets(name: str) -> Any:
    def operate(self: _Keys, other: Any) -> Any:
        return getattr(Set(self), name)(Set(other))

    return operate


class _Keys(_View):
    python_type: type = type({}.keys())

    def plain(self) -> Any:
        return self.owner.keys()

    def _item(self, key: Any, value: Any, count: Int) -> Any:
        return key(count)

    def __contains__(self, key: Any) -> Bool:
        return self.owner.__contains__(key)

    __or__, __and__, __sub__, __xor__ = map(_as_sets, ("__or__", "__and__", "__sub__", "__xor__"))
    isdisjoint = _as_sets("isdisjoint")


class _Values(_View):
    python_type: type = type({}.values())

    def plain(self) -> Any:
        return self.owner.values()

    def _item(self, key: Any, value: Any, count: Int) -> Any:
        return keyed.loaded(self.owner.table, value(count))


class _Items(_View):
    python_type: type = type({}.items())

    def plain(self) -> Any:
        return self.owner.items()

    def _item(self, key: Any, value: Any, count: Int) -> Any:
        return key(count), keyed.loaded(self.owner.table, value(count))


@implements(dict, always=True)
def _new_dict(source: Any = (), /, **entries: Any) -> Any:
    if isinstance(source, Dict):
        return Dict(source, **entries)
    if isinstance(source, dict):
        require_all_keys(source)

    def real() -> dict[Any, Any]:
        if hasattr(source, "keys"):
            return dict(source, **entries)
        return dict(map(tuple, source if type(source) is tuple else pull(source_of(source))), **entries)

    return stand_ins.make(real, lambda: Dict(source, **entries))


@implements(collections.defaultdict, always=True)
def _new_defaultdict(factory: Any = None, /, *args: Any, **entries: Any) -> Any:
    def real() -> Any:
        return collections.defaultdict(factory, *(_real_source(each) for each in args), **entries)

    return stand_ins.make(real, lambda: DefaultDict(factory, *args, **entries))


@implements(collections.Counter, always=True)
def _new_counter(source: Any = None, /, **entries: Any) -> Any:
    def real() -> Any:
        return collections.Counter(None if source is None else _real_source(source), **entries)

    return stand_ins.make(real, lambda: Counter(source, **entries))


@implements(collections.OrderedDict, always=True)
def _new_ordered_dict(*args: Any, **entries: Any) -> Any:
    def real() -> Any:
        return collections.OrderedDict(*map(_real_source, args), **entries)

    return stand_ins.make(real, lambda: OrderedDict(*args, **entries))


@implements(dict.fromkeys, always=True)
def _from_keys(keys: Any, value: Any = None, /) -> Any:
    return stand_ins.make(
        lambda: dict.fromkeys(pull(source_of(keys)), value), lambda: Dict(generator(keys, lambda key: (key, value)))
    )


def _real_source(source: object) -> Any:
    if isinstance(source, Dict):
        return dict(pull(source_of(source.items())))
    if isinstance(source, dict):
        require_all_keys(source)
    return source if hasattr(source, "keys") else list(pull(source_of(source)))
