"""In a sequential loop, do ahead of it, as one matrix product, the matrix-vector products that need no carry."""

from autoloop.ir import Block, Op, Value, dependents, substitute, walk
from autoloop.ir.builder import Builder, rewrite
from autoloop.passes.arrays import vectorise
from autoloop.passes.arrays.products import reuses_nothing
from autoloop.passes.cost import multiplications
from autoloop.passes.dead_code import remove_dead_code

MIN_STEPS = 8
MIN_MULTIPLICATIONS = 4096  # In one step.


def batch_products(block: Block, platform: str) -> None:
    def rule(loop: Op, out: Builder) -> None:
        if loop.name != "for" or loop.steps is None or loop.steps < MIN_STEPS:
            return
        body = loop.body
        dots = [op for op in body.ops if op.name == "dot" and multiplications(op) >= MIN_MULTIPLICATIONS]
        if not dots:
            return
        carried, varying = dependents(body, body.params[:-1]), dependents(body, body.params)
        for dot in dots:
            shares_matrix = sum(value in varying for value in dot.inputs) == 1 and not reuses_nothing(dot)
            fits = loop.steps * dot.output.size <= vectorise.MAX_TEMPORARY_ELEMENTS
            if shares_matrix and fits and dot.output not in carried and (rows := _all_rows(loop, dot, platform, out)):
                inner = Builder()
                row = inner.row(rows, body.params[-1])
                body.ops = inner.ops + [op for op in body.ops if op is not dot]
                substitute(body, {dot.output: row})

    rewrite(block, rule)


def _all_rows(loop: Op, dot: Op, platform: str, out: Builder) -> Value | None:
    """Make a loop that only stacks the products, and keep it if it vectorises."""

    def step(inner: Builder, carries: list[Value], counter: Value) -> list[Value]:
        (row,) = inner.inline(Block(loop.body.params[-1:], loop.body.ops, [dot.output]), [counter])
        return [inner.write(carries[0], inner.reshape(row, (1, *row.shape)), [counter, *[0] * row.ndim])]

    ahead = Builder()
    empty = ahead.full((loop.steps or 0, *dot.output.shape), 0, dot.output.dtype)
    trial = Block([], ahead.ops, ahead.loop(loop.count, [empty], step, loop.source))
    remove_dead_code(trial, effects=False)
    vectorise.vectorise(trial, platform, [])
    if any(op.blocks for op in walk(trial.ops)):
        return None
    out.ops.extend(trial.ops)
    return trial.results[0]
