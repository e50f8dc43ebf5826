"""On the CPU, reduce in one pass together with the work that feeds the reduction, where XLA would store that first."""

import math
from collections.abc import Sequence

from autoloop.ir import REDUCTIONS, Block, Op, Value, use_counts
from autoloop.ir.builder import Builder, identity, rewrite
from autoloop.passes.arrays.products import is_temporary

MAX_PLAIN_ELEMENTS = 32  # XLA leaves shorter reductions as they are.
MAX_SINGLE_PRECISION_TERMS = 8192  # A running sum of more terms loses digits that XLA's tree of sums keeps.


def stream_reductions(block: Block) -> None:
    uses = use_counts(block)

    def rule(op: Op, out: Builder) -> Sequence[Value] | None:
        if op.name not in REDUCTIONS or not is_temporary(source := op.operand, uses) or not can_stream(op):
            return None
        along_rows = source.ndim - 1 in op.attrs["axes"] and source.shape[-1] > MAX_PLAIN_ELEMENTS
        return [streamed(op, out)] if along_rows else None

    rewrite(block, rule)


def can_stream(op: Op) -> bool:
    source = op.operand
    if source.kind not in "fc":
        return True
    bits = source.dtype.itemsize * (8 if source.kind == "f" else 4)
    if op.name != "reduce_sum" or bits == 64:
        return bits >= 32 and (source.kind == "f" or op.name in ("reduce_sum", "reduce_prod"))
    return bits == 32 and math.prod(source.shape[axis] for axis in op.attrs["axes"]) <= MAX_SINGLE_PRECISION_TERMS


def streamed(op: Op, out: Builder) -> Value:
    source, combine = op.operand, REDUCTIONS[op.name]
    start = out.full((), 0, source.dtype) if combine == "add" else identity(combine, source.dtype)
    attrs = {"combine": combine, "axes": op.attrs["axes"]}
    return out.make("streamed_reduce", [source, start], op.output.shape, source.dtype, **attrs)
