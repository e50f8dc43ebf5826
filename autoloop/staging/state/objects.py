"""Python objects seen as structure: what they hold, and how to build or refill one."""

from __future__ import annotations

import abc
import collections
import contextlib
import dataclasses
import enum
import fractions
import functools
import gc
import operator
import pathlib
import re
import sys
import types
import typing
from collections.abc import Callable, Iterable
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import PyTreeDef

from autoloop.source import JAX_PACKAGES, is_user_code
from autoloop.staging.state import pytrees
from autoloop.values.traced import Traced


class _Unbound:
    def __repr__(self) -> str:
        return "<unbound>"


UNBOUND: Any = _Unbound()
"""What an empty cell, a missing key or a missing attribute holds."""

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, type(Ellipsis), range})
SEQUENCES = (list, collections.deque, set)
DICTS = (dict, collections.defaultdict, collections.OrderedDict, collections.Counter)
_VALUES = (np.generic, np.dtype, enum.Enum, fractions.Fraction, Decimal, re.Pattern, pathlib.PurePath)
_VIEWS = {type(getattr(cls(), name)()): name for cls in DICTS for name in ("keys", "values", "items")}
DICT_VIEWS = tuple(_VIEWS)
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


def is_value(value: Any) -> bool:
    """Immutable, hashable, and with nothing traced inside."""
    if isinstance(value, frozenset):
        return all(map(is_plain_key, value))
    return type(value) in ATOMS or (
        isinstance(value, (*_VALUES, date, time, timedelta)) and not isinstance(value, np.void)
    )


def is_plain_key(key: Any) -> bool:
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


@pytrees.cached
def _slots(cls: type) -> dict[str, Any]:
    members = (item for base in cls.__mro__ if "__slots__" in vars(base) for item in vars(base).items())
    return {name: member for name, member in members if isinstance(member, types.MemberDescriptorType)}


def is_mutable(value: Any) -> bool:
    cls = type(value)
    return (
        cls in SEQUENCES
        or cls in DICTS
        or cls is types.CellType
        or isinstance(value, Namespace)
        or keeps_state_in_attributes(cls)
    )


def contents(target: Any) -> dict[Any, Any]:
    """What a mutable object holds now. A sequence holds one tuple."""
    if isinstance(target, SEQUENCES):
        return {None: tuple(target)}
    if isinstance(target, dict):
        return dict(target.items())
    if isinstance(target, types.CellType):
        try:
            return {None: target.cell_contents}
        except ValueError:
            return {}
    held = dict(vars(target)) if type(target).__dictoffset__ else {}
    for name, member in _slots(type(target)).items():
        with contextlib.suppress(AttributeError):
            held[name] = member.__get__(target)
    if isinstance(target, BaseException):
        held.update(args=target.args, __cause__=held.pop("__cause__", target.__cause__))
    return held


def refill(target: Any, held: dict[Any, Any]) -> None:
    """Make `contents(target)` equal `held`, without running any of the user's code."""
    held = {key: value for key, value in held.items() if value is not UNBOUND}
    if isinstance(target, SEQUENCES):
        target.clear()
        (target.update if isinstance(target, set) else target.extend)(held[None])
    elif isinstance(target, dict):
        target.clear()
        for key, value in held.items():
            target[key] = value
    elif isinstance(target, types.CellType):
        target.cell_contents = held.get(None)
        if not held:
            del target.cell_contents
    else:
        _refill_instance(target, held)


def update(target: Any, changes: dict[Any, Any]) -> None:
    """Change only these keys of `contents(target)`."""
    if not isinstance(target, dict):
        refill(target, {**contents(target), **changes})
        return
    for key, value in changes.items():
        if value is UNBOUND:
            target.pop(key, None)
        else:
            target[key] = value


def _refill_instance(target: Any, held: dict[str, Any]) -> None:
    if isinstance(target, BaseException):
        target.args, cause = held.pop("args"), held.pop("__cause__")
        # A cause that the path decides has no place but among the attributes.
        held.update({"__cause__": cause} if isinstance(cause, Traced) else {})
        target.__cause__ = None if isinstance(cause, Traced) else cause
    for name, member in _slots(type(target)).items():
        member.__set__(target, held.get(name))
        if held.pop(name, UNBOUND) is UNBOUND:
            member.__delete__(target)
    if type(target).__dictoffset__:
        vars(target).clear()
        vars(target).update(held)


def changed_keys(target: Any, before: dict[Any, Any], after: dict[Any, Any]) -> list[Any]:
    if isinstance(target, SEQUENCES):
        old, new = before[None], after[None]
        return [] if len(old) == len(new) and all(map(operator.is_, old, new)) else [None]
    changed = [key for key in {**before, **after} if before.get(key, UNBOUND) is not after.get(key, UNBOUND)]
    if not changed and type(target) in DICTS and list(before) != list(after):
        return list(after)[-1:]  # Only the order changed.
    return changed


def put_in_order(target: dict[Any, Any], keys: Iterable[Any]) -> None:
    """Give the dict the order of `keys`, of which it may lack some."""
    for key in keys:
        if key in target:
            target[key] = target.pop(key)


class Shape(NamedTuple):
    """All of an object but the values in it. After those of a `timed` dict comes the time at which each was added."""

    cls: Any
    keys: tuple[Any, ...]
    extra: Any = None
    timed: bool = False

    def empty(self) -> Any:
        """Of a mutable object."""
        if self.cls is collections.deque:
            return collections.deque(maxlen=self.extra)
        if self.cls is collections.defaultdict:
            return collections.defaultdict(self.extra)
        if self.cls in SEQUENCES or self.cls in DICTS or self.cls in (types.CellType, types.SimpleNamespace):
            return self.cls()
        if issubclass(self.cls, BaseException):
            builtin: Any = next(base for base in self.cls.__mro__ if base.__module__ == "builtins")
            return builtin.__new__(self.cls)
        return object.__new__(self.cls)

    def fill(self, target: Any, fields: list[Any]) -> Any:
        refill(
            target,
            {None: fields[0] if self.keys else fields} if self.cls in SEQUENCES else dict(zip(self.keys, fields)),
        )
        return target

    @property
    def is_mutable(self) -> bool:
        if isinstance(self.extra, PyTreeDef):
            return False
        return not (issubclass(self.cls, tuple) or self.cls in _BUILDERS or hasattr(self.cls, "from_parts"))

    def build(self, fields: list[Any]) -> Any:
        if self.is_mutable:
            return self.fill(self.empty(), fields)
        if isinstance(self.extra, PyTreeDef):
            return self.extra.unflatten(fields)
        if issubclass(self.cls, tuple):
            return tuple.__new__(self.cls, fields)
        if self.cls in _BUILDERS:
            return _BUILDERS[self.cls](self, *fields)
        return self.cls.from_parts(fields)


def split(value: Any) -> tuple[Shape, list[Any]] | None:
    """An object's shape and the values in it, or `None` if we cannot see inside."""
    cls = type(value)
    if cls is tuple or (isinstance(value, tuple) and (hasattr(cls, "_fields") or _is_bare_tuple(value))):
        return Shape(cls, (), len(value)), list(value)
    if cls is frozenset and not is_value(value):
        return Shape(cls, (), len(value)), list(value)
    if cls in _VIEWS:
        # A view has no public way to its dict.
        return Shape(cls, (_VIEWS[cls],)), [each for each in gc.get_referents(value) if isinstance(each, dict)]
    if cls in SEQUENCES:
        return Shape(cls, (), getattr(value, "maxlen", None)), list(value)
    if is_librarys_pytree(cls):
        children, structure = pytrees.one_level(value)
        return Shape(cls, (), structure), children
    if is_mutable(value):
        held = contents(value)
        factory = value.default_factory if cls is collections.defaultdict else None
        return Shape(cls, tuple(held), factory), list(held.values())
    if cls is types.FunctionType:
        defaults = value.__kwdefaults__ or {}
        shape = Shape(cls, tuple(defaults), (Pin(value.__code__), Pin(value.__globals__), value.__name__))
        return shape, [value.__closure__ or (), value.__defaults__ or (), *defaults.values()]
    if cls is types.MethodType:
        return Shape(cls, ()), [value.__func__, value.__self__]
    if cls is types.BuiltinMethodType and is_mutable(value.__self__):
        return Shape(cls, (value.__name__,)), [value.__self__]
    if cls is functools.partial:
        return Shape(cls, tuple(value.keywords)), [value.func, value.args, *value.keywords.values()]
    if cls is np.vectorize and callable(value.pyfunc):
        options = value.otypes and tuple(value.otypes), None, frozenset(value.excluded), value.cache, value.signature
        return Shape(cls, (), options), [value.pyfunc]
    if cls is slice:
        return Shape(cls, ()), [value.start, value.stop, value.step]
    if not hasattr(cls, "from_parts"):
        return None
    return Shape(cls, (), value.family() if hasattr(cls, "family") else None), list(value.parts())


def _is_bare_tuple(value: tuple[Any, ...]) -> bool:
    """Of a subclass that the user wrote, and with no attributes of its own."""
    return package_of_class(type(value)) is None and not getattr(value, "__dict__", None)


def split_traced(value: Any) -> tuple[Shape, list[Any]] | None:
    """As `split`, but objects of one shape always have equally many fields: a deque has one, the list of its items."""
    if type(value) is collections.deque:
        return Shape(collections.deque, ("items",), value.maxlen), [list(value)]
    if type(value) is set:
        return Shape(set, (), frozenset(map(Pin, value))), list(value)
    return split(value)


def _function(shape: Shape, closure: Any, defaults: Any, *keyword_defaults: Any) -> types.FunctionType:
    code, namespace, name = shape.extra
    function = types.FunctionType(code.value, namespace.value, name, defaults or None, closure or None)
    function.__kwdefaults__ = dict(zip(shape.keys, keyword_defaults)) or None
    return function


_BUILDERS: dict[type, Any] = {
    types.FunctionType: _function,
    types.MethodType: lambda shape, function, owner: types.MethodType(function, owner),
    types.BuiltinMethodType: lambda shape, owner: getattr(owner, shape.keys[0]),
    functools.partial: lambda shape, f, args, *values: functools.partial(f, *args, **dict(zip(shape.keys, values))),
    np.vectorize: lambda shape, function: np.vectorize(function, *shape.extra),
    frozenset: lambda shape, *members: frozenset(members),
    **dict.fromkeys(_VIEWS, lambda shape, mapping: getattr(mapping, shape.keys[0])()),
    slice: lambda shape, *parts: slice(*parts),
}
