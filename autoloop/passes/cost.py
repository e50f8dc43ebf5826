"""A rough estimate of running time on one CPU core, in cycles. It only has to rank two forms of the same loop."""

import math
from collections.abc import Callable, Iterable

from autoloop.ir import CUMULATIVE, LOOPS, SCATTERS, Op, Value, is_transcendental
from autoloop.ir.cropping import OPEN
from autoloop.ir.ranges import Ranges

VECTOR_LANES = 4
VECTOR_SETUP = 8  # Elements' worth of time that an array operation takes to start.
LOOP_STEP = 3
UNKNOWN_STEPS = 10_000
LIKELY_LENGTH = 16  # Of an axis without a bound.
SLOW_ARITHMETIC = 4  # Division and square roots.
TRANSCENDENTAL_CALL = 20
SATURATING_CONVERSION = 10  # Of a float to an integer.
IRREGULAR_ELEMENT = 2  # An element that vector instructions do not reach: gathered, transposed, or in a running sum.
SCATTERED_ELEMENT = 8
MATRIX_PRODUCT_SPEEDUP = 4  # Of a matrix product over a matrix-vector product, for each multiplication.


def cost(ops: Iterable[Op], steps: Callable[[Op], float] | None = None) -> float:
    """`steps` guesses how often a loop runs."""
    return sum(_cost(op, steps or _steps) for op in ops)


def multiplications(dot: Op) -> int:
    (contracted, _), _ = dot.attrs["dimension_numbers"]
    return _size(dot.output) * math.prod(_length(dot.left.shape[axis]) for axis in contracted)


def _length(bound: int) -> int:
    return LIKELY_LENGTH if bound >= OPEN else bound


def _size(value: Value) -> int:
    return math.prod(map(_length, value.shape))


def _cost(op: Op, steps: Callable[[Op], float]) -> float:
    if op.name in LOOPS:
        return steps(op) * (LOOP_STEP + sum(cost(block.ops, steps) for block in op.blocks))
    if op.name == "cond":
        return LOOP_STEP + sum(cost(branch.ops, steps) for branch in op.blocks) / len(op.blocks)
    if (
        op.name in ("reshape", "broadcast", "iota", "window", "regroup", "extend", "length", "optimization_barrier")
        or not op.outputs
    ):
        return 0
    if op.name == "dot":
        work = multiplications(op)
        reuses_both = work >= MATRIX_PRODUCT_SPEEDUP * max(map(_size, op.inputs))
        return _vectorised(work) / (MATRIX_PRODUCT_SPEEDUP if reuses_both else 1)
    if op.name in SCATTERS:
        return SCATTERED_ELEMENT * _size(op.update)
    if op.name in ("read", "write", "patch"):
        part = op.output if op.name == "read" else op.inputs[1]
        is_column = part.size > 1 and part.shape[-1] == 1 and op.inputs[0].shape[-1] > 1
        return IRREGULAR_ELEMENT * _size(part) if is_column else _vectorised(_size(part))
    size = _size(op.output) if op.name in ("gather", "slice") else max(map(_size, op.inputs + op.outputs))
    if op.name in ("gather", "slice", "transpose", "concatenate", "pad", "argmax", "argmin") or op.name in CUMULATIVE:
        return IRREGULAR_ELEMENT * size
    if is_transcendental(op) or op.name in ("sort", "opaque"):
        return TRANSCENDENTAL_CALL * _vectorised(size)
    if op.name == "convert" and op.inputs[0].kind == "f" and op.output.kind in "iu":
        return SATURATING_CONVERSION * _vectorised(size)
    return _vectorised(size) * (SLOW_ARITHMETIC if op.name in ("div", "rem", "sqrt", "rsqrt") else 1)


def _vectorised(size: int) -> float:
    return min(size, VECTOR_SETUP + size / VECTOR_LANES)


def _steps(loop: Op) -> float:
    if loop.steps is not None:
        return loop.steps
    return Ranges().bounds(loop.count)[1] / 2 if loop.name == "for" else UNKNOWN_STEPS
