"""The attributes and methods of traced arrays and numbers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.library import border
from autoloop.library.arrays import creation, reshaping, shaping
from autoloop.library.python import iterables
from autoloop.library.table import binds, call, lacking, xp
from autoloop.tracing.context import current
from autoloop.tracing.signals import need_constant
from autoloop.values import integers, operands
from autoloop.values import raw as raws
from autoloop.values.array import Array, result
from autoloop.values.checks import raise_when
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, origins_of

_LIKE_FUNCTIONS = """
    all any argmax argmin argpartition argsort choose clip cumprod cumsum diagonal dot max mean min nonzero prod put
    ravel repeat round searchsorted squeeze std sum swapaxes take trace var
"""
AS_FUNCTIONS = frozenset(_LIKE_FUNCTIONS.split())
_FEW = 16


def _packed(args: tuple[Any, ...]) -> Any:
    return args[0] if len(args) == 1 else args or None


def _sort(a: Array, axis: int = -1, **options: Any) -> None:
    a[...] = xp.sort(a, axis, **options)


def _partition(a: Array, kth: Any, axis: int = -1) -> None:
    a[...] = xp.partition(a, kth, axis)


def _item(a: Any, *index: Any) -> Any:
    a = operands.as_array(a)
    if not index:
        raise_when(integers.differ(a.size, 1), ValueError, "can only convert an array of size 1 to a Python scalar")
    index = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
    value = a[index] if len(index) == a.ndim else reshaping.flatten(a)[index or 0]
    return call({"b": bool, "f": float, "c": complex}.get(a.letter, int), value)


def _tolist(a: Any) -> Any:
    if not a.ndim:
        return _item(a)
    if a.is_known:
        return a.constant("").tolist()
    if a.ndim == 1 and (a.is_window or a.bounds[0] > _FEW) and a.dtype != np.uint64:
        return iterables.array_items(a, Kind.PYTHON)
    return iterables.new_list(iterables.generator(a, _tolist))


def _view(a: Any, dtype: Any = None) -> Any:
    if dtype is None or np.dtype(dtype) == a.dtype:
        return a[...] if isinstance(a, Array) else a
    old, new = a.dtype, np.dtype(dtype)
    if not (old.kind in "biuf" and new.kind in "iuf" and old.itemsize == new.itemsize and raws.canonical(new) == new):
        lacking("ndarray.view", f"from {old} to {new}")
    if isinstance(a, Scalar):
        return Scalar(a.raw.view(new), a.kind, a.origins)
    layout = next((order for order in "CF" if reshaping.is_contiguous(a, order)), None)
    return shaping.derived(a, lambda data: data.view(new), lambda _, data: data.view(old), layout)


def _conjugate(a: Any) -> Any:
    return xp.conjugate(a) if a.letter == "c" else a


def _strided(a: object, name: str) -> np.ndarray:
    """An array that lies in memory as `a` does in NumPy."""
    probe = reshaping.strides_probe(operands.as_array(a))
    if probe is None or (isinstance(a, Array) and (a.is_window or (name == "strides" and reshaping.has_gaps(a)))):
        lacking(f"ndarray.{name}", "of this array")
    return probe


class _Flags:
    """`array.flags`, as far as they tell of the order in memory."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __getattr__(self, name: str) -> bool:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name.upper()]

    def __getitem__(self, name: Any) -> bool:
        if name not in ("C", "F", "C_CONTIGUOUS", "F_CONTIGUOUS", "CONTIGUOUS", "FORC", "FNC"):
            lacking(f"ndarray.flags.{name.lower()}")
        return _strided(self.array, "flags").flags[name]


METHODS: dict[str, Callable[..., Any]] = {
    "astype": creation.astype,
    "compress": lambda a, condition, axis=None: xp.compress(condition, a, axis),
    "conj": _conjugate,
    "conjugate": _conjugate,
    "copy": lambda a, order="C": creation.array(a, order=order) if isinstance(a, Array) else a,
    "fill": lambda a, value: a.__setitem__(..., value),
    "flatten": reshaping.flatten,
    "item": _item,
    "partition": _partition,
    "reshape": lambda a, *shape, order="C": reshaping.reshape(a, _packed(shape), order),
    "sort": _sort,
    "tolist": _tolist,
    "transpose": lambda a, *axes: xp.transpose(a, _packed(axes)),
    "view": _view,
}
_PROPERTIES: dict[str, Callable[[Any], Any]] = {
    "T": lambda a: xp.transpose(a) if a.ndim else a,
    "mT": lambda a: xp.matrix_transpose(a),
    "real": lambda a: xp.real(a),
    "imag": lambda a: xp.imag(a),
    "itemsize": lambda a: a.dtype.itemsize,
    "nbytes": lambda a: a.size * a.dtype.itemsize,
    "flat": reshaping.flat,
    "flags": _Flags,
    "strides": lambda a: _strided(a, "strides").strides,
}
_SHAPE = ("shape", "ndim", "size", "dtype")
_OF_A_NUMBER = {"shape": (), "ndim": 0, "size": 1}
_OF_NUMBERS = ("is_integer", "bit_count", "numerator", "denominator")
_OWN_FOR_JAX = {"item", "tolist", "T", "itemsize", "nbytes"}


def get(value: Array | Scalar, name: str) -> Any:
    if name == "__class__":
        return value.python_type
    if isinstance(value, Scalar) and (value.kind is Kind.PYTHON or (name in _OF_NUMBERS and value.kind is Kind.NUMPY)):
        return _of_python_number(value, name)
    if name in _SHAPE:
        return _OF_A_NUMBER[name] if isinstance(value, Scalar) and name != "dtype" else getattr(value, name)
    if name == "block_until_ready" and value.kind > Kind.NUMPY:
        return lambda: value
    windowed = isinstance(value, Array) and value.is_window
    if value.kind > Kind.NUMPY and not windowed and name not in _OWN_FOR_JAX and hasattr(jax.Array, name):
        return _of_jax_array(value, name)
    if name in _PROPERTIES:
        return _PROPERTIES[name](value)
    if name in METHODS or name in AS_FUNCTIONS:
        return functools.partial(_method, name, value)
    if name == "at" and not current().direct:
        border.note_jax()
    return _without_rule(value, name)


def _without_rule(value: Array | Scalar, name: str) -> Any:
    cls = value.python_type
    if not hasattr(np.ndarray if isinstance(value, Array) else value.dtype.type, name) and not hasattr(cls, name):
        raise AttributeError(f"'{cls.__module__}.{cls.__name__}' object has no attribute '{name}'")
    if isinstance(value, Array) and value.is_known and name == "tobytes":
        return value.constant("").tobytes
    return lacking(f"{cls.__name__}.{name}")


def _method(name: str, value: Any, *args: Any, **kwargs: Any) -> Any:
    if value.kind is Kind.JAX and name in AS_FUNCTIONS and hasattr(jnp, name):
        return call(getattr(jnp, name), value, *args, **kwargs)
    rule = METHODS.get(name) or getattr(xp, name)
    if name in METHODS and not binds(rule, (value, *args), kwargs):
        lacking(f"ndarray.{name}", "with these arguments")
    found = rule(value, *args, **kwargs)
    if value.kind > Kind.NUMPY and isinstance(found, (Array, Scalar)) and found.kind is Kind.NUMPY:
        return result(operands.load(found), value.kind, origins_of(found))
    return found


def _of_jax_array(value: Array | Scalar, name: str) -> Any:
    if value.kind is Kind.UNKNOWN and name != "at":
        return _PROPERTIES[name](value) if name in _PROPERTIES else functools.partial(_method, name, value)
    if name == "at":
        border.note_jax()
        return _Updater(value, ())
    if name in _PROPERTIES or not callable(getattr(jax.Array, name)):
        return border.call(getattr, (value, name), {})
    return functools.partial(_jax_method, name, value)


def _jax_method(name: str, value: Any, *args: Any, **kwargs: Any) -> Any:
    return border.call(
        lambda array, *args, **kwargs: getattr(jnp.asarray(array), name)(*args, **kwargs), (value, *args), kwargs
    )


class _Updater:
    """`x.at`, and `x.at[index]`."""

    def __init__(self, value: Any, index: tuple[Any, ...]) -> None:
        self.value, self.index = value, index

    def reaches(self) -> tuple[Any, ...]:
        return self.value, self.index

    def __getitem__(self, index: Any) -> _Updater:
        return _Updater(self.value, (index,))

    def __getattr__(self, name: str) -> Any:
        def update(array: Any, index: Any, *args: Any, **kwargs: Any) -> Any:
            return getattr(jnp.asarray(array).at[index], name)(*args, **kwargs)

        if name.startswith("_") or not self.index:
            raise AttributeError(name)
        return lambda *args, **kwargs: border.call(update, (self.value, *self.index, *args), kwargs)


def _of_python_number(value: Scalar, name: str) -> Any:
    if not hasattr(value.python_type, name):
        raise AttributeError(f"'{value.python_type.__name__}' object has no attribute '{name}'")
    if name in ("real", "imag"):
        return call(getattr(np, name), value)
    if name in ("numerator", "denominator"):
        return +value if name == "numerator" else 1
    if name == "conjugate":
        return lambda: Scalar(lax.conj(value.raw), value.kind, value.origins) if value.letter == "c" else +value
    if name == "is_integer":
        return lambda: Scalar(jnp.isfinite(value.raw) & (jnp.floor(value.raw) == value.raw), Kind.PYTHON, value.origins)
    if name in ("bit_length", "bit_count"):
        size, bits = integers.raw(abs(value)), 8 * raws.index_dtype().itemsize
        count = lax.population_count(size) if name == "bit_count" else bits - lax.clz(size)
        return lambda: integers.bounded(count, 0, bits, value.origins)
    return getattr(value.constant(f"for its `{name}`"), name)


def set_attribute(value: Array | Scalar, name: str, new: Any) -> None:
    if isinstance(value, Array) and name in ("real", "imag", "flat"):
        get(value, name)[...] = new
    elif isinstance(value, Array) and name == "shape" and value.buffer.root.born:
        trace = current()
        if len(trace.blocks) > 1:
            need_constant(trace.control_since(0), "to decide whether an array's `shape` is assigned", "Use `reshape`.")
        reshaped = reshaping.reshape(value, new)
        if reshaped.buffer.root is not value.buffer.root:
            raise AttributeError("Incompatible shape for in-place modification. Use `.reshape()` to make a copy.")
        value.buffer, value.view = reshaped.buffer, reshaped.view
    else:
        lacking(f"{value.python_type.__name__}.{name}", "as the target of an assignment")
