"""Mark the starts of reads and writes that are certainly in range, from their ranges and the exits before them.

The others are clamped. `inside` is the attribute, with a bool for each axis.
"""

from collections.abc import Hashable

from autoloop.ir import LOOPS, Block, Op, Value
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

    def visit(self, block: Block, facts: _Facts) -> None:
        for op in block.ops:
            if op.name in ("read", "write"):
                bounds = (self.bounds(start, facts) for start in op.starts)
                room = (size - taken for size, taken in zip(op.array.shape, place(op)[1]))
                op.attrs = {"inside": tuple(low >= 0 and high <= most for (low, high), most in zip(bounds, room))}
            elif op.name == "exit" and len(op.conditions) == 1:
                self.learn(op.conditions[0], False, facts)
            elif op.name == "for":
                _postpone_exits(op.body)
            for number, inner in enumerate(op.blocks):
                known = dict(facts)
                if op.name == "cond" and op.which.kind == "b":
                    self.learn(op.which, bool(number), known)
                self.visit(inner, known)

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
        if (test := _order(condition)) is None:
            return
        for name, value, limit in (test.name, test.left, test.right), (_MIRRORED[test.name], test.right, test.left):
            (low, high), (least, most) = self.bounds(value, facts), self.bounds(limit, facts)
            is_strict = (name[1] == "t") == holds
            if (name[0] == "l") == holds:
                high = min(high, most - is_strict)
            else:
                low = max(low, least + is_strict)
            if value.constant is None:
                key = self.key(value)
                facts[key] = (*facts.get(key, ())[-7:], (self.ranges.form(value).offset, low, high))


def _order(condition: Value) -> Op | None:
    test = condition.made_by(*_MIRRORED)
    return test if test and test.left.kind in "iu" else None


def _postpone_exits(body: Block) -> None:
    """A loop with a branch out of it cannot use vector instructions. So where no index depends on one, they wait."""
    exits, pending = [], list(body.ops)
    while pending:
        op = pending.pop()
        if op.name in LOOPS or op.name == "opaque" or any(value.size > 1 for value in op.outputs if op.name == "read"):
            return
        pending += [inner for branch in op.blocks for inner in branch.ops]
        exits += [op] if op.name == "exit" and not op.attrs else []
    if not any(_order(condition) for op in exits for condition in op.conditions):
        for op in exits:
            op.attrs = {"postponed": True}
