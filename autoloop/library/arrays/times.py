"""Arithmetic on `datetime64` and `timedelta64`, as counts of ticks among which the least is `NaT`."""

from __future__ import annotations

import functools
import operator
from fractions import Fraction
from typing import Any

import numpy as np

from autoloop.library.arrays import ufuncs
from autoloop.library.numbers.python_numbers import python_operator
from autoloop.library.table import call, lacking, xp
from autoloop.staging.containers import encoded
from autoloop.staging.containers.encoded import Encoded
from autoloop.staging.control.truth import truth
from autoloop.staging.templates.merging import choose
from autoloop.values.array import Array
from autoloop.values.scalar import dtype_of, is_number

NAT = np.int64(-(2**63))
_CALENDAR = ("Y", "M")
_DAYS, _MONTHS = np.dtype("M8[D]"), np.dtype("M8[M]")
_ERA_DAYS, _FROM_MARCH_OF_YEAR_0 = 146097, 719468


def _where(condition: Any, yes: Any, no: Any) -> Any:
    if all(map(is_number, (condition, yes, no))):
        return choose(truth(condition), [no, yes])
    return xp.where(condition, yes, no)


def _as(number: Any, cls: type) -> Any:
    return call(cls, number) if is_number(number) else call(number.astype, cls)


def _encoded(value: Any) -> Any:
    return Encoded.of(value) if encoded.is_real(value) else value


def _from_ticks(ticks: Any, dtype: np.dtype) -> Any:
    return encoded.made(dtype, 0 if is_number(ticks) else ticks.ndim, [ticks])


def ticks_in(time: Encoded, dtype: np.dtype) -> Any:
    """Rounded down, if the unit is coarser."""
    [ticks] = time.columns
    if np.datetime_data(time.dtype) == np.datetime_data(dtype) or "generic" in np.datetime_data(time.dtype):
        return ticks
    return _where(ticks == NAT, NAT, _converted(ticks, time.dtype, dtype))


def _converted(ticks: Any, source: np.dtype, target: np.dtype) -> Any:
    by_calendar = [np.datetime_data(each)[0] in _CALENDAR for each in (source, target)]
    if by_calendar[0] != by_calendar[1]:
        if source.kind == "m":
            lacking("astype", "between months and a fixed unit")
        if by_calendar[0]:
            return _converted(_first_day(_converted(ticks, source, _MONTHS)), _DAYS, target)
        return _converted(_month(_converted(ticks, source, _DAYS)), _MONTHS, target)
    ratio = _size_of(source) / _size_of(target)
    ticks = ticks if ratio.numerator == 1 else ticks * np.int64(ratio.numerator)
    return ticks if ratio.denominator == 1 else ticks // np.int64(ratio.denominator)


def _size_of(dtype: np.dtype) -> Fraction:
    """Of one tick, in months or in seconds."""
    unit, count = np.datetime_data(dtype)
    if unit in (fractions := ("ms", "us", "ns", "ps", "fs", "as")):
        return Fraction(count, 1000 ** (fractions.index(unit) + 1))
    return Fraction(count * {"Y": 12, "M": 1, "W": 604800, "D": 86400, "h": 3600, "m": 60, "s": 1}[unit])


def _first_day(month: Any) -> Any:
    """Years are counted from March, so that a leap day comes last."""
    year, within = divmod(month + (1970 * 12 - 2), 12)
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * within + 2) // 5 - _FROM_MARCH_OF_YEAR_0


def _month(day: Any) -> Any:
    era, day = divmod(day + _FROM_MARCH_OF_YEAR_0, _ERA_DAYS)
    year = (day - day // 1460 + day // 36524 - day // (_ERA_DAYS - 1)) // 365
    within = (5 * (day - (365 * year + year // 4 - year // 100)) + 2) // 153
    return (400 * era + year) * 12 + within - (1970 * 12 - 2)


def astype(value: Any, dtype: np.dtype) -> Any:
    """From a time or from numbers, to a time or to numbers. The result is new."""
    if not isinstance(value := _encoded(value), Encoded):
        ticks = _rounded(value) if dtype_of(value).kind == "f" else _as(value, np.int64)
        return _from_ticks(ticks, dtype)
    if dtype.kind not in "mM":
        return _as(value.columns[0], dtype.type)
    dtype = value.dtype if "generic" in np.datetime_data(dtype) and dtype.kind == value.dtype.kind else dtype
    return _from_ticks(
        _as(ticks_in(value, dtype) if dtype.kind == value.dtype.kind else value.columns[0], np.int64), dtype
    )


def _rounded(number: Any) -> Any:
    return _where(xp.isfinite(number), _as(number, np.int64), NAT)


def operate(name: str, *values: Any) -> Any:
    """`NotImplemented` if there is no rule for it."""
    values = tuple(map(_encoded, values))
    are_times = list(map(encoded.is_time, values))
    if (
        name not in ufuncs.OPERATORS
        or name == "divmod"
        or not all(encoded.is_time(each) or is_number(each) or isinstance(each, Array) for each in values)
    ):
        return NotImplemented
    own = [each.dtype if is_time else dtype_of(each) for each, is_time in zip(values, are_times)]
    *loop, dtype = ufuncs.OPERATORS[name].resolve_dtypes((*own, None))
    numbers = [
        ticks_in(each, wanted) if is_time else _as(each, np.int64 if wanted.kind in "mM" else wanted.type)
        for each, wanted, is_time in zip(values, loop, are_times)
    ]
    is_nat = functools.reduce(operator.or_, (each == NAT for each, wanted in zip(numbers, loop) if wanted.kind in "mM"))
    with np.errstate(all="ignore"):
        result = _computed(name, numbers, "".join(each.kind for each in (*loop, dtype)), is_nat)
    return _from_ticks(result, dtype) if dtype.kind in "mM" else result


def _computed(name: str, numbers: list[Any], kinds: str, is_nat: Any) -> Any:
    if kinds in ("mim", "mfm") and name != "mul":
        ticks, divisor = numbers
        if kinds == "mfm":
            return _where(is_nat, NAT, _rounded(ticks / divisor))
        return _where(is_nat | (divisor == 0), NAT, (ticks - xp.fmod(ticks, divisor)) // divisor)
    result = python_operator(name)(*numbers)
    if kinds[-1] == "b":
        return result | is_nat if name == "ne" else result & ~is_nat
    if kinds[-1] in "if":
        return _where(is_nat, np.int64(0) if kinds[-1] == "i" else np.float64("nan"), result)
    return _where(
        is_nat | (numbers[-1] == 0) if name == "mod" else is_nat, NAT, _rounded(result) if "f" in kinds else result
    )


def is_nat(time: Any) -> Any:
    return time.columns[0] == NAT


def instant(time: Any) -> Any:
    """A number that equal times share, whatever their units."""
    time = _encoded(time)
    [ticks], dtype = time.columns, time.dtype
    if "generic" in np.datetime_data(dtype):
        return ticks
    if np.datetime_data(dtype)[0] in _CALENDAR and dtype.kind == "M":
        ticks, dtype = ticks_in(time, _DAYS), _DAYS
    return ticks * np.uint64(int(_size_of(dtype) * 10**18) % 2**64).astype(np.int64)


def constructor(cls: type, value: Any, unit: Any = "generic") -> Any:
    if not (encoded.is_time(value) or (is_number(value) and dtype_of(value).kind in "iu")):
        return cls(value.constant(f"by `np.{cls.__name__}`"), unit)
    return astype(value, np.asarray(cls(np.zeros((), value.dtype)[()] if encoded.is_time(value) else 0, unit)).dtype)
