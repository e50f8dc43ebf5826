"""The hash of a key that may be traced. Keys that Python finds equal have one hash, the same in every process."""

from __future__ import annotations

import contextlib
import enum
import functools
import numbers
from typing import Any

import jax.numpy as jnp
import numpy as np

from autoloop.library.arrays import times
from autoloop.library.table import call
from autoloop.staging.containers import encoded
from autoloop.staging.containers.encoded import Encoded
from autoloop.staging.containers.letters import Spelled
from autoloop.staging.containers.ragged import Row
from autoloop.staging.control import branches
from autoloop.staging.control.iteration import for_each
from autoloop.staging.control.steps import make_range
from autoloop.staging.control.truth import truth
from autoloop.staging.state import objects
from autoloop.staging.state.objects import StandIn
from autoloop.staging.templates.choice import Choice
from autoloop.tracing import failures
from autoloop.tracing.origins import DATA
from autoloop.tracing.signals import refuse
from autoloop.values import integers, wide
from autoloop.values import raw as raws
from autoloop.values.array import Array
from autoloop.values.integers import Int
from autoloop.values.mixed import Mixed
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar, dtype_of, is_number, kind_of
from autoloop.values.traced import Kind
from autoloop.values.wide import Wide

_WORD = np.dtype(np.uint64)
_ODD, _OTHER_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
FIX = "Use numbers, strings or tuples of them as keys."


def check_key(key: object) -> None:
    if isinstance(key, Choice):
        branches.for_each(key, check_key)
    elif isinstance(key, tuple):
        for part in key:
            check_key(part)
    elif isinstance(key, (Array, list, dict, set, Row, StandIn)) or kind_of(key) is Kind.JAX:
        raise TypeError(f"unhashable type: '{call(type, key).__name__}'")
    elif isinstance(key, Encoded):
        if key.ndim or key.dtype.names:
            raise TypeError(f"unhashable type: '{key.python_type.__name__}'")
        failures.refuse_when(
            integers.flag(truth(times.is_nat(key))), "NaT is used as a dict key or set member.", "Test for it."
        )
    elif is_number(key):
        if dtype_of(key).kind in "fc" and (is_nan := truth(key != key)) is not False:
            failures.refuse_when(integers.flag(is_nan), "NaN is used as a dict key or set member.", "Test for it.")
    elif not (objects.is_value(key) or isinstance(key, Spelled)):
        refuse(f"A {call(type, key).__name__} is a key of a set or dict that gets its keys from the data.", FIX)


def hash_code(key: Any) -> Int:
    """31 bits, each of which depends on all of the key's."""
    with np.errstate(all="ignore"):
        code = _code(_word(key))
    return int(code) if raws.is_known(code) else integers.bounded(code, 0, 2**31 - 1, DATA)


def hash_codes(numbers: Raw) -> Raw:
    return _code(_of_number(numbers))


def _code(word: Raw) -> Raw:
    return raws.cast(_stirred(word) * _OTHER_ODD >> np.uint64(33), np.dtype(int))


def _stirred(word: Raw) -> Raw:
    return (product := word * _ODD) ^ (product >> np.uint64(32))


def _as_number(key: Any) -> Any:
    return word if raws.is_known(word := _word(key)) else Scalar(word, Kind.NUMPY, DATA)


def _word(key: object) -> Raw:
    if isinstance(key, (Choice, Mixed)):
        if isinstance(key, Choice):
            word = branches.for_each(key, _as_number, pure=all(map(objects.is_plain_key, key.alternatives)))
        else:
            word = key.rules.by_type(_as_number, key)
        return word.raw if isinstance(word, Scalar) else word
    if isinstance(key, tuple):
        return functools.reduce(lambda word, part: _stirred(word) + _word(part), key, np.uint64(len(key)))
    if encoded.is_time(key):
        return _word(times.instant(key))
    if isinstance(key, Scalar):
        return key.limbs[0] if isinstance(key, Wide) else _of_number(key.raw)
    if isinstance(key, (str, bytes, Spelled)):
        return _of_text(key)
    if isinstance(key, (numbers.Integral, np.bool_)) and abs(int(key)) <= wide.MOST:
        return np.uint64(int(key) % 2**64)
    if isinstance(key, numbers.Number):
        with contextlib.suppress(OverflowError):
            return _of_number(np.complex128(key))  # type: ignore[call-overload]
    return _of_text(key.name or "") if isinstance(key, enum.Enum) else np.uint64(0)


def _of_number(number: Raw) -> Raw:
    if number.dtype.kind == "c":
        return _of_number(number.real) + _of_number(number.imag) * _ODD
    if number.dtype.kind in "biu":
        return raws.cast(number, _WORD)
    number, module = raws.cast(number, np.dtype(float)), np if raws.is_known(number) else jnp
    is_whole = (number == module.floor(number)) & (abs(number) < float(wide.MOST))
    low = module.where(abs(number) < 2.0**63, number, number - module.floor(number / 2.0**64) * 2.0**64)[()]
    return module.where(is_whole, raws.cast(low, _WORD), number.view(_WORD))[()]


def _of_text(text: Any) -> Raw:
    word: Any = np.uint64(1)

    def take(code: Int) -> None:
        nonlocal word
        word = word * _ODD + call(np.uint64, code)

    if isinstance(text, Spelled):
        for_each(make_range(text.length), lambda at: take(text.code(at)))
    else:
        for code in text if isinstance(text, bytes) else map(ord, text):
            take(code)
    return word.raw if isinstance(word, Scalar) else word
