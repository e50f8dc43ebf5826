"""Mark the starts of reads and writes that are certainly in range, from their ranges and the exits before them.

The others are clamped. `inside` is the attribute, with a bool for each axis. A float that an exit has shown to fit an
integer is converted with `fits`, and the wrap of a negative index happens `rarely`.
"""

import math
from collections.abc import Hashable

from autoloop.ir import LOOPS, Block, Op, Value, defined, walk
from autoloop.ir.ranges import Ranges, limits, stride
from autoloop.passes.dependence import place

MAX_WALK = 1 << 20  # Steps of a `while` without a look for Ctrl-C.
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
            elif op.name == "select_n" and _wrap(op.output):
                op.attrs = op.attrs | {"rarely": True}
            elif op.name == "for" and _has_scalar_steps(op):
                self.postpone_exits(op.body, facts)
                continue
            for number, inner in enumerate(op.blocks):
                own = dict(facts)
                if op.name == "cond" and op.which.kind == "b":
                    self.learn(op.which, bool(number), own)
                self.visit(inner, own, learns)
            if op.name == "while" and (position := self.walking_carry(op)) is not None:
                op.attrs = op.attrs | {"walks": position}

    def walking_carry(self, loop: Op) -> int | None:
        """A counter that moves an index which is always in range, so that the length of an axis bounds the loop."""
        own = defined(loop.body)
        for op in loop.body.ops:
            for start, inside, size in (
                zip(op.starts, op.attrs["inside"], op.array.shape) if "inside" in op.attrs else ()
            ):
                moving = own.intersection(self.ranges.exact(start).terms)
                if inside and size <= MAX_WALK and len(moving) == 1 and (counter := moving.pop()) in loop.body.params:
                    step = stride(loop, position := loop.body.params.index(counter))
                    if step is not None and step.constant == 1:
                        return position
        return None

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
        if wrap := _wrap(value):
            (first, last), length = self.bounds(wrap[0], facts), wrap[1]
            low, high = max(low, min(first + length, 0)), min(high, max(last, length - 1))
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


def _wrap(value: Value) -> tuple[Value, int] | None:
    """The index and the length, if the value is `index + length if index < 0 else index`."""
    if (choice := value.made_by("select_n")) is None or value.shape or value.kind != "i":
        return None
    index, test, total = choice.cases[0], choice.which.made_by("lt"), choice.cases[-1].made_by("add")
    if test and total and test.left is index is total.left and test.right.constant == 0:
        return (index, int(length)) if (length := total.right.constant) is not None and length > 0 else None
    return None


def _has_scalar_steps(loop: Op) -> bool:
    return not any(
        op.name in LOOPS or op.name == "opaque" or (op.name == "read" and op.output.size > 1)
        for op in walk(loop.body.ops)
    )
