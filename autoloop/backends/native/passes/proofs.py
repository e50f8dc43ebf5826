"""Mark the starts of reads and writes that are certainly in range, from their ranges and the exits before them.

The others are clamped. `inside` is the attribute, with a bool for each axis. A float that an exit has shown to fit an
integer is converted with `fits`.
"""

import math
from collections.abc import Hashable

from autoloop.ir import LOOPS, Block, Op, Value, walk
from autoloop.ir.ranges import Ranges, limits
from autoloop.passes.dependence import place

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}

# For integers that differ by a constant, the offset of one of them and its least and greatest value.
_Facts = dict[Hashable, tuple[tuple[int, int, int], ...]]


def prove_indices(block: Block) -> None:
    _Prover().visit(block, {})


class _Prover:
    def __init__(self) -> None:
        self.ranges = Ranges()

    def visit(self, block: Block, facts: _Facts, learns: bool = True) -> None:
        for op in block.ops:
            if op.name in ("read", "write"):
                bounds = (self.bounds(start, facts) for start in op.starts)
                room = (size - taken for size, taken in zip(op.array.shape, place(op)[1]))
                op.attrs = {"inside": tuple(low >= 0 and high <= most for (low, high), most in zip(bounds, room))}
            elif op.name == "exit" and len(op.conditions) == 1 and (learns or "passed" in op.attrs):
                self.learn(op.conditions[0], False, facts)
            elif op.name == "convert" and op.output.kind == "i" and (known := facts.get(op.operand)):
                op.attrs = op.attrs | {"fits": True} if known[0][1] >= limits(op.output.dtype)[0] else op.attrs
            elif op.name == "for" and _has_scalar_steps(op):
                self.postpone_exits(op.body, facts)
                continue
            for number, inner in enumerate(op.blocks):
                own = dict(facts)
                if op.name == "cond" and op.which.kind == "b":
                    self.learn(op.which, bool(number), own)
                self.visit(inner, own, learns)

    def postpone_exits(self, body: Block, facts: _Facts) -> None:
        """A loop with a branch out of it cannot use vector instructions. So where no index needs one, they wait."""
        ops, proven = list(walk(body.ops)), []
        for learns in False, True:
            self.visit(body, dict(facts), learns)
            proven.append([op.attrs.get("inside") for op in ops])
        for op in ops if proven[0] == proven[1] else ():
            if op.name == "exit" and not op.attrs:
                op.attrs = {"postponed": True}

    def key(self, value: Value) -> Hashable:
        return value.dtype, frozenset(self.ranges.form(value).terms.items())

    def bounds(self, value: Value, facts: _Facts) -> tuple[int, int]:
        (low, high), (least, most) = self.ranges.bounds(value), limits(value.dtype)
        for offset, other_low, other_high in facts.get(self.key(value), ()):
            shift = self.ranges.form(value).offset - offset
            if least <= other_low + shift and other_high + shift <= most:
                low, high = max(low, other_low + shift), min(high, other_high + shift)
        return low, high

    def learn(self, condition: Value, holds: bool, facts: _Facts) -> None:
        if negation := condition.made_by("not"):
            condition, holds = negation.operand, not holds
        if (test := condition.made_by(*_MIRRORED)) is None:
            return
        if test.left.kind not in "iu":
            size, limit = test.left.made_by("abs"), test.right.constant
            if holds and test.name == "lt" and size and limit is not None and 0 < limit < 2.0**64:
                facts[size.operand] = ((0, -math.ceil(limit), math.ceil(limit)),)
            return
        for name, value, other in (test.name, test.left, test.right), (_MIRRORED[test.name], test.right, test.left):
            (low, high), (least, most) = self.bounds(value, facts), self.bounds(other, facts)
            is_strict = (name[1] == "t") == holds
            if (name[0] == "l") == holds:
                high = min(high, most - is_strict)
            else:
                low = max(low, least + is_strict)
            if value.constant is None:
                key = self.key(value)
                facts[key] = (*facts.get(key, ())[-7:], (self.ranges.form(value).offset, low, high))


def _has_scalar_steps(loop: Op) -> bool:
    return not any(
        op.name in LOOPS or op.name == "opaque" or (op.name == "read" and op.output.size > 1)
        for op in walk(loop.body.ops)
    )
