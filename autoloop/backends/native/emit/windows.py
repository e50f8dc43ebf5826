"""A slice of run-time length arrives as a mask, `start <= iota < stop`. These turn it into the bounds of a loop."""

from typing import NamedTuple

from autoloop.backends.native.emit.cells import Cell, Map, Ramp, Same, rebuilt
from autoloop.backends.native.emit.elements import INDEX
from autoloop.backends.native.emit.loops import Span
from autoloop.backends.native.emit.nests import Nests


class Limit(NamedTuple):
    """Along `axis`, `position + shift < bound` if it is an upper limit, and the opposite if not."""

    axis: int
    is_upper: bool
    shift: int | str
    bound: Same


def _limit(cell: Cell) -> Limit | None:
    if not isinstance(cell, Map) or cell.op.name not in ("lt", "ge", "gt", "le"):
        return None
    ramp, bound = cell.inputs if cell.op.name in ("lt", "ge") else cell.inputs[::-1]
    if not isinstance(ramp, Ramp) or not isinstance(bound, Same) or ramp.dtype.kind != "i" or ramp.dtype.itemsize < 4:
        return None
    moving = [(axis, stride) for axis, stride in enumerate(ramp.place.strides) if stride != 0]
    if len(moving) != 1 or moving[0][1] != 1:
        return None
    return Limit(moving[0][0], cell.op.name in ("lt", "gt"), ramp.place.offset, bound)


def _limits(mask: Cell, depth: int = 0) -> list[Limit]:
    if isinstance(mask, Map) and mask.op.name == "and" and depth < 6:
        return [limit for part in mask.inputs for limit in _limits(part, depth + 1)]
    return [limit] if (limit := _limit(mask)) else []


def limits_around(cell: Cell, background: Cell, *, of_product: bool = False) -> list[Limit]:
    """Outside any of these the cell equals `background`. With `of_product`, that is zero, and its own square."""
    if not isinstance(cell, Map):
        return []
    if cell.op.name == "select_n" and cell.inputs[0].dtype.kind == "b" and cell.inputs[1] == background:
        return _limits(cell.inputs[0]) + limits_around(cell.inputs[2], background, of_product=of_product)
    if cell.op.name == "and" and isinstance(background, Same) and background.register == "false":
        return _limits(cell)
    if cell.op.name == "mul" and of_product:
        # One factor is not enough: the other may be infinite there.
        left, right = (limits_around(factor, background) for factor in cell.inputs)
        return [limit for limit in left if limit in right]
    return []


def trimmed(cell: Cell, limits: list[Limit], nests: Nests) -> tuple[Cell, list[Span]]:
    """The cell as it is within the limits, and the positions that those leave along each axis."""
    elements, text, spans = nests.elements, nests.elements.text, nests.spans(cell)
    for axis, is_upper, shift, bound in dict.fromkeys(limits):
        low, high, size = spans[axis]
        end = elements.scalars.convert(bound.register, bound.dtype, INDEX)
        edge = text.sub(text.clamp(end, shift, text.add(shift, size)), shift)
        spans[axis] = (
            Span(low, text.least(high, edge), size) if is_upper else Span(text.greatest(low, edge), high, size)
        )
    if limits:
        cell = rebuilt(cell, lambda part: _true(part, nests) if _limit(part) in limits else None)
    return cell, spans


def _true(mask: Cell, nests: Nests) -> Cell:
    return nests.moves.cropped(Same(mask.shape, mask.dtype, "true"), nests.moves.lengths(mask))
