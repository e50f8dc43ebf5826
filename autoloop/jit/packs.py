"""Large containers as a few arrays, so that a program depends on neither their size nor their contents.

This runs at every call. A container is described by its columns: one for a list's items, and one for each field of
those. `stores` builds the stand-ins from such a description.
"""

from __future__ import annotations

import collections
import enum
import functools
import math
import operator
from collections.abc import Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from autoloop.staging.containers.handles import Member
from autoloop.staging.state import anatomy, holdings, objects
from autoloop.values import raw as raws

Column = tuple[Any, ...]
"""A tag, then what the trace may depend on."""

SMALL_INT = 2**48
"""Sums of ints below this need no overflow check. A larger argument compiles once more."""

PACKED = -1
"""In place of an original's position: the object is inside a packed container."""

TEXTS = (str, bytes)
MAPPINGS = (dict, collections.defaultdict, collections.Counter, collections.OrderedDict, set)
PACKABLE = frozenset({list, *TEXTS, *MAPPINGS})
_LONG, _LONG_TEXT, _MANY_PARTS = 32, 16, 8
_MOST_FIELDS, _DEEPEST = 64, 8
_SHORT_AXIS = 64
_WORTH_COPYING = 1 << 15  # Bytes of one array, unless there are very many.
_VERY_MANY, _VERY_LONG_TEXT = 256, 1024


class Packing(NamedTuple):
    """Which containers are packed: long ones or any, and whether text is one. Of `constants`, only very long ones."""

    any_length: bool
    text: bool
    constants: bool = False

    def takes(self, value: Any) -> bool:
        if self.constants:
            return len(value) > (_VERY_LONG_TEXT if type(value) in TEXTS else _VERY_MANY)
        if type(value) in TEXTS:
            return self.text and (self.any_length or len(value) > _LONG_TEXT)
        if len(value) > _LONG or not value:
            return bool(value)
        first = next(iter(value))
        if type(value) is not list:
            return self.any_length and type(first) is not str
        has_parts = not (objects.is_value(first) or isinstance(first, np.ndarray))
        return self.any_length or (has_parts and len(value) > _MANY_PARTS)


class Uneven(Exception):
    """The items do not make columns."""


class Keys:
    def __init__(self, keys: list[Any]) -> None:
        self.keys = keys

    @functools.cached_property
    def places(self) -> dict[Any, int]:
        return dict(zip(self.keys, count()))


class Pack:
    """What one container adds to a walk. `inside` has the ids of the mutable objects in it, which must all differ."""

    def __init__(self) -> None:
        self.leaves: list[np.ndarray] = []
        self.originals: list[Any] = []
        self.inside: set[int] = set()

    def of(self, value: Any) -> tuple[Any, ...]:
        if type(value) in TEXTS:
            return "text", *self._letters(value)
        self.originals.append(value)
        if type(value) is list:
            return "packed", self._counted(value, 0)
        keys = list(value)
        self.originals.append(Keys(keys))
        key_column = self._counted(keys, 0)
        if not _are_keys(key_column) or any(leaf.dtype.kind in "fc" and np.isnan(leaf).any() for leaf in self.leaves):
            raise Uneven
        factory = getattr(value, "default_factory", None)
        if factory not in (None, int, float, list, set, dict):
            raise Uneven
        values = ("nothing",) if type(value) is set else self._column(list(value.values()), 0)
        return "table", type(value), factory, key_column, values

    def _counted(self, items: Sequence[Any], depth: int) -> Column:
        """A column with a leaf, which tells its length."""
        before = len(self.leaves)
        column = self._column(items, depth)
        if len(self.leaves) == before:
            raise Uneven
        return column

    def _column(self, items: Sequence[Any], depth: int) -> Column:
        kinds = set(map(type, items)) or {int}
        if len(kinds) > 1:
            return self._mixed(items, kinds)
        cls = kinds.pop()
        if cls in (bool, int, float, complex) or (issubclass(cls, (np.number, np.bool_)) and raws.is_supported(cls)):
            return self._numbers(items, cls)
        if cls is type(None):
            return ("nothing",)
        if issubclass(cls, enum.Enum) and not issubclass(cls, enum.Flag) and len(cls) <= _MOST_FIELDS:
            places = dict(zip(cls, count()))
            self.leaves.append(np.fromiter(map(places.__getitem__, items), np.int32, len(items)))
            return "members", cls
        if cls in TEXTS:
            self._spans(items)
            return "texts", *self._letters(cls().join(items))
        if depth > _DEEPEST:
            raise Uneven
        if issubclass(cls, tuple):
            return self._tuples(items, depth + 1)
        self._members(items)
        if cls is list:
            self._spans(items)
            return "lists", self._counted(list(chain.from_iterable(items)), depth + 1)
        return self._arrays(items) if cls is np.ndarray else self._objects(items, depth + 1)

    def _numbers(self, items: Sequence[Any], cls: type) -> Column:
        try:
            self.leaves.append(np.fromiter(items, cls, len(items)))
        except OverflowError:
            raise Uneven from None
        return "numbers", cls, cls is int and _is_small(self.leaves[-1])

    def _mixed(self, items: Sequence[Any], kinds: set[type]) -> Column:
        if kinds <= {int, float, type(None)} and type(None) in kinds:
            self.leaves.append(np.array([item is not None for item in items], np.int32))
            filler = next(item for item in items if item is not None)
            return "optional", self._column([filler if item is None else item for item in items], 0)
        if kinds != {int, float} or any(type(item) is int and abs(item) > SMALL_INT for item in items):
            raise Uneven
        self.leaves += [np.array(items, float), np.array([type(item) is float for item in items])]
        return ("reals",)

    def _letters(self, text: str | bytes) -> tuple[type, np.dtype]:
        self.originals.append(text)
        if isinstance(text, bytes) or text.isascii():
            codes = np.frombuffer(text if isinstance(text, bytes) else text.encode(), np.uint8)
        else:
            codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
        self.leaves.append(codes)
        return type(text), codes.dtype

    def _spans(self, items: Sequence[Any]) -> None:
        """Where each item starts when all are joined, and its length."""
        lengths = np.fromiter(map(len, items), np.int64, len(items))
        self.leaves += [np.add.accumulate(lengths) - lengths, lengths]

    def _members(self, items: Sequence[Any]) -> None:
        before = len(self.inside)
        self.inside.update(map(id, items))
        if len(self.inside) < before + len(items):
            raise Uneven
        self.originals.append(tuple(items))
        self.leaves.append(np.arange(len(items)))

    def _tuples(self, items: Sequence[Any], depth: int) -> Column:
        parts = anatomy.split(items[0])
        has_attributes = hasattr(items[0], "__dict__") and any(map(vars, items))
        if parts is None or has_attributes or len(parts[1]) > _MOST_FIELDS or len(set(map(len, items))) > 1:
            raise Uneven
        return "tuples", parts[0], tuple(self._column(field, depth) for field in zip(*items))

    def _objects(self, items: Sequence[Any], depth: int) -> Column:
        cls = type(items[0])
        if not objects.keeps_state_in_attributes(cls) or issubclass(cls, BaseException):
            raise Uneven
        has_slots = any("__slots__" in vars(base) for base in cls.__mro__)
        held: list[Any] = list(map(holdings.contents if has_slots else vars, items))
        names = tuple(held[0])
        if len(set(map(tuple, held))) > 1 or len(names) > _MOST_FIELDS or not Member.can_stand_for(cls, names):
            raise Uneven
        fields = zip(*map(dict.values, held))
        return "objects", cls, names, tuple(self._column(field, depth) for field in fields)

    def _arrays(self, items: Sequence[Any]) -> Column:
        first, shapes = items[0], set(map(operator.attrgetter("shape"), items))
        kinds = set(map(operator.attrgetter("dtype", "flags.writeable"), items))
        if len(kinds) > 1 or () in shapes or len({shape[1:] for shape in shapes}) > 1:
            raise Uneven
        size = sum(map(operator.attrgetter("nbytes"), items))
        is_costly = size > _WORTH_COPYING * len(items) and len(items) < _VERY_MANY
        is_in_order = first.ndim == 1 or all(map(operator.attrgetter("flags.c_contiguous"), items))
        if is_costly or not (is_in_order and raws.is_supported(first.dtype) and math.prod(first.shape[1:])):
            raise Uneven
        length = len(first) if len(shapes) == 1 and 0 < len(first) <= _SHORT_AXIS else None
        if length is None:
            self._spans(items)
        joined = np.concatenate(items)
        self.leaves.append(joined := joined if length is None else joined.reshape(-1, *first.shape))
        self.originals.append(joined)
        are_own = all(map(operator.attrgetter("flags.owndata"), items))
        return "arrays", first.dtype, length, first.shape[1:], first.flags.writeable, are_own


def _is_small(column: np.ndarray) -> bool:
    return not column.size or bool(column.min() >= -SMALL_INT and column.max() <= SMALL_INT)


def _are_keys(column: Column) -> bool:
    if column[0] == "tuples":
        return column[1].cls.__eq__ is tuple.__eq__ and all(map(_are_keys, column[2]))
    return column[0] in ("texts", "reals", "numbers", "members", "optional", "nothing")
