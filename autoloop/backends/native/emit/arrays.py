"""Elementwise work, and the operations that only move elements."""

from collections.abc import Sequence

from autoloop.backends.native.emit.cells import Cell, Map, Picked, Same, axes_of, given_lengths
from autoloop.backends.native.emit.emitter import Emitter
from autoloop.backends.native.emit.text import Int
from autoloop.ir import Op
from autoloop.ir.builder import replaced


def elementwise(e: Emitter, op: Op) -> Sequence[Cell]:
    shape, dtype = op.output.shape, op.output.dtype
    if op.output.size == 1:
        e.registers[op.output] = e.scalars.perform(op, list(map(e.register, op.inputs)))
        return ()
    cells = tuple(e.moves.expand(e.cell(value), shape) for value in op.inputs)
    registers = [cell.register for cell in cells if isinstance(cell, Same)]
    if len(registers) == len(cells):
        same = Same(shape, dtype, e.scalars.perform(op, registers))
        return [e.moves.cropped(same, e.moves.lengths(Map(shape, dtype, op, cells)))]
    return [Map(shape, dtype, op, cells)]


def view(e: Emitter, op: Op) -> Sequence[Cell]:
    cell, shape, attrs = e.cell(op.inputs[0]), op.output.shape, op.attrs
    if isinstance(cell, Same) and cell.is_fixed:
        return [Same(shape, cell.dtype, cell.register)]
    match op.name:
        case "read":
            return [_read(e, op, cell)]
        case "slice":
            e.moves.require_fixed(cell, (axis for axis, size in enumerate(shape) if size != cell.shape[axis]))
            return [e.moves.slice(cell, attrs["start_indices"], shape, attrs["strides"])]
        case "broadcast":
            return [e.moves.broadcast(cell, shape, attrs["axes"])]
        case "transpose":
            return [e.moves.transpose(cell, attrs["order"])]
        case "rev":
            return [e.moves.reverse(cell, attrs["dimensions"])]
    return [e.memory.reshaped(cell, shape)]


def _read(e: Emitter, op: Op, cell: Cell) -> Cell:
    shape = op.output.shape
    starts, lengths = e.starts(op, shape), e.moves.lengths(cell)
    if not (doubtful := _may_not_fit(op, cell, shape)):
        return e.moves.slice(cell, starts, shape)

    def pick(inputs: Sequence[Cell], index: Sequence[Int]) -> str:
        position = list(map(e.text.add, starts, index))
        for axis in doubtful:
            position[axis] = e.text.least(position[axis], e.text.greatest(e.text.sub(lengths[axis], 1), 0))
        return e.elements.get(inputs[0], position)

    kept = [length if size == old else size for length, size, old in zip(lengths, shape, cell.shape)]
    return Picked(shape, cell.dtype, (cell,), axes_of(shape), pick, lengths=given_lengths(kept, shape))


def _may_not_fit(op: Op, cell: Cell, taken: Sequence[int]) -> list[int]:
    """The axes that may be shorter than the slice that is read or written."""
    inside = op.attrs.get("inside", [False] * len(taken))
    return [k for k, size in enumerate(cell.shape) if cell.limits[k] and 1 < taken[k] < size and not inside[k]]


def iota(e: Emitter, op: Op) -> Sequence[Cell]:
    return [e.ramp(op.output.shape, op.output.dtype, op.attrs["axis"])]


def write(e: Emitter, op: Op) -> Sequence[Cell]:
    if op.output.size == 1 or op.update.size == 0:
        return [e.cell(op.update if op.update.size else op.array)]
    update, starts = e.cell(op.update), e.starts(op, op.update.shape)
    whole = e.claim(op.array, op.output)
    part = e.moves.slice(whole, starts, update.shape)
    for axis in _may_not_fit(op, whole, update.shape):
        length = e.text.least(e.moves.lengths(whole)[axis], update.shape[axis])
        part = e.moves.cropped(part, replaced(e.moves.lengths(part), axis, length))
    if isinstance(update, Same) and update.size == 1:
        e.elements.put(part, [], update.register)
        e.memory.changed(whole)
    else:
        e.memory.overwrite(part, update)
    return [whole.now()]


def concatenate(e: Emitter, op: Op) -> Sequence[Cell]:
    axis, shape, start = op.attrs["dimension"], op.output.shape, 0
    lengths = list[Int](shape)
    for cell in map(e.cell, op.parts):
        e.moves.require_fixed(cell, [axis])
        lengths = list(map(e.nests.shorter, lengths, replaced(e.moves.lengths(cell), axis, shape[axis]), shape))
    whole = e.memory.allocate(shape, op.output.dtype, lengths)
    for part in op.parts:
        e.nests.copy(e.moves.slice(whole, replaced([0] * part.ndim, axis, start), part.shape), e.cell(part))
        start += part.shape[axis]
    return [whole]


def pad(e: Emitter, op: Op) -> Sequence[Cell]:
    operand, padding = map(e.cell, op.inputs)
    padded = [axis for axis, widths in enumerate(op.attrs["padding_config"]) if any(widths)]
    e.moves.require_fixed(operand, padded)
    lengths = [op.output.shape[k] if k in padded else n for k, n in enumerate(e.moves.lengths(operand))]
    whole = e.memory.stored(e.moves.cropped(e.moves.expand(padding, op.output.shape), lengths))
    firsts, counts, starts, steps = [], [], [], []
    # Negative padding drops elements from an end.
    for (low, _, between), size, room in zip(op.attrs["padding_config"], operand.shape, whole.shape):
        steps.append(step := between + 1)
        firsts.append(first := max(0, -(low // step)))
        starts.append(low + first * step)
        counts.append(max(0, min(size, (room - 1 - low) // step + 1) - first))
    if all(counts):
        e.nests.copy(e.moves.slice(whole, starts, counts, steps), e.moves.slice(operand, firsts, counts))
    return [whole]
