"""Sets and dicts whose keys the data decides. They keep their keys in a list, and search it."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from autoloop.library.python import comparisons, items
from autoloop.library.python.iterables import MISSING, generator, new_list
from autoloop.library.table import call, implements
from autoloop.staging.containers import lists, stand_ins
from autoloop.staging.containers.letters import Spelled
from autoloop.staging.control import branches
from autoloop.staging.control.iteration import for_each
from autoloop.staging.control.steps import Lazy, Steps, pull, require_all_keys, source_of
from autoloop.staging.control.truth import truth
from autoloop.staging.state import objects
from autoloop.staging.state.objects import StandIn
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.rows import length_of
from autoloop.tracing import failures
from autoloop.tracing.origins import DATA
from autoloop.tracing.signals import refuse
from autoloop.values import integers
from autoloop.values.array import Array
from autoloop.values.checks import raise_when
from autoloop.values.integers import Bool, Int
from autoloop.values.scalar import Scalar, dtype_of, is_number, kind_of
from autoloop.values.traced import Kind

_FIX = "Use an array indexed by the key."


def check_key(key: Any) -> None:
    if isinstance(key, Choice):
        branches.for_each(key, check_key)
    elif type(key) is tuple or hasattr(type(key), "_fields"):
        for part in key:
            check_key(part)
    elif isinstance(key, (Array, list, dict, set, StandIn)) or kind_of(key) is Kind.JAX:
        raise TypeError(f"unhashable type: '{call(type, key).__name__}'")
    elif is_number(key):
        if dtype_of(key).kind in "fc" and (is_nan := truth(key != key)) is not False:
            failures.refuse_when(integers.flag(is_nan), "NaN is used as a dict key or set member.", "Test for it.")
    elif not (objects.is_value(key) or isinstance(key, Spelled)):
        refuse(f"A {call(type, key).__name__} is a key of a set or dict that gets its keys from the data.", _FIX)


class _Keyed(StandIn):
    known_keys: list[Any]

    def _find(self, key: Any) -> Int:
        """The key's position, or -1."""
        check_key(key)
        matches = generator(call(enumerate, self.known_keys), lambda pair: pair[0], lambda pair: _same(pair[1], key))
        at = call(next, matches, -1)
        # No loop of the user's could be unrolled to make it known.
        return Scalar(at.raw, at.kind, DATA, at.form) if isinstance(at, Scalar) else at

    def _with(self, key: Any, present: Callable[[Int], Any], absent: Callable[[], Any]) -> Any:
        at = self._find(key)
        return branches.cond(integers.less(at, 0), absent, lambda: present(at))

    def __contains__(self, key: Any) -> Bool:
        return integers.less(-1, self._find(key))

    def __len__(self) -> Any:
        return length_of(self.known_keys)

    def _each(self, item: Callable[[Int], Any]) -> Lazy:
        first_length = self.__len__()

        def length() -> Int:
            changed = integers.negate(integers.equal(self.__len__(), first_length))
            raise_when(changed, RuntimeError, "dictionary changed size during iteration")
            return first_length

        return Lazy(lambda: Steps(length, item))

    def _unsupported(self, *args: Any, what: str = "This operator") -> NoReturn:
        refuse(f"{what} is not supported on a {self.python_type.__name__} that gets its keys from the data.", _FIX)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.python_type, name):
            raise AttributeError(name)
        self._unsupported(what=f"`{name}`")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __reversed__ = _unsupported
    __or__ = __and__ = __sub__ = __xor__ = __add__ = __neg__ = __pos__ = _unsupported
    __ror__ = __rand__ = __rsub__ = __rxor__ = __radd__ = __array__ = _unsupported


def _same(a: Any, b: Any) -> Bool:
    return truth(comparisons.eq(a, b))


def _given(*sources: Any) -> list[Any]:
    return [each for each in sources if type(each) not in (tuple, dict) or each]


def _between_sets(method: Callable[[Any, Any], Any], *, in_place: bool = False) -> Any:
    def operate(self: _Set, other: Any) -> Any:
        if not isinstance(other, (_Set, set, frozenset)):
            self._unsupported()
        result = method(self, other)
        if in_place:
            self.known_keys[:] = result.known_keys
        return self if in_place else result

    return operate


class _Set(_Keyed):
    python_type = set

    def __init__(self, members: Any = ()) -> None:
        self.known_keys = []
        self.update(members)

    def plain(self) -> set[Any]:
        return set(self.known_keys)

    def __iter__(self) -> NoReturn:
        cause = "This depends on the order of a set that gets its members from the data, and hashing decides that."
        refuse(cause, "Use `sorted` on the set.")

    def add(self, member: Any) -> None:
        self._with(member, lambda at: None, lambda: self.known_keys.append(member))

    def update(self, *others: Any) -> None:
        for other in _given(*others):
            for_each(in_any_order(other), self.add)

    def _drop(self, at: Int) -> None:
        lists.pop(self.known_keys, at)

    def discard(self, member: Any) -> None:
        self._with(member, self._drop, lambda: None)

    def remove(self, member: Any) -> None:
        self._with(member, self._drop, lambda: items.raise_missing(member))

    def clear(self) -> None:
        self.known_keys.clear()

    def copy(self) -> _Set:
        made = _Set()
        made.known_keys = list(self.known_keys)
        return made

    def _filtered(self, others: Iterable[Any], keep_shared: bool) -> _Set:
        made = self.copy()
        for other in map(_Set, others):
            made.known_keys = other._among(made.known_keys, keep_shared)
        return made

    def _among(self, members: list[Any], inside: bool) -> list[Any]:
        return new_list(generator(members, lambda each: each, lambda each: self.__contains__(each) == inside))

    def union(self, *others: Any) -> _Set:
        made = self.copy()
        made.update(*others)
        return made

    def intersection(self, *others: Any) -> _Set:
        return self._filtered(others, True)

    def difference(self, *others: Any) -> _Set:
        return self._filtered(others, False)

    def symmetric_difference(self, other: Any) -> _Set:
        other = _Set(other)
        return self.difference(other).union(other.difference(self))

    def issubset(self, other: Any) -> Bool:
        return integers.equal(self.difference(other).__len__(), 0)

    def issuperset(self, other: Any) -> Bool:
        return _Set(other).issubset(self)

    def isdisjoint(self, other: Any) -> Bool:
        return integers.equal(self.intersection(other).__len__(), 0)

    def _equals(self, other: Any) -> Bool:
        return integers.equal(self.symmetric_difference(other).__len__(), 0)

    def _differs(self, other: Any) -> Bool:
        return integers.negate(self._equals(other))

    __or__, __ior__ = _between_sets(union), _between_sets(union, in_place=True)
    __and__, __iand__ = _between_sets(intersection), _between_sets(intersection, in_place=True)
    __sub__, __isub__ = _between_sets(difference), _between_sets(difference, in_place=True)
    __xor__, __ixor__ = _between_sets(symmetric_difference), _between_sets(symmetric_difference, in_place=True)
    __le__, __ge__ = _between_sets(issubset), _between_sets(issuperset)
    __eq__, __ne__ = _between_sets(_equals), _between_sets(_differs)

    def _reflected(self, *args: Any, what: str = "") -> NoReturn:
        """The other may be about to change in place, so it has to be one of these too."""
        stand_ins.require(args[0], "as a member of a set")

    __ror__ = __rand__ = __rsub__ = __rxor__ = _reflected


def in_any_order(iterable: Any) -> Any:
    """For a use whose result does not depend on the order of the items."""
    return list(iterable.known_keys) if isinstance(iterable, _Set) else iterable


class Dict(_Keyed):
    python_type: type = dict

    def __init__(self, source: Any = (), /, **entries: Any) -> None:
        self.known_keys = []
        self.known_values: list[Any] = []
        self.update(source, **entries)

    def plain(self) -> Any:
        return self.python_type(dict(zip(self.known_keys, self.known_values)))

    def _key(self, at: Int) -> Any:
        return items.get_item(self.known_keys, at)

    def _value(self, at: Int) -> Any:
        return items.get_item(self.known_values, at)

    def _replace(self, at: Int, value: Any) -> None:
        items.set_item(self.known_values, at, value)

    def _added(self, key: Any, value: Any) -> Any:
        self.known_keys.append(key)
        self.known_values.append(value)
        return value

    def _defaulted(self, key: Any, value: Any) -> Any:
        # Such a value is there to be changed in place, and unrolling the loop to allow that takes minutes.
        if objects.is_mutable(value):
            cause = f"A {call(type, value).__name__} is the default in a dict that gets its keys from the data."
            refuse(cause, "Give the dict all its keys beforehand.")
        return self._added(key, value)

    def _missing(self, key: Any) -> Any:
        items.raise_missing(key)

    def _taken(self, at: Int) -> Any:
        lists.pop(self.known_keys, at)
        return lists.pop(self.known_values, at)

    def __getitem__(self, key: Any) -> Any:
        return self._with(key, self._value, lambda: self._missing(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        def add() -> None:
            self._added(key, value)

        self._with(key, lambda at: self._replace(at, value), add)

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def __iter__(self) -> Lazy:
        return self._each(self._key)

    def get(self, key: Any, default: Any = None) -> Any:
        return self._with(key, self._value, lambda: default)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        return self._with(key, self._value, lambda: self._defaulted(key, default))

    def pop(self, key: Any, default: Any = MISSING) -> Any:
        return self._with(key, self._taken, lambda: items.raise_missing(key) if default is MISSING else default)

    def update(self, source: Any = (), /, **entries: Any) -> None:
        for each in _given(source, entries):
            pairs = call(each.items) if isinstance(each, (dict, Dict)) else each
            for_each(pairs, lambda pair: self.__setitem__(*call(tuple, pair)))

    def clear(self) -> None:
        self.known_keys.clear()
        self.known_values.clear()

    def copy(self) -> Dict:
        made = object.__new__(type(self))
        vars(made).update(vars(self), known_keys=list(self.known_keys), known_values=list(self.known_values))
        return made

    def keys(self) -> _View:
        return _Keys(self)

    def values(self) -> _View:
        return _Values(self)

    def items(self) -> _View:
        return _Items(self)


class DefaultDict(Dict):
    python_type = collections.defaultdict

    def __init__(self, factory: Any = None, /, *args: Any, **entries: Any) -> None:
        self.default_factory = factory
        super().__init__(*args, **entries)

    def plain(self) -> Any:
        return collections.defaultdict(self.default_factory, zip(self.known_keys, self.known_values))

    def _missing(self, key: Any) -> Any:
        return (
            items.raise_missing(key)
            if self.default_factory is None
            else self._defaulted(key, call(self.default_factory))
        )


class Counter(Dict):
    python_type = collections.Counter

    def _missing(self, key: Any) -> int:
        return 0

    def __delitem__(self, key: Any) -> None:
        self.pop(key, None)

    def update(self, source: Any = (), /, **entries: Any) -> None:
        def count(key: Any, more: Any = 1) -> None:
            self[key] = self[key] + more

        for each in _given(() if source is None else source, entries):
            if isinstance(each, (dict, Dict)):
                for_each(call(each.items), lambda pair: count(*pair))
            else:
                for_each(each, count)

    def total(self) -> Any:
        return call(sum, self.known_values)

    def most_common(self, n: Any = None) -> list[Any]:
        ranked = call(sorted, self.items(), key=operator.itemgetter(1), reverse=True)
        return ranked if n is None else items.get_item(ranked, slice(integers.maximum(integers.as_index(n), 0)))


class _View(_Keyed):
    def __init__(self, owner: Dict) -> None:
        self.owner, self.known_keys = owner, owner.known_keys


class _Keys(_View):
    python_type: type = type({}.keys())

    def plain(self) -> Any:
        return self.owner.keys()

    def __iter__(self) -> Lazy:
        return self.owner.__iter__()


class _Values(_View):
    python_type: type = type({}.values())

    def plain(self) -> Any:
        return self.owner.values()

    def __iter__(self) -> Lazy:
        return self._each(self.owner._value)

    def __contains__(self, value: Any) -> Bool:
        return comparisons.contains(self.owner.known_values, value)


class _Items(_View):
    python_type: type = type({}.items())

    def plain(self) -> Any:
        return self.owner.items()

    def __iter__(self) -> Lazy:
        return self._each(lambda at: (self.owner._key(at), self.owner._value(at)))

    def __contains__(self, pair: Any) -> Bool:
        return comparisons.contains(new_list(self), pair)


@implements(set, always=True)
def _new_set(iterable: Any = ()) -> Any:
    return stand_ins.make(lambda: set(pull(source_of(iterable))), lambda: _Set(iterable))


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


def _real_source(source: Any) -> Any:
    if isinstance(source, Dict):
        return dict(pull(source_of(source.items())))
    if isinstance(source, dict):
        require_all_keys(source)
    return source if hasattr(source, "keys") else list(pull(source_of(source)))
