"""Finding the program for a call. A program serves for as long as all that its trace read is unchanged."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Hashable

import jax

from autoloop.jit.inputs import Walk, fingerprint
from autoloop.jit.native_running import NativeRunner
from autoloop.jit.program import Program, Request, refusal_at, trace_program
from autoloop.jit.roots import are_all_same, first_change
from autoloop.jit.running import Runner
from autoloop.tracing.context import Decisions
from autoloop.tracing.guesses import WrongGuess
from autoloop.tracing.places import Place
from autoloop.values.indexing import SLICE_LENGTH

_MOST_FAMILIES = _MOST_VALUES = 256
_MOST_OUTSIDES = 8
_MANY_COMPILES = 8


class Family:
    """The programs for arguments of one structure, by the values of the leaves at `static`."""

    def __init__(self, hopeful: bool) -> None:
        self.decisions = Decisions(hopeful=hopeful)
        self.static: list[int] = []
        self.runners: dict[Hashable, list[Runner]] = {}

    def key(self, walk: Walk) -> Hashable:
        return tuple([fingerprint(walk.leaves[position]) for position in self.static])

    def find(self, walk: Walk) -> tuple[Runner, Walk] | None:
        for runner in self.runners.get(self.key(walk) if self.static else (), ()):
            program = runner.program
            if not program.static_leaves and (not program.roots or are_all_same(program.roots, walk)):
                return runner, walk
            if _change(program, extended := walk.copy()) is None:
                return runner, extended
        return None


def _change(program: Program, walk: Walk) -> str | None:
    if (name := first_change(program.roots, walk)) is not None:
        return name
    for position, known in program.static_leaves.items():
        if fingerprint(walk.leaves[position]) != known:
            return program.input_origins[position].name
    return None


class Cache:
    def __init__(self, name: str, place: Place | None) -> None:
        self.name, self.place = name, place
        self.families: dict[Hashable, Family] = {}
        self.lock = threading.RLock()
        self.compiles = 0
        self.warned: set[str] = set()

    def compile(self, key: Hashable, request: Request, hopeful: bool) -> tuple[Runner, Walk]:
        with self.lock:
            family = self.families.setdefault(key, Family(hopeful))
            return family.find(request.walk) or self._compile(family, request)

    def _compile(self, family: Family, request: Request) -> tuple[Runner, Walk]:
        decisions, cause = family.decisions, self._cause(family, request.walk)
        if len(family.runners) > 1 and not decisions.slices_stay_dynamic:
            # Compiling for each length was only for speed, and it has stopped paying.
            decisions.slices_stay_dynamic = True
            decisions.static = {origin: why for origin, why in decisions.static.items() if why.cause != SLICE_LENGTH}
        program = trace_program(request, decisions)
        walk = request.walk.copy()
        family.static = sorted(position for position in program.static_leaves if position < len(walk.leaves))
        if (name := first_change(program.roots, walk)) is not None:
            raise refusal_at(self.place, f"`{name}` changes each time it is read.", "Pass it in as an argument.")
        is_native = program.backend == "native" and program.is_plain_numpy
        runner = (NativeRunner if is_native else Runner)(program, walk, self.name, self.place)
        if not any(isinstance(const, jax.core.Tracer) for const in program.jaxpr.consts):
            key = family.key(walk)
            family.runners[key] = [runner, *family.runners.get(key, ())][:_MOST_OUTSIDES]
        for table, most in ((family.runners, _MOST_VALUES), (self.families, _MOST_FAMILIES)):
            if len(table) > most:
                del table[next(iter(table))]  # type: ignore[attr-defined]
        self.compiles += 1
        if self.compiles >= _MANY_COMPILES:
            self.warn(
                "recompiles", f"`{self.name}` has been compiled {self.compiles} times, and keeps recompiling: {cause}."
            )
        if program.narrowed:
            self.warn(
                "narrowed",
                f"`{self.name}` runs in 32 bits, as JAX is set to, where NumPy would use 64. "
                'Set `jax.config.update("jax_enable_x64", True)` for NumPy\'s precision.',
            )
        return runner, walk

    @staticmethod
    def _cause(family: Family, walk: Walk) -> str:
        if not family.runners:
            return "the shapes, types or structure of its arguments keep changing"
        program = next(reversed(family.runners.values()))[0].program
        name = _change(program, walk.copy())
        for origin, why in family.decisions.static.items():
            if origin.name == name:
                return f"`{name}` keeps changing, and is needed as a constant" + (
                    f" at line {why.place.line}" if why.place else ""
                )
        return f"`{name}` keeps changing; pass it in as an argument" if name else "a list keeps outgrowing its room"

    def warn(self, topic: str, message: str) -> None:
        if topic not in self.warned:
            self.warned.add(topic)
            file, line = self.place[:2] if self.place else ("<unknown>", 0)
            warnings.warn_explicit(message, UserWarning, file, line)

    def abandon_hope(self, key: Hashable, exact_key: Hashable) -> None:
        """The exact program succeeded where the hopeful one had failed, so it serves from now on."""
        with self.lock:
            if exact_key in self.families:
                self.families[key] = self.families[exact_key]

    def correct(self, key: Hashable, runner: Runner, guess: WrongGuess) -> None:
        with self.lock:
            family = self.families.setdefault(key, Family(False))
            guess.correct(family.decisions)
            family.runners = {
                values: kept
                for values, runners in family.runners.items()
                if (kept := [r for r in runners if r is not runner])
            }
            self.compiles -= 1
