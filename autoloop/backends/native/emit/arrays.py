"""Elementwise work, and the operations that only move elements."""

from collections.abc import Sequence

from autoloop.backends.native.emit.cells import Cell, Map, Same
from autoloop.backends.native.emit.emitter import Emitter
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
        return [Same(shape, dtype, e.scalars.perform(op, registers))]
    return [Map(shape, dtype, op, cells)]


def view(e: Emitter, op: Op) -> Sequence[Cell]:
    cell, shape, attrs = e.cell(op.inputs[0]), op.output.shape, op.attrs
    if isinstance(cell, Same):
        return [Same(shape, cell.dtype, cell.register)]
    match op.name:
        case "read":
            return [e.moves.slice(cell, e.starts(op, shape), shape)]
        case "slice":
            return [e.moves.slice(cell, attrs["start_indices"], shape, attrs["strides"])]
        case "broadcast":
            return [e.moves.broadcast(cell, shape, attrs["axes"])]
        case "transpose":
            return [e.moves.transpose(cell, attrs["order"])]
        case "rev":
            return [e.moves.reverse(cell, attrs["dimensions"])]
    return [e.memory.reshaped(cell, shape)]


def iota(e: Emitter, op: Op) -> Sequence[Cell]:
    return [e.ramp(op.output.shape, op.output.dtype, op.attrs["axis"])]


def write(e: Emitter, op: Op) -> Sequence[Cell]:
    if op.output.size == 1 or op.update.size == 0:
        return [e.cell(op.update if op.update.size else op.array)]
    update, starts = e.cell(op.update), e.starts(op, op.update.shape)
    whole = e.claim(op.array, op.output)
    part = e.moves.slice(whole, starts, update.shape)
    if isinstance(update, Same) and update.size == 1:
        e.elements.put(part, [], update.register)
        e.memory.changed(whole)
    else:
        e.memory.overwrite(part, update)
    return [whole.now()]


def concatenate(e: Emitter, op: Op) -> Sequence[Cell]:
    whole, axis, start = e.memory.allocate(op.output.shape, op.output.dtype), op.attrs["dimension"], 0
    for part in op.parts:
        e.nests.copy(e.moves.slice(whole, replaced([0] * part.ndim, axis, start), part.shape), e.cell(part))
        start += part.shape[axis]
    return [whole]


def pad(e: Emitter, op: Op) -> Sequence[Cell]:
    operand, padding = map(e.cell, op.inputs)
    whole = e.memory.stored(e.moves.expand(padding, op.output.shape))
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
