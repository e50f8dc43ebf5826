"""Prepare a program for derivatives, so that no zero meets an infinite slope where the function is smooth."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from autoloop.ir import ELEMENTWISE, REDUCTIONS, Block, Op, Value, copy_op, free_values, substitute
from autoloop.ir.builder import Builder, rewrite

_STEEP = frozenset(
    [
        "sqrt",
        "rsqrt",
        "cbrt",
        "log",
        "log2",
        "log1p",
        "div",
        "pow",
        "integer_pow",
        "asin",
        "acos",
        "acosh",
        "atanh",
        "atan2",
        "exp",
        "exp2",
    ]
)
_MOVABLE = ELEMENTWISE.union(REDUCTIONS, ("reshape", "broadcast", "transpose", "dot", "optimization_barrier"))
_MOST_REPEATED = 16  # The items of an operation that may move into a loop.


def smooth(block: Block) -> bool:
    """Whether it changed anything."""
    powers: list[Op] = []

    def guard_power(op: Op, out: Builder) -> Sequence[Value] | None:
        """`0.0 ** 0` is `1.0 ** 0`, whose slope is not `0 * inf`."""
        if op.name != "pow" or op.right.kind != "f" or op.right.constant or op.left.constant is not None:
            return None
        base, exponent = (out.expand(value, op.output.shape) for value in op.inputs)
        is_corner = out.apply("and", out.apply("eq", base, 0), out.apply("eq", exponent, 0))
        op.inputs = [out.select(is_corner, base, out.full(base.shape, 1, base.dtype)), exponent]
        powers.append(op)
        return None

    rewrite(block, guard_power)
    return _sink(block) or bool(powers)


def _is_steep(op: Op) -> bool:
    if op.name == "integer_pow":
        return bool(op.attrs["y"] < 0)
    return op.name in _STEEP and not (op.name == "div" and op.right.constant)


def _sink(block: Block) -> bool:
    """Compute a steep value again in the arms that use it, if nothing else passes its derivative on."""
    steep: set[Value] = set()
    for op in block.ops:
        if op.name in _MOVABLE and _has_slope(op) and (_is_steep(op) or not steep.isdisjoint(op.inputs)):
            steep.update(op.outputs)
    for position, op in enumerate(block.ops):
        if op.name == "select_n" and not op.which.shape and not steep.isdisjoint(op.cases):
            block.ops[position] = Op("cond", [op.which], op.outputs, {}, [Block([], [], [x]) for x in op.cases])

    changed, uses = False, _Uses(block)
    for op in reversed(block.ops):
        if op.outputs and op.output in steep and uses.may_follow(op):
            for arm, is_repeated in uses.arms[op.output].items():
                copy = copy_op(op, {})
                substitute(arm, {op.output: copy.output})
                arm.ops.insert(0, copy)
                uses.note_arm(arm, op.inputs, is_repeated)
                changed = True
        else:
            uses.note(op, False)
    return any([changed, *(_sink(inner) for op in block.ops for inner in op.blocks)])


class _Uses:
    """The values whose derivatives are passed on in any case, and the arms that use each, in a loop or not."""

    def __init__(self, block: Block) -> None:
        self.always = set(block.results)
        self.arms: dict[Value, dict[Block, bool]] = defaultdict(dict)

    def note(self, op: Op, is_repeated: bool) -> None:
        if op.name == "cond":
            for arm in op.blocks:
                self.note_arm(arm, free_values(arm), is_repeated)
        elif _has_slope(op):
            self.always.update(op.inputs)
            for block in op.blocks:
                self.always.update(block.results)
                for inner in block.ops:
                    self.note(inner, True)

    def note_arm(self, arm: Block, values: Iterable[Value], is_repeated: bool) -> None:
        for value in values:
            self.arms[value][arm] = is_repeated

    def may_follow(self, op: Op) -> bool:
        is_small = all(value.size <= _MOST_REPEATED for value in op.inputs + op.outputs)
        return op.output not in self.always and (is_small or not any(self.arms[op.output].values()))


def _has_slope(op: Op) -> bool:
    return any(value.kind in "fc" for value in op.outputs)
