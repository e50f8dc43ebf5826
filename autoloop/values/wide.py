"""A Python integer that may not fit in 64 bits, such as a product that is about to be reduced."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import lax

from autoloop.tracing import failures
from autoloop.tracing.context import current
from autoloop.tracing.origins import Origins
from autoloop.tracing.signals import need_constant, refuse
from autoloop.values import integers
from autoloop.values import raw as raws
from autoloop.values.forms import Symbol
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, origins_of

LIMB = np.dtype(np.uint64)
LIMBS = 3
MOST = 2 ** (64 * LIMBS - 1) - 1


class Wide(Scalar):
    """In two's complement, least limb first. What has no rule for it gets `raw`, and a check that it fits there."""

    def __init__(self, limbs: Sequence[Raw], origins: Origins, lo: int, hi: int) -> None:
        self.limbs, self.kind, self._origins, self._form = tuple(limbs), Kind.PYTHON, origins, Symbol(lo, hi).form
        self.wrapped, self.implies = None, ((), ())
        *lower, top = bounds_of_limbs(lo, hi)
        self._parts = [_part(limb, *bounds, origins) for limb, bounds in zip(limbs, lower)]
        top_limb = raws.cast(limbs[-1], np.dtype(np.int64))
        self._parts.append(top[0] if top[0] == top[1] else integers.bounded(top_limb, *top, origins))

    @staticmethod
    def of(number: Any) -> Wide:
        return Wide(limbs_of(number, LIMBS), origins_of(number), integers.lower(number), integers.upper(number))

    @staticmethod
    def from_parts(parts: Sequence[Any]) -> Any:
        lo, hi = (sum(end(part) << 64 * k for k, part in enumerate(parts)) for end in (integers.lower, integers.upper))
        return lo if lo == hi else made([limbs_of(part, 1)[0] for part in parts], origins_of(parts), lo, hi)

    def parts(self) -> tuple[Any, ...]:
        return tuple(self._parts)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.int64)

    @property
    def letter(self) -> str:
        return "i"

    @property
    def raw(self) -> Raw:  # type: ignore[override]
        cause = "A Python integer is used here in a way that needs it to fit in 64 bits."
        fix = "Reduce it with `%` or `&` first."
        if not current().checks:
            refuse(cause, fix)
        failures.refuse_when(differs(self.limbs[1:], sign_of(self.limbs[0])), cause, fix)
        return raws.cast(self.limbs[0], self.dtype)

    def constant(self, use: str, fix: str = "") -> Any:
        need_constant(self.origins, use, fix)

    def as_float(self) -> Raw:
        is_negative, limbs = magnitude(self, LIMBS)
        size = sum(raws.cast(limb, np.dtype(float)) * 2.0 ** (64 * k) for k, limb in enumerate(limbs))
        return size if is_negative is None else lax.select(is_negative, -size, size)


def are_possible() -> bool:
    return raws.index_dtype() == np.int64


def is_too_wide(lo: int, hi: int) -> bool:
    return lo < -(2**63) or hi >= 2**63


def bounds_of_limbs(lo: int, hi: int) -> list[tuple[int, int]]:
    """The last limb is signed."""
    ends = [(lo >> 64 * k, hi >> 64 * k) for k in range(LIMBS)]
    lower = [(a % 2**64, b % 2**64) if a >> 64 == b >> 64 else (0, 2**64 - 1) for a, b in ends[:-1]]
    return [*lower, ends[-1]]


def _part(limb: Raw, lo: int, hi: int, origins: Origins) -> Any:
    return LIMB.type(lo) if lo == hi else integers.bounded(limb, lo, hi, origins, Kind.NUMPY)


def count_for(lo: int, hi: int) -> int:
    """How many limbs hold the range. They have a sign only if it has negative numbers."""
    return max(-(-(max(hi, ~lo).bit_length() + (lo < 0)) // 64), 1)


def sign_of(limb: Raw) -> Raw:
    return lax.shift_right_arithmetic(limb, LIMB.type(63))


def differs(limbs: Sequence[Raw], other: Raw) -> Raw:
    return functools.reduce(lax.bitwise_or, (lax.ne(limb, other) for limb in limbs))


def _extended(limbs: Sequence[Raw], count: int, is_signed: bool) -> list[Raw]:
    missing = count - len(limbs)
    return [*limbs[:count], *[sign_of(limbs[-1]) if is_signed and missing > 0 else LIMB.type(0)] * missing]


def limbs_of(number: Any, count: int) -> list[Raw]:
    if not isinstance(number, Scalar):
        return [LIMB.type(int(number) >> 64 * k & 2**64 - 1) for k in range(count)]
    own = number.limbs if isinstance(number, Wide) else [raws.cast(number.raw, LIMB)]
    return _extended(own, count, integers.lower(number) < 0 and number.letter == "i")


def made(limbs: Sequence[Raw], origins: Origins, lo: int, hi: int) -> Any:
    """The number with these limbs, which lies in this range."""
    if lo == hi:
        return lo
    if not is_too_wide(lo, hi):
        return integers.bounded(raws.cast(limbs[0], np.dtype(np.int64)), lo, hi, origins)
    limbs = _extended(limbs[: count_for(lo, hi)], max(len(limbs), LIMBS + 1), lo < 0)
    if lo < ~MOST or hi > MOST:
        refuse_overflow(differs(limbs[LIMBS:], sign_of(limbs[LIMBS - 1])))
    return Wide(limbs[:LIMBS], origins, max(lo, ~MOST), min(hi, MOST))


def refuse_overflow(failed: Raw) -> None:
    fix = "Reduce it with `%` as you go, use a float, or use a NumPy integer, which wraps around."
    failures.refuse_when(failed, f"A Python integer outgrows {64 * LIMBS} bits here.", fix, always=True)


def added(a: Sequence[Raw], b: Sequence[Raw], carry: int = 0) -> list[Raw]:
    limbs, owed = [], LIMB.type(carry)
    for x, y in zip(a, b):
        limbs.append(total := lax.add(partial := lax.add(x, y), owed))
        owed = raws.cast(lax.bitwise_or(lax.lt(partial, x), lax.lt(total, partial)), LIMB)
    return limbs


def negated_if(is_negative: Raw, limbs: Sequence[Raw]) -> list[Raw]:
    opposite = added(list(map(lax.bitwise_not, limbs)), limbs_of(0, len(limbs)), 1)
    return [lax.select(is_negative, *pair) for pair in zip(opposite, limbs)]


def magnitude(number: Any, count: int) -> tuple[Raw | None, list[Raw]]:
    """Whether it is negative, if it may be, and its absolute value."""
    if integers.lower(number) >= 0:
        return None, limbs_of(number, count)
    is_negative = lax.ne(limbs_of(number, LIMBS + 1)[-1], LIMB.type(0))
    return is_negative, negated_if(is_negative, limbs_of(number, count))
