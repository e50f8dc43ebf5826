"""The trace in progress: its open blocks, and what earlier attempts decided."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from autoloop.errors import AutoloopError
from autoloop.tracing import places
from autoloop.tracing.origins import NONE, Input, Loop, Origins
from autoloop.tracing.places import Place
from autoloop.tracing.settings import Settings

T = TypeVar("T")


class Reason(NamedTuple):
    cause: str
    fix: str
    place: Place | None


@dataclass
class Decisions:
    """What attempts so far have shown about a function. Each restart adds something.

    A `hopeful` program is the quick one for calls in which nothing goes wrong: it finds only whether a check failed,
    and takes an unproven index in a loop not to be negative. If that fails, the call is repeated with the exact one.

    With `any_size`, no size is made a constant for speed alone. `padded` says why windows cannot be cropped.
    With `packs`, large globals and new tables are packed as large arguments are, and small tables too if `rows_grow`.

    `streams` says whether the random generators that the function makes are data, and `catches` whether `try` is
    traced so that it can catch at run time. Each is `None` until something needs it. `recursive` says of a function
    whether it is traced once for all its calls, and `memoises` whether `functools.cache` is then a dict at run time.
    With `bounds_lists`, only a list of lists grows without a bound, so that it can hold copies of the others.

    `hashes` says whether sets and dicts may be hash tables, and `nesting` how deep the containers in such a dict go.
    Those made at `tables` are stand-ins only as hash tables. Those `keyed_by_constants` are real for as long as loops
    can be unrolled for them.

    With `opens_jax_code`, the user's functions inside JAX's wrappers are converted. With `wide_numbers`, Python's and
    NumPy's numbers have 64 bits beside JAX's 32. An `inline` function is traced at every call.
    """

    static: dict[Input, Reason] = field(default_factory=dict)
    unrolled: dict[Loop, Reason] = field(default_factory=dict)
    capacities: dict[Hashable, int] = field(default_factory=dict)
    disproved: set[Hashable] = field(default_factory=set)
    assigned_inputs: set[Hashable] = field(default_factory=set)
    stand_ins: set[Hashable] = field(default_factory=set)
    tables: set[Hashable] = field(default_factory=set)
    keyed_by_constants: dict[Hashable, str] = field(default_factory=dict)
    replaced_items: set[str] = field(default_factory=set)
    forms: dict[Hashable, tuple[Any, ...]] = field(default_factory=dict)
    hopeful: bool = False
    uses_jax: bool = False
    any_size: bool = False
    padded: str = ""
    bounds_lists: bool = False
    packs: bool = True
    rows_grow: bool = False
    hashes: bool = True
    nesting: int = 0
    streams: bool | None = None
    catches: bool | None = None
    recursive: dict[Hashable, bool] = field(default_factory=dict)
    memoises: bool = False
    callbacks_reach_host: bool = False
    opens_jax_code: bool = False
    wide_numbers: bool = False
    inline: bool = False

    def stop_packing(self) -> None:
        self.pad("")
        self.packs = False

    def pad(self, why: str) -> None:
        """Start again with padded windows. Other constants may be needed then."""
        self.padded = why
        self.static.clear()
        self.unrolled.clear()


class Note(NamedTuple):
    """What became of one loop or branch."""

    place: Place | None
    verdict: str
    why: str = ""
    carries: tuple[str, ...] = ()
    scope: str = ""


class Seal(NamedTuple):
    """An object that was copied by value, so that a change to it would be lost. `why` has other words for it."""

    target: Any
    contents: Any
    origins: Origins
    place: Place | None
    why: Reason | None = None


@dataclass
class TracedBlock:
    """The function's top level, or one pass over a loop body or a branch."""

    start: int
    origins: Origins = NONE
    undo: dict[Slot, tuple[Any, Origins]] = field(default_factory=dict)
    memo: dict[Hashable, tuple[Any, Any]] = field(default_factory=dict)
    facts: dict[Hashable, int] = field(default_factory=dict)
    mirrors: dict[Slot, list[Any]] = field(default_factory=dict)
    reads: set[Slot] = field(default_factory=set)


class Failure(NamedTuple):
    """A run-time error. `make` builds the exception from the values left in `registers`."""

    make: Callable[..., BaseException]
    registers: tuple[Hashable, ...]
    stack: tuple[Place, ...]
    raised_by_user: bool


class PerTrace(Generic[T]):
    """One module's state, which each attempt starts anew. That `of_the_line` says what encloses the current line."""

    def __init__(self, make: Callable[[], T], *, of_the_line: bool = False) -> None:
        self._make, self.of_the_line = make, of_the_line

    def __call__(self, trace: Trace | None = None) -> T:
        owned = (trace or current()).owned
        return owned[self] if self in owned else owned.setdefault(self, self._make())

    def set(self, value: T, trace: Trace | None = None) -> None:
        (trace or current()).owned[self] = value

    @contextlib.contextmanager
    def replaced(self, value: T) -> Iterator[None]:
        before = self(trace := current())
        self.set(value, trace)
        try:
            yield
        finally:
            self.set(before, trace)


class Slot:
    """A mutable place for one JAX or NumPy value, whose writes the enclosing block can undo."""

    def __init__(self, value: Any, origins: Origins = NONE, *, from_outside: bool = False) -> None:
        self.value, self.origins = value, origins
        self.born = 0 if from_outside else current().tick()

    def assign(self, value: Any, origins: Origins = NONE) -> None:
        block = current().block
        if self.born < block.start:
            block.undo.setdefault(self, (self.value, self.origins))
        self.value, self.origins = value, self.origins | origins


@dataclass
class Uses:
    """What a trace has made use of, which decides where its program can run and what to try if it is refused."""

    cropping: bool = False
    packs: bool = False
    stores: bool = False
    hashing: bool = False
    recursion: bool = False
    native_calls: bool = False
    of_this_process: str = ""
    """Why another process might trace something else."""


class Mark(NamedTuple):
    """How far a trace had got."""

    failures: int
    notes: int
    seals: int
    generators: int
    unrolled_steps: int


class Trace:
    """One attempt. `direct` is false under an outer transformation, and `native` then too, or if XLA is asked for.

    It holds what every layer needs. All other state is a `PerTrace` of the module that it concerns.
    """

    def __init__(
        self, decisions: Decisions, *, checks: bool, direct: bool, native: bool = False, place: Place | None = None
    ) -> None:
        self.decisions, self.checks, self.direct, self.native = decisions, checks, direct, native
        self.differentiable, self.is_inline, self.callers = not direct, False, Settings.now()
        self.crops = native and not (decisions.uses_jax or decisions.padded)
        self.may_widen = False
        """Whether it may start over with `wide_numbers`."""
        self.place = place
        """Where to point when no line of the user's is running."""
        self.uses, self.blocks = Uses(), [TracedBlock(start=0)]
        self.clock = self.scalars = self.unrolled_steps = self.callback_depth = 0
        self.signal: BaseException | None = None
        self.failures: list[Failure] = []
        self.notes: list[Note] = []
        self.seals: dict[int, Seal] = {}
        self.generators: list[tuple[weakref.ref[Any], Any, Place | None]] = []
        """Those of the user's that have a cleanup, each with its function and where it started."""
        self.owned: dict[PerTrace[Any], Any] = {}

    def mark(self) -> Mark:
        return Mark(len(self.failures), len(self.notes), len(self.seals), len(self.generators), self.unrolled_steps)

    def rewind(self, mark: Mark, *, keeps_seals: bool = False) -> None:
        """Forget what was recorded since. Variables, arrays and objects are put back by their journal."""
        del self.failures[mark.failures :], self.notes[mark.notes :], self.generators[mark.generators :]
        self.unseal(mark, lambda target: keeps_seals)
        self.unrolled_steps = mark.unrolled_steps

    def unseal(self, mark: Mark, keep: Callable[[object], bool] = lambda target: False) -> None:
        for key in list(self.seals)[mark.seals :] if len(self.seals) > mark.seals else ():
            if not keep(self.seals[key].target):
                del self.seals[key]

    @property
    def block(self) -> TracedBlock:
        return self.blocks[-1]

    @property
    def size(self) -> int:
        return self.clock + self.scalars

    @property
    def is_general(self) -> bool:
        """Whether it stands for other sizes or contents too, so that a more literal trace may know more."""
        return self.uses.cropping and (self.decisions.any_size or self.uses.packs or self.uses.stores)

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    @contextlib.contextmanager
    def inside(self, block: TracedBlock) -> Iterator[None]:
        self.blocks.append(block)
        try:
            yield
        finally:
            self.blocks.pop()

    @contextlib.contextmanager
    def at_top(self) -> Iterator[None]:
        """For what belongs before the function's first line, and cannot fail."""

        def of_the_line() -> dict[PerTrace[Any], Any]:
            return {state: self.owned.pop(state) for state in list(self.owned) if state.of_the_line}

        blocks, checks, set_aside = self.blocks, self.checks, of_the_line()
        self.blocks, self.checks = blocks[:1], False
        try:
            with unnoted():
                yield
        finally:
            of_the_line()
            self.blocks, self.checks = blocks, checks
            self.owned |= set_aside

    def control_since(self, moment: int) -> Origins:
        """What decides how often the current line runs, counted from `moment`."""
        return NONE.union(*(block.origins for block in self.blocks if block.start > moment))

    def cached(self, key: Hashable, keep: Any, compute: Callable[[], T]) -> T:
        """Compute a pure value once per scope. `keep` holds the objects whose ids are in `key`."""
        for block in reversed(self.blocks):
            if (found := block.memo.get(key)) is not None:
                return found[0]
        value = compute()
        self.block.memo[key] = (value, keep)
        return value

    def note(self, verdict: str, why: str = "", carries: tuple[str, ...] = (), scope: str = "") -> None:
        self.notes.append(Note(places.here(), verdict, why, carries, scope))


active: ContextVar[Trace | None] = ContextVar("autoloop_trace", default=None)


def current() -> Trace:
    trace = active.get()
    if trace is None:
        place = places.here()
        raise AutoloopError(
            "A traced value is used after the call that made it has ended.",
            "Return the value from the function instead of keeping it elsewhere.",
            *(place[:2] if place else ()),
        )
    return trace


@contextlib.contextmanager
def unnoted() -> Iterator[None]:
    """For loops of our own, which `explain` has nothing to say about."""
    notes, count = current().notes, len(current().notes)
    yield
    del notes[count:]


@contextlib.contextmanager
def pushed(stack: list[T], item: T) -> Iterator[None]:
    """It holds the stack itself, since a generator of the user's may be closed when another trace is running."""
    stack.append(item)
    try:
        yield
    finally:
        stack.pop()
