"""Operators on Python's own numbers, which raise where NumPy's give infinity or NaN."""

from __future__ import annotations

import math
import operator
import sys
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.library.numbers import integer_ops
from autoloop.library.numbers.elementwise import KERNELS, divide, power
from autoloop.staging.control.truth import truth
from autoloop.staging.templates.merging import choose
from autoloop.tracing import failures
from autoloop.tracing.origins import only_inputs
from autoloop.tracing.signals import need_constant, need_wide_numbers, refuse
from autoloop.values import integers, operands
from autoloop.values import raw as raws
from autoloop.values.checks import raise_when
from autoloop.values.raw import Raw
from autoloop.values.scalar import Number, Scalar, Truth, limits_of, python_type_of
from autoloop.values.traced import Kind, origins_of
from autoloop.values.wide import Wide

_PLAIN = {
    "add": lax.add,
    "sub": lax.sub,
    "mul": lax.mul,
    "truediv": divide,
    "floordiv": KERNELS[np.floor_divide],
    "mod": KERNELS[np.remainder],
}


def python_operator(name: str) -> Any:
    return divmod if name == "divmod" else getattr(operator, f"__{name}__")


def unary(name: str, a: Scalar) -> Any:
    kind = type(python_operator(name)(python_type_of(a)(1)))
    if kind is int:
        index = integers.as_index(a)
        if name == "abs":
            if isinstance(negated := binary("sub", 0, index), Wide):
                return choose(index < 0, [index, negated])
            return integers.within(integers.maximum(index, negated), 0, limits_of(raws.index_dtype())[1])
        return index if name == "pos" else binary("sub", 0 if name == "neg" else -1, index)
    return a if name == "pos" else Scalar({"neg": lax.neg, "abs": lax.abs}[name](a.raw), Kind.PYTHON, a.origins)


def binary(name: str, a: Any, b: Any) -> Any:
    if not (isinstance(a, Scalar) or isinstance(b, Scalar)):
        return python_operator(name)(a, b)
    if name == "divmod":
        return binary("floordiv", a, b), binary("mod", a, b)
    types = python_type_of(a), python_type_of(b)
    kind = type(python_operator(name)(types[0](1), types[1](1)))
    whole = {*types} <= {bool, int}
    if not whole or name in ("truediv", "pow"):
        need_wide_numbers()
    if name in integer_ops.COMPARISONS:
        return _compare(name, a, b, whole, complex in types)
    if name in ("truediv", "floordiv", "mod"):
        raise_when(integers.negate(truth(b)), ZeroDivisionError, _zero_division_message(name, types))
    if name in ("lshift", "rshift"):
        raise_when(integers.less(integers.as_index(b), 0), ValueError, "negative shift count")
    if kind is bool:
        x, y = jnp.asarray(operands.number_as(a, bool)), operands.number_as(b, bool)
        return Scalar(python_operator(name)(x, y), Kind.PYTHON, origins_of(a, b))
    if name == "pow":
        return _integer_power(a, b) if whole else _float_power(a, b, np.dtype(kind))
    if kind is int:
        return integer_ops.apply(name, integers.as_index(a), integers.as_index(b), raws.index_dtype(), Kind.PYTHON)
    if whole and any(type(n) is int and abs(n) > sys.float_info.max for n in (a, b)):
        refuse("A run-time integer is in a division with one too large for a float.", "Divide in smaller steps.")
    x, y = operands.number_as(a, kind), operands.number_as(b, kind)
    return Scalar(_PLAIN[name](x, y), Kind.PYTHON, origins_of(a, b))


def _zero_division_message(name: str, types: tuple[type, type]) -> str:
    try:
        python_operator(name)(types[0](1), types[1](0))
    except ZeroDivisionError as error:
        return str(error)
    raise AssertionError(name)


def _compare(name: str, a: Any, b: Any, whole: bool, has_complex: bool) -> Truth:
    if whole:
        return integer_ops.compare(name, a, b, Kind.PYTHON)
    if type(a) is int or type(b) is int:
        return _compare_with_known(name, a, b, complex if has_complex else float)
    if {type(a), type(b)} == {float, Scalar} and int in map(python_type_of, (a, b)):
        return _compare_with_known_float(name, a, b)
    compare = integer_ops.COMPARISONS[name]
    x, y = (operands.number_as(n, complex if has_complex else float) for n in (a, b))
    value = compare(x, y)
    if not has_complex and any(map(_may_round, (a, b))):
        # Python compares an int with a float exactly. Where rounding made them equal, compare as integers.
        top = x == 2.0 ** (8 * raws.index_dtype().itemsize - 1)
        m, n = (integers.raw(k) if python_type_of(k) is int else raws.cast(x, raws.index_dtype()) for k in (a, b))
        past_the_top = compare(*(np.int32(python_type_of(k) is float) for k in (a, b)))
        value = jnp.where(x == y, jnp.where(top, past_the_top, compare(m, n)), value)
    return Scalar(value, Kind.PYTHON, origins_of(a, b))


def _compare_with_known(name: str, a: object, b: Any, kind: type) -> Scalar:
    """No float lies between an int and the float nearest to it, so only that one needs Python's exact answer."""
    whole, dtype = a if type(a) is int else b, raws.canonical(np.dtype(float))
    most = int(np.finfo(dtype).max)
    nearest = float(dtype.type(max(min(whole, most), -most)))
    x, y = (operands.number_as(nearest if n is whole else n, kind) for n in (a, b))
    value = integer_ops.COMPARISONS[name](x, y)
    if nearest != whole:
        value = jnp.where(x == y, python_operator(name)(*(n if n is whole else nearest for n in (a, b))), value)
    return Scalar(value, Kind.PYTHON, origins_of(a, b))


def _compare_with_known_float(name: str, a: Any, b: Any) -> Truth:
    """An int compares with a float as it does with the whole number next to it."""
    number = a if type(a) is float else b
    if not math.isfinite(number) or (name in ("eq", "ne") and not number.is_integer()):
        return python_operator(name)(*(n if n is number else 0 for n in (a, b)))
    whole = math.ceil(number) if (name in ("lt", "ge")) == (number is b) else math.floor(number)
    left, right = (whole if n is number else n for n in (a, b))
    return integer_ops.compare(name, left, right, Kind.PYTHON)


def _may_round(n: Any) -> bool:
    """Whether `n` is an int that a float may not hold."""
    if python_type_of(n) is not int:
        return False
    return max(-integers.lower(n), integers.upper(n)) > 2 ** np.finfo(raws.canonical(np.dtype(float))).nmant


def _integer_power(a: Any, b: Any) -> Number:
    a, b = integers.as_index(a), integers.as_index(b)
    if integers.lower(b) < 0:
        # The exponent's sign decides the type of the result.
        if integers.upper(b) <= 0:
            return _float_power(a, b, np.dtype(float))
        if only_inputs(origins_of(b)):
            need_constant(origins_of(b), "as an exponent whose sign decides between an int and a float")
        if integers.lower(b) > -(2**20):
            return _float_power(a, b, np.dtype(float))
        cause = "An int is raised to a negative power that depends on the data, which would make it a float."
        failures.refuse_when(integers.flag(integers.less(b, 0)), cause, "Make the base a float.")
    return _natural_power(a, b)


def _natural_power(a: Any, b: Any) -> Number:
    if isinstance(b, int) and b <= 8:
        result: Any = 1
        for _ in range(b):
            result = binary("mul", result, a)
        return result
    x, y = integers.raw(a), integers.raw(b)
    value, base = power(x, y), max(-integers.lower(a), integers.upper(a))
    least, most = limits_of(value.dtype)
    if integers.upper(b) < 64 and base ** max(integers.upper(b), 0) <= most:
        most = max(base ** max(integers.upper(b), 0), 1)
        least = -most
    else:
        estimate = jnp.power(raws.cast(x, np.dtype(np.float32)), raws.cast(y, np.dtype(np.float32)))
        integer_ops.refuse_overflow((abs(x) > 1) & ~(abs(estimate - value.astype(np.float32)) < float(most)))
    least = min(integers.lower(a), 1) if integers.lower(a) >= 0 else least
    return integers.bounded(value, least, most, origins_of(a, b))


def _float_power(a: Any, b: Any, dtype: np.dtype) -> Scalar:
    x, y = jnp.asarray(operands.number_as(a, dtype)), operands.number_as(b, dtype)
    value, origins = power(x, y), origins_of(a, b)
    known_exponent = not isinstance(b, Scalar) and dtype.kind == "f"
    if not (known_exponent and b >= 0):
        message = "0.0 cannot be raised to a negative power"
        failures.check((x == 0) & ((y.real < 0) | (y.imag != 0)) & jnp.isfinite(y), origins, ZeroDivisionError, message)
    may_be_fraction = python_type_of(b) is float and not (known_exponent and float(b).is_integer())
    if dtype.kind == "f" and may_be_fraction and (isinstance(a, Scalar) or a < 0):
        cause = "A negative number is raised to a fractional power, which makes a complex number in Python."
        failures.refuse_when((x < 0) & (y != jnp.floor(y)) & _finite(x, y), cause, "Use `complex(x)` as the base.")
    if not (known_exponent and 0 <= b <= 1):
        failures.check(jnp.isinf(value) & _finite(x, y), origins, OverflowError, "Numerical result out of range")
    return Scalar(value, Kind.PYTHON, origins)


def _finite(x: Raw, y: Raw) -> Raw:
    return jnp.isfinite(x) & jnp.isfinite(y)
