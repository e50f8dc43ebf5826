"""Find the loops that leave a GPU idle: many steps, each on a few numbers."""

from autoloop.ir import LOOPS, SCATTERS, Block, Op, walk
from autoloop.passes import Note

MANY_STEPS, FEW_ITEMS = 256, 256
COST = "Its steps are small and run one after another, each at the cost of launching GPU kernels. A CPU is faster."


def note_sequential_loops(block: Block, notes: list[Note]) -> None:
    for op in walk(block.ops):
        is_long = op.name in LOOPS and (op.steps is None or op.steps >= MANY_STEPS)
        if is_long and all(_items(inner) <= FEW_ITEMS for inner in walk(op.body.ops)):
            notes.append(Note("sequential", op.scope))


def _items(op: Op) -> int:
    if op.blocks or op.name in ("reshape", "optimization_barrier"):
        return 0
    if op.name == "write" or op.name in SCATTERS:
        return op.update.size
    touched = op.outputs if op.name in ("read", "gather") else op.inputs + op.outputs
    return max((value.size for value in touched), default=0)
