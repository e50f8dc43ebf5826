"""Objects whose state the journal cannot see, such as iterators and random generators."""

from __future__ import annotations

import logging
import random
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from autoloop.staging.state import anatomy, objects
from autoloop.tracing.context import PerTrace, current
from autoloop.tracing.origins import DATA, Origins
from autoloop.tracing.signals import NeedsConstant, refuse
from autoloop.values.traced import Subscriptable, Traced

births = PerTrace(dict[int, tuple[Any, int]])
"""Each such object that the trace made, and when, by its id."""

_FIX = "Draw or read the values beforehand, and pass them in as an array."
_STATELESS = (
    type,
    types.ModuleType,
    types.BuiltinFunctionType,
    np.ufunc,
    np.ndarray,
    np.finfo,
    np.iinfo,
    tuple,
    property,
    logging.Logger,  # What it does is left to it, at run time.
)


def has_hidden_state(value: object) -> bool:
    if (
        value is NotImplemented
        or type(value) is object
        or isinstance(value, (Traced, *_STATELESS))
        or objects.is_value(value)
    ):
        return False
    if hasattr(type(value), "reaches") and not isinstance(value, Iterator):
        return False  # It shows the journal what it holds.
    package = objects.package_of_class(type(value))
    if package in objects.JAX_PACKAGES or package in ("typing", "operator", "_operator", "types"):
        return False
    return not (objects.is_mutable(value) or callable(value) or anatomy.split(value))


def note_birth(value: object) -> None:
    trace = current()
    births().setdefault(id(value), (value, trace.tick()))


def touch(value: object) -> None:
    """The state is about to change. That is right only if it happens while tracing exactly as it would in Python."""
    trace, name = current(), type(value).__name__
    born = births().get(id(value), (None, 0))[1]
    if trace.block.start > born:
        cause = f"A {name} is used in a compiled loop or branch, which cannot carry its state."
        raise NeedsConstant(trace.control_since(born), cause, _FIX)


class Opaque(Subscriptable):
    """Stands for such an object from outside the call. It can be passed around, and any use of it is refused."""

    def __init__(self, python_type: type) -> None:
        self.python_type = python_type

    @property
    def origins(self) -> Origins:
        return DATA

    def constant(self, use: str, fix: str = "") -> Any:
        name = self.python_type.__name__
        if self.python_type in (np.random.Generator, np.random.RandomState, random.Random):
            if current().direct:
                refuse(
                    f"A {name} draws in 64 bits, and JAX is set to 32.", "Set `jax_enable_x64`, or use `jax.random`."
                )
            refuse(
                f"Under a JAX transformation, a {name} from outside the function would repeat its draws.",
                "Pass in a seed, and make the generator inside: `rng = np.random.default_rng(seed)`.",
            )
        if self.python_type is np.ndarray:
            cause = "Compiled code cannot hold an array of objects, nor beside JAX one of records, times or strings."
            refuse(cause, "Pass its fields as arrays of numbers.")
        if hasattr(self.python_type, "__array__"):
            refuse(
                f"A {name} does not behave as a plain numeric array does.", "Pass `np.asarray` of the numbers in it."
            )
        refuse(
            f"This uses a {name} from outside the function, whose state compiled code can neither see nor change.", _FIX
        )

    def load_as_array(self, dtype: Any) -> Any:
        return self.constant("")

    def __next__(self) -> Any:
        return self.constant("")

    as_index = Traced.__index__
