"""What a block holds, and what depends on what."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from autoloop.ir.nodes import Block, Op, Value
from autoloop.ir.operations import LOOPS, PURE, SCATTERS, TRANSCENDENTAL


def walk(ops: Iterable[Op]) -> Iterator[Op]:
    """The operations and all those nested in them, in program order."""
    for op in ops:
        yield op
        for block in op.blocks:
            yield from walk(block.ops)


def is_simple(block: Block) -> bool:
    """Whether the block is straight-line code that is safe to run when it need not."""
    return all(op.name in PURE for op in block.ops)


def is_transcendental(op: Op) -> bool:
    """Whether each element costs a call of a mathematical function, or as much."""
    return op.name in TRANSCENDENTAL or (op.name in ("abs", "sqrt", "div") and op.inputs[0].kind == "c")


def use_counts(block: Block) -> Counter[Value]:
    """How often each value is used, at any depth."""
    counts = Counter(block.results)
    for op in walk(block.ops):
        counts.update(op.inputs)
        for inner in op.blocks:
            counts.update(inner.results)
    return counts


def has_effects(op: Op) -> bool:
    return any(
        inner.name == "exit" or (inner.name == "opaque" and inner.attrs["equation"].effects) for inner in walk([op])
    )


def operands(op: Op) -> list[Value]:
    """The inputs of `op`, and the outer values that its blocks use."""
    if not op.blocks:
        return op.inputs
    used = dict.fromkeys(op.inputs)
    for block in op.blocks:
        used.update(dict.fromkeys(free_values(block)))
    return list(used)


def free_values(block: Block) -> list[Value]:
    used = dict.fromkeys(value for op in block.ops for value in operands(op))
    used.update(dict.fromkeys(block.results))
    own = defined(block)
    return [value for value in used if value not in own]


def defined(block: Block) -> set[Value]:
    """The values that belong to the block itself."""
    return {*block.params, *(value for op in block.ops for value in op.outputs)}


def origin(value: Value, block: Block) -> Value:
    """The parameter, outer value or new array that `block` turned into `value` by updating parts of it."""
    own = set(block.ops)
    while (op := value.op) is not None and op in own:
        position = op.outputs.index(value)
        if op.name in ("write", "patch") or op.name in SCATTERS:
            value = op.inputs[0]
        elif op.name in LOOPS and position < op.carries:
            if origin(op.body.results[position], op.body) is not op.body.params[position]:
                break
            value = op.inputs[position]
        elif op.name == "cond":
            sources = {origin(branch.results[position], branch) for branch in op.blocks}
            if len(sources) > 1:
                break
            value = sources.pop()
        else:
            break
    return value


def follow(block: Block, versions: set[Value], accepts: Callable[[Op, list[int]], bool]) -> list[int] | None:
    """Track the versions of one variable through loops and branches, and give the results that hold one.

    `accepts` sees each other operation that uses one, with the positions of those operands, and adds to `versions`
    what it makes. None if it declines, or if a version decides a branch or leaves its place in a loop.
    """
    for op in block.ops:
        places = [place for place, value in enumerate(op.inputs) if value in versions]
        if op.name in LOOPS:
            if places and places[-1] >= op.carries:
                return None
            for values in (op.outputs, *(inner.params for inner in op.blocks)):
                versions.update(values[place] for place in places)
            if [follow(inner, versions, accepts) for inner in op.blocks] != [*[[]] * (len(op.blocks) - 1), places]:
                return None
        elif op.blocks:
            first, *others = [follow(branch, versions, accepts) for branch in op.blocks]
            if places or first is None or any(other != first for other in others):
                return None
            versions.update(op.outputs[place] for place in first)
        elif places and not accepts(op, places):
            return None
    return [place for place, value in enumerate(block.results) if value in versions]


def dependents(block: Block, seeds: Iterable[Value]) -> set[Value]:
    """The seeds and every value in the block, at any depth, that is computed from one."""
    found = set(seeds)

    def visit(ops: list[Op]) -> None:
        for op in ops:
            if op.name in LOOPS:
                visit_loop(op)
            elif op.blocks:
                for branch in op.blocks:
                    visit(branch.ops)
                for position, output in enumerate(op.outputs):
                    if not found.isdisjoint([*op.inputs, *(branch.results[position] for branch in op.blocks)]):
                        found.add(output)
            elif not found.isdisjoint(op.inputs):
                found.update(op.outputs)

    def visit_loop(loop: Op) -> None:
        # Starting from what an earlier visit found keeps a deep nest from taking exponential time.
        pairs = enumerate(zip(loop.inputs, loop.body.params))
        reached = {position for position, (value, param) in pairs if value in found or param in found}
        while True:
            for inner in loop.blocks:
                found.update(inner.params[position] for position in reached)
                visit(inner.ops)
            more = {position for position in range(loop.carries) if loop.body.results[position] in found}
            if more <= reached:
                break
            reached |= more
        control = loop.blocks[0].results if loop.name == "while" else loop.inputs[loop.carries :]
        controlled = not found.isdisjoint(control)
        for position, (output, result) in enumerate(zip(loop.outputs, loop.body.results)):
            if controlled or position in reached or result in found:
                found.add(output)

    visit(block.ops)
    return found
