"""`bool(value)`, which may be traced."""

from __future__ import annotations

import collections
from typing import Any

import jax
import numpy as np

from autoloop.staging.containers.handles import Member
from autoloop.staging.containers.letters import Spelled
from autoloop.staging.containers.ragged import Row
from autoloop.staging.control import branches
from autoloop.staging.state import objects
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.rows import has_rows, length_of
from autoloop.values import integers
from autoloop.values import raw as raws
from autoloop.values.array import Array, adopt
from autoloop.values.checks import raise_when
from autoloop.values.integers import Bool
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, Traced
from autoloop.values.wide import Wide


def truth(value: object) -> Bool:
    if type(value) is bool:
        return value
    if isinstance(value, Scalar):
        return _of_number(value)
    if isinstance(value, jax.Array):
        return truth(adopt(value))
    if isinstance(value, Array):
        ambiguous = "The truth value of an array with {} elements is ambiguous. Use a.any() or a.all()"
        raise_when(integers.negate(integers.equal(value.size, 1)), ValueError, ambiguous, value.size)
        return truth(value[(0,) * value.ndim])
    if isinstance(value, Choice):
        simple = not any(isinstance(each, Array) or _own_test(each) for each in value.alternatives)
        return branches.for_each(value, truth, pure=simple)
    if isinstance(value, (Row, Spelled)):
        return integers.less(0, value.length)
    if isinstance(value, Traced) and not isinstance(value, Member):
        return bool(value)
    if isinstance(value, (list, collections.deque)) and has_rows(value):
        return integers.less(0, length_of(value))
    if isinstance(value, dict):
        return truth(Traced.rules.call(len, value))
    if test := _own_test(value):
        return truth(Traced.rules.call(test, value))
    return isinstance(value, Member) or bool(value)


def _own_test(value: object) -> Any:
    cls = value.python_type if isinstance(value, Member) else type(value)
    return objects.keeps_state_in_attributes(cls) and (getattr(cls, "__bool__", None) or getattr(cls, "__len__", None))


def _of_number(value: Scalar) -> Bool:
    if isinstance(value, Wide):
        return value != 0
    if raws.is_known(value.raw):
        return bool(value.raw)
    if value.letter == "i":
        return integers.negate(integers.equal(value, 0))
    result = Scalar(raws.cast(value.raw, np.dtype(bool)), Kind.PYTHON, value.origins)
    result.implies = value.implies
    return result
