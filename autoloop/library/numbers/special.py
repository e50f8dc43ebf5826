"""The ufuncs of `scipy.special`: SciPy's own loops in native code, and else JAX's, mended where they differ."""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from autoloop.library import real_calls
from autoloop.values.raw import Raw

_FACTORIALS = [float(math.factorial(n)) for n in range(23)]  # All that a float holds exactly.


def _is_pole(x: Raw) -> Raw:
    """Of the gamma function."""
    return (x <= 0) & (x == jnp.floor(x))


def _stirling_rest(x: Raw) -> Raw:
    """What Stirling's formula leaves of `gammaln(x)`, for `x` of 10 or more."""
    terms = 1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12
    return functools.reduce(lambda total, term: total / (x * x) + term, terms, 0.0) / x


def _regular_betaln(low: Raw, high: Raw) -> Raw:
    """JAX's has six digits. The logarithms of the two large gammas would cancel, so they are subtracted as series."""
    is_large = (high >= 10) & (low + high >= 10) & jnp.isfinite(high)
    a, b = jnp.where(is_large, low, 1), jnp.where(is_large, high, 10)
    series = a - (b - 0.5) * jnp.log1p(a / b) - a * jnp.log(a + b) + _stirling_rest(b) - _stirling_rest(a + b)
    return special.gammaln(low) + jnp.where(is_large, series, special.gammaln(high) - special.gammaln(low + high))


def exact_at_integers(gamma: Callable[[Raw], Raw], x: Raw) -> Raw:
    """So that `int(gamma(n + 1))` is the factorial."""
    value = gamma(x)
    is_listed = (x >= 1) & (x <= len(_FACTORIALS)) & (x == jnp.floor(x))
    exact = jnp.asarray(_FACTORIALS, x.dtype)[jnp.where(is_listed, x - 1, 0).astype(np.int32)]
    return value + lax.stop_gradient(jnp.where(is_listed, exact - value, 0))


def _betaln(a: Raw, b: Raw) -> Raw:
    low, high = jnp.minimum(a, b), jnp.maximum(a, b)
    # A pole of one argument is cancelled by that of the sum.
    cancels = _is_pole(low) & _is_pole(a + b) & (high > 0)
    value = _regular_betaln(jnp.where(cancels, 1 - a - b, low), high)
    at_pole = jnp.where(_is_pole(a) | _is_pole(b), np.inf, jnp.where(_is_pole(a + b), -np.inf, value))
    return jnp.where(cancels, value, at_pole)


def _beta(a: Raw, b: Raw) -> Raw:
    size = jnp.exp(_betaln(a, b))
    sign = jnp.where(_is_pole(a + b), 1, special.gammasgn(a) * special.gammasgn(b) * special.gammasgn(a + b))
    other = jnp.where(_is_pole(a), b, a)
    sign_at_pole = jnp.where(_is_pole(a + b), 1 - 2 * (other % 2), 1)
    return size * jnp.where(_is_pole(a) | _is_pole(b), sign_at_pole, sign)


def _is_flat(a: Raw, x: Raw) -> Raw:
    """Whether the gamma distribution of shape `a` has all its mass beyond `x`."""
    return (a == np.inf) & (x >= 0) & (x < np.inf)


def _divergence(function: Callable[[Raw, Raw], Raw], x: Raw, y: Raw) -> Raw:
    return jnp.where(jnp.isnan(x) | jnp.isnan(y), np.nan, jnp.where((x < 0) | (y < 0), np.inf, function(x, y)))


def _rel_entr(x: Raw, y: Raw) -> Raw:
    return jnp.where((x == np.inf) & (y < np.inf), np.inf, special.rel_entr(x, y))


_MENDED: dict[str, Callable[..., Raw]] = {
    "beta": _beta,
    "betaln": _betaln,
    "digamma": lambda x: jnp.where(x == 0, -jnp.copysign(np.inf, x), special.digamma(x)),
    "erfcinv": lambda x: -special.ndtri(x / 2) / 2**0.5,
    "exp1": lambda x: jnp.where(x == np.inf, 0, special.exp1(x)),
    "expi": lambda x: jnp.select([x == 0, x == np.inf, x == -np.inf], [-np.inf, x, -0.0], special.expi(x)),
    "gamma": functools.partial(exact_at_integers, special.gamma),
    "gammainc": lambda a, x: jnp.select([(a == 0) & (x > 0), _is_flat(a, x)], [1, 0], special.gammainc(a, x)),
    "gammaincc": lambda a, x: jnp.select([(a == 0) & (x > 0), _is_flat(a, x)], [0, 1], special.gammaincc(a, x)),
    "gammaln": lambda x: jnp.where(x == -np.inf, x, special.gammaln(x)),
    "kl_div": functools.partial(_divergence, special.kl_div),
    "log_expit": lambda x: -jnp.logaddexp(0, -x),
    "rel_entr": functools.partial(_divergence, _rel_entr),
}
_AS_IN_JAX = """
    betainc entr erf erfc erfinv expit gammasgn i0 i0e i1 i1e log_ndtr logit ndtr ndtri spence xlog1py xlogy
"""
# These compile to a few operations, which fuse and run on vectors.
_COMPILED = "digamma entr erf erfc erfinv expit gammaln gammasgn kl_div log_expit ndtr rel_entr xlog1py xlogy"
NAMES = sorted([*_MENDED, *_AS_IN_JAX.split()])


@functools.cache
def kernels() -> dict[np.ufunc, Callable[..., Raw]]:
    """Importing SciPy takes time, so this waits until it is needed."""
    scipy = importlib.import_module("scipy.special")
    twins = {getattr(scipy, name): _MENDED.get(name) or getattr(special, name) for name in NAMES}
    compiled = {getattr(scipy, name) for name in _COMPILED.split()}
    return {ufunc: twin if ufunc in compiled else real_calls.ufunc_kernel(ufunc, twin) for ufunc, twin in twins.items()}


def gamma(x: Raw) -> Raw:
    return kernels()[importlib.import_module("scipy.special").gamma](x)
