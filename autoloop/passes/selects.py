"""Replace a cheap conditional by running all its branches and selecting.

    if p: a[i] = v            a[i] = v if p else a[i]

An array that the branches update in part is threaded through all of them, so it is never selected whole.
"""

from collections import Counter
from collections.abc import Sequence

from autoloop.ir import ELEMENTWISE, Block, Op, Value, copy_op, defined, is_simple, origin
from autoloop.ir.builder import Builder, rewrite
from autoloop.ir.ranges import Ranges
from autoloop.passes.cost import cost

MAX_CYCLES = 48  # For all branches together: about two mispredicted jumps.
MAX_SCALAR_CYCLES = 12
MAX_CYCLES_ACCELERATOR = 100_000  # There a conditional waits for the host.


def use_selects(block: Block, platform: str) -> None:
    flatten_conditionals(block, MAX_CYCLES if platform == "cpu" else MAX_CYCLES_ACCELERATOR)


def flatten_conditionals(block: Block, max_cycles: float) -> None:
    def rule(op: Op, out: Builder) -> Sequence[Value] | None:
        if op.name != "cond" or not all(map(is_simple, op.blocks)) or any(value.kind == "?" for value in op.outputs):
            return None
        arrays = updated_arrays(op)
        chains = {position: [_writes(branch, position) for branch in op.blocks] for position in arrays}
        if any(write.name != "write" for chain in chains.values() for writes in chain for write in writes):
            return None
        selected = sum(value.size - 1 for position, value in enumerate(op.outputs) if position not in arrays)
        if selected + sum(cost(branch.ops) for branch in op.blocks) > max_cycles:
            return None
        return _flatten(op, arrays, {write for chain in chains.values() for writes in chain for write in writes}, out)

    rewrite(block, rule)


def select_scalars(block: Block) -> None:
    """Only where the branches compute a few scalars, and read no item that may be out of range."""
    ranges = Ranges()

    def is_cheap(op: Op) -> bool:
        if op.name == "read":
            return op.output.size == 1 and all(map(ranges.within, op.starts, op.output.shape, op.array.shape))
        if op.name in ("div", "rem"):
            return op.output.kind in "iu" and op.right.constant is not None
        return op.name in ("exit", "reshape") or (op.name in ELEMENTWISE and cost([op]) == 1)

    def rule(op: Op, out: Builder) -> Sequence[Value] | None:
        ops = [inner for branch in op.blocks for inner in branch.ops]
        if op.name != "cond" or any(value.size != 1 for each in (op, *ops) for value in each.outputs):
            return None
        return _flatten(op, {}, set(), out) if cost(ops) <= MAX_SCALAR_CYCLES and all(map(is_cheap, ops)) else None

    rewrite(block, rule)


def updated_arrays(cond: Op) -> dict[int, Value]:
    """For each output that every branch makes by updating one outer array, that array."""
    inner = set().union(*map(defined, cond.blocks))
    arrays = {}
    for position, output in enumerate(cond.outputs):
        first, *others = {origin(branch.results[position], branch) for branch in cond.blocks}
        if output.shape and not others and first not in inner:
            arrays[position] = first
    counts = Counter(arrays.values())
    return {position: array for position, array in arrays.items() if counts[array] == 1}


def branch_taken(cond: Op, number: int, out: Builder) -> Value:
    which = cond.which
    if which.kind == "b":
        return which if number else out.apply("not", which)
    return out.apply("ge" if number == len(cond.blocks) - 1 else "eq" if number else "le", which, number)


def _writes(branch: Block, position: int) -> list[Op]:
    own, value, writes = defined(branch), branch.results[position], []
    while value in own and value.op is not None:
        writes.append(value.op)
        value = value.op.inputs[0]
    return writes


def _flatten(cond: Op, arrays: dict[int, Value], guarded: set[Op], out: Builder) -> list[Value]:
    results: list[Value] = []
    mapping: dict[Value, Value] = {}
    for number, branch in enumerate(cond.blocks):
        taken = branch_taken(cond, number, out)
        for op in branch.ops:
            copy = copy_op(op, mapping)
            if op in guarded:
                array, update, *starts = copy.inputs
                copy.inputs[1] = out.select(taken, out.read(array, starts, update.shape), update)
            elif op.name == "exit":
                copy.inputs.insert(0, taken)
            out.push(copy)
        own = [mapping.get(value, value) for value in branch.results]
        results = [
            value if position in arrays or not number else out.select(taken, results[position], value)
            for position, value in enumerate(own)
        ]
        # The next branch matters only if this one changed nothing, so it may as well start from this one's arrays.
        mapping.update({array: results[position] for position, array in arrays.items()})
    return results
