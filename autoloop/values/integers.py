"""Arithmetic on positions and lengths, which keeps their forms and folds what their bounds decide.

Nothing here checks for overflow: the operands are sizes of arrays, or were checked before.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
from jax import lax

from autoloop.tracing import failures
from autoloop.tracing.origins import Origins
from autoloop.values import raw as raws
from autoloop.values.forms import Form, Symbol, assume_not_positive
from autoloop.values.mixed import Mixed, promoted
from autoloop.values.raw import Raw
from autoloop.values.scalar import Integer, Scalar, limits_of
from autoloop.values.traced import Kind, Traced, origins_of

Int = int | Scalar
Bool = bool | Scalar
_MOST_TERMS = 6


def form(value: Integer) -> Form:
    return value.form if isinstance(value, Scalar) else Form(int(value))


def wrapped_form(value: Integer) -> Form:
    """The form that `value` has modulo its width."""
    return value.wrapped if isinstance(value, Scalar) and value.wrapped is not None else form(value)


def lower(value: Integer) -> int:
    return form(value).lower()


def upper(value: Integer) -> int:
    return form(value).upper()


def raw(value: Int) -> Raw:
    dtype = raws.index_dtype()
    if isinstance(value, Scalar):
        return raws.cast(value.raw, dtype)
    least, most = limits_of(dtype)
    return dtype.type(min(max(value, least), most))


def same(a: Int, b: Int) -> bool:
    return a is b or form(a) == form(b)


def at_most(a: Int, b: Int) -> bool:
    """Whether `a <= b` is proven."""
    return form(a).minus(form(b)).upper() <= 0


def bounded(value: Raw, lo: int, hi: int, origins: Origins, kind: Kind = Kind.PYTHON) -> Scalar:
    return Scalar(value, kind, origins, Symbol(lo, hi).form)


def as_index(value: Any) -> Int:
    """`operator.index(value)`, traced or not."""
    if not isinstance(value, Traced):
        return operator.index(value)
    if not isinstance(value, Scalar):
        return value.as_index()
    if isinstance(value, Mixed) and not (value.is_one_sort and value.letter in "iu"):
        return as_index(promoted(value.rules.by_type(as_index, value)))
    if value.letter not in "iu" and (value.letter, value.kind) != ("b", Kind.PYTHON):
        raise TypeError(f"'{value.python_type.__name__}' object cannot be interpreted as an integer")
    if value.kind is Kind.PYTHON and value.letter == "i":
        return value
    fits = value.form.upper() <= limits_of(raws.index_dtype())[1]
    if not fits and value.letter == "u":
        cause = "An unsigned integer is too large to be an index or a size, as it is after a subtraction wraps around."
        failures.refuse_when(lax.lt(raw(value), raw(0)), cause, "Convert it with `int` before subtracting.")
    index = Scalar(raw(value), Kind.PYTHON, value.origins, value.form if fits else None)
    index.wrapped = value.wrapped if value.dtype == index.dtype else None
    return index


def compact(result: Form) -> Form:
    """`result`, or a new symbol in place of a form too long to reason about."""
    return result if len(result.terms) <= _MOST_TERMS else Symbol(result.lower(), result.upper()).form


def _make(result: Form, compute: Callable[..., Raw], *operands: Int) -> Int:
    if not result.terms:
        return result.const
    for operand in operands:
        if form(operand) == result:
            return operand
    return Scalar(compute(*map(raw, operands)), Kind.PYTHON, origins_of(*operands), compact(result))


def add(a: Int, b: Int) -> Int:
    return _make(form(a).plus(form(b)), lax.add, a, b)


def sub(a: Int, b: Int) -> Int:
    return _make(form(a).minus(form(b)), lax.sub, a, b)


def mul(a: Int, b: Int) -> Int:
    return _make(product_form(form(a), form(b)), lax.mul, a, b)


def total(values: Iterable[Int]) -> Int:
    return functools.reduce(add, [0, *values])


def product(values: Iterable[Int]) -> Int:
    return functools.reduce(mul, [1, *values])


def product_form(a: Form, b: Form) -> Form:
    if not (a.terms and b.terms):
        return a.times(b.const) if a.terms else b.times(a.const)
    corners = [x * y for x in (a.lower(), a.upper()) for y in (b.lower(), b.upper())]
    return Symbol(max(min(corners), 0) if a == b else min(corners), max(corners), key=("mul", frozenset({a, b}))).form


def quotient(a: Int, b: Int) -> Int:
    """`a // b` for `a >= 0` and `b > 0`."""
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    if same(b, 1):
        return a
    key = ("floordiv", form(a), form(b))
    symbol = Symbol(max(lower(a), 0) // max(upper(b), 1), upper(a) // max(lower(b), 1), key=key)
    return _make(symbol.form, lax.div, a, b)


def minimum(a: Int, b: Int) -> Int:
    if at_most(a, b) or at_most(b, a):
        return a if at_most(a, b) else b
    forms = (form(a), form(b))
    symbol = Symbol(min(lower(a), lower(b)), min(upper(a), upper(b)), uppers=forms, key=("min", frozenset(forms)))
    symbol.lowers = _shared_bounds(forms, max, Form.upper)
    return _make(symbol.form, lax.min, a, b)


def maximum(a: Int, b: Int) -> Int:
    if at_most(a, b) or at_most(b, a):
        return b if at_most(a, b) else a
    forms = (form(a), form(b))
    symbol = Symbol(max(lower(a), lower(b)), max(upper(a), upper(b)), lowers=forms, key=("max", frozenset(forms)))
    symbol.uppers = _shared_bounds(forms, min, Form.lower)
    return _make(symbol.form, lax.max, a, b)


def _shared_bounds(forms: tuple[Form, Form], worst: Any, extreme: Callable[[Form], int]) -> tuple[Form, ...]:
    # min(a, b) >= a - max(a - b): the far side of a minimum or maximum still follows its operands.
    return tuple(a.shifted(-worst(extreme(a.minus(b)), 0)) for a, b in (forms, forms[::-1]) if a.terms)


def clip(value: Int, lo: Int, hi: Int) -> Int:
    return minimum(maximum(value, lo), hi)


def within(value: Int, lo: int, hi: int) -> Int:
    """`value`, which the caller knows to lie between `lo` and `hi`."""
    if isinstance(value, int) or (lo <= lower(value) and upper(value) <= hi):
        return value
    forms = (value.form,)
    symbol = Symbol(max(lo, lower(value)), min(hi, upper(value)), forms, forms, ("within", value.form))
    return Scalar(value.raw, Kind.PYTHON, value.origins, symbol.form)


def less(a: Int, b: Int) -> Bool:
    return at_least_zero(form(b).minus(form(a)).shifted(-1), lambda: lax.lt(raw(a), raw(b)), origins_of(a, b))


def at_least_zero(slack: Form, compute: Callable[[], Raw], origins: Origins, kind: Kind = Kind.PYTHON) -> Bool:
    """The truth of `slack >= 0`, computed only if the bounds leave it open."""
    if slack.lower() >= 0 or slack.upper() < 0:
        return slack.lower() >= 0
    result = Scalar(compute(), kind, origins)
    result.implies = ((slack.shifted(1),), (slack.times(-1),))
    return result


def equal(a: Int, b: Int) -> Bool:
    gap = form(a).minus(form(b))
    if not gap.terms or gap.lower() > 0 or gap.upper() < 0:
        return gap == Form(0)
    return Scalar(lax.eq(raw(a), raw(b)), Kind.PYTHON, origins_of(a, b))


def differ(a: Int, b: Int) -> Bool:
    return negate(equal(a, b))


def select(condition: Bool, yes: Int, no: Int, key: Hashable = None) -> Int:
    if not isinstance(condition, Scalar) or same(yes, no):
        return yes if condition is True else no
    symbol = Symbol(min(lower(yes), lower(no)), max(upper(yes), upper(no)), key=key)
    value = lax.select_n(condition.raw, raw(no), raw(yes))
    return Scalar(value, Kind.PYTHON, origins_of(condition, yes, no), symbol.form)


def negate(condition: Bool) -> Bool:
    if not isinstance(condition, Scalar):
        return not condition
    result = Scalar(lax.bitwise_not(condition.raw), Kind.PYTHON, condition.origins)
    result.implies = (condition.implies[1], condition.implies[0])
    return result


def both(a: Bool, b: Bool) -> Bool:
    if not (isinstance(a, Scalar) and isinstance(b, Scalar)):
        return b if a is True else a if b is True else False
    return Scalar(lax.bitwise_and(a.raw, b.raw), Kind.PYTHON, a.origins | b.origins)


def every(conditions: Iterable[Bool]) -> Bool:
    return functools.reduce(both, [True, *conditions])


def either(a: Bool, b: Bool) -> Bool:
    if not (isinstance(a, Scalar) and isinstance(b, Scalar)):
        return b if a is False else a if b is False else True
    return Scalar(lax.bitwise_or(a.raw, b.raw), Kind.PYTHON, a.origins | b.origins)


def flag(condition: Bool) -> Raw:
    return condition.raw if isinstance(condition, Scalar) else np.bool_(condition)


def assume(condition: Bool, value: bool) -> None:
    if isinstance(condition, Scalar):
        for fact in condition.implies[value]:
            assume_not_positive(fact)
