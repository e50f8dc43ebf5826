"""Compile each nest of small steps to one CPU kernel.

XLA's runtime takes some 50 ns to start each operation, many times what a scalar one costs. A kernel has no such cost,
but it has one thread and cannot call a library: XLA fails to compile one that tries. So only operations known to stay
in generated code are let in, and dots, reductions and scatters are rewritten to forms that do.
"""

from collections.abc import Sequence

from autoloop.backends.xla import reductions
from autoloop.ir import LOOPS, PURE, REDUCTIONS, SCATTERS, Block, Op, Value, is_transcendental, walk
from autoloop.ir.builder import Builder, rewrite
from autoloop.passes.arrays import products
from autoloop.passes.cost import multiplications
from autoloop.passes.notes import Note
from autoloop.passes.scatters import can_loop, scatter_loop

# A loop with an operation on more elements than this keeps XLA's threads.
MAX_ELEMENTS = 1 << 18
MAX_TRANSCENDENTAL_ELEMENTS = 1 << 13
MAX_PRODUCT_MULTIPLICATIONS = 4096  # For a matrix product done as multiply-and-sum.
MAX_OPERATIONS = 1000  # XLA needs memory for a kernel that grows steeply with its length.
MIN_MATRIX_SIDE = 16  # From here on XLA's own matrix-vector code is the faster, and needs no library.


def form_kernels(block: Block, notes: list[Note]) -> None:
    for op in block.ops:
        if op.name in LOOPS and all(map(fits_kernel, ops := list(walk([op])))) and len(ops) <= MAX_OPERATIONS:
            op.kernel = True
            notes.append(Note("kernels", op.scope))
            for inner in op.blocks:
                rewrite(inner, _lower, again=True)
        else:
            for inner in op.blocks:
                form_kernels(inner, notes)


def fits_kernel(op: Op) -> bool:
    """Whether the operation itself, apart from its blocks, may be part of a kernel."""
    if op.blocks or op.name == "fence":
        return all(value.kind != "?" for value in op.outputs)
    if op.name not in PURE or op.name == "sort":
        return False
    if _elements(op) > (MAX_TRANSCENDENTAL_ELEMENTS if is_transcendental(op) else MAX_ELEMENTS):
        return False
    if op.name == "dot":
        limit = reductions.MAX_SINGLE_PRECISION_TERMS if products.reuses_nothing(op) else MAX_PRODUCT_MULTIPLICATIONS
        is_exact_enough = products.reuses_nothing(op) and op.output.dtype == "float64"
        fits = is_exact_enough or multiplications(op) <= limit
        return _stays_dot(op) or (fits and products.can_multiply_and_sum(op))
    if op.name in REDUCTIONS:
        return op.operand.size <= reductions.MAX_PLAIN_ELEMENTS or reductions.can_stream(op)
    return op.name not in SCATTERS or can_loop(op)


def _elements(op: Op) -> int:
    if op.name in ("reshape", "optimization_barrier"):
        return 0
    if op.name == "write" or op.name in SCATTERS:
        return max(value.size for value in op.inputs[1:])
    return max(value.size for value in op.outputs + op.inputs[op.name in ("read", "gather", "slice") :])


def _stays_dot(dot: Op) -> bool:
    return (
        products.is_matrix_vector(dot)
        and products.is_blas_type(*dot.inputs, dot.output)
        and min(size for value in dot.inputs for size in value.shape) >= MIN_MATRIX_SIDE
    )


def _lower(op: Op, out: Builder) -> Sequence[Value] | None:
    if op.name == "dot" and not _stays_dot(op):
        return [products.multiply_and_sum(op, out)]
    if op.name in REDUCTIONS and op.operand.size > reductions.MAX_PLAIN_ELEMENTS:
        return [reductions.streamed(op, out)]
    return [scatter_loop(op, out)] if op.name in SCATTERS else None
