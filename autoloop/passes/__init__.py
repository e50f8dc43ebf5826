"""Optimisation passes, jaxpr to jaxpr."""

from collections.abc import Sequence

from jax.extend.core import ClosedJaxpr
from jax.interpreters import partial_eval

from autoloop.passes.switches import disabled, skipped

__all__ = ["disabled", "optimise", "prune", "simplify", "skipped"]


def prune(closed: ClosedJaxpr, used_outputs: Sequence[bool], *, effects: bool = True) -> tuple[ClosedJaxpr, list[bool]]:
    """Keep the used outputs and what they need. Also returns which inputs that is."""
    jaxpr, used_consts, used_inputs = partial_eval.dce_jaxpr_consts(closed.jaxpr, list(used_outputs))
    return ClosedJaxpr(jaxpr, [const for const, used in zip(closed.consts, used_consts) if used]), list(used_inputs)


def simplify(closed: ClosedJaxpr) -> ClosedJaxpr:
    """The same function, still differentiable and batchable."""
    return closed


def optimise(closed: ClosedJaxpr, *, platform: str | None = None, notes: list | None = None) -> ClosedJaxpr:
    """The same function, for final lowering."""
    return closed
