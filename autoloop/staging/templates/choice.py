"""A value that is one of several things which have no common type."""

from __future__ import annotations

from typing import Any

import numpy as np

from autoloop.staging.state.objects import UNBOUND
from autoloop.tracing.origins import Origins
from autoloop.tracing.signals import need_constant
from autoloop.values import integers, operands
from autoloop.values.array import Array
from autoloop.values.integers import Int
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, Subscriptable, origins_of
from autoloop.values.windows import Padded


class Choice(Subscriptable):
    """`alternatives[selector]`. An operation on it runs on each alternative, in a branch of its own."""

    def __init__(self, selector: Scalar, alternatives: tuple[Any, ...]) -> None:
        self.selector, self.alternatives = selector, alternatives

    @property
    def origins(self) -> Origins:
        return self.selector.origins | origins_of(*self.alternatives)

    @property
    def may_be_unbound(self) -> bool:
        return any(alternative is UNBOUND for alternative in self.alternatives)

    def parts(self) -> tuple[Any, ...]:
        return self.alternatives

    def constant(self, use: str, fix: str = "") -> Any:
        need_constant(self.selector.origins, use, fix)

    def as_index(self) -> Int:
        return self.rules.for_each(self, integers.as_index)

    def load_as_array(self, dtype: Any) -> Padded:
        loaded = self.rules.for_each(
            self, lambda each: Array.of(operands.load(each, dtype), Kind.NUMPY, origins_of(each))
        )
        if isinstance(loaded, Choice) and len({each.bounds for each in loaded.alternatives}) == 1:
            common = np.result_type(*(each.dtype for each in loaded.alternatives))
            return loaded.load_as_array(common)
        if isinstance(loaded, Choice):
            loaded.constant("to choose between arrays of different shapes", "Give the array one shape on every path.")
        return loaded.load()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.rules.call(self, *args, **kwargs)
