"""The walk over a block: what each value is, and where updates go."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autoloop.backends.native.emit import fusion
from autoloop.backends.native.emit.cells import Buffer, Cell, Linear, Map, Ramp, Same, Unsupported, View, axes_of
from autoloop.backends.native.emit.elements import INDEX, Elements
from autoloop.backends.native.emit.loops import Loops
from autoloop.backends.native.emit.memory import Memory
from autoloop.backends.native.emit.nests import Nests
from autoloop.backends.native.emit.scalars import literal
from autoloop.backends.native.emit.text import Int, Text
from autoloop.ir import PURE, Block, Op, Value, operands
from autoloop.ir.cropping import OPEN
from autoloop.ir.ranges import Ranges

MAX_DEPTH = 48  # Of a recipe, since following one recurses.

Rule = Callable[["Emitter", Op], Sequence[Cell]]


class Emitter:
    """`rule_for` says how to write each operation. The first `operand_count` places of the table are the caller's."""

    def __init__(self, rule_for: Callable[[Op], Rule], threads: int, operand_count: int) -> None:
        self.rule_for, self.operand_count = rule_for, operand_count
        self.text = Text()
        self.elements = Elements(self.text)
        self.scalars = self.elements.scalars
        self.loops = Loops(self.text, self.scalars, threads)
        self.nests = Nests(self.elements, self.loops)
        self.moves, self.memory = self.nests.moves, Memory(self.nests)
        self.ranges = Ranges()
        self.registers: dict[Value, str] = {}
        self.constants: dict[Value, View] = {}
        self.callbacks: list[Callable[[int], None]] = []
        self.exits = 0
        self.exposed: set[Buffer] = set()
        """The buffers that may have changed by the time that an exit is taken."""
        self.postponed: str | None = None
        self.scopes: set[str] = set()
        self.shared_scopes: set[str] = set()
        self._bound: dict[Value, Buffer] = {}
        self._dying: Sequence[Value] = ()

    def register(self, value: Value) -> str:
        if value.data is not None:
            return literal(np.asarray(value.data).flat[0], value.dtype)
        return self.registers[value]

    def cell(self, value: Value) -> Cell:
        if value.size <= 1:
            return Same(value.shape, value.dtype, self.register(value) if value.size else literal(0, value.dtype))
        if value.data is None:
            return self.memory.live[value]
        if value not in self.constants:
            kernel = self.text.functions[0]
            buffer = Buffer(self.text.name("ptr", "b"), value.nbytes, kernel, self.operand_count + len(self.constants))
            self.text.current.names.discard(buffer.name)
            self.memory.buffers.append(buffer)
            self.memory.read_only.add(buffer)
            self.constants[value] = View(
                value.shape, value.dtype, buffer, 0, Linear.packed(value.shape, value.dtype.itemsize)
            )
        return self.constants[value]

    def index(self, value: Value) -> Int:
        """In 64 bits, built from its affine form where that is exact, so that LLVM sees how it moves."""
        form = self.ranges.exact(value)
        if not form.terms:
            return form.offset if form.offset < 2**63 else 2**63 - 1
        if value.dtype.itemsize == 8:
            register = self.register(value)
            return register if value.kind == "i" else self.text.intrinsic("umin", "i64", register, 2**63 - 1)
        total: Int = form.offset
        for term in sorted(form.terms):
            wide = self.scalars.convert(self.register(term), term.dtype, INDEX)
            total = self.text.add(total, self.text.mul(wide, form.terms[term]))
        return total

    def starts(self, op: Op, taken: Sequence[int]) -> list[Int]:
        """Clamped, unless they are proven to be in range."""
        text, inside = self.text, op.attrs.get("inside", [False] * len(taken))
        starts: list[Int] = []
        lengths = self.moves.lengths(self.cell(op.array))
        for start, fits, size, part, length in zip(op.starts, inside, op.array.shape, taken, lengths):
            if size == part or fits:
                starts.append(0 if size == part else self.index(start))
            else:
                starts.append(text.rarely_clamp(self.index(start), text.greatest(text.sub(length, part), 0)))
        return starts

    def bind(self, value: Value, cell: Cell) -> None:
        if value.size == 1:
            self.registers[value] = self.elements.get(cell, [0] * len(cell.shape))
        elif value.size:
            self.memory.live[value] = cell

    def block(self, block: Block, homes: dict[int, View]) -> list[Cell]:
        """Write the operations, and give the results. `finish` will put some of them in `homes`, by position."""
        memory, outer = self.memory, (self._bound, self._dying)
        self._bound = self._lineages(block, homes)
        stored, deaths = fusion.stored_values(block), _deaths(block, list(memory.live))
        for value in deaths.get(None, ()):
            del memory.live[value]
        for op in block.ops:
            self._dying = dying = deaths.get(op, ())
            memory.next_operation()
            if op.name in PURE and not any(value.size for value in op.outputs):
                cells: Sequence[Cell] = ()
            else:
                cells = self._written(op)
            for value, cell in zip(op.outputs, cells):
                self.bind(value, self._settled(value, cell, value in stored) if value.size > 1 else cell)
            for value in dying:
                memory.live.pop(value, None)
        memory.next_operation()
        results = list(map(self.cell, block.results))
        self._bound, self._dying = outer
        return results

    def _written(self, op: Op) -> Sequence[Cell]:
        try:
            return self.rule_for(op)(self, op)
        except Unsupported as why:
            why.source = why.source or op.source
            raise

    def finish(self, results: Sequence[Cell], homes: dict[int, View]) -> None:
        self.memory.move_all(list(homes.values()), [results[position] for position in homes])

    def _lineages(self, block: Block, homes: dict[int, View]) -> dict[Value, Buffer]:
        bound: dict[Value, Buffer] = {}
        for position, home in homes.items():
            if roots := {value for value, cell in self.memory.live.items() if cell == home.now()}:
                updates = fusion.updates_of(block, roots)
                bound |= dict.fromkeys(fusion.lineage(block.results[position], updates, roots), home.buffer)
        return bound

    def _settled(self, value: Value, cell: Cell, is_stored: bool) -> Cell:
        if isinstance(cell, Map) and (choice := value.made_by("select_n")) and value in self._bound:
            # An assignment through a mask, or to a slice of run-time length.
            for case in choice.cases:
                old = self.cell(case)
                if (
                    isinstance(old, View)
                    and old.limits == cell.limits
                    and self.may_update(case, value)
                    and (old.buffer.is_argument or case in self._dying)
                ):
                    self.memory.evict(old.buffer, self.survivors())
                    self.memory.overwrite(old, cell)
                    return old.now()
        is_endless = any(size >= OPEN and not limits for size, limits in zip(cell.shape, cell.limits))
        return self.memory.stored(cell) if (is_stored or cell.depth > MAX_DEPTH) and not is_endless else cell

    def survivors(self) -> list[Value]:
        """The arrays that are needed after the current operation."""
        return [value for value in self.memory.live if value not in self._dying]

    def is_bound(self, value: Value) -> bool:
        """Whether it is an update on the way from what a result's buffer holds to that result."""
        return value in self._bound

    def may_update(self, old: Value, new: Value) -> bool:
        """Whether `new` should take the buffer of `old`. An argument's holds only what leads to its final contents."""
        cell = self.cell(old)
        if not isinstance(cell, View) or not self.memory.may_write(cell):
            return False
        return self._bound.get(new) is cell.buffer or (not cell.buffer.is_argument and old in self._dying)

    def claim(self, old: Value, new: Value) -> View:
        """A view with the contents of `old`, which the current operation may turn into `new`."""
        cell = self.cell(old)
        if isinstance(cell, View) and self.may_update(old, new):
            self.memory.evict(cell.buffer, self.survivors())
            return cell
        return self.memory.stored(cell)

    def map(self, name: str, dtype: np.dtype, *inputs: Cell, **attrs: Any) -> Map:
        """A recipe for an operation that is not in the program."""
        op = Op(name, [Value((), each.dtype) for each in inputs], [Value((), dtype)], attrs)
        return Map(inputs[0].shape, dtype, op, inputs)

    def ramp(self, shape: tuple[int, ...], dtype: np.dtype, axis: int) -> Ramp:
        return Ramp(shape, dtype, axes_of(shape)[axis])


def _deaths(block: Block, given: list[Value]) -> dict[Op | None, list[Value]]:
    """The arrays that each operation is the last to need. Under None, those that the block never needs."""
    last: dict[Value, Op | None] = dict.fromkeys(given)
    for op in block.ops:
        last.update((value, op) for value in (*operands(op), *op.outputs) if value.shape)
    deaths: dict[Op | None, list[Value]] = {}
    results = set(block.results)
    for value, user in last.items():
        if value not in results:
            deaths.setdefault(user, []).append(value)
    return deaths
