"""Finding the program for a call. A program serves for as long as all that its trace read is unchanged."""

from __future__ import annotations

import itertools
import threading
import warnings
from collections.abc import Hashable
from typing import Any

import jax

from autoloop.jit.inputs import Walk, fingerprint
from autoloop.jit.native_running import NativeRunner
from autoloop.jit.program import NeedsSizes, Program, Request, refusal_at, trace_program
from autoloop.jit.roots import are_all_same, first_change
from autoloop.jit.running import Runner
from autoloop.jit.sizes import Length, Position, Sizes, leaf_at, with_sizes
from autoloop.tracing.context import Decisions
from autoloop.tracing.guesses import WrongGuess
from autoloop.tracing.places import Place
from autoloop.values.crops import FOR_SPEED

_MOST_FAMILIES = _MOST_VALUES = 256
_MOST_OUTSIDES = 8
_MANY_COMPILES = 8


class Family:
    """The programs for arguments of one structure, by the values of the leaves at `static`."""

    def __init__(self, hopeful: bool, any_size: bool = False) -> None:
        self.decisions = Decisions(hopeful=hopeful, any_size=any_size)
        self.static: list[Position] = []
        self.runners: dict[Hashable, list[Runner]] = {}

    def key(self, walk: Walk) -> Hashable:
        return tuple([fingerprint(leaf_at(walk, position)) for position in self.static])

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
        if fingerprint(leaf_at(walk, position)) != known:
            return program.input_origins[position].name
    return None


class Cache:
    def __init__(self, name: str, place: Place | None) -> None:
        self.name, self.place = name, place
        self.families: dict[Hashable, Family] = {}
        self.sizes: dict[Hashable, Sizes] = {}
        self.lock = threading.RLock()
        self.compiles = 0
        self.obstacle = ""
        self.warned: set[str] = set()

    def compile(self, key: tuple[Any, ...], request: Request, hopeful: bool) -> tuple[Runner, Walk]:
        """`key` starts with the descriptions of the arguments."""
        with self.lock:
            family = self.families.get(key)
            if found := family and family.find(request.walk):
                return found
            if found := self._for_any_size(key, request, hopeful, family):
                return found
            family = self._family(key, Family(hopeful))
            if len(family.runners) > 1 and not family.decisions.any_size:
                # Compiling for each length was only for speed, and it has stopped paying.
                decisions = family.decisions
                decisions.any_size = True
                decisions.static = {origin: why for origin, why in decisions.static.items() if why.cause != FOR_SPEED}
            return self._compile(family, request)

    def _family(self, key: Hashable, new: Family) -> Family:
        family = self.families.setdefault(key, new)
        if len(self.families) > _MOST_FAMILIES:
            del self.families[next(iter(self.families))]
        return family

    def _for_any_size(
        self, key: tuple[Any, ...], request: Request, hopeful: bool, own: Family | None
    ) -> tuple[Runner, Walk] | None:
        """A program that leaves sizes open, if an earlier call had other sizes and was otherwise the same."""
        if not request.direct or request.backend != "native" or request.walk.has_jax:
            return None
        specs, own_sizes = key[: len(request.arguments)], list[int]()
        kind = with_sizes(specs, itertools.repeat(None), own_sizes), key[len(specs) : -1]
        if len(self.sizes) > _MOST_FAMILIES:
            self.sizes.clear()
        sizes = self.sizes.setdefault(kind, Sizes(own_sizes))
        is_for_speed = own and own.runners and any(why.cause == FOR_SPEED for why in own.decisions.static.values())
        if tuple(own_sizes) == sizes.first and not (is_for_speed or (own and own.decisions.any_size)):
            return None
        if (pattern := sizes.pattern_for(own_sizes)) is None:
            return None
        family = sizes.families.setdefault((pattern, key[-1]), Family(hopeful, any_size=True))
        opened = with_sizes(specs, iter(pattern), [])
        arguments = [(spec, where, name) for spec, (_, where, name) in zip(opened, request.arguments)]
        try:
            found = family.find(request.walk) or self._compile(
                family, request._replace(arguments=arguments, is_open=True)
            )
        except NeedsSizes as why:
            sizes.obstacle = self.obstacle = str(why)
            self.families = {key: other for key, other in self.families.items() if other not in sizes.families.values()}
            return None
        self.families.pop(key, None)
        self._family(key, family)
        return found

    def _runner(self, request: Request, decisions: Decisions) -> tuple[Runner, Walk]:
        program = trace_program(request, decisions)
        walk = request.walk.copy()
        if (name := first_change(program.roots, walk)) is not None:
            raise refusal_at(self.place, f"`{name}` changes each time it is read.", "Pass it in as an argument.")
        if not (program.backend == "native" and program.is_plain_numpy):
            return Runner(program, walk, self.name, self.place), walk
        runner = NativeRunner(program, walk, self.name, self.place)
        if program.is_cropped and runner.executable is None:
            decisions.pad(f"{runner.obstacle.capitalize()}.")
            return self._runner(request, decisions)
        return runner, walk

    def _compile(self, family: Family, request: Request) -> tuple[Runner, Walk]:
        cause = self._cause(family, request.walk)
        runner, walk = self._runner(request, family.decisions)
        program, given = runner.program, len(request.walk.leaves)
        family.static = [at for at in program.static_leaves if isinstance(at, Length) or at < given]
        family.static.sort(key=str)
        if not any(isinstance(const, jax.core.Tracer) for const in program.jaxpr.consts):
            key = family.key(walk)
            family.runners[key] = [runner, *family.runners.get(key, ())][:_MOST_OUTSIDES]
        if len(family.runners) > _MOST_VALUES:
            del family.runners[next(iter(family.runners))]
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

    def _cause(self, family: Family, walk: Walk) -> str:
        if not family.runners and self.obstacle:
            return f"each size needs a program of its own. {self.obstacle} Pad the arguments to a few sizes"
        if not family.runners:
            return "the shapes, types or structure of its arguments keep changing"
        program = next(reversed(family.runners.values()))[0].program
        name = _change(program, walk.copy())
        for origin, why in family.decisions.static.items():
            if origin.name == name:
                return (
                    f"`{name}` keeps changing, and is needed as a constant"
                    + (f" at line {why.place.line}" if why.place else "")
                    + ". Give it fewer values, or do that step outside the function"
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
                hopeless, self.families[key] = self.families.get(key), self.families[exact_key]
                for sizes in self.sizes.values():
                    sizes.families = {k: self.families[key] if f is hopeless else f for k, f in sizes.families.items()}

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
