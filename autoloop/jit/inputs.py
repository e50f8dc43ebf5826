"""What a call is given, as a hashable description and a flat list of numbers and arrays. This runs at every call."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from autoloop.jit.packs import PACKABLE, PACKED, SMALL_INT, Pack, Packing, Uneven
from autoloop.library.python import numba_containers
from autoloop.library.python.numba_code import is_numbas
from autoloop.library.random import states
from autoloop.source import is_user_code
from autoloop.staging.containers import encoded
from autoloop.staging.state import anatomy, hidden_state, objects, pytrees
from autoloop.staging.state.objects import Pin
from autoloop.tracing import limits
from autoloop.values import raw as raws
from autoloop.values.array import layout_of
from autoloop.values.traced import Traced

Spec = tuple[Any, ...]
"""A tag, then what the trace may depend on."""

_LONG_LIST = 32
_FUNCTIONS = (type, types.FunctionType, types.BuiltinFunctionType, np.ufunc, type(np.sum), type(functools.cache(len)))
_METHODS = (types.MethodType, types.BuiltinMethodType)
_DESCRIPTORS = (staticmethod, classmethod, property, functools.cached_property)
_is_supported = functools.cache(raws.is_supported)
_PLAIN_DTYPES = frozenset(map(np.dtype, "?bhilBHILfdFD"))
_FLOAT = "number", float, False
_BUILT_IN = frozenset({str, int, float, tuple, list, dict, type, types.FunctionType, types.CellType, types.ModuleType})
_JAX_ARRAYS: set[type] = set()
"""The classes of concrete JAX arrays seen so far, since `isinstance` is slow for them."""


SHARED = -2
"""In place of an original's position: the object is the source of a generator's bits."""


class TooDeep(Exception):
    pass


class Walk:
    """`leaves` become the program's inputs. `originals` are the objects that have an identity to keep.

    `has_short` says that a container was too short for `packing`, `has_packs` that one is packed, and `is_packed`
    that an argument is.
    """

    __slots__ = (
        "functions",
        "has_jax",
        "has_packs",
        "has_short",
        "is_packed",
        "leaves",
        "originals",
        "packing",
        "positions",
    )

    def __init__(self, packing: Packing | None = None) -> None:
        self.packing = packing
        self.leaves: list[Any] = []
        self.originals: list[Any] = []
        self.positions: dict[int, int] = {}
        self.functions: tuple[Any, ...] = ()
        self.has_jax = self.has_short = self.has_packs = self.is_packed = False

    @property
    def packs_short(self) -> bool:
        return self.is_packed and self.packing is not None and self.packing.any_length

    def size(self) -> int:
        return len(self.leaves) + len(self.originals)

    def copy(self) -> Walk:
        twin = Walk()
        twin.leaves, twin.originals, twin.positions = self.leaves.copy(), self.originals.copy(), self.positions.copy()
        twin.functions, twin.is_packed, twin.has_packs = self.functions, self.is_packed, self.has_packs
        return twin

    def spec(self, value: Any, static: bool = False, depth: int = 0) -> Spec:
        """With `static`, Python and NumPy numbers are part of the description."""
        cls = type(value)
        if cls is np.ndarray or cls is np.memmap or cls is np.recarray:
            if id(value) in self.positions:
                return "again", self.positions[id(value)]
            if value.ndim and value.dtype.kind in "VmMSU" and encoded.is_encodable(value.dtype):
                return self._encoded(value, static)
            self._keep(value)
            dtype, flags = value.dtype, value.flags
            if not dtype.isnative and _is_supported(native := dtype.newbyteorder()):
                self.leaves.append(value.astype(native))
                return "swapped", value.shape, native, layout_of(self.leaves[-1])
            if not _is_supported(dtype):
                return "opaque", cls
            self.leaves.append(value)
            return "array", value.shape, dtype, "C" if flags.c_contiguous else layout_of(value), flags.writeable
        if not static and (cls is float or cls is complex or (cls is int and -(2**63) <= value < 2**63)):
            self.leaves.append(value)
            return "number", cls, cls is int and -SMALL_INT <= value <= SMALL_INT
        if value is None or cls is bool:
            return "same", Pin(value)
        if id(value) in self.positions:
            return "again", self.positions[id(value)]
        if cls in PACKABLE and (spec := self._packed(value, static)):
            return spec
        if cls is tuple and depth <= limits.INPUT_DEPTH and value and type(value[0]) in _JAX_ARRAYS:
            return "object", anatomy.Shape(cls, (), len(value)), tuple(self.specs(value, static, depth + 1))
        if cls is dict and depth <= limits.INPUT_DEPTH and _are_words(value):
            self._keep(value)
            return "dict", tuple(value), tuple(self.specs(value.values(), static, depth + 1))
        if cls not in _BUILT_IN and isinstance(value, jax.Ref):
            self._keep(value)
            return "ref", self._jax(value[...])
        if cls not in _BUILT_IN and isinstance(value, (jax.Array, jax.ShapeDtypeStruct)):
            return self._jax(value)
        if not static and (cls is np.datetime64 or cls is np.timedelta64):
            return "time", value.dtype, self.spec(value.view(np.int64))
        if cls is bytearray:
            self._keep(value)
            self.leaves.append(np.array(value, np.uint8))
            return "bytes", (len(value),)
        if not static and isinstance(value, np.number) and raws.is_supported(value.dtype):
            self.leaves.append(value)
            return "number", cls, False
        if objects.is_value(value):
            return "same", Pin(value)
        if depth > limits.INPUT_DEPTH:
            raise TooDeep
        return self._object(value, static, depth + 1)

    def _encoded(self, value: np.ndarray, static: bool) -> Spec:
        """It is kept in a tuple, since its columns are the arrays that overlap no other."""
        self.positions[id(value)] = len(self.originals)
        self.originals.append((value,))
        columns = encoded.columns_of(np.asarray(value))
        return "encoded", (value.dtype, value.ndim), tuple(self.specs(columns, static))

    def _packed(self, value: object, static: bool) -> Spec | None:
        if self.packing is None or (static and not self.packing.constants):
            return None
        if not self.packing.takes(value):
            self.has_short = True
            return None
        try:
            spec = (pack := Pack()).of(value)
        except Uneven:
            return None
        if id(value) in pack.inside or not pack.inside.isdisjoint(self.positions):
            return None
        if spec[0] != "text":
            self.positions[id(value)] = len(self.originals)
        self.positions.update(dict.fromkeys(pack.inside, PACKED))
        self.leaves += pack.leaves
        self.originals += pack.originals
        self.has_packs, self.is_packed = True, self.is_packed or not self.packing.constants
        return spec

    def _keep(self, value: object) -> None:
        self.positions[id(value)] = len(self.originals)
        self.originals.append(value)

    def specs(self, values: Iterable[Any], static: bool = False, depth: int = 0) -> list[Spec]:
        """`spec` of each. The usual cases take no calls: a model's parameters are hundreds of arrays in dicts."""
        positions, originals, leaves = self.positions, self.originals, self.leaves
        specs: list[Spec] = []
        for each in values:
            cls = type(each)
            if cls is float and not static:
                specs.append(_FLOAT)
                leaves.append(each)
                continue
            if cls is np.ndarray and (flags := each.flags).c_contiguous and (dtype := each.dtype) in _PLAIN_DTYPES:
                spec: Spec = "array", each.shape, dtype, "C", flags.writeable
            elif cls in _JAX_ARRAYS:
                specs.append(("jax", (aval := each.aval).shape, aval.dtype, aval.weak_type, False))
                originals.append(each)
                leaves.append(each)
                self.has_jax = True
                continue
            else:
                specs.append(self.spec(each, static, depth))
                continue
            if (position := positions.setdefault(id(each), len(originals))) < len(originals):
                specs.append(("again", position))
            else:
                specs.append(spec)
                originals.append(each)
                leaves.append(each)
        return specs

    def _jax(self, value: Any) -> Spec:
        """It never changes, so the same array twice is two values."""
        self.originals.append(value)
        self.leaves.append(value)
        is_tracer = isinstance(value, jax.core.Tracer)
        self.has_jax |= not is_tracer
        if isinstance(value, jax.Array) and not is_tracer and isinstance(value.dtype, np.dtype):
            _JAX_ARRAYS.add(type(value))
        return "jax", value.shape, value.dtype, getattr(value, "weak_type", False), is_tracer

    def _object(self, value: Any, static: bool, depth: int) -> Spec:
        cls = type(value)
        if cls is list and len(value) > _LONG_LIST and not static and (column := _as_column(value)) is not None:
            self._keep(value)
            self.leaves.append(column)
            return "numbers", len(column), type(value[0])
        if cls in states.GENERATORS and (sort := states.sort_of(value)):
            return self._generator(value, sort)
        if numba_containers.is_typed(cls):
            return self._typed(value, static, depth)
        if cls in _METHODS and type(owner := value.__self__) in states.GENERATORS:
            return "method", value.__name__, self.spec(owner)
        if _is_fixed(value):
            return "same", Pin(value)
        if cls is set:
            self._keep(value)
            return "set", self._keys(value, depth)
        if cls in objects.DICTS:
            self._keep(value)
            shape = anatomy.Shape(cls, (), getattr(value, "default_factory", None))
            return "mapping", shape, self._keys(value, depth), tuple(self.specs(value.values(), static, depth))
        if (
            not isinstance(value, (tuple, dict, list))
            and jax.tree_util.is_tree_node(cls)
            and cls not in objects.SEQUENCES
        ):
            return self._pytree(value, static, depth)
        parts = anatomy.split(value)
        if parts is None or hidden_state.has_hidden_state(
            getattr(value, "__self__", None) if cls is types.MethodType else None
        ):
            self._keep(value)
            return "opaque", cls
        shape, fields = parts
        if shape.is_mutable:
            self._keep(value)
        if cls is types.FunctionType:
            return self._function(value, shape, fields, static, depth)
        return "object", shape, tuple(self.specs(fields, static, depth))

    def _generator(self, value: Any, sort: states.Sort) -> Spec:
        """Its state is data. Two generators that share one source of bits cannot both hold it."""
        is_shared = id(source := states.source_of(value)) in self.positions
        self._keep(value)
        self.positions.setdefault(id(source), SHARED)
        return ("opaque", type(source)) if is_shared else ("stream", sort, tuple(self.specs(states.parts_of(value))))

    def _typed(self, value: object, static: bool, depth: int) -> Spec:
        """The trace sees a plain copy, which is kept after it together with what it holds at first."""
        plain = numba_containers.contents_of(value)
        self._keep(value)
        self.originals.append((plain.copy(), plain))
        types = numba_containers.declared_types(value)
        return "typed", self.spec(plain, static, depth), types, type(value).__name__

    def _keys(self, keys: Iterable[Any], depth: int) -> tuple[Spec, ...]:
        """What a key's hash depends on is a constant."""
        return tuple(self.spec(key, type(key).__hash__ is not object.__hash__, depth) for key in keys)

    def _function(self, function: Any, shape: anatomy.Shape, fields: list[Any], static: bool, depth: int) -> Spec:
        """Defaults are constants of the function, and so are its attributes."""
        self.functions += (function,)
        closure, *defaults = fields
        attributes = vars(function) if vars(function).keys() - {"__wrapped__"} else None
        constants = (self.spec(each, True, depth) for each in (attributes, *defaults))
        return "function", shape, (self.spec(closure, static, depth), *constants)

    def _pytree(self, value: object, static: bool, depth: int) -> Spec:
        """Its class says which attributes are constants."""
        self._keep(value)
        children, structure = pytrees.one_level(value)
        static = static or pytrees.comes_from(type(value), "equinox")  # It tells numbers from arrays.
        return "pytree", structure, tuple(self.specs(children, static, depth))


def _are_words(keys: Iterable[Any]) -> bool:
    """Other keys may be equal without being alike, as 1 and 1.0 are, or have a state."""
    return {str}.issuperset(map(type, keys))


def _as_column(entries: list[Any]) -> np.ndarray | None:
    kinds = set(map(type, entries))
    if len(kinds) != 1 or not kinds <= {bool, int, float, complex, np.float64, np.int64}:
        return None
    column = np.array(entries)
    return column if column.dtype == np.dtype(kinds.pop()) else None


def _is_fixed(value: Any) -> bool:
    """Code and libraries, which are the same for as long as they are the same object."""
    cls = type(value)
    if cls is types.FunctionType:
        return not is_user_code(value.__code__)
    if cls is types.BuiltinMethodType:
        owner = value.__self__
        return not (objects.is_mutable(owner) or hidden_state.has_hidden_state(owner) or isinstance(owner, np.ndarray))
    if isinstance(value, (Traced, types.ModuleType, *_FUNCTIONS, *_DESCRIPTORS)) or hasattr(cls, "_autoloop_function"):
        return True
    if jax.tree_util.is_tree_node(cls):
        return False
    if value is objects.UNBOUND or isinstance(value, np.ndarray) or anatomy.split(value) is not None:
        return value is objects.UNBOUND
    if cls.__name__ == "cython_function_or_method" or is_numbas(value):
        return True
    package = objects.package_of_class(cls)
    if package == "numpy" and cls.__module__.endswith("index_tricks_impl"):
        return True
    return not hidden_state.has_hidden_state(value) and (
        not callable(value) or package in (*objects.JAX_PACKAGES, "operator", "builtins", "typing")
    )


def fingerprint(leaf: object) -> Any:
    """Equal for equal contents."""
    if isinstance(leaf, np.ndarray):
        return leaf.tobytes()
    return Pin(leaf)
