"""What one call of the program primitive computes from its program.

A derivative stays a description until something needs its equations. Reverse mode never does: it goes from the
description to the two passes of the original program.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress
from typing import Any

from jax.extend.core import ClosedJaxpr

from autoloop.transforms import derived
from autoloop.transforms.tracing import Mask, plain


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
    taped: bool = True
    """If not, there are no residuals, and its transpose is a `Vjp`."""
    has_tangents = False

    def expand(self, program: ClosedJaxpr) -> ClosedJaxpr:
        return derived.tangent(program, self.moving, self.taped)

    def results(self, program: ClosedJaxpr) -> list[Any]:
        return list(compress(program.out_avals, derived.perturbed(program, self.moving)))


@dataclass(frozen=True)
class Vjp:
    """Arguments and the cotangents of the given results to those of the moving arguments, without effects."""

    moving: Mask
    given: Mask
    has_tangents = False

    def expand(self, program: ClosedJaxpr) -> ClosedJaxpr:
        return derived.pullback(program, self.moving, self.given)

    def results(self, program: ClosedJaxpr) -> list[Any]:
        return [aval.update(weak_type=False) for aval in compress(program.in_avals, self.moving)]


@dataclass(frozen=True)
class Rows:
    """A batch of another form, whose rows are left to run together or one by one, as suits the device."""

    inner: Form
    mapped: Mask
    varying: Mask
    size: int

    @property
    def has_tangents(self) -> bool:
        return self.inner.has_tangents

    def expand(self, program: ClosedJaxpr) -> ClosedJaxpr:
        return derived.batched(self.inner.expand(program), self.mapped, self.size, derived.ANONYMOUS, self.varying)[0]

    def results(self, program: ClosedJaxpr) -> list[Any]:
        results = zip(self.inner.results(program), self.varying)
        return [plain(aval, self.size) if varies else aval for aval, varies in results]


Form = Plain | Jvp | Tangent | Vjp | Rows
