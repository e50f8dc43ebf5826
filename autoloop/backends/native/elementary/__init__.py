"""The elementary functions, as LLVM functions that generated code can call."""

import functools
import platform

import numpy as np

from autoloop.backends.native import machine
from autoloop.backends.native.elementary import borrowed, complexes, linking, real
from autoloop.backends.native.elementary.builder import Function, Value, host_has, where
from autoloop.backends.native.elementary.constants import FORMATS

__all__ = ["Function", "function"]

_BINARY = {"pow", "atan2", "nextafter", "div"}
_SHARED = {"exp2", "expm1", "log", "log2", "log1p", "pow", "sin", "cos", "tan", "asin", "acos", "atan"}
_SHARED |= {"sinh", "cosh", "tanh", "asinh", "acosh", "atanh"}
_LIBM = _SHARED | {"exp", "atan2", "cbrt", "erf", "erfc", "lgamma", "nextafter"}
_NUMPY = _SHARED | {"sqrt", "sign"}


@machine.provides
def function(name: str, dtype: np.dtype) -> Function | None:
    """The function that a lax primitive of this name means for this dtype, if there is one.

    What it calls is linked into this process by the first request.
    """
    return _function(name, np.dtype(dtype).name)


@functools.cache
def _function(name: str, dtype: str) -> Function | None:
    kind = "float" if dtype in ("float32", "complex64") else "double"
    arity = 2 if name in _BINARY else 1
    if dtype in ("float32", "float64"):
        return _real(name, kind, arity)
    if dtype in ("complex64", "complex128"):
        return _complex(name, kind, arity)
    return None


def _has_fma() -> bool:
    return host_has("fma") or platform.machine().lower() in ("arm64", "aarch64")


def _call(name: str, x: Value) -> Value:
    callee = _function(name, "float32" if x.kind == "float" else "float64")
    assert callee is not None
    x.body.needs.update(callee.definitions)
    x.body.vectorises &= callee.vectorises
    return x.body.call(callee.symbol, x)


def _logistic(x: Value) -> Value:
    # Far to the left exp(-x) overflows, where the result is still exp(x).
    far = x < -FORMATS[x.kind].exp_limit
    e = _call("exp", where(far, x, -x))
    return where(far, e, 1.0) / (1.0 + e)


def _real(name: str, kind: str, arity: int) -> Function | None:
    if name in real.FUNCTIONS and _has_fma():
        return linking.compiled(name, kind, arity, real.FUNCTIONS[name])
    if name in _LIBM:
        return borrowed.from_libm(name, kind, arity)
    formula = {"logistic": _logistic, "erf_inv": borrowed.erf_inv, "digamma": borrowed.digamma}.get(name)
    return linking.inline(name, kind, arity, formula) if formula else None


def _complex(name: str, kind: str, arity: int) -> Function | None:
    if name in _NUMPY:
        return borrowed.from_numpy(getattr(np, name), kind)
    if name in ("exp", "logistic"):
        return linking.inline(name, kind, arity, functools.partial(getattr(complexes, name), _call), pairs=True)
    if name in ("div", "abs"):
        return linking.inline(name, kind, arity, complexes.divide if name == "div" else complexes.absolute, pairs=True)
    return None
