"""A program's references to the objects of one process, in a form that another process can check and follow.

Within a process a function, a class or a module is known by its identity. Here it gets a digest of its contents, and a
number, in the order in which descriptions mention it. A process that finds the same digests has the same numbering.
"""

from __future__ import annotations

import enum
import functools
import hashlib
import importlib
import io
import marshal
import os
import pickle
import sys
import types
from typing import Any

import numpy as np

from autoloop.jit import roots
from autoloop.jit.inputs import Walk, fingerprint
from autoloop.jit.unconverted import is_user_module
from autoloop.library.python import numba_code
from autoloop.library.random.states import GENERATORS
from autoloop.operators import NO_VALUE
from autoloop.source import is_user_code, package_of
from autoloop.staging.state import holdings, objects
from autoloop.staging.state.objects import UNBOUND, Pin
from autoloop.values.traced import Traced

_CODE = (
    "co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_flags", "co_code", "co_consts", "co_names",
    "co_varnames", "co_freevars", "co_cellvars", "co_filename", "co_qualname", "co_firstlineno", "co_linetable",
    "co_exceptiontable",
)  # fmt: skip
_PLAIN_DESCRIPTORS = ("builtins", "collections", "_collections", "enum", "autoloop")
_BOUND_TO_PROCESS = (Traced, types.ModuleType, *GENERATORS)
_HOLDERS = {
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    functools.cached_property: ("func",),
    type(functools.cache(len)): ("__wrapped__",),
}


class Unstorable(Exception):
    """Says what keeps a program off the disk."""


class Table:
    """The objects that the descriptions so far have mentioned."""

    def __init__(self) -> None:
        self.objects: list[Any] = [UNBOUND, NO_VALUE, roots.NOTHING]
        self.numbers = {id(each): k for k, each in enumerate(self.objects)}

    def copy(self) -> Table:
        twin = Table()
        twin.objects, twin.numbers = self.objects.copy(), self.numbers.copy()
        return twin

    def note(self, value: object) -> None:
        if self.numbers.setdefault(id(value), len(self.objects)) == len(self.objects):
            self.objects.append(value)

    def digest(self, description: Any) -> str:
        return hashlib.sha256(ascii(self._form(description)).encode()).hexdigest()

    def _form(self, value: Any) -> Any:
        cls = type(value)
        if cls is Pin:
            return self._form(value.value)
        if cls is int:
            return "int", hex(value)
        if cls in objects.ATOMS:
            return value
        if isinstance(value, tuple):
            return cls.__name__, *map(self._form, value)
        if cls is frozenset:
            return "frozenset", *sorted(ascii(self._form(each)) for each in value)
        if id(value) in self.numbers:
            return "again", self.numbers[id(value)]
        if isinstance(value, enum.Enum):
            return self._form(cls), value.name, self._described(value.value)
        if objects.is_value(value):
            return repr(value), _release(cls.__module__), value.tobytes() if isinstance(value, np.generic) else None
        self.note(value)
        return self._of_object(value)

    def _of_object(self, value: Any) -> Any:
        cls = type(value)
        if cls is types.CodeType:
            return [self._form(getattr(value, name)) for name in _CODE]
        if cls is dict:  # A function's globals. What is read from them is described apart.
            return "globals", value.get("__name__")
        if isinstance(value, types.ModuleType):
            return value.__name__, self._form(vars(value)) if is_user_module(value) else _release(value.__name__)
        if cls in _HOLDERS:
            return cls.__name__, [self._form(getattr(value, name)) for name in _HOLDERS[cls]]
        if hasattr(cls, "_autoloop_function") and not isinstance(value, type):
            return "converted", self._form(value._autoloop_function())
        if numba_code.is_numbas(value) and hasattr(value, "__wrapped__"):
            return cls.__name__, self._form(value.__wrapped__)
        if isinstance(value, type):
            is_users = objects.package_of_class(value) is None
            return (
                value.__module__,
                value.__qualname__,
                self._of_class(value) if is_users else _release(value.__module__),
            )
        if cls is types.FunctionType and is_user_code(value.__code__):
            return self._described(value)
        if cls is types.FunctionType and package_of(value.__code__) == "contextlib":
            return "context manager", self._form(value.__wrapped__)
        try:
            return pickle.dumps(value), _release(getattr(value, "__module__", None) or cls.__module__)
        except Exception:
            raise Unstorable(f"it uses a {cls.__name__} that has no name in its library") from None

    def _described(self, value: Any) -> Any:
        spec = (walk := Walk()).spec(value, True)
        if not objects.is_plain_key(value):
            for function in walk.functions:
                self.note(function)
        return self._form((spec, tuple(map(fingerprint, walk.leaves))))

    def _of_class(self, cls: type) -> Any:
        """Python itself runs some of its methods. Attributes that hold data are described where they are read."""
        members = {name: each for name, each in vars(cls).items() if name not in ("__slotnames__", "__annotations__")}
        forms = [(name, self._of_member(each)) for name, each in members.items()]
        if issubclass(cls, enum.Enum):
            forms += [(name, self._described(member.value)) for name, member in cls.__members__.items()]
        return self._form((type(cls), *cls.__bases__)), forms

    def _of_member(self, member: Any) -> Any:
        cls = type(member)
        if cls in (staticmethod, classmethod):
            return cls.__name__, self._of_member(member.__func__)
        if cls is types.FunctionType:
            return self._form(member) if is_user_code(member.__code__) else None
        if cls in _HOLDERS or (cls is tuple and objects.is_plain_key(member)):
            return self._form(member)
        if not hasattr(cls, "__get__") or (package := objects.package_of_class(cls)) in _PLAIN_DESCRIPTORS:
            return None
        if package is not None:
            raise Unstorable(f"one of its classes has a {cls.__name__}")
        return self._described(member)


def _release(module: str) -> Any:
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names or package == "autoloop":
        return package
    loaded = sys.modules.get(package)
    file = getattr(loaded, "__file__", None)
    return package, str(getattr(loaded, "__version__", "")), file and os.stat(file).st_mtime_ns


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, table: Table) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.table = table

    def persistent_id(self, value: object) -> int | None:
        return self.table.numbers.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        cls = type(value)
        if cls is types.CellType:
            held = holdings.contents(value)
            return _new_cell, (), (held,), None, None, _fill_cell
        if (
            cls is types.FunctionType
            and "<" in value.__qualname__
            and value.__globals__["__name__"].startswith("autoloop.")
        ):
            parts = marshal.dumps(value.__code__), value.__globals__["__name__"], value.__closure__
            return _our_function, (*parts, value.__defaults__, value.__kwdefaults__)
        if cls is Pin:
            return Pin, (value.value,)
        if isinstance(value, types.ModuleType) and not is_user_module(value):
            return importlib.import_module, (value.__name__,)
        is_users_class = isinstance(value, type) and objects.package_of_class(value) is None
        is_users_function = cls is types.FunctionType and is_user_code(value.__code__)
        if is_users_class or is_users_function or cls is object or isinstance(value, _BOUND_TO_PROCESS):
            name = cls.__name__ if isinstance(value, Traced) else getattr(value, "__name__", "an object")
            raise Unstorable(f"it refers to `{name}` in a way that another process cannot follow")
        return NotImplemented


def _new_cell() -> types.CellType:
    return types.CellType()


def _fill_cell(cell: types.CellType, state: tuple[dict[Any, Any]]) -> None:
    holdings.refill(cell, state[0])


def _our_function(code: bytes, module: str, closure: Any, defaults: Any, keywords: Any) -> types.FunctionType:
    """A closure of this package's. Unlike cloudpickle's, it shares the state of its module."""
    made = types.FunctionType(marshal.loads(code), vars(importlib.import_module(module)), None, defaults, closure)
    made.__kwdefaults__ = keywords
    return made


def dumps(value: Any, table: Table) -> bytes:
    try:
        _Pickler(file := io.BytesIO(), table).dump(value)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError) as error:
        raise Unstorable(f"a part of it cannot be saved ({error})") from None
    return file.getvalue()


class _Unpickler(pickle.Unpickler):
    table: Table

    def persistent_load(self, number: int) -> Any:
        return self.table.objects[number]


def loads(data: bytes, table: Table) -> Any:
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.table = table
    return unpickler.load()
