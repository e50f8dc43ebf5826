"""Work out beforehand, as array operations, the costly parts of a sequential loop that need no earlier step.

    for i in range(n):                    bins = (x * 64).astype(int)
        counts[int(x[i] * 64)] += 1       for i in range(n): counts[bins[i]] += 1

Checks on those parts leave the loop with them. And an index that is ready early lets the processor overlap the steps.
"""

from collections.abc import Sequence

from autoloop.ir import Block, Op, Value, copy_op, dependents, is_simple, substitute
from autoloop.ir.builder import Builder, rewrite
from autoloop.passes.arrays.vectorise import largest_temporary, vectorise
from autoloop.passes.cost import cost
from autoloop.passes.dead_code import remove_dead_code

MIN_STEPS = 1024
MIN_CYCLES = 12  # Cheaper work is not worth storing and reading back.
MAX_TABLES = 4


def precompute(block: Block, platform: str) -> None:
    rewrite(block, lambda op, out: _split(op, platform, out))


def _split(loop: Op, platform: str, out: Builder) -> Sequence[Value] | None:
    if loop.name != "for" or not is_simple(loop.body):
        return None
    if not MIN_STEPS <= (loop.steps or 0) <= largest_temporary(loop):
        return None
    rest = copy_op(loop, {})
    flags = _flags(rest)
    tabled = _costly_inputs(rest, flags)
    if not 0 < len(tabled) <= MAX_TABLES:
        return None
    ahead = _ahead(rest, flags, tabled)
    vectorise(ahead, platform, [])
    if any(op.name == "for" and op.steps == loop.steps for op in ahead.ops):
        return None
    out.ops.extend(ahead.ops)
    reads = Builder()
    rows = [reads.row(table, rest.body.params[-1]) for table in ahead.results[len(flags) :]]
    substitute(rest.body, {value: reads.reshape(row, value.shape) for value, row in zip(tabled, rows)})
    rest.body.ops = reads.ops + rest.body.ops
    finals = dict(zip(flags, ahead.results))
    out.ops.append(rest)
    return [finals.get(position, value) for position, value in enumerate(rest.outputs)]


def _flags(loop: Op) -> list[int]:
    """The carries that only collect failed checks: each is the `or` of itself and of what needs no earlier step."""
    body, found = loop.body, []
    for position, (param, result) in enumerate(zip(body.params, body.results)):
        if param.shape or not result.made_by("or"):
            continue
        own = dependents(body, [param])
        others = dependents(body, [each for each in body.params[:-1] if each is not param])
        if [value for value in body.results if value in own] == [result] and result not in others:
            found.append(position)
    return found


def _costly_inputs(loop: Op, flags: list[int]) -> list[Value]:
    """The numbers that the sequential work takes from costly work which needs no earlier step."""
    body = loop.body
    sequential = dependents(body, [param for position, param in enumerate(body.params[:-1]) if position not in flags])
    early = dependents(body, body.params[-1:]) - dependents(body, body.params[:-1])
    taken = dict.fromkeys(value for op in body.ops if not sequential.isdisjoint(op.outputs) for value in op.inputs)
    return [
        value
        for value in taken
        if value in early and value.size == 1 and value.kind != "?" and _work(value, early) >= MIN_CYCLES
    ]


def _work(value: Value, early: set[Value]) -> float:
    makers, pending = set[Op](), [value]
    while pending:
        if (each := pending.pop()) in early and each.op and each.op not in makers:
            makers.add(each.op)
            pending += each.op.inputs
    return cost(makers)


def _ahead(loop: Op, flags: list[int], tabled: list[Value]) -> Block:
    """A loop that gives the final flags, then a table of each of `tabled`."""
    body = loop.body

    def step(inner: Builder, carries: list[Value], counter: Value) -> list[Value]:
        arguments = dict(enumerate(loop.inits)) | dict(zip(flags, carries))
        wanted = Block(body.params, body.ops, [*(body.results[position] for position in flags), *tabled])
        values = inner.inline(wanted, [*arguments.values(), counter])
        rows = zip(carries[len(flags) :], values[len(flags) :])
        return [*values[: len(flags)], *(inner.write(table, inner.reshape(row, [1]), [counter]) for table, row in rows)]

    out = Builder()
    tables = [out.full([loop.steps or 0], 0, value.dtype) for value in tabled]
    results = out.loop(loop.count, [*(loop.inputs[position] for position in flags), *tables], step, loop.source)
    block = Block([], out.ops, results)
    remove_dead_code(block)
    return block
