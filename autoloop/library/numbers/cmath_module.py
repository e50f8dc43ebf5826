"""`cmath`, which gives Python numbers and raises where NumPy gives NaN or infinity."""

from __future__ import annotations

import cmath
import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from autoloop.library.numbers.elementwise import KERNELS
from autoloop.library.numbers.math_module import DOMAIN, RANGE, close, number
from autoloop.library.table import call, enter, implements
from autoloop.tracing import failures
from autoloop.values import operands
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
    return _apply("log", z) if base is None else call(cmath.log, z) / call(cmath.log, base)


@implements(cmath.phase)
def _phase(z: Any) -> Scalar:
    return Scalar(jnp.angle(_complex(z)), Kind.PYTHON, origins_of(z))


@implements(cmath.polar)
def _polar(z: Any) -> tuple[Any, Scalar]:
    return abs(call(complex, z)), _phase(z)


@implements(cmath.rect)
def _rect(r: Any, phi: Any) -> Any:
    r = call(float, r)
    return call(complex, r * call(math.cos, phi), r * call(math.sin, phi))


implements(cmath.isclose)(functools.partial(close, _complex))
