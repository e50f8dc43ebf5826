"""The kernels of ufuncs: JAX's own, mended where they differ from NumPy's. Operands have NumPy's dtypes."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.library.numbers import integer_ops, special
from autoloop.values import raw as raws
from autoloop.values.raw import Raw

_BARRIER_NEEDS_FULL_SHAPE = jax.__version_info__ < (0, 12)


def divide(x: Raw, y: Raw) -> Raw:
    """XLA multiplies by the reciprocal of a constant or broadcast divisor, and `49.0 / 49` is then below 1."""
    shape = lax.broadcast_shapes(x.shape, y.shape)
    exact = raws.is_known(y) and y.ndim == 0 and y.dtype.kind == "f" and abs(np.frexp(y)[0]) == 0.5
    if not exact:
        y = lax.optimization_barrier(raws.broadcast(y, shape) if _BARRIER_NEEDS_FULL_SHAPE else y)
    return lax.div(raws.broadcast(x, shape), raws.broadcast(y, shape))


def power(x: Raw, y: Raw) -> Raw:
    """C's `pow`, which `**` on two numbers calls."""
    if raws.is_known(y) and y.ndim == 0 and y.imag == 0:
        if y.real == 0.5 and x.dtype.kind == "f":
            return jnp.where(x == -np.inf, np.inf, lax.abs(lax.sqrt(x)))
        if float(y.real).is_integer() and (0 <= y.real <= 64 or (x.dtype.kind in "fc" and -8 <= y.real < 0)):
            return lax.integer_pow(x, int(y.real))
    return _integer_power(x, y) if x.dtype.kind in "iu" else _inexact_power(x, y)


def _array_power(x: Raw, y: Raw) -> Raw:
    """The ufunc takes the square root for a single exponent of one half. That differs at minus infinity and zero."""
    if y.ndim or x.dtype.kind != "f":
        return power(x, y)
    if raws.is_known(y):
        return lax.sqrt(x) if y == 0.5 else power(x, y)
    return jnp.where((y == 0.5) & (x <= 0), lax.sqrt(lax.stop_gradient(x)), power(x, y))


def _inexact_power(x: Raw, y: Raw) -> Raw:
    value = jnp.power(x, y)
    return jnp.where((x == 0) & (y.real > 0), 0, value) if x.dtype.kind == "c" else value


def _sign(x: Raw) -> Raw:
    return jnp.where(x == 0, x.dtype.type(0), jnp.sign(x))


@jax.jit
def _integer_power(x: Raw, y: Raw) -> Raw:
    # `jnp.power` looks at the exponent's lowest six bits only.
    def step(state: tuple[Raw, Raw, Raw]) -> tuple[Raw, Raw, Raw]:
        result, x, y = state
        return jnp.where(y & 1 == 1, result * x, result), x * x, y >> 1

    x, y = jnp.broadcast_arrays(x, y)
    return lax.while_loop(lambda state: jnp.any(state[2] > 0), step, (jnp.ones_like(x), x, y))[0]


def _floor_divide(x: Raw, y: Raw) -> Raw:
    if x.dtype.kind in "iu":
        return integer_ops.floor_divide(x, y)
    return jnp.where(y == 0, divide(x, y), _float_divmod(x, y)[0])


def _float_divmod(x: Raw, y: Raw) -> tuple[Raw, Raw]:
    rest = jnp.fmod(x, y)
    wrong_side = (rest != 0) & ((y < 0) != (rest < 0))
    quotient = jnp.round(divide(x - rest, jnp.asarray(y))) - wrong_side
    quotient = jnp.where(quotient == 0, jnp.copysign(quotient, lax.stop_gradient(x / y)), quotient)
    return quotient, jnp.where(rest == 0, jnp.copysign(rest, y), jnp.where(wrong_side, rest + y, rest))


def _remainder(x: Raw, y: Raw) -> Raw:
    return jnp.remainder(x, y) if x.dtype.kind in "iu" else _float_divmod(x, y)[1]


def _reciprocal(x: Raw) -> Raw:
    if x.dtype.kind in "iu":
        with np.errstate(all="ignore"):
            of_zero = np.reciprocal(x.dtype.type(0))
        return jnp.where(x == 0, of_zero, lax.div(jnp.ones_like(x), x))
    return lax.div(jnp.ones_like(x), x)


def _magnitude(x: Raw) -> Raw:
    """Unsigned, since the least integer has no positive twin, and `jnp.gcd` would never end on it."""
    return raws.cast(jnp.abs(x), np.dtype(f"u{x.dtype.itemsize}"))


def gcd(x: Raw, y: Raw) -> Raw:
    return raws.cast(jnp.gcd(_magnitude(x), _magnitude(y)), x.dtype)


def _lcm(x: Raw, y: Raw) -> Raw:
    a, b = _magnitude(x), _magnitude(y)
    return a // jnp.maximum(jnp.gcd(a, b), 1) * b


def _exact_at_powers(logarithm: Callable[[Raw], Raw], base: int) -> Callable[[Raw], Raw]:
    """JAX scales the natural logarithm, and `int(log10(1000))` would then be 2."""

    def kernel(x: Raw) -> Raw:
        value = logarithm(x)
        if x.dtype.kind != "f":
            return value
        fixed = lax.stop_gradient(value)
        whole = jnp.round(fixed)
        is_power = (lax.pow(x.dtype.type(base), whole) == x) & jnp.isfinite(whole)
        return value + jnp.where(is_power, whole - fixed, 0)

    return kernel


def _cbrt(x: Raw) -> Raw:
    value = jnp.cbrt(x)
    fixed = lax.stop_gradient(value)
    whole = jnp.round(fixed)
    return value + jnp.where((whole**3 == x) & jnp.isfinite(x), whole - fixed, 0)


def _exp2(x: Raw) -> Raw:
    # `jnp.exp2` goes through `exp`, and misses the powers of two.
    return jnp.exp2(x) if x.dtype.kind == "c" else jnp.power(x.dtype.type(2), x)


@jax.custom_jvp
def hypot(*sides: Raw) -> Raw:
    """Exact where the answer is a whole number, which JAX's is not. Scaling by a power of two loses nothing."""
    sides = tuple(map(jnp.abs, sides))
    info, longest = jnp.finfo(sides[0].dtype), functools.reduce(jnp.maximum, sides)
    edge, step = 2.0 ** (info.maxexp // 3), 2.0 ** (info.maxexp * 3 // 4)
    scale = jnp.where(longest > edge, 1 / step, jnp.where(longest < 1 / edge, step, 1)).astype(info.dtype)
    scale = lax.optimization_barrier(scale)
    length = jnp.sqrt(functools.reduce(jnp.add, (jnp.square(side * scale) for side in sides))) / scale
    return jnp.where(functools.reduce(jnp.logical_or, map(jnp.isinf, sides)), np.inf, length)


@hypot.defjvp
def _hypot_slope(sides: tuple[Raw, ...], tangents: tuple[Raw, ...]) -> tuple[Raw, Raw]:
    length = hypot(*sides)
    divisor = jnp.where(length == 0, 1, length)
    return length, functools.reduce(jnp.add, (side / divisor * tangent for side, tangent in zip(sides, tangents)))


def modf(x: Raw) -> tuple[Raw, Raw]:
    whole = jnp.trunc(x)
    return jnp.copysign(jnp.where(jnp.isinf(x), 0, x - whole), x), whole


def _on_either_side(function: Callable[[Raw], Raw], of_real_axis: bool) -> Callable[[Raw], Raw]:
    """On a branch cut the sign of a zero picks the side. XLA ignores it, so the far side is the near one's image."""

    def image(z: Raw) -> Raw:
        return lax.conj(z) if of_real_axis else lax.neg(lax.conj(z))

    def kernel(z: Raw) -> Raw:
        if z.dtype.kind != "c":
            return function(z)
        is_far = jnp.signbit(jnp.imag(z) if of_real_axis else jnp.real(z))
        value = function(jnp.where(is_far, image(z), z))
        return jnp.where(is_far, image(value), value)

    return kernel


def _same_if_whole(function: Callable[[Raw], Raw]) -> Callable[[Raw], Raw]:
    return lambda x: x if x.dtype.kind in "biu" else function(x)


def _comparison(name: str) -> Callable[[Raw, Raw], Raw]:
    compare = getattr(jnp, name)

    def kernel(x: Raw, y: Raw) -> Raw:
        if x.dtype.kind == "c" and "equal" not in (name, name[4:]):
            return compare(x, y) & ~(jnp.isnan(x) | jnp.isnan(y))
        if x.dtype == y.dtype:
            return compare(x, y)
        # One is signed and the other unsigned, both of 64 bits.
        wide = compare(raws.cast(x, np.dtype(np.uint64)), raws.cast(y, np.dtype(np.uint64)))
        return jnp.where(x < 0, compare(0, 1), jnp.where(y < 0, compare(1, 0), wide))

    return kernel


def _extreme(name: str) -> Callable[[Raw, Raw], Raw]:
    """JAX's do not notice a NaN in a complex number."""
    plain, compare = getattr(jnp, name), _comparison("greater_equal" if "max" in name else "less_equal")

    def kernel(x: Raw, y: Raw) -> Raw:
        if x.dtype.kind != "c":
            return plain(x, y)
        return jnp.where(jnp.isnan(y if name[0] == "f" else x) | compare(x, y), x, y)

    return kernel


COMPARISON_NAMES = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_AS_IN_JAX = """
    absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_count bitwise_or bitwise_xor
    conjugate copysign cos cosh deg2rad degrees exp expm1 fabs fmod frexp heaviside
    invert isfinite isinf isnan ldexp left_shift log log1p logaddexp logaddexp2 logical_and
    logical_not logical_or logical_xor multiply negative nextafter positive rad2deg radians
    right_shift rint signbit sin sinh spacing sqrt square subtract tan tanh
"""
KERNELS: dict[np.ufunc, Callable[..., Any]] = {
    **{getattr(np, name): getattr(jnp, name) for name in _AS_IN_JAX.split()},
    **{getattr(np, name): _comparison(name) for name in COMPARISON_NAMES},
    **{getattr(np, name): _same_if_whole(getattr(jnp, name)) for name in ("ceil", "floor", "trunc")},
    **{getattr(np, name): _extreme(name) for name in ("maximum", "minimum", "fmax", "fmin")},
    np.cbrt: _cbrt,
    np.divide: divide,
    np.divmod: lambda x, y: (_floor_divide(x, y), _remainder(x, y)),
    np.floor_divide: _floor_divide,
    np.exp2: _exp2,
    np.float_power: _inexact_power,
    np.gcd: gcd,
    np.hypot: hypot,
    np.lcm: _lcm,
    np.log2: _exact_at_powers(jnp.log2, 2),
    np.log10: _exact_at_powers(jnp.log10, 10),
    np.modf: modf,
    np.power: _array_power,
    np.reciprocal: _reciprocal,
    np.remainder: _remainder,
    np.sign: _sign,
}
_CUT_ALONG_REALS = (np.sqrt, np.log, np.log2, np.log10, np.log1p, np.arcsin, np.arccos, np.arccosh, np.arctanh)
KERNELS |= {
    ufunc: _on_either_side(KERNELS[ufunc], ufunc in _CUT_ALONG_REALS)
    for ufunc in (*_CUT_ALONG_REALS, np.arctan, np.arcsinh)
}


def kernel_of(ufunc: np.ufunc) -> Callable[..., Any] | None:
    return KERNELS.get(ufunc) or (special.kernels().get(ufunc) if "scipy.special" in sys.modules else None)
