"""`time.perf_counter` and the other clocks, which native code reads where the source does."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from autoloop.backends.library_calls import native_call
from autoloop.library import any_function
from autoloop.library.python.reporting import later
from autoloop.library.table import enter, implements, name_of
from autoloop.staging.state import surroundings
from autoloop.tracing import failures
from autoloop.tracing.context import current
from autoloop.tracing.origins import DATA
from autoloop.tracing.signals import refuse
from autoloop.values.checks import raise_when
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind

_CLOCKS = ("monotonic", "perf_counter", "process_time", "thread_time", "time")


def _read(clock: Callable[[], float], dtype: type) -> Scalar:
    if not any_function.is_possible():
        cause = f"`{name_of(clock)}` reads a clock, which only a direct call on NumPy and Python values can do."
        refuse(cause, "Read it outside the function, and pass in what it gives.")
    # Each reading takes a count from the one before, so no pass can merge two, or move one out of its loop.
    readings = failures.register("readings", (), np.dtype(np.int64))
    types = [jax.core.ShapedArray((), each) for each in (dtype, np.int64)]
    now, count = native_call(functools.partial(_counted, clock), types, readings.value)
    readings.assign(count, DATA)
    current().uses.native_calls = True
    surroundings.outside().forbid_repeating()
    return Scalar(now, Kind.PYTHON, DATA)


def _counted(clock: Callable[[], float], count: np.ndarray) -> list[Any]:
    return [clock(), count + 1]


for _suffix, _dtype in ("", np.float64), ("_ns", np.int64):
    _functions = (getattr(time, name + _suffix) for name in _CLOCKS)
    enter({clock: functools.partial(_read, clock, _dtype) for clock in _functions}, always=True)


@implements(time.sleep, always=True)
def _sleep(seconds: Any) -> None:
    raise_when(seconds < 0, ValueError, "sleep length must be non-negative")
    later(time.sleep, seconds)
