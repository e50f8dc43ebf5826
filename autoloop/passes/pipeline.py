"""The passes that serve every back end, and the stretches of their order that all share."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr

from autoloop.ir import Block, Op, walk
from autoloop.ir.reader import from_jaxpr
from autoloop.ir.writer import to_jaxpr
from autoloop.passes.arrays.batch_products import batch_products
from autoloop.passes.arrays.products import expand_products, form_products
from autoloop.passes.arrays.vectorise import vectorise
from autoloop.passes.bounds import split_checked_loops
from autoloop.passes.counted import count_loops
from autoloop.passes.dead_code import remove_dead_code
from autoloop.passes.division import expose_divisors, hide_constant_divisors
from autoloop.passes.double_steps import pair_swaps
from autoloop.passes.fold import fold
from autoloop.passes.forks import close_forks
from autoloop.passes.forward import forward
from autoloop.passes.hoist import hoist
from autoloop.passes.notes import Note
from autoloop.passes.reshapes import carry_reshaped
from autoloop.passes.scatters import use_slices
from autoloop.passes.selects import use_selects
from autoloop.passes.share import share
from autoloop.passes.smooth import smooth
from autoloop.passes.stack_outputs import stack_outputs
from autoloop.passes.switches import skipped
from autoloop.passes.unroll import unroll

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
    "swaps": pair_swaps,
    "products": form_products,
    "short_products": expand_products,
}


def prune(closed: ClosedJaxpr, used_outputs: Sequence[bool], *, effects: bool = True) -> tuple[ClosedJaxpr, list[bool]]:
    """Keep the used outputs and what they need. Also returns which inputs that is; the result takes only those.

    With `effects=False`, an operation with an effect is kept only if its result is needed.
    """
    block = from_jaxpr(closed)
    with precision(block):
        block.results = _marked(block.results, used_outputs)
        live = remove_dead_code(block, effects=effects)
        used_inputs = [param in live for param in block.params]
        block.params = _marked(block.params, used_inputs)
        avals = _marked(closed.in_avals, used_inputs), _marked(closed.out_avals, used_outputs)
        return to_jaxpr(block, *avals), used_inputs


def simplify(closed: ClosedJaxpr) -> ClosedJaxpr:
    """The same function with less work in it, still ordinary `lax` that can be differentiated and batched."""
    if is_distributed(closed):
        return closed
    block = from_jaxpr(closed)
    close_forks(block)
    run = PassRunner(block)
    with precision(block):
        run.clean()
        run("hoist", differentiable=True)
        run("stack_outputs")
        run.clean()
        hide_constant_divisors(block)
        return to_jaxpr(block, closed.in_avals, closed.out_avals)


def smoothed(closed: ClosedJaxpr) -> ClosedJaxpr | None:
    """The same function with fewer corners at which its derivative is NaN, or None if it has none that we know."""
    if is_distributed(closed):
        return None
    block = from_jaxpr(closed)
    with precision(block):
        if not smooth(block):
            return None
        remove_dead_code(block)
        return to_jaxpr(block, closed.in_avals, closed.out_avals)


class PassRunner:
    def __init__(self, block: Block, passes: dict[str, Callable[..., Any]] = PASSES) -> None:
        self.block, self.passes = block, passes
        self.skipped = skipped()
        self.cleaned: list[tuple[Op, int]] = []

    def __call__(self, name: str, *arguments: Any, **options: Any) -> None:
        if name not in self.skipped:
            self.passes[name](self.block, *arguments, **options)

    def find_loops(self, platform: str, notes: list[Note]) -> None:
        """Bring the loops of a final program into the form that back ends start from: counted, with plain indices."""
        expose_divisors(self.block)
        self("slices")
        self("reshapes")
        self.clean()
        self("hoist")
        self("counted")
        self("bounds")
        self.clean()
        self("unroll", notes)
        self("selects", platform)
        self.clean()
        self("hoist")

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


def precision(block: Block) -> contextlib.AbstractContextManager:
    """A program traced in 64 bits has to be traced back in 64 bits, wherever we are called from."""
    values = [*block.params, *block.results, *(value for op in walk(block.ops) for value in op.inputs + op.outputs)]
    dtypes = {value.dtype for value in values if value.kind != "?"}
    narrowed = any(jax.dtypes.canonicalize_dtype(dtype) != dtype for dtype in dtypes)
    return jax.enable_x64(True) if narrowed else contextlib.nullcontext()


def is_distributed(closed: ClosedJaxpr) -> bool:
    """The passes know nothing of meshes and named axes, which are part of such a program's types."""
    meshes = [aval.sharding.mesh for aval in closed.in_avals if isinstance(aval, jax.core.ShapedArray)]
    has_axes = any(type(effect).__name__ == "NamedAxisEffect" for effect in closed.effects)
    return has_axes or any(mesh.explicit_axes or mesh.manual_axes for mesh in meshes)
