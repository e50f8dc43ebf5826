"""Matrix products: large ones by the BLAS that NumPy uses, and the rest as sums."""

import math
from collections.abc import Sequence

import numpy as np

from autoloop.backends.native.emit.cells import Cell, View
from autoloop.backends.native.emit.emitter import Emitter
from autoloop.backends.native.emit.reductions import reduce
from autoloop.backends.native.emit.ufunc_loops import call_loop
from autoloop.ir import Op

MIN_MULTIPLICATIONS = 256  # In each product of a batch, for BLAS.


def dot(e: Emitter, op: Op) -> Sequence[Cell]:
    contracted, batch = op.attrs["dimension_numbers"]
    result, factors, free_shapes = op.output, [], []
    for value, summed, paired in zip(op.inputs, contracted, batch):
        free = [axis for axis in range(value.ndim) if axis not in (*summed, *paired)]
        cell = e.moves.transpose(e.cell(value), [*paired, *free, *summed])
        factors.append(cell if cell.dtype == result.dtype else e.map("convert", result.dtype, cell))
        free_shapes.append([value.shape[axis] for axis in free])
    summed_shape = [op.left.shape[axis] for axis in contracted[0]]
    (rows, columns), terms = map(math.prod, free_shapes), math.prod(summed_shape)
    if result.kind in "fc" and min(rows, columns, terms) > 1 and rows * columns * terms >= MIN_MULTIPLICATIONS:
        count = result.size // (rows * columns)
        left, right = (_matrices(e, cell, (count, size, terms)) for cell, size in zip(factors, (rows, columns)))
        return [e.memory.reshaped(_matmul(e, left, e.moves.transpose(right, (0, 2, 1))), result.shape)]

    shape, shared = (*result.shape, *summed_shape), len(batch[0])
    middle, last = shared + len(free_shapes[0]), range(result.ndim, len(shape))
    left_cell = e.moves.broadcast(factors[0], shape, [*range(middle), *last])
    right_cell = e.moves.broadcast(factors[1], shape, [*range(shared), *range(middle, result.ndim), *last])
    return [reduce(e, "or" if result.kind == "b" else "add", e.map("mul", result.dtype, left_cell, right_cell), last)]


def _matrices(e: Emitter, cell: Cell, shape: tuple[int, int, int]) -> View:
    """A stack of matrices whose rows or columns are contiguous."""
    view = e.moves.reshape(cell, shape) if isinstance(cell, View) else None
    if view is not None:
        unit, (_, *strides) = cell.dtype.itemsize, view.place.strides
        for near, far, length in (strides[1], strides[0], shape[2]), (strides[0], strides[1], shape[1]):
            if near == unit and isinstance(far, int) and far >= length * unit:
                return view
    stored = e.memory.reshaped(e.memory.stored(cell), shape)
    assert isinstance(stored, View)
    return stored


def _matmul(e: Emitter, left: View, right: View) -> View:
    sizes = [*left.shape, right.shape[2]]
    result = e.memory.allocate((*left.shape[:2], right.shape[2]), left.dtype)
    views = left, right, result
    steps = [view.place.strides[0] for view in views] + [stride for view in views for stride in view.place.strides[1:]]
    call_loop(e, np.matmul, views, sizes, steps)
    e.loops.burn(math.prod(sizes) // 4)
    return result
