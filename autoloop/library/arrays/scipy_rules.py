"""The functions of SciPy that are written with NumPy's, and so take windows."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from autoloop.library.arrays import statistics
from autoloop.library.table import call, lacking, xp
from autoloop.values.checks import raise_if_any
from autoloop.values.operands import as_array


def _peak(x: Any, axis: Any) -> Any:
    """What to subtract before `exp`, so that it does not overflow."""
    peak = xp.max(xp.real(x), axis, keepdims=True, initial=-np.inf)
    return xp.where(xp.isfinite(peak), peak, 0)


def _logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    a = xp.atleast_1d(a) * 1.0
    a = a if b is None else xp.where(xp.equal(b, 0), -np.inf, a)
    peak = _peak(a, axis)
    terms = xp.exp(a - peak)
    value = xp.log(xp.sum(terms if b is None else terms * b, axis, keepdims=True)) + peak
    return value if keepdims else xp.sum(value, axis)


def _softmax(x: Any, axis: Any = None) -> Any:
    x = as_array(x)
    weights = xp.exp(x - xp.max(x, axis, keepdims=True))
    return weights / xp.sum(weights, axis, keepdims=True)


def _log_softmax(x: Any, axis: Any = None) -> Any:
    x = as_array(x)
    shifted = x - (xp.max(x, axis, keepdims=True) if x.letter in "iu" else _peak(x * 1.0, axis))
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis, keepdims=True))


def _factorial(n: Any, exact: bool = False, extend: str = "zero") -> Any:
    special = sys.modules["scipy.special"]
    if exact or extend != "zero":
        lacking(special.factorial, "with these arguments")
    n = xp.multiply(n, np.float64(1))
    return xp.where(n < 0, 0.0, call(special.gamma, n + 1))[()]


def require_finite(a: Any) -> None:
    raise_if_any(~xp.isfinite(a), ValueError, "array must not contain infs or NaNs")


def _norm(a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True) -> Any:
    a = as_array(a)
    if check_finite:
        require_finite(a)
    value = statistics.norm(a, ord, axis, keepdims)
    from_blas = a.ndim == 1 and a.dtype.char in "fdFD" and ord in (None, 2) and axis is None and not keepdims
    from_lapack = a.ndim == 2 and a.dtype.char in "fdFD" and ord in (1, np.inf) and axis is None and not keepdims
    return value.item() if from_blas or from_lapack else value


SPECIAL: dict[str, Callable[..., Any]] = {
    "factorial": _factorial,
    "logsumexp": _logsumexp,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
}
LINALG: dict[str, Callable[..., Any]] = {"norm": _norm}
RULES = {"scipy.special": SPECIAL, "scipy.linalg": LINALG}
