"""Running a program on the caller's own arrays, which stay as they were if it fails."""

import functools
import time
from collections.abc import Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
from jax.extend.core import ClosedJaxpr

from autoloop import passes
from autoloop.backends.native import runtime, scratch
from autoloop.backends.native.emit.cells import Unsupported
from autoloop.backends.native.emit.rules import obstacle
from autoloop.backends.native.kernel import GivenLengths, Kernel, Signature
from autoloop.backends.native.passes import pipeline
from autoloop.backends.native.runtime import Status
from autoloop.ir import Block, Op, Value, copy_block, has_effects
from autoloop.ir.builder import replaced
from autoloop.passes.cost import cost
from autoloop.passes.pipeline import precision
from autoloop.source import PROGRAM_FRAMES, room_for_frames

MAX_COPIED_BYTES = 1 << 16  # Arguments up to this size are saved whole.
BYTES_PER_CYCLE = 8  # So are those whose copy takes no longer than the work that is sure to follow.
BYTES_PER_NOTE = 256  # Logging one write costs about as much as copying so many bytes.
NOTES_FOR_ANY_SIZE = 1 << 12
LENGTH = np.dtype(np.uint32)  # Of an argument's axis. The type tells the passes that sums of lengths cannot overflow.


class TooLong(Exception):
    """A list has outgrown its limit. The argument is the source of the operation that made it longer."""


class _Cropped:
    """A result that the kernel asks for when it knows how large it is."""

    __slots__ = ("array", "dtype", "shape")

    def __init__(self, value: Value) -> None:
        self.dtype, self.shape = value.dtype, np.empty(value.ndim, np.int64)

    def __call__(self, nbytes: int) -> np.ndarray:
        if nbytes < 0:
            raise MemoryError("Unable to allocate an array")
        self.array = np.empty(-(-nbytes // self.dtype.itemsize), self.dtype)
        return self.array

    def finished(self) -> np.ndarray:
        self.array.resize(self.shape.tolist(), refcheck=False)
        return self.array


class Executable:
    """The first outputs of `closed` are the new contents of the operands at `written`. Operands after its inputs are
    only written, and then come the `lengths` that it does not use itself. The output at `code_at` is its failure code.
    """

    @room_for_frames(PROGRAM_FRAMES)
    def __init__(
        self,
        closed: ClosedJaxpr,
        layouts: Sequence[str | None],
        written: Sequence[int],
        code_at: int | None,
        lengths: GivenLengths = MappingProxyType({}),
    ) -> None:
        self._block = pipeline.read(closed)
        if why := obstacle(self._block):
            raise Unsupported(why)
        self._block.params += [
            self._block.results[k].like() for k, at in enumerate(written) if at >= len(closed.in_avals)
        ]
        self._block.params += [Value((), LENGTH) for _ in layouts[len(self._block.params) :]]
        self._written, self._skipped = list(written), passes.skipped()
        self._signature = Signature(layouts, dict(enumerate(written)), runtime.thread_count(), lengths)
        self._strided = [position for position, layout in enumerate(layouts) if layout is None]
        self._enter = runtime.entry()
        self.notes: list[passes.Note] = []
        # An effect cannot be taken back, so a program with one never starts over.
        self.is_careful = any(map(has_effects, self._block.ops))
        if self.is_careful:
            self.prepare_to_fail()  # What it cannot do must show now.
            return
        self._quick_block = block = self._optimised([] if code_at is None else [code_at], self.notes)
        self._quick = Kernel(block, self._signature)
        self._exposed = self._quick.exposed
        self._exposed_bytes = size = sum(block.params[position].nbytes for position in self._exposed)
        self._size_varies = not lengths.keys().isdisjoint(self._exposed)
        self._may_log = size > max(MAX_COPIED_BYTES, BYTES_PER_CYCLE * cost(block.ops, _least_steps))
        self._logs = self._may_log and not self._size_varies

    def _optimised(self, codes: Sequence[int], notes: list[passes.Note]) -> Block:
        block = copy_block(self._block, {})
        with precision(block), passes.disabled(*self._skipped):
            pipeline.optimise(block, codes, notes, self._signature.lengths)
        return block

    @functools.cached_property
    @room_for_frames(PROGRAM_FRAMES)
    def _logging(self) -> Kernel:
        capacity = NOTES_FOR_ANY_SIZE if self._size_varies else self._exposed_bytes // BYTES_PER_NOTE
        # A full log is an exit too, and may come after writes to the others.
        return Kernel(self._quick_block, self._signature, self._written, capacity)

    @functools.cached_property
    @room_for_frames(PROGRAM_FRAMES)
    def _careful(self) -> Kernel:
        """The program as it was traced, with no exits, which gives the written arrays as results of their own."""
        return Kernel(self._optimised([], self.notes if self.is_careful else []), self._signature._replace(updated={}))

    def __getstate__(self) -> dict[str, Any]:
        """With each kernel that a run may need. The blocks hold JAX's own objects, and stay behind."""
        if not self.is_careful and self._may_log:
            self._logging  # noqa: B018
        return {name: value for name, value in vars(self).items() if name not in ("_block", "_quick_block", "_enter")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _enter=runtime.entry())

    def prepare_to_fail(self) -> None:
        self._careful  # noqa: B018

    @property
    def kernel(self) -> Kernel:
        return self._careful if self.is_careful else self._quick

    def run(self, operands: list[Any]) -> list[Any] | None:
        """The outputs, or None if a check may have failed. Then the operands are unchanged."""
        if not self._exposed:
            return self._attempt(self._quick, operands)[1]
        if self._logs:
            status, outputs = self._attempt(self._logging, operands)
            if status != Status.LOG_FULL:
                return outputs
        start = time.perf_counter()
        size = sum([operands[k].nbytes for k in self._exposed]) if self._size_varies else self._exposed_bytes
        memory = scratch.take(self._quick.scratch_bytes + size) if size > MAX_COPIED_BYTES else None
        saved = self._saved(operands, memory)
        copied = time.perf_counter()
        outputs = self._attempt(self._quick, operands, memory)[1]
        self._logs = self._may_log and memory is not None and copied - start > 16 * (time.perf_counter() - copied)
        if outputs is None:
            self._restore(operands, saved)
        if memory is not None:
            scratch.give_back(memory)
        return outputs

    def _saved(self, operands: list[Any], memory: np.ndarray | None) -> dict[int, np.ndarray]:
        """Copies of the exposed operands, in the same order of axes. In `memory` they follow the kernel's scratch."""
        if memory is None:
            return {position: operands[position].copy("A") for position in self._exposed}
        saved, offset = {}, self._quick.scratch_bytes
        for position in self._exposed:
            array = operands[position]
            saved[position] = np.ndarray(
                array.shape, array.dtype, memory, offset, order="F" if array.flags.fnc else "C"
            )
            saved[position][...] = array
            offset += array.nbytes
        return saved

    def _restore(self, operands: list[Any], saved: dict[int, np.ndarray]) -> None:
        """Other threads may be writing other items, so a second run on copies shows which ones this call changed."""
        copies = [saved.get(k, each).copy("A") if k in self._written else each for k, each in enumerate(operands)]
        self._attempt(self._quick, copies)
        for position, old in saved.items():
            np.copyto(operands[position], old, where=_differs(copies[position], old))

    def run_carefully(self, operands: list[Any]) -> list[Any]:
        """The outputs, with the failure's details if there is one. The operands change only on `commit`."""
        copies = [each.copy("A") if k in self._written else each for k, each in enumerate(operands)]
        outputs = self._attempt(self._careful, copies, in_place=False)[1]
        assert outputs is not None
        for k, position in enumerate(self._written):
            outputs[k] = outputs[k], copies[position]
        return outputs

    def commit(self, operands: list[Any], outputs: list[Any]) -> None:
        for k, position in enumerate(self._written):
            new, old = outputs[k]
            np.copyto(operands[position], new, where=_differs(new, old))
            outputs[k] = operands[position]

    def _attempt(
        self, kernel: Kernel, operands: list[Any], given: np.ndarray | None = None, in_place: bool = True
    ) -> tuple[int, list[Any] | None]:
        """`given` is scratch memory."""
        callbacks: list[Any] = kernel.callbacks
        if kernel.cropped:
            cropped = {k: _Cropped(kernel.results[k]) for k in kernel.cropped}
            results = [
                cropped[k].shape if k in cropped else np.empty(v.shape, v.dtype) for k, v in enumerate(kernel.results)
            ]
            callbacks = [*callbacks, *cropped.values()]
        else:
            results = [np.empty(value.shape, value.dtype) for value in kernel.results]
        given_operands = operands
        for k in self._signature.lengths:
            if not operands[k].size:  # A clamped index reads the first item, also where there is none.
                operands = replaced(operands, k, np.zeros([max(n, 1) for n in operands[k].shape], operands[k].dtype))
        strides = [np.array(operands[k].strides, np.int64) for k in self._strided] if self._strided else ()
        memory = scratch.take(kernel.scratch_bytes) if given is None and kernel.scratch_bytes else given
        table = [*operands, *strides, *kernel.constants, *results, 0 if memory is None else memory]
        status = self._enter(kernel.address, table, callbacks)
        if memory is not None and given is None:
            scratch.give_back(memory)
        if status:
            if status == Status.NO_MEMORY:
                raise MemoryError("Unable to allocate an array")
            if status >= Status.TOO_LONG:
                raise TooLong(kernel.growing[status - Status.TOO_LONG])
            return status, None
        for k in kernel.cropped:
            results[k] = cropped[k].finished()
        return status, [given_operands[k] for k in self._written] + results if in_place and self._written else results


def _least_steps(loop: Op) -> float:
    return loop.steps or 0


def _differs(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """By their bits, so that a NaN equals itself and the two zeros differ."""
    if new.dtype.kind == "c":
        return _differs(new.real, old.real) | _differs(new.imag, old.imag)
    return new.view(f"u{new.itemsize}") != old.view(f"u{old.itemsize}")
