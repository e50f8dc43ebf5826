"""Run the steps of a loop side by side, as array operations, where they are proven independent.

Inner loops go first, so the body of an outer one may already work on slices. Each step is a lane.
`carries` sorts what the loop carries; `lanes` and `slabs` widen the body.
The result is kept only if it is estimated to be no slower.
"""

import math
from collections.abc import Sequence

from autoloop.ir import CROPPING, PURE, SCATTERS, Block, Op, Value, copy_op, operands, scalar, walk
from autoloop.ir.builder import Builder, rewrite
from autoloop.ir.ranges import Ranges
from autoloop.passes.arrays.masks import has_narrow_window
from autoloop.passes.arrays.products import form_products
from autoloop.passes.arrays.vectorise.carries import Plan, make_plan
from autoloop.passes.arrays.vectorise.lanes import Lanes, Unsupported
from autoloop.passes.cost import cost
from autoloop.passes.dead_code import remove_dead_code
from autoloop.passes.fold import fold
from autoloop.passes.notes import Note
from autoloop.passes.selects import flatten_conditionals
from autoloop.passes.share import share

_WIDENED = PURE - CROPPING | {"for", "cond"}
MIN_STEPS = 2
# Temporaries may be this large, or as large as the loop's own arrays. Beyond that the lanes run in blocks.
MAX_TEMPORARY_ELEMENTS = 1 << 22
# A loop of unknown length runs in blocks of about a sixteenth of its greatest length, then step by step.
MIN_BLOCK, MAX_BLOCK, MAX_BLOCK_ACCELERATOR = 32, 256, 1 << 14
BLOCKS_PER_LOOP = 16
MAX_COST_RATIO = 1.0  # Of the estimate for the new form to that for the loop.
MAX_INNER_LOOP_COST_RATIO = 0.6  # The same where a sequential loop remains inside: its carries leave the registers.


def vectorise(block: Block, platform: str, notes: list[Note]) -> None:
    def rule(loop: Op, out: Builder) -> Sequence[Value] | None:
        if loop.name != "for" or (loop.steps is not None and loop.steps < MIN_STEPS):
            return None
        if not all(op.name in _WIDENED for op in walk(loop.body.ops)):
            return None
        try:
            trial = _vectorised(loop, platform)
        except Unsupported:
            return None
        if trial is None or (platform == "cpu" and not _pays(loop, trial)):
            return None
        notes.append(Note("vectorise", loop.scope))
        for op in trial.ops:
            op.source = op.source or loop.source
        out.ops.extend(trial.ops)
        return trial.results

    rewrite(block, rule)


def largest_temporary(loop: Op) -> int:
    return max(MAX_TEMPORARY_ELEMENTS, *(value.size for value in operands(loop)))


def _pays(loop: Op, trial: Block) -> bool:
    # A scatter is a serial loop on the CPU too, and needs its operands stored first.
    if any(op.name in SCATTERS for op in walk(trial.ops)) or has_narrow_window(loop):
        return False
    is_nest = any(op.name == "for" for op in walk(loop.body.ops))
    ratio = MAX_INNER_LOOP_COST_RATIO if is_nest else MAX_COST_RATIO
    return cost(trial.ops) <= ratio * cost([loop])


def _vectorised(loop: Op, platform: str) -> Block | None:
    flat = copy_op(loop, {})
    flatten_conditionals(flat.body, math.inf)
    _tidy(flat.body)
    plan = make_plan(flat)
    if plan is None:
        return None
    if loop.steps is None:
        longest = Ranges().bounds(loop.count)[1]
        lanes = min(
            max(longest // BLOCKS_PER_LOOP, MIN_BLOCK), MAX_BLOCK if platform == "cpu" else MAX_BLOCK_ACCELERATOR
        )
        lanes = 1 << (lanes.bit_length() - 1)
        if longest < 4 * lanes:
            return None
    else:
        lanes = loop.steps
    trial = _in_blocks(loop, plan, lanes)
    allowed = largest_temporary(loop)
    needed = max((value.size for op in walk(trial.ops) for value in op.outputs if op.name != "broadcast"), default=0)
    if needed <= allowed:
        return trial
    lanes = lanes * allowed // needed
    return _in_blocks(loop, plan, lanes) if lanes >= MIN_STEPS else None


def _in_blocks(loop: Op, plan: Plan, lanes: int) -> Block:
    def whole_block(inner: Builder, carries: list[Value], number: Value) -> list[Value]:
        return Lanes(plan, inner, inner.apply("mul", number, lanes), lanes).run(carries)

    def single_step(inner: Builder, carries: list[Value], counter: Value) -> list[Value]:
        return inner.inline(loop.body, [*carries, inner.apply("add", done, counter)])

    out = Builder()
    *carries, count = loop.inputs
    if loop.steps is None:
        blocks = out.apply("div", out.apply("max", count, 0), lanes)
        carries = out.loop(blocks, carries, whole_block, loop.source)
        done = out.apply("mul", blocks, lanes)
        carries = out.loop(out.apply("rem", count, lanes), carries, single_step, loop.source)
    else:
        rest = loop.steps if lanes == loop.steps else loop.steps % lanes
        if rest < loop.steps:
            carries = out.loop(scalar(loop.steps // lanes, count.dtype), carries, whole_block, loop.source)
        if rest:
            carries = Lanes(plan, out, scalar(loop.steps - rest, count.dtype), rest).run(carries)
    trial = Block([], out.ops, carries)
    fold(trial)
    form_products(trial)
    _tidy(trial)
    return trial


def _tidy(block: Block) -> None:
    fold(block)
    share(block)
    remove_dead_code(block)
