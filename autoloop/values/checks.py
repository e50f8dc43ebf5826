"""Raise an exception now if it is certain, and at run time if it depends on traced values."""

from __future__ import annotations

from typing import Any

import numpy as np

from autoloop.tracing import failures
from autoloop.tracing.context import current
from autoloop.values import integers
from autoloop.values.integers import Bool, Int
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Traced


def raise_when(failed: Bool, kind: type[Exception], message: str, *values: Any) -> None:
    """`message` has a `{}` for each of `values`."""
    if not isinstance(failed, Scalar):
        if failed and not any(isinstance(value, Scalar) for value in values):
            raise kind(message.format(*values))
        if not failed:
            return
    traced = [value for value in values if isinstance(value, Scalar)]
    origins = failed.origins if isinstance(failed, Scalar) else traced[0].origins
    message = message.format(*("{}" if isinstance(value, Scalar) else value for value in values))
    failures.check(integers.flag(failed), origins, kind, message, *(value.raw for value in traced))
    if isinstance(failed, Scalar):
        integers.assume(failed, False)


def raise_if_any(failed: Any, kind: type[Exception], message: str) -> None:
    """`failed` is an array of bools, or one."""
    raise_when(any_of(failed), kind, message)


def any_of(conditions: Any) -> Bool:
    return Traced.rules.call(bool, Traced.rules.call(np.any, conditions))


def _is_likely_positive(index: Int) -> bool:
    """A wrong guess costs one more compile, so it is made only where it pays, and not for `x[-k]` or `xs[-1]`."""
    return len(current().blocks) > 1 and isinstance(index, Scalar) and integers.upper(index) > 0


def position(index: Int, length: Int, message: str, *values: Any) -> Int:
    """`index` as a position from the start, wrapped once as Python does. Out of range, it raises `IndexError`."""
    too_high = integers.negate(integers.less(index, length))
    too_low = integers.less(index, integers.sub(0, length))
    if isinstance(too_low, Scalar) and failures.is_hopeful() and _is_likely_positive(index):
        too_low = integers.less(index, 0)
    raise_when(integers.either(too_high, too_low), IndexError, message, *values)
    for failed in (too_high, too_low):
        integers.assume(failed, False)
    negative = integers.less(index, 0)
    if negative is not False:
        key = ("wrap", integers.form(index), integers.form(length))
        index = integers.select(negative, integers.add(index, length), index, key)
    return integers.within(index, 0, max(integers.upper(length) - 1, 0))
