"""Move work that is the same in every step out of its loop."""

from autoloop.ir import ELEMENTWISE, LOOPS, MOVES, PURE, Block, Op, Value, copy_op, defined, substitute
from autoloop.ir.builder import Builder, rewrite

# The most work to do ahead of a loop that may not run at all. An outermost loop is reached once, so there it may be
# anything that takes time linear in its data.
MAX_SPECULATED_ELEMENTS = 1024


def hoist(block: Block, *, differentiable: bool = False) -> None:
    def rule(op: Op, out: Builder) -> None:
        if op.name in LOOPS:
            for inner in op.blocks:
                _hoist(inner, bool(op.steps), differentiable, out)

    rewrite(block, rule)


def _hoist(body: Block, runs: bool, differentiable: bool, out: Builder) -> None:
    varying = defined(body)
    copies: dict[Value, Value] = {}
    moved: dict[Value, Value] = {}
    # Broadcasts, counts and masks cost nothing when fused into their users, and memory traffic when stored. They
    # stay in the loop, with a copy outside for what is hoisted.
    free: set[Value] = set()
    kept = []
    for op in body.ops:
        if op.name in PURE and varying.isdisjoint(op.inputs):
            stays = _is_free(op, free)
            if runs or (stays and not differentiable) or _may_speculate(op, differentiable, out.depth):
                varying.difference_update(op.outputs)
                outputs = out.push(copy_op(op, copies))
                if not stays:
                    moved.update(zip(op.outputs, outputs))
                    continue
                free.update(op.outputs)
        kept.append(op)
    body.ops = kept
    if moved:
        substitute(body, moved)


def _is_free(op: Op, free: set[Value]) -> bool:
    if op.name in ("broadcast", "iota"):
        return True
    fuses = op.name in ELEMENTWISE or op.name in ("reshape", "window", "optimization_barrier")
    return fuses and op.output.size > 1 and all(value in free or not value.shape for value in op.inputs)


def _may_speculate(op: Op, differentiable: bool, depth: int) -> bool:
    # If the loop does not run, the gradient of hoisted arithmetic is zero times a slope that may be infinite.
    if differentiable and op.name not in MOVES and any(value.kind in "fc" for value in op.outputs):
        return False
    if all(value.size <= MAX_SPECULATED_ELEMENTS for value in op.outputs + op.inputs[op.name in ("read", "window") :]):
        return True
    return depth == 0 and op.name not in ("dot", "sort")
