"""Move what follows a check that an `except` catches into the branch on which the check passes.

    f = fork(failed)                        y = cond(failed, {old}, {x = log(a); x})
    x = log(a)                      ->
    y = cond(f, {old}, {x})

The tracer cannot open a branch in the middle of an expression, so it marks the place, and adds the branch later.
"""

from __future__ import annotations

from jax.extend.core import Primitive

from autoloop.ir import Block, Op

fork_p = Primitive("autoloop_fork")
fork_p.def_abstract_eval(lambda failed: failed)


def close_forks(block: Block) -> None:
    ops: list[Op] = []
    for op in block.ops:
        for inner in op.blocks:
            close_forks(inner)
        fork = op.which.made_by("opaque") if op.name == "cond" else None
        if fork and fork.attrs["equation"].primitive is fork_p:
            at = ops.index(fork)
            op.blocks[0].ops[:0], op.inputs = ops[at + 1 :], fork.inputs
            del ops[at:]
        ops.append(op)
    block.ops = ops
