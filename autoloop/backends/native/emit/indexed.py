"""Gathers and scatters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import lax

from autoloop.backends.native.emit.cells import Cell, Picked, Same, axes_of, given_lengths
from autoloop.backends.native.emit.elements import INDEX
from autoloop.backends.native.emit.emitter import Emitter
from autoloop.backends.native.emit.loops import Span
from autoloop.backends.native.emit.nests import element_cost
from autoloop.backends.native.emit.scalars import literal
from autoloop.backends.native.emit.text import Int
from autoloop.ir import Op

_BOOL = np.dtype(bool)


def _position(
    e: Emitter, array: Cell, window: Sequence[int], numbers: Any, indices: Cell, index: Sequence[Int]
) -> tuple[list[Int], str]:
    """Where in the array an element of the windows lies, clamped, and whether its window fits.

    `numbers` are the five lists of axes, which gathers and scatters have under different names.
    """
    text, (window_axes, collapsed, indexed, batched, indices_batched) = e.text, numbers
    shape, lengths = array.shape, e.moves.lengths(array)
    batch = [each for axis, each in enumerate(index) if axis not in window_axes]
    offsets = (index[axis] for axis in window_axes)
    position = [0 if axis in (*collapsed, *batched) else next(offsets) for axis in range(len(shape))]
    for axis, source in zip(batched, indices_batched):
        position[axis] = batch[source]
    fits = []
    for column, axis in enumerate(indexed):
        start = e.scalars.convert(e.elements.get(indices, [*batch, column]), indices.dtype, INDEX)
        room = text.sub(lengths[axis], window[axis])
        fits.append(text.compare("ult", start, text.add(room, 1)))
        room = text.greatest(room, 0)
        is_unsigned = indices.dtype.kind == "u"
        clamped = text.intrinsic("umin", "i64", start, room) if is_unsigned else text.clamp(start, 0, room)
        position[axis] = text.add(position[axis], clamped)
    return position, text.all(fits)


def _lengths(
    e: Emitter, shape: Sequence[int], array: Cell, window: Sequence[int], numbers: Any, indices: Cell
) -> list[Int]:
    """Of the windows together, whose bounds are `shape`."""
    window_axes, collapsed, indexed, batched, _ = numbers
    is_whole = [size == part and axis not in indexed for axis, (size, part) in enumerate(zip(array.shape, window))]
    e.moves.require_fixed(array, (k for k, part in enumerate(window) if k in batched or not (is_whole[k] or part == 1)))
    e.moves.require_fixed(array, (k for k, part in enumerate(window) if part == 1 and k not in indexed))
    lengths = (n if whole else part for n, whole, part in zip(e.moves.lengths(array), is_whole, window))
    own = (length for axis, length in enumerate(lengths) if axis not in (*collapsed, *batched))
    batch = iter(e.moves.lengths(indices))
    return [next(own if axis in window_axes else batch) for axis in range(len(shape))]


def gather(e: Emitter, op: Op) -> Sequence[Cell]:
    shape, dtype = op.output.shape, op.output.dtype
    fill = literal(np.asarray(op.attrs["fill_value"] or 0).astype(dtype)[()], dtype)
    if op.array.size == 0:
        return [Same(shape, dtype, fill)]

    def pick(inputs: Sequence[Cell], index: Sequence[Int]) -> str:
        array, indices = inputs
        position, fits = _position(e, array, op.attrs["slice_sizes"], op.attrs["dimension_numbers"], indices, index)
        element = e.elements.get(array, position)
        fills = op.attrs["mode"] == lax.GatherScatterMode.FILL_OR_DROP
        return e.scalars.choose(fits, _BOOL, (fill, element), dtype) if fills else element

    array, indices = e.cell(op.array), e.cell(op.indices)
    lengths = _lengths(e, shape, array, op.attrs["slice_sizes"], op.attrs["dimension_numbers"], indices)
    return [Picked(shape, dtype, (array, indices), axes_of(shape), pick, lengths=given_lengths(lengths, shape))]


def can_scatter(op: Op) -> bool:
    """A plain scatter with an update function is `x.at[i].apply(f)`."""
    if op.name == "scatter":
        return op.attrs["update_jaxpr"] is None
    return op.output.kind != "c" or op.name not in ("scatter-min", "scatter-max")


def scatter(e: Emitter, op: Op) -> Sequence[Cell]:
    if op.update.size == 0:
        return [e.cell(op.array)]
    indices, update, numbers = e.cell(op.indices), e.cell(op.update), op.attrs["dimension_numbers"]
    target = e.claim(op.array, op.output)
    indices, update = (e.memory.detached(cell, target.buffer) for cell in (indices, update))
    target = e.memory.changed(target)
    sizes = (update.shape[axis] for axis in numbers.update_window_dims)
    collapsed = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    window = [1 if axis in collapsed else next(sizes) for axis in range(op.array.ndim)]

    def put(index: list[Int]) -> None:
        position, fits = _position(e, target, window, numbers, indices, index)
        with e.text.when("true" if op.attrs["mode"] == lax.GatherScatterMode.CLIP else fits):
            value = e.elements.get(update, index)
            if op.name != "scatter":
                value = e.scalars.apply(op.name[8:], target.dtype, e.elements.get(target, position), value)
            e.elements.put(target, position, value)

    lengths = map(
        e.nests.shorter,
        _lengths(e, update.shape, target, window, numbers, indices),
        e.moves.lengths(update),
        update.shape,
    )
    e.nests.each([Span(0, length, size) for length, size in zip(lengths, update.shape)], put, element_cost(update) + 4)
    return [e.memory.changed(target)]
