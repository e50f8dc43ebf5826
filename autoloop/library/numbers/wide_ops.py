"""Arithmetic on Python integers that may not fit in 64 bits. The limbs that nothing reads are dead code."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import lax

from autoloop.tracing import failures, guesses, places
from autoloop.tracing.context import current
from autoloop.tracing.places import Place
from autoloop.values import integers, wide
from autoloop.values import raw as raws
from autoloop.values.forms import Form
from autoloop.values.raw import Raw
from autoloop.values.traced import origins_of
from autoloop.values.wide import LIMB, LIMBS, Wide

_ZERO, _ONE, _HALF, _LOW_HALF = map(LIMB.type, (0, 1, 32, 2**32 - 1))
_BITWISE = {"and": lax.bitwise_and, "or": lax.bitwise_or, "xor": lax.bitwise_xor}


class WideLine(NamedTuple):
    stack: tuple[Place, ...]


def is_wide(number: object) -> bool:
    return isinstance(number, Wide) or (
        type(number) is int and wide.is_too_wide(number, number) and wide.are_possible()
    )


def has_overflowed_here() -> bool:
    return guesses.is_disproved(WideLine(places.stack()))


def on_overflow(overflowed: Raw) -> bool:
    """Have a run in which it happens start over with wide integers on this line. False if it cannot."""
    if not (wide.are_possible() and guesses.can_start_over() and current().checks):
        return False
    guesses.start_over_when(overflowed, WideLine(places.stack()))
    return True


def apply(name: str, a: Any, b: Any, bounds: Callable[[str, Form, Form], Form | None]) -> Any:
    if name in ("floordiv", "mod"):
        if type(b) is not int or b < 1 or b & (b - 1):
            return _divided(name, a, b)
        name, b = ("and", b - 1) if name == "mod" else ("rshift", b.bit_length() - 1)
    if name in ("lshift", "rshift"):
        return _shifted(name, a, b)
    most = 2 ** max(max(integers.upper(n), ~integers.lower(n)).bit_length() for n in (a, b))
    form = bounds(name, integers.form(a), integers.form(b))
    lo, hi = (-most, most - 1) if form is None else (form.lower(), form.upper())
    x, y = (wide.limbs_of(n, wide.count_for(lo, hi)) for n in (a, b))
    if name in _BITWISE:
        limbs = list(map(_BITWISE[name], x, y))
    elif name == "mul":
        limbs = _product(x, y)
    else:
        limbs = wide.added(x, y) if name == "add" else wide.added(x, list(map(lax.bitwise_not, y)), 1)
    return wide.made(limbs, origins_of(a, b), lo, hi)


def compare(name: str, a: Any, b: Any) -> Raw:
    """By the sign of the difference."""
    count = 1 + max(wide.count_for(integers.lower(n), integers.upper(n)) for n in (a, b))
    gap = wide.added(wide.limbs_of(a, count), list(map(lax.bitwise_not, wide.limbs_of(b, count))), 1)
    sign = raws.cast(wide.sign_of(gap[-1]) | raws.cast(wide.differs(gap, _ZERO), LIMB), np.dtype(np.int64))
    return getattr(lax, name)(sign, np.int64(0))


def _is_zero(limb: Raw) -> bool:
    return raws.is_known(limb) and not limb


def _product(x: Sequence[Raw], y: Sequence[Raw]) -> list[Raw]:
    total = [_ZERO] * len(x)
    for (i, a), (j, b) in itertools.product(enumerate(x), enumerate(y)):
        if i + j < len(x) and not (_is_zero(a) or _is_zero(b)):
            total[i + j :] = wide.added(total[i + j :], [lax.mul(a, b), lax.mulhi(a, b), *[_ZERO] * len(x)])
    return total


def _shifted(name: str, a: Any, by: Any) -> Any:
    own = wide.count_for(integers.lower(a), integers.upper(a))
    most = 64 * (LIMBS if name == "lshift" else own)
    if name == "lshift" and (is_far := integers.less(most, by)) is not False:
        wide.refuse_overflow(integers.flag(is_far))
    by = integers.clip(by, 0, most)
    ends = [getattr(operator, name)(end(a), other(by)) for end in _ENDS for other in _ENDS]
    count = wide.count_for(min(ends), max(ends))
    source = wide.limbs_of(a, count + own if name == "rshift" else count)

    def moved(limb: Raw, offset: int) -> Raw:
        """A shift by 64 or more, or by a negative number, gives zero."""
        up = integers.add(by, offset) if name == "lshift" else integers.sub(offset, by)
        if _is_zero(limb) or integers.lower(up) >= 64 or integers.upper(up) <= -64:
            return _ZERO
        left, right = (wide.limbs_of(each, 1)[0] for each in (up, integers.sub(0, up)))
        return lax.bitwise_or(lax.shift_left(limb, left), lax.shift_right_logical(limb, right))

    limbs = [
        functools.reduce(lax.bitwise_or, (moved(limb, 64 * (i - j)) for i, limb in enumerate(source)))
        for j in range(count)
    ]
    return wide.made(limbs, origins_of(a, by), min(ends), max(ends))


_ENDS = (integers.lower, integers.upper)


def _divided(name: str, a: Any, b: Any) -> Any:
    if integers.lower(b) < 0 or integers.upper(b) >= 2**64:
        cause = "An integer of more than 64 bits is in a division by one that is negative, or as large."
        outside = wide.differs(wide.limbs_of(b, max(LIMBS, wide.count_for(0, abs(integers.upper(b)))))[1:], _ZERO)
        failures.refuse_when(outside, cause, "Use a positive divisor below 2**64, or a power of two.", always=True)
    lo, hi, [divisor] = integers.lower(a), integers.upper(a), wide.limbs_of(b, 1)
    is_negative, limbs = wide.magnitude(a, wide.count_for(0, max(hi, -lo)))
    quotient, rest = [lax.div(limbs[-1], divisor)], lax.rem(limbs[-1], divisor)
    for limb in limbs[-2::-1]:
        digit, rest = _long_division(rest, limb, divisor)
        quotient.insert(0, digit)
    if is_negative is not None:
        is_rounded = is_negative & (rest != _ZERO)
        rest = lax.select(is_rounded, divisor - rest, rest)
        quotient = wide.added([*quotient, _ZERO], [raws.cast(is_rounded, LIMB), *[_ZERO] * len(quotient)])
        quotient = wide.negated_if(is_negative, quotient)
    if name == "mod":
        return wide.made([rest], origins_of(a, b), 0, min(max(integers.upper(b), 1), 2**64) - 1)
    least = max(integers.lower(b), 1)
    return wide.made(quotient, origins_of(a, b), min(lo // least, 0), max(hi // least, 0))


def _long_division(high: Raw, low: Raw, divisor: Raw) -> tuple[Raw, Raw]:
    """Quotient and remainder of two limbs, of which `high` is below the divisor. Knuth's, in digits of 32 bits."""
    shift = lax.clz(divisor)
    divisor, rest = divisor << shift, (high << shift) | (low >> (LIMB.type(64) - shift))
    top, bottom = divisor >> _HALF, divisor & _LOW_HALF
    quotient: Raw = _ZERO
    for half in ((low << shift) >> _HALF, (low << shift) & _LOW_HALF):
        digit, spare = lax.div(rest, top), lax.rem(rest, top)
        for _ in range(2):  # The guess is at most two too high.
            is_high = (spare <= _LOW_HALF) & ((digit > _LOW_HALF) | (digit * bottom > (spare << _HALF | half)))
            digit, spare = lax.select(is_high, digit - _ONE, digit), lax.select(is_high, spare + top, spare)
        quotient, rest = quotient << _HALF | digit, (rest << _HALF | half) - digit * divisor
    return quotient, rest >> shift
