"""Which arrays of a block are stored, and which updates are on their way to which result."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from autoloop.ir import ELEMENTWISE, LOOPS, SCATTERS, Block, Op, Value, free_values
from autoloop.passes.cost import multiplications

REARRANGEMENTS = frozenset({"reshape", "transpose", "rev"})
VIEWS = REARRANGEMENTS | {"read", "slice", "broadcast", "window"}
_MANY: frozenset[Hashable] = frozenset({"once", "again"})


def stored_values(block: Block) -> set[Value]:
    """The results of elementwise work that more than one loop would otherwise compute."""
    stored: set[Value] = set()
    readers: dict[Value, set[Hashable]] = defaultdict(set)
    for position, value in enumerate(block.results):
        readers[value].add(position)
    for op in reversed(block.ops):
        own: set[Hashable] = {op}
        if op.name in ELEMENTWISE or op.name in VIEWS or op.name == "gather":
            own = set(list(readers[op.output])[:2]) if op.output.size > 1 else own
            if len(own) > 1 and op.name not in VIEWS and not is_light(op):
                stored.add(op.output)
                own = {op}
            elif op.name not in ELEMENTWISE:
                own = {(op, reader) for reader in own}
        for value in op.inputs:
            readers[value] |= _MANY if _repeats(op, value) else own
        for inner in op.blocks:
            for value in free_values(inner):
                readers[value] |= _MANY
    return stored


def _repeats(op: Op, value: Value) -> bool:
    if op.name == "dot":
        return multiplications(op) > value.size
    return (op.name in ELEMENTWISE or op.name in ("broadcast", "gather")) and op.output.size > value.size


def is_light(op: Op) -> bool:
    """A mask, or the choice that it makes. As a recipe it can become the bounds of a loop."""
    return _is_mask(op.which if op.name == "select_n" else op.output, 12) and (
        op.name != "select_n" or any(_is_mask(case, 2) for case in op.cases)
    )


def _is_mask(value: Value, depth: int) -> bool:
    """Whether it is cheap integer work on positions and scalars."""
    if value.size == 1 or value.made_by("iota"):
        return True
    op = value.op
    if op is None or depth <= 0 or op.name in ("div", "rem", "window"):
        return False
    is_cheap = op.name in VIEWS or (op.name in ELEMENTWISE and value.kind in "biu")
    return is_cheap and all(_is_mask(each, depth - 1 - (len(op.inputs) > 1)) for each in op.inputs)


def updates_of(block: Block, roots: set[Value]) -> set[Value]:
    """The roots, and what the block makes of them by changing some of their elements."""
    found = set(roots)

    def visit(block: Block) -> None:
        for op in block.ops:
            for branch in op.blocks if op.name == "cond" else ():
                visit(branch)
            found.update(value for value in op.outputs if value.size > 1 and not found.isdisjoint(earlier(value)))

    visit(block)
    return found


def earlier(value: Value) -> Iterator[Value]:
    """The arrays that this one may be an update of."""
    if (op := value.op) is None:
        return
    if op.name in ("write", "patch") or op.name in SCATTERS or op.name in REARRANGEMENTS:
        yield op.inputs[0]
    elif op.name in LOOPS:
        yield op.inputs[op.outputs.index(value)]
    elif op.name == "cond":
        yield from (branch.results[op.outputs.index(value)] for branch in op.blocks)
    elif op.name == "select_n":
        yield from op.cases


def lineage(result: Value, updates: set[Value], roots: set[Value]) -> set[Value]:
    """The updates that lead from a root to the result. Each may be made in the result's own buffer."""
    found, pending = set(), [result]
    while pending:
        if (value := pending.pop()) in updates and value not in found:
            found.add(value)
            sources = [] if value in roots else [each for each in earlier(value) if each in updates]
            pending += sources[:1] if value.made_by("select_n") else sources
    return found
