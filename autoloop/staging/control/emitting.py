"""A traced step as a `lax.scan` or a `lax.while_loop`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from autoloop.tracing.failures import Failure
from autoloop.values import integers
from autoloop.values.integers import Bool, Int
from autoloop.values.raw import Raw

# Past these lengths a counted loop ends at an error. Shorter ones run on, which keeps them scans.
_LONG_WITH_RAISE, _LONG = 10**5, 10**8


@dataclass(eq=False)
class TracedLoop:
    """`step` takes the count and the leaves, and gives whether to go on and the new leaves.

    The first leaf is the failure code. A leaf in `strides` moves by that much at every step, so it is computed from
    the count. `raised` are the failures that a step can record.
    """

    step: ClosedJaxpr
    initial: Sequence[Raw]
    strides: dict[int, int]
    trips: Int | None
    go: Bool
    stops: bool
    raised: Sequence[Failure]

    @property
    def scan_length(self) -> int | None:
        by_user = any(failure.raised_by_user for failure in self.raised)
        longest = _LONG_WITH_RAISE if by_user else _LONG if self.raised else math.inf
        return self.trips if isinstance(self.trips, int) and not self.stops and self.trips <= longest else None

    def emit(self, unroll: int) -> list[Any]:
        """The leaves after the last step."""
        state: Any = (integers.raw(0), integers.flag(self.go), *self.initial)
        if (length := self.scan_length) is None:
            state = lax.while_loop(self._is_running, self._advance, state)
        else:
            state, _ = lax.scan(lambda state, _: (self._advance(state), None), state, length=length, unroll=unroll)
        return list(state[2:])

    def _advance(self, state: tuple[Any, ...]) -> tuple[Any, ...]:
        count, go, *leaves = state
        for position, stride in self.strides.items():
            leaves[position] = lax.add(self.initial[position], lax.mul(count, integers.raw(stride)))
        going, *leaves = jaxpr_as_fun(self.step)(count, *leaves)
        return (lax.add(count, integers.raw(1)), going if self.stops else go, *leaves)

    def _is_running(self, state: tuple[Any, ...]) -> Raw:
        count, go, code = state[:3]
        tests = [] if self.trips is None else [lax.lt(count, integers.raw(self.trips))]
        if self.stops:
            tests.append(go)
        # Also if nothing can have failed so far: the rest of an enclosing loop's step may.
        tests.append(lax.eq(code, np.int32(0)))
        return functools.reduce(lax.bitwise_and, tests)
