"""The builtin `round`."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.library.numbers import math_module
from autoloop.library.numbers.elementwise import divide
from autoloop.library.table import call
from autoloop.values import integers
from autoloop.values.array import Array
from autoloop.values.mixed import Mixed
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, Traced

_LAST_EXACT_POWER_OF_TEN = 22


def round_number(number: Any, ndigits: Any = None) -> Any:
    if isinstance(number, Array) and number.kind is Kind.NUMPY:
        raise TypeError("type numpy.ndarray doesn't define __round__ method")
    if ndigits is None and isinstance(number, Scalar) and number.kind is not Kind.JAX:
        return math_module.to_int(number, jnp.round)
    if isinstance(number, Mixed):
        return number.rules.by_type(lambda case: round_number(case, ndigits), number)
    digits = 0 if ndigits is None else ndigits.__index__()
    if not isinstance(number, Traced):
        return round(number, digits)
    if number.kind is Kind.JAX:
        return call(jnp.round, number, digits) if ndigits is not None else call(jnp.round, number).astype(int)
    if number.kind is not Kind.PYTHON:
        return call(np.round, number, digits)
    if number.letter == "c":
        raise TypeError("type complex doesn't define __round__ method")
    if number.letter != "f":
        return _round_integer(integers.as_index(number), digits)
    if not 0 <= digits <= _LAST_EXACT_POWER_OF_TEN:
        return call(float, call(np.round, number, digits))
    return Scalar(_round_exactly(number.raw, 10.0**digits), Kind.PYTHON, number.origins)


def _round_integer(number: Any, digits: int) -> Any:
    if digits >= 0:
        return number
    unit = 10**-digits
    units, rest = divmod(number, unit)
    return (units + (rest + units % 2 > unit // 2)) * unit


def _round_exactly(x: Raw, scale: float) -> Raw:
    """Python rounds the exact decimal value, so a tie in `x * scale` is broken by that product's rounding error."""
    info = np.finfo(x.dtype)

    def halves(value: Raw) -> tuple[Raw, Raw]:
        high = lax.reduce_precision(value, info.nexp, info.nmant // 2 - 1)
        return high, value - high

    factor = jnp.asarray(scale, x.dtype)
    scaled = lax.optimization_barrier(x * factor)
    (a, b), (c, d) = halves(x), halves(factor)
    error = ((a * c - scaled) + a * d + b * c) + b * d
    tie = (scaled - jnp.floor(scaled) == 0.5) & (error != 0)
    whole = jnp.where(tie, jnp.floor(scaled) + (error > 0), jnp.round(scaled))
    return jnp.where(abs(scaled) < 2.0**info.nmant, divide(whole, factor), x)
