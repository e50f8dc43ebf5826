"""Compute the magnitudes of a complex array once. XLA takes `abs` to be cheap, and repeats it in each of its users."""

from collections.abc import Sequence

from autoloop.ir import Block, Op, Value
from autoloop.ir.builder import Builder, rewrite

MIN_ELEMENTS = 256


def store_magnitudes(block: Block) -> None:
    rewrite(block, _store)


def _store(op: Op, out: Builder) -> Sequence[Value] | None:
    if op.name != "abs" or op.operand.kind != "c" or op.output.size < MIN_ELEMENTS:
        return None
    return out.fence([out.remake(op, op.inputs, op.output.shape)], "cpu")
