"""The kernels of ufuncs: JAX's own, mended where they differ from NumPy's. Operands have one shape and NumPy's dtypes."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
from jax import lax

from autoloop.library.numbers import integer_ops
from autoloop.values import raw as raws
from autoloop.values.raw import Raw

_BARRIER_NEEDS_FULL_SHAPE = jax.__version_info__ < (0, 12)


def divide(x: Raw, y: Raw) -> Raw:
    """XLA multiplies by the reciprocal of a constant or broadcast divisor, and `49.0 / 49` is then below 1."""
    shape = np.broadcast_shapes(x.shape, y.shape)
    exact = raws.is_known(y) and y.ndim == 0 and y.dtype.kind == "f" and abs(np.frexp(y)[0]) == 0.5
    if not exact:
        y = lax.optimization_barrier(raws.broadcast(y, shape) if _BARRIER_NEEDS_FULL_SHAPE else y)
    return lax.div(raws.broadcast(x, shape), raws.broadcast(y, shape))


def power(x: Raw, y: Raw) -> Raw:
    if raws.is_known(y) and y.ndim == 0 and y.imag == 0:
        if y.real == 0.5 and x.dtype.kind == "f":
            return lax.sqrt(x)
        if float(y.real).is_integer() and (0 <= y.real <= 64 or (x.dtype.kind in "fc" and -8 <= y.real < 0)):
            return lax.integer_pow(x, int(y.real))
    return _integer_power(x, y) if x.dtype.kind in "iu" else jnp.power(x, y)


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
    return lax.div(jnp.ones_like(x), x)


def _same_if_whole(function: Callable[[Raw], Raw]) -> Callable[[Raw], Raw]:
    return lambda x: x if x.dtype.kind in "biu" else function(x)


def _comparison(name: str) -> Callable[[Raw, Raw], Raw]:
    compare = getattr(jnp, name)

    def kernel(x: Raw, y: Raw) -> Raw:
        if x.dtype == y.dtype:
            return compare(x, y)
        # One is signed and the other unsigned, both of 64 bits.
        wide = compare(raws.cast(x, np.dtype(np.uint64)), raws.cast(y, np.dtype(np.uint64)))
        return jnp.where(x < 0, compare(0, 1), jnp.where(y < 0, compare(1, 0), wide))

    return kernel


COMPARISON_NAMES = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_AS_IN_JAX = """
    absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_count bitwise_or bitwise_xor cbrt
    conjugate copysign cos cosh deg2rad degrees exp exp2 expm1 fabs float_power fmax fmin fmod frexp gcd heaviside hypot
    invert isfinite isinf isnan lcm ldexp left_shift log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not
    logical_or logical_xor maximum minimum modf multiply negative nextafter positive rad2deg radians right_shift rint sign
    signbit sin sinh sqrt square subtract tan tanh
""".split()
KERNELS: dict[np.ufunc, Callable[..., Any]] = {
    **{getattr(np, name): getattr(jnp, name) for name in _AS_IN_JAX},
    **{getattr(np, name): _comparison(name) for name in COMPARISON_NAMES},
    **{getattr(np, name): _same_if_whole(getattr(jnp, name)) for name in ("ceil", "floor", "trunc")},
    np.divide: divide,
    np.divmod: lambda x, y: (_floor_divide(x, y), _remainder(x, y)),
    np.floor_divide: _floor_divide,
    np.power: power,
    np.reciprocal: _reciprocal,
    np.remainder: _remainder,
}

SCIPY_SPECIAL = """
    beta betainc betaln digamma entr erf erfc erfinv exp1 expi expit expn gamma gammainc gammaincc gammaln gammasgn hyp1f1 i0 i0e
    i1 i1e kl_div log_ndtr logit ndtr ndtri poch rel_entr spence xlog1py xlogy
""".split()


@functools.cache
def _special_kernels() -> dict[np.ufunc, Callable[..., Any]]:
    special = sys.modules["scipy.special"]
    return {getattr(special, name): getattr(jax.scipy.special, name) for name in SCIPY_SPECIAL}


def kernel_of(ufunc: np.ufunc) -> Callable[..., Any] | None:
    return KERNELS.get(ufunc) or (_special_kernels().get(ufunc) if "scipy.special" in sys.modules else None)
