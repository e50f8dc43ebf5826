"""How the primitives meet their callers: plain JAX code sees JAX values, and converted code sees traced ones."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax.extend.core import get_opaque_trace_state

from autoloop import operators
from autoloop.jit.function import is_transformed
from autoloop.library import border, callbacks
from autoloop.library.table import call, implements
from autoloop.staging.state import surroundings
from autoloop.staging.templates.choice import Choice
from autoloop.tracing import failures
from autoloop.tracing.context import Decisions, Trace, TracedBlock, active, current
from autoloop.tracing.origins import DATA
from autoloop.tracing.signals import Refusal
from autoloop.transforms import raise_if
from autoloop.values.array import Array, result
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind


class Scope:
    """The side of converted code, which is traced already."""

    def __init__(self) -> None:
        self.trace = current()

    def inward(self, leaf: Any) -> Array | Scalar:
        """A caller's array or number as a traced value that nothing else refers to."""
        if isinstance(leaf, Choice):
            raise TypeError("the branches, or the steps of the loop, give values of different shapes or dtypes")
        return result(jnp.asarray(border.unwrap(leaf)), Kind.JAX, DATA)

    def outward(self, value: Array | Scalar) -> Any:
        return self.inward(value)

    def index(self, value: Any) -> Any:
        return value

    def position(self, value: Scalar) -> Any:
        """A loop's index, as the body gets it."""
        return value

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        return call(function, *args)

    def roots(self, *functions: Any) -> tuple[Any, ...]:
        """Where to look for Python state that a block changes."""
        return functions

    @contextlib.contextmanager
    def using_ref(self, *, writing: bool) -> Iterator[None]:
        yield


class _Escape(BaseException):
    """Carries an exception past the staging, which would put it off until run time."""


class JaxScope(Scope):
    """The side of plain JAX code. `level` is the JAX trace in which the innermost body runs."""

    shared = ()
    assumed_numpy = False

    def __init__(self) -> None:
        self.trace = Trace(Decisions(uses_jax=True), checks=True, direct=False)
        surroundings.outside.set(cast(surroundings.Outside, self), self.trace)  # Plain JAX code reads none through us.
        self.level: Any = None
        self._positions: dict[int, tuple[Any, Scalar]] = {}

    def outward(self, value: Array | Scalar) -> Any:
        return border.unwrap(self.inward(value))

    def index(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self.index, value))
        if isinstance(value, slice):
            return slice(*self.index((value.start, value.stop, value.step)))
        if id(value) in self._positions:
            return self._positions[id(value)][1]
        if hasattr(value, "start") and hasattr(value, "size"):  # `jax.ds`
            start = self.index(value.start)
            return slice(start, start + value.size * value.stride, value.stride)
        if not isinstance(value, jax.Array):
            return value
        return Scalar(value, Kind.PYTHON, DATA) if not value.ndim and value.dtype.kind == "i" else self.inward(value)

    def position(self, value: Scalar) -> Any:
        # Remembering its bounds saves the check when it is used as an index.
        plain = border.unwrap(value)
        self._positions[id(plain)] = plain, value
        return plain

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        outer, self.level = self.level, get_opaque_trace_state()
        try:
            return function(*args)
        except Exception as error:
            raise _Escape(error) from None
        finally:
            self.level = outer

    def roots(self, *functions: Any) -> tuple[Any, ...]:
        return ()

    @contextlib.contextmanager
    def using_ref(self, *, writing: bool) -> Iterator[None]:
        if self.level == get_opaque_trace_state():
            yield
            return
        if writing:
            raise ValueError(
                "a ref is written inside a JAX transformation or `lax` control flow that began after it was made; "
                "use autoloop's `cond`, `while_loop` and `scan`, or return the value and write it outside"
            )
        # What is computed here belongs to JAX's inner trace, and must be neither cached nor checked by ours.
        token, self.trace.checks = active.set(self.trace), False
        try:
            with self.trace.inside(TracedBlock(self.trace.tick())):
                yield
        finally:
            self.trace.checks = True
            active.reset(token)

    def run(self, body: Callable[[], Any]) -> Any:
        """Trace `body` as one program, and call it."""
        tokens = active.set(self.trace), _open.set(self), operators.backend.set(None)
        try:
            with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
                program, shapes = jax.make_jaxpr(lambda: self._trace_border(body), return_shape=True)()
        except _Escape as escape:
            raise escape.args[0] from None
        except Refusal as refusal:
            raise refusal.error(None) from None
        finally:
            active.reset(tokens[0])
            _open.reset(tokens[1])
            operators.backend.reset(tokens[2])
        registers, value = jax.tree.unflatten(jax.tree.structure(shapes), callbacks.call_traced(program))
        if not registers:
            return value
        named = dict(zip(failures.registers(self.trace), registers))
        make = functools.partial(_exception, self.trace.failures, list(named))
        if not is_transformed() and named[failures.CODE]:
            raise make(*registers)
        leaves, structure = jax.tree.flatten(value)
        return jax.tree.unflatten(structure, raise_if(named[failures.CODE] != 0, make, registers, leaves))

    def _trace_border(self, body: Callable[[], Any]) -> Any:
        value = body()
        return [slot.value for slot in failures.registers().values()] if self.trace.failures else [], value


def _exception(recorded: list[failures.Failure], keys: list[Any], *registers: Any) -> BaseException:
    return failures.exception_of(recorded, dict(zip(keys, registers)))


_open: ContextVar[JaxScope | None] = ContextVar("autoloop_scope", default=None)


def in_scope(implementation: Callable[..., Any], *args: Any) -> Any:
    """`implementation(scope, *args)`, in the caller's scope or, if there is none, as a program of its own."""
    scope = _open.get()
    if scope is not None and scope.trace is active.get() and scope.level == get_opaque_trace_state():
        return implementation(scope, *args)
    if _from_converted_code.get():
        token = _from_converted_code.set(False)
        try:
            border.note_jax()
            return implementation(Scope(), *args)
        finally:
            _from_converted_code.reset(token)
    fresh = JaxScope()
    return fresh.run(lambda: implementation(fresh, *args))


_from_converted_code = ContextVar("autoloop_from_converted_code", default=False)


def callable_from_converted_code(*functions: Callable[..., Any]) -> None:
    def rule(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        token = _from_converted_code.set(True)
        try:
            return function(*args, **kwargs)
        finally:
            _from_converted_code.reset(token)

    for function in functions:
        implements(function, always=True)(functools.partial(rule, function))


def reject(scope: Scope, error: Exception) -> None:
    """Raise `error` now, from inside a block."""

    def fail() -> None:
        raise error

    scope.call(fail)
