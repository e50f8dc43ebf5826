"""Take the bounds checks out of a loop whose length is known only at run time.

Such a loop ends at a failed check, so it is a `while`, which cannot be vectorised. But an index that moves by a fixed
amount shows beforehand for how many steps it stays in its array. Those steps run first, as a counted loop with no
check. The loop as it was then takes the rest: as a rule none.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from autoloop.ir import PURE, Block, Op, Value, copy_op, defined, free_values, scalar, substitute, walk
from autoloop.ir.builder import Builder, rewrite
from autoloop.ir.ranges import MAX_DEPTH, Ranges, limits, stride
from autoloop.passes.counted import as_counted
from autoloop.passes.dead_code import remove_dead_code
from autoloop.passes.fold import fold
from autoloop.passes.forward import forward

MAX_OPERATIONS = 400  # In a body that is to be compiled twice.
MAX_STRIDE = 1 << 20


@dataclass
class _Index:
    """It is `first` in the first step, and is checked by `tests`, each of the form `index < constant`."""

    value: Value
    first: Value
    step: int
    tests: list[Op] = field(default_factory=list)


def split_checked_loops(block: Block) -> None:
    rewrite(block, _split)


def _split(loop: Op, out: Builder) -> Sequence[Value] | None:
    if loop.name != "while":
        return None
    ops = list(walk(loop.body.ops))
    if len(ops) > MAX_OPERATIONS or not all(op.name in PURE or op.name in ("cond", "for") for op in ops):
        return None
    unchecked, trial = copy_op(loop, {}), Builder()
    _take_back_checks(unchecked.body)
    runs = _drop_checks(unchecked, trial)
    if not runs:
        return None
    block = Block([], [unchecked], list(unchecked.outputs))
    for _ in range(2):
        fold(block)
        forward(block)
        remove_dead_code(block)
    rewrite(block, lambda op, inner: as_counted(op, inner, runs) if op is unchecked else None)
    if unchecked in block.ops:
        return None
    out.ops.extend([*trial.ops, *block.ops])
    loop.inputs = block.results
    return out.push(loop)


def _take_back_checks(body: Block) -> None:
    """Copy into the body the checks that were hoisted out of it."""
    inner, copies = Builder(), dict[Value, Value]()

    def take(value: Value, depth: int) -> None:
        op = value.made_by("lt", "not", "or", "convert", "select_n")
        if op and value not in copies and not value.shape and op.inputs[0].kind in "bi" and depth < MAX_DEPTH:
            for operand in op.inputs:
                if operand.kind == "b":
                    take(operand, depth + 1)
            if op.name == "lt" or any(operand in copies for operand in op.inputs):
                inner.push(copy_op(op, copies))

    for value in free_values(body):
        take(value, 0)
    substitute(body, copies)
    body.ops = inner.ops + body.ops


def _drop_checks(loop: Op, out: Builder) -> list[Value]:
    """Remove the checks on each index that moves steadily, or not at all.

    Returns, for each, a number of steps in which none would have failed.
    """
    counters = [position for position in range(loop.carries) if (by := stride(loop, position)) and by.constant == 1]
    if not counters:
        return []
    counter, start = loop.body.params[counters[0]], loop.inputs[counters[0]]
    inner, mapping, runs = Builder(), {}, []
    taken = inner.apply("sub", counter, start)
    for index in _checked_indices(loop, counter, start, out):
        least, most = _allowed(index)
        first = out.apply("min", out.apply("max", index.first, least), most)
        mapping[index.value] = inner.apply("add", first, inner.apply("mul", taken, index.step))
        mapping |= {test.output: scalar(test.right.constant > 0, bool) for test in index.tests}
        run = scalar(limits(counter.dtype)[1], counter.dtype)
        if index.step:
            room = out.apply("sub", most, first) if index.step > 0 else out.apply("sub", first, least)
            run = out.apply("add", room if abs(index.step) == 1 else out.apply("div", room, abs(index.step)), 1)
        runs.append(out.select(out.apply("eq", first, index.first), scalar(0, counter.dtype), run))
    substitute(loop.body, mapping)
    loop.body.results[counters[0]] = inner.apply("add", counter, 1)  # The counter may itself have been an index.
    loop.body.ops = inner.ops + loop.body.ops
    return runs


def _checked_indices(loop: Op, counter: Value, start: Value, out: Builder) -> list[_Index]:
    ops, ranges = list(walk(loop.body.ops)), Ranges()
    own = defined(loop.body).union(*(defined(block) for op in ops for block in op.blocks))
    sizes = _indexed_sizes(ops)
    found: dict[Value, _Index] = {}
    for test in ops:
        if test.name != "lt" or (value := test.left) not in sizes or value.dtype != counter.dtype:
            continue
        if not any(test.right.constant in (-size, 0, size) for size in sizes[value]):
            continue
        form = ranges.form(value)
        step, fixed = form.terms.get(counter, 0), form.without(counter)
        if abs(step) <= MAX_STRIDE and own.isdisjoint(fixed.terms):
            if value not in found:
                first = out.apply("add", fixed.build(out, value.dtype), out.apply("mul", start, step))
                found[value] = _Index(value, first, step)
            found[value].tests.append(test)
    return list(found.values())


def _indexed_sizes(ops: list[Op]) -> dict[Value, set[int]]:
    """The lengths of the axes that each integer picks from, as it is or wrapped round."""
    sizes = defaultdict(set)
    for op in ops:
        if op.name in ("read", "write"):
            for start, size in zip(op.starts, op.array.shape):
                for value in [start, *(wrap.cases if (wrap := start.made_by("select_n")) else ())]:
                    sizes[value].add(size)
    return sizes


def _allowed(index: _Index) -> tuple[int, int]:
    """The values that pass the tests. Where none limits them, they are kept clear of overflow."""
    bounds = [int(test.right.constant) for test in index.tests]
    far = limits(index.value.dtype)[1] // 4
    return max((n for n in bounds if n <= 0), default=-far), min((n - 1 for n in bounds if n > 0), default=far)
