"""Taking an object apart into its shape and its values, and building one from those."""

from __future__ import annotations

import collections
import functools
import gc
import types
from typing import Any, NamedTuple

import numpy as np
from jax.tree_util import PyTreeDef

from autoloop.staging.state import pytrees
from autoloop.staging.state.holdings import contents, refill
from autoloop.staging.state.objects import (
    DICTS,
    SEQUENCES,
    VIEWS,
    Pin,
    is_librarys_pytree,
    is_mutable,
    is_value,
    package_of_class,
)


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
    if cls in VIEWS:
        # A view has no public way to its dict.
        return Shape(cls, (VIEWS[cls],)), [each for each in gc.get_referents(value) if isinstance(each, dict)]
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
    if cls is types.MethodWrapperType and type(value.__self__) in (*SEQUENCES, *DICTS, np.ndarray):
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


def split_traced(value: object) -> tuple[Shape, list[Any]] | None:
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
    types.MethodWrapperType: lambda shape, owner: getattr(owner, shape.keys[0]),
    functools.partial: lambda shape, f, args, *values: functools.partial(f, *args, **dict(zip(shape.keys, values))),
    np.vectorize: lambda shape, function: np.vectorize(function, *shape.extra),
    frozenset: lambda shape, *members: frozenset(members),
    **dict.fromkeys(VIEWS, lambda shape, mapping: getattr(mapping, shape.keys[0])()),
    slice: lambda shape, *parts: slice(*parts),
}
