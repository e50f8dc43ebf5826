"""The programs for arguments of one structure. A program serves for as long as all that its trace read is unchanged."""

from __future__ import annotations

from collections.abc import Hashable

import jax

from autoloop.jit.inputs import Walk, fingerprint
from autoloop.jit.program import Program
from autoloop.jit.roots import are_all_same, first_change
from autoloop.jit.running import Runner
from autoloop.jit.sizes import Length, Position, leaf_at
from autoloop.tracing.context import Decisions
from autoloop.values.crops import FOR_SPEED

_MOST_VALUES = 256
_MOST_OUTSIDES = 8


class Family:
    """`runners` are kept by the values of the leaves at `static`."""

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

    def add(self, runner: Runner, walk: Walk, argument_leaves: int) -> None:
        program = runner.program
        self.static = [
            at for at in program.static_leaves if (at.position if isinstance(at, Length) else at) < argument_leaves
        ]
        self.static.sort(key=str)
        if not (program.jaxpr and any(isinstance(const, jax.core.Tracer) for const in program.jaxpr.consts)):
            key = self.key(walk)
            self.runners[key] = [runner, *self.runners.get(key, ())][:_MOST_OUTSIDES]
        if len(self.runners) > _MOST_VALUES:
            del self.runners[next(iter(self.runners))]

    def drop(self, runner: Runner) -> None:
        others = {values: [each for each in runners if each is not runner] for values, runners in self.runners.items()}
        self.runners = {values: runners for values, runners in others.items() if runners}

    @property
    def fixes_sizes_for_speed(self) -> bool:
        return any(why.cause == FOR_SPEED for why in self.decisions.static.values())

    def open_sizes(self) -> None:
        """Compiling for each size was only for speed, and it has stopped paying."""
        decisions = self.decisions
        decisions.any_size = True
        decisions.static = {origin: why for origin, why in decisions.static.items() if why.cause != FOR_SPEED}

    def why_none_serves(self, walk: Walk) -> str:
        program = next(reversed(self.runners.values()))[0].program
        name = _change(program, walk.copy())
        for origin, why in self.decisions.static.items():
            if origin.name == name:
                return (
                    f"`{name}` keeps changing, and is needed as a constant"
                    + (f" at line {why.place.line}" if why.place else "")
                    + ". Give it fewer values, or do that step outside the function"
                )
        return f"`{name}` keeps changing; pass it in as an argument" if name else "a list keeps outgrowing its room"


def _change(program: Program, walk: Walk) -> str | None:
    if (name := first_change(program.roots, walk)) is not None:
        return name
    for position, known in program.static_leaves.items():
        if fingerprint(leaf_at(walk, position)) != known:
            return program.input_origins[position].name
    return None
