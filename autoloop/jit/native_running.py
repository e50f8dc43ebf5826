"""Running a direct call on NumPy and Python values as native code, on the caller's own memory."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from autoloop.backends.native.direct import LENGTH, Executable, TooLong, Unsupported
from autoloop.jit.inputs import Walk
from autoloop.jit.outside import CALL_TOKEN
from autoloop.jit.program import Program, refusal_at
from autoloop.jit.running import Runner
from autoloop.jit.sizes import Length, Position, leaf_at
from autoloop.source import is_user_code
from autoloop.staging.control import effects
from autoloop.staging.templates.capacity import TOO_LONG
from autoloop.staging.templates.export import Run, given
from autoloop.tracing.guesses import FailedHope
from autoloop.tracing.places import Place
from autoloop.values.array import layout_of

_AS_THEY_ARE = {(float, np.dtype(np.float64)), (int, np.dtype(np.int64)), (int, LENGTH)}


def _place_of(source: Any) -> Place | None:
    frames = source.traceback.frames if source and source.traceback else ()
    return next((Place(each.file_name, each.line_num, "") for each in frames if is_user_code(each.file_name)), None)


class NativeRunner(Runner):
    """Leaves to XLA a program that native code cannot run. `obstacle` then says why."""

    def __init__(self, program: Program, walk: Walk, name: str, place: Place | None) -> None:
        super().__init__(program, walk, name, place)
        self.obstacle = ""
        leaves: list[Any] = [None if position == CALL_TOKEN else leaf_at(walk, position) for position in program.inputs]
        dtypes = [aval.dtype for aval in program.jaxpr.in_avals]
        self.converted = [
            (k, dtype)
            for k, (leaf, dtype) in enumerate(zip(leaves, dtypes))
            if not isinstance(leaf, np.ndarray) and (type(leaf), dtype) not in _AS_THEY_ARE
        ]
        # An array that is overwritten whole is no input of the program.
        self.only_written = [k for k in program.written if not any(leaf is walk.originals[k] for leaf in leaves)]
        leaves += [walk.originals[position] for position in self.only_written]
        self.written = [
            next(k for k, leaf in enumerate(leaves) if leaf is walk.originals[at]) for at in program.written
        ]
        positions: list[Position] = [*program.inputs]
        for array in leaves[len(positions) :]:
            positions.append(next(k for k, leaf in enumerate(walk.leaves) if leaf is array))
        axes = {
            k: [program.lengths.get(Length(at, axis)) for axis in range(np.ndim(leaves[k]))]
            for k, at in enumerate(positions)
            if isinstance(at, int) and isinstance(leaves[k], np.ndarray)
        }
        self.unused_lengths = list(
            dict.fromkeys(at for each in axes.values() for at in each if at and at not in positions)
        )
        positions += self.unused_lengths
        self.lengths = {k: [at and positions.index(at) for at in each] for k, each in axes.items() if any(each)}
        leaves += self.unused_lengths
        self.layouts = [layout_of(leaf) if isinstance(leaf, np.ndarray) else "C" for leaf in leaves]
        assert all(leaf.dtype == dtype for leaf, dtype in zip(leaves, dtypes) if isinstance(leaf, np.ndarray))
        self.is_plain = self.takes_all_leaves and not (self.converted or self.only_written or self.lengths)

    @functools.cached_property
    def executable(self) -> Executable | None:
        try:
            with self.precision():
                return Executable(self.program.jaxpr, self.layouts, self.written, self.code_at, self.lengths)
        except Unsupported as why:
            self.obstacle = str(why) + (f", at line {place.line}" if (place := _place_of(why.source)) else "")
            return None

    def __getstate__(self) -> dict[str, Any]:
        """What a run needs. Whoever loads it supplies the roots."""
        if self.executable and self.code_at is not None and not self.program.hopeful:
            self.executable.prepare_to_fail()
        program = dataclasses.replace(self.program, jaxpr=None, roots=[], static_leaves={})  # type: ignore[arg-type]
        return {**vars(self), "program": program, "jitted": None, "precision": None}

    def operands(self, walk: Walk, call: effects.Call | None) -> list[Any]:
        operands = self.arguments(walk, call and call.token)
        for k, dtype in self.converted:
            operands[k] = np.asarray(operands[k], dtype)
        operands += [walk.originals[position] for position in self.only_written]
        operands += [leaf_at(walk, at) for at in self.unused_lengths]
        return operands

    def run(self, walk: Walk, call: effects.Call | None) -> Any:
        program, executable = self.program, self.executable
        if executable is None:
            return super().run(walk, call)
        if program.written:
            self._check_overlap(walk)
        operands = walk.leaves if self.is_plain else self.operands(walk, call)
        token = walk.has_packs and given.set(walk.originals)
        try:
            if executable.is_careful or (values := executable.run(operands)) is None:
                if program.hopeful and not executable.is_careful:
                    raise FailedHope(None)
                values = self._run_carefully(executable, operands, call)
            run = Run(values, walk.originals)
            if program.write_back:
                program.write_back(run)
            return program.result(run)  # type: ignore[misc]
        except TooLong as why:
            raise refusal_at(_place_of(*why.args) or self.place, *TOO_LONG) from None
        finally:
            if token:
                given.reset(token)

    def _run_carefully(self, executable: Executable, operands: list[Any], call: effects.Call | None) -> list[Any]:
        try:
            values = executable.run_carefully(operands)
        except Unsupported as why:
            cause = f"A check failed, and finding out which needs what native code lacks: {why}."
            raise refusal_at(self.place, cause, 'Use `backend="xla"`.') from None
        if self.code_at is not None:
            self._raise_failure(values, call)
        executable.commit(operands, values)
        return values
