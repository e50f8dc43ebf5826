"""Keep division true. XLA multiplies by the reciprocal of a divisor that is constant or the same for many elements.

Folding, unrolling and vectorising all make such divisors, so this runs after them and cannot be switched off.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autoloop.ir import Block, Op, Value
from autoloop.ir.builder import Builder, rewrite
from autoloop.passes.fold import uniform


def hide_constant_divisors(block: Block) -> None:
    """The part that suits a program that may yet be differentiated."""

    def rule(op: Op, out: Builder) -> Sequence[Value] | None:
        if not _is_inexact_division(op) or uniform(op.right) is None:
            return None
        hidden = out.hide(out.expand(op.right, op.output.shape))
        return [out.remake(op, [op.left, hidden], op.output.shape)]

    rewrite(block, rule)


def expose_divisors(block: Block) -> None:
    """Take divisors out from behind their barriers, so that the passes see them. `keep_division` must follow."""

    def rule(op: Op, out: Builder) -> Sequence[Value] | None:
        if op.name != "div" or op.output.kind not in "fc":
            return None
        spread = op.right.made_by("broadcast")
        divisor = spread.operand if spread else op.right
        barrier = divisor.made_by("optimization_barrier")
        if barrier is None or len(barrier.inputs) > 1:
            return None
        divisor = (
            out.broadcast(barrier.inputs[0], spread.output.shape, spread.attrs["axes"]) if spread else barrier.inputs[0]
        )
        return [out.remake(op, [op.left, divisor], op.output.shape)]

    rewrite(block, rule)


def keep_division(block: Block) -> None:
    # What XLA could work out for itself: constants, and all that is computed from them alone.
    known: set[Value] = set()

    def rule(op: Op, out: Builder) -> Sequence[Value] | None:
        known.update(value for value in op.inputs if value.data is not None)
        replacement = _guard(op, known, out)
        if not op.blocks and known.issuperset(op.inputs):
            known.update(replacement or op.outputs)
        return replacement

    rewrite(block, rule)


def _is_inexact_division(op: Op) -> bool:
    if op.name != "div" or op.output.kind not in "fc":
        return False
    number = uniform(op.right)
    return number is None or op.output.kind == "c" or not is_power_of_two(number)


def is_power_of_two(number: Any) -> bool:
    """Multiplying or dividing by one rounds nothing."""
    return abs(np.frexp(float(number))[0]) == 0.5


def _guard(op: Op, known: set[Value], out: Builder) -> Sequence[Value] | None:
    if not _is_inexact_division(op):
        return None
    (dividend, divisor), shape = op.inputs, op.output.shape
    spread = dividend.made_by("broadcast")
    is_plain = dividend in known or (spread.operand if spread else dividend).size == 1
    if dividend.made_by("div"):
        dividend = out.hide(dividend)  # Or `a / b / c` becomes `a / (b * c)`.
    if is_plain:
        divisor = out.hide(out.expand(divisor, shape))
    else:
        # A barrier around a whole array can make XLA store it. This divisor differs only where the quotient is NaN.
        divisor = out.select(out.apply("ne", dividend, dividend), divisor, dividend)
    return [out.remake(op, [dividend, divisor], shape)]
