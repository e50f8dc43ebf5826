"""What the compiler did with one call, for the tools."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

import jax

from autoloop import passes
from autoloop.jit.cache import Cache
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
    remarks: list[str]


@room_for_frames(PROGRAM_FRAMES)
def inspect_call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Inspection:
    """Traces the call, and runs nothing."""
    _, runner, _ = (compiled := compiled_form(function))._find(args, kwargs, True)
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
    obstacle, remarks = getattr(runner, "obstacle", ""), _remarks(compiled._cache)
    return Inspection(program.notes, program.static, dict(rewritten), bool(executable), obstacle, remarks)


def _remarks(cache: Cache) -> list[str]:
    unpacked = f"A large container is compiled item by item. {cache.obstacle}"
    stored = f"It is not kept on disk, because {cache.unstored}." if cache.unstored else "It is kept on disk."
    return [unpacked] * bool(cache.unpackable) + [stored] * cache.rehearses
