"""Which program a call gets when it has none: one for its own sizes, or one that leaves them open."""

from __future__ import annotations

import enum
import itertools
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from autoloop.jit import storing
from autoloop.jit.families import Family
from autoloop.jit.inputs import Walk
from autoloop.jit.native_running import NativeRunner
from autoloop.jit.packs import Packing
from autoloop.jit.program import Request, TooGeneral, refusal_at, trace_program
from autoloop.jit.roots import first_change
from autoloop.jit.running import Runner
from autoloop.jit.sizes import Sizes, with_sizes
from autoloop.library.numbers.wide_ops import WideLine
from autoloop.tracing.context import Decisions
from autoloop.tracing.guesses import WrongGuess
from autoloop.tracing.places import Place

LONG_CONTAINERS = Packing(any_length=False, text=True)
_MOST_FAMILIES = 256
_MANY_COMPILES = 8


class Care(enum.IntEnum):
    """A call that fails is repeated with more care. A `LITERAL` program has no open size and no packed container."""

    HOPEFUL = 0
    EXACT = 1
    LITERAL = 2


Key = tuple[Any, ...]
"""The description of each argument, then the keywords and the settings, and last the `Care`."""


class Described(NamedTuple):
    """The first `arguments` entries of `key` describe them."""

    key: Key
    walk: Walk
    arguments: int

    def kind(self, sizes: list[int] | None = None) -> Hashable:
        """The key without its arrays' lengths, which go to `sizes`."""
        specs = with_sizes(self.key[: self.arguments], itertools.repeat(None), [] if sizes is None else sizes)
        return specs, self.key[self.arguments : -1]


class Found(NamedTuple):
    key: Key
    runner: Runner
    walk: Walk


class Cache:
    """`unpackable` says, for keys and for kinds, why their containers cannot be packed."""

    def __init__(self, name: str, place: Place | None, uses_disk: bool) -> None:
        self.name, self.place, self.uses_disk = name, place, uses_disk
        self.loaded: dict[str, Runner] = {}
        self.rehearses = False
        """Whether it only finds out what would keep a program off the disk. `unstored` says that of the latest."""
        self.unstored = ""
        self.families: dict[Hashable, Family] = {}
        self.sizes: dict[Hashable, Sizes] = {}
        self.unpackable: dict[Hashable, str] = {}
        self.structures: dict[Hashable, set[Hashable]] = {}
        self.wide_lines: set[Hashable] = set()
        """Where some call has needed wide integers. Every later program has them there."""
        self.lock = threading.RLock()
        self.compiles = 0
        self.obstacle = ""
        self.warned: set[str] = set()

    def get(
        self, first: Described, describe: Callable[[Packing | None], Described], request: Callable[[Described], Request]
    ) -> Found:
        for described in self._descriptions(first, describe):
            key, walk, _ = described
            if found := key in self.families and self.families[key].find(walk):
                return Found(key, *found)
            with self.lock:
                if walk.is_packed and (key in self.unpackable or described.kind() in self.unpackable):
                    _put(self.unpackable, key, "")
                    continue
                try:
                    return Found(key, *self._compile_for(described, request(described)))
                except TooGeneral as why:
                    self._stop_packing(described, str(why))
        raise AssertionError("the last description has nothing packed")

    def _descriptions(self, first: Described, describe: Callable[[Packing | None], Described]) -> Iterator[Described]:
        """From the most that is worth packing to nothing. Short containers are, once they have had three structures."""
        short = describe(Packing(any_length=True, text=True)) if first.walk.has_short else first
        if short.key != first.key and (short.key in self.families or self._varies(short, first)):
            yield short
            yield describe(Packing(any_length=True, text=False))
        yield first
        yield describe(Packing(any_length=False, text=False))
        yield describe(None)

    def _varies(self, short: Described, first: Described) -> bool:
        with self.lock:
            seen = _put(self.structures, short.kind(), set())
            if len(seen) < 2:
                seen.add(first.kind())
            return first.kind() not in seen

    def _stop_packing(self, described: Described, why: str) -> None:
        self.obstacle = self.unpackable[described.kind()] = why
        for care in Care:
            self.families.pop((*described.key[:-1], care), None)

    def stop_generalising(self, described: Described, why: str, literal_key: Key) -> None:
        """The literal program ran where this one was refused."""
        with self.lock:
            if described.walk.is_packed:
                self._stop_packing(described, why)
            elif literal_key in self.families:
                self.families[described.key] = self.families[literal_key]

    def _compile_for(self, described: Described, request: Request) -> tuple[Runner, Walk]:
        key, walk, _ = described
        family = self.families.get(key)
        if found := family and family.find(walk):
            return found
        if self.uses_disk and (found := storing.load(request, self.loaded)):
            _put(self.sizes, described.kind(sizes := list[int]()), Sizes(sizes))
            _put(self.families, key, Family(request.may_hope)).add(*found, len(walk.leaves))
            return found
        is_free = key[-1] is not Care.LITERAL
        if is_free and (found := self._for_any_size(described, request, family)):
            return found
        family = _put(self.families, key, Family(request.may_hope, any_size=walk.packs_short))
        family.decisions.packs &= is_free
        if is_free and len(family.runners) > 1 and not family.decisions.any_size:
            family.open_sizes()
        return self._compile(family, request)

    def _for_any_size(self, described: Described, request: Request, own: Family | None) -> tuple[Runner, Walk] | None:
        """A program that leaves sizes open, if an earlier call had other sizes and was otherwise the same."""
        if not request.direct or request.backend != "native" or request.walk.has_jax:
            return None
        key, own_sizes = described.key, list[int]()
        sizes = _put(self.sizes, described.kind(own_sizes), Sizes(own_sizes))
        has_varied = own and ((own.runners and own.fixes_sizes_for_speed) or own.decisions.any_size)
        if (tuple(own_sizes) == sizes.first and not has_varied) or (pattern := sizes.pattern_for(own_sizes)) is None:
            return None
        family = sizes.families.setdefault((pattern, key[-1]), Family(request.may_hope, any_size=True))
        opened = with_sizes(key[: described.arguments], iter(pattern), [])
        arguments = [(spec, where, name) for spec, (_, where, name) in zip(opened, request.arguments)]
        try:
            found = family.find(request.walk) or self._compile(
                family, request._replace(arguments=arguments, is_open=True)
            )
        except TooGeneral as why:
            sizes.obstacle = self.obstacle = str(why)
            self.families = {key: other for key, other in self.families.items() if other not in sizes.families.values()}
            return None
        self.families.pop(key, None)
        _put(self.families, key, family)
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
            decisions.stop_packing() if program.has_packed else decisions.pad(f"{runner.obstacle.capitalize()}.")
            return self._runner(request, decisions)
        if program.needs_native and runner.executable is None:
            cause = f"A library function without a rule needs native code, and {runner.obstacle}."
            raise refusal_at(self.place, cause, "Call that function outside.")
        return runner, walk

    def _compile(self, family: Family, request: Request) -> tuple[Runner, Walk]:
        cause = self._cause(family, request.walk)
        family.decisions.disproved |= self.wide_lines
        runner, walk = self._runner(request, family.decisions)
        family.add(runner, walk, len(request.walk.leaves))
        if self.uses_disk or self.rehearses:
            self.unstored = storing.store(request, runner, writes=self.uses_disk)
        self.compiles += 1
        if self.compiles >= _MANY_COMPILES:
            self.warn(
                "recompiles", f"`{self.name}` has been compiled {self.compiles} times, and keeps recompiling: {cause}."
            )
        if runner.program.narrowed:
            self.warn(
                "narrowed",
                f"`{self.name}` runs in 32 bits, as JAX is set to, where NumPy would use 64. "
                'Set `jax.config.update("jax_enable_x64", True)` for NumPy\'s precision.',
            )
        return runner, walk

    def _cause(self, family: Family, walk: Walk) -> str:
        if family.runners:
            return family.why_none_serves(walk)
        if self.obstacle:
            return f"each size needs a program of its own. {self.obstacle} Pad the arguments to a few sizes"
        return "the shapes, types or structure of its arguments keep changing"

    def warn(self, topic: str, message: str) -> None:
        if topic not in self.warned:
            self.warned.add(topic)
            file, line = self.place[:2] if self.place else ("<unknown>", 0)
            warnings.warn_explicit(message, UserWarning, file, line)

    def abandon_hope(self, key: Key, exact_key: Key) -> None:
        """The exact program succeeded where the hopeful one had failed, so it serves from now on."""
        with self.lock:
            if exact_key in self.families and key[:-1] == exact_key[:-1]:
                hopeless, self.families[key] = self.families.get(key), self.families[exact_key]
                for sizes in self.sizes.values() if self.families[key].decisions.any_size else ():
                    sizes.families = {k: self.families[key] if f is hopeless else f for k, f in sizes.families.items()}

    def correct(self, key: Hashable, runner: Runner, guess: WrongGuess) -> None:
        with self.lock:
            family = self.families.setdefault(key, Family(False))
            guess.correct(family.decisions)
            self.wide_lines.update([guess.site] if isinstance(guess.site, WideLine) else [])
            family.drop(runner)
            self.compiles -= 1


def _put(table: dict[Hashable, Any], key: Hashable, new: Any) -> Any:
    """`setdefault`, which forgets the oldest entry if there are many."""
    value = table.setdefault(key, new)
    if len(table) > _MOST_FAMILIES:
        del table[next(iter(table))]
    return value
