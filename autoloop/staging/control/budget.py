"""Refusing an unrolled loop as soon as it is plain that its trace would be too large."""

from __future__ import annotations

import itertools

from autoloop.tracing import limits
from autoloop.tracing.context import PerTrace, Reason, current
from autoloop.tracing.signals import Refusal

call_depth = PerTrace(int)

calls_made = PerTrace(int)

_SAMPLE = 8


class Budget:
    """For one loop that is unrolled for this `reason`."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason
        self.sizes: list[int] = []

    def refuse(self, most: str) -> Refusal:
        cause, fix, place = self.reason
        return Refusal(f"{cause} That needs the loop unrolled, to more than the limit of {most}.", fix, place)

    def step(self, length: int | None = None) -> None:
        """Before each step, with the number of them if that is known."""
        trace = current()
        trace.unrolled_steps += 1
        self.sizes.append(trace.size)
        if max(len(self.sizes), length or 0) > limits.UNROLLED_STEPS:
            raise self.refuse(f"{limits.UNROLLED_STEPS} steps")
        if trace.unrolled_steps > limits.UNROLLED_STEPS_IN_ALL:
            raise self.refuse(f"{limits.UNROLLED_STEPS_IN_ALL} steps in all")
        if trace.size + self._still_to_come(length) > limits.TRACED_VALUES:
            raise self.refuse(f"{limits.TRACED_VALUES:,} traced values")

    def _still_to_come(self, length: int | None) -> float:
        """If steps go on as the cheapest of the latest did, and grow as the slowest-growing did."""
        if length is None or len(self.sizes) <= _SAMPLE:
            return 0
        costs = [after - before for before, after in itertools.pairwise(self.sizes[-_SAMPLE:])]
        growth = max(min(after - before for before, after in itertools.pairwise(costs)), 0)
        left = length - len(self.sizes)
        return left * (min(costs) + growth * left / 2)
