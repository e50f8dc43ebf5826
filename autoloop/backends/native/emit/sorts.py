"""Sorting: short rows by insertion, and long ones by NumPy."""

from collections.abc import Sequence

import numpy as np

from autoloop.backends.native.emit import calls
from autoloop.backends.native.emit.cells import Cell, View
from autoloop.backends.native.emit.emitter import Emitter
from autoloop.backends.native.emit.loops import Span
from autoloop.backends.native.emit.text import Int
from autoloop.ir import Op
from autoloop.ir.builder import replaced

MAX_INSERTION_SORT = 48
_BOOL = np.dtype(bool)


def is_short(op: Op) -> bool:
    keys = op.parts[: op.attrs["num_keys"]]
    return op.output.shape[op.attrs["dimension"]] <= MAX_INSERTION_SORT and all(key.kind != "c" for key in keys)


def _copies(e: Emitter, op: Op) -> list[View]:
    return list(map(e.memory.stored, e.moves.alike(list(map(e.cell, op.parts)))))


def short_sort(e: Emitter, op: Op) -> Sequence[Cell]:
    _insert_each(e, op, views := _copies(e, op))
    return views


def any_sort(e: Emitter, op: Op) -> Sequence[Cell]:
    axis, keys, views = op.attrs["dimension"], op.attrs["num_keys"], _copies(e, op)

    def sort(*arrays: np.ndarray) -> None:
        if len(arrays) == 1:
            return arrays[0].sort(axis)
        order = np.lexsort(arrays[:keys][::-1], axis)
        for array in arrays:
            array[...] = np.take_along_axis(array, order, axis)

    is_long = "true"
    if views[0].limits[axis] and all(key.kind != "c" for key in op.parts[:keys]):
        length = e.moves.lengths(views[0])[axis]
        is_long = e.text.compare("sgt", length, MAX_INSERTION_SORT)
        with e.text.when(e.text.compare("sle", length, MAX_INSERTION_SORT)):
            _insert_each(e, op, views)
    with e.text.when(is_long):
        calls.on_views(e, views, sort)
    return views


def _insert_each(e: Emitter, op: Op, views: Sequence[View]) -> None:
    text, scalars, axis, spans = e.text, e.scalars, op.attrs["dimension"], e.nests.spans(views[0])
    most = min(spans[axis].most, MAX_INSERTION_SORT)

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

        e.loops.outer(Span(1, spans[axis].high, most), insert)

    e.nests.shared(replaced(spans, axis), sort_row, most * (20 + most), has_loops=True)
