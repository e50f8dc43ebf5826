"""Turn a conditional that updates large arrays into loops of no step or one, a loop for each branch.

XLA copies an array that one branch updates and another passes through, but it updates a loop's carry in place.
"""

from collections.abc import Sequence

from autoloop.backends.xla.in_place import MIN_ELEMENTS
from autoloop.ir import Block, Op, Value, dependents, free_values, operands, substitute, walk
from autoloop.ir.builder import Builder, rewrite
from autoloop.passes.selects import branch_taken, updated_arrays


def guard_updates(block: Block, platform: str) -> None:
    rewrite(block, lambda op, out: _guard(op, platform, out))


def _guard(cond: Op, platform: str, out: Builder) -> Sequence[Value] | None:
    if cond.name != "cond" or not out.depth or any(value.kind == "?" for value in cond.outputs):
        return None
    arrays = updated_arrays(cond)
    if all(array.size < MIN_ELEMENTS for array in arrays.values()) or not all(map(_can_be_held, cond.blocks)):
        return None
    # A branch with no work needs no loop: its results are where the others start from.
    idle = next((branch for branch in cond.blocks if not branch.ops), None)
    state = [
        idle.results[position] if idle else arrays.get(position) or out.full(value.shape, 0, value.dtype)
        for position, value in enumerate(cond.outputs)
    ]
    for number, branch in enumerate(cond.blocks):
        if branch is not idle:
            state = _run_if(branch_taken(cond, number, out), branch, arrays, state, platform, out)
    return state


def _can_be_held(branch: Block) -> bool:
    """A `while` on constants alone would pass the fence, and it need not end."""
    held = dependents(branch, [value for value in free_values(branch) if value.data is None and value.kind != "?"])
    return all(not held.isdisjoint(operands(op)) for op in walk(branch.ops) if op.name == "while")


def _run_if(
    taken: Value, branch: Block, arrays: dict[int, Value], state: list[Value], platform: str, out: Builder
) -> list[Value]:
    def step(inner: Builder, carries: list[Value], counter: Value) -> list[Value]:
        mapping = {array: carries[position] for position, array in arrays.items()}
        # XLA would hoist the branch's work out of the loop and always do it. Fenced with the counter, it seems to vary.
        outer = [value for value in free_values(branch) if value.data is None and value.kind != "?"]
        outer = [value for value in outer if value not in mapping]
        mapping.update(zip(outer, inner.fence([*outer, counter], platform)))
        substitute(branch, mapping)
        inner.ops.extend(branch.ops)
        return branch.results

    return out.loop(out.convert(taken, "int32"), state, step)
