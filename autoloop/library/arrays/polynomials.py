"""Polynomials as arrays of coefficients, the highest power first."""

from __future__ import annotations

from typing import Any

import numpy as np

from autoloop.library.table import implements, xp
from autoloop.tracing import failures, guesses, places
from autoloop.values import integers
from autoloop.values.array import Array


@implements(np.polymul)
def _polymul(a1: Any, a2: Any) -> Array:
    return xp.convolve(*(_without_leading_zeros(xp.atleast_1d(each)) for each in (a1, a2)))


def _without_leading_zeros(p: Array) -> Array:
    """Few have any, and the length of the rest would be known only at run time."""
    if p.ndim > 1:
        raise ValueError("Polynomial must be 1d only.")
    if integers.same(p.size, 0):
        return xp.zeros(1, p.dtype)
    if p.is_known or guesses.is_disproved(site := places.stack()):
        is_kept = xp.logical_or(p != 0, xp.arange(p.size) == p.size - 1)
        return p[xp.argmax(is_kept) :]
    has_zero = integers.flag(xp.logical_and(p[0] == 0, p.size > 1))
    if guesses.can_start_over():
        guesses.start_over_when(has_zero, site)
    else:
        cause = "`np.polymul` drops leading zeros, and under a JAX transformation a length cannot depend on the data."
        failures.refuse_when(has_zero, cause, "Use `np.convolve`, which keeps them.")
    return p
