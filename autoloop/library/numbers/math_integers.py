"""The functions of `math` on whole numbers, and `pow` with a modulus."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.library.numbers import elementwise, integer_ops
from autoloop.library.table import call, implements
from autoloop.tracing import failures
from autoloop.tracing.origins import DATA
from autoloop.values import integers, operands
from autoloop.values import raw as raws
from autoloop.values.checks import raise_when
from autoloop.values.integers import Int
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar, limits_of
from autoloop.values.traced import origins_of


def _largest() -> int:
    return limits_of(raws.index_dtype())[1]


def _raw(n: Any) -> Raw:
    return operands.number_as(integers.as_index(n), raws.index_dtype())


def _natural(n: Any, message: str) -> Int:
    n = integers.as_index(n)
    raise_when(integers.less(n, 0), ValueError, message)
    return n


@implements(math.gcd)
def _gcd(*numbers: Any) -> Scalar:
    data = functools.reduce(elementwise.gcd, map(_raw, (0, *numbers)))
    if any(integers.lower(n) < -_largest() for n in numbers):
        failures.refuse_when(data < 0, "The greatest common divisor does not fit in 64 bits.", "Use smaller numbers.")
    return integers.bounded(data, 0, _largest(), origins_of(*numbers))


@implements(math.lcm)
def _lcm(*numbers: Any) -> Any:
    found: Any = 1
    for n in map(integers.as_index, numbers):
        found = abs(found // call(max, call(math.gcd, found, n), 1) * n)
    return found


@implements(math.isqrt)
def _isqrt(n: Any) -> Scalar:
    n = _natural(n, "isqrt() argument must be nonnegative")
    data, most = integers.raw(n), math.isqrt(_largest())
    guess = jnp.minimum(jnp.sqrt(operands.number_as(n, float)).astype(data.dtype), most)
    root = guess - (guess * guess > data) + ((guess < most) & ((guess + 1) * (guess + 1) <= data))
    return integers.bounded(root, 0, math.isqrt(max(integers.upper(n), 0)), origins_of(n))


@implements(math.factorial)
def _factorial(n: Any) -> Any:
    n = _natural(n, "factorial() not defined for negative values")
    table = np.array([value for value in map(math.factorial, range(21)) if value <= _largest()], raws.index_dtype())
    if integers.upper(n) >= len(table) and not origins_of(n) & DATA:
        return math.factorial(n)
    integer_ops.refuse_overflow(integers.raw(n) >= len(table))
    return integers.bounded(raws.take_row(table, integers.raw(n)), 1, int(table[-1]), origins_of(n))


@functools.partial(jax.jit, static_argnums=2)
def _count_choices(n: Raw, k: Raw, ordered: bool) -> tuple[Raw, Raw]:
    """In how many ways `k` of `n` can be picked, and whether that overflowed."""
    most = np.iinfo(n.dtype).max

    def step(state: tuple[Raw, Raw, Raw]) -> tuple[Raw, Raw, Raw]:
        taken, ways, _ = state
        factor = n - taken
        if not ordered:
            # Dividing first keeps every step below the result.
            shared = jnp.gcd(ways, taken + 1)
            ways, factor = ways // shared, factor // ((taken + 1) // shared)
        return taken + 1, ways * factor, ways > most // factor

    steps = jnp.where(k > n, 0, k if ordered else jnp.minimum(k, n - k))
    start = (jnp.zeros_like(n), (k <= n).astype(n.dtype), jnp.zeros((), bool))
    return lax.while_loop(lambda state: (state[0] < steps) & ~state[2], step, start)[1:]


def _choices(n: Any, k: Any, ordered: bool) -> Any:
    n, k = _natural(n, "n must be a non-negative integer"), _natural(k, "k must be a non-negative integer")
    if not origins_of(n, k) & DATA and integers.upper(n) > (20 if ordered else 66):
        # Python's own, on constants, has no largest result.
        return (math.perm if ordered else math.comb)(n, k)
    ways, overflowed = _count_choices(_raw(n), _raw(k), ordered)
    integer_ops.refuse_overflow(overflowed)
    return integers.bounded(ways, 0, _largest(), origins_of(n, k))


implements(math.comb)(lambda n, k: _choices(n, k, ordered=False))
implements(math.perm)(lambda n, k=None: _choices(n, n if k is None else k, ordered=True))


def _by_doubling(combine: Any, start: Raw, x: Raw, times: Raw) -> Raw:
    """`start`, combined with `x` so many `times`."""

    def step(state: tuple[Raw, Raw, Raw]) -> tuple[Raw, Raw, Raw]:
        total, x, times = state
        return jnp.where(times & 1 == 1, combine(total, x), total), combine(x, x), times >> 1

    return lax.while_loop(lambda state: state[2] > 0, step, (start, x, times))[0]


@functools.partial(jax.jit, static_argnums=3)
def _modular_power(base: Raw, exponent: Raw, modulus: Raw, products_fit: bool) -> Raw:
    size = jnp.maximum(abs(modulus), 1)

    def add(a: Raw, b: Raw) -> Raw:
        return jnp.where(a >= size - b, a - (size - b), a + b)

    def multiply(a: Raw, b: Raw) -> Raw:
        return a * b % size if products_fit else _by_doubling(add, jnp.zeros_like(a), a, b)

    return _by_doubling(multiply, 1 % size, base % size, exponent) % modulus


@jax.jit
def _inverse(base: Raw, modulus: Raw) -> tuple[Raw, Raw]:
    """The greatest common divisor, and the inverse of `base` if that is 1, by Euclid's algorithm."""

    def step(state: tuple[Raw, Raw, Raw, Raw]) -> tuple[Raw, Raw, Raw, Raw]:
        a, b, x, y = state
        return b, a % b, y, x - a // b * y

    size = jnp.maximum(abs(modulus), 1)
    start = (size, base % size, jnp.zeros_like(size), jnp.ones_like(size))
    divisor, _, inverse, _ = lax.while_loop(lambda state: state[1] > 0, step, start)
    return divisor, inverse


def modular_power(base: Any, exponent: Any, modulus: Any) -> Any:
    """`pow(base, exponent, modulus)`."""
    base, exponent, modulus = map(integers.as_index, (base, exponent, modulus))
    raise_when(integers.equal(modulus, 0), ValueError, "pow() 3rd argument cannot be 0")
    data, times = _raw(base), _raw(exponent)
    if (negative := integers.less(exponent, 0)) is not False:
        inverts = integers.flag(negative)
        divisor, inverse = _inverse(jnp.where(inverts, data, 0), _raw(modulus))
        message = "base is not invertible for the given modulus"
        failures.check(inverts & (divisor != 1), origins_of(base, exponent, modulus), ValueError, message)
        data, times = jnp.where(inverts, inverse, data), jnp.abs(times)
    least, most = min(integers.lower(modulus), 0), max(integers.upper(modulus), 0)
    value = _modular_power(data, times, _raw(modulus), max(-least, most) ** 2 <= _largest())
    return integers.bounded(value, least, most, origins_of(base, exponent, modulus))
