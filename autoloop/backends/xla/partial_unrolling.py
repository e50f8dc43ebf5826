"""Take several steps at a time in the innermost loops of a kernel.

XLA keeps a loop's scalars in memory and rewrites its table of pointers at every step, which costs as much as a small
body does.
"""

from collections.abc import Sequence

from autoloop.ir import LOOPS, Block, Op, Value
from autoloop.ir.builder import Builder, rewrite
from autoloop.ir.ranges import Ranges

STEPS = 4
MAX_OPERATIONS = 40  # In one step. More would lengthen compiling and gain little.
MIN_STEPS = 64


def lengthen_steps(block: Block) -> None:
    def rule(op: Op, out: Builder) -> Sequence[Value] | None:
        if not op.kernel:
            return None
        kernel = Block([], [op], list(op.outputs))
        rewrite(kernel, _lengthen)
        for each in kernel.ops:
            each.kernel = each.name in LOOPS
        out.ops.extend(kernel.ops)
        return kernel.results

    rewrite(block, rule, kernels=False)


def _lengthen(loop: Op, out: Builder) -> Sequence[Value] | None:
    if loop.name != "for" or not _is_small(loop.body) or Ranges().bounds(loop.count)[1] < MIN_STEPS:
        return None
    return out.in_rounds(loop, STEPS)


def _is_small(body: Block) -> bool:
    is_scalar = all(op.name == "write" or value.size == 1 for op in body.ops for value in op.outputs)
    return is_scalar and len(body.ops) <= MAX_OPERATIONS and not any(op.blocks for op in body.ops)
