"""A number whose type depends on the path taken, as `total` does after `total = 0` and a loop that may add floats."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from autoloop.tracing.signals import need_constant
from autoloop.values import raw as raws
from autoloop.values.scalar import Scalar, dtype_of, limits_of


class Mixed(Scalar):
    """`cases[tag]`, where each case is a number of another type.

    As a `Scalar` it is that number in the type that all cases promote to. Most uses need no more, and leave the tag
    and the cases to be removed as dead code.
    """

    def __init__(self, promoted: Scalar, tag: Scalar, cases: tuple[Any, ...]) -> None:
        super().__init__(promoted.raw, promoted.kind, promoted.origins | tag.origins, promoted._form)
        self.wrapped, self.implies = promoted.wrapped, promoted.implies
        self.tag, self.cases = tag, cases

    @functools.cached_property
    def promoted(self) -> Scalar:
        plain = Scalar(self.raw, self.kind, self.origins, self.form if self.letter in "biu" else None)
        plain.wrapped, plain.implies = self.wrapped, self.implies
        return plain

    @property
    def is_exact(self) -> bool:
        """Whether the promoted number equals the real one."""
        return all(holds(self.dtype, case) for case in self.cases)

    @property
    def is_one_sort(self) -> bool:
        """Whether the cases are all integers, all floats, and so on."""
        return len({raws.letter(dtype_of(case)).replace("u", "i") for case in self.cases}) == 1

    def parts(self) -> tuple[Any, ...]:
        return self.cases

    def constant(self, use: str, fix: str = "") -> Any:
        return super().constant(use, fix) if self.is_one_sort else need_constant(self.origins, use, fix)

    def __getattr__(self, name: str) -> Any:
        """For the library's rules. Converted code asks each case."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.promoted, name)


def promoted(value: object) -> Any:
    return value.promoted if isinstance(value, Mixed) else value


def holds(dtype: np.dtype, number: Any) -> bool:
    """Whether `dtype` is sure to hold the number exactly."""
    own = raws.canonical(dtype_of(number))
    if isinstance(number, Scalar):
        return fits(dtype, own, *((number.form.lower(), number.form.upper()) if own.kind in "iu" else (0, 0)))
    if own.kind in "biu":
        return fits(dtype, own, int(number), int(number))
    if dtype.kind not in "fc" or (own.kind, dtype.kind) == ("c", "f"):
        return False
    with np.errstate(all="ignore"):
        return bool(number != number or complex(dtype.type(number)) == complex(own.type(number)))


def fits(dtype: np.dtype, own: np.dtype, lo: int, hi: int) -> bool:
    """Whether `dtype` holds every number of the type `own`. An integer lies between `lo` and `hi`."""
    if own == dtype or own.kind not in "iu":
        return np.can_cast(own, dtype) and (own == dtype or dtype.kind != "V")
    if dtype.kind in "iu":
        return limits_of(dtype)[0] <= lo and hi <= limits_of(dtype)[1]
    return dtype.kind in "fc" and max(-lo, hi) <= 2 ** (np.finfo(dtype).nmant + 1)
