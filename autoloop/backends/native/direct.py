"""Running a program on the caller's own arrays, which stay as they were if it fails."""

import functools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.extend.core import ClosedJaxpr

from autoloop import passes
from autoloop.backends.native import runtime, scratch
from autoloop.backends.native.emit.rules import obstacle
from autoloop.backends.native.kernel import Kernel, Signature
from autoloop.backends.native.passes import pipeline
from autoloop.backends.native.runtime import Status
from autoloop.ir import Block, Op, copy_block, has_effects
from autoloop.passes.cost import cost
from autoloop.passes.pipeline import precision
from autoloop.source import PROGRAM_FRAMES, room_for_frames

MAX_COPIED_BYTES = 1 << 16  # Arguments up to this size are saved whole.
BYTES_PER_CYCLE = 8  # So are those whose copy takes no longer than the work that is sure to follow.
BYTES_PER_NOTE = 256  # Logging one write costs about as much as copying so many bytes.


class Unsupported(Exception):
    """Says why the program cannot be native code."""


class Executable:
    """The first outputs of `closed` are the new contents of the operands at `written`. Operands after its inputs are
    only written. The output at `code_at` is its failure code.
    """

    @room_for_frames(PROGRAM_FRAMES)
    def __init__(
        self, closed: ClosedJaxpr, layouts: Sequence[str | None], written: Sequence[int], code_at: int | None
    ) -> None:
        self._block = pipeline.read(closed)
        if why := obstacle(self._block):
            raise Unsupported(why)
        self._block.params += [
            self._block.results[k].like() for k, at in enumerate(written) if at >= len(closed.in_avals)
        ]
        self._written, self._code_at, self._skipped = list(written), code_at, passes.skipped()
        self._signature = Signature(layouts, dict(enumerate(written)), runtime.thread_count())
        self._strided = [position for position, layout in enumerate(layouts) if layout is None]
        self._enter = runtime.entry()
        self.notes: list[passes.Note] = []
        # An effect cannot be taken back, so a program with one never starts over.
        self.is_careful = any(map(has_effects, self._block.ops))
        if self.is_careful:
            return
        self._quick_block = block = self._optimised([] if code_at is None else [code_at], self.notes)
        self._quick = Kernel(block, self._signature)
        self._exposed = self._quick.exposed
        self._exposed_bytes = size = sum(block.params[position].nbytes for position in self._exposed)
        self._is_large = size > MAX_COPIED_BYTES
        self._may_log = self._logs = self._is_large and size > BYTES_PER_CYCLE * cost(block.ops, _least_steps)

    def _optimised(self, codes: Sequence[int], notes: list[passes.Note]) -> Block:
        block = copy_block(self._block, {})
        with precision(block), passes.disabled(*self._skipped):
            pipeline.optimise(block, codes, notes)
        return block

    @functools.cached_property
    @room_for_frames(PROGRAM_FRAMES)
    def _logging(self) -> Kernel:
        return Kernel(self._quick_block, self._signature, self._exposed, self._exposed_bytes // BYTES_PER_NOTE)

    @functools.cached_property
    @room_for_frames(PROGRAM_FRAMES)
    def _careful(self) -> Kernel:
        """The program as it was traced, with no exits, which gives the written arrays as results of their own."""
        return Kernel(self._optimised([], self.notes if self.is_careful else []), self._signature._replace(updated={}))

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
        memory = scratch.take(self._quick.scratch_bytes + self._exposed_bytes) if self._is_large else None
        saved = self._saved(operands, memory)
        copied = time.perf_counter()
        outputs = self._attempt(self._quick, operands, memory)[1]
        self._logs = self._may_log and copied - start > 16 * (time.perf_counter() - copied)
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
        results = [np.empty(value.shape, value.dtype) for value in kernel.results]
        strides = [np.array(operands[k].strides, np.int64) for k in self._strided] if self._strided else ()
        memory = scratch.take(kernel.scratch_bytes) if given is None and kernel.scratch_bytes else given
        table = [*operands, *strides, *kernel.constants, *results, 0 if memory is None else memory]
        status = self._enter(kernel.address, table, kernel.callbacks)
        if memory is not None and given is None:
            scratch.give_back(memory)
        if status:
            return status, None
        return status, [operands[k] for k in self._written] + results if in_place and self._written else results


def _least_steps(loop: Op) -> float:
    return loop.steps or 0


def _differs(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """By their bits, so that a NaN equals itself and the two zeros differ."""
    if new.dtype.kind == "c":
        return _differs(new.real, old.real) | _differs(new.imag, old.imag)
    return new.view(f"u{new.itemsize}") != old.view(f"u{old.itemsize}")
