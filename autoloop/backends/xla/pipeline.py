"""The order of the passes for XLA."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr

from autoloop.backends.xla.guards import guard_updates
from autoloop.backends.xla.in_place import update_in_place
from autoloop.backends.xla.kernels import form_kernels
from autoloop.backends.xla.library_products import separate_products
from autoloop.backends.xla.magnitudes import store_magnitudes
from autoloop.backends.xla.partial_unrolling import lengthen_steps
from autoloop.backends.xla.precompute import precompute
from autoloop.backends.xla.reductions import stream_reductions
from autoloop.backends.xla.rounding import keep_rounding
from autoloop.backends.xla.running_sums import loop_running_sums
from autoloop.backends.xla.sequential import note_sequential_loops
from autoloop.backends.xla.threads import use_threads
from autoloop.backends.xla.windows import trim_windows
from autoloop.backends.xla.writer import XlaWriter
from autoloop.ir import Block
from autoloop.ir.reader import from_jaxpr
from autoloop.passes import Note, pipeline
from autoloop.passes.division import keep_division
from autoloop.passes.pipeline import PassRunner, is_distributed, precision

PASSES: dict[str, Callable[..., Any]] = {
    **pipeline.PASSES,
    "precompute": precompute,
    "guards": guard_updates,
    "running_sums": loop_running_sums,
    "windows": trim_windows,
    "kernels": form_kernels,
    "strides": lengthen_steps,
    "reductions": stream_reductions,
    "library_products": separate_products,
    "threads": use_threads,
    "magnitudes": store_magnitudes,
    "in_place": update_in_place,
}


def optimise(
    closed: ClosedJaxpr,
    *,
    platform: str | None = None,
    notes: list[Note] | None = None,
    _take_loops: Callable[[Block], None] | None = None,
) -> ClosedJaxpr:
    """The same function in its fastest form for `platform`, to be lowered and not transformed again.

    A `Note` is appended to `notes` for each loop that is vectorised, unrolled or made one kernel.
    """
    if is_distributed(closed):
        return closed
    platform = platform or jax.default_backend()
    notes = [] if notes is None else notes
    block = from_jaxpr(closed, final=True)
    run = PassRunner(block, PASSES)
    with precision(block):
        if _take_loops:  # Another back end has first choice.
            run.clean()
            _take_loops(block)
        run.find_loops(platform, notes)
        run("vectorise", platform, notes)
        run("batch_products", platform)
        run("precompute", platform)
        run("dead_code")
        run("swaps")
        run("products")
        if platform == "cpu":
            run("short_products")
            run("running_sums")
            run.clean()
            run("windows")
        run.clean()
        run("hoist")
        run("guards", platform)
        run("forward")
        run("dead_code")
        if platform == "cpu":
            run("kernels", notes)
            run("strides")
            run.clean()
            run("hoist")
            run("reductions")
            run("library_products")
            run("threads")
            run("magnitudes")
        elif platform != "any":
            note_sequential_loops(block, notes)
        keep_division(block)
        keep_rounding(block)
        run("dead_code")
        run("in_place", platform)
        return XlaWriter().to_jaxpr(block, closed.in_avals, closed.out_avals)
