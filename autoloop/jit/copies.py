"""The trace works on stand-ins for what a call is given, so the caller's objects change only after a run."""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.extend.core import Primitive, set_current_trace, take_current_trace
from jax.tree_util import PyTreeDef

from autoloop.backends.native.direct import LENGTH
from autoloop.ir.cropping import OPEN
from autoloop.jit.inputs import SHARED, Spec, Walk, fingerprint
from autoloop.jit.packs import PACKED, SMALL_INT, Column
from autoloop.jit.sizes import LONGEST, Length, Open, Pattern, Position, leaf_at
from autoloop.jit.stores import Stores
from autoloop.library import border
from autoloop.library.jax_state import Ref
from autoloop.library.python import given_dicts, numba_containers
from autoloop.library.python.typed_buffers import ByteArray
from autoloop.library.random import streams
from autoloop.library.random.states import Sort
from autoloop.staging.containers import encoded, lists, stand_ins
from autoloop.staging.containers.encoded import Encoded
from autoloop.staging.state import holdings, objects, surroundings
from autoloop.staging.state.anatomy import Shape
from autoloop.staging.state.hidden_state import Opaque
from autoloop.staging.state.objects import Namespace, Pin
from autoloop.staging.state.stores import need_items
from autoloop.tracing.context import Reason, current
from autoloop.tracing.origins import DATA, NONE, Input, Origins
from autoloop.tracing.signals import refuse
from autoloop.values import buffers, crops, operands, wide
from autoloop.values import raw as raws
from autoloop.values.array import Array
from autoloop.values.buffers import Storage, view_of
from autoloop.values.forms import Symbol
from autoloop.values.integers import Int
from autoloop.values.raw import Raw
from autoloop.values.scalar import PYTHON_NUMBERS, Scalar, is_number, limits_of
from autoloop.values.traced import Kind
from autoloop.values.windows import Span, bounds_of, full

input_p = Primitive("autoloop_input")
"""An input that is found in the middle of a trace. Its equations become the program's parameters afterwards."""
input_p.def_abstract_eval(lambda *, aval, position: aval)


class Copy(NamedTuple):
    """The stand-in for `originals[position]`, what it held at first, and the argument or global that it is part of."""

    value: Any
    position: int
    first: Any
    root: Hashable


def is_argument(root: Hashable) -> bool:
    return isinstance(root, (int, str))


class Copier:
    """Builds stand-ins from descriptions, in the order in which `walk` made them. Each tag has a method."""

    def __init__(
        self, walk: Walk, tracer_kind: Kind, static_roots: frozenset[Hashable], namespace: Callable[[Any], Namespace]
    ) -> None:
        self.walk, self.tracer_kind, self.static_roots, self._namespace = walk, tracer_kind, static_roots, namespace
        self.copies: dict[int, Copy] = {}
        self.inputs: dict[Position, Input] = {}
        self.static_leaves: dict[Position, Any] = {}
        self.lengths: dict[Length, Length] = {}
        """For each open axis, the input that gives its length."""
        self._lengths: dict[Open, tuple[Length, Int]] = {}
        self.roots_with_constants: set[Hashable] = set()
        self.classes: list[type] = []
        self.stores = Stores(self)
        self.streams: list[tuple[int, streams.Stream, tuple[Any, ...]]] = []
        self.byte_arrays: list[tuple[int, ByteArray, Array, Raw]] = []
        self.typed: list[int] = []
        """The positions of Numba's containers."""
        self.encoded: dict[int, int] = {}
        """The position of each array of records, times or strings, by the id of its stand-in."""
        self.refs: list[tuple[int, Ref, Raw]] = []
        self.structures: list[PyTreeDef] = []
        self.roots_of_leaves: dict[Position, Hashable] = {}
        self.narrowed = self._is_in_typed = False
        self._functions: dict[int, types.FunctionType] = {}
        self._made: list[Any] = []
        self._root: Hashable = None
        self._leaf_count = self._first_leaf = self._first_made = self._function_count = self._size_count = 0
        with take_current_trace() as top:
            self._top = top

    def copy(self, spec: Spec, root: Hashable, name: str) -> Any:
        self._root, self._first_leaf, self._first_made = root, self._leaf_count, len(self._made)
        return self._build(spec, name)

    def parameter(self, position: Position, shape: tuple[int, ...], dtype: Any) -> Any:
        with set_current_trace(self._top):
            if current().is_inline:
                return jax.numpy.asarray(self.walk.leaves[position], dtype)  # type: ignore[index]
            return input_p.bind(aval=jax.core.ShapedArray(shape, dtype), position=position)

    @contextlib.contextmanager
    def at_top(self) -> Iterator[None]:
        with set_current_trace(self._top), current().at_top():
            yield

    def _build(self, spec: Spec, name: str) -> Any:
        return getattr(self, f"_{spec[0]}")(name, *spec[1:])

    def reserve(self, value: Any = None) -> int:
        self._made.append(value)
        return len(self._made) - 1

    def _keep(self, value: object, position: int | None = None) -> Any:
        position = self.reserve() if position is None else position
        self._made[position] = value
        first = value.buffer.root.value if isinstance(value, Array) else None
        first = holdings.contents(value) if objects.is_mutable(value) else first
        self.copies[id(value)] = Copy(value, position, first, self._root)
        return value

    def _leaf(self, name: str, shape: tuple[int, ...], dtype: Any, *, is_data: bool) -> tuple[Any, Origins]:
        """The traced input, or the value itself and no origins if we compile for it."""
        position, self._leaf_count = self._leaf_count, self._leaf_count + 1
        value, origin = self.walk.leaves[position], Input((self._root, position - self._first_leaf), name)
        self.roots_of_leaves[position] = self._root
        if not is_data:
            self.inputs[position] = origin
            if origin in current().decisions.static or self._root in self.static_roots:
                self.static_leaves[position] = fingerprint(value)
                return value, NONE
        narrow = raws.canonical(dtype)
        self.narrowed |= narrow != dtype and isinstance(value, (np.ndarray, np.generic))
        return self.parameter(position, shape, narrow), DATA if is_data else frozenset({origin})

    def _spans(self, name: str, shape: Pattern) -> list[Span]:
        """Of the next leaf. An open length is an input, unless it has turned out to be needed as a constant."""
        spans = []
        for axis, size in enumerate(shape):
            here = Length(self._leaf_count, axis)
            if isinstance(size, Open) and size not in self._lengths:
                self._lengths[size] = here, self._length(here, Input(size, f"{name}.shape[{axis}]"))
            at, length = self._lengths[size] if isinstance(size, Open) else (here, size)
            spans.append(full(length) if isinstance(length, int) else Span(0, length, OPEN))
            if not isinstance(length, int):
                self.lengths[here] = at
        return spans

    def _length(self, at: Length, origin: Input) -> Int:
        self.inputs[at] = origin
        if origin in current().decisions.static or self._root in self.static_roots:
            self.static_leaves[at] = fingerprint(known := leaf_at(self.walk, at))
            return known
        current().uses.cropping = True
        with set_current_trace(self._top):
            value = lax.convert_element_type(self.parameter(at, (), LENGTH), np.int64)
        length = Scalar(value, Kind.PYTHON, frozenset({origin}), Symbol(0, LONGEST, key=origin).form)
        crops.name(length)
        return length

    def _same(self, name: str, pin: Pin) -> Any:
        if is_number(pin.value) and not is_argument(self._root):
            self.roots_with_constants.add(self._root)
        return pin.value

    def _again(self, name: str, position: int) -> Any:
        if position == SHARED:
            refuse(f"`{name}` is the source of bits of a generator that is also given.", "Pass only the generator.")
        if position == PACKED:
            need_items("under another name too")
        return self._made[position]

    def new_size(self) -> Open:
        self._size_count += 1
        return Open(-self._size_count)

    def column(self, name: str, size: Open, dtype: Any) -> tuple[Any, Int]:
        current().uses.cropping = True
        spans = self._spans(name, (size,))
        return self._leaf(name, bounds_of(spans), np.dtype(dtype), is_data=True)[0], spans[0].length

    def _text(self, name: str, cls: type, dtype: np.dtype) -> Any:
        return self.stores.text(name, cls, dtype)

    def _packed(self, name: str, column: Column) -> list[Any]:
        position = self.reserve()
        return self._keep(self.stores.entries(name, column), position)

    def _table(self, name: str, *description: Any) -> Any:
        position = self.reserve()
        return self._keep(self.stores.table(name, position, *description), position)

    def _number(self, name: str, cls: type, small: bool) -> Any:
        value, origins = self._leaf(name, (), np.dtype(cls), is_data=False)
        if not origins:
            return value
        form = None
        if value.dtype.kind in "iu":
            least, most = limits_of(value.dtype)
            bounds = (max(least, -SMALL_INT), min(most, SMALL_INT)) if small else (least, most)
            form = Symbol(*bounds, key=next(iter(origins))).form
        return Scalar(value, _kind_of_class(cls), origins, form)

    def _array(self, name: str, shape: Pattern, dtype: np.dtype, layout: str | None, writeable: bool) -> Array:
        # An argument's contents are data. A global array is often a table, and may be needed as a constant.
        return self.array(
            name, shape, dtype, writeable, layout, is_argument(self._root) and self._root not in self.static_roots
        )

    def array(
        self,
        name: str,
        shape: Pattern,
        dtype: np.dtype,
        writeable: bool,
        layout: str | None = "C",
        is_data: bool = True,
    ) -> Array:
        spans = self._spans(name, shape)
        value, origins = self._leaf(name, bounds_of(spans), dtype, is_data=is_data)
        storage = Storage(value if origins else value.copy("K"), origins, layout, from_outside=True)
        storage.own_view = view_of(spans)
        storage.writeable = writeable
        return self._keep(Array(storage, storage.own_view, Kind.NUMPY))

    def _swapped(self, name: str, shape: Pattern, dtype: np.dtype, layout: str | None) -> Array:
        """A copy in this machine's byte order."""
        why = Reason("The function writes to an array in the other byte order.", "Convert it with `astype`.", None)
        buffers.seal((made := self.array(name, shape, dtype, True, layout)).buffer, DATA, why)
        return made

    def _encoded(self, name: str, form: tuple[np.dtype, int], specs: tuple[Spec, ...]) -> Any:
        position, was_narrowed = self.reserve(), self.narrowed
        columns = self._all(specs, [name] * len(specs))
        self.narrowed = was_narrowed
        self._made[position] = made = (
            Encoded(*form, columns) if current().direct and wide.are_possible() else Opaque(np.ndarray)
        )
        self.encoded[id(made)] = position
        return made

    def _time(self, name: str, dtype: np.dtype, ticks: Spec) -> Any:
        if not (current().direct and wide.are_possible()):
            self.static_roots, roots = self.static_roots | {self._root}, self.static_roots
            known, self.static_roots = self._build(ticks, name), roots
            return encoded.made(dtype, 0, [known])
        return encoded.made(dtype, 0, [self._build(ticks, name)])

    def _bytes(self, name: str, shape: Pattern) -> ByteArray:
        spans = self._spans(name, shape)
        storage = Storage(*self._leaf(name, bounds_of(spans), np.dtype(np.uint8), is_data=True), from_outside=True)
        storage.own_view = view_of(spans)
        made = object.__new__(ByteArray)
        made._data = Array(storage, storage.own_view, Kind.NUMPY)
        self.byte_arrays.append((position := self.reserve(made), made, made._data, storage.value))
        self.copies[id(made)] = Copy(made, position, None, self._root)
        return made

    def _jax(self, name: str, shape: tuple[int, ...], dtype: Any, weak: bool, is_tracer: bool) -> Any:
        if not is_tracer:
            border.note_jax()
        if not all(isinstance(size, int) for size in shape):
            refuse(f"`{name}` has a symbolic shape.", "Export the function for each size that is needed.")
        value, origins = self._leaf(name, shape, dtype, is_data=True)
        kind = self.tracer_kind if is_tracer else Kind.JAX
        self.narrowed |= kind is Kind.NUMPY and raws.index_dtype() != np.int64
        value = raws.weakly_typed(value) if weak and kind > Kind.NUMPY else value
        if not shape:
            return self._keep(Scalar(value, Kind.PYTHON if weak and kind is Kind.NUMPY else kind, origins))
        storage = Storage(value, origins, from_outside=True)
        return self._keep(Array(storage, storage.own_view, kind))

    def _numbers(self, name: str, count: int, cls: type) -> list[Any]:
        column, origins = self._leaf(name, (count,), np.dtype(cls), is_data=False)
        if not origins:
            return self._keep(list(map(cls, column)))
        return self._keep(lists.of_numbers(column, count, _kind_of_class(cls), origins))

    def _set(self, name: str, members: tuple[Spec, ...]) -> Any:
        position = self.reserve(made := set[Any]())
        if all(spec[0] == "same" for spec in members):
            return self._keyed(self.walk.originals[position].copy(), position)  # A copy keeps the order.
        made.update(self._all(members, [f"a member of {name}"] * len(members)))
        return self._keyed(made, position)

    def _keyed(self, real: object, position: int) -> Any:
        """The set or dict, or a stand-in if an earlier attempt showed that it takes keys from the data."""
        trace, site = current(), (self._root, position - self._first_made)
        if stand_ins.is_needed(site):
            with self.at_top():
                return self._keep(self.stores.keyed(given_dicts.stand_in(real), position), position)
        if trace.direct:
            stand_ins.sites()[id(real)] = real, site
        return self._keep(real, position)

    def _mapping(self, name: str, shape: Shape, keys: tuple[Spec, ...], specs: tuple[Spec, ...]) -> Any:
        position = self.reserve(made := shape.empty())
        copied = self._all(keys, [f"a key of {name}"] * len(keys))
        names = (f"{name}[{key!r}]" if objects.is_plain_key(key) else f"{name}[...]" for key in copied)
        return self._keyed(shape._replace(keys=tuple(copied)).fill(made, self._all(specs, names)), position)

    def _stream(self, name: str, sort: Sort, specs: tuple[Spec, ...]) -> Any:
        position, was_narrowed = self.reserve(), self.narrowed
        roots, self.static_roots = self.static_roots, frozenset()
        root, self._root = self._root, f"{position}"  # As an argument's, its array is data.
        parts = self._all(specs, [name] * len(specs))
        self.narrowed, self.static_roots, self._root = was_narrowed, roots, root
        if not (current().direct and raws.index_dtype() == np.int64):
            return self._keep(Opaque(sort.cls), position)
        self._made[position] = made = streams.stand_in(sort, parts)
        self.copies[id(made)] = Copy(made, position, None, self._root)
        self.streams.append((position, made, made.saved()))
        return made

    def _typed(self, name: str, contents: Spec, types: tuple[Any, ...], cls: str) -> Any:
        position, _ = self.reserve(), self.reserve()
        is_item, self._is_in_typed = self._is_in_typed, True
        self._made[position] = made = numba_containers.given(self._build(contents, name), types, cls, is_item)
        self._is_in_typed = is_item
        self.copies[id(made)] = Copy(made, position, None, self._root)
        self.typed.append(position)
        return made

    def _method(self, name: str, method: str, owner: Spec) -> Any:
        return functools.partial(streams.method_of, self._build(owner, name), method)

    def _opaque(self, name: str, cls: type) -> Opaque:
        return self._keep(Opaque(cls))

    def _all(self, specs: Iterable[Spec], names: Iterable[str]) -> list[Any]:
        return [self._build(spec, name) for spec, name in zip(specs, names)]

    def _dict(self, name: str, keys: tuple[Any, ...], specs: tuple[Spec, ...]) -> Any:
        position, shape = self.reserve(made := dict[str, Any]()), Shape(dict, keys)
        return self._keyed(shape.fill(made, self._all(specs, _field_names(name, shape, len(specs)))), position)

    def _object(self, name: str, shape: Shape, specs: tuple[Spec, ...]) -> Any:
        self.classes.append(shape.cls)
        names = _field_names(name, shape, len(specs))
        if not shape.is_mutable:
            return shape.build(self._all(specs, names))
        position = self.reserve(made := shape.empty())
        return self._keep(shape.fill(made, self._all(specs, names)), position)

    def _pytree(self, name: str, structure: Any, specs: tuple[Spec, ...]) -> Any:
        position = self.reserve()
        made = structure.unflatten(self._all(specs, (f"{name}[{k}]" for k in range(len(specs)))))
        self.classes.append(type(made))
        self.structures.append(structure)
        if objects.is_librarys_pytree(type(made)):
            surroundings.outside().unconverted.need_operators()
        return self._keep(made, position)

    def _ref(self, name: str, contents: Spec) -> Ref:
        position = self.reserve()
        self._made[position] = made = object.__new__(Ref)
        value = self._build(contents, name)
        self.copies.pop(id(value))
        storage = Storage(operands.load(value).data, DATA, from_outside=True)
        made.array = Array(storage, storage.own_view, Kind.JAX)
        self.refs.append((position, made, storage.value))
        return made

    def _function(self, name: str, shape: Shape, specs: tuple[Spec, ...]) -> Any:
        original, self._function_count = self.walk.functions[self._function_count], self._function_count + 1
        (code, real, title), (closure, attributes, *defaults) = shape.extra, specs
        cells = tuple(self._all(closure[2], code.value.co_freevars))
        own = self._build(attributes, name)
        fields = [cells, *(self._build(spec, name) for spec in defaults)]
        made = shape._replace(extra=(code, Pin(self._namespace(real.value)), title)).build(fields)
        if own is not None:
            made.__dict__ = own
        # A function that is met twice is one object, as `is` and a dict with it as a key can tell.
        return self._functions.setdefault(id(original), made)


def _kind_of_class(cls: type) -> Kind:
    return Kind.PYTHON if cls in PYTHON_NUMBERS else Kind.NUMPY


def _field_names(name: str, shape: Shape, count: int) -> list[str]:
    if shape.cls is types.CellType:
        return [name]
    if objects.keeps_state_in_attributes(shape.cls) or hasattr(shape.cls, "_fields"):
        return [f"{name}.{key}" for key in getattr(shape.cls, "_fields", shape.keys)]
    return [f"{name}[{key!r}]" for key in (shape.keys if len(shape.keys) == count else range(count))]
