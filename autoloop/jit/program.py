"""Tracing a function into a program, starting over whenever an attempt shows what must be a constant."""

from __future__ import annotations

import contextlib
import decimal
import sys
import types
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from autoloop import library, operators, passes
from autoloop.backends import Backend
from autoloop.errors import AutoloopError
from autoloop.jit import error_state, roots
from autoloop.jit.copies import input_p
from autoloop.jit.direct_results import DirectResults
from autoloop.jit.inputs import Spec, Walk
from autoloop.jit.options import JitOptions
from autoloop.jit.outside import Outside
from autoloop.jit.roots import Root
from autoloop.jit.sizes import Length, Position
from autoloop.jit.transformed_results import TransformedResults
from autoloop.source import PROGRAM_FRAMES, room_for_frames
from autoloop.staging.control import blocks, unfinished
from autoloop.staging.state import hidden_state, surroundings
from autoloop.staging.templates.export import Plan, Run
from autoloop.tracing import failures, settings
from autoloop.tracing.context import Decisions, Failure, Note, Reason, Trace, active
from autoloop.tracing.origins import DATA, Input, inputs_in, loops_in
from autoloop.tracing.places import Place
from autoloop.tracing.settings import Settings
from autoloop.tracing.signals import NeedsConstant, Refusal, Signal
from autoloop.values import raw as raws
from autoloop.values.traced import Kind


class Request(NamedTuple):
    """One call. `arguments` has each one's description, its position or keyword, and its name."""

    function: Any
    arguments: list[tuple[Spec, Hashable, str]]
    static: frozenset[Hashable]
    walk: Walk
    direct: bool
    checks: bool
    dialect: str | None
    backend: Backend
    may_hope: bool
    settings: Hashable
    """The keywords, and all else that the call's key holds besides its arguments."""
    jit: JitOptions
    is_open: bool = False
    """Whether it stands for calls of other sizes too."""


@dataclass
class Program:
    """`jaxpr` takes the leaves at `inputs`. It gives the values for the plans, then the failure `registers`."""

    jaxpr: ClosedJaxpr
    inputs: list[Position]
    lengths: dict[Length, Length]
    is_cropped: bool
    is_general: bool
    has_packed: bool
    needs_native: bool
    wide: bool
    hopeful: bool
    backend: Backend
    is_plain_numpy: bool
    is_inline: bool
    donated: list[int]
    compiler_options: dict[str, Any] | None
    # When it serves
    roots: list[Root]
    static_leaves: dict[Position, Any]
    input_origins: dict[Position, Input]
    # What a run gives
    result: Plan | None
    write_back: Callable[[Run], None] | None
    written: list[int]
    advanced: list[int]
    failures: list[Failure]
    registers: list[Hashable]
    # What to tell the user
    process_bound: str
    notes: list[Note]
    narrowed: bool
    static: dict[str, Reason | None]


class TooGeneral(Exception):
    """There can be no program for any size, or none for packed containers. Says why."""


def trace_program(request: Request, decisions: Decisions) -> Program:
    """What is refused with cropped windows is tried with padded ones, which have constants where those have none."""
    decisions.uses_jax |= request.walk.has_jax
    has_operators, first_refusal = False, None
    while True:
        if (request.is_open or request.walk.is_packed) and (decisions.uses_jax or decisions.padded):
            raise TooGeneral(decisions.padded or "It computes with JAX.")
        attempt = Attempt(request._replace(direct=False) if decisions.inline else request, decisions, has_operators)
        try:
            with room_for_frames(PROGRAM_FRAMES), _hidden_from_handlers(decisions):
                return attempt.run()
        except Signal:
            signal, has_operators = attempt.trace.signal, attempt.outside.unconverted.has_operators
        is_refused = isinstance(signal, Refusal) and not (
            isinstance(signal, NeedsConstant) and _decide(signal, decisions)
        )
        if is_refused and isinstance(signal, Refusal) and _use_stand_ins(signal, decisions):
            continue
        if attempt.trace.uses.packs and (is_refused or decisions.padded):
            decisions.stop_packing()
        elif attempt.trace.uses.hashing and (is_refused or decisions.padded):
            if is_refused and isinstance(signal, Refusal):
                first_refusal = first_refusal or signal.error(last_line(request.function))
            decisions.pad("")
            decisions.hashes = False
        elif attempt.trace.uses.recursion and (is_refused or decisions.padded) and not request.is_open:
            if is_refused and isinstance(signal, Refusal):
                first_refusal = first_refusal or signal.error(last_line(request.function))
            decisions.pad("")
            decisions.recursive, decisions.memoises = dict.fromkeys(decisions.recursive, False), False
        elif is_refused and isinstance(signal, Refusal):
            error = first_refusal = first_refusal or signal.error(last_line(request.function))
            if attempt.trace.crops and attempt.trace.uses.cropping:
                decisions.pad(signal.cause + (f" That is at line {signal.place.line}." if signal.place else ""))
            elif decisions.catches:
                decisions.catches = False
                decisions.pad("")
            elif decisions.streams:
                decisions.streams = False
                decisions.pad("")
            else:
                raise error from None


@contextlib.contextmanager
def _hidden_from_handlers(decisions: Decisions) -> Iterator[None]:
    if not decisions.inline:
        yield
        return
    handlers = sys.modules["numpyro"].handlers
    with handlers.block(), handlers.seed(rng_seed=0):
        yield


def _decide(signal: NeedsConstant, decisions: Decisions) -> bool:
    """Make the value a constant in the cheapest way that is left."""
    if signal.origins & DATA:
        return False
    reason = Reason(signal.cause, signal.fix, signal.place)
    if inputs := inputs_in(signal.origins) - decisions.static.keys():
        decisions.static.update(dict.fromkeys(inputs, reason))
        return True
    loops = loops_in(signal.origins) - decisions.unrolled.keys()
    decisions.unrolled.update(dict.fromkeys(loops, reason))
    return bool(loops)


def _use_stand_ins(signal: Refusal, decisions: Decisions) -> bool:
    """For the sets and dicts whose keys could not be made known after all."""
    sites = {site for site, cause in decisions.keyed_by_constants.items() if signal.cause.startswith(cause)}
    if sites <= decisions.stand_ins:
        return False
    decisions.stand_ins |= sites
    decisions.unrolled.clear()
    return True


def is_x64() -> bool:
    return jax.enable_x64.value


def innermost(function: object) -> Any:
    while (inner := getattr(function, "__func__", None) or getattr(function, "func", None)) is not None:
        function = inner
    return function if hasattr(function, "__code__") else type(function).__call__


def last_line(function: Any) -> Place | None:
    """Where to point if the trouble is with the call as a whole, or with its result."""
    code = getattr(innermost(function), "__code__", None)
    return code and Place(code.co_filename, max(line or 0 for _, _, line in code.co_lines()), code.co_name)


def refusal_at(place: Place | None, cause: str, fix: str) -> AutoloopError:
    return AutoloopError(cause, fix, place.file, place.line) if place else AutoloopError(cause, fix)


def _tracer_kind(request: Request, decisions: Decisions) -> Kind:
    if request.dialect or decisions.uses_jax:
        return Kind.NUMPY if request.dialect == "numpy" else Kind.JAX
    values = list(getattr(innermost(request.function), "__globals__", {}).values())
    modules = [value.__name__ for value in values if isinstance(value, types.ModuleType)]
    modules += [getattr(value, "__module__", "") for value in values if callable(value)]
    return Kind.NUMPY if "numpy" in modules and "jax.numpy" not in modules else Kind.UNKNOWN


class Attempt:
    def __init__(self, request: Request, decisions: Decisions, has_operators: bool) -> None:
        self.request, self.decisions, self.has_operators = request, decisions, has_operators
        native = request.direct and request.backend == "native"
        self.trace = Trace(
            decisions, checks=request.checks, direct=request.direct, native=native, place=last_line(request.function)
        )
        self.kind = _tracer_kind(request, decisions)
        self.wide = is_x64() or (request.direct and not decisions.uses_jax) or decisions.wide_numbers
        self.assumed_numpy = not is_x64() if request.direct else not request.dialect
        self.trace.may_widen = not self.wide and self.kind is not Kind.NUMPY and settings.has_64_bits()
        self.result: Plan | None = None
        self.write_back: Callable[[Run], None] | None = None

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        """The trace holds its tracers until it ends, and lets none out."""
        tokens = active.set(self.trace), operators.backend.set(library.OPERATORS)
        try:
            with (
                Settings(self.wide).entered(),
                jax.check_tracer_leaks(False),
                jax.transfer_guard("allow"),
                np.errstate(**error_state.untrapped()),
                decimal.localcontext(),
            ):
                yield
        finally:
            active.reset(tokens[0])
            operators.backend.reset(tokens[1])

    def run(self) -> Program:
        with self.tracing():
            return self._program(jax.make_jaxpr(self.outputs)())

    def outputs(self) -> list[Any]:
        with unfinished.closing_all():
            return self._trace_border()

    def _trace_border(self) -> list[Any]:
        request, trace = self.request, self.trace
        self.outside = Outside(
            request.walk.copy(),
            request.static,
            self.kind,
            assumed_numpy=self.assumed_numpy,
            has_operators=self.has_operators,
        )
        surroundings.outside.set(self.outside)
        hidden_state.note_birth(decimal.getcontext())
        live, value = blocks.guarded(self._call)
        if live:
            unfinished.refuse_lost_cleanup()
        self.results = (
            DirectResults(self.outside, request.jit.donated) if request.direct else TransformedResults(self.outside)
        )
        if live:
            self.results.check_effect_is_kept(value)
            self.write_back = self.results.write_back()
            self.result = self.results.plan(value)
        self.registers: list[Hashable] = []
        if trace.failures or self.outside.token is not None:
            failures.code()
            self.registers = list(failures.registers())
        registers = [failures.registers()[key].value for key in self.registers]
        registers = registers if request.direct else [raws.for_jax(raws.cast(each, each.dtype)) for each in registers]
        return [*map(raws.lift, self.results.values), *registers, *self.results.lengths]

    def _call(self) -> Any:
        callee, arguments = self.request.function, self.request.arguments
        values = dict(zip((key for _, key, _ in arguments), self.outside.copy_all(arguments)))
        function = self.outside.read(("callee",), getattr(callee, "__name__", "the function"), lambda walk: callee)
        args = [value for key, value in values.items() if isinstance(key, int)]
        return operators.call(function, *args, **{key: x for key, x in values.items() if isinstance(key, str)})

    def _program(self, traced: ClosedJaxpr) -> Program:
        outside, copier = self.outside, self.outside.copier
        if traced.effects:
            self.outside.forbid_repeating()
        if self.request.direct and self.decisions.uses_jax:
            with self.trace.callers.entered():
                outside.roots.append(roots.of_jax_settings())
        donated = self.request.jit.donated
        closed, positions = _with_parameters(traced)
        closed = passes.simplify(closed)
        is_length = [k >= len(closed.out_avals) - len(self.results.lengths) for k in range(len(closed.out_avals))]
        if any(is_length):
            self._find_lengths(closed, is_length, positions)
        closed, used = passes.prune(closed, [not each for each in is_length])
        origins = (copier.inputs[position] for position in copier.static_leaves)
        asked_for = (name for _, key, name in self.request.arguments if key in self.request.static)
        return Program(
            jaxpr=closed,
            inputs=list(compress(positions, used)),
            lengths=copier.lengths,
            is_cropped=self.trace.uses.cropping,
            needs_native=self.trace.uses.native_calls,
            has_packed=self.trace.uses.packs,
            is_general=self.trace.is_general,
            wide=self.wide,
            hopeful=self.decisions.hopeful,
            backend=self.request.backend,
            is_plain_numpy=self.request.direct and not self.decisions.uses_jax,
            compiler_options=self.request.jit.compiler_options,
            is_inline=self.decisions.inline,
            donated=[k for k, at in enumerate(compress(positions, used)) if copier.roots_of_leaves.get(at) in donated],
            roots=outside.roots,
            static_leaves=copier.static_leaves,
            input_origins=copier.inputs,
            result=self.result,
            write_back=self.write_back,
            written=self.results.written,
            advanced=self.results.advanced,
            failures=self.trace.failures,
            registers=self.registers,
            process_bound=self.trace.uses.of_this_process,
            notes=self.trace.notes,
            narrowed=copier.narrowed,
            static={origin.name: self.decisions.static.get(origin) for origin in origins} | dict.fromkeys(asked_for),
        )

    def _find_lengths(self, closed: ClosedJaxpr, is_length: list[bool], positions: list[Position]) -> None:
        """Run the part of the program that decides the lengths of its results, if that needs no input."""
        lengths, used = passes.prune(closed, is_length, effects=False)
        needed: list[Any] = [self.outside.copier.inputs.get(position) for position in compress(positions, used)]
        if needed or any(isinstance(const, jax.core.Tracer) for const in lengths.consts):
            raise NeedsConstant(
                frozenset(needed) if needed and all(needed) else DATA,
                "The length of the result is known only at run time, and a JAX transformation needs it sooner.",
                "Return an array of fixed size and a count, or call the function directly.",
                last_line(self.request.function),
            )
        with jax.core.eval_context():
            self.results.known_lengths.extend(map(int, jax.jit(jaxpr_as_fun(lengths))()))


def _with_parameters(closed: ClosedJaxpr) -> tuple[ClosedJaxpr, list[Position]]:
    """With the inputs that the trace met as its parameters, and the position of each among the leaves."""
    given = [eqn for eqn in closed.eqns if eqn.primitive is input_p]
    rest = [eqn for eqn in closed.eqns if eqn.primitive is not input_p]
    jaxpr = closed.jaxpr.replace(eqns=rest, invars=[eqn.outvars[0] for eqn in given])
    return ClosedJaxpr(jaxpr, closed.consts), [eqn.params["position"] for eqn in given]
