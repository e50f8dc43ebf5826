"""Let every core compute a large, costly update. XLA would fuse the work into the write, which has one thread."""

from collections.abc import Sequence

from autoloop.backends.xla.kernels import MAX_TRANSCENDENTAL_ELEMENTS
from autoloop.ir import ELEMENTWISE, Block, Op, Value
from autoloop.ir.builder import Builder, rewrite
from autoloop.passes.cost import cost

MIN_CYCLES = 5.0  # For each element. Cheaper work is not worth storing and reading back.
MAX_OPERATIONS = 100  # How far back to look for the work.


def use_threads(block: Block) -> None:
    rewrite(block, _separate, kernels=False)


def _separate(op: Op, out: Builder) -> Sequence[Value] | None:
    if op.name != "write" or op.inputs[1].size <= MAX_TRANSCENDENTAL_ELEMENTS:
        return None
    array, update, *starts = op.inputs
    fused: set[Op] = set()
    pending = [update]
    while pending and len(fused) < MAX_OPERATIONS:
        maker = pending.pop().op
        if maker and maker not in fused and (maker.name in ELEMENTWISE or maker.name == "reshape"):
            fused.add(maker)
            pending += maker.inputs
    if cost(fused) < MIN_CYCLES * update.size:
        return None
    return [out.write(array, out.fence([update], "cpu")[0], starts)]
