"""The structural patterns of `match`. Each gives the subject's parts, or None if it has another shape.

They are written with the other operators, so a backend needs no rule for them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from autoloop.operators.access import get_attr, get_item
from autoloop.operators.calls import call
from autoloop.operators.overloading import overloadable
from autoloop.operators.variables import unpack

_MATCH_THEMSELVES = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)
_ABSENT = object()


@overloadable
def match_sequence(subject: Any, count: int, star: int | None = None, rest: bool = True) -> tuple[Any, ...] | None:
    """The part at position `star` is a list of the surplus, or None unless `rest`: `*_` copies nothing."""
    if not call(isinstance, subject, Sequence) or call(isinstance, subject, (str, bytes, bytearray)):
        return None
    length = call(len, subject)
    fits = length == count if star is None else length >= count - 1
    if not fits:
        return None
    if star is None or rest:
        return tuple(unpack(subject, count, star)) if count else ()
    return tuple(None if i == star else get_item(subject, i if i < star else length - count + i) for i in range(count))


@overloadable
def match_mapping(subject: Any, keys: tuple[Any, ...], rest: bool = False) -> tuple[Any, ...] | None:
    """The values at `keys`, then a dict of the other entries if `rest`."""
    if not call(isinstance, subject, Mapping) or call(len, subject) < len(keys):
        return None
    parts = []
    for position, key in enumerate(keys):
        if key in keys[:position]:
            raise ValueError(f"mapping pattern checks duplicate key ({key!r})")
        parts.append(call(get_attr(subject, "get"), key, _ABSENT))  # `get` leaves a defaultdict as it is.
        if parts[-1] is _ABSENT:
            return None
    if rest:
        parts.append({key: value for key, value in call(dict, subject).items() if key not in keys})
    return tuple(parts)


@overloadable
def match_class(subject: Any, cls: Any, positional: int, *keywords: str) -> tuple[Any, ...] | None:
    if not isinstance(cls, type):
        raise TypeError("called match pattern must be a class")
    if not call(isinstance, subject, cls):
        return None
    itself = not hasattr(cls, "__match_args__") and issubclass(cls, _MATCH_THEMSELVES)
    fields: tuple[str | None, ...] = (None,) if itself else getattr(cls, "__match_args__", ())
    if positional and type(fields) is not tuple:
        raise TypeError(f"{cls.__name__}.__match_args__ must be a tuple (got {type(fields).__name__})")
    if positional > len(fields):
        accepted = f"{len(fields)} positional sub-pattern{'' if len(fields) == 1 else 's'}"
        raise TypeError(f"{cls.__name__}() accepts {accepted} ({positional} given)")
    names = (*fields[:positional], *keywords) if positional else keywords
    parts = []
    for position, name in enumerate(names):
        if name in names[:position]:
            raise TypeError(f"{cls.__name__}() got multiple sub-patterns for attribute {name!r}")
        try:
            parts.append(subject if itself and name is None else get_attr(subject, name))
        except AttributeError:
            return None
    return tuple(parts)


def captured(*values: Any) -> bool:
    """Always true: lets `name := part` stand in a chain of tests."""
    return True
