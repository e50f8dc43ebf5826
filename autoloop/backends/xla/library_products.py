"""Hand each large matrix product to the CPU's library alone, and in the layout that it takes.

XLA fuses a chain of products into one library call that recomputes the earlier ones for each tile of the last. And it
leaves a product that sums down the columns of its left operand to slower code.
"""

from collections.abc import Sequence

from autoloop.ir import Block, Op, Value
from autoloop.ir.builder import Builder, rewrite
from autoloop.passes.arrays.products import reuses_nothing
from autoloop.passes.cost import multiplications

MIN_MULTIPLICATIONS = 1 << 22


def separate_products(block: Block) -> None:
    rewrite(block, _separate, kernels=False)


def _separate(op: Op, out: Builder) -> Sequence[Value] | None:
    if op.name != "dot" or multiplications(op) < MIN_MULTIPLICATIONS or reuses_nothing(op):
        return None
    (left, right), attrs = op.inputs, dict(op.attrs)
    (summed, other), batch = attrs["dimension_numbers"]
    if left.ndim == 2 and tuple(summed) == (0,) and not batch[0]:
        left, attrs["dimension_numbers"] = out.transpose(left, (1, 0)), (((1,), other), batch)
    left, right = (value if value.op is None else out.fence([value], "cpu")[0] for value in (left, right))
    return out.push(Op("dot", [left, right], [op.output.like()], attrs, (), op.primitive, op.source))
