"""What the compiler did with one call, for the tools."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

import jax

from autoloop import passes
from autoloop.jit.function import compiled_form
from autoloop.jit.native_running import NativeRunner
from autoloop.source import PROGRAM_FRAMES, room_for_frames
from autoloop.tracing.context import Note, Reason
from autoloop.transforms import lowering


class Inspection(NamedTuple):
    notes: list[Note]
    static: dict[str, Reason | None]
    """The arguments that were compiled for by value, and why; `None` if the user asked for it."""
    rewritten: dict[str, set[str]]
    """For each loop's scope, the passes that changed it, and how it runs."""
    is_native: bool
    obstacle: str
    """Why a call on NumPy values is left to XLA, if it is."""


@room_for_frames(PROGRAM_FRAMES)
def inspect_call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Inspection:
    """Traces the call, and runs nothing."""
    _, runner, _ = compiled_form(function)._find(args, kwargs, True)
    program = runner.program
    changes: list[passes.Note] = []
    if executable := isinstance(runner, NativeRunner) and runner.executable:
        changes += executable.kernel.notes() + executable.notes
    else:
        with runner.precision():
            lowering.optimise(program.jaxpr, jax.default_backend(), program.backend, changes)
    rewritten = defaultdict(set)
    for name, scope in changes:
        rewritten[scope.rpartition("/")[2]].add(name)
    return Inspection(program.notes, program.static, dict(rewritten), bool(executable), getattr(runner, "obstacle", ""))
