"""The border with JAX and its libraries: they see JAX values, and the functions handed to them see ours."""

from __future__ import annotations

import contextlib
import functools
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import io_callback
from jax.extend.core import get_opaque_trace_state

from autoloop import internals, operators
from autoloop.library import hidden_code
from autoloop.library.arrays import jax_windows
from autoloop.library.callbacks import run_apart
from autoloop.source import is_user_code
from autoloop.staging.containers import lists
from autoloop.staging.control import branches, effects
from autoloop.staging.state import hidden_state, holdings, objects, pytrees, seals, surroundings
from autoloop.staging.state.objects import UNBOUND
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.rows import has_rows
from autoloop.tracing import failures
from autoloop.tracing.context import Trace, active, current
from autoloop.tracing.origins import DATA, NONE, Origins, only_inputs
from autoloop.tracing.settings import Settings
from autoloop.tracing.signals import Halt, NeedsConstant, Refusal, Restart, need_constant, refuse, reraise_swallowed
from autoloop.transforms import collectives
from autoloop.values import operands
from autoloop.values import raw as raws
from autoloop.values.array import Array, adopt
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar, kind_of
from autoloop.values.traced import Kind, Traced, origins_of

_ON_STRUCTURE = {id(function) for module in (jax.tree, jax.tree_util) for function in vars(module).values()}
_ON_STRUCTURE.remove(id(jax.tree_util.Partial))  # Its function stays the same object.
_HOST_CALLS = (jax.pure_callback, jax.debug.callback, io_callback)
_STACKING = {"stack", "array", "asarray"}
_ARRAY_TESTS = ("is_array", "is_inexact_array")
_LIBRARY_CONTEXT = object()
"""Among the trace's stateful objects, it says when a library last handed control to the user's code."""


def note_jax() -> None:
    """The function computes with JAX, which decides its precision and its dialect."""
    trace = current()
    if not trace.decisions.uses_jax:
        trace.decisions.uses_jax = True
        if surroundings.outside().assumed_numpy or trace.crops:
            raise Restart


def call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if id(function) in _ON_STRUCTURE:
        return _on_structure(function, args, kwargs)
    note_jax()
    name, module = getattr(function, "__name__", ""), str(getattr(function, "__module__", ""))
    if name in _STACKING and args and isinstance(args[0], list) and has_rows(args[0]):
        args = (Array.of(operands.load(args[0]), Kind.JAX, origins_of(args[0])), *args[1:])
    if (outcome := jax_windows.call(function, args, kwargs)) is not None:
        return outcome
    if any(function is each for each in _HOST_CALLS) and args:
        function, args = functools.partial(function, _for_host(args[0])), args[1:]
    if module == "equinox._filters" and name in _ARRAY_TESTS and args and kind_of(args[0]) is Kind.PYTHON:
        return False
    if collectives.is_exchange(function):
        function = functools.partial(collectives.exchanged, function)
    _check_is_not_repeated(function, module, args)
    crossing = _Crossing(shares_trace=module.startswith("numpyro"))
    plain_args, plain_kwargs = crossing.unwrap((tuple(args), kwargs))
    if objects.is_mutable(function) or objects.is_librarys_pytree(type(function)):
        function = crossing.unwrap(function)
    if module.startswith("equinox._") and name != "__call__" and only_inputs(crossing.numbers) and _filters(function):
        need_constant(crossing.numbers, "by Equinox, which tells numbers from arrays")
    # What JAX makes of one of our functions has that function's module.
    if crossing.has_functions or not module.startswith("jax.") or current().decisions.opens_jax_code:
        effects.announce_failure()
    value = _run(function, plain_args, plain_kwargs, crossing)
    return crossing.back(value, crossing.origins | DATA if crossing.has_functions else crossing.origins)


def _filters(function: object) -> bool:
    name = getattr(function, "__name__", "")
    return name.startswith(("filter", "partition", "is_")) or type(function).__name__.endswith("Wrapper")


def _run(function: Any, args: Sequence[Any], kwargs: dict[str, Any], crossing: _Crossing) -> Any:
    trace = current()
    try:
        if not trace.decisions.opens_jax_code:
            with trace.callers.entered():
                return function(*args, **kwargs)
        function = hidden_code.opened(function, crossing.callback)
        args = [hidden_code.opened(each, crossing.callback) if _is_wrapper(each) else each for each in args]
        with (
            trace.callers.entered(),
            hidden_code.linen_methods(functools.partial(crossing.callback, shares_trace=True)),
        ):
            return function(*args, **kwargs)
    except (TypeError, ValueError, IndexError) as error:
        reraise_swallowed()
        is_about_tracers = internals.is_about_tracers(error)
        if crossing.numbers and internals.may_want_a_constant(error):
            need_constant(crossing.numbers, "where JAX needs a constant")
        if (
            (is_about_tracers or internals.is_write_to_jax_array(error))
            and not trace.decisions.opens_jax_code
            and _is_in_user_code(error)
        ):
            trace.decisions.opens_jax_code = True
            raise Restart from None
        if is_about_tracers:
            refuse(f"JAX cannot compile this: {str(error).splitlines()[0]}", "Pass the value in as a Python number.")
        raise


def _is_wrapper(value: object) -> bool:
    return callable(value) and not (
        isinstance(value, type) or jax.tree_util.is_tree_node(type(value)) or hidden_code.is_linen(value)
    )


def _is_in_user_code(error: BaseException) -> bool:
    cause = error.__cause__ or error
    return any(
        is_user_code(frame.f_code) for each in (error, cause) for frame, _ in traceback.walk_tb(each.__traceback__)
    )


def _check_is_not_repeated(function: Any, module: str, args: Sequence[Any]) -> None:
    """NumPyro's statements and linen's modules act on their library's state, which a compiled loop cannot carry."""
    trace = current()
    if module == "numpyro.primitives":
        what = "A statement of NumPyro's"
        if not (trace.decisions.inline or trace.callback_depth):
            trace.decisions.inline, trace.decisions.catches, trace.decisions.hopeful = True, False, False
            raise Restart
    elif any(map(hidden_code.is_linen, (function, *args[:1]))) and getattr(function, "__name__", "") not in (
        "apply",
        "init",
    ):
        what = "A linen module"
    else:
        return
    since = hidden_state.births().get(id(_LIBRARY_CONTEXT), (None, 0))[1]
    if trace.block.start > since and (origins := trace.control_since(since)):
        cause = f"{what} is used in a compiled loop or branch, which cannot carry its library's state."
        raise NeedsConstant(origins, cause, "Use it before the loop, or use that library's own `scan` or `cond`.")


def _for_host(function: Any) -> Any:
    """The host calls this when the program runs, so it must be the user's real function."""
    outside, owner = surroundings.outside(), getattr(function, "__self__", None)
    if owner is not None and objects.is_mutable(owner) and (real := outside.original_of(owner)) is not None:
        seals.seal(owner, DATA)
        return getattr(real, function.__name__)
    if id(function) in outside.functions:
        return outside.functions[id(function)]
    if _is_users(function) or objects.is_mutable(function if owner is None else owner):
        refuse("A callback that the host runs is made inside the compiled function.", "Define it at module level.")
    return function


def _on_structure(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The functions of `jax.tree` take our values as leaves."""

    def settled(value: object) -> Any:
        if callable(value) and not (objects.is_mutable(value) or isinstance(value, Traced)):
            return functools.partial(Traced.rules.call, value)
        return jax.tree.map(_opened, value, is_leaf=_needs_opening)

    return function(*map(settled, args), **{name: settled(value) for name, value in kwargs.items()})


def _needs_opening(value: object) -> bool:
    return isinstance(value, list) and has_rows(value)


def _keeps_identity(value: object) -> bool:
    return pytrees.is_changed_by_its_library(type(value))


def _opened(value: Any) -> Any:
    if isinstance(value, objects.StandIn):
        return unwrap(value)
    if isinstance(value, Choice) and len({jax.tree.structure(each) for each in value.alternatives}) == 1:
        return jax.tree.map(lambda *leaves: branches.choose(value.selector, leaves), *value.alternatives)
    return lists.items(value) if _needs_opening(value) else value


def wrap(value: Any, origins: Origins = DATA) -> Any:
    return _Twins(functools.partial(adopt, origins=origins)).of_arrays(value)


class _Twins:
    """Rebuilds pytrees for the other side of the border, and takes back what that side changes in its objects."""

    def __init__(self, leaf: Callable[[Any], Any], known: dict[int, Any] | None = None) -> None:
        self.leaf, self.known = leaf, known or {}
        self.pairs: list[tuple[Any, Any, dict[Any, Any]]] = []

    def of(self, value: Any) -> Any:
        return jax.tree.map(self._each, value, is_leaf=lambda each: _needs_opening(each) or _keeps_identity(each))

    def of_arrays(self, value: object) -> Any:
        """Only containers with arrays inside are rebuilt, so that other objects keep their identity."""
        if isinstance(value, (jax.Array, np.ndarray)):
            return self._each(value)
        return self.of(value) if any(isinstance(x, (jax.Array, np.ndarray)) for x in jax.tree.leaves(value)) else value

    def _each(self, value: object) -> Any:
        if id(value) in self.known:
            return self.known[id(value)]
        if not _keeps_identity(value):
            return self.leaf(value)
        children, structure = pytrees.one_level(value)
        self.known[id(value)] = twin = structure.unflatten(self.of(children))
        self.pairs.append((value, twin, holdings.contents(twin)))
        return twin

    def originals(self) -> dict[int, Any]:
        return {id(twin): value for value, twin, _ in self.pairs}

    def changes(self) -> list[dict[Any, Any]]:
        found = ((twin, before, holdings.contents(twin)) for _, twin, before in self.pairs)
        return [
            {key: now.get(key, UNBOUND) for key in holdings.changed_keys(twin, old, now)} for twin, old, now in found
        ]

    def apply(self, changes: list[dict[Any, Any]]) -> None:
        for (value, _, _), changed in zip(self.pairs, changes):
            if changed:
                holdings.update(value, changed)


def unwrap(value: Any) -> Any:
    return _Crossing().unwrap(value)


def _is_users(value: object) -> bool:
    if type(value) in (types.MethodType, functools.partial):
        return True
    return (isinstance(value, types.FunctionType) and is_user_code(value.__code__)) or hasattr(
        type(value), "_autoloop_function"
    )


def _received(origins: Origins, leaf: object) -> Any:
    if isinstance(leaf, jax.core.Tracer) and collectives.retyped(leaf) is not leaf:
        cause = "A library's own collective gives each device of `shard_map` something else."
        refuse(cause, "Call it outside the function, or call `jax.lax`'s collective yourself.")
    return adopt(leaf, origins)


class _Crossing:
    """`numbers` is what the data-free Python numbers among the values depend on."""

    def __init__(self, *, shares_trace: bool = False) -> None:
        self.origins = self.numbers = NONE
        self.has_functions, self.shares_trace = False, shares_trace
        self.twins = _Twins(self._leaf)
        self.scalars: dict[int, tuple[Raw, Scalar]] = {}

    def unwrap(self, value: object) -> Any:
        return self._leaf(value) if isinstance(value, Traced) else self.twins.of(value)

    def back(self, value: Any, origins: Origins) -> Any:
        """What the library gave. A Python number that it only passed on is still one."""
        passed = (
            {key: scalar for key, (_, scalar) in self.scalars.items()} if not jax.tree_util.all_leaves([value]) else {}
        )
        way_back = _Twins(functools.partial(_received, origins), self.twins.originals() | passed)
        if self.twins.pairs:
            self.twins.apply(way_back.of(self.twins.changes()))
        return way_back.of_arrays(value)

    def _leaf(self, value: object) -> Any:
        if isinstance(value, Choice):
            return self._choice(value)
        if isinstance(value, (Scalar, Array)):
            self.origins |= value.origins
        if isinstance(value, Scalar):
            return self._number(value)
        if isinstance(value, Array):
            data = raws.for_jax(value.data("as the shape of an array that JAX code gets"))
            return jax.numpy.asarray(data) if value.kind is Kind.JAX and raws.is_known(data) else data
        if isinstance(value, Traced):
            return value.constant("by JAX code")
        if isinstance(value, objects.StandIn):
            use = f"to decide what is in a {value.python_type.__name__} that JAX code gets"
            need_constant(DATA, use, "Give JAX its values, and give a dict all its keys first.")
        if isinstance(value, list):
            return self.unwrap(lists.items(value))
        if isinstance(value, slice):
            return slice(*self.unwrap((value.start, value.stop, value.step)))
        return self.callback(value, shares_trace=self.shares_trace) if _is_users(value) else value

    def _number(self, value: Scalar) -> Raw:
        if value.kind <= Kind.NUMPY and not value.origins & DATA:
            self.numbers |= value.origins
        if value.kind is not Kind.PYTHON:
            return raws.for_jax(value.raw)
        if value.letter == "i" and (dtype := current().callers.canonical(value.dtype)) != value.dtype:
            operands.check_range(value, dtype)
        raw = raws.weakly_typed(raws.for_jax(value.raw))
        self.scalars[id(raw)] = raw, value
        return raw

    def callback(self, function: Any, *, shares_trace: bool = False) -> Callable[..., Any]:
        self.has_functions = True
        return _callback(function, shares_trace)

    def _choice(self, value: Choice) -> Any:
        opened = _opened(bound) if isinstance(bound := branches.bound(value), Choice) else bound
        if isinstance(opened, Choice):
            present = [each for each in opened.alternatives if each is not None]
            if len(present) != 1:
                opened.constant("to choose between values of different types that JAX code gets")
            opened = branches.for_each(opened, _require_value)
        return self.unwrap(opened)


def _require_value(value: Any) -> Any:
    if value is None:
        failures.refuse_when(
            True, "JAX code gets `None` on this path and an array on another.", "Test for `None` first."
        )
        raise Halt
    return value


def _callback(function: object, shares_trace: bool) -> Callable[..., Any]:
    """With `shares_trace`, what it makes may be kept by the library, so it runs in the calling trace if it can."""
    trace, rules, made_in = current(), operators.backend.get(), get_opaque_trace_state()
    ours = Settings(trace.callers.x64 or trace.decisions.wide_numbers)

    def converted(*args: Any, **kwargs: Any) -> Any:
        twins = _Twins(adopt)

        def body() -> Any:
            callee = wrap(function) if jax.tree_util.is_tree_node(type(function)) else function
            wrapped_args, wrapped_kwargs = twins.of_arrays((args, kwargs))
            hidden_state.births()[id(_LIBRARY_CONTEXT)] = None, trace.tick()
            return unwrap((Traced.rules.call(callee, *wrapped_args, **wrapped_kwargs), twins.changes()))

        with _resumed(trace, rules), ours.entered():
            is_shared = shares_trace and made_in == get_opaque_trace_state()
            value, changes = body() if is_shared else run_apart(body, (function,))
        twins.apply(changes)
        return value

    converted.__name__ = converted.__qualname__ = getattr(function, "__name__", "function")
    return converted


@contextlib.contextmanager
def _resumed(trace: Trace, rules: Any) -> Iterator[None]:
    """JAX calls the rule of a custom derivative only when it needs it, which may be after the trace has ended."""
    was_active, context = active.get() is trace, hidden_state.births(trace).get(id(_LIBRARY_CONTEXT), (None, 0))
    tokens = active.set(trace), operators.backend.set(rules)
    try:
        yield
    except Refusal as signal:
        raise signal if was_active else signal.error(None) from None
    finally:
        hidden_state.births(trace)[id(_LIBRARY_CONTEXT)] = context
        active.reset(tokens[0])
        operators.backend.reset(tokens[1])
