"""Find the loops whose steps may run in any order, and so on several threads, and the sums that may be reordered."""

import math
from dataclasses import dataclass

from autoloop.backends.native.emit.rules import native_rule
from autoloop.ir import LOOPS, REDUCTIONS, Block, Op, Value, dependents, walk
from autoloop.ir.cropping import OPEN, is_open
from autoloop.ir.ranges import Affine, Ranges
from autoloop.passes.cost import cost, multiplications
from autoloop.passes.dependence import Dependence, combiner, find_accesses, place

MIN_REORDERED_STEPS = 64  # A shorter sum keeps Python's order.
LIKELY_STEPS = 16  # Of a loop about which nothing is known.
MAX_KNOWN_STEPS = 1 << 28  # A bound above this comes from the type, and says nothing.
MAX_MULTIPLICATIONS = 1 << 18  # Of a matrix product in a shared loop. BLAS has threads of its own for larger ones.


@dataclass
class Sharing:
    totals: dict[int, str]  # The carries that accumulate, and by which operation. All others are arrays.
    step_cost: float
    grows: bool  # Whether a step costs more as the arrays get longer.


def mark_loops(block: Block) -> None:
    """Gives `sharing` to each loop that threads may share, and `reordered` to the additions of long sums."""
    ranges = Ranges()

    def visit(block: Block, enclosing: list[Op]) -> None:
        for op in block.ops:
            if op.name == "for" and (op.steps is None or op.steps > 1):
                totals = _totals(op)
                most = _most_steps(op, ranges)
                is_ragged = most is None and enclosing and op.count in _read_in(enclosing[0])
                if not is_ragged and _is_independent(op, totals, ranges):
                    op.attrs = op.attrs | {"sharing": Sharing(totals, likely_cost(op.body, ranges), _grows(op, ranges))}
            for inner in op.blocks:
                visit(inner, [*enclosing, op] if op.name in LOOPS else enclosing)

    visit(block, [])


def likely_cost(block: Block, ranges: Ranges) -> float:
    def steps(loop: Op) -> float:
        if loop.steps is not None:
            return loop.steps
        return LIKELY_STEPS if (most := _most_steps(loop, ranges)) is None else most / 2

    return max(cost(block.ops, steps), 1)


def _grows(loop: Op, ranges: Ranges) -> bool:
    def is_long(op: Op) -> bool:
        if op.name == "for":
            return _most_steps(op, ranges) is None and op.count not in _read_in(loop)
        parts = [op.update] if op.name in ("write", "patch") else op.inputs if op.name in REDUCTIONS else ()
        return any(is_open(value.shape) for value in parts)

    return any(map(is_long, walk(loop.body.ops)))


def _most_steps(loop: Op, ranges: Ranges) -> int | None:
    most = ranges.bounds(loop.count)[1] if loop.name == "for" else None
    return (
        max(most, 0)
        if most is not None and most < min(MAX_KNOWN_STEPS, 2 ** (8 * loop.count.dtype.itemsize - 2))
        else None
    )


def _read_in(loop: Op) -> set[Value]:
    """What depends on data that the loop reads, as the length of a row of a sparse matrix does."""
    return dependents(loop.body, [op.output for op in walk(loop.body.ops) if op.name == "read"])


def _totals(loop: Op) -> dict[int, str]:
    body, totals = loop.body, {}
    for position, (param, result) in enumerate(zip(body.params, body.results)):
        if param.size != 1 or body.results.count(result) != 1 or (total := combiner(body, param, result)) is None:
            continue
        combine, steps = total
        if param.kind in "fc" and combine == "add":
            nest = (op for op in walk([loop]) if op.name in LOOPS)
            if math.prod(math.inf if op.steps is None else op.steps for op in nest) < MIN_REORDERED_STEPS:
                continue
            # A clock, `t += dt`, is compared and rounded afterwards, so it keeps every rounding of Python's.
            varying = dependents(body, body.params)
            if not any(varying.issuperset(op.inputs) for op in steps):
                continue
            for op in steps:
                op.attrs = op.attrs | {"reordered": True}
        totals[position] = combine
    return totals


class _Dependence(Dependence):
    def start(self, access: Op, axis: int) -> Affine | None:
        start = place(access)[0][axis]
        if not access.attrs.get("inside", [False] * (axis + 1))[axis]:
            return None
        # An index that is in range has not wrapped round, short of 2**64 steps.
        return self.ranges.form(start) if start.dtype.itemsize == 8 else self.ranges.exact(start)


def _is_independent(loop: Op, totals: dict[int, str], ranges: Ranges) -> bool:
    arrays = [position for position in range(loop.carries) if position not in totals]
    if any(loop.outputs[position].size == 1 for position in arrays) or any(map(_needs_the_caller, walk(loop.body.ops))):
        return False
    dependence = _Dependence(loop, ranges)
    for position in arrays:
        accesses = find_accesses(loop, position)
        if accesses is None or len(accesses.writes) * len(accesses.reads + accesses.writes) > 1024:
            return False
        for write in accesses.writes:
            for other in accesses.reads + accesses.writes:
                low, high = dependence.distances(write, other)
                if low <= high and (low, high) != (0, 0):
                    return False
    return True


def _needs_the_caller(op: Op) -> bool:
    return is_large_product(op) or native_rule(op) is None


def is_large_product(op: Op) -> bool:
    """Of two matrices."""
    if op.name == "dot" and sum(size >= OPEN for size in op.output.shape) > 1:
        return True
    return op.name == "dot" and multiplications(op) > max(MAX_MULTIPLICATIONS, op.left.size, op.right.size)
