"""Gathers, scatters and short sorts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import lax

from autoloop.backends.native.emit.cells import Cell, Picked, Same, axes_of
from autoloop.backends.native.emit.elements import INDEX
from autoloop.backends.native.emit.emitter import Emitter
from autoloop.backends.native.emit.loops import Span
from autoloop.backends.native.emit.nests import element_cost, spans_of
from autoloop.backends.native.emit.scalars import literal
from autoloop.backends.native.emit.text import Int
from autoloop.ir import Op
from autoloop.ir.builder import replaced

MAX_INSERTION_SORT = 48
_BOOL = np.dtype(bool)


def _position(
    e: Emitter, shape: Sequence[int], window: Sequence[int], numbers: Any, indices: Cell, index: Sequence[Int]
) -> tuple[list[Int], str]:
    """Where in the array of `shape` an element of the windows lies, clamped, and whether its window fits.

    `numbers` are the five lists of axes, which gathers and scatters have under different names.
    """
    text, (window_axes, collapsed, indexed, batched, indices_batched) = e.text, numbers
    batch = [each for axis, each in enumerate(index) if axis not in window_axes]
    offsets = (index[axis] for axis in window_axes)
    position = [0 if axis in (*collapsed, *batched) else next(offsets) for axis in range(len(shape))]
    for axis, source in zip(batched, indices_batched):
        position[axis] = batch[source]
    fits = []
    for column, axis in enumerate(indexed):
        start = e.scalars.convert(e.elements.get(indices, [*batch, column]), indices.dtype, INDEX)
        room = shape[axis] - window[axis]
        fits.append(text.compare("ule", start, room))
        is_unsigned = indices.dtype.kind == "u"
        clamped = text.intrinsic("umin", "i64", start, room) if is_unsigned else text.clamp(start, 0, room)
        position[axis] = text.add(position[axis], clamped)
    return position, text.all(fits)


def gather(e: Emitter, op: Op) -> Sequence[Cell]:
    shape, dtype = op.output.shape, op.output.dtype
    fill = literal(np.asarray(op.attrs["fill_value"] or 0).astype(dtype)[()], dtype)
    if op.array.size == 0:
        return [Same(shape, dtype, fill)]

    def pick(inputs: Sequence[Cell], index: Sequence[Int]) -> str:
        array, indices = inputs
        position, fits = _position(
            e, array.shape, op.attrs["slice_sizes"], op.attrs["dimension_numbers"], indices, index
        )
        element = e.elements.get(array, position)
        fills = op.attrs["mode"] == lax.GatherScatterMode.FILL_OR_DROP
        return e.scalars.choose(fits, _BOOL, (fill, element), dtype) if fills else element

    return [Picked(shape, dtype, (e.cell(op.array), e.cell(op.indices)), axes_of(shape), pick)]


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
        position, fits = _position(e, target.shape, window, numbers, indices, index)
        with e.text.when("true" if op.attrs["mode"] == lax.GatherScatterMode.CLIP else fits):
            value = e.elements.get(update, index)
            if op.name != "scatter":
                value = e.scalars.apply(op.name[8:], target.dtype, e.elements.get(target, position), value)
            e.elements.put(target, position, value)

    e.nests.each(spans_of(update.shape), put, element_cost(update) + 4)
    return [e.memory.changed(target)]


def is_short_sort(op: Op) -> bool:
    keys = op.parts[: op.attrs["num_keys"]]
    return op.output.shape[op.attrs["dimension"]] <= MAX_INSERTION_SORT and all(key.kind != "c" for key in keys)


def insertion_sort(e: Emitter, op: Op) -> Sequence[Cell]:
    text, scalars, axis, shape = e.text, e.scalars, op.attrs["dimension"], op.output.shape
    views = [e.memory.stored(e.cell(part)) for part in op.parts]

    def precedes(left: Sequence[str], right: Sequence[str]) -> str:
        result = "false"
        for key, a, b in reversed(list(zip(op.parts[: op.attrs["num_keys"]], left, right))):
            # NaN comes last.
            less, more = (
                text.all(
                    [
                        scalars.apply("not", _BOOL, scalars.apply("ge", key.dtype, x, y)),
                        scalars.apply("eq", key.dtype, x, x),
                    ]
                )
                for x, y in ((a, b), (b, a))
            )
            result = scalars.apply("or", _BOOL, less, text.all([scalars.apply("not", _BOOL, more), result]))
        return result

    def sort_row(index: list[Int]) -> None:
        def items(position: Int) -> list[str]:
            return [e.elements.get(view, [*index[:axis], position, *index[axis:]]) for view in views]

        def put(position: Int, values: Sequence[str]) -> None:
            for view, value in zip(views, values):
                e.elements.put(view, [*index[:axis], position, *index[axis:]], value)

        def insert(end: Int) -> None:
            new, hole, found = items(end), text.variable("i64", end), text.label()
            with text.counting(0, end, ['!"llvm.loop.unroll.disable"']) as back:
                position = text.sub(text.sub(end, back), 1)
                old, moves = items(position), text.label()
                text.do(f"br i1 {precedes(new, old)}, label %{moves}, label %{found}\n{moves}:")
                put(text.add(position, 1), old)
                text.set(hole, "i64", position)
            text.enter(found)
            put(text.get(hole, "i64"), new)

        e.loops.outer(Span(1, shape[axis], shape[axis]), insert)

    e.nests.shared(spans_of(replaced(shape, axis)), sort_row, shape[axis] * (20 + shape[axis]), has_loops=True)
    return views
