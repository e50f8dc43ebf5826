"""What sort of thing a Python object is: a value, a mutable object, a library's, or a stand-in of ours."""

from __future__ import annotations

import abc
import collections
import dataclasses
import enum
import fractions
import pathlib
import re
import sys
import types
import typing
from collections.abc import Callable
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

import jax
import numpy as np

from autoloop.source import JAX_PACKAGES, is_user_code
from autoloop.staging.state import pytrees


class _Unbound:
    def __repr__(self) -> str:
        return "<unbound>"


UNBOUND: Any = _Unbound()
"""What an empty cell, a missing key or a missing attribute holds."""

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, type(Ellipsis), range})
SEQUENCES = (list, collections.deque, set)
DICTS = (dict, collections.defaultdict, collections.OrderedDict, collections.Counter)
_VALUES = (np.generic, np.dtype, enum.Enum, fractions.Fraction, Decimal, re.Pattern, pathlib.PurePath)
VIEWS = {type(getattr(cls(), name)()): name for cls in DICTS for name in ("keys", "values", "items")}
DICT_VIEWS = tuple(VIEWS)
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
_PLAIN_BASES = (object, abc.ABC, typing.Generic, typing.Protocol, types.SimpleNamespace)


class Namespace(dict[str, Any]):
    """A module's globals as one trace sees them. It holds what the trace assigns, and `read` brings in the rest."""

    def __init__(self, real: dict[str, Any], read: Callable[[str], Any]) -> None:
        super().__init__(
            {name: real[name] for name in ("__name__", "__builtins__", "__package__", "__spec__") if name in real}
        )
        self["__warningregistry__"] = None  # Or a warning while tracing would add one, as if the function had.
        self.real, self.read = real, read

    def __missing__(self, name: str) -> Any:
        if (value := self.read(name)) is UNBOUND:
            raise KeyError(name)
        return value

    def lookup(self, name: str) -> Any:
        return self[name] if name in self else self.read(name)


class StandIn:
    """Takes the place of a `python_type` while tracing. Its attributes are all its state."""

    python_type: type
    can_leave = True

    @property
    def _is_handle(self) -> bool:
        """Whether another stand-in may stand for the same object."""
        return False

    def leaving(self) -> StandIn:
        """The same, with no more in it than `plain` needs."""
        return self

    def plain(self) -> Any:
        """The real object, once the attributes hold plain values."""
        raise NotImplementedError


class Pin:
    """Makes any object hashable: by value if it is an immutable one, else by identity."""

    __slots__ = ("key", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        if isinstance(value, (float, complex, np.inexact, Decimal)):
            self.key: object = (type(value), repr(value))
        else:
            self.key = (type(value), value) if is_value(value) else id(value)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pin) and self.key == other.key


def is_value(value: object) -> bool:
    """Immutable, hashable, and with nothing traced inside."""
    if isinstance(value, frozenset):
        return all(map(is_plain_key, value))
    return type(value) in ATOMS or (
        isinstance(value, (*_VALUES, date, time, timedelta)) and not isinstance(value, np.void)
    )


def is_plain_key(key: object) -> bool:
    """Whether a key of a dict or a member of a set holds no object that has a state."""
    return all(map(is_plain_key, key)) if type(key) is tuple else is_value(key)


def package_of_class(cls: type) -> str | None:
    """The library that defines `cls`, or `None` if the user does."""
    package = str(cls.__module__).partition(".")[0]
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    if cls.__flags__ & _IMMUTABLE_TYPE or not cls.__flags__ & _HEAP_TYPE:
        return package  # Written in C.
    if file is None:
        return package if package in sys.stdlib_module_names or package in (*JAX_PACKAGES, "numpy") else None
    return None if is_user_code(file) else package


@pytrees.cached
def keeps_state_in_attributes(cls: type) -> bool:
    """Whether the attributes of an instance are all there is to it."""
    if issubclass(cls, (BaseException, StandIn)) or pytrees.is_changed_by_its_library(cls):
        return True
    if cls is object or issubclass(cls, (type, enum.Enum)):
        return False
    bases = [base for base in cls.__mro__ if base not in _PLAIN_BASES]
    return all(
        package_of_class(base) is None
        or (package_of_class(base) in JAX_PACKAGES and dataclasses.is_dataclass(cls))
        or base.__module__ == "collections.abc"
        for base in bases
    )


@pytrees.cached
def is_librarys_pytree(cls: type) -> bool:
    """Whether it is taken apart and rebuilt by JAX's rules alone."""
    if cls in DICTS or issubclass(cls, (tuple, list, type(None))) or not jax.tree_util.is_tree_node(cls):
        return False
    is_librarys = any(package_of_class(base) in JAX_PACKAGES for base in cls.__mro__)
    return pytrees.is_changed_by_its_library(cls) or (is_librarys and not keeps_state_in_attributes(cls))


def is_mutable(value: object) -> bool:
    cls = type(value)
    return (
        cls in SEQUENCES
        or cls in DICTS
        or cls is types.CellType
        or isinstance(value, Namespace)
        or keeps_state_in_attributes(cls)
    )
