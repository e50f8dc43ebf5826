"""The operations of `ir.cropping`. Whatever their operands, they stay inside their buffers."""

from collections.abc import Sequence

import numpy as np

from autoloop.backends.native.emit.cells import Cell, Same, Unsupported, View
from autoloop.backends.native.emit.emitter import Emitter
from autoloop.backends.native.emit.text import Int
from autoloop.ir import Op, Value
from autoloop.ir.builder import replaced
from autoloop.ir.cropping import OPEN, walks_of

_SMALL_STEP = 1 << 20  # Times any length, it fits in 64 bits.


def _visited(e: Emitter, op: Op, cell: Cell, shape: Sequence[int]) -> tuple[list[Int], list[Int], list[Int]]:
    """The start, step and length along each axis. A length is zero if its walk does not fit."""
    text, sizes = e.text, e.moves.lengths(cell)
    starts, steps, lengths = list[Int]([0] * len(shape)), list[Int]([1] * len(shape)), list(sizes)
    for axis, walk in walks_of(op).items():
        start, step, length = map(e.index, walk)
        is_crop = (start, step) == (0, 1)
        if axis not in op.attrs.get("fitting", ()) and not (is_crop and length == sizes[axis]):
            length = text.clamp(length, 0, shape[axis])
            length = text.least(length, sizes[axis]) if is_crop else _if_fits(e, start, step, length, sizes[axis])
        if start != 0 and not (isinstance(length, int) and length):
            start = text.select(text.compare("sgt", length, 0), "i64", start, 0)
        if not isinstance(step, int) or abs(step) > _SMALL_STEP:
            step = text.select(text.compare("sgt", length, 1), "i64", step, 1)
        starts[axis], steps[axis], lengths[axis] = start, step, length
    return starts, steps, lengths


def _if_fits(e: Emitter, start: Int, step: Int, length: Int, size: Int) -> Int:
    text, more = e.text, e.text.sub(length, 1)
    if isinstance(step, int) and abs(step) <= _SMALL_STEP:
        distance = text.mul(more, step)
    else:
        distance = text.pure("i64", f"call i64 @llvm.smul.fix.sat(i64 {more}, i64 {step}, i32 0)")
    last = text.pure("i64", f"add i64 {start}, {distance}")
    return text.select(text.all([text.compare("ult", end, size) for end in (start, last)]), "i64", length, 0)


def window(e: Emitter, op: Op) -> Sequence[Cell]:
    cell, shape = e.cell(op.array), op.output.shape
    starts, steps, lengths = _visited(e, op, cell, shape)
    return [e.moves.slice(cell, starts, shape, steps, lengths)]


def patch(e: Emitter, op: Op) -> Sequence[Cell]:
    update = e.cell(op.update)
    if op.output.size == 1:
        lengths = _visited(e, op, e.cell(op.array), update.shape)[2]
        is_hit = e.text.all([e.text.compare("sgt", length, 0) for length in lengths])
        new = e.elements.get(update, [0] * len(lengths))
        return [
            Same((), update.dtype, e.scalars.choose(is_hit, np.dtype(bool), (e.register(op.array), new), update.dtype))
        ]
    whole = e.claim(op.array, op.output)
    starts, steps, lengths = _visited(e, op, whole, update.shape)
    e.memory.overwrite(e.moves.slice(whole, starts, update.shape, steps, lengths), update)
    return [whole.now()]


def _length(e: Emitter, value: Value, bound: int) -> Int:
    low, high = e.ranges.bounds(value)
    return e.index(value) if low >= 0 and high <= bound else e.text.clamp(e.index(value), 0, bound)


def extend(e: Emitter, op: Op) -> Sequence[Cell]:
    cell, shape = e.cell(op.array), op.output.shape
    lengths = replaced(e.moves.lengths(cell), 0, _length(e, op.numbers[0], shape[0]))
    if isinstance(cell, View) and e.memory.may_resize(cell) and e.may_update(op.array, op.output):
        e.memory.evict(cell.buffer, e.survivors())
        e.memory.heap.reserve(cell.buffer, lengths, cell.dtype.itemsize, grows=op)
        return [e.memory.laid_out(cell.buffer, shape, cell.dtype, lengths)]
    longer = e.memory.allocate(shape, cell.dtype, lengths, on_heap=True)
    kept = replaced(lengths, 0, e.text.least(lengths[0], e.moves.lengths(cell)[0]))
    e.nests.copy(e.moves.cropped(longer, kept, cell.shape), cell)
    return [longer]


def regroup(e: Emitter, op: Op) -> Sequence[Cell]:
    shape = op.output.shape
    return [e.memory.regrouped(e.cell(op.array), shape, [_length(e, *each) for each in zip(op.numbers, shape)])]


def length(e: Emitter, op: Op) -> Sequence[Cell]:
    found = e.moves.lengths(e.cell(op.array))[op.attrs["axis"]]
    if isinstance(found, int) and found >= OPEN:
        raise Unsupported("an operation needs a bound on the length of an array")
    return [Same((), op.output.dtype, str(found))]
