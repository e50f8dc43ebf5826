"""The ufuncs of `scipy.special`: JAX's, mended at the poles, where they give NaN and SciPy does not."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax.scipy import special

from autoloop.values.raw import Raw


def _is_pole(x: Raw) -> Raw:
    """Of the gamma function."""
    return (x <= 0) & (x == jnp.floor(x))


def _betaln(a: Raw, b: Raw) -> Raw:
    low, high = jnp.minimum(a, b), jnp.maximum(a, b)
    # A pole of one argument is cancelled by that of the sum.
    cancels = _is_pole(low) & _is_pole(a + b) & (high > 0)
    value = special.betaln(jnp.where(cancels, 1 - a - b, low), high)
    at_pole = jnp.where(_is_pole(a) | _is_pole(b), np.inf, jnp.where(_is_pole(a + b), -np.inf, value))
    return jnp.where(cancels, value, at_pole)


def _beta(a: Raw, b: Raw) -> Raw:
    size = jnp.exp(_betaln(a, b))
    sign = jnp.where(_is_pole(a + b), 1, special.gammasgn(a) * special.gammasgn(b) * special.gammasgn(a + b))
    other = jnp.where(_is_pole(a), b, a)
    sign_at_pole = jnp.where(_is_pole(a + b), 1 - 2 * (other % 2), 1)
    return size * jnp.where(_is_pole(a) | _is_pole(b), sign_at_pole, sign)


_MENDED: dict[str, Callable[..., Raw]] = {
    "beta": _beta,
    "betaln": _betaln,
    "digamma": lambda x: jnp.where(x == 0, -jnp.copysign(np.inf, x), special.digamma(x)),
    "erfcinv": lambda x: -special.ndtri(x / 2) / 2**0.5,
    "expi": lambda x: jnp.where(x == 0, -np.inf, special.expi(x)),
    "gammainc": lambda a, x: jnp.where((a == 0) & (x > 0), 1, special.gammainc(a, x)),
    "gammaincc": lambda a, x: jnp.where((a == 0) & (x > 0), 0, special.gammaincc(a, x)),
    "log_expit": lambda x: -jnp.logaddexp(0, -x),
}
_AS_IN_JAX = """
    betainc entr erf erfc erfinv exp1 expit gamma gammaln gammasgn i0 i0e i1 i1e kl_div log_ndtr logit ndtr ndtri
    rel_entr spence xlog1py xlogy
"""
NAMES = sorted([*_MENDED, *_AS_IN_JAX.split()])


@functools.cache
def kernels() -> dict[np.ufunc, Callable[..., Raw]]:
    """SciPy is optional, so this waits until the user has imported it."""
    scipy = sys.modules["scipy.special"]
    return {getattr(scipy, name): _MENDED.get(name) or getattr(special, name) for name in NAMES}
