"""Tracing a function into a program, starting over whenever an attempt shows what must be a constant."""

from __future__ import annotations

import contextlib
import sys
import threading
import types
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from autoloop import library, operators, passes
from autoloop.jit.inputs import Spec, Walk
from autoloop.jit.outside import Outside, Root, input_p
from autoloop.jit.results import DirectResults, TransformedResults
from autoloop.staging import blocks, objects
from autoloop.staging.export import Plan, Run
from autoloop.tracing import failures
from autoloop.tracing.context import Decisions, Note, Reason, Trace, active
from autoloop.tracing.failures import Failure
from autoloop.tracing.origins import DATA, Input, inputs_in, loops_in
from autoloop.tracing.places import Place
from autoloop.tracing.signals import NeedsConstant, Refusal, Signal, refuse
from autoloop.values import raw as raws
from autoloop.values.array import Array, dispute
from autoloop.values.traced import Kind

_FRAMES = 20_000


class Request(NamedTuple):
    """One call. `arguments` has each one's description, its position or keyword, and its name."""

    function: Any
    arguments: list[tuple[Spec, Hashable, str]]
    static: frozenset[Hashable]
    walk: Walk
    direct: bool
    checks: bool
    dialect: str | None


@dataclass
class Program:
    """`jaxpr` takes the leaves at `inputs`. It gives the values for the plans, then the failure `registers`."""

    jaxpr: ClosedJaxpr
    inputs: list[int]
    wide: bool
    roots: list[Root]
    static_leaves: dict[int, Any]
    input_origins: dict[int, Input]
    notes: list[Note]
    narrowed: bool
    static: dict[str, Reason | None]
    result: Plan | None = None
    write_back: Callable[[Run], None] | None = None
    written: list[int] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    registers: list[Hashable] = field(default_factory=list)


def trace_program(request: Request, decisions: Decisions) -> Program:
    decisions.uses_jax |= request.walk.has_jax
    while True:
        attempt = _Attempt(request, decisions)
        try:
            with _room_for_frames():
                return attempt.run()
        except Signal:
            signal = attempt.trace.signal
        if isinstance(signal, Refusal) and not (isinstance(signal, NeedsConstant) and _decide(signal, decisions)):
            raise signal.error(last_line(request.function)) from None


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


def innermost(function: Any) -> Any:
    while (inner := getattr(function, "__func__", None) or getattr(function, "func", None)) is not None:
        function = inner
    return function if hasattr(function, "__code__") else type(function).__call__


def last_line(function: Any) -> Place | None:
    """Where to point if the trouble is with the result."""
    code = getattr(innermost(function), "__code__", None)
    return code and Place(code.co_filename, max(line or 0 for _, _, line in code.co_lines()), code.co_name)


_frames_lock = threading.Lock()
_frame_limits: list[int] = []


@contextlib.contextmanager
def _room_for_frames() -> Iterator[None]:
    """Each level of the user's nesting takes dozens of frames of ours and JAX's."""
    with _frames_lock:
        _frame_limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_FRAMES, _frame_limits[0]))
    try:
        yield
    finally:
        with _frames_lock:
            limit = _frame_limits.pop()
            if not _frame_limits:
                sys.setrecursionlimit(limit)


def _tracer_kind(request: Request, decisions: Decisions) -> Kind:
    if request.dialect:
        return Kind.NUMPY if request.dialect == "numpy" else Kind.JAX
    if decisions.uses_jax:
        return Kind.JAX
    values = list(getattr(innermost(request.function), "__globals__", {}).values())
    modules = {
        value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", None)
        for value in values
        if isinstance(value, types.ModuleType) or callable(value)
    }
    return Kind.NUMPY if "numpy" in modules and "jax.numpy" not in modules else Kind.UNKNOWN


class _Attempt:
    def __init__(self, request: Request, decisions: Decisions) -> None:
        self.request, self.decisions = request, decisions
        self.trace = Trace(decisions, checks=request.checks, direct=request.direct)
        self.wide = request.direct and not decisions.uses_jax or bool(jax.config.jax_enable_x64)
        self.assumed_numpy = self.wide != jax.config.jax_enable_x64 or not (request.direct or request.dialect)
        self.result: Plan | None = None
        self.write_back: Callable[[Run], None] | None = None

    def run(self) -> Program:
        tokens = active.set(self.trace), operators.backend.set(library.OPERATORS)
        try:
            with jax.enable_x64(self.wide), jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
                return self._program(jax.make_jaxpr(self._trace_border)())
        finally:
            active.reset(tokens[0])
            operators.backend.reset(tokens[1])

    def _trace_border(self) -> list[Any]:
        request, trace = self.request, self.trace
        outside = trace.outside = Outside(
            request.walk.copy(), _tracer_kind(request, self.decisions), self.assumed_numpy
        )
        outside.static_roots.update(request.static)
        values = outside.copy_all(request.arguments)
        args = [value for value, (_, key, _) in zip(values, request.arguments) if isinstance(key, int)]
        kwargs = {key: value for value, (_, key, _) in zip(values, request.arguments) if isinstance(key, str)}
        self.exporter = (DirectResults if request.direct else TransformedResults)(outside)

        def call() -> Any:
            callee = request.function
            function = outside.read(("callee",), getattr(callee, "__name__", "the function"), lambda walk: callee)
            return operators.call(function, *args, **kwargs)

        live, value = blocks.guarded(call)
        if live:
            self.exporter = (DirectResults if request.direct else TransformedResults)(outside)
            self._check_not_lost(value)
            if isinstance(self.exporter, DirectResults):
                self.write_back = self.exporter.write_back()
            self.result = self.exporter.plan(value)
        if trace.failures or outside.has_token:
            failures.code()
        self.registers = list(trace.registers) if trace.failures or outside.has_token else []
        lengths = getattr(self.exporter, "lengths", [])
        self.length_count = len(lengths)
        return [
            *map(raws.lift, self.exporter.values),
            *(trace.registers[key].value for key in self.registers),
            *lengths,
        ]

    def _check_not_lost(self, value: Any) -> None:
        """A function that returns nothing and writes to a copy has no effect, which cannot be what was meant."""
        if value is not None:
            return
        for copy in self.trace.outside.copies.values():
            if isinstance(copy.value, Array):
                if copy.value.buffer.root in self.trace.disputed:
                    raise dispute(self.trace.disputed[copy.value.buffer.root])
                is_copy = copy.value.kind is Kind.JAX or not self.request.direct
                written = is_copy and copy.value.buffer.root.value is not copy.first
            else:
                is_argument = (
                    not self.request.direct and isinstance(copy.root, (int, str)) and isinstance(copy.first, dict)
                )
                written = is_argument and bool(
                    objects.changed_keys(copy.value, copy.first, objects.contents(copy.value))
                )
            if written:
                refuse(
                    "The function writes to an argument and returns `None`, but it works on a copy: "
                    "JAX arrays never change, and under a JAX transformation no argument does.",
                    "Return the array.",
                )

    def _program(self, closed: ClosedJaxpr) -> Program:
        trace, outside = self.trace, self.trace.outside
        given = [eqn for eqn in closed.eqns if eqn.primitive is input_p]
        positions = [eqn.params["position"] for eqn in given]
        eqns = [eqn for eqn in closed.eqns if eqn.primitive is not input_p]
        invars = [eqn.outvars[0] for eqn in given]
        closed = ClosedJaxpr(closed.jaxpr.replace(eqns=eqns, invars=invars), closed.consts)
        kept = len(closed.out_avals) - self.length_count
        if self.length_count:
            self._find_lengths(closed, kept, positions)
        closed, used = passes.prune(passes.simplify(closed), [k < kept for k in range(len(closed.out_avals))])
        inputs = [position for position, is_used in zip(positions, used) if is_used]
        return Program(
            closed, inputs, self.wide, outside.roots, outside.static_leaves, outside.inputs, trace.notes, outside.narrowed,
            self._static_names(),
            self.result, self.write_back, getattr(self.exporter, "written", []), trace.failures, self.registers,
        )  # fmt: skip

    def _static_names(self) -> dict[str, Reason | None]:
        outside, request = self.trace.outside, self.request
        origins = (outside.inputs[position] for position in outside.static_leaves)
        found = {origin.name: self.decisions.static.get(origin) for origin in origins}
        return found | {name: None for _, key, name in request.arguments if key in request.static}

    def _find_lengths(self, closed: ClosedJaxpr, kept: int, positions: list[int]) -> None:
        wanted = [k >= kept for k in range(len(closed.out_avals))]
        lengths, used = passes.prune(passes.simplify(closed), wanted, effects=False)
        needed = [self.trace.outside.inputs.get(position) for position, is_used in zip(positions, used) if is_used]
        if needed or any(isinstance(const, jax.core.Tracer) for const in lengths.consts):
            raise NeedsConstant(
                frozenset(needed) if needed and all(needed) else DATA,
                "The length of the result is known only at run time, and a JAX transformation needs it sooner.",
                "Return an array of fixed size and a count, or call the function directly.",
                last_line(self.request.function),
            )
        with jax.core.eval_context():
            self.exporter.known_lengths += map(int, jax.jit(jaxpr_as_fun(lengths))())  # type: ignore[union-attr]
