"""Whether the steps of a loop touch different parts of an array that it carries."""

from dataclasses import dataclass

from autoloop.ir import Block, Op, Value, dependents, walk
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

    def only_at(values: list[Value], positions: list[int]) -> bool:
        return [place for place, value in enumerate(values) if value in found.versions] == positions

    def visit(block: Block, carried: list[int]) -> bool:
        for op in block.ops:
            places = [place for place, value in enumerate(op.inputs) if value in found.versions]
            if op.name == "for":
                found.versions.update(values[place] for place in places for values in (op.body.params, op.outputs))
                if not visit(op.body, places):
                    return False
            elif places == [0] and op.name == "read":
                found.reads.append(op)
            elif places == [0] and op.name == "write":
                found.writes.append(op)
                found.versions.add(op.output)
            elif places:
                return False
        return only_at(block.results, carried)

    return found if visit(loop.body, [position]) else None


def place(access: Op) -> tuple[list[Value], tuple[int, ...]]:
    """The starts and the shape of the slice that is read or written."""
    if access.name == "read":
        return access.starts, access.output.shape
    return access.starts, access.update.shape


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
        for size, start, taken, other_start, other_taken in zip(write.output.shape, *place(write), *place(other)):
            if not (self.ranges.within(start, taken, size) and self.ranges.within(other_start, other_taken, size)):
                continue
            mine, theirs = self.ranges.exact(start), self.ranges.exact(other_start)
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

    def gap(self, left: Affine, right: Affine) -> tuple[int, int]:
        """Bounds on `left - right`, where each is evaluated in a step of its own."""
        moving = [Affine({v: f for v, f in form.terms.items() if v in self.unstable}) for form in (left, right)]
        if not (moving[0].terms and moving[1].terms):
            return self.ranges.span(left - right)
        spans = [self.ranges.span(form) for form in (left - right + moving[1], moving[1] * -1)]
        return spans[0][0] + spans[1][0], spans[0][1] + spans[1][1]
