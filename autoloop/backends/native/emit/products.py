"""Matrix products: large ones by the BLAS that NumPy uses, and the rest as sums."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from autoloop.backends.native.emit.cells import Cell, View, given_lengths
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
        return [_by_blas(e, factors, len(batch[0]), len(summed_shape), result.shape)]

    shape, shared = (*result.shape, *summed_shape), len(batch[0])
    middle, last = shared + len(free_shapes[0]), range(result.ndim, len(shape))
    left_cell = e.moves.broadcast(factors[0], shape, [*range(middle), *last])
    right_cell = e.moves.broadcast(factors[1], shape, [*range(shared), *range(middle, result.ndim), *last])
    return [reduce(e, "or" if result.kind == "b" else "add", e.map("mul", result.dtype, left_cell, right_cell), last)]


def _by_blas(e: Emitter, factors: Sequence[Cell], paired: int, summed: int, shape: Sequence[int]) -> View:
    """Each factor has the `paired` axes first and the `summed` ones last."""
    text, (ours, theirs) = e.text, map(e.moves.lengths, factors)
    for axis in (*range(paired), *range(-summed, 0)):
        ours[axis] = theirs[axis] = e.nests.shorter(ours[axis], theirs[axis], factors[0].shape[axis])
    left, right = (_matrices(e, e.moves.cropped(*each), paired, summed) for each in zip(factors, (ours, theirs)))
    result = e.memory.allocate(shape, left.dtype, [*ours[:-summed], *theirs[paired:-summed]])
    sizes, unit = [*e.moves.lengths(left), e.moves.lengths(right)[1]], left.dtype.itemsize
    row = text.mul(sizes[3], unit)
    steps = [left.place.strides[0], right.place.strides[0], text.mul(sizes[1], row)]
    steps += [*left.place.strides[1:], *right.place.strides[:0:-1], row, unit]
    call_loop(e, np.matmul, (left, right, result), sizes, steps)
    e.loops.burn(text.quotient(text.exact_product(sizes), 4))
    return result


def _matrices(e: Emitter, cell: Cell, paired: int, summed: int) -> View:
    """A stack of matrices whose rows or columns are contiguous."""
    groups = slice(paired), slice(paired, -summed), slice(-summed, None)
    shape = [math.prod(cell.shape[group]) for group in groups]
    view = e.moves.reshape(cell, shape) if isinstance(cell, View) else None
    if view is not None:
        unit, (_, *strides) = cell.dtype.itemsize, view.place.strides
        for near, far, axis in (strides[1], strides[0], 2), (strides[0], strides[1], 1):
            is_cropped = bool(view.limits[axis])
            if near == unit and (
                far >= (1 if is_cropped else shape[axis]) * unit if isinstance(far, int) else is_cropped
            ):
                return view
    stored, lengths = e.memory.stored(cell), [e.text.product(e.moves.lengths(cell)[group]) for group in groups]
    place = e.moves.packed(shape, lengths, cell.dtype.itemsize)
    return replace(stored, shape=tuple(shape), place=place, lengths=given_lengths(lengths, shape))
