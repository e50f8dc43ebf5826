"""Numba's typed `List` and `Dict`: a list or a dict that converts what goes in to its own type."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from autoloop.library.python import comparisons, items
from autoloop.library.python.iterables import generator, new_list
from autoloop.library.table import call, lacking
from autoloop.staging.control import branches
from autoloop.staging.state.objects import StandIn
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.merging import choose
from autoloop.values.mixed import Mixed
from autoloop.values.scalar import dtype_of, is_number

Conversion = np.dtype | tuple["Conversion", ...] | str
"""To a number of this dtype, to a tuple of such, or `_AS_IT_IS`."""
_AS_IT_IS = "as it is"
_CLASSES = {("numba.typed.typedlist", "List"), ("numba.typed.typeddict", "Dict")}


def is_typed(cls: type) -> bool:
    return (cls.__module__, cls.__name__) in _CLASSES


def dtype_for(numba_type: Any) -> np.dtype | None:
    is_number = type(numba_type).__name__ in ("Boolean", "Integer", "Float", "Complex")
    return np.dtype(numba_type.name) if is_number else None


def declared_types(real: Any) -> tuple[Any, ...]:
    """Of its items, or of its keys and values. Empty until one that was made without types gets an item."""
    if not real._typed:
        return ()
    whole = real._numba_type_
    return (whole.key_type, whole.value_type) if hasattr(whole, "key_type") else (whole.item_type,)


def contents_of(real: Any) -> list[Any] | dict[Any, Any]:
    if hasattr(real, "keys"):
        return dict(real.items()) if len(real) else {}
    return list(real) if len(real) else []  # One without types cannot be looped over.


def refill(real: Any, contents: Any) -> None:
    if len(real):
        real.clear()
    for each in contents.items() if isinstance(contents, dict) else contents:
        operator.setitem(real, *each) if isinstance(contents, dict) else real.append(each)


def write_back(real: Any, first: Any, now: Any) -> None:
    """Both are `contents_of` it, before the call and after. They share the items that have not changed."""
    before, after = ([*each, *each.values()] if isinstance(each, dict) else each for each in (first, now))
    if len(before) != len(after) or not all(a is b or _is_same_number(a, b) for a, b in zip(before, after)):
        refill(real, now)


def _is_same_number(a: object, b: object) -> bool:
    return type(a) in (bool, int, float) and type(a) is type(b) and repr(a) == repr(b)


def _conversion_to(numba_type: Any) -> Conversion:
    if type(numba_type).__name__ in ("Tuple", "UniTuple"):
        return tuple(map(_conversion_to, numba_type.types))
    return _AS_IT_IS if (dtype := dtype_for(numba_type)) is None else dtype


def _conversion_like(value: object) -> Any:
    if isinstance(value, Mixed):
        return choose(value.tag, list(map(dtype_of, value.cases)))
    if type(value) is tuple:
        return tuple(map(_conversion_like, value))
    return dtype_of(value) if is_number(value) else _AS_IT_IS


def _converted(conversion: Conversion | Choice, value: Any, *, to_python: bool = True) -> Any:
    """Numba hands a number back as Python's."""
    if isinstance(conversion, Choice):
        return branches.for_each(conversion, lambda each: _converted(each, value))
    if isinstance(conversion, tuple):
        return tuple(_converted(*pair, to_python=to_python) for pair in zip(conversion, value, strict=True))
    if not isinstance(conversion, np.dtype):
        return value
    if not to_python:
        return conversion.type(value)
    number = call(np.asarray, value).astype(conversion)[()]
    return call(type(conversion.type(0).item()), number)


class _Typed(StandIn):
    """One that `is_item` of another may be in it twice, which nothing shows, so it must not change."""

    def __init__(self, held: Any, types: tuple[Any, ...], is_item: bool = False) -> None:
        self.held, self.types, self.is_item = held, types, is_item
        self.conversion: Any = tuple(map(_conversion_to, types)) or None

    @property
    def python_type(self) -> Any:  # type: ignore[override]
        return getattr(sys.modules["numba.typed"], type(self).__name__)

    def _changing(self) -> Any:
        if self.is_item:
            lacking(f"numba.typed.{type(self).__name__}", "inside another that is an argument, and being changed,")
        return self.held

    def _stored(self, *parts: Any) -> Any:
        """The first item decides the types of one that has none."""
        self.conversion = branches.for_each(self.conversion, lambda known: known or _conversion_like(parts))
        return _converted(self.conversion, parts)

    def _like(self, held: Any) -> Any:
        twin = type(self)(held, self.types)
        twin.conversion = self.conversion
        return twin

    def _for_numba(self, *parts: Any) -> Any:
        return _converted(self.conversion, parts, to_python=False)

    def __len__(self) -> Any:
        return call(len, self.held)

    def __iter__(self) -> Any:
        return call(iter, self.held)

    def copy(self) -> Any:
        return self._like(call(self.held.copy))

    def clear(self) -> None:
        call(self._changing().clear)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.python_type, name):
            raise AttributeError(name)
        lacking(f"numba.typed.{type(self).__name__}.{name}")

    def _unsupported(self, *args: Any) -> Any:
        lacking(f"numba.typed.{type(self).__name__}", "in this operation")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __iadd__ = __repr__ = __format__ = _unsupported


class List(_Typed):
    def plain(self) -> Any:
        made = self.python_type.empty_list(*self.types) if self.types else self.python_type()
        for each in self.held:
            made.append(*self._for_numba(each))
        return made

    def __getitem__(self, index: object) -> Any:
        found = items.get_item(self.held, index)
        return self._like(found) if isinstance(index, slice) else found

    def __setitem__(self, index: object, value: Any) -> None:
        if isinstance(index, slice):
            self._unsupported()
        items.set_item(self._changing(), index, *self._stored(value))

    def __delitem__(self, index: Any) -> None:
        items.del_item(self._changing(), index)

    def __contains__(self, value: Any) -> Any:
        return comparisons.contains(self.held, value)

    def append(self, item: Any) -> None:
        call(self._changing().append, *self._stored(item))

    def insert(self, i: Any, item: Any) -> None:
        call(self._changing().insert, i, *self._stored(item))

    def extend(self, iterable: Any) -> None:
        call(self._changing().extend, new_list(generator(iterable, lambda item: self._stored(item)[0])))

    def __getattr__(self, name: str) -> Any:
        if name in ("count", "index"):
            return functools.partial(call, getattr(self.held, name))
        if name in ("pop", "remove", "reverse", "sort"):
            return functools.partial(call, getattr(self._changing(), name))
        return super().__getattr__(name)


class Dict(_Typed):
    def plain(self) -> Any:
        made = self.python_type.empty(*self.types) if self.types else self.python_type()
        for pair in self.held.items():
            operator.setitem(made, *self._for_numba(*pair))
        return made

    def _key(self, key: Any) -> Any:
        return branches.for_each(self.conversion, lambda known: _converted(known[0], key) if known else key)

    def __getitem__(self, key: Any) -> Any:
        return items.get_item(self.held, self._key(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        items.set_item(self._changing(), *self._stored(key, value))

    def __delitem__(self, key: Any) -> None:
        items.del_item(self._changing(), self._key(key))

    def __contains__(self, key: Any) -> Any:
        return comparisons.contains(self.held, self._key(key))

    def get(self, key: Any, default: Any = None) -> Any:
        return call(self.held.get, self._key(key), default)

    def pop(self, key: Any, *default: Any) -> Any:
        return call(self._changing().pop, self._key(key), *default)

    def setdefault(self, key: Any, default: Any) -> Any:
        return call(self._changing().setdefault, *self._stored(key, default))

    def __getattr__(self, name: str) -> Any:
        if name in ("keys", "values", "items"):
            return functools.partial(call, getattr(self.held, name))
        return super().__getattr__(name)


def given(held: Any, types: tuple[Any, ...], name: str, is_item: bool) -> _Typed:
    return {"List": List, "Dict": Dict}[name](held, types, is_item)


def _new_list(*iterable: Any) -> List:
    made = List([], ())
    if iterable:
        made.extend(*iterable)
    return made


MAKERS: dict[str, Callable[..., Any]] = {
    "List": _new_list,
    "List.empty_list": lambda cls, item_type, allocated=0: List([], (item_type,)),
    "Dict": lambda: Dict(call(dict), ()),
    "Dict.empty": lambda cls, key_type, value_type, n_keys=0: Dict(call(dict), (key_type, value_type)),
}
"""By their qualified names."""
