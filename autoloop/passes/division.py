"""Keep division true. XLA multiplies by the reciprocal of a divisor that is constant or the same for many elements.

Folding, unrolling and vectorising all make such divisors, so this runs after them and cannot be switched off.
"""

from collections.abc import Sequence

import numpy as np

from autoloop.passes.builder import Builder, rewrite
from autoloop.passes.fold import uniform
from autoloop.passes.ir import Block, Op, Value


def hide_constant_divisors(block: Block) -> None:
    """The part that suits a program that may yet be differentiated."""

    def rule(op: Op, out: Builder) -> Sequence[Value] | None:
        if not _is_inexact_division(op) or uniform(op.inputs[1]) is None:
            return None
        divisor = out.expand(op.inputs[1], op.output.shape)
        hidden = out.make("optimization_barrier", [divisor], divisor.shape, divisor.dtype)
        return [out.remake(op, [op.inputs[0], hidden], op.output.shape)]

    rewrite(block, rule)


def keep_division(block: Block) -> None:
    rewrite(block, _guard)


def _is_inexact_division(op: Op) -> bool:
    if op.name != "div" or op.output.kind not in "fc":
        return False
    number = uniform(op.inputs[1])
    return number is None or op.output.kind == "c" or abs(np.frexp(float(number))[0]) != 0.5


def _guard(op: Op, out: Builder) -> Sequence[Value] | None:
    if not _is_inexact_division(op):
        return None
    (dividend, divisor), shape = op.inputs, op.output.shape
    if op.output.size == 1:
        divisor = out.make("optimization_barrier", [divisor], divisor.shape, divisor.dtype)
    else:
        # A barrier around a whole array would make XLA store it. This divisor differs only where the quotient is NaN.
        barrier = divisor.made_by("optimization_barrier")
        divisor = barrier.inputs[barrier.outputs.index(divisor)] if barrier else divisor
        dividend = out.expand(dividend, shape)
        if uniform(dividend) is None:
            divisor = out.select(out.apply("ne", dividend, dividend), divisor, dividend)
        elif uniform(divisor) is not None or divisor.data is not None:
            return None
    return [out.remake(op, [dividend, divisor], shape)]
