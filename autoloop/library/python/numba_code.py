"""Code written for Numba, taken from its Python source. Numba itself is never imported."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from autoloop.library.table import call, lacking
from autoloop.staging.state import objects


def is_numbas(value: Any) -> bool:
    """Whether it is a compiled function or a type."""
    return objects.package_of_class(type(value)) == "numba" and callable(value)


def as_dtype(value: Any) -> Any:
    is_type = is_numbas(value) and type(value).__name__ in ("Boolean", "Integer", "Float", "Complex")
    return np.dtype(value.name) if is_type else value


def plain_form(function: Any) -> Callable[..., Any]:
    name = getattr(function, "__name__", "")
    if name == "prange":
        return range
    if (dtype := as_dtype(function)) is not function:
        return dtype.type
    if type(function).__name__ == "DUFunc":
        return functools.partial(call, np.vectorize(function.__wrapped__))
    return getattr(function, "py_func", None) or lacking(function)
