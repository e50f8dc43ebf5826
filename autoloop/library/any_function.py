"""A library function without a rule, which a direct call leaves to the library when it runs.

Nothing tells what such a function gives, and it is never run on invented values. So the first program ends at the call.
The run that gets there learns the form of the result from the real arguments, and the function is traced again.
"""

from __future__ import annotations

import collections
import itertools
import pickle
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from autoloop.backends.library_calls import native_call
from autoloop.errors import AutoloopError
from autoloop.ir.cropping import OPEN
from autoloop.library import real_calls, result_forms
from autoloop.library.result_forms import ResultForm
from autoloop.source import is_user_code
from autoloop.staging.state import hidden_state, objects, seals, surroundings
from autoloop.staging.templates.export import Exporter, Plan, Run
from autoloop.staging.templates.merging import choose
from autoloop.tracing import failures, guesses, places
from autoloop.tracing.context import Decisions, current
from autoloop.tracing.guesses import WrongGuess
from autoloop.tracing.origins import DATA
from autoloop.tracing.signals import Halt, refuse
from autoloop.values import crops, integers
from autoloop.values import raw as raws
from autoloop.values.array import Array

_MOST_FORMS = 4
_NEW_FORM = -1
"""Below it come the numbers of the exceptions."""
_FIX = "Call it outside the function."
_OF_MEMORY = frozenset({
    "as_ctypes", "as_strided", "byte_bounds", "broadcast", "from_dlpack", "frombuffer", "isfortran", "may_share_memory",
    "ndarray", "nditer", "nested_iters", "require", "shares_memory",
})  # fmt: skip
_latest = threading.local()


class NewForm(WrongGuess):
    def __init__(self, site: Hashable, forms: tuple[ResultForm, ...]) -> None:
        self.site, self.forms = site, forms

    def correct(self, decisions: Decisions) -> None:
        decisions.forms[self.site] = self.forms


class _Arguments(Exporter):
    """The library gets copies, and none of the user's code."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.arrays: list[Array] = []

    def build(self, value: object, key: int) -> Plan:
        code = getattr(getattr(value, "__func__", value), "__code__", None)
        is_users = objects.keeps_state_in_attributes(type(value)) or (code is not None and is_user_code(code))
        if isinstance(value, hidden_state.Opaque):
            value.constant("")
        if is_users or hidden_state.has_hidden_state(value):
            what = "function" if callable(value) else getattr(value, "python_type", type(value)).__name__
            refuse(f"`{self.name}` is given a {what} together with values known only at run time.", _FIX)
        if isinstance(value, Array):
            self.arrays.append(value)
        return super().build(value, key)


def is_possible() -> bool:
    return real_calls.are_possible() and guesses.can_start_over()


def can_take(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """The library gets copies, so it must neither write to them nor ask where their items are in memory."""
    writes = kwargs.get("out") is not None or any(kwargs[name] for name in kwargs if name.startswith("overwrite"))
    options = {each for each in (*args, *kwargs.values()) if type(each) is str}
    sees_memory = getattr(function, "__name__", "") in _OF_MEMORY or not options.isdisjoint(("K", "A", "k", "a"))
    return is_possible() and not (writes or sees_memory)


def call(name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    trace, given = current(), _Arguments(name)
    plan = given.plan((tuple(args), kwargs))
    frames = tuple((id(frame.f_code), frame.f_lasti) for frame in places.frames() if is_user_code(frame.f_code))
    site = name, frames, tuple((each.dtype, each.ndim) for each in given.values)
    forms: tuple[ResultForm, ...] = trace.decisions.forms.get(site, ())
    surroundings.outside().forbid_repeating()
    why = "" if forms else " What follows it is compiled once a run has shown what it gives."
    trace.note("library call", f"`{name}` runs in Python, which adds some tens of microseconds to its own time.{why}")
    types = [each for form in forms for each in result_forms.types_of(form)]
    if varying := sum(size >= OPEN for shape, _ in types for size in shape):
        if not crops.are_possible():
            refuse(f"The size of what `{name}` gives depends on the data.", _FIX)
        trace.uses.cropping = True
    avals = [jax.core.ShapedArray(*each) for each in (*types, *[((), np.int64)] * (varying + 1))]
    real = _RealCall(name, function, plan, site, forms, places.here())
    *outputs, which = native_call(real, avals, failures.unfailed(), *map(raws.lift, given.values))
    trace.uses.native_calls = True
    failures.record(which == _NEW_FORM, _latest_error)
    real_calls.throw_if_caught(_NEW_FORM - which, name, real.again, given.values)
    (failures.check_rarely if trace.checks else failures.record)(which < _NEW_FORM, _latest_error)
    if not forms:
        raise Halt
    leaves, lengths = iter(outputs[: len(types)]), iter(outputs[len(types) :])
    views: list[Array] = []
    results = [result_forms.traced(form, leaves, lengths, views) for form in forms]
    for array in (*views, *given.arrays) if views else ():
        seals.seal(array, DATA)
    if len(results) == 1:
        return results[0]
    return choose(integers.bounded(jax.lax.max(which, np.int64(0)), 0, len(results) - 1, DATA), results)


def _latest_error() -> Exception:
    return vars(_latest).pop("error")


class _RealCall:
    """Gives the leaves of every form, the lengths that vary, and which form it is."""

    def __init__(
        self,
        name: str,
        function: Any,
        plan: Plan,
        site: Hashable,
        forms: tuple[ResultForm, ...],
        place: places.Place | None,
    ) -> None:
        self.name, self.function, self.plan, self.site, self.forms, self.place = (
            name,
            function,
            plan,
            site,
            forms,
            place,
        )
        self.types = list(map(result_forms.types_of, forms))
        self.blanks = [
            [np.zeros([0 if size >= OPEN else size for size in shape], dtype) for shape, dtype in types]
            for types in self.types
        ]

    def __call__(self, is_wanted: Any, *arrays: np.ndarray) -> list[Any]:
        which, groups = _NEW_FORM, list(self.blanks)
        try:
            if is_wanted:
                which, groups[which] = self._run(arrays)
        except Exception as error:
            is_ours = isinstance(error, (NewForm, AutoloopError))
            which, _latest.error = _NEW_FORM - (0 if is_ours else real_calls.number_of(error)), error
        leaves = list(itertools.chain(*groups))
        pairs = (zip(np.shape(leaf), shape) for leaf, (shape, _) in zip(leaves, itertools.chain(*self.types)))
        return [*leaves, *(length for each in pairs for length, size in each if size >= OPEN), which]

    def again(self, *arrays: np.ndarray) -> Any:
        args, kwargs = self.plan(Run(arrays))
        return self.function(*args, **kwargs)

    def _run(self, arrays: Sequence[np.ndarray]) -> tuple[int, list[Any]]:
        args, kwargs = given = self.plan(Run(arrays))
        inputs = list(_arrays_in(given))
        before = list(_contents(given))
        state = None if self.forms else pickle.dumps(np.random.get_state())
        value = self.function(*args, **kwargs)
        if state and state != pickle.dumps(np.random.get_state()):
            raise self._refusal("draws from a random state that compiled code cannot advance")
        if before != list(_contents(given)):
            raise self._refusal("changes an argument in place, which is not supported for it")
        leaves: list[Any] = []
        if (form := result_forms.form_of(value, inputs, leaves)) is None:
            raise self._refusal(f"gives a {type(value).__name__}, which compiled code cannot hold")
        for k, known in enumerate(self.forms):
            if (wider := known if known == form else result_forms.joined(known, form)) == known:
                return k, leaves
            if wider is not None:
                raise NewForm(self.site, (*self.forms[:k], wider, *self.forms[k + 1 :]))
        if len(self.forms) == _MOST_FORMS:
            raise self._refusal("keeps giving results of new types")
        raise NewForm(self.site, (*self.forms, form))

    def _refusal(self, what: str) -> AutoloopError:
        return AutoloopError(f"`{self.name}` {what}.", _FIX, *(self.place[:2] if self.place else ()))


def _contents(value: object) -> Iterator[Any]:
    """Equal for as long as nothing in `value` is changed."""
    yield value.tobytes() if isinstance(value, np.ndarray) else id(value)
    if isinstance(value, (list, tuple, dict, set, collections.deque)):
        for each in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _contents(each)


def _arrays_in(value: object) -> Iterator[np.ndarray]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _arrays_in(each)
