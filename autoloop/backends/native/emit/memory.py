"""Which buffer holds what, and when one may be overwritten.

Before a buffer changes, every live array that reads it is given a copy of what it reads. So any write may be in place,
and the choices here decide only how much is copied.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from autoloop.backends.native.emit.cells import Buffer, Cell, Linear, Map, Picked, View, rebuilt
from autoloop.backends.native.emit.loops import Span
from autoloop.backends.native.emit.nests import Nests
from autoloop.backends.native.emit.windows import limits_around, trimmed
from autoloop.ir import Value

MAX_SMALL_BYTES = 256  # A buffer this small is used once, so that LLVM may keep it in registers.


class Memory:
    def __init__(self, nests: Nests) -> None:
        self.nests, self.moves, self.text = nests, nests.moves, nests.elements.text
        self.buffers: list[Buffer] = []
        self.written: set[Buffer] = set()
        self.read_only: set[Buffer] = set()
        self.live: dict[Value, Cell] = {}
        self.frozen: frozenset[Buffer] = frozenset()
        """What the blocks around this one still need."""
        self.held: frozenset[Buffer] = frozenset()
        """Those, and the buffers that this block's results go to."""
        self._busy: set[Buffer] | None = None
        self._spare: dict[int, list[Buffer]] = {}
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

    def allocate(self, shape: Sequence[int], dtype: np.dtype) -> View:
        nbytes, busy = math.prod(shape) * dtype.itemsize, self.busy()
        spare = self._spare.setdefault(nbytes, []) if nbytes > MAX_SMALL_BYTES else []
        buffer = next((each for each in spare if each not in busy and each.owner is self.text.current), None)
        if buffer is None:
            spare.append(buffer := self.buffer(nbytes))
        busy.add(buffer)
        return self.changed(View(tuple(shape), dtype, buffer, 0, Linear.packed(shape, dtype.itemsize)))

    def changed(self, view: View) -> View:
        view.buffer.version = next(self._versions)
        self.written.add(view.buffer)
        return view.now()

    def stored(self, cell: Cell, spans: Sequence[Span] | None = None) -> View:
        """A packed copy."""
        view = self.allocate(cell.shape, cell.dtype)
        self.nests.copy(view, cell, spans)
        return view

    def packed(self, cell: Cell) -> View:
        return cell if isinstance(cell, View) and cell.is_packed else self.stored(cell)

    def reshaped(self, cell: Cell, shape: Sequence[int]) -> Cell:
        result = self.moves.reshape(cell, shape) or self.moves.reshape(self.stored(cell), shape)
        assert result is not None
        return result

    def detached(
        self, cell: Cell, buffer: Buffer, but: View | None = None, spans: Sequence[Span] | None = None
    ) -> Cell:
        """The same elements, which no longer read the buffer except through `but`, at their own index."""
        if buffer not in cell.buffers or cell == but:
            return cell
        if but and isinstance(cell, Map) and cell.op.name == "select_n" and but in cell.inputs:
            return replace(cell, inputs=tuple(self.detached(each, buffer, but, spans) for each in cell.inputs))
        clashes: list[Cell] = []

        def note(part: Cell) -> None:
            if isinstance(part, View | Picked) and buffer in part.buffers and part != but:
                clashes.append(part)

        def copied(part: Cell) -> Cell | None:
            if part not in clashes or not isinstance(part, View):
                return None
            distinct = self.moves.slice(part, [0] * len(part.shape), part.distinct)
            return self.moves.expand(self.stored(distinct), part.shape)

        rebuilt(cell, note)
        copies = sum(math.prod(part.distinct) if isinstance(part, View) else part.size for part in clashes)
        return rebuilt(cell, copied) if copies < cell.size else self.stored(cell, spans)

    def may_write(self, cell: Cell) -> bool:
        if not isinstance(cell, View):
            return False
        return cell.is_whole and cell.buffer not in self.frozen and cell.buffer not in self.read_only

    def evict(self, buffer: Buffer, survivors: Sequence[Value]) -> None:
        assert buffer not in self.frozen
        self.busy().add(buffer)
        copies: dict[Cell, Cell] = {}
        for value in survivors:
            if buffer in (cell := self.live[value]).buffers:
                self.live[value] = copies[cell] = copies.get(cell) or self.detached(cell, buffer)

    def overwrite(self, target: View, source: Cell) -> None:
        """Whatever else reads the buffer has been evicted. `source` may read any of it."""
        if source == target:
            return
        assert target.buffer not in self.frozen
        source, spans = trimmed(source, limits_around(source, target), self.nests.elements)
        self.nests.copy(target, self.detached(source, target.buffer, target, spans), spans)
        self.changed(target)

    def move_all(self, homes: Sequence[View], cells: Sequence[Cell]) -> None:
        """Put each cell in its home, as if all at once."""
        self.busy().update(*(cell.buffers for cell in cells))
        pending = {home.now(): cell for home, cell in zip(homes, cells) if cell != home.now()}
        while pending:
            readers = {h: [o for o, cell in pending.items() if o != h and h.buffer in cell.buffers] for h in pending}
            home = min(pending, key=lambda home: len(readers[home]))
            for other in readers[home]:
                pending[other] = self.detached(pending[other], home.buffer)
            self.overwrite(home, pending.pop(home))

    @contextlib.contextmanager
    def nested(self, live: dict[Value, Cell], homes: Sequence[View]) -> Iterator[None]:
        """A block in which, of the buffers in use around it, only those of `homes` may change."""
        before = self.live, self.frozen, self.held, self.busy()
        self.held = frozenset(self.busy()).union(home.buffer for home in homes)
        self.frozen = self.held.difference(home.buffer for home in homes)
        self.live, self._busy = live, None
        yield
        self.live, self.frozen, self.held, self._busy = before
