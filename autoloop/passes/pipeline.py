"""The order of the passes."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr

from autoloop.passes.batch_products import batch_products
from autoloop.passes.bounds import split_checked_loops
from autoloop.passes.counted import count_loops
from autoloop.passes.dead_code import remove_dead_code
from autoloop.passes.division import expose_divisors, hide_constant_divisors, keep_division
from autoloop.passes.fold import fold
from autoloop.passes.forward import forward
from autoloop.passes.from_jaxpr import from_jaxpr
from autoloop.passes.guards import guard_updates
from autoloop.passes.hoist import hoist
from autoloop.passes.in_place import update_in_place
from autoloop.passes.ir import Block, Op, walk
from autoloop.passes.kernels import form_kernels
from autoloop.passes.library_products import separate_products
from autoloop.passes.magnitudes import store_magnitudes
from autoloop.passes.notes import Note
from autoloop.passes.precompute import precompute
from autoloop.passes.products import expand_products, form_products
from autoloop.passes.reductions import stream_reductions
from autoloop.passes.reshapes import carry_reshaped
from autoloop.passes.rounding import keep_rounding
from autoloop.passes.running_sums import loop_running_sums
from autoloop.passes.scatters import use_slices
from autoloop.passes.selects import use_selects
from autoloop.passes.share import share
from autoloop.passes.stack_outputs import stack_outputs
from autoloop.passes.strides import lengthen_steps
from autoloop.passes.swaps import pair_swaps
from autoloop.passes.switches import skipped
from autoloop.passes.threads import use_threads
from autoloop.passes.to_jaxpr import to_jaxpr
from autoloop.passes.unroll import unroll
from autoloop.passes.vectorise import vectorise
from autoloop.passes.windows import trim_windows

MAX_CLEANING_ROUNDS = 3

PASSES: dict[str, Callable[..., Any]] = {
    "fold": fold,
    "share": share,
    "forward": forward,
    "dead_code": remove_dead_code,
    "hoist": hoist,
    "stack_outputs": stack_outputs,
    "slices": use_slices,
    "reshapes": carry_reshaped,
    "counted": count_loops,
    "bounds": split_checked_loops,
    "unroll": unroll,
    "selects": use_selects,
    "vectorise": vectorise,
    "batch_products": batch_products,
    "precompute": precompute,
    "guards": guard_updates,
    "swaps": pair_swaps,
    "products": form_products,
    "short_products": expand_products,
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


def prune(closed: ClosedJaxpr, used_outputs: Sequence[bool], *, effects: bool = True) -> tuple[ClosedJaxpr, list[bool]]:
    """Keep the used outputs and what they need. Also returns which inputs that is; the result takes only those.

    With `effects=False`, an operation with an effect is kept only if its result is needed.
    """
    block = from_jaxpr(closed)
    with _precision(block):
        block.results = _marked(block.results, used_outputs)
        live = remove_dead_code(block, effects=effects)
        used_inputs = [param in live for param in block.params]
        block.params = _marked(block.params, used_inputs)
        avals = _marked(closed.in_avals, used_inputs), _marked(closed.out_avals, used_outputs)
        return to_jaxpr(block, *avals), used_inputs


def simplify(closed: ClosedJaxpr) -> ClosedJaxpr:
    """The same function with less work in it, still ordinary `lax` that can be differentiated and batched."""
    if _is_distributed(closed):
        return closed
    block = from_jaxpr(closed)
    run = _Runner(block)
    with _precision(block):
        run.clean()
        run("hoist", differentiable=True)
        run("stack_outputs")
        run.clean()
        hide_constant_divisors(block)
        return to_jaxpr(block, closed.in_avals, closed.out_avals)


def optimise(closed: ClosedJaxpr, *, platform: str | None = None, notes: list[Note] | None = None) -> ClosedJaxpr:
    """The same function in its fastest form for `platform`, to be lowered and not transformed again.

    A `Note` is appended to `notes` for each loop that is vectorised, unrolled or made one kernel.
    """
    if _is_distributed(closed):
        return closed
    platform = platform or jax.default_backend()
    notes = [] if notes is None else notes
    block = from_jaxpr(closed, final=True)
    run = _Runner(block)
    with _precision(block):
        expose_divisors(block)
        run("slices")
        run("reshapes")
        run.clean()
        run("hoist")
        run("counted")
        run("bounds")
        run.clean()
        run("unroll", notes)
        run("selects", platform)
        run.clean()
        run("hoist")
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
        keep_division(block)
        keep_rounding(block)
        run("dead_code")
        run("in_place", platform)
        return to_jaxpr(block, closed.in_avals, closed.out_avals)


class _Runner:
    def __init__(self, block: Block) -> None:
        self.block = block
        self.skipped = skipped()
        self.cleaned: list[tuple[Op, int]] = []

    def __call__(self, name: str, *arguments: Any, **options: Any) -> None:
        if name not in self.skipped:
            PASSES[name](self.block, *arguments, **options)

    def clean(self) -> None:
        """Each of these gives the others work: a folded check leaves its error code unchanged, and so on."""
        for _ in range(MAX_CLEANING_ROUNDS):
            state = [(op, len(op.outputs)) for op in walk(self.block.ops)]
            if state == self.cleaned:
                return
            self.cleaned = state
            for name in ("fold", "forward", "share", "dead_code"):
                self(name)


def _marked(items: Sequence[Any], marks: Sequence[bool]) -> list[Any]:
    return [item for item, mark in zip(items, marks, strict=True) if mark]


def _precision(block: Block) -> contextlib.AbstractContextManager:
    """A program traced in 64 bits has to be traced back in 64 bits, wherever we are called from."""
    values = [*block.params, *block.results, *(value for op in walk(block.ops) for value in op.inputs + op.outputs)]
    dtypes = {value.dtype for value in values if value.kind != "?"}
    narrowed = any(jax.dtypes.canonicalize_dtype(dtype) != dtype for dtype in dtypes)
    return jax.enable_x64(True) if narrowed else contextlib.nullcontext()


def _is_distributed(closed: ClosedJaxpr) -> bool:
    """The passes know nothing of meshes and named axes, which are part of such a program's types."""
    meshes = [aval.sharding.mesh for aval in closed.in_avals if isinstance(aval, jax.core.ShapedArray)]
    has_axes = any(type(effect).__name__ == "NamedAxisEffect" for effect in closed.effects)
    return has_axes or any(mesh.explicit_axes or mesh.manual_axes for mesh in meshes)
