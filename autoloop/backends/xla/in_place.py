"""Make sure that a loop updates its arrays in place.

XLA overwrites an array only if every read of the old contents must come first. Program order means nothing to it, and
it even moves a read down into a later operation that uses the result. When in doubt it copies the whole array, in
every step. So whatever was computed from the old contents and is still needed goes through a fence, together with the
array:

    x = a[j]; y = a[j + 1]              x = a[j]; y = a[j + 1]; a, x, y = fence(a, x, y)
    a[j] = y; a[j + 1] = x              a[j] = y; a[j + 1] = x

A write that is then read gets a fence too, or XLA would repeat the write inside the read, on the old contents.
"""

from collections import defaultdict

from autoloop.ir import ELEMENTWISE, LOOPS, PURE, SCATTERS, Block, Op, Value, has_effects, operands, origin, substitute
from autoloop.ir.builder import Builder
from autoloop.ir.ranges import Ranges

MIN_ELEMENTS = 16  # Smaller arrays are cheaper to copy than to fence.


def update_in_place(block: Block, platform: str, *, repeats: bool = False) -> None:
    if repeats:
        _read_first(block)
        _Fences(block, platform).place()
    for op in block.ops:
        for inner in op.blocks:
            update_in_place(inner, platform, repeats=repeats or op.name in LOOPS)


def overwritten(op: Op) -> list[Value]:
    """The arrays whose memory the operation would like to reuse."""
    if op.name == "write" or op.name in SCATTERS:
        arrays = op.inputs[:1]
    elif op.name in LOOPS:
        arrays = op.inits
    else:
        arrays = [
            source
            for branch in op.blocks
            for result in branch.results
            if (source := origin(result, branch)) is not result
        ]
    return [array for array in arrays if array.size >= MIN_ELEMENTS and array.kind != "?" and array.data is None]


def _last_uses(block: Block) -> dict[Value, int]:
    last = {value: time for time, op in enumerate(block.ops) for value in operands(op)}
    return last | dict.fromkeys(block.results, len(block.ops))


def _read_first(block: Block) -> None:
    """Put off a write, and all that needs it, until the old contents have been read. JAX code may read them later."""
    last_use = _last_uses(block)
    ordered: list[Op] = []
    held: list[Op] = []
    waiting: set[Value] = set()
    until = 0
    for time, op in enumerate(block.ops):
        later = [last for array in overwritten(op) if time < (last := last_use.get(array, 0)) < len(block.ops)]
        waits = bool(later) or not waiting.isdisjoint(operands(op))
        if waits and not has_effects(op):
            until = max([until, *later])
            held.append(op)
            waiting.update(op.outputs)
        elif waits:
            held.append(op)
            until = time
        else:
            ordered.append(op)
        if time >= until:
            ordered += held
            held, waiting = [], set()
    block.ops = ordered + held


class _Fences:
    def __init__(self, block: Block, platform: str) -> None:
        self.block, self.platform = block, platform
        self.operands = [operands(op) for op in block.ops]
        self.last_use = _last_uses(block)
        self.is_read = {
            value
            for op in block.ops
            if op.name in PURE
            for value in op.inputs[op.name == "write" or op.name in SCATTERS :]
        }
        self.out = Builder()
        self.fenced: dict[Value, Value] = {}
        self.split: set[Value] = set()  # Arrays that XLA now knows under two names, before and after a fence.

    def place(self) -> None:
        # An array that is still needed after its update has to be copied whatever we do.
        doomed = [
            [array for array in overwritten(op) if self.last_use.get(array) == time]
            for time, op in enumerate(self.block.ops)
        ]
        watched = {array for arrays in doomed for array in arrays}
        sources: dict[Value, set[Value]] = {}
        derived: dict[Value, list[Value]] = defaultdict(list)
        for time, op in enumerate(self.block.ops):
            arrays = [array for array in dict.fromkeys(doomed[time]) if self.needs_fence(op, time, array, derived)]
            if arrays:
                live = [value for array in arrays for value in derived[array] if self.last_use.get(value, 0) >= time]
                self.fence([*arrays, *live])
                self.split.update(live)
            watched.difference_update(doomed[time])
            behind = set(self.operands[time]).union(*(sources.get(value, ()) for value in self.operands[time]))
            behind &= watched
            for value in op.outputs:
                if value.kind != "?":
                    sources[value] = behind
                    for array in behind:
                        derived[array].append(value)
            substitute(Block([], [op], []), self.fenced)
            self.out.push(op)
            if not op.blocks and doomed[time] and op.output in self.is_read:
                self.fence([op.output])
        self.block.ops = self.out.ops
        self.block.results = [self.fenced.get(value, value) for value in self.block.results]

    def needs_fence(self, op: Op, time: int, array: Value, derived: dict[Value, list[Value]]) -> bool:
        values = derived[array]
        if any(self.last_use.get(value, 0) > time for value in values):
            return True
        if not values or op.name != "write":
            return False
        # Only the write uses the reads. XLA manages if it writes one element, or each where it was read.
        if array in self.split:
            return True
        return op.inputs[1].size > 1 and not all(_is_aligned(value, array, op) for value in values)

    def fence(self, values: list[Value]) -> None:
        # A broadcast is made again behind the fence, so that it is not stored.
        spread = {value: op for value in values[1:] if (op := value.made_by("broadcast"))}
        held = list(dict.fromkeys(spread[value].inputs[0] if value in spread else value for value in values))
        inputs = list(dict.fromkeys(self.fenced.get(value, value) for value in held))
        passed = dict(zip(inputs, self.out.fence(inputs, self.platform)))
        self.fenced.update({value: passed[self.fenced.get(value, value)] for value in held})
        for value, op in spread.items():
            if value not in held:
                self.fenced[value] = self.out.broadcast(self.fenced[op.inputs[0]], value.shape, op.attrs["axes"])


def _is_aligned(value: Value, array: Value, write: Op) -> bool:
    op = value.op
    if op is None or op.name != "read":
        return op is not None and (op.name in ELEMENTWISE or op.name == "reshape")
    same_shape = value.shape == write.update.shape
    return op.inputs[0] is array and same_shape and Ranges().same(op.inputs[1:], write.starts)
