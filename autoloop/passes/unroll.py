"""Write out the steps of tiny loops."""

from collections.abc import Sequence

from autoloop.ir import LOOPS, Block, Op, Value, scalar, walk
from autoloop.ir.builder import Builder, rewrite
from autoloop.passes.notes import Note

MAX_STEPS = 4
MAX_OPERATIONS = 160  # In all the copies of the body together.


def unroll(block: Block, notes: list[Note]) -> None:
    def rule(loop: Op, out: Builder) -> Sequence[Value] | None:
        if loop.name != "for" or loop.steps is None or loop.steps > MAX_STEPS:
            return None
        body = list(walk(loop.body.ops))
        if loop.steps > 1 and (len(body) * loop.steps > MAX_OPERATIONS or any(op.name in LOOPS for op in body)):
            return None
        notes.append(Note("unroll", loop.scope))
        carries = loop.inits
        for step in range(loop.steps):
            carries = out.inline(loop.body, [*carries, scalar(step, loop.count.dtype)])
        return carries

    rewrite(block, rule)
