"""A traced number."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from autoloop.tracing.context import active
from autoloop.tracing.origins import Origins
from autoloop.values import raw as raws
from autoloop.values.forms import Form, Symbol
from autoloop.values.raw import Raw
from autoloop.values.traced import Kind, Traced

PYTHON_NUMBERS = (bool, int, float, complex)
PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}


class Scalar(Traced):
    """A Python number, a NumPy scalar or a 0-d JAX array. Immutable.

    An integer has a `form`; one that may have wrapped around keeps the form it has modulo its width in `wrapped`.
    A bool knows which forms are not positive when it is false, and when it is true: `implies[value]`.
    """

    def __init__(self, raw: Raw, kind: Kind, origins: Origins, form: Form | None = None) -> None:
        self.raw, self.kind, self._origins, self._form = raw, kind, origins, form
        self.wrapped: Form | None = None
        if trace := active.get():
            trace.scalars += 1
        self.implies: tuple[tuple[Form, ...], tuple[Form, ...]] = ((), ())

    @property
    def origins(self) -> Origins:
        return self._origins

    @property
    def dtype(self) -> np.dtype:
        return self.raw.dtype

    @property
    def letter(self) -> str:
        return raws.letter(self.raw.dtype)

    @property
    def form(self) -> Form:
        if self._form is None:
            self._form = Symbol(*limits_of(self.dtype)).form
        return self._form

    @property
    def python_type(self) -> type:
        """The type that the undecorated function would see."""
        if self.kind is Kind.PYTHON:
            return PYTHON_TYPES[self.letter]
        return self.dtype.type if self.kind is Kind.NUMPY else jax.Array

    def constant(self, use: str, fix: str = "") -> Any:
        if raws.is_known(self.raw):
            value = np.asarray(self.raw)[()]
            return value.item() if self.kind is Kind.PYTHON else value
        return super().constant(use, fix)

    def __round__(self, digits: Any = None) -> Any:
        return self.rules.call(round, self, digits)


Number = Scalar | bool | int | float | complex | np.number | np.bool_
"""A number, traced or not."""
Integer = Scalar | int | np.integer | np.bool_
Truth = Scalar | bool | np.bool_


def limits_of(dtype: np.dtype) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def is_python_number(value: object) -> bool:
    return isinstance(value, PYTHON_NUMBERS) and not isinstance(value, np.generic)


def is_number(value: object) -> bool:
    """A number, traced or not, that carries nothing but its value."""
    return type(value) in PYTHON_NUMBERS or (
        isinstance(value, (Scalar, np.number, np.bool_)) and type(value) is not np.timedelta64
    )


def python_type_of(number: Number) -> type:
    if isinstance(number, Scalar):
        return PYTHON_TYPES[number.letter]
    return next(kind for kind in PYTHON_NUMBERS if isinstance(number, kind))


def dtype_of(number: Any) -> np.dtype:
    return np.dtype(python_type_of(number)) if is_python_number(number) else number.dtype


def kind_of(value: object) -> Kind:
    if isinstance(value, Traced):
        return value.__dict__.get("kind", Kind.PYTHON)
    if isinstance(value, (np.ndarray, np.generic)):
        return Kind.NUMPY
    return Kind.JAX if isinstance(value, jax.Array) else Kind.PYTHON
