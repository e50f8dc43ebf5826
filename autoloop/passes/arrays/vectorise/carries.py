"""How each carry of a loop can be worked out from steps that run side by side, if it can."""

from dataclasses import dataclass, field

from autoloop.ir import Block, Op, Value, dependents, use_counts, walk
from autoloop.ir.ranges import Ranges
from autoloop.passes.arrays.vectorise.picks import Pick, find_pick
from autoloop.passes.dependence import Accesses, Dependence, combiner, find_accesses


@dataclass
class Plan:
    loop: Op
    ranges: Ranges
    varying: set[Value]  # What may differ between lanes.
    last: set[int] = field(default_factory=set)  # Carries that a step sets without looking at them.
    arrays: set[Value] = field(default_factory=set)  # The versions of the arrays that all lanes update together.
    totals: dict[int, str] = field(default_factory=dict)  # Carries that accumulate, and by which operation.
    accumulating: dict[Op, str] = field(default_factory=dict)  # The reads and writes of each `a[i] += x`.
    picks: list[Pick] = field(default_factory=list)


def make_plan(loop: Op) -> Plan | None:
    body = loop.body
    if any(op.name == "cond" for op in walk(body.ops)):
        return None
    plan = Plan(loop, Ranges(), dependents(body, body.params))
    dependence, uses = Dependence(loop, plan.ranges), use_counts(body)
    unsolved = []
    for position, (param, result) in enumerate(zip(body.params, body.results)):
        if not uses[param]:
            plan.last.add(position)
        elif param.shape and (accesses := find_accesses(loop, position)):
            plan.arrays |= accesses.versions
            if not dependence.independent(accesses, position):
                if (accumulating := _accumulating(body, accesses, plan.ranges)) is None:
                    return None
                plan.accumulating |= accumulating
        elif body.results.count(result) == 1 and (total := combiner(body, param, result)):
            plan.totals[position] = total[0]
        else:
            unsolved.append(position)
    # A carry that follows another looks like a group of its own, so the larger groups go first.
    picks = [pick for position in unsolved if (pick := find_pick(loop, position, plan.ranges))]
    for pick in sorted(picks, key=lambda pick: -len(pick.positions)):
        if not any(pick.positions[0] in other.positions for other in plan.picks):
            plan.picks.append(pick)
    picked = sorted(position for pick in plan.picks for position in pick.positions)
    return plan if picked == unsolved and all(value.kind != "?" for value in body.results) else None


def _accumulating(body: Block, accesses: Accesses, ranges: Ranges) -> dict[Op, str] | None:
    """The operation of each access, if all of them are halves of `a[i] += x` with one kind of `+`."""
    reads = {read.array: read for read in accesses.reads}
    if not len(reads) == len(accesses.reads) == len(accesses.writes):
        return None
    found = set()
    for write in accesses.writes:
        array, update, *starts = write.inputs
        read = reads.pop(array, None)
        if read is None or read.output.shape != update.shape or not ranges.same(read.starts, starts):
            return None
        total = combiner(body, read.output, update, write)
        found.add(total[0] if total else None)
    combine = found.pop() if len(found) == 1 else None
    return None if combine is None else dict.fromkeys(accesses.reads + accesses.writes, combine)
