"""Whether the steps of a loop touch different parts of an array that it carries, or only add to a total."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from autoloop.ir import REDUCTION_OF, Block, Op, Value, dependents, follow, scalar, use_counts, walk
from autoloop.ir.cropping import walks_of
from autoloop.ir.ranges import Affine, Ranges


@dataclass
class Accesses:
    """All that one step does with a carried array."""

    versions: set[Value]
    reads: list[Op]
    writes: list[Op]


def find_accesses(loop: Op, position: int) -> Accesses | None:
    """None if the body does anything with the array but read and write slices of it."""
    found = Accesses({loop.body.params[position]}, [], [])

    def accepts(op: Op, places: list[int]) -> bool:
        if is_write := op.name in ("write", "patch"):
            found.versions.add(op.output)
        (found.writes if is_write else found.reads).append(op)
        return places == [0] and (is_write or op.name in ("read", "window"))

    return found if follow(loop.body, found.versions, accepts) == [position] else None


def combiner(body: Block, old: Value, new: Value, write: Op | None = None) -> tuple[str, list[Op]] | None:
    """The operation `+` for which `new` is `old + x`, where `old` affects neither `x` nor anything else, and its uses.

    `new` goes to `write`, or else to the results of the body. With the identity in place of `old`, it is then `x`.
    """
    if old.kind == "b" and write is None and _is_only_ever_set(body, old, new):
        return "or", []
    chain, steps = {old}, []

    def accepts(op: Op, places: list[int]) -> bool:
        if op is write:
            return places == [1]
        chain.update(op.outputs)
        if (op.name in REDUCTION_OF and len(places) == 1) or (op.name == "sub" and places == [0]):
            steps.append(op)
            return op.output.shape == op.inputs[places[0]].shape and op.output.dtype == old.dtype
        return op.name == "reshape" or (op.name == "select_n" and places == list(range(1, len(op.inputs))))

    if follow(body, chain, accepts) != ([] if write else [body.results.index(new)]) or new not in chain:
        return None
    names = {"add" if op.name == "sub" else op.name for op in steps}
    if len(names) != 1:
        return None
    combine = names.pop()
    # In another order, a product of floats can overflow or underflow where the loop's does not.
    return (
        None if (combine == "mul" and old.kind in "fc") or (old.kind == "c" and combine != "add") else (combine, steps)
    )


def _is_only_ever_set(body: Block, old: Value, new: Value) -> bool:
    """Whether `new` is `old` or true, and `old` affects nothing else."""
    uses: Counter[Value] = Counter([new])
    seen: dict[Value, bool] = {}

    def keeps(value: Value, start: Value) -> bool:
        if value is start or value.constant:
            return True
        if value not in seen:
            seen[value] = value.op is not None and _passes_on(value.op, value, start)
        return seen[value]

    def _passes_on(op: Op, value: Value, start: Value) -> bool:
        position = op.outputs.index(value)
        if op.name in ("for", "while"):
            uses.update([op.inputs[position], result := op.body.results[position]])
            tests = (use_counts(test)[test.params[position]] for test in op.blocks[:-1])
            seen[param := op.body.params[position]] = False
            return keeps(op.inputs[position], start) and keeps(result, param) and not any(tests)
        if op.name == "or":
            sources = [each for each in op.inputs if each in reached][:1]
        else:
            sources = op.cases if op.name == "select_n" else [branch.results[position] for branch in op.blocks]
        uses.update(sources)
        return op.name in ("or", "select_n", "cond") and bool(sources) and all(keeps(each, start) for each in sources)

    reached, counts = dependents(body, [old]), use_counts(body)
    is_kept = new in reached and keeps(new, old)
    return is_kept and all(counts[value] == uses[value] for value in (old, *seen) if value in reached)


def place(access: Op) -> tuple[list[Value], tuple[int, ...]]:
    """The starts and the shape of the slice that is read or written."""
    shape = (access.output if access.name in ("read", "window") else access.update).shape
    if access.name in ("read", "write"):
        return access.starts, shape
    walks = walks_of(access)
    return [walks[axis][0] if axis in walks else scalar(0, np.int64) for axis in range(len(shape))], shape


class Dependence:
    def __init__(self, loop: Op, ranges: Ranges) -> None:
        self.loop, self.ranges = loop, ranges
        self.counter = loop.body.params[-1]
        inner = [param for op in walk(loop.body.ops) for block in op.blocks for param in block.params]
        # These may differ between any two accesses, so they do not cancel when two indices are compared.
        self.unstable = dependents(loop.body, [*loop.body.params, *inner])

    def independent(self, accesses: Accesses, position: int) -> bool:
        for write in accesses.writes:
            for other in accesses.reads + accesses.writes:
                low, high = self.distances(write, other)
                # All lanes read the array as it was on entry, so a later step may overwrite what an earlier one read.
                reads_entry = other.name == "read" and other.inputs[0] is self.loop.body.params[position]
                if low <= high and (low < 0 or (high > 0 and not reads_entry)):
                    return False
        return True

    def distances(self, write: Op, other: Op) -> tuple[int, int]:
        """Bounds on `k - m`, where the write in step `k` overlaps the other access in step `m`."""
        high = self.ranges.bounds(self.counter)[1]
        low = -high
        for axis, (taken, other_taken) in enumerate(zip(place(write)[1], place(other)[1])):
            mine, theirs = self.start(write, axis), self.start(other, axis)
            if mine is None or theirs is None:
                continue
            step = mine.terms.get(self.counter, 0)
            if step and step == theirs.terms.get(self.counter):
                least, most = self.gap(mine.without(self.counter), theirs.without(self.counter))
                # They overlap if `-taken < step * distance + gap < other_taken`.
                first, last = 1 - taken - most, other_taken - 1 - least
                if step < 0:
                    first, last, step = -last, -first, -step
                low, high = max(low, -(-first // step)), min(high, last // step)
            else:
                least, most = self.gap(mine, theirs)
                if least >= other_taken or most <= -taken:
                    return 1, 0
        return low, high

    def start(self, access: Op, axis: int) -> Affine | None:
        """None if it may be clamped."""
        start, taken = access.starts[axis], place(access)[1][axis]
        return self.ranges.exact(start) if self.ranges.within(start, taken, access.array.shape[axis]) else None

    def gap(self, left: Affine, right: Affine) -> tuple[int, int]:
        """Bounds on `left - right`, where each is evaluated in a step of its own."""
        moving = [Affine({v: f for v, f in form.terms.items() if v in self.unstable}) for form in (left, right)]
        if not (moving[0].terms and moving[1].terms):
            return self.ranges.span(left - right)
        spans = [self.ranges.span(form) for form in (left - right + moving[1], moving[1] * -1)]
        return spans[0][0] + spans[1][0], spans[0][1] + spans[1][1]
