"""The densities and distribution functions of `scipy.stats` that have rules, and so derivatives."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from autoloop.library.table import Rule, call, xp

_LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)


def _special(name: str, *args: Any) -> Any:
    return call(getattr(sys.modules["scipy.special"], name), *args)


# For a location of zero and a scale of one: the logarithm of the density, the mass below, and the mass above.
_STANDARD: dict[str, tuple[Callable[[Any], Any], ...]] = {
    "norm": (lambda z: -z * z / 2 - _LOG_ROOT_TAU, lambda z: _special("ndtr", z), lambda z: _special("ndtr", -z)),
    "expon": (
        lambda z: xp.where(z < 0, -np.inf, -z),
        lambda z: -xp.expm1(-xp.maximum(z, 0)),
        lambda z: xp.exp(-xp.maximum(z, 0)),
    ),
    "logistic": (
        lambda z: -abs(z) - 2 * xp.log1p(xp.exp(-abs(z))),
        lambda z: _special("expit", z),
        lambda z: _special("expit", -z),
    ),
    "laplace": (
        lambda z: -abs(z) - math.log(2),
        lambda z: xp.where(z > 0, 1 - xp.exp(-abs(z)) / 2, xp.exp(-abs(z)) / 2),
        lambda z: xp.where(z < 0, 1 - xp.exp(-abs(z)) / 2, xp.exp(-abs(z)) / 2),
    ),
}


def _continuous(family: str, name: str, owner: Any, x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    log_density, below, above = _STANDARD[family]
    scale = xp.asarray(scale)
    z = xp.asarray((xp.asarray(x) - xp.asarray(loc)) / scale, float)
    if name in ("cdf", "sf"):
        value = below(z) if name == "cdf" else above(z)
    else:
        value = xp.exp(log_density(z)) / scale if name == "pdf" else log_density(z) - xp.log(scale)
    return xp.where(scale > 0, value, np.nan)[()]


def _poisson(name: str, owner: Any, k: Any, mu: Any) -> Any:
    k, mu = xp.asarray(k, float), xp.asarray(mu, float)
    is_count = (k >= 0) & (xp.floor(k) == k)
    count = xp.where(is_count, k, 0)
    logarithm = xp.where(is_count, _special("xlogy", count, mu) - _special("gammaln", count + 1) - mu, -np.inf)
    return xp.where((mu >= 0) & (k == k), xp.exp(logarithm) if name == "pmf" else logarithm, np.nan)[()]


def rule_of(owner: object, name: str) -> Rule | None:
    family = getattr(owner, "name", None) if type(owner).__module__.startswith("scipy.stats") else None
    if not isinstance(family, str) or getattr(sys.modules["scipy.stats"], family, None) is not owner:
        return None
    if family in _STANDARD and name in ("pdf", "logpdf", "cdf", "sf"):
        return Rule(functools.partial(_continuous, family, name))
    return Rule(functools.partial(_poisson, name)) if family == "poisson" and name in ("pmf", "logpmf") else None
