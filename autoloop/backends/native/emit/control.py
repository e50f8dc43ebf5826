"""The program's own loops, branches and exits."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from autoloop.backends.native.emit import fusion
from autoloop.backends.native.emit.cells import Buffer, Cell, Same, View
from autoloop.backends.native.emit.elements import INDEX
from autoloop.backends.native.emit.emitter import Emitter
from autoloop.backends.native.emit.loops import FREE_COST, OUTER_STEP_COST, UNBOUNDED, Span, Total
from autoloop.backends.native.emit.nests import MAX_UNROLLED
from autoloop.backends.native.emit.scalars import type_of
from autoloop.backends.native.emit.text import Int
from autoloop.backends.native.runtime import Status
from autoloop.ir import LOOPS, Block, Op, Value, defined, free_values, operands, walk
from autoloop.ir.cropping import OPEN
from autoloop.passes.cost import LIKELY_LENGTH, cost

SCOPE_HINT = "autoloop.scope."
LIKELY_STEPS = 1000


def exit_(e: Emitter, op: Op) -> Sequence[Cell]:
    if "passed" in op.attrs:
        return ()
    *guards, failed = map(e.register, op.conditions)
    e.exits += 1
    e.exposed |= e.memory.written
    if "postponed" in op.attrs and e.postponed:
        taken = e.text.all([*guards, failed])
        e.text.set(e.postponed, "i1", e.text.value("i1", f"or i1 {e.text.get(e.postponed, 'i1')}, {taken}"))
    elif guards:
        with e.text.when(failed, rarely=True):  # First, since a guard may be hard to predict.
            e.text.leave_when(e.text.all(guards), Status.EXIT)
    else:
        e.text.leave_when(failed, Status.EXIT)
    return ()


class _State:
    """What a loop carries or a branch gives: arrays in their `homes`, and the rest in variables.

    So are the lengths of the arrays that are `resized`, whose homes are on the heap.
    """

    def __init__(self, e: Emitter, op: Op, homes: dict[int, View]) -> None:
        self.e, self.op, self.homes = e, op, homes
        self.types = {k: type_of(value.dtype) for k, value in enumerate(op.outputs) if value.size == 1}
        self.variables = {k: e.text.variable(type) for k, type in self.types.items()}
        self.resized = {
            k: {axis: e.text.variable("i64", e.moves.lengths(homes[k])[axis]) for axis in axes}
            for k, axes in op.attrs.get("resized", {}).items()
        }

    def set(self, registers: Sequence[str]) -> None:
        for (position, variable), register in zip(self.variables.items(), registers):
            self.e.text.set(variable, self.types[position], register)

    def get(self) -> list[str]:
        return [self.e.text.get(variable, self.types[position]) for position, variable in self.variables.items()]

    def run(self, block: Block) -> None:
        """Write a block whose results are the new state."""
        e, memory = self.e, self.e.memory
        kept = {k: home for k, home in self.homes.items() if k not in self.resized}
        buffers = [self.homes[k].buffer for k in self.resized]
        with memory.nested(self.given(block), list(self.homes.values())):
            cells = e.block(block, kept)
            moving = memory.movable([self._fitted(k, cells[k]) for k in self.resized], buffers)
            e.finish(cells, kept)
            memory.hand_over([view.buffer for view in moving], buffers)
            for view, variables in zip(moving, self.resized.values()):
                for axis, variable in variables.items():
                    e.text.set(variable, "i64", e.moves.lengths(view)[axis])
            self.set([e.register(block.results[position]) for position in self.variables])

    def _fitted(self, position: int, cell: Cell) -> Cell:
        """With the very lengths of its home along the axes that stay as they are."""
        moves, own = self.e.moves, self.e.moves.lengths(self.homes[position])
        lengths = [n if axis in self.resized[position] else own[axis] for axis, n in enumerate(moves.lengths(cell))]
        return moves.cropped(cell, lengths)

    def _now(self, position: int) -> View:
        e, home = self.e, self.homes[position]
        e.memory.heap.reload(home.buffer)
        if position not in self.resized:
            return home.now()
        variables = self.resized[position]
        lengths = [
            e.text.get(variables[k], "i64") if k in variables else n for k, n in enumerate(e.moves.lengths(home))
        ]
        return e.memory.laid_out(home.buffer, home.shape, home.dtype, lengths)

    def given(self, block: Block) -> dict[Value, Cell]:
        live = {value: self.e.memory.live[value] for value in free_values(block) if value in self.e.memory.live}
        if block.params:
            self.e.registers.update(zip((block.params[position] for position in self.variables), self.get()))
            live |= {block.params[position]: self._now(position) for position in self.homes}
        return live

    def outputs(self, registers: Sequence[str]) -> list[Cell]:
        cells: dict[int, Cell] = {position: self.e.memory.changed(self._now(position)) for position in self.homes}
        cells |= {k: Same((), self.op.outputs[k].dtype, register) for k, register in zip(self.variables, registers)}
        return [cells.get(k) or self.e.cell(value) for k, value in enumerate(self.op.outputs)]


def _carried(e: Emitter, loop: Op) -> dict[int, View]:
    """Give each carried array a buffer that nothing else reads while the loop runs."""
    arrays = {position: e.cell(value) for position, value in enumerate(loop.inits) if value.size > 1}
    homes: dict[int, View] = {}
    # The one that leads to an argument's final contents chooses first.
    for position in sorted(arrays, key=lambda position: not e.is_bound(loop.outputs[position])):
        cell, is_resized = arrays[position], position in loop.attrs.get("resized", ())
        is_free = cell.buffers.isdisjoint(home.buffer for home in homes.values())
        is_free = is_free and e.may_update(loop.inputs[position], loop.outputs[position])
        if isinstance(cell, View) and is_free and (not is_resized or e.memory.may_resize(cell)):
            homes[position] = cell
        else:
            homes[position] = e.memory.stored(cell, on_heap=is_resized)
    used = [value for block in loop.blocks for value in free_values(block) if value in e.memory.live]
    for home in homes.values():
        e.memory.evict(home.buffer, [*e.survivors(), *used])
    return homes


def _begin(e: Emitter, loop: Op, homes: dict[int, View]) -> int:
    e.scopes.add(scope_name(loop))
    for home in homes.values():
        e.memory.changed(home)
    return e.exits


def _has_loops(block: Block) -> bool:
    def is_loop(op: Op) -> bool:
        if op.name in ("cond", "extend") or op.name in fusion.VIEWS:
            return False
        sizes = [op.update.size] if op.name in ("write", "patch") else [value.size for value in op.inputs + op.outputs]
        return op.name in LOOPS or op.name == "opaque" or max(sizes, default=0) > MAX_UNROLLED

    return any(map(is_loop, walk(block.ops)))


def for_(e: Emitter, op: Op) -> Sequence[Cell]:
    text, body, homes = e.text, op.body, _carried(e, op)
    exits = _begin(e, op, homes)
    most = max(min(e.ranges.bounds(op.count)[1], UNBOUNDED), 0)
    steps, counter, whole = Span(0, e.index(op.count), most), body.params[-1], _State(e, op, homes)
    firsts = [e.register(value) for value in op.inits if value.size == 1]

    def run(span: Span, firsts: list[str]) -> list[str]:
        # A chunk of a shared loop needs variables of its own.
        state, failed = whole if span is steps else _State(e, op, homes), text.variable("i1", "false")
        state.set(firsts)

        def step(position: Int) -> None:
            e.registers[counter] = e.scalars.convert(str(position), INDEX, counter.dtype)
            state.run(body)

        if _has_loops(body):
            e.loops.outer(span, step, 16 * len(body.ops))
        else:
            e.postponed = failed
            hints = [f'!"{SCOPE_HINT}{scope_name(op).encode().hex()}"']
            e.loops.inner(
                span, step, cost(body.ops), hints, lambda: text.leave_when(text.get(failed, "i1"), Status.EXIT)
            )
            e.postponed = None
        return state.get()

    sharing = op.attrs.get("sharing")
    changes_arguments = any(home.buffer.is_argument for home in homes.values())
    inside = {each.name for each in walk(body.ops) if "passed" not in each.attrs}
    # Undoing needs to know which items were written, so then every chunk runs to its own end, and must have one.
    if changes_arguments and "exit" in inside and "while" in inside:
        sharing = None
    if sharing is None or not e.elements.logged.isdisjoint(home.buffer for home in homes.values()):
        finals = run(steps, firsts)
    else:
        if e.loops.may_share(steps, sharing.step_cost) and e.loops.threads > 1:
            e.shared_scopes.add(scope_name(op))
        totals = [Total(name, op.outputs[k].dtype, first) for (k, name), first in zip(sharing.totals.items(), firsts)]
        step_cost, inner = sharing.step_cost, _longest_row(e, op) if sharing.grows else []
        step_cost /= LIKELY_LENGTH ** len(inner)
        finals = e.loops.share(steps, step_cost, run, totals, inner=inner, cancels=not changes_arguments)
    if e.exits > exits:
        e.exposed |= e.memory.written
    return whole.outputs(finals)


def _longest_row(e: Emitter, loop: Op) -> list[Span]:
    """It stands for the loops and axes in a step whose lengths were not known when its cost was estimated."""
    cells = [e.memory.live[value] for value in operands(loop) if value in e.memory.live]
    lengths = [e.moves.lengths(cell)[-1] for cell in cells if cell.shape[-1] >= OPEN and cell.limits[-1]]
    return [Span(0, functools.reduce(e.text.greatest, lengths), OPEN)] if lengths else []


def scope_name(loop: Op) -> str:
    return loop.scope.rpartition("/")[2]


def while_(e: Emitter, op: Op) -> Sequence[Cell]:
    text, (test, body), state = e.text, op.blocks, _State(e, op, _carried(e, op))
    exits = _begin(e, op, state.homes)
    state.set([e.register(value) for value in op.inits if value.size == 1])
    again, step, done = text.label(), text.label(), text.label()
    step_cost = OUTER_STEP_COST * _has_loops(body) + 16 * len(body.ops) + 16
    walks = op.attrs.get("walks") if step_cost < FREE_COST and not _has_loops(body) else None
    text.enter(again)
    with text.scope(), e.loops.repeated(LIKELY_STEPS):
        with e.memory.nested(state.given(test), []):
            e.block(test, {})
        text.do(f"br i1 {e.register(test.results[0])}, label %{step}, label %{done}\n{step}:")
        if walks is None:
            e.loops.burn(step_cost)
        state.run(body)
        hints = text.loop_hints(['!"llvm.loop.unroll.disable"'])
        text.do(f"br label %{again}, !llvm.loop {hints}\n{done}:")
    if walks is not None:
        last = e.scalars.convert(text.get(state.variables[walks], state.types[walks]), op.outputs[walks].dtype, INDEX)
        e.loops.burn(text.mul(text.sub(last, e.index(op.inputs[walks])), step_cost))
    if e.exits > exits:
        e.exposed |= e.memory.written
    return state.outputs(state.get())


def _updated(e: Emitter, cond: Op, position: int) -> list[Value]:
    """The outer arrays that the branches make this output from."""
    inner = set().union(*(defined(block) for op in walk([cond]) if op.name == "cond" for block in op.blocks))
    seen, pending = dict[Value, None](), [branch.results[position] for branch in cond.blocks]
    while pending:
        if (value := pending.pop()) not in seen:
            seen[value] = None
            if value in inner:
                pending += [made.array] if (made := value.made_by("window", "extend")) else fusion.earlier(value)
    is_resized, shape = position in cond.attrs.get("resized", ()), cond.outputs[position].shape
    return [value for value in seen if value in e.memory.live and (value.shape == shape or is_resized)]


def _home(e: Emitter, cond: Op, position: int, taken: Sequence[Buffer]) -> View:
    output, olds = cond.outputs[position], _updated(e, cond, position)
    resized = cond.attrs.get("resized", {}).get(position, ())
    like = cond.attrs.get("like", {}).get(position)
    lengths = e.moves.lengths(e.cell(like)) if like else [0 if k in resized else n for k, n in enumerate(output.shape)]
    cells = [e.cell(old) for old in olds if e.may_update(old, output)]
    for view in sorted(cells, key=lambda view: not any(buffer.is_argument for buffer in view.buffers)):
        if isinstance(view, View) and view.buffer not in taken:
            if resized and e.memory.may_resize(view):
                return replace(view, shape=output.shape, lengths=tuple(lengths))
            if not resized and (like or view.is_fixed) and e.moves.lengths(view) == lengths:
                return view
    return e.memory.allocate(output.shape, output.dtype, lengths, on_heap=bool(resized))


def cond(e: Emitter, op: Op) -> Sequence[Cell]:
    text, memory, homes = e.text, e.memory, dict[int, View]()
    arrays = [position for position, value in enumerate(op.outputs) if value.size > 1]
    for position in sorted(arrays, key=lambda position: not e.is_bound(op.outputs[position])):
        homes[position] = _home(e, op, position, [home.buffer for home in homes.values()])
    # The branches read the arrays as they are now, whatever copies later users get.
    before = dict(memory.live)
    for home in homes.values():
        memory.evict(home.buffer, e.survivors())
    after, memory.live = memory.live, before

    state, buffers = _State(e, op, homes), {home.buffer: replace(home.buffer) for home in homes.values()}
    labels, done = [text.label() for _ in op.blocks], text.label()
    if op.which.kind == "b":
        text.do(f"br i1 {e.register(op.which)}, label %{labels[-1]}, label %{labels[0]}")
    else:
        cases = " ".join(f"i64 {number}, label %{label}" for number, label in enumerate(labels))
        text.do(f"switch i64 {text.greatest(e.index(op.which), 0)}, label %{labels[-1]} [{cases}]")
    for label, branch in zip(labels, op.blocks):
        for buffer, was in buffers.items():
            buffer.version, buffer.pointer, buffer.strides = was.version, was.pointer, was.strides
        text.do(f"{label}:")
        with text.scope():
            state.run(branch)
        text.do(f"br label %{done}")
    text.do(f"{done}:")
    memory.live = after
    return state.outputs(state.get())
