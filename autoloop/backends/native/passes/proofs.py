"""Mark the starts of reads and writes that are certainly in range, from their ranges and the exits before them.

The others are clamped. `inside` is the attribute, with a bool for each axis. A float that an exit has shown to fit an
integer is converted with `fits`, and the wrap of a negative index happens `rarely`.

A `window` or a `patch` gets the axes that are `fitting`. A loop or a branch gets the axes of its arrays that may be
`resized`, and a branch for each other cropped array the outer one that it is `like`.
"""

import functools
import math
from collections.abc import Hashable, Mapping, Sequence

from autoloop.backends.native.passes.lengths import Lengths, unknown
from autoloop.ir import CROPPING, LOOPS, Block, Op, Value, defined, origin, walk
from autoloop.ir.ranges import Affine, Ranges, limits, stride
from autoloop.passes.dependence import place

MAX_WALK = 1 << 20  # Steps of a `while` without a look for Ctrl-C.
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}

# For integers that differ by a constant, the offset of one of them and its least and greatest value.
_Facts = dict[Hashable, tuple[tuple[int, int, int], ...]]


def prove_indices(block: Block, lengths: Mapping[Value, Sequence[Value | None]]) -> None:
    """`lengths` are those of the parameters that are cropped."""
    _Prover(lengths).visit(block, {})


class _Prover:
    def __init__(self, lengths: Mapping[Value, Sequence[Value | None]]) -> None:
        self.ranges = Ranges()
        self.lengths = Lengths(self.ranges, lengths)

    def visit(self, block: Block, facts: _Facts, learns: bool = True) -> None:
        for op in block.ops:
            if op.name in ("read", "write"):
                op.attrs = {"inside": tuple(self.is_inside(op, axis, facts) for axis in range(op.array.ndim))}
            elif op.name in ("window", "patch"):
                fitting = self.lengths.fitting(op, functools.partial(self.greatest, facts=facts))
                inside = tuple(axis in fitting or axis not in op.attrs["axes"] for axis in range(op.array.ndim))
                op.attrs = op.attrs | {"fitting": fitting, "inside": inside}
            elif op.name == "exit" and len(op.conditions) == 1 and (learns or "passed" in op.attrs):
                self.learn(op.conditions[0], False, facts)
            elif op.name == "convert" and op.output.kind == "i" and (known := facts.get(op.operand)):
                op.attrs = op.attrs | {"fits": True} if known[0][1] >= limits(op.output.dtype)[0] else op.attrs
            elif op.name == "select_n" and _wrap(op.output):
                op.attrs = op.attrs | {"rarely": True}
            if op.name in LOOPS:
                self.visit_loop(op, facts, learns)
            elif op.blocks:
                self.visit_branches(op, facts, learns)
            else:
                self.lengths.note(op)

    def visit_loop(self, loop: Op, facts: _Facts, learns: bool) -> None:
        lengths, resized = self.lengths, dict[int, set[int]](loop.attrs.get("resized", {}))
        arrays = [k for k, value in enumerate(loop.inits) if value.size > 1]

        def assume(values: Sequence[Value]) -> None:
            for k in arrays:
                first = enumerate(lengths.of(loop.inputs[k]))
                lengths.known[values[k]] = tuple(unknown() if axis in resized.get(k, ()) else n for axis, n in first)

        is_settled = False
        while not is_settled:
            for block in loop.blocks:
                assume(block.params)
                if loop.name == "for" and _has_scalar_steps(loop):
                    self.postpone_exits(block, facts)
                else:
                    self.visit(block, dict(facts), learns)
            is_settled = True
            for k in arrays:
                pairs = enumerate(zip(lengths.of(loop.body.params[k]), lengths.of(loop.body.results[k])))
                if axes := {axis for axis, pair in pairs if not lengths.are_equal(*pair)} - resized.get(k, set()):
                    resized[k], is_settled = axes | resized.get(k, set()), False
        assume(loop.outputs)
        loop.attrs = loop.attrs | {"resized": resized}
        if loop.name == "while" and (position := self.walking_carry(loop)) is not None:
            loop.attrs = loop.attrs | {"walks": position}

    def visit_branches(self, cond: Op, facts: _Facts, learns: bool) -> None:
        for number, branch in enumerate(cond.blocks):
            own = dict(facts)
            if cond.which.kind == "b":
                self.learn(cond.which, bool(number), own)
            self.visit(branch, own, learns)
        lengths, resized, like = self.lengths, {}, {}
        for k, output in enumerate(cond.outputs):
            axes = list(zip(*(lengths.of(branch.results[k]) for branch in cond.blocks)))
            if not (cropped := {axis for axis, limits in enumerate(axes) if any(limits)}):
                continue
            first, *others = {origin(branch.results[k], branch) for branch in cond.blocks}
            if others or any(first in defined(branch) for branch in cond.blocks):
                resized[k] = cropped
            else:
                like[k] = first
            lengths.known[output] = tuple(
                limits[0] if all(lengths.are_equal(limits[0], each) for each in limits) else unknown()
                for limits in axes
            )
        cond.attrs = {"resized": resized, "like": like}

    def is_inside(self, access: Op, axis: int, facts: _Facts) -> bool:
        start, taken, size = access.starts[axis], place(access)[1][axis], access.array.shape[axis]
        low, high = self.bounds(start, facts)
        if taken == size or not self.lengths.of(access.array)[axis]:
            return low >= 0 and high + taken <= size
        greatest = functools.partial(self.greatest, facts=facts)
        return low >= 0 and self.lengths.reaches(access.array, axis, self.ranges.exact(start).shifted(taken), greatest)

    def greatest(self, form: Affine, facts: _Facts) -> int:
        """By the ranges, and by what comparisons have shown of this very sum."""
        known = [form.offset + high for _, _, high in facts.get(frozenset(form.terms.items()), ())]
        return min([self.ranges.span(form)[1], *known])

    def learn_at_most(self, left: Value, right: Value, slack: int, facts: _Facts) -> None:
        """That `left + slack <= right`."""
        gap = self.ranges.exact(left) - self.ranges.exact(right)
        key = frozenset(gap.terms.items())
        facts[key] = (*facts.get(key, ())[-7:], (0, 0, -gap.offset - slack))

    def walking_carry(self, loop: Op) -> int | None:
        """A counter that moves an index which is always in range, so that the length of an axis bounds the loop."""
        own = defined(loop.body)
        for op in loop.body.ops:
            for start, inside, size in (
                zip(op.starts, op.attrs["inside"], op.array.shape) if op.name in ("read", "write") else ()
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
        if (test := condition.made_by("eq" if holds else "ne")) and test.left.kind in "iu" and not test.left.shape:
            self.learn_at_most(test.left, test.right, 0, facts)
            self.learn_at_most(test.right, test.left, 0, facts)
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
                self.learn_at_most(value, other, is_strict, facts)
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
        op.name in LOOPS or op.name in CROPPING or op.name == "opaque" or (op.name == "read" and op.output.size > 1)
        for op in walk(loop.body.ops)
    )
