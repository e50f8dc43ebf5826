"""Loops over the elements of arrays, in the order that suits their memory."""

import itertools
import math
from collections.abc import Callable, Sequence

from autoloop.backends.native.emit.cells import Cell, Map, Moves, Picked, Unsupported, View
from autoloop.backends.native.emit.elements import Elements
from autoloop.backends.native.emit.loops import Loops, Span
from autoloop.backends.native.emit.text import Int
from autoloop.ir import is_transcendental
from autoloop.ir.builder import replaced
from autoloop.ir.cropping import OPEN

MAX_UNROLLED = 4  # Elements of an innermost axis that get no loop.


def spans_of(shape: Sequence[int]) -> list[Span]:
    return [Span(0, size, size) for size in shape]


def element_cost(cell: Cell) -> float:
    """In cycles, with vector instructions."""

    def own(node: Cell) -> float:
        if isinstance(node, Map):
            if is_transcendental(node.op):
                return 30 if node.op.inputs[0].kind == "c" else 4
            return 1.5 if node.op.name in ("div", "rem", "sqrt") else 0.15
        return 2 if isinstance(node, Picked) else 0.4 * isinstance(node, View)

    return 0.4 + sum(map(own, cell.nodes()))


def _reach(cell: Cell, axis: int) -> float:
    """How far a step along the axis moves in memory, over all that the cell reads."""
    total = 0.0
    for node in cell.nodes():
        if len(node.shape) == len(cell.shape) and isinstance(node, View | Picked):
            stride = node.place.strides[axis] if isinstance(node, View) else "unknown"
            total += abs(stride) if isinstance(stride, int) else 1024 + 8 * math.prod(cell.shape[axis + 1 :])
    return total


class Nests:
    def __init__(self, elements: Elements, loops: Loops) -> None:
        self.elements, self.loops, self.moves = elements, loops, Moves(elements.text)

    def spans(self, cell: Cell) -> list[Span]:
        return [Span(0, length, size) for length, size in zip(self.moves.lengths(cell), cell.shape)]

    def shorter(self, one: Int, other: Int, bound: int) -> Int:
        return one if other == bound else other if one == bound else self.loops.text.least(one, other)

    def arranged(self, target: View, source: Cell, spans: Sequence[Span]) -> tuple[View, Cell, list[Span]]:
        """With the axis of the shortest steps last, and as few axes as can be."""
        order = sorted(range(len(spans)), key=lambda axis: -_reach(target, axis) - _reach(source, axis))
        order.sort(key=lambda axis: target.shape[axis] != 1)
        target, source = self.moves.transpose(target, order), self.moves.transpose(source, order)
        spans = [spans[axis] for axis in order]
        for axis in reversed(range(len(spans) - 1)):
            outer, inner = spans[axis : axis + 2]
            if [outer, inner] == spans_of(target.shape[axis : axis + 2]):
                shape = [*target.shape[:axis], outer.most * inner.most, *target.shape[axis + 2 :]]
                merged = self.moves.reshape(target, shape)
                if merged is not None and (flat := self.moves.reshape(source, shape)) is not None:
                    target, source, spans[axis : axis + 2] = merged, flat, spans_of([shape[axis]])
        return target, source, spans

    @staticmethod
    def require_ends(spans: Sequence[Span]) -> None:
        if any(isinstance(span.high, int) and span.high >= OPEN for span in spans):
            raise Unsupported("an operation needs a bound on the length of an array")

    @staticmethod
    def needs_loop(spans: Sequence[Span]) -> bool:
        sizes = [span.most for span in spans]
        return list(spans) != spans_of(sizes) or math.prod(sizes) > MAX_UNROLLED

    def each(
        self, spans: Sequence[Span], body: Callable[[list[Int]], None], cost: float, *, has_loops: bool = False
    ) -> None:
        """Call `body` for each index, in order, on one thread."""
        self.require_ends(spans)
        if not self.needs_loop(spans) and not (has_loops and any(span.most > 1 for span in spans)):
            for index in itertools.product(*(range(span.most) for span in spans)):
                body(list(index))
            return
        *outer, last = spans
        if not has_loops and not self.needs_loop([last]) and outer[-1].most > MAX_UNROLLED:
            return self.each(
                outer, lambda index: self.each([last], lambda rest: body(index + rest), cost), cost * last.most
            )

        def row(index: list[Int]) -> None:
            if has_loops:
                self.loops.outer(last, lambda position: body([*index, position]))
            else:
                self.loops.inner(last, lambda position: body([*index, position]), cost)

        self.each(outer, row, 0, has_loops=True)

    def shared(
        self,
        spans: Sequence[Span],
        body: Callable[[list[Int]], None],
        cost: float,
        *,
        has_loops: bool = False,
        axis: int = 0,
        inner: Sequence[Span] = (),
    ) -> None:
        """The same, where threads may divide `axis` among them. `cost` is for each index of the `inner` loops too."""
        if not spans:
            return body([])
        self.require_ends(spans)
        # Behind another axis, a narrow chunk would use little of each cache line.
        text, loops = self.loops.text, self.loops
        least = text.greatest(text.quotient(loops.length(spans[axis]), loops.threads), 64) if axis else 1
        body_cost = cost * math.prod(span.most for span in inner)
        self.loops.share(
            spans[axis],
            cost,
            lambda part, _: self.each(replaced(spans, axis, part), body, body_cost, has_loops=has_loops),
            least=least,
            inner=[*replaced(spans, axis), *inner],
        )

    def copy(self, target: View, source: Cell, spans: Sequence[Span] | None = None) -> None:
        """`source` may read the target's buffer only at the element that it is computing."""
        if target.size == 0:
            return
        lengths = map(self.shorter, self.moves.lengths(target), self.moves.lengths(source), target.shape)
        spans = spans or [Span(0, length, size) for length, size in zip(lengths, target.shape)]
        target, source, spans = self.arranged(target, source, spans)

        def body(index: list[Int]) -> None:
            self.elements.put(target, index, self.elements.get(source, index))

        if target.buffer in self.elements.logged:
            self.each(spans, body, element_cost(source))
        else:
            self.shared(spans, body, element_cost(source))
