"""Hand to BLAS the loop nests that are matrix products. Other loops are better left to LLVM as they are."""

import math

from autoloop.backends.native.passes.sharing import is_large_product
from autoloop.ir import LOOPS, Block, Op, Value, copy_op, substitute, walk
from autoloop.passes import Note
from autoloop.passes.arrays.vectorise import vectorise
from autoloop.passes.cost import cost

MIN_COST = 1_000_000
MIN_GAIN = 4


def form_matrix_products(block: Block, notes: list[Note]) -> None:
    ops: list[Op] = []
    mapping: dict[Value, Value] = {}
    for op in block.ops:
        if op.name == "for" and op.steps and (trial := _as_products(op, notes)):
            ops += trial.ops
            mapping.update(zip(op.outputs, trial.results))
            continue
        for inner in op.blocks:
            form_matrix_products(inner, notes)
        ops.append(op)
    block.ops = ops
    if mapping:
        substitute(block, mapping)


def _as_products(loop: Op, notes: list[Note]) -> Block | None:
    if _product_rank(loop) < 3 or any(op.name == "exit" or is_large_product(op) for op in walk([loop])):
        return None
    if (before := cost([loop])) < MIN_COST:
        return None
    copy, changes = copy_op(loop, {}), list[Note]()
    vectorise(trial := Block([], [copy], list(copy.outputs)), "cpu", changes)
    if copy in trial.ops or not any(map(is_large_product, walk(trial.ops))) or MIN_GAIN * cost(trial.ops) > before:
        return None
    notes += changes
    return trial


def _product_rank(op: Op) -> float:
    """The most loops and axes around a product of two variables that is added up. A matrix product has three."""
    if op.blocks:
        inner = (_product_rank(each) for block in op.blocks for each in block.ops)
        return max(inner, default=-math.inf) + (op.name in LOOPS)
    if op.name == "dot":
        return 1 + sum(size > 1 for size in op.output.shape)
    if op.name in ("add", "sub", "reduce_sum") and op.output.kind == "f":
        for product in filter(None, (value.made_by("mul") for value in op.inputs)):
            if all(factor.data is None for factor in product.inputs):
                return sum(size > 1 for size in product.output.shape)
    return -math.inf
