"""Compute the magnitudes of a complex array once. XLA takes `abs` to be cheap, and repeats it in each of its users."""

from collections.abc import Sequence

from autoloop.passes.builder import Builder, rewrite
from autoloop.passes.ir import Block, Op, Value

MIN_ELEMENTS = 256


def store_magnitudes(block: Block) -> None:
    rewrite(block, _store)


def _store(op: Op, out: Builder) -> Sequence[Value] | None:
    if op.name != "abs" or op.inputs[0].kind != "c" or op.output.size < MIN_ELEMENTS:
        return None
    return out.fence([out.remake(op, op.inputs, op.output.shape)], "cpu")
