"""Take several steps at a time in the innermost loops of a kernel.

XLA keeps a loop's scalars in memory and rewrites its table of pointers at every step, which costs as much as a small
body does.
"""

from collections.abc import Sequence

from autoloop.passes.builder import Builder, rewrite
from autoloop.passes.ir import Block, Op, Value

STEPS = 4
MAX_OPERATIONS = 40  # In one step. More would lengthen compiling and gain little.
MIN_STEPS = 64


def lengthen_steps(block: Block) -> None:
    for op in block.ops:
        for inner in op.blocks:
            rewrite(inner, _lengthen) if op.kernel else lengthen_steps(inner)


def _lengthen(loop: Op, out: Builder) -> Sequence[Value] | None:
    if loop.name != "for" or (loop.steps is not None and loop.steps < MIN_STEPS) or not _is_small(loop.body):
        return None
    *inits, count = loop.inputs

    def steps(inner: Builder, carries: list[Value], counter: Value) -> list[Value]:
        first = inner.apply("mul", counter, STEPS)
        for offset in range(STEPS):
            carries = list(inner.inline(loop.body, [*carries, inner.apply("add", first, offset)]))
        return carries

    def remaining(inner: Builder, carries: list[Value], counter: Value) -> list[Value]:
        return list(inner.inline(loop.body, [*carries, inner.apply("add", counter, done)]))

    rounds = out.apply("div", count, STEPS)
    done = out.apply("mul", rounds, STEPS)
    return out.loop(out.apply("sub", count, done), out.loop(rounds, inits, steps, loop.source), remaining, loop.source)


def _is_small(body: Block) -> bool:
    is_scalar = all(op.name == "write" or value.size == 1 for op in body.ops for value in op.outputs)
    return is_scalar and len(body.ops) <= MAX_OPERATIONS and not any(op.blocks for op in body.ops)
