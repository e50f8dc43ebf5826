"""The builtins that convert or inspect one value."""

from __future__ import annotations

import collections.abc
import copy
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.library.arrays.creation import example
from autoloop.library.numbers import math_integers, math_module, rounding
from autoloop.library.python import strings
from autoloop.library.table import call, implements
from autoloop.staging.containers.encoded import Encoded
from autoloop.staging.containers.handles import Handle
from autoloop.staging.containers.letters import Spelled
from autoloop.staging.containers.ragged import Pool, Row
from autoloop.staging.control import branches
from autoloop.staging.control.steps import Range, range_steps
from autoloop.staging.control.truth import truth
from autoloop.staging.state import anatomy, hidden_state, objects
from autoloop.staging.state.stores import Store, all_stores, need_items
from autoloop.staging.templates import key_order
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.rows import Rows, length_of
from autoloop.staging.templates.text import Text
from autoloop.values import integers, operands
from autoloop.values.array import Array
from autoloop.values.buffers import is_case
from autoloop.values.mixed import Mixed
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, Traced, origins_of

_IN_DISGUISE = (Traced, objects.StandIn)


def _special(value: object, name: str) -> Any:
    """A special method that the user wrote."""
    return getattr(type(value), name, None) if objects.keeps_state_in_attributes(type(value)) else None


def _converting(function: Any, name: str, rule: Any) -> None:
    def convert(*args: Any, **kwargs: Any) -> Any:
        if args and (method := _special(args[0], name)):
            return call(method, *args, **kwargs)
        if function is int and len(args) == 1 and not kwargs and isinstance(args[0], Spelled):
            return strings.to_int(args[0])
        if args and isinstance(args[0], Text):
            args[0].constant("as text that the function looks at")
        traced = any(isinstance(value, (Scalar, Array)) for value in args)
        return (rule if traced else function)(*args, **kwargs)

    implements(function, always=True)(convert)


def _float(value: object) -> Any:
    value = math_module.number(value)
    return Scalar(math_module.real(value), Kind.PYTHON, value.origins) if isinstance(value, Scalar) else float(value)


def _complex(real: Any = 0, imag: Any = 0) -> Scalar:
    a, b = (jnp.asarray(operands.number_as(math_module.number(part), complex)) for part in (real, imag))
    return Scalar(lax.complex(a.real - b.imag, a.imag + b.real), Kind.PYTHON, origins_of(real, imag))


def _int(value: Any, base: Any = None) -> Any:
    if base is None:
        return math_module.to_int(value)
    return int(example(value), base)


@implements(pow, always=True)
def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return call(method, base, exp) if (method := _special(base, "__pow__")) else base**exp
    traced = any(isinstance(value, (Scalar, Array)) for value in (base, exp, mod))
    return (math_integers.modular_power if traced else pow)(base, exp, mod)


_converting(int, "__int__", _int)
_converting(float, "__float__", _float)
_converting(complex, "__complex__", _complex)
_converting(round, "__round__", rounding.round_number)
_converting(abs, "__abs__", abs)
implements(bool, operator.truth, always=True, takes_choices=True)(lambda value=False: truth(value))
implements(operator.not_, always=True, takes_choices=True)(lambda value: integers.negate(truth(value)))
implements(operator.index, always=True)(integers.as_index)


@implements(len, always=True, takes_choices=True)
def length(value: Any) -> Any:
    if isinstance(value, Choice):
        return branches.for_each(value, length, pure=not any(_special(each, "__len__") for each in value.alternatives))
    if isinstance(value, Array) and value.ndim:
        return value.shape[0]
    if isinstance(value, Encoded) and (value.ndim or value.dtype.names):
        return value.shape[0] if value.ndim else len(value.dtype.names or ())
    if isinstance(value, Range):
        return integers.maximum(range_steps(value).length(), 0)
    if isinstance(value, (Row, Spelled)):
        return value.length
    if isinstance(value, (Array, Scalar)):
        raise TypeError("len() of unsized object")
    if isinstance(value, Traced):
        value.constant("as text that the function looks at")
    if isinstance(value, (list, collections.deque)):
        return length_of(value)
    if isinstance(value, dict):
        return integers.total(integers.select(is_bound(each), 1, 0) for each in dict.values(value))
    method = _special(value, "__len__")
    return call(method, value) if method else len(value)


def is_bound(value: object) -> integers.Bool:
    if not (isinstance(value, Choice) and value.may_be_unbound):
        return value is not objects.UNBOUND
    at = [each is objects.UNBOUND for each in value.alternatives].index(True)
    return integers.negate(is_case(value.selector, at))


@implements(type, always=True, takes_choices=True)
def type_of(value: object, *rest: Any) -> Any:
    if rest:
        return type(value, *rest)
    if isinstance(value, Choice):
        return branches.for_each(value, type_of, pure=True)
    if isinstance(value, Mixed):
        return value.rules.by_type(type_of, value)
    return value.python_type if isinstance(value, _IN_DISGUISE) else type(value)


@implements(isinstance, always=True, takes_choices=True)
def _isinstance(value: object, kinds: Any) -> Any:
    if isinstance(value, Choice):
        return branches.for_each(value, lambda each: _isinstance(each, kinds), pure=True)
    if isinstance(value, Mixed):
        return value.rules.by_type(lambda case: _isinstance(case, kinds), value)
    if isinstance(value, (Scalar, Array)):
        if value.kind <= Kind.NUMPY:
            return isinstance(example(value), kinds)
        with jax.ensure_compile_time_eval():
            return isinstance(jax.device_put(np.zeros(1, np.float32)), kinds)
    return issubclass(value.python_type, kinds) if isinstance(value, _IN_DISGUISE) else isinstance(value, kinds)


@implements(callable, always=True)
def _callable(value: object) -> bool:
    return (
        "__call__" in dir(value.python_type)
        if isinstance(value, Handle)
        else callable(value) and not isinstance(value, Traced)
    )


@implements(copy.copy, always=True)
def _copy(value: Any) -> Any:
    if isinstance(value, Handle):
        return value.copied() if isinstance(value, Row) else value.constant("by `copy`")
    if isinstance(value, Array):
        return Array.of(value.load(), value.kind, value.origins, value.layout)
    if isinstance(value, Encoded):
        return call(value.copy)
    if method := _special(value, "copy" if isinstance(value, objects.StandIn) else "__copy__"):
        return call(method, value)
    return value if isinstance(value, Traced) else key_order.copied(value, copy.copy(value))


@implements(copy.deepcopy, always=True)
def _deepcopy(value: Any, memo: dict[int, Any] | None = None) -> Any:
    memo = {} if memo is None else memo
    if id(value) in memo:
        return memo[id(value)]
    if isinstance(value, Choice):
        return branches.for_each(value, _deepcopy)
    if method := _special(value, "__deepcopy__"):
        return call(method, value, memo)
    if all_stores() and isinstance(value, (Handle, Rows)) and any(map(_can_change, value.parts())):
        need_items("by `deepcopy`")
    if isinstance(value, Pool):
        memo[id(value)] = Pool.from_parts(list(map(list, value.parts())))
        return memo[id(value)]
    if isinstance(value, Traced):
        memo[id(value)] = _copy(value)
        return memo[id(value)]
    parts = anatomy.split(value) if isinstance(value, collections.abc.Collection) or objects.is_mutable(value) else None
    if parts is None:
        return call(copy.copy, value) if objects.is_value(value) or callable(value) else _copy_opaque(value)
    if not parts[0].is_mutable:
        return parts[0].build([_deepcopy(each, memo) for each in parts[1]])
    memo[id(value)] = made = parts[0].empty()
    return key_order.copied(value, parts[0].fill(made, [_deepcopy(each, memo) for each in parts[1]]))


def _can_change(part: object) -> bool:
    return isinstance(part, Store) and part.can_change


def _copy_opaque(value: Any) -> Any:
    hidden_state.touch(value)
    made = copy.deepcopy(value)
    hidden_state.note_birth(made)
    return made
