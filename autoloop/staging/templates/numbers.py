"""Numbers where paths join: the type that they promote to, and the type that they have on each path.

The leaves of a number with cases are the promoted number, the tag, and each case that cannot be had from those.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import jax
import numpy as np

from autoloop.staging.templates.variants import Number
from autoloop.tracing.context import current
from autoloop.values import mixed
from autoloop.values import raw as raws
from autoloop.values.scalar import PYTHON_TYPES, limits_of
from autoloop.values.traced import Kind

# A 64-bit counter that moves by at most _STEP a step cannot get from below _FAR to an overflow in a lifetime.
_FAR = 1_499_999_999_999_999_937
_STEP = 2**12
_UNBOUNDED = 2**40  # A range beyond this comes from not knowing, and not from the program's numbers.


def type_key(number: Number) -> tuple[Kind, Any]:
    return number.kind, number.dtype


def tag_dtype(number: Number) -> np.dtype:
    return np.dtype(bool if len(number.cases) == 2 else np.int8)


def is_kept_apart(case: Number, number: Number) -> bool:
    """Whether the case needs a leaf of its own. An integer that its promoted integer type cannot hold is refused."""
    are_integers = {raws.letter(case.dtype), raws.letter(number.dtype)} <= {"i", "u"}
    return case.same is None and not are_integers and not mixed.fits(number.dtype, case.dtype, case.lo, case.hi)


def leaf_dtypes(number: Number) -> list[Any]:
    if not number.cases:
        return [number.dtype]
    return [number.dtype, tag_dtype(number), *(case.dtype for case in number.cases if is_kept_apart(case, number))]


def join_numbers(a: Number, b: Number, *, widen: bool = False) -> Number:
    if a.same is not None and a.same == b.same:
        return a
    joined = _join_promoted(a, b, widen)
    if joined.kind > Kind.NUMPY:
        return joined  # A JAX value has one type.
    if not (a.cases or b.cases) and type_key(a) == type_key(b):
        return dataclasses.replace(joined, always=a.always if a.always == b.always else None)
    cases = {type_key(case): case for case in _cases(a)}
    for case in _cases(b):
        earlier = cases.get(key := type_key(case))
        cases[key] = case if earlier is None else join_numbers(earlier, case, widen=widen)
    return dataclasses.replace(joined, cases=tuple(sorted(cases.values(), key=_rank)))


def _cases(number: Number) -> tuple[Number, ...]:
    return number.cases or (dataclasses.replace(number, same=number.same or number.always, always=None),)


def _rank(case: Number) -> tuple[Any, ...]:
    """Arithmetic leads from earlier types to later ones, so the tag of a sum is a flag that is only ever set."""
    return case.kind, "buifc".index(raws.letter(case.dtype)), case.dtype.itemsize, str(case.dtype)


def _join_promoted(a: Number, b: Number, widen: bool) -> Number:
    dtype = _promoted(a, b)
    a, b = _uncut(a, dtype), _uncut(b, dtype)
    lo, hi = min(a.lo, b.lo), max(a.hi, b.hi)
    if raws.letter(dtype) not in "iu":
        lo, hi = (0, 1) if raws.letter(dtype) == "b" else (0, 0)
    else:
        least, most = limits_of(dtype)
        if widen:
            lo = a.lo if b.lo >= a.lo else 0 if b.lo == 0 else -_widened(-a.lo, -b.lo, -least)
            hi = a.hi if b.hi <= a.hi else _widened(a.hi, b.hi, most)
        lo, hi = max(lo, least), min(hi, most)
    return Number(dtype, max(a.kind, b.kind), a.weak and b.weak, lo, hi, None, a.origins | b.origins)


def _uncut(number: Number, dtype: np.dtype) -> Number:
    """A range that was cut to fit the promoted type is the cases' own again in a wider type, which has no check."""
    if not number.cases or number.dtype == dtype or raws.letter(number.dtype) not in "iu":
        return number
    least, most = limits_of(number.dtype)
    lo = min(case.lo for case in number.cases) if number.lo == least else number.lo
    hi = max(case.hi for case in number.cases) if number.hi == most else number.hi
    return dataclasses.replace(number, lo=lo, hi=hi)


def _widened(old: int, new: int, most: int) -> int:
    return _FAR if new <= _FAR + _STEP and old <= _FAR else most


def _promoted(a: Number, b: Number) -> np.dtype:
    if a.dtype == b.dtype:
        return a.dtype
    strong = [n.dtype for n in (a, b) if not n.weak]
    weak = [PYTHON_TYPES[raws.letter(n.dtype)]() for n in (a, b) if n.weak]
    is_jax = max(a.kind, b.kind) > Kind.NUMPY
    promote = jax.dtypes.result_type if Kind.JAX in (a.kind, b.kind) else np.result_type
    dtype = raws.canonical(np.dtype(promote(*strong, *weak)))
    dtype = current().callers.canonical(dtype) if is_jax else dtype
    if raws.letter(dtype) in "iu" and dtype.itemsize < 8:
        least, most = limits_of(dtype)
        for number in (n for n in (a, b) if n.weak and (n.lo < least or n.hi > most)):
            # A sentinel such as -1 beside uint8 must keep its value. Beside 32 bits, an unknown int most likely fits.
            is_small = max(-number.lo, number.hi) < _UNBOUNDED
            if is_small or (not is_jax and (number.lo == number.hi or dtype.itemsize < 4)):
                return current().callers.canonical(raws.index_dtype()) if is_jax else raws.index_dtype()
    return dtype
