"""What one call of the program primitive computes from its program.

A derivative stays a description until something needs its equations. Reverse mode never does: it goes from the
description to the two passes of the original program.
"""

from dataclasses import dataclass
from itertools import compress
from typing import Any

from jax.extend.core import ClosedJaxpr

from autoloop.transforms import derived
from autoloop.transforms.derived import Mask


@dataclass(frozen=True)
class Plain:
    """The program itself. One that computes tangents too must let JAX separate them from its other results."""

    has_tangents: bool = False

    def expand(self, program: ClosedJaxpr) -> ClosedJaxpr:
        return program

    def results(self, program: ClosedJaxpr) -> list[Any]:
        return list(program.out_avals)


@dataclass(frozen=True)
class Jvp:
    """Arguments and tangents to results and tangents."""

    moving: Mask
    has_tangents = True

    def expand(self, program: ClosedJaxpr) -> ClosedJaxpr:
        return derived.jvp(program, self.moving)

    def results(self, program: ClosedJaxpr) -> list[Any]:
        return [*program.out_avals, *Tangent(self.moving).results(program)]


@dataclass(frozen=True)
class Tangent:
    """Arguments, residuals and tangents to tangents, without the program's effects."""

    moving: Mask
    has_tangents = False

    def expand(self, program: ClosedJaxpr) -> ClosedJaxpr:
        return derived.tangent(program, self.moving)

    def results(self, program: ClosedJaxpr) -> list[Any]:
        return list(compress(program.out_avals, derived.perturbed(program, self.moving)))


Form = Plain | Jvp | Tangent
