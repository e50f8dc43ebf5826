"""A block as one native function: where its operands and its scratch memory are, and its code."""

import functools
import itertools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from autoloop.backends.native import machine, runtime
from autoloop.backends.native.emit.cells import Buffer, Cell, Linear, View, given_lengths
from autoloop.backends.native.emit.control import SCOPE_HINT
from autoloop.backends.native.emit.elements import INDEX
from autoloop.backends.native.emit.emitter import Emitter
from autoloop.backends.native.emit.memory import MAX_SMALL_BYTES
from autoloop.backends.native.emit.rules import rule_for
from autoloop.backends.native.emit.text import Function, Int
from autoloop.ir import Block, Value
from autoloop.passes import Note

ALIGNMENT = 64
MAX_STACK_BYTES = 1 << 15


GivenLengths = Mapping[int, Sequence[int | None]]
"""For each parameter that is cropped, and each of its axes, the parameter with its length, if it has one."""


class Signature(NamedTuple):
    """The kernel's table holds a pointer for each parameter, then for the strides of each one without a layout, for
    each constant, for each result that is not `updated`, and last for the scratch memory. Where a result is cropped,
    the table gets its lengths instead, and its memory comes from one more callback.
    """

    layouts: Sequence[str | None]
    """For each parameter "C", "F", or None if its strides are known only at run time."""
    updated: dict[int, int]
    """The results that replace the contents of a parameter, and its position."""
    threads: int
    lengths: GivenLengths = MappingProxyType({})


class Kernel:
    """Stores to the `logged` parameters are undone if it takes an exit, or makes more than `log_capacity` of them."""

    def __init__(self, block: Block, signature: Signature, logged: Collection[int] = (), log_capacity: int = 0) -> None:
        self.results = [value.like() for k, value in enumerate(block.results) if k not in signature.updated]
        e = Emitter(rule_for, signature.threads, len(block.params) + list(signature.layouts).count(None))
        given = _parameters(e, block, signature)
        if logged:
            _start_log(e, [given[position].buffer for position in logged], log_capacity)
        homes = {result: given[position] for result, position in signature.updated.items()}
        cells = e.block(block, homes)
        e.memory.busy().update(*(cell.buffers for cell in cells))
        first_result = e.operand_count + len(e.constants)
        self.cropped: list[int] = []
        """The positions of such results among `results`."""
        for k, cell in enumerate(cell for k, cell in enumerate(cells) if k not in homes):
            if cell.is_fixed:
                _give(e, cell, first_result + k)
            else:
                _give_cropped(e, cell, first_result + k, len(e.callbacks) + len(self.cropped))
                self.cropped.append(k)
        e.finish(cells, homes)

        self.constants = [np.ascontiguousarray(value.data) for value in e.constants]
        self.scratch_bytes = _place_buffers(e, first_result + len(self.results))
        self.exposed = [position for position, view in enumerate(given) if view.buffer in e.exposed]
        """The parameters that may have changed by the time of an exit."""
        self.growing = [op.source for op in e.memory.heap.growing]
        self._scopes, self._shared_scopes = e.scopes, e.shared_scopes
        self.callbacks: list[Callable[[int], None]] = e.callbacks
        self.text, self._shares = str(e.text), len(e.text.functions) > 1

    @functools.cached_property
    def address(self) -> int:
        with machine.lock:
            # Two threads may get here, and the code that the first is running must stay.
            if not hasattr(self, "_code"):
                self._code = self.compiled()
            return self._code.address("kernel")

    def __getstate__(self) -> dict[str, Any]:
        self.address  # noqa: B018 (compiles it)
        kept = {name: value for name, value in vars(self).items() if name not in ("address", "text")}
        return kept | {"growing": [None] * len(self.growing)}

    def compiled(self, more: str = "", *, keep_text: bool = False) -> machine.Code:
        runtime.entry()
        if self._shares:
            runtime.link_threads()
        return machine.Code(self.text + more, keep_text=keep_text)

    def notes(self) -> list[Note]:
        """How each loop runs. This compiles it again."""
        found = {"native": self._scopes, "threads": self._shared_scopes, "vectors": self._vector_scopes()}
        return [Note(name, scope) for name, scopes in found.items() for scope in scopes]

    def _vector_scopes(self) -> set[str]:
        """The loops that LLVM gives vector instructions."""
        text = self.compiled(keep_text=True).optimised_text or ""
        nodes = dict(re.findall(r"^(!\d+) = (.*)$", text, re.M))
        bodies = re.findall(r"^(vector\.body[\w.]*):(.*?)label %\1\b[^\n]*?!llvm\.loop (!\d+)", text, re.M | re.S)
        hints = [nodes[name] for _, body, loop in bodies if " x " in body for name in re.findall(r"!\d+", nodes[loop])]
        return {bytes.fromhex(name).decode() for name in re.findall(rf'"{SCOPE_HINT}(\w*)"', " ".join(hints))}


def _parameters(e: Emitter, block: Block, signature: Signature) -> list[View]:
    views, strides_at = [], len(block.params)
    buffers = [e.memory.buffer(param.nbytes) for param in block.params]

    def length(position: int) -> Int:
        param = block.params[position]
        if param not in e.registers:
            e.bind(param, View((), param.dtype, buffers[position], 0, Linear(0, ())))
        return e.scalars.convert(e.registers[param], param.dtype, INDEX)

    for position, (param, layout, buffer) in enumerate(zip(block.params, signature.layouts, buffers)):
        buffer.operand, buffer.is_argument = position, True
        given = signature.lengths.get(position, [None] * param.ndim)
        lengths = [size if at is None else length(at) for at, size in zip(given, param.shape)]
        if layout is None:
            place, strides_at = _run_time_strides(e, param, strides_at), strides_at + 1
        else:
            order = 1 if layout == "C" else -1
            packed = e.moves.packed(param.shape[::order], lengths[::order], param.dtype.itemsize)
            place = Linear(0, packed.strides[::order])
        views.append(View(param.shape, param.dtype, buffer, 0, place, lengths=given_lengths(lengths, param.shape)))
        buffer.strides = frozenset(() if views[-1].is_fixed else {0, *place.strides})
        if param not in e.registers:
            e.bind(param, views[-1])
        if position not in signature.updated.values():
            e.memory.read_only.add(buffer)
    e.memory.held = frozenset(view.buffer for view in views)
    return views


def _run_time_strides(e: Emitter, param: Value, place: int) -> Linear:
    text = e.text
    table = text.get(text.item("%table", "ptr", place), "ptr")
    strides: list[Int] = [
        text.get(text.item(table, "i64", k), "i64") if n != 1 else 0 for k, n in enumerate(param.shape)
    ]
    return Linear(0, tuple(strides))


def _start_log(e: Emitter, buffers: Sequence[Buffer], capacity: int) -> None:
    log = e.memory.buffer((capacity + 1) * runtime.NOTE_BYTES).name
    e.elements.log, e.elements.logged = log, set(buffers)
    e.text.set(log, "[2 x i64]", f"[i64 0, i64 {capacity}]")
    e.text.current.epilogue.append(f"call void @autoloop.undo(ptr {log})")


def _give(e: Emitter, cell: Cell, place: int) -> None:
    """A scratch buffer that holds just this result becomes the caller's array."""
    e.nests.require_ends(e.nests.spans(cell))
    if not (isinstance(cell, View) and _is_spare(e, cell) and not cell.buffer.strides):
        view = View(
            cell.shape,
            cell.dtype,
            e.memory.buffer(cell.size * cell.dtype.itemsize),
            0,
            Linear.packed(cell.shape, cell.dtype.itemsize),
        )
        e.nests.copy(view, cell)
        cell = view
    cell.buffer.operand = place


def _is_spare(e: Emitter, view: View) -> bool:
    return view.is_whole and e.moves.is_packed(view) and view.buffer.operand is None


def _give_cropped(e: Emitter, cell: Cell, place: int, callback: int) -> None:
    if not (isinstance(cell, View) and _is_spare(e, cell) and cell.buffer.state and not cell.buffer.has_moved):
        e.nests.require_ends(e.nests.spans(cell))
        e.memory.heap.adopt(buffer := e.memory.buffer(0))
        e.memory.heap.reserve(buffer, lengths := e.moves.lengths(cell), cell.dtype.itemsize)
        e.nests.copy(view := e.memory.laid_out(buffer, cell.shape, cell.dtype, lengths), cell)
        cell = view
    cell.buffer.operand = callback
    e.memory.held |= {cell.buffer}
    shape = e.text.get(e.text.item("%table", "ptr", place), "ptr")
    for axis, length in enumerate(e.moves.lengths(cell)):
        e.text.set(e.text.item(shape, "i64", axis), "i64", length)


def _place_buffers(e: Emitter, scratch_at: int) -> int:
    """Define each buffer's name in its function. Gives the size of the scratch memory."""
    kernel, *parts = e.text.functions
    lines: dict[Function, list[str]] = {function: [] for function in e.text.functions}
    used, stack = dict.fromkeys(lines, 0), 0
    own_numbers = itertools.count(-1, -1)
    for buffer in e.memory.buffers:
        name, owner = buffer.name, buffer.owner
        if buffer.state:
            lines[owner] += [f"{name} = add i64 0, {next(own_numbers) if buffer.operand is None else buffer.operand}"]
        elif buffer.operand is not None:
            lines[owner] += [f"{name}.at = getelementptr ptr, ptr %table, i64 {buffer.operand}"]
            lines[owner] += [f"{name} = load ptr, ptr {name}.at"]
        elif buffer.nbytes <= MAX_SMALL_BYTES and (stack := stack + buffer.nbytes + 16) <= MAX_STACK_BYTES:
            lines[owner] += [f"{name} = alloca [{buffer.nbytes} x i8], align 16"]
        else:
            offset, used[owner] = place_after(used[owner], buffer.nbytes)
            lines[owner] += [f"{name} = getelementptr i8, ptr %scratch, i64 {offset}"]
    # Each worker has a stretch of its own, after the kernel's.
    stretch = max((used[part] for part in parts), default=0)
    kernel.prologue[:0] = [
        f"%scratch.at = getelementptr ptr, ptr %table, i64 {scratch_at}",
        "%scratch = load ptr, ptr %scratch.at",
        *lines[kernel],
    ]
    for part in parts:
        part.prologue += [
            f"%stretches = getelementptr i8, ptr %shared, i64 {used[kernel]}",
            f"%scratch = getelementptr [{stretch} x i8], ptr %stretches, i32 %worker",
            *lines[part],
        ]
    return used[kernel] + stretch * e.loops.threads


def place_after(used: int, nbytes: int) -> tuple[int, int]:
    """Where the next buffer starts, and how much is used then. The gap keeps equal buffers in different cache sets."""
    return used, used + -(-nbytes // ALIGNMENT) * ALIGNMENT + 4 * ALIGNMENT
