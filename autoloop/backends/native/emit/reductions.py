"""Sums and their like, running totals, and the position of an extreme."""

import math
from collections.abc import Sequence

import numpy as np

from autoloop.backends.native.emit.cells import Cell, Same
from autoloop.backends.native.emit.elements import INDEX
from autoloop.backends.native.emit.emitter import Emitter
from autoloop.backends.native.emit.loops import Span, Total
from autoloop.backends.native.emit.nests import element_cost
from autoloop.backends.native.emit.scalars import literal, type_of
from autoloop.backends.native.emit.text import Int
from autoloop.backends.native.emit.windows import limits_around, trimmed
from autoloop.ir import REDUCTIONS, Op
from autoloop.ir.builder import identity, replaced

MIN_REORDERED = 8  # NumPy adds fewer terms than this in order.
_WIDER = {np.dtype(np.float32): np.dtype(np.float64), np.dtype(np.complex64): np.dtype(np.complex128)}
_BOOL = np.dtype(bool)


def _neutral(combine: str, cell: Cell) -> Same:
    number = 0 if combine == "add" else identity(combine, cell.dtype).constant
    return Same(cell.shape, cell.dtype, literal(number, cell.dtype))


def reduction(e: Emitter, op: Op) -> Sequence[Cell]:
    return [reduce(e, REDUCTIONS[op.name], e.cell(op.operand), op.attrs["axes"])]


def reduce(e: Emitter, combine: str, source: Cell, axes: Sequence[int]) -> Cell:
    kept = [axis for axis in range(len(source.shape)) if axis not in axes]
    shape, neutral = tuple(source.shape[axis] for axis in kept), _neutral(combine, source)
    blank = Same(shape, source.dtype, neutral.register)
    if source.size == 0:
        return blank
    limits, lengths = limits_around(source, neutral, of_product=combine == "add"), e.moves.lengths(source)
    source, spans = trimmed(source, limits, e.nests)
    result = e.memory.allocate(shape, source.dtype, [lengths[axis] for axis in kept])
    target, source, spans = e.nests.arranged(e.moves.broadcast(result, source.shape, kept), source, spans)
    is_kept = [stride != 0 for stride in target.place.strides]
    by_rows = not is_kept or not is_kept[-1]
    if not by_rows or any(limit.axis in kept for limit in limits):
        e.nests.copy(result, blank)
    if by_rows:
        order = sorted(range(len(spans)), key=lambda axis: not is_kept[axis])
        target, source = e.moves.transpose(target, order), e.moves.transpose(source, order)
        spans, count = [spans[axis] for axis in order], sum(is_kept)

        def row(index: list[Int]) -> None:
            e.elements.put(target, index, *_fold(e, [combine], [source], index, spans[count:]))

        inner = spans[count:]
        e.nests.shared(spans[:count], row, element_cost(source), has_loops=e.nests.needs_loop(inner), inner=inner)
    else:

        def accumulate(index: list[Int]) -> None:
            old, new = e.elements.get(target, index), e.elements.get(source, index)
            e.elements.put(target, index, e.scalars.apply(combine, source.dtype, old, new))

        e.nests.shared(spans, accumulate, element_cost(source), axis=is_kept.index(True))
    return result


def joined(e: Emitter, op: Op) -> Sequence[Cell]:
    """Several reductions of whole arrays of one shape."""
    combines, sources = op.attrs["combines"], list(map(e.cell, op.inputs))
    first, *others = (limits_around(source, _neutral(combine, source)) for combine, source in zip(combines, sources))
    limits = [limit for limit in first if all(limit in other for other in others)]
    bundle, spans = trimmed(e.map("bundle", _BOOL, *sources), limits, e.nests)
    anywhere = e.moves.expand(e.memory.allocate((), _BOOL), bundle.shape)
    _, bundle, spans = e.nests.arranged(anywhere, bundle, spans)
    totals = _fold(e, combines, bundle.operands, [], spans)
    return [Same((), value.dtype, total) for value, total in zip(op.outputs, totals)]


def _fold(e: Emitter, combines: Sequence[str], sources: Sequence[Cell], row: list[Int], spans: list[Span]) -> list[str]:
    """Reduce the axes after those that `row` indexes, in registers."""
    text, scalars, cost = e.text, e.scalars, sum(map(element_cost, sources))
    terms = math.prod(span.most for span in spans)
    is_long, totals = terms >= MIN_REORDERED, []
    for combine, source in zip(combines, sources):
        # NumPy sums in pairs, which loses less than one running total of single precision would.
        dtype = _WIDER.get(source.dtype, source.dtype) if combine == "add" and is_long else source.dtype
        totals.append(Total(combine, dtype, _neutral(combine, Cell((), dtype)).register))

    def fold(spans: Sequence[Span], firsts: Sequence[str]) -> list[str]:
        variables = [text.variable(type_of(total.dtype), first) for total, first in zip(totals, firsts)]

        def add(rest: list[Int]) -> None:
            for variable, (combine, dtype, _), source in zip(variables, totals, sources):
                old = text.get(variable, type_of(dtype))
                term = scalars.convert(e.elements.get(source, row + rest), source.dtype, dtype)
                if combine in ("max", "min") and dtype.kind == "f":
                    new = text.intrinsic(f"{combine}imum", type_of(dtype), old, term)
                else:
                    new = scalars.apply(combine, dtype, old, term, reordered=combine == "add" and is_long)
                text.set(variable, type_of(dtype), new)

        e.nests.each(spans, add, cost)
        return [text.get(variable, type_of(total.dtype)) for variable, total in zip(variables, totals)]

    if spans and not row and not any(total.combine == "mul" and total.dtype.kind in "fc" for total in totals):
        whole, *rest = spans
        e.nests.require_ends(spans)
        finals = e.loops.share(whole, cost, lambda part, at: fold([part, *rest], at), totals, inner=rest)
    else:
        finals = fold(spans, [total.first for total in totals])
    return [scalars.convert(final, total.dtype, source.dtype) for final, total, source in zip(finals, totals, sources)]


def cumulative(e: Emitter, op: Op) -> Sequence[Cell]:
    combine, axis = {"cumsum": "add", "cumprod": "mul"}.get(op.name, op.name[3:]), op.attrs["axis"]
    source = e.cell(op.operand)
    result = target = e.memory.allocate(source.shape, source.dtype, lengths := e.moves.lengths(source))
    if op.attrs["reverse"]:
        source, target = e.moves.reverse(source, [axis]), e.moves.reverse(target, [axis])
    zeros, first = [0] * len(source.shape), replaced(source.shape, axis, 1)
    e.nests.copy(e.moves.slice(target, zeros, first), e.moves.slice(source, zeros, first))
    spans = replaced(e.nests.spans(source), axis, Span(1, lengths[axis], source.shape[axis]))

    def step(index: list[Int]) -> None:
        before = e.elements.get(target, replaced(index, axis, e.text.sub(index[axis], 1)))
        e.elements.put(target, index, e.scalars.apply(combine, source.dtype, before, e.elements.get(source, index)))

    (e.nests.shared if axis else e.nests.each)(spans, step, element_cost(source) + 3)
    return [result]


def position_of_extreme(e: Emitter, op: Op) -> Sequence[Cell]:
    text, scalars, [axis], source = e.text, e.scalars, op.attrs["axes"], e.cell(op.operand)
    dtype, type, neutral = source.dtype, type_of(source.dtype), _neutral(op.name[3:], source)
    limits = [limit for limit in limits_around(source, neutral) if limit.axis == axis]
    result = e.memory.allocate(op.output.shape, op.output.dtype, replaced(e.moves.lengths(source), axis))
    source, spans = trimmed(source, limits, e.nests)
    cost = element_cost(source) + 2
    e.nests.require_ends(spans)

    def row(index: list[Int]) -> None:
        best, where = text.variable(type, neutral.register), text.variable("i64", 0)

        def step(position: Int) -> None:
            old, new = text.get(best, type), e.elements.get(source, [*index[:axis], position, *index[axis:]])
            # The first NaN wins.
            loses = scalars.apply("le" if op.name == "argmax" else "ge", dtype, new, old)
            with text.when(text.all([scalars.apply("not", _BOOL, loses), scalars.apply("eq", dtype, old, old)])):
                text.set(best, type, new)
                text.set(where, "i64", position)

        e.loops.inner(spans[axis], step, cost)
        e.elements.put(result, index, scalars.convert(text.get(where, "i64"), INDEX, result.dtype))

    e.nests.shared(replaced(spans, axis), row, cost, has_loops=True, inner=[spans[axis]])
    return [result]
