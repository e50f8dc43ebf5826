"""Code written for Numba, taken from its Python source. Numba itself is never imported."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from autoloop.library.python import numba_containers
from autoloop.library.table import call, lacking
from autoloop.staging.state import objects, surroundings

_HINTS: dict[str, Callable[..., Any]] = {
    "prange": range,
    "pndindex": np.ndindex,
    "literal_unroll": lambda items: items,
    "literally": lambda value: value,
    "get_thread_id": lambda: 0,
    "_ObjModeContextType": lambda **types: call(contextlib.nullcontext),
}
"""What each means in plain Python."""


def is_numbas(value: object) -> bool:
    """Whether it is a compiled function or a type."""
    return objects.package_of_class(type(value)) == "numba" and callable(value)


def as_dtype(value: Any) -> Any:
    dtype = numba_containers.dtype_for(value) if is_numbas(value) else None
    return value if dtype is None else dtype


def plain_form(function: object) -> Callable[..., Any]:
    numba, name = sys.modules["numba"], getattr(function, "__qualname__", type(function).__name__)
    if (dtype := as_dtype(function)) is not function:
        return dtype.type
    if type(function).__name__ == "DUFunc":
        return functools.partial(call, np.vectorize(function.__wrapped__))
    if source := getattr(function, "py_func", None):
        return source
    if isinstance(function, type) and issubclass(function, numba.types.Type):
        return lambda *args, **kwargs: function(*args, **kwargs)
    if function is numba.get_num_threads:
        return lambda: surroundings.outside().read(("setting", function), name, lambda walk: function())
    if name in numba_containers.MAKERS and numba.config.DISABLE_JIT:
        return {"List": list, "Dict": dict}.get(name) or (
            lambda *args, **kwargs: call(list if "List" in name else dict)
        )
    return _HINTS.get(name) or numba_containers.MAKERS.get(name) or lacking(function)
