"""Which buffer holds what, and when one may be overwritten.

Before a buffer changes, every live array that reads it is given a copy of what it reads. So any write may be in place,
and the choices here decide only how much is copied.
"""

import contextlib
import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from autoloop.backends.native.emit.cells import (
    Buffer,
    Cell,
    Linear,
    Map,
    Picked,
    Unsupported,
    View,
    given_lengths,
    rebuilt,
)
from autoloop.backends.native.emit.heap import Heap
from autoloop.backends.native.emit.loops import Span
from autoloop.backends.native.emit.nests import Nests
from autoloop.backends.native.emit.text import Int
from autoloop.backends.native.emit.windows import limits_around, trimmed
from autoloop.ir import Value
from autoloop.ir.cropping import OPEN

MAX_SMALL_BYTES = 256  # A buffer this small is used once, so that LLVM may keep it in registers.
MAX_RESERVED_BYTES = 1 << 16  # An array that may be shorter than its bound gets no more than this in advance.


class Memory:
    def __init__(self, nests: Nests) -> None:
        self.nests, self.moves, self.text = nests, nests.moves, nests.elements.text
        self.heap = Heap(self.text)
        self.buffers: list[Buffer] = []
        self.written: set[Buffer] = set()
        self.read_only: set[Buffer] = set()
        self.live: dict[Value, Cell] = {}
        self.frozen: frozenset[Buffer] = frozenset()
        """What the blocks around this one still need."""
        self.held: frozenset[Buffer] = frozenset()
        """Those, and the buffers that this block's results go to."""
        self._busy: set[Buffer] | None = None
        self._spare: dict[Hashable, list[Buffer]] = {}
        self._versions = itertools.count(1)

    def next_operation(self) -> None:
        self._busy = None

    def busy(self) -> set[Buffer]:
        """All that the current operation may be using."""
        if self._busy is None:
            self._busy = set(self.held).union(*(cell.buffers for cell in self.live.values()))
        return self._busy

    def buffer(self, nbytes: int) -> Buffer:
        self.buffers.append(Buffer(self.text.name("ptr", "b"), nbytes, self.text.current))
        return self.buffers[-1]

    def allocate(
        self, shape: Sequence[int], dtype: np.dtype, lengths: Sequence[Int] | None = None, *, on_heap: bool = False
    ) -> View:
        lengths = shape if lengths is None else lengths
        if any(isinstance(length, int) and length >= OPEN for length in lengths):
            raise Unsupported("an operation needs a bound on the length of an array")
        nbytes, busy = math.prod(shape) * dtype.itemsize, self.busy()
        on_heap = on_heap or (nbytes > MAX_RESERVED_BYTES and given_lengths(lengths, shape) is not None)
        size = (dtype.itemsize, *lengths) if on_heap else nbytes
        spare = self._spare.setdefault(size, []) if on_heap or nbytes > MAX_SMALL_BYTES else []
        buffer = next((each for each in spare if each not in busy and each.owner is self.text.current), None)
        if buffer is None:
            spare.append(buffer := self.buffer(0 if on_heap else nbytes))
            if on_heap:
                self.heap.adopt(buffer)
        busy.add(buffer)
        if on_heap:
            self.heap.reserve(buffer, lengths, dtype.itemsize)
        return self.laid_out(buffer, shape, dtype, lengths)

    def laid_out(self, buffer: Buffer, shape: Sequence[int], dtype: np.dtype, lengths: Sequence[Int]) -> View:
        """The buffer's new contents, which are packed."""
        place, given = self.moves.packed(shape, lengths, dtype.itemsize), given_lengths(lengths, shape)
        buffer.strides = frozenset({0, *place.strides} if given or buffer.state else ())
        return self.changed(View(tuple(shape), dtype, buffer, 0, place, lengths=given))

    def changed(self, view: View) -> View:
        view.buffer.version = next(self._versions)
        self.written.add(view.buffer)
        return view.now()

    def stored(self, cell: Cell, spans: Sequence[Span] | None = None, *, on_heap: bool = False) -> View:
        """A packed copy."""
        view = self.allocate(cell.shape, cell.dtype, self.moves.lengths(cell), on_heap=on_heap)
        self.nests.copy(view, cell, spans)
        return view

    def packed(self, cell: Cell) -> View:
        return cell if isinstance(cell, View) and self.moves.is_packed(cell) else self.stored(cell)

    def reshaped(self, cell: Cell, shape: Sequence[int]) -> Cell:
        if (lengths := self.moves.reshaped_lengths(cell, shape)) is None:
            raise Unsupported("a reshape needs the length of an array when compiling")
        return self.moves.reshape(cell, shape) or self.regrouped(cell, shape, lengths)

    def regrouped(self, cell: Cell, shape: Sequence[int], lengths: Sequence[Int]) -> View:
        """The items in order, with other lengths. If they are too few, the first is repeated."""
        text, view = self.text, self.packed(cell)
        place = self.moves.packed(shape, lengths, view.dtype.itemsize)
        wanted, present = text.exact_product(lengths), text.exact_product(self.moves.lengths(view))
        is_flat = sum(size != 1 for size in shape) == 1
        if not (wanted == present and (is_flat or isinstance(wanted, int))):
            fits = text.compare("ule", text.exact_product([text.greatest(n, 1) for n in lengths]), present)
            place = Linear(0, tuple(each and text.select(fits, "i64", each, 0) for each in place.strides))
        place = place._replace(offset=view.place.offset)
        return replace(view, shape=tuple(shape), place=place, lengths=given_lengths(lengths, shape))

    def detached(
        self, cell: Cell, buffer: Buffer, but: View | None = None, spans: Sequence[Span] | None = None
    ) -> Cell:
        """The same elements, which no longer read the buffer except through `but`, at their own index."""
        if buffer not in cell.buffers or (but and but.is_at(cell)):
            return cell
        if but and isinstance(cell, Map) and cell.op.name == "select_n" and any(map(but.is_at, cell.inputs)):
            return replace(cell, inputs=tuple(self.detached(each, buffer, but, spans) for each in cell.inputs))
        clashes: list[Cell] = []

        def note(part: Cell) -> None:
            if isinstance(part, View | Picked) and buffer in part.buffers and not (but and but.is_at(part)):
                clashes.append(part)

        def copied(part: Cell) -> Cell | None:
            if part not in clashes or not isinstance(part, View):
                return None
            distinct = self.moves.slice(part, [0] * len(part.shape), part.distinct)
            return self.moves.cropped(self.moves.expand(self.stored(distinct), part.shape), self.moves.lengths(part))

        rebuilt(cell, note)
        copies = sum(math.prod(part.distinct) if isinstance(part, View) else part.size for part in clashes)
        return rebuilt(cell, copied) if copies < cell.size else self.stored(cell, spans)

    def may_write(self, cell: Cell) -> bool:
        if not isinstance(cell, View):
            return False
        return cell.is_whole and cell.buffer not in self.frozen and cell.buffer not in self.read_only

    def may_resize(self, view: View) -> bool:
        is_own = bool(view.buffer.state) and view.buffer.owner is self.text.current
        return is_own and self.may_write(view) and self.moves.is_packed(view)

    def evict(self, buffer: Buffer, survivors: Sequence[Value]) -> None:
        assert buffer not in self.frozen
        self.busy().add(buffer)
        copies: dict[Cell, Cell] = {}
        for value in survivors:
            if buffer in (cell := self.live[value]).buffers:
                self.live[value] = copies[cell] = copies.get(cell) or self.detached(cell, buffer)

    def overwrite(self, target: View, source: Cell) -> None:
        """Whatever else reads the buffer has been evicted. `source` may read any of it."""
        if target.is_at(source):
            return
        assert target.buffer not in self.frozen
        source = self.moves.alike([target, source])[1]
        target = self.moves.cropped(target, self.moves.lengths(source))
        source, spans = trimmed(source, limits_around(source, target), self.nests)
        self.nests.copy(target, self.detached(source, target.buffer, target, spans), spans)
        self.changed(target)

    def move_all(self, homes: Sequence[View], cells: Sequence[Cell]) -> None:
        """Put each cell in its home, as if all at once."""
        self.busy().update(*(cell.buffers for cell in cells))
        pending = {home.now(): cell for home, cell in zip(homes, cells) if not home.now().is_at(cell)}
        while pending:
            readers = {h: [o for o, cell in pending.items() if o != h and h.buffer in cell.buffers] for h in pending}
            home = min(pending, key=lambda home: len(readers[home]))
            for other in readers[home]:
                pending[other] = self.detached(pending[other], home.buffer)
            self.overwrite(home, pending.pop(home))

    def movable(self, cells: Sequence[Cell], homes: Sequence[Buffer]) -> list[View]:
        """The same arrays, each alone in a buffer whose memory may go to one of `homes`."""
        self.busy().update(*(cell.buffers for cell in cells))
        views: list[View] = []
        for cell in cells:
            is_free = isinstance(cell, View) and (cell.buffer in homes or cell.buffer not in self.held)
            if isinstance(cell, View) and is_free and self.may_resize(cell):
                is_taken = any(view.buffer is cell.buffer for view in views)
                views.append(self.stored(cell, on_heap=True) if is_taken else cell)
            else:
                views.append(self.stored(cell, on_heap=True))
        return views

    def hand_over(self, sources: list[Buffer], homes: Sequence[Buffer]) -> None:
        for k, home in enumerate(homes):
            if (source := sources[k]) is not home:
                self.heap.swap(home, source)
                sources = [source if each is home else each for each in sources]

    @contextlib.contextmanager
    def nested(self, live: dict[Value, Cell], homes: Sequence[View]) -> Iterator[None]:
        """A block in which, of the buffers in use around it, only those of `homes` may change."""
        before = self.live, self.frozen, self.held, self.busy()
        self.held = frozenset(self.busy()).union(home.buffer for home in homes)
        self.frozen = self.held.difference(home.buffer for home in homes)
        self.live, self._busy = live, None
        yield
        self.live, self.frozen, self.held, self._busy = before
