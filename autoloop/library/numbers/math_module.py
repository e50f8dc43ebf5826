"""The real functions of `math`, which give Python numbers and raise where NumPy gives NaN or infinity."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import jax.scipy.special
import numpy as np

from autoloop.library.numbers import integer_ops, special, wide_ops
from autoloop.library.numbers.elementwise import KERNELS, hypot, modf, power
from autoloop.library.table import call, enter, implements
from autoloop.tracing import failures
from autoloop.tracing.signals import need_wide_numbers
from autoloop.values import integers, operands, wide
from autoloop.values import raw as raws
from autoloop.values.array import Array
from autoloop.values.mixed import Mixed, promoted
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar, is_number
from autoloop.values.traced import Kind, origins_of

DOMAIN, RANGE = "math domain error", "math range error"


def number(value: object) -> Any:
    """A 0-d array as its item."""
    if isinstance(value, Array):
        if value.ndim:
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return value.item_value()
    if not is_number(value) and not isinstance(value, (int, float)):
        raise TypeError(f"must be real number, not {type(value).__name__}")
    return value


def real(value: Any) -> Raw:
    need_wide_numbers()
    return operands.number_as(number(value), float)


def to_int(value: object, rounding: Callable[[Raw], Raw] | None = None) -> Any:
    value = number(value)
    if not isinstance(value, Scalar):
        return int(
            getattr(np, rounding.__name__)(value) if rounding and isinstance(value, (float, np.floating)) else value
        )
    if isinstance(value, Mixed) and not value.is_exact:
        return value.rules.by_type(functools.partial(to_int, rounding=rounding), value)
    value = promoted(value)
    if value.letter in "biu":
        if value.letter == "u" and value.dtype.itemsize >= raws.index_dtype().itemsize:
            if wide_ops.has_overflowed_here():
                return wide.made([value.raw], value.origins, integers.lower(value), integers.upper(value))
            if not wide_ops.on_overflow(overflowed := integers.raw(value) < 0):
                integer_ops.refuse_overflow(overflowed)
        return integers.as_index(
            value if value.letter != "b" else Scalar(value.raw, Kind.PYTHON, value.origins, value.form)
        )
    data = real(value)
    if not failures.is_hopeful():
        operands.check_finite(Scalar(data, Kind.PYTHON, value.origins))
    dtype = raws.index_dtype()
    integer_ops.refuse_overflow(~(abs(data) < 2.0 ** (8 * dtype.itemsize - 1)))
    return Scalar(jax.lax.convert_element_type(rounding(data) if rounding else data, dtype), Kind.PYTHON, value.origins)


enter(
    {getattr(math, name): functools.partial(to_int, rounding=getattr(jnp, name)) for name in ("floor", "ceil", "trunc")}
)


def _checked(kernel: Callable[..., Raw], nan: bool, infinity: type[Exception] | None) -> Callable[..., Scalar]:
    """As in CPython, NaN from no NaN is a domain error if `nan`, and infinity from finite numbers is `infinity`."""

    def rule(*args: Any) -> Scalar:
        data, origins = list(map(real, args)), origins_of(*args)
        value = raws.cast(kernel(*data), np.dtype(float))
        if nan:
            failed = functools.reduce(jnp.logical_and, (~jnp.isnan(x) for x in data), jnp.isnan(value))
            failures.check(failed, origins, ValueError, DOMAIN)
        if infinity:
            failed = functools.reduce(jnp.logical_and, map(jnp.isfinite, data), jnp.isinf(value))
            failures.check(failed, origins, infinity, DOMAIN if infinity is ValueError else RANGE)
        return Scalar(value, Kind.PYTHON, origins)

    return rule


def _nearest_remainder(x: Raw, y: Raw) -> Raw:
    """What is left of `x` by the nearest multiple of `y`, the even one on a tie. Every step is exact."""
    size = jnp.abs(y)
    rest = jnp.fmod(jnp.abs(x), 2 * size)
    rest = jnp.where(rest <= size / 2, rest, jnp.where(rest - size < size / 2, rest - size, rest - 2 * size))
    return jnp.where(jnp.signbit(x), -rest, rest)


def _ulp(x: Raw) -> Raw:
    return jnp.where(jnp.isinf(x), np.inf, jnp.spacing(jnp.abs(x)))


def _kernel(name: str) -> Callable[..., Raw]:
    return _UNLIKE_NUMPY.get(name) or KERNELS[getattr(np, name)]


_UNLIKE_NUMPY: dict[str, Callable[..., Raw]] = {
    "erf": jax.scipy.special.erf,
    "erfc": jax.scipy.special.erfc,
    "remainder": _nearest_remainder,
    "ulp": _ulp,
}


def _classify(name: str, x: Any) -> Scalar:
    return Scalar(getattr(jnp, name)(real(x)), Kind.PYTHON, origins_of(x))


def _of_positive(name: str, x: Any) -> Any:
    if not isinstance(x := number(x), Scalar):
        return getattr(math, name)(x)
    data = real(x)
    failures.check(data < 0 if name == "sqrt" else data <= 0, x.origins, ValueError, DOMAIN)
    return Scalar(KERNELS[getattr(np, name)](data), Kind.PYTHON, x.origins)


def _with_poles(kernel: Callable[[Raw], Raw], x: Any) -> Scalar:
    data = real(x)
    failures.check((data <= 0) & (jnp.fmod(data, 1) == 0), origins_of(x), ValueError, DOMAIN)
    return _checked(kernel, True, OverflowError)(x)


_BY_ERRORS: dict[tuple[bool, type[Exception] | None], str] = {
    (False, None): "atan atan2 asinh tanh fabs copysign degrees radians cbrt erf erfc nextafter ulp",
    (True, None): "sin cos tan asin acos acosh fmod remainder",
    (False, OverflowError): "exp exp2 expm1 sinh cosh",
    (True, ValueError): "log1p atanh",
}
enter(
    {
        getattr(math, name): _checked(_kernel(name), *errors)
        for errors, names in _BY_ERRORS.items()
        for name in names.split()
    }
)
enter({getattr(math, name): functools.partial(_classify, name) for name in ("isnan", "isinf", "isfinite")})
enter({getattr(math, name): functools.partial(_of_positive, name) for name in ("sqrt", "log2", "log10")})
implements(math.gamma)(functools.partial(_with_poles, special.gamma))
implements(math.lgamma)(functools.partial(_with_poles, jax.scipy.special.gammaln))


@implements(math.log)
def _log(x: Any, base: Any = None) -> Any:
    return _of_positive("log", x) if base is None else _of_positive("log", x) / _of_positive("log", base)


@implements(math.pow)
def _pow(x: Any, y: Any) -> Scalar:
    failures.check(
        jnp.logical_and(real(x) == 0, real(y) < 0) & jnp.isfinite(real(y)), origins_of(x, y), ValueError, DOMAIN
    )
    return _checked(lambda x, y: power(jnp.asarray(x), y), True, OverflowError)(x, y)


@implements(math.hypot)
def _hypot(*sides: Any) -> Scalar:
    return _checked(hypot, False, None)(*sides)


@implements(math.dist)
def _dist(p: Any, q: Any) -> Any:
    return call(math.hypot, *(call(float, a) - b for a, b in zip(p, q, strict=True)))


def close(as_raw: Callable[[Any], Raw], a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Scalar:
    x, y = jnp.asarray(as_raw(a)), as_raw(b)
    tolerance = jnp.maximum(real(rel_tol) * jnp.maximum(abs(x), abs(y)), real(abs_tol))
    near = (x == y) | (jnp.isfinite(x) & jnp.isfinite(y) & (abs(x - y) <= tolerance))
    return Scalar(near, Kind.PYTHON, origins_of(a, b, rel_tol, abs_tol))


implements(math.isclose)(functools.partial(close, real))


@implements(math.modf)
def _modf(x: Any) -> tuple[Scalar, ...]:
    return tuple(Scalar(part, Kind.PYTHON, origins_of(x)) for part in modf(real(x)))


@implements(math.frexp)
def _frexp(x: Any) -> tuple[Scalar, Scalar]:
    fraction, exponent = jnp.frexp(real(x))
    exponent = raws.cast(exponent, raws.index_dtype())
    return Scalar(fraction, Kind.PYTHON, origins_of(x)), integers.bounded(exponent, -1073, 1024, origins_of(x))


@implements(math.ldexp)
def _ldexp(x: Any, i: Any) -> Scalar:
    exponent = integers.clip(integers.as_index(i), -4096, 4096)
    return _checked(lambda x, i: jnp.ldexp(x, i.astype(np.int32)), False, OverflowError)(x, exponent)
