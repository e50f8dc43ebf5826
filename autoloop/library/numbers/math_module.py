"""`math` and `cmath`, which give Python numbers and raise where NumPy gives NaN or infinity."""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import jax.scipy.special
import numpy as np

from autoloop.library.numbers import integer_ops
from autoloop.library.numbers.elementwise import power
from autoloop.library.table import call, implements
from autoloop.tracing import failures
from autoloop.tracing.origins import DATA
from autoloop.values import integers, operands
from autoloop.values import raw as raws
from autoloop.values.array import Array
from autoloop.values.checks import raise_when
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar, is_number
from autoloop.values.traced import Kind, origins_of

_DOMAIN, _RANGE = "math domain error", "math range error"


def number(value: Any) -> Any:
    """A 0-d array as its item."""
    if isinstance(value, Array):
        if value.ndim:
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return value.item_value()
    if not is_number(value) and not isinstance(value, (int, float)):
        raise TypeError(f"must be real number, not {type(value).__name__}")
    return value


def real(value: Any) -> Raw:
    return operands.number_as(number(value), float)


def to_int(value: Any, rounding: Callable[[Raw], Raw] = jnp.trunc) -> Any:
    value = number(value)
    if not isinstance(value, Scalar):
        return int(value)
    if value.letter in "biu":
        if value.letter == "u" and value.dtype.itemsize >= raws.index_dtype().itemsize:
            integer_ops.refuse_overflow(integers.raw(value) < 0)
        return integers.as_index(
            value if value.letter != "b" else Scalar(value.raw, Kind.PYTHON, value.origins, value.form)
        )
    data = real(value)
    operands.check_finite(Scalar(data, Kind.PYTHON, value.origins))
    dtype = raws.index_dtype()
    integer_ops.refuse_overflow(abs(data) >= 2.0 ** (8 * dtype.itemsize - 1))
    return Scalar(jax.lax.convert_element_type(rounding(data), dtype), Kind.PYTHON, value.origins)


for _function, _rounding in ((math.floor, jnp.floor), (math.ceil, jnp.ceil), (math.trunc, jnp.trunc)):
    implements(_function)(functools.partial(to_int, rounding=_rounding))


def _checked(kernel: Callable[..., Raw], nan: bool, infinity: type[Exception] | None) -> Callable[..., Scalar]:
    """CPython's rule: NaN from no NaN is a domain error, and so is infinity from finite numbers, or else a range error."""

    def rule(*args: Any) -> Scalar:
        data, origins = list(map(real, args)), origins_of(*args)
        value = raws.cast(kernel(*data), np.dtype(float))
        if nan:
            failed = functools.reduce(jnp.logical_and, (~jnp.isnan(x) for x in data), jnp.isnan(value))
            failures.check(failed, origins, ValueError, _DOMAIN)
        if infinity:
            failed = functools.reduce(jnp.logical_and, map(jnp.isfinite, data), jnp.isinf(value))
            failures.check(failed, origins, infinity, _DOMAIN if infinity is ValueError else _RANGE)
        return Scalar(value, Kind.PYTHON, origins)

    return rule


def _register_real_functions() -> None:
    special = jax.scipy.special
    groups: dict[tuple[bool, Any], str] = {
        (False, None): "atan atan2 asinh tanh fabs copysign degrees radians cbrt erf erfc nextafter",
        (True, None): "sin cos tan asin acos acosh fmod",
        (False, OverflowError): "exp exp2 expm1 sinh cosh",
        (True, ValueError): "log1p atanh",
    }
    for (nan, infinity), names in groups.items():
        for name in names.split():
            implements(getattr(math, name))(_checked(getattr(jnp, name, None) or getattr(special, name), nan, infinity))
    for name in ("isnan", "isinf", "isfinite"):
        kernel = getattr(jnp, name)
        implements(getattr(math, name))(lambda x, kernel=kernel: Scalar(kernel(real(x)), Kind.PYTHON, origins_of(x)))
    for name in ("sqrt", "log2", "log10"):
        implements(getattr(math, name))(functools.partial(_of_positive, name))
    for function, kernel in ((math.gamma, special.gamma), (math.lgamma, special.gammaln)):
        implements(function)(functools.partial(_with_poles, kernel))


def _of_positive(name: str, x: Any) -> Any:
    if not isinstance(x := number(x), Scalar):
        return getattr(math, name)(x)
    data = real(x)
    failures.check(data < 0 if name == "sqrt" else data <= 0, x.origins, ValueError, _DOMAIN)
    return Scalar(getattr(jnp, name)(data), Kind.PYTHON, x.origins)


def _with_poles(kernel: Callable[[Raw], Raw], x: Any) -> Scalar:
    data = real(x)
    failures.check((data <= 0) & (data == jnp.floor(data)), origins_of(x), ValueError, _DOMAIN)
    return _checked(kernel, False, OverflowError)(x)


_register_real_functions()


@implements(math.log)
def _log(x: Any, base: Any = None) -> Any:
    return _of_positive("log", x) if base is None else _of_positive("log", x) / _of_positive("log", base)


@implements(math.pow)
def _pow(x: Any, y: Any) -> Scalar:
    failures.check(
        jnp.logical_and(real(x) == 0, real(y) < 0) & jnp.isfinite(real(y)), origins_of(x, y), ValueError, _DOMAIN
    )
    return _checked(lambda x, y: power(jnp.asarray(x), y), True, OverflowError)(x, y)


@implements(math.hypot)
def _hypot(*sides: Any) -> Scalar:
    return _checked(lambda *data: functools.reduce(jnp.hypot, data[1:], jnp.abs(data[0])), False, None)(*sides)


@implements(math.dist)
def _dist(p: Any, q: Any) -> Any:
    return call(math.hypot, *(call(float, a) - b for a, b in zip(p, q, strict=True)))


@implements(math.isclose)
def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Scalar:
    x, y = jnp.asarray(real(a)), real(b)
    tolerance = jnp.maximum(real(rel_tol) * jnp.maximum(abs(x), abs(y)), real(abs_tol))
    close = (x == y) | (jnp.isfinite(x) & jnp.isfinite(y) & (abs(x - y) <= tolerance))
    return Scalar(close, Kind.PYTHON, origins_of(a, b, rel_tol, abs_tol))


@implements(math.modf)
def _modf(x: Any) -> tuple[Scalar, ...]:
    return tuple(Scalar(part, Kind.PYTHON, origins_of(x)) for part in jnp.modf(real(x)))


@implements(math.gcd)
def _gcd(*numbers: Any) -> Any:
    data = functools.reduce(jnp.gcd, (integers.raw(integers.as_index(n)) for n in (0, *numbers)))
    return integers.bounded(data, 0, int(np.iinfo(data.dtype).max), origins_of(*numbers))


@implements(math.lcm)
def _lcm(*numbers: Any) -> Any:
    return functools.reduce(
        lambda a, b: abs(a // call(max, call(math.gcd, a, b), 1) * b), map(integers.as_index, numbers)
    )


@implements(math.isqrt)
def _isqrt(n: Any) -> Any:
    n = integers.as_index(n)
    raise_when(integers.less(n, 0), ValueError, "isqrt() argument must be nonnegative")
    data = integers.raw(n)
    most = math.isqrt(np.iinfo(data.dtype).max)
    guess = jnp.minimum(jnp.sqrt(real(n)).astype(data.dtype), most)
    root = guess - (guess * guess > data) + ((guess < most) & ((guess + 1) * (guess + 1) <= data))
    return integers.bounded(root, 0, math.isqrt(max(integers.upper(n), 0)), origins_of(n))


@implements(math.factorial)
def _factorial(n: Any) -> Any:
    n, dtype = integers.as_index(n), raws.index_dtype()
    table = np.array([math.factorial(k) for k in range(21) if math.factorial(k) <= np.iinfo(dtype).max], dtype)
    raise_when(integers.less(n, 0), ValueError, "factorial() not defined for negative values")
    if integers.upper(n) >= len(table) and not origins_of(n) & DATA:
        return math.factorial(n)
    integer_ops.refuse_overflow(integers.raw(n) >= len(table))
    return integers.bounded(raws.take_row(table, integers.raw(n)), 1, int(table[-1]), origins_of(n))


def _complex_function(name: str, z: Any) -> Scalar:
    data = operands.number_as(number(z), complex)
    value = (jnp.angle if name == "phase" else getattr(jnp, name))(data)
    if name != "phase" and value.dtype != bool:
        kind, message = (ValueError, _DOMAIN) if name.startswith("log") else (OverflowError, _RANGE)
        failures.check(jnp.isfinite(data) & ~jnp.isfinite(value), origins_of(z), kind, message)
    return Scalar(value, Kind.PYTHON, origins_of(z))


for _name in "exp log log10 sqrt sin cos tan sinh cosh tanh phase isnan isinf isfinite".split():
    implements(getattr(cmath, _name))(functools.partial(_complex_function, _name))
implements(cmath.polar)(lambda z: (abs(call(complex, z)), _complex_function("phase", z)))
implements(cmath.rect)(lambda r, phi: call(complex, r * call(math.cos, phi), r * call(math.sin, phi)))
