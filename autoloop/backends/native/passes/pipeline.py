"""The order of the passes for native code."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from jax.extend.core import ClosedJaxpr, JaxprEqn

from autoloop.backends.native.kernel import GivenLengths
from autoloop.backends.native.passes import substitution
from autoloop.backends.native.passes.early_checks import check_early
from autoloop.backends.native.passes.exits import leave_at_failure, split_exits
from autoloop.backends.native.passes.matrix_products import form_matrix_products
from autoloop.backends.native.passes.proofs import prove_indices
from autoloop.backends.native.passes.sharing import mark_loops
from autoloop.backends.native.passes.siblings import join_reductions
from autoloop.ir import CROPPING, Block, Value, walk
from autoloop.ir.builder import Builder
from autoloop.ir.cropping import is_open
from autoloop.ir.reader import Reader, called
from autoloop.passes import Note, pipeline
from autoloop.passes.counted import count_loops
from autoloop.passes.division import expose_divisors
from autoloop.passes.selects import select_scalars

PASSES: dict[str, Callable[..., Any]] = {
    **pipeline.PASSES,
    "selects": select_scalars,
    "early_checks": check_early,
    "vectorise": form_matrix_products,
    "siblings": join_reductions,
    "proofs": prove_indices,
    "sharing": mark_loops,
}


def read(closed: ClosedJaxpr) -> Block:
    return _Reader(final=True).block(closed, [])


class _Reader(Reader):
    """Sees through what only matters to derivatives, and to other platforms."""

    def equation(self, eqn: JaxprEqn, inputs: list[Value], out: Builder) -> Sequence[Value]:
        name, params = eqn.primitive.name, eqn.params
        if name in ("checkpoint", "remat2"):
            return self.inline(called(eqn), inputs, out)
        if name == "custom_linear_solve":
            matvec, vecmat, solve, transposed = params["const_lengths"]
            first, rest = matvec + vecmat, matvec + vecmat + solve + transposed
            return self.inline(params["jaxprs"].solve, inputs[first : first + solve] + inputs[rest:], out)
        if name == "triangular_solve" and inputs[0].ndim == 2 and 0 < inputs[0].shape[0] <= substitution.MAX_ROWS:
            return self.trace(out, functools.partial(substitution.solve_triangular, **params), *inputs)
        if name == "cond" and (platforms := params.get("branches_platforms")):
            chosen = next(k for k, names in enumerate(platforms) if names is None or "cpu" in names)
            return self.inline(params["branches"][chosen], inputs[1:], out)
        return inputs if name == "optimization_barrier" else super().equation(eqn, inputs, out)


def optimise(block: Block, codes: Sequence[int], notes: list[Note], lengths: GivenLengths | None = None) -> None:
    """The results at `codes` are failure codes, whose checks become exits."""
    run = pipeline.PassRunner(block, PASSES)
    expose_divisors(block)
    for position in codes:
        leave_at_failure(block, block.results[position])
    run("slices")
    run("reshapes")
    run.clean()
    split_exits(block)
    run("hoist")
    count_loops(block, every_scan=True)
    run.clean()
    run("unroll", notes)
    run("swaps")
    run("selects")
    run.clean()
    run("hoist")
    run("early_checks")
    run.clean()
    split_exits(block)
    run("dead_code")
    run("vectorise", notes)
    run("batch_products", "cpu")
    run.clean()
    run("siblings")
    given = {
        block.params[k]: [None if at is None else block.params[at] for at in each]
        for k, each in (lengths or {}).items()
    }
    if given or any(op.name in CROPPING or is_open(value.shape) for op in walk(block.ops) for value in op.outputs):
        prove_indices(block, given)  # It also says which arrays change their lengths.
    else:
        run("proofs", {})
    run("sharing")
