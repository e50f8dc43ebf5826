"""On the CPU, reduce in one pass together with the work that feeds the reduction, where XLA would store that first."""

import math
from collections.abc import Sequence

from autoloop.passes.builder import Builder, identity, rewrite
from autoloop.passes.ir import ELEMENTWISE, REDUCTIONS, TRANSCENDENTAL, Block, Op, Value, use_counts
from autoloop.passes.products import can_multiply_and_sum, is_matrix_vector, multiply_and_sum, reuses_nothing

MAX_PLAIN_ELEMENTS = 32  # XLA leaves shorter reductions as they are.
MAX_SINGLE_PRECISION_TERMS = 8192  # A running sum of more terms loses digits that XLA's tree of sums keeps.


def stream_reductions(block: Block) -> None:
    uses = use_counts(block)

    def is_temporary(value: Value) -> bool:
        # Transcendental functions take long enough to be worth XLA's threads.
        return value.op is not None and value.op.name in ELEMENTWISE - TRANSCENDENTAL and uses[value] <= 1

    def rule(op: Op, out: Builder) -> Sequence[Value] | None:
        if op.name == "dot" and can_multiply_and_sum(op):
            (left_axes, right_axes), _ = op.attrs["dimension_numbers"]
            by_rows = is_matrix_vector(op) and any(
                value.ndim == 2 and axes[0] == 1 and is_temporary(value)
                for value, axes in zip(op.inputs, (left_axes, right_axes))
            )
            if by_rows or reuses_nothing(op):
                return [multiply_and_sum(op, out)]
        elif op.name in REDUCTIONS and is_temporary(op.inputs[0]) and can_stream(op):
            source = op.inputs[0]
            if source.ndim - 1 in op.attrs["axes"] and source.shape[-1] > MAX_PLAIN_ELEMENTS:
                return [streamed(op, out)]
        return None

    rewrite(block, rule, again=True)


def can_stream(op: Op) -> bool:
    source = op.inputs[0]
    if source.kind not in "fc":
        return True
    bits = source.dtype.itemsize * (8 if source.kind == "f" else 4)
    if op.name != "reduce_sum" or bits == 64:
        return bits >= 32 and (source.kind == "f" or op.name in ("reduce_sum", "reduce_prod"))
    return bits == 32 and math.prod(source.shape[axis] for axis in op.attrs["axes"]) <= MAX_SINGLE_PRECISION_TERMS


def streamed(op: Op, out: Builder) -> Value:
    source, combine = op.inputs[0], REDUCTIONS[op.name]
    start = out.full((), 0, source.dtype) if combine == "add" else identity(combine, source.dtype)
    attrs = {"combine": combine, "axes": op.attrs["axes"]}
    return out.make("streamed_reduce", [source, start], op.output.shape, source.dtype, **attrs)
