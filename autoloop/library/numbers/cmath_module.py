"""`cmath`, which gives Python numbers and raises where NumPy gives NaN or infinity."""

from __future__ import annotations

import cmath
import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.library.numbers.elementwise import KERNELS
from autoloop.library.numbers.math_module import DOMAIN, RANGE, close, number
from autoloop.library.table import call, enter, implements
from autoloop.staging.control.truth import truth
from autoloop.tracing import failures
from autoloop.values import operands
from autoloop.values.checks import raise_when
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, origins_of

_NAMES = "acos acosh asin asinh atan atanh cos cosh exp isfinite isinf isnan log10 sin sinh sqrt tan tanh"
_WITH_POLES = ("atan", "atanh", "log", "log10")


def _complex(z: Any) -> Raw:
    return operands.number_as(number(z), complex)


def _apply(name: str, z: Any) -> Scalar:
    data = _complex(z)
    value = KERNELS[getattr(np, name)](data)
    if value.dtype != bool:
        kind, message = (ValueError, DOMAIN) if name in _WITH_POLES else (OverflowError, RANGE)
        failures.check(jnp.isfinite(data) & ~jnp.isfinite(value), origins_of(z), kind, message)
    return Scalar(value, Kind.PYTHON, origins_of(z))


enter({getattr(cmath, name): functools.partial(_apply, name) for name in _NAMES.split()})


@implements(cmath.log)
def _log(z: Any, base: Any = None) -> Any:
    """With a base, Python forgets that the logarithm of zero failed."""
    if base is None:
        return _apply("log", z)
    raise_when(truth((divisor := call(cmath.log, base)) == 0), ValueError, DOMAIN)
    return Scalar(KERNELS[np.log](_complex(z)), Kind.PYTHON, origins_of(z)) / divisor


@implements(cmath.phase)
def _phase(z: Any) -> Scalar:
    return Scalar(jnp.angle(_complex(z)), Kind.PYTHON, origins_of(z))


@implements(cmath.polar)
def _polar(z: Any) -> tuple[Any, Scalar]:
    return abs(call(complex, z)), _phase(z)


@implements(cmath.rect)
def _rect(r: Any, phi: Any) -> Any:
    origins, (r, phi) = origins_of(r, phi), (operands.number_as(number(each), float) for each in (r, phi))
    failures.check(jnp.isinf(phi) & (r != 0) & ~jnp.isnan(r), origins, ValueError, DOMAIN)
    is_lost = ~jnp.isfinite(phi)
    real = jnp.where(is_lost & ((r == 0) | jnp.isinf(r)), jnp.abs(r), r * jnp.cos(phi))
    imaginary = r * jnp.sin(phi)
    imaginary = jnp.where((phi == 0) & jnp.isinf(r), phi * jnp.sign(r), imaginary)
    imaginary = jnp.where((is_lost & (r == 0)) | ((phi == 0) & jnp.isnan(r)), 0.0, imaginary)
    return Scalar(lax.complex(real, imaginary), Kind.PYTHON, origins)


implements(cmath.isclose)(functools.partial(close, _complex))
