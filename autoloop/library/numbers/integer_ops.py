"""Arithmetic on scalar integers, Python's and NumPy's, with the bounds of each result."""

from __future__ import annotations

import operator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.library.numbers import wide_ops
from autoloop.tracing import failures
from autoloop.tracing.signals import need_wide_numbers
from autoloop.values import integers, operands
from autoloop.values import raw as raws
from autoloop.values.forms import Form, Symbol
from autoloop.values.raw import Raw
from autoloop.values.scalar import Integer, Scalar, Truth, limits_of
from autoloop.values.traced import Kind, origins_of
from autoloop.values.wide import Wide

_LAX = {
    "add": lax.add,
    "sub": lax.sub,
    "mul": lax.mul,
    "and": lax.bitwise_and,
    "or": lax.bitwise_or,
    "xor": lax.bitwise_xor,
}
OPERATIONS = {*_LAX, "floordiv", "mod", "lshift", "rshift"}
COMPARISONS = {"lt": lax.lt, "le": lax.le, "gt": lax.gt, "ge": lax.ge, "eq": lax.eq, "ne": lax.ne}


def apply(name: str, a: Integer, b: Integer, dtype: np.dtype, kind: Kind) -> Integer:
    """NumPy's integers wrap around. Python's grow, on the lines where a run has shown that they must."""
    if kind is Kind.PYTHON and (wide_ops.is_wide(a) or wide_ops.is_wide(b)):
        return wide_ops.apply(name, a, b, _form)
    if kind is Kind.PYTHON and any(type(n) is int and abs(n) >= 2**31 for n in (a, b)):
        need_wide_numbers()
    x, y = operands.number_as(a, dtype), operands.number_as(b, dtype)
    form = _form(name, integers.form(a), integers.form(b))
    least, most = limits_of(dtype)
    fits = form is not None and least <= form.lower() and form.upper() <= most
    if form is not None and fits and not form.terms:
        return constant(form.const, dtype, kind)
    may_overflow = not fits and kind is Kind.PYTHON and name in _OVERFLOWED
    if may_overflow and name in ("mul", "lshift"):
        need_wide_numbers()
    if may_overflow and wide_ops.has_overflowed_here():
        return wide_ops.apply(name, a, b, _form)
    value = _compute(name, x, y, integers.lower(a), integers.lower(b))
    result = Scalar(value, kind, origins_of(a, b), integers.compact(form) if form is not None and fits else None)
    if may_overflow:
        if not wide_ops.on_overflow(overflowed := _overflowed(name, x, y, value)):
            refuse_overflow(overflowed)
        if form is not None and name in ("add", "sub"):
            return Scalar(value, kind, result.origins, integers.compact(form))
        lo, hi = (least, most) if form is None else (max(form.lower(), least), min(form.upper(), most))
        return integers.bounded(value, lo, hi, result.origins)
    if not fits and name in ("add", "sub") and dtype == raws.index_dtype():
        left, right = (integers.wrapped_form(n) for n in (a, b))
        result.wrapped = integers.compact(left.plus(right, 1 if name == "add" else -1))
    return result


def constant(value: Any, dtype: np.dtype, kind: Kind) -> Any:
    return value if kind is Kind.PYTHON else dtype.type(value)


def refuse_overflow(failed: Raw) -> None:
    bits = 8 * raws.index_dtype().itemsize
    fix = "Reduce it with `%` as you go, use a float, or use a NumPy integer, which wraps around."
    cause = f"A Python integer outgrows {bits} bits here."
    failures.refuse_when(failed, cause, fix if bits == 64 else "Set `jax_enable_x64`.")


def _overflowed(name: str, x: Raw, y: Raw, wrapped: Raw) -> Raw:
    """Beside a constant, it is a matter of the other operand's range."""
    if raws.is_known(x) and name in ("add", "mul"):
        x, y = y, x
    if not raws.is_known(y) or name not in ("add", "sub", "mul") or (name == "mul" and y < 1):
        return _OVERFLOWED[name](x, y, wrapped)
    (least, most), number, typed = limits_of(x.dtype), -int(y) if name == "sub" else int(y), x.dtype.type
    if name == "mul":
        return lax.bitwise_or(lax.lt(x, typed(-(-least // number))), lax.gt(x, typed(most // number)))
    return lax.gt(x, typed(most - number)) if number > 0 else lax.lt(x, typed(least - number))


def _product_overflowed(x: Raw, y: Raw, wrapped: Raw) -> Raw:
    # A wrapped product is off by a multiple of 2**bits, far more than the rounding of a float one.
    x, y, product = (lax.convert_element_type(each, np.float32) for each in (x, y, wrapped))
    return lax.gt(lax.abs(lax.sub(lax.mul(x, y), product)), np.float32(2.0 ** (8 * wrapped.dtype.itemsize - 1)))


def _negative(value: Raw) -> Raw:
    return lax.lt(value, value.dtype.type(0))


_OVERFLOWED = {
    "add": lambda x, y, r: _negative(lax.bitwise_and(lax.bitwise_xor(x, r), lax.bitwise_xor(y, r))),
    "sub": lambda x, y, r: _negative(lax.bitwise_and(lax.bitwise_xor(x, y), lax.bitwise_xor(x, r))),
    "mul": _product_overflowed,
    "lshift": lambda x, y, r: lax.ne(lax.shift_right_arithmetic(r, y), x),
    "floordiv": lambda x, y, r: lax.eq(x, x.dtype.type(limits_of(x.dtype)[0])) & lax.eq(y, y.dtype.type(-1)),
}


def _compute(name: str, x: Raw, y: Raw, x_least: int, y_least: int) -> Raw:
    if name in _LAX:
        return _LAX[name](x, y)
    if name in ("lshift", "rshift"):
        return lax.shift_left(x, y) if name == "lshift" else shift_right(x, y)
    if raws.is_known(y) and y > 0 and not y & (y - 1):
        bits = y.dtype.type(int(y).bit_length() - 1)
        return lax.bitwise_and(x, y - y.dtype.type(1)) if name == "mod" else shift_right(x, bits)
    if x_least >= 0 and y_least > 0:
        return lax.div(x, y) if name == "floordiv" else lax.rem(x, y)
    return floor_divide(x, y, y_least > 0) if name == "floordiv" else jnp.remainder(x, y)


def shift_right(x: Raw, y: Raw) -> Raw:
    return lax.shift_right_logical(x, y) if x.dtype.kind == "u" else lax.shift_right_arithmetic(x, y)


def floor_divide(x: Raw, y: Raw, never_zero: bool = False) -> Raw:
    quotient = jnp.floor_divide(x, y)
    return quotient if never_zero else jnp.where(y == 0, x.dtype.type(0), quotient)


def _form(name: str, a: Form, b: Form) -> Form | None:
    """The result over the unbounded integers, if anything is known of it."""
    if name in ("add", "sub"):
        return a.plus(b, 1 if name == "add" else -1)
    if name == "mul":
        return integers.product_form(a, b)
    (a_lo, a_hi), (b_lo, b_hi) = (a.lower(), a.upper()), (b.lower(), b.upper())
    key = (name, a, b)
    if name == "mod" and b_lo > 0:
        return a if a_lo >= 0 and a.minus(b).upper() < 0 else Symbol(0, b_hi - 1, uppers=(b.shifted(-1),), key=key).form
    if (name == "floordiv" and b_lo > 0) or (name in ("lshift", "rshift") and b_lo >= 0 and b_hi < 128):
        corners = [getattr(operator, name)(x, y) for x in (a_lo, a_hi) for y in (b_lo, b_hi)]
        return Symbol(min(corners), max(corners), uppers=(a,) if a_lo >= 0 and name != "lshift" else (), key=key).form
    if name == "floordiv" or (name == "rshift" and b_lo >= 0):
        most = max(-a_lo, a_hi)
        return Symbol(0 if min(a_lo, b_lo) >= 0 else -most, most, key=key).form
    if name == "and" and max(a_lo, b_lo) >= 0:
        return Symbol(0, min(hi for lo, hi in ((a_lo, a_hi), (b_lo, b_hi)) if lo >= 0), key=key).form
    if name in ("or", "xor") and min(a_lo, b_lo) >= 0:
        return Symbol(0, 2 ** max(a_hi, b_hi).bit_length() - 1, key=key).form
    return None


def compare(name: str, a: Integer, b: Integer, kind: Kind) -> Truth:
    gap = integers.form(a).minus(integers.form(b))
    decided = gap.lower() > 0 or gap.upper() < 0 or not gap.terms

    def compute() -> Raw:
        return _compare_exactly(name, a, b)

    result: Any
    if name not in ("eq", "ne"):
        slack = gap.times(1 if name[0] == "g" else -1).shifted(-1 if name[1] == "t" else 0)
        result = integers.at_least_zero(slack, compute, origins_of(a, b), kind)
    elif decided:
        result = (gap == Form(0)) == (name == "eq")
    else:
        result = Scalar(compute(), kind, origins_of(a, b))
        # Unequal to the end of its range, an integer is strictly inside.
        unequal = (gap.times(-1).shifted(1),) if gap.lower() == 0 else (gap.shifted(1),) if gap.upper() == 0 else ()
        result.implies = (unequal, (gap, gap.times(-1)))[:: 1 if name == "eq" else -1]
    return result if isinstance(result, Scalar) else constant(result, np.dtype(bool), kind)


def _compare_exactly(name: str, a: Integer, b: Integer) -> Raw:
    """Of any two integers: a constant may lie outside every dtype, and a uint64 outside the index type."""
    if isinstance(a, Wide) or isinstance(b, Wide):
        return wide_ops.compare(name, a, b)
    test, index = COMPARISONS[name], raws.index_dtype()
    unsigned = np.dtype(f"u{index.itemsize}")
    dtype = unsigned if any(isinstance(n, Scalar) and n.dtype == unsigned for n in (a, b)) else index
    least, most = limits_of(dtype)
    if any(not isinstance(n, Scalar) and not least <= int(n) <= most for n in (a, b)):
        return test(*(np.int32(0 if isinstance(n, Scalar) else 1 if int(n) > 0 else -1) for n in (a, b)))
    result = test(*(raws.cast(n.raw, dtype) if isinstance(n, Scalar) else dtype.type(int(n)) for n in (a, b)))
    for n, if_negative in (a, getattr(operator, name)(0, 1)), (b, getattr(operator, name)(1, 0)):
        if dtype == unsigned and isinstance(n, Scalar) and n.letter == "i":
            result = lax.select_n(_negative(n.raw), result, np.bool_(if_negative))
    return result
