"""Sums of products: to a matrix product where that saves memory traffic, and back where XLA's `dot` is the slower."""

import math
from collections import Counter
from collections.abc import Sequence

from autoloop.ir import ELEMENTWISE, TRANSCENDENTAL, Block, Op, Value, use_counts
from autoloop.ir.builder import Builder, rewrite
from autoloop.passes.cost import multiplications

MIN_MULTIPLICATIONS = 512  # Below this a product is not worth a call to a library.


def form_products(block: Block) -> None:
    """`sum(a[:, :, None] * b[None], axis=1)` becomes `a @ b`."""
    rewrite(block, _contract)


def expand_products(block: Block) -> None:
    """Inner products, and products of a vector with the rows of a matrix that would be stored just for them."""
    uses = use_counts(block)

    def rule(op: Op, out: Builder) -> Sequence[Value] | None:
        if op.name != "dot" or not can_multiply_and_sum(op):
            return None
        by_rows = is_matrix_vector(op) and any(
            value.ndim == 2 and axes[0] == 1 and is_temporary(value, uses)
            for value, axes in zip(op.inputs, op.attrs["dimension_numbers"][0])
        )
        return [multiply_and_sum(op, out)] if by_rows or reuses_nothing(op) else None

    rewrite(block, rule)


def is_temporary(value: Value, uses: Counter[Value]) -> bool:
    """Whether the value is cheap work for one user. Transcendental functions are worth XLA's threads."""
    return value.op is not None and value.op.name in ELEMENTWISE - TRANSCENDENTAL and uses[value] <= 1


def _contract(op: Op, out: Builder) -> Sequence[Value] | None:
    product = op.inputs[0].made_by("mul") if op.name == "reduce_sum" else None
    if product is None or product.output.size < MIN_MULTIPLICATIONS or not is_blas_type(*product.inputs, op.output):
        return None
    shape = product.output.shape
    (left, left_axes), (right, right_axes) = (_unexpanded(value, shape, out) for value in product.inputs)
    summed = [axis for axis in op.attrs["axes"] if shape[axis] != 1]
    free = [axis for axis in left_axes + right_axes if axis not in summed]
    if not summed or not free or set(left_axes) & set(right_axes) != set(summed):
        return None
    if math.prod(shape[axis] for axis in free) != op.output.size:
        return None
    result = out.dot(left, right, [left_axes.index(axis) for axis in summed], [right_axes.index(a) for a in summed])
    return [out.reshape(out.transpose(result, [free.index(axis) for axis in sorted(free)]), op.output.shape)]


def _unexpanded(value: Value, shape: Sequence[int], out: Builder) -> tuple[Value, list[int]]:
    """A factor without the axes along which it is only repeated, and where its own axes lie in `shape`."""
    axes: Sequence[int] = range(value.ndim)
    if spread := value.made_by("broadcast"):
        value, axes = spread.operand, spread.attrs["axes"]
    kept = [axis for axis, size in zip(axes, value.shape) if size != 1]
    return out.reshape(value, [shape[axis] for axis in kept]), kept


def is_blas_type(*values: Value) -> bool:
    return all(value.dtype == values[0].dtype and value.kind == "f" and value.dtype.itemsize >= 4 for value in values)


def is_matrix_vector(dot: Op) -> bool:
    """Whether one operand is a vector that is contracted away, and the other a matrix."""
    (contracted, _), (batch, _) = dot.attrs["dimension_numbers"]
    return len(contracted) == 1 and not batch and sorted(value.ndim for value in dot.inputs) == [1, 2]


def multiply_and_sum(dot: Op, out: Builder) -> Value:
    contracted, batch = dot.attrs["dimension_numbers"]
    result = dot.output
    shape = [*result.shape, *(dot.left.shape[axis] for axis in contracted[0])]
    first_free = len(batch[0])
    factors = []
    for side, value in enumerate(dot.inputs):
        free = [axis for axis in range(value.ndim) if axis not in (*contracted[side], *batch[side])]
        places = [*range(len(batch[0])), *range(first_free, first_free + len(free)), *range(result.ndim, len(shape))]
        first_free += len(free)
        ordered = out.transpose(out.convert(value, result.dtype), [*batch[side], *free, *contracted[side]])
        factors.append(out.broadcast(ordered, shape, places))
    times, total = ("and", "reduce_or") if result.kind == "b" else ("mul", "reduce_sum")
    return out.reduce(total, out.apply(times, *factors), range(result.ndim, len(shape)))


def can_multiply_and_sum(dot: Op) -> bool:
    """Narrow floats are accumulated more precisely by a real `dot`."""
    return all(value.kind != "f" or value.dtype.itemsize >= 4 for value in (*dot.inputs, dot.output))


def reuses_nothing(dot: Op) -> bool:
    """Whether it is an inner product, or many of them side by side."""
    return all(value.size == multiplications(dot) for value in dot.inputs)
