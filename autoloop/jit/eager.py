"""Running a function as plain Python, where assignment into JAX arrays must still work."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

import jax

from autoloop import operators
from autoloop.errors import AutoloopError
from autoloop.jit.program import innermost
from autoloop.source import JAX_PACKAGES, is_user_code
from autoloop.staging.state import anatomy, objects

_KEEP_BOXES = (enumerate, iter, len, list, next, reversed, tuple, zip, dict, functools.partial, super)


class Box:
    """A JAX array that can be assigned into, or a view of one."""

    __array_priority__ = 200

    def __init__(self, array: Any, parent: Box | None = None, index: Any = None) -> None:
        self._array, self._parent, self._index = array, parent, index

    def _get(self) -> Any:
        return self._array if self._parent is None else self._parent._get()[self._index]

    def __getitem__(self, index: object) -> Any:
        index = unboxed(index)
        value = self._get()[index]
        is_view = all(
            not hasattr(each, "__len__") or getattr(each, "ndim", 1) == 0
            for each in (index if isinstance(index, tuple) else (index,))
        )
        return Box(None, self, index) if is_view and value.ndim else boxed(value)

    def __setitem__(self, index: Any, item: Any) -> None:
        array = self._get()
        array = array.at[unboxed(index)].set(jax.numpy.asarray(unboxed(item)).astype(array.dtype))
        if self._parent is None:
            self._array = array
        else:
            self._parent[self._index] = array

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self._get())))

    def __getattr__(self, name: str) -> Any:
        return boxed(getattr(self._get(), name))


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: boxed(getattr(self._get(), name)(*unboxed(args), **kwargs))


_BINARY = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "divmod",
    "pow",
    "matmul",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
]
_OTHER = [
    "lt",
    "le",
    "gt",
    "ge",
    "eq",
    "ne",
    "neg",
    "pos",
    "abs",
    "invert",
    "len",
    "bool",
    "int",
    "float",
    "index",
    "repr",
    "str",
    "format",
    "array",
]
for _name in (*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHER):
    setattr(Box, f"__{_name}__", _forward(f"__{_name}__"))


def _mapped(change: Callable[[Any], Any], cls: Any, value: Any) -> Any:
    leaves, structure = jax.tree.flatten(value)
    return (
        jax.tree.unflatten(structure, [change(x) if isinstance(x, cls) else x for x in leaves])
        if any(isinstance(x, cls) for x in leaves)
        else value
    )


def boxed(value: Any) -> Any:
    return _mapped(lambda array: Box(array) if array.ndim else array, jax.Array, value)


def unboxed(value: Any) -> Any:
    return _mapped(Box._get, Box, value)


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if hasattr(type(function), "_autoloop_function"):
        function = function._autoloop_function()
    if isinstance(function, types.MethodType) and _is_users(function.__func__):
        return _call(function.__func__, function.__self__, *args, **kwargs)
    if _is_users(function):
        return _native(function)(*args, **kwargs)
    is_class = isinstance(function, type) and objects.package_of_class(function) is None
    if (
        is_class
        or any(function is each for each in _KEEP_BOXES)
        or objects.is_mutable(getattr(function, "__self__", None))
    ):
        return function(*args, **kwargs)
    args = tuple(_for_library(each) if _is_users(each) else each for each in args)
    return boxed(function(*unboxed(args), **unboxed(kwargs)))


def _is_users(value: object) -> bool:
    return isinstance(value, types.FunctionType) and is_user_code(value.__code__)


def _native(function: types.FunctionType) -> Any:
    try:
        return operators.converted(function, variant="native")
    except AutoloopError:
        return function


def _for_library(function: types.FunctionType) -> Callable[..., Any]:
    return lambda *args, **kwargs: unboxed(_call(function, *boxed(args), **boxed(kwargs)))


def _get_item(value: Any, index: Any) -> Any:
    return value[index] if isinstance(value, (Box, list, tuple, dict)) else boxed(value[unboxed(index)])


def uses_jax(function: Any) -> bool:
    """Whether the function's module has imported JAX or one of its libraries."""
    values = getattr(innermost(function), "__globals__", {}).values()
    return any(
        isinstance(value, types.ModuleType) and value.__name__.partition(".")[0] in JAX_PACKAGES for value in values
    )


def _unbox_in_place(value: object, seen: set[int]) -> Any:
    if isinstance(value, Box):
        return value._get()
    parts = anatomy.split(value) if id(value) not in seen and not callable(value) else None
    seen.add(id(value))
    if parts is None:
        return value
    fields = [_unbox_in_place(each, seen) for each in parts[1]]
    if all(map(operator.is_, fields, parts[1])):
        return value
    return parts[0].fill(value, fields) if parts[0].is_mutable else parts[0].build(fields)


def run(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The function itself, unless JAX arrays may be about: then with its subscripts rewritten, line for line."""
    if not (uses_jax(function) or any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves((args, kwargs)))):
        return function(*args, **kwargs)
    token = operators.backend.set({"call": _call, "get_item": _get_item})
    try:
        result = _call(function, *boxed(args), **boxed(kwargs))
    finally:
        operators.backend.reset(token)
        _unbox_in_place((args, kwargs), set())
    return _unbox_in_place(result, set())
