"""Functions that work item by item and are not ufuncs."""

from __future__ import annotations

from typing import Any

import numpy as np

from autoloop.library.arrays import ufuncs
from autoloop.library.table import call, enter, implements, lacking, xp
from autoloop.values import integers, operands
from autoloop.values import raw as raws
from autoloop.values.array import common_layout, result
from autoloop.values.operands import as_array, as_operand
from autoloop.values.scalar import limits_of
from autoloop.values.traced import Kind, origins_of


@implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    value = xp.asarray(a)
    ends = limits_of(value.dtype) if value.letter in "iu" else (-np.inf, np.inf)
    lowest, highest = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if lowest is not None and not (type(lowest) is int and lowest <= ends[0]):
        value = xp.maximum(value, lowest)
    if highest is not None and not (type(highest) is int and highest >= ends[1]):
        value = xp.minimum(value, highest)
    copy = result(operands.load(value), Kind.NUMPY, origins_of(value), common_layout(value))
    return ufuncs.store(np.clip, copy, out)


@implements(np.round, np.around)
def _round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    a, decimals = xp.asarray(a), decimals.__index__()
    scale = 10.0 ** abs(decimals)
    if a.letter in "iu":
        value = xp.positive(a) if decimals >= 0 else (xp.rint(a / scale) * scale).astype(a.dtype)
    elif decimals:
        value = xp.rint(a * scale) / scale if decimals > 0 else xp.rint(a / scale) * scale
    else:
        value = xp.rint(a)
    return ufuncs.store(np.round, value, out)


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    b = as_operand(b) * 1.0
    close = (abs(xp.subtract(a, b)) <= atol + rtol * abs(b)) & xp.isfinite(b) | xp.equal(a, b)
    return close | xp.isnan(a) & xp.isnan(b) if equal_nan else close


@implements(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return call(bool, xp.all(_isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def _array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a1, a2 = as_array(a1), as_array(a2)
    alike = a1.ndim == a2.ndim and integers.every(map(integers.equal, a1.shape, a2.shape))
    if alike is False:
        return False
    shared = tuple(slice(integers.minimum(m, n)) for m, n in zip(a1.shape, a2.shape))
    x, y = a1[shared], a2[shared]
    return integers.both(alike, call(bool, xp.all((x == y) | (x != x) & (y != y) if equal_nan else x == y)))


@implements(np.nan_to_num, always=True)
def _nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = xp.array(x, copy=bool(copy) or None)
    if x.letter in "fc":
        info = np.finfo(raws.canonical(x.dtype))
        high, low = info.max if posinf is None else posinf, info.min if neginf is None else neginf
        for part in (x.real, x.imag) if x.letter == "c" else (x,):
            part[...] = xp.select([xp.isnan(part), part == np.inf, part == -np.inf], [nan, high, low], part)
    return x if x.ndim else x[()]


@implements(np.angle)
def _angle(z: Any, deg: bool = False) -> Any:
    z = as_array(z)
    radians = xp.arctan2(z.imag if z.letter == "c" else 0, z.real)
    return radians * (180 / np.pi) if deg else radians


@implements(np.sinc)
def _sinc(x: Any) -> Any:
    turned = np.pi * xp.asarray(x)
    turned = xp.where(turned == 0, np.finfo(turned.dtype).eps, turned)
    return xp.sin(turned) / turned


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    x = xp.asarray(x)
    value = xp.zeros_like(x)
    for coefficient in as_array(p):
        value = value * x + coefficient
    return value


@implements(np.polynomial.polynomial.polyval)
def _polyval_ascending(x: Any, c: Any) -> Any:
    c = xp.atleast_1d(c)
    if c.ndim > 1:
        lacking(np.polynomial.polynomial.polyval, "of several polynomials")
    return _polyval((c.astype(float) if c.letter in "biu" else c)[::-1], x)


enter(
    {
        np.fix: lambda x: xp.trunc(x),
        np.isposinf: lambda x: xp.isinf(x) & ~xp.signbit(x),
        np.isneginf: lambda x: xp.isinf(x) & xp.signbit(x),
        np.isreal: lambda x: xp.imag(x) == 0,
        np.iscomplex: lambda x: xp.not_equal(xp.imag(x), 0),
    }
)
