"""The trace works on copies of all that comes from outside: arguments, globals, closures, class attributes.

So the caller's objects change only after a run, and whatever the trace read is checked again at each call.
"""

from __future__ import annotations

import sys
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Primitive, set_current_trace, take_current_trace

from autoloop.jit.inputs import SMALL_INT, Spec, Walk, fingerprint
from autoloop.library import border
from autoloop.source import is_user_code
from autoloop.staging import hidden_state, lists, objects
from autoloop.staging.hidden_state import Opaque
from autoloop.staging.objects import UNBOUND, Namespace, Pin, Shape
from autoloop.tracing.context import current
from autoloop.tracing.origins import DATA, NONE, Input, Origins
from autoloop.tracing.signals import refuse
from autoloop.values import raw as raws
from autoloop.values.array import Array
from autoloop.values.buffers import Storage
from autoloop.values.forms import Symbol
from autoloop.values.scalar import PYTHON_NUMBERS, Scalar, is_number, limits_of
from autoloop.values.traced import Kind

input_p = Primitive("autoloop_input")
"""An input that is found in the middle of a trace. Its equations become the program's parameters afterwards."""
input_p.def_abstract_eval(lambda *, aval, position: aval)

CALL_TOKEN = -1
_CONVERTED_METHODS = frozenset(
    "init new post_init call getitem setitem delitem len iter next enter exit bool contains getattr setattr repr str format".split()
)


class Root(NamedTuple):
    """Something outside the arguments that the trace read. If `spec` is `None`, it must still be `value`."""

    name: str
    get: Callable[[Walk], Any]
    spec: Spec | None
    value: Any
    static: bool
    contents: tuple[Any, ...] | None = None
    """Set for what unconverted code reads: then the arrays in it are constants too."""


class Copy(NamedTuple):
    """The trace's stand-in for `originals[position]`, and what it held at first."""

    value: Any
    position: int
    first: Any
    root: Hashable


class Outside:
    def __init__(self, walk: Walk, tracer_kind: Kind, assumed_numpy: bool) -> None:
        self.walk, self.tracer_kind, self.assumed_numpy = walk, tracer_kind, assumed_numpy
        self.roots: list[Root] = []
        self.shared: list[Any] = []
        self.copies: dict[int, Copy] = {}
        self.functions: dict[int, tuple[Any, Any]] = {}
        self.namespaces: dict[int, Namespace] = {}
        self.inputs: dict[int, Input] = {}
        self.static_leaves: dict[int, Any] = {}
        self.static_roots: set[Hashable] = set()
        self.frozen: set[Hashable] = set()
        self.narrowed = False
        self._read: dict[Hashable, Any] = {}
        self._by_position: dict[int, Any] = {}
        self._leaves = self._originals = 0
        self._token: Any = None
        self._classes: list[type] = []
        self._with_constants: set[Hashable] = set()
        with take_current_trace() as top:
            self._top = top

    # Copies

    def copy(self, spec: Spec, root: Hashable, name: str) -> Any:
        """The stand-in for the next value that the walk has described."""
        self._root, self._first_leaf = root, self._leaves
        return self._build(spec, name)

    def _build(self, spec: Spec, name: str) -> Any:
        return getattr(self, f"_{spec[0]}")(name, *spec[1:])

    def _same(self, name: str, pin: Pin) -> Any:
        if is_number(pin.value) and not isinstance(self._root, (int, str)):
            self._with_constants.add(self._root)
        return pin.value

    def _again(self, name: str, position: int) -> Any:
        return self._by_position[position]

    def _claim(self, value: Any = None) -> int:
        self._by_position[self._originals] = value
        self._originals += 1
        return self._originals - 1

    def _note(self, value: Any, position: int, first: Any = None) -> Any:
        self._by_position[position] = value
        self.copies[id(value)] = Copy(value, position, first, self._root)
        return value

    def _leaf(self, name: str, shape: tuple[int, ...], dtype: Any, may_be_static: bool) -> tuple[Any, Origins]:
        """The traced input, or the value itself and no origins if we compile for it."""
        position, self._leaves = self._leaves, self._leaves + 1
        value, origin = self.walk.leaves[position], Input((self._root, position - self._first_leaf), name)
        if may_be_static:
            self.inputs[position] = origin
            if origin in current().decisions.static or self._root in self.static_roots:
                self.static_leaves[position] = fingerprint(value)
                return value, NONE
        narrow = raws.canonical(dtype)
        self.narrowed |= narrow != dtype and isinstance(value, (np.ndarray, np.generic))
        return self._input(position, shape, narrow), frozenset({origin}) if may_be_static else DATA

    def _input(self, position: int, shape: tuple[int, ...], dtype: Any) -> Any:
        with set_current_trace(self._top):
            return input_p.bind(aval=jax.core.ShapedArray(shape, dtype), position=position)

    @property
    def has_token(self) -> bool:
        return self._token is not None

    def has_constants(self, root: Hashable) -> bool:
        """Whether we compile for the value of a number in it."""
        return root in self._with_constants

    def call_token(self) -> Any:
        if self._token is None:
            self._token = self._input(CALL_TOKEN, (), np.dtype(np.int32))
        return self._token

    def _number(self, name: str, cls: type, small: bool) -> Any:
        value, origins = self._leaf(name, (), np.dtype(cls), True)
        if not origins:
            return value
        number = Scalar(value, Kind.PYTHON if cls in PYTHON_NUMBERS else Kind.NUMPY, origins)
        if number.letter not in "iu":
            return number
        least, most = limits_of(number.dtype)
        bounds = (max(least, -SMALL_INT), min(most, SMALL_INT)) if small else (least, most)
        return Scalar(value, number.kind, origins, Symbol(*bounds, key=next(iter(origins))).form)

    def _array(self, name: str, shape: tuple[int, ...], dtype: np.dtype, layout: str | None, writeable: bool) -> Array:
        # An argument's contents are data. A global array is often a table, and may be needed as a constant.
        is_table = not isinstance(self._root, (int, str)) or self._root in self.static_roots
        value, origins = self._leaf(name, shape, dtype, is_table)
        storage = Storage(value if origins else value.copy("K"), origins, layout, from_outside=True)
        storage.writeable = writeable
        return self._note(Array(storage, storage.own_view, Kind.NUMPY), self._claim(), storage.value)

    def _jax(self, name: str, shape: tuple[int, ...], dtype: Any, weak: bool, is_tracer: bool) -> Any:
        if not is_tracer:
            border.note_jax()
        value, origins = self._leaf(name, shape, dtype, False)
        kind = self.tracer_kind if is_tracer else Kind.JAX
        self.narrowed |= is_tracer and kind is Kind.NUMPY and not jax.config.jax_enable_x64
        value = raws.weakly_typed(value) if weak and kind > Kind.NUMPY else value
        if not shape:
            return self._note(
                Scalar(value, Kind.PYTHON if weak and kind is Kind.NUMPY else kind, origins), self._claim()
            )
        storage = Storage(value, origins, from_outside=True)
        return self._note(Array(storage, storage.own_view, kind), self._claim(), value)

    def _numbers(self, name: str, shape: tuple[int], dtype: np.dtype, cls: type) -> list[Any]:
        column, origins = self._leaf(name, shape, dtype, True)
        entries = lists.of_numbers(column, shape[0], Kind.PYTHON if cls in PYTHON_NUMBERS else Kind.NUMPY, origins)
        return self._filled(entries if origins else list(map(cls, column)), self._claim())

    def _filled(self, value: Any, position: int) -> Any:
        return self._note(value, position, objects.contents(value) if objects.is_mutable(value) else None)

    def _set(self, name: str, members: tuple[Pin, ...]) -> set[Any]:
        return self._filled(self.walk.originals[self._originals].copy(), self._claim())

    def _opaque(self, name: str, cls: type) -> Opaque:
        return self._note(Opaque(cls), self._claim())

    def _fields(self, name: str, keys: Any, specs: tuple[Spec, ...], dotted: bool = False) -> list[Any]:
        labels = (f"{name}.{key}" if dotted else f"{name}[{key!r}]" for key in keys or range(len(specs)))
        return [self._build(spec, label) for spec, label in zip(specs, labels)]

    def _object(self, name: str, shape: Shape, specs: tuple[Spec, ...]) -> Any:
        is_instance = objects.keeps_state_in_attributes(shape.cls)
        if not shape.is_mutable:
            names = getattr(shape.cls, "_fields", ())
            made = shape.build(self._fields(name, names, specs, bool(names)))
        else:
            position = self._claim(made := shape.empty())
            fields = (
                [self._build(spec, name) for spec in specs]
                if shape.cls is types.CellType
                else self._fields(name, shape.keys, specs, is_instance)
            )
            self._filled(shape.fill(made, fields), position)
        self._classes.append(shape.cls)
        return made

    def _pytree(self, name: str, structure: Any, specs: tuple[Spec, ...]) -> Any:
        position = self._claim()
        made = self._filled(structure.unflatten(self._fields(name, (), specs)), position)
        self._classes.append(type(made))
        return made

    def _function(self, name: str, shape: Shape, specs: tuple[Spec, ...]) -> Any:
        code, real, title = shape.extra
        cells = tuple(self._build(spec, free) for spec, free in zip(specs[0][2], code.value.co_freevars))
        defaults = [self._build(spec, name) for spec in specs[1:]]
        return shape._replace(extra=(code, Pin(self.namespace(real.value)), title)).build([cells, *defaults])

    # Roots

    def read(self, key: Hashable, name: str, get: Callable[[Walk], Any]) -> Any:
        """The stand-in for what `get` gives. Numbers in it are constants, unless the function assigns to them."""
        if key not in self._read:
            value, static = get(self.walk), key not in current().decisions.assigned_inputs
            before = len(self.walk.originals), len(self.walk.leaves)
            spec = self.walk.spec(value, static)
            settled = before == (len(self.walk.originals), len(self.walk.leaves)) and not _refers_back(spec)
            self.roots.append(Root(name, get, spec, value if settled else Root, static))
            self._read[key] = made = self.copy_all([(spec, key, name)])[0]
            if isinstance(value, types.FunctionType):
                self.functions[id(made)] = made, value
            if spec[0] != "same":
                self._share(made)
        return self._read[key]

    def copy_all(self, described: list[tuple[Spec, Hashable, str]]) -> list[Any]:
        self._classes = []
        made = [self.copy(*each) for each in described]
        for cls in dict.fromkeys(self._classes):
            self.watch_class(cls)
        return made

    def _share(self, value: Any) -> None:
        self.shared.append(value)
        for journal in current().journals:
            journal.add([value])

    def namespace(self, real: dict[str, Any]) -> Namespace:
        if isinstance(real, Namespace):
            return real
        if id(real) not in self.namespaces:
            made = Namespace(real, lambda name: self.read((id(real), name), name, lambda walk: real.get(name, UNBOUND)))
            self.namespaces[id(real)] = made
            self.copies[id(made)] = Copy(made, -1, objects.contents(made), None)
            self._share(made)
        return self.namespaces[id(real)]

    def function(self, function: types.FunctionType) -> types.FunctionType:
        if isinstance(function.__globals__, Namespace):
            return function
        return self.read(("function", id(function)), function.__name__, lambda walk: function)

    def class_attribute(self, cls: type, name: str) -> Any:
        def get(walk: Walk) -> Any:
            for base in cls.__mro__:
                if name in base.__dict__:
                    return base.__dict__[name]
            return UNBOUND

        if (
            hasattr(type(get(self.walk)), "__get__")
            and not callable(get(self.walk))
            and not objects.is_mutable(get(self.walk))
        ):
            return get(self.walk)
        return self.read(("class", id(cls), name), f"{cls.__name__}.{name}", get)

    def module_attribute(self, module: types.ModuleType, name: str) -> Any:
        file = getattr(module, "__file__", None)
        if (
            is_user_code(file)
            if file
            else module.__name__.partition(".")[0] not in (*sys.stdlib_module_names, *objects.JAX_PACKAGES)
        ):
            value = self.namespace(vars(module)).lookup(name)
            return getattr(module, name) if value is UNBOUND else value
        value = getattr(module, name)
        if (
            value is sys.stdout
            or value is sys.stderr
            or not (objects.is_mutable(value) or hidden_state.has_hidden_state(value))
        ):
            return value
        return self.read(("module", id(module), name), f"{module.__name__}.{name}", lambda walk: getattr(module, name))

    def attribute(self, value: Any, name: str) -> Any:
        """Of a function, or of an object that we cannot copy."""
        if isinstance(value, Opaque):
            position = self.copies[id(value)].position
            found = self.read(
                ("attribute", position, name), name, lambda walk: getattr(walk.originals[position], name, UNBOUND)
            )
        else:
            real = self.functions.get(id(value), (None, value))[1]
            found = self.read(("attribute", id(real), name), name, lambda walk: getattr(real, name, UNBOUND))
        if found is UNBOUND:
            raise AttributeError(f"the object has no attribute '{name}'")
        return found

    # Code that runs unconverted, and so reads the real globals

    def watch_class(self, cls: type) -> None:
        """Python calls the methods behind operators itself."""
        if objects.package_of_class(cls) is not None or id(cls) in self.frozen:
            return
        self.frozen.add(id(cls))
        for base in cls.__mro__:
            for name, method in list(vars(base).items()):
                if name.startswith("__") and name.strip("_") not in _CONVERTED_METHODS:
                    self._watch(method, cls)

    def watch_wrapped(self, function: Any) -> None:
        """JAX calls the function inside `jax.jit(f)` or `jax.grad(f)` itself."""
        for _ in range(16):
            function = getattr(function, "__wrapped__", None)
            self._watch(function, None)

    def _watch(self, function: Any, cls: type | None) -> None:
        if not isinstance(function, types.FunctionType) or not is_user_code(function.__code__):
            return
        if (
            isinstance(function.__globals__, Namespace)
            or id(function) in self.frozen
            or function.__code__.co_filename == "<string>"
        ):
            return
        self.frozen.add(id(function))
        names, real = set(_names_in(function.__code__)), function.__globals__
        self._freeze(None, function.__name__, lambda walk: function)
        for name in sorted(names):
            if cls is not None and not name.startswith("__") and hasattr(cls, name):
                self._freeze(None, name, lambda walk, name=name: getattr(cls, name, UNBOUND))  # type: ignore[misc]
                self._watch(getattr(getattr(cls, name), "fget", getattr(cls, name)), cls)
            if name in real:
                self._watch_global(function, real, name, names)

    def _watch_global(self, function: Any, real: dict[str, Any], name: str, names: set[str]) -> None:
        value = real[name]
        module = value.__name__ if isinstance(value, types.ModuleType) else ""
        if (
            module in ("random", "time", "numpy.random")
            or (module == "numpy" and "random" in names)
            or hidden_state.has_hidden_state(value)
        ):
            refuse(
                f"`{function.__qualname__}` is not converted, and it uses `{name}`, whose state would be read only once.",
                "Pass the values in as arguments.",
            )
        self._freeze((id(real), name), name, lambda walk: real.get(name, UNBOUND))
        self._watch(value, None)
        self.watch_wrapped(value) if callable(value) else None
        if (
            module
            and is_user_code(getattr(value, "__file__", None) or "<frozen builtins>")
            and id(value) not in self.frozen
        ):
            self.frozen.add(id(value))
            for inner in names & vars(value).keys():
                self._watch_global(function, vars(value), inner, names)

    def _freeze(self, key: Hashable, name: str, get: Callable[[Walk], Any]) -> None:
        walk = Walk()
        spec = walk.spec(get(self.walk), True)
        self.frozen.update([key, *map(id, walk.originals)])
        self.roots.append(Root(name, get, spec, Root, True, tuple(map(fingerprint, walk.leaves))))


def _refers_back(spec: Spec) -> bool:
    return spec[0] == "again" or (spec[0] in ("object", "function") and any(map(_refers_back, spec[2])))


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def first_change(roots: list[Root], walk: Walk) -> str | None:
    """The name of a root that is not as it was. If all are, `walk` has gained their leaves."""
    for name, get, spec, same, static, contents in roots:
        value = get(walk)
        if value is same:
            continue
        if contents is None:
            if walk.spec(value, static) != spec:
                return name
        elif (own := Walk()).spec(value, True) != spec or tuple(map(fingerprint, own.leaves)) != contents:
            return name
    return None
