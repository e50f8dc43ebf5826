"""Make one pass of reductions that share work, such as the count and the sum of `x[mask].mean()`.

Apart, each would compute the mask, or read a stored one.
"""

from autoloop.backends.native.emit.fusion import is_light
from autoloop.ir import ELEMENTWISE, REDUCTIONS, Block, Op, Value, operands

MIN_ELEMENTS = 256
MAX_DEPTH = 8


def join_reductions(block: Block) -> None:
    """Gives `reductions` operations, with a name in `combines` for each operand."""
    waiting: dict[Op, set[Value]] = {}  # Those whose results nothing has used yet, and the work that they need.
    for op in list(block.ops):
        for inner in op.blocks:
            join_reductions(inner)
        if waiting:
            used = set(operands(op))
            waiting = {other: work for other, work in waiting.items() if used.isdisjoint(other.outputs)}
        if op.name not in REDUCTIONS or op.output.shape or op.operand.size < MIN_ELEMENTS or op.operand.kind == "c":
            continue
        work = _work(op.operand, MAX_DEPTH)
        if other := next((other for other in waiting if not work.isdisjoint(waiting[other])), None):
            work |= waiting.pop(other)
            combines = (*(other.attrs.get("combines") or [REDUCTIONS[other.name]]), REDUCTIONS[op.name])
            joined = Op("reductions", other.inputs + op.inputs, other.outputs + op.outputs, {"combines": combines})
            block.ops = [joined if each is op else each for each in block.ops if each is not other]
            op = joined
        waiting[op] = work


def _work(value: Value, depth: int) -> set[Value]:
    op = value.op
    if not depth or op is None or op.name not in ELEMENTWISE:
        return set()
    earlier = (_work(each, depth - 1) for each in op.inputs if each.shape == value.shape)
    return (set() if is_light(op) else {value}).union(*earlier)
