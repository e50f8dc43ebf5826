"""`for` and `while`: a compiled loop where that can be, and unrolled where it must."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from autoloop.staging.containers.letters import Letters
from autoloop.staging.control import branches
from autoloop.staging.control.budget import Budget
from autoloop.staging.control.loops import run_loop
from autoloop.staging.control.steps import Fit, Lazy, Steps, source_of
from autoloop.staging.control.truth import truth
from autoloop.staging.state.stores import all_stores, need_items
from autoloop.tracing import failures, places
from autoloop.tracing.context import PerTrace, Reason, current
from autoloop.tracing.origins import DATA, Loop, Origins, inputs_in
from autoloop.tracing.signals import NeedsConstant
from autoloop.values import integers
from autoloop.values.buffers import container_loops
from autoloop.values.integers import Bool
from autoloop.values.scalar import Scalar
from autoloop.values.traced import origins_of

Body = Callable[[Any], Any]
Stop = Callable[[], Any] | None

# A short Python container is cheaper unrolled, unless the loops around it are unrolled too.
_SHORTEST = {Fit.ARRAY: 2, Fit.BLOCKS: 3, Fit.ITEMS: 9}
_MOST_COPIES = 64
_copies = PerTrace(lambda: 1)
"""How often the enclosing loops that are unrolled repeat the current line."""

_SHORT = Reason("It runs over a few Python objects.", "Put them in an array.", None)
_MIXED = Reason("The items that it runs over differ in type or shape.", "Put them in an array.", None)
_RESIZED = Reason("A list changes length while a loop runs over it.", "Use `while` with an index.", None)
_ITERATOR = Reason(
    "It runs over an iterator that gives one item at a time.", "Loop over a range, an array or a list.", None
)


def for_each(iterable: object, body: Body, stop: Stop = None) -> None:
    if isinstance(iterable, Lazy) and iterable.native is None and iterable.push is not None:
        iterable.spend()
        iterable.push(body, stop)
        return
    source = source_of(iterable)
    if not isinstance(source, Steps):
        _unroll_iterator(source, body, stop)
        return
    loop, _trace, length = _here(), current(), source.length()
    reason = _MIXED if source.fit is Fit.MIXED else None
    if isinstance(length, int) and not reason and length < _SHORTEST[source.fit]:
        reason = _SHORT if length < 2 or _copies() * length <= _MOST_COPIES else None
    if source.fit is not Fit.ARRAY and not origins_of(length) & DATA:
        container_loops().add(loop)

    def step(count: Scalar) -> Bool:
        body(source.at(count))
        if (going := _going(stop)) is not False and length is not None:
            # A dict that has changed size raises only if the loop goes on.
            with failures.only_if(lambda: integers.flag(going)):
                is_resized = not integers.same(source.length(), length)
            if is_resized:
                raise NeedsConstant(frozenset({loop}), _RESIZED.cause, _RESIZED.fix)
        return going

    reason = reason or _compile(loop, lambda: run_loop(loop, length, step, (source, body, stop)))
    if reason and reason.cause == _RESIZED.cause:
        reason = _compile_open_ended(source, body, stop, 0)
    if reason:
        _unroll(source, body, stop, reason)


def _compile_open_ended(steps: Steps, body: Body, stop: Stop, first: int, go: Bool = True) -> Reason | None:
    """The steps from `first` on, over a list that the loop itself makes longer or shorter."""
    here = _here()
    loop = Loop((here.site, first), here.place)

    def step(count: Scalar) -> Bool:
        at = integers.add(first, count)
        body(steps.at(at))
        return integers.both(_going(stop), integers.less(integers.add(at, 1), steps.length()))

    go = integers.both(go, integers.less(first, steps.length()))
    return None if go is False else _compile(loop, lambda: run_loop(loop, None, step, (steps, body, stop), go))


def while_(test: Callable[[], Any], body: Callable[[], Any], stop: Stop = None) -> None:
    go = truth(test())
    if go is False:
        current().note("plain Python", "Its test is known to be false.")
        return
    loop = _here()

    def step(count: Scalar) -> Bool:
        body()
        return branches.cond(_going(stop), lambda: truth(test()), lambda: False)

    reason = _compile(loop, lambda: run_loop(loop, None, step, (test, body, stop), go))
    if reason:
        current().note("unrolled", reason.cause)
        _unroll_while(go, test, body, stop, reason)


def until(goes_on: Callable[[], Bool], step: Callable[[], None]) -> None:
    """`while goes_on(): step()`, with one trace of the test. For our own loops, which never need unrolling."""

    def turn(count: Scalar) -> Bool:
        branches.cond(going := goes_on(), step, lambda: None)
        return going

    run_loop(_here(), None, turn, (goes_on, step))


def _going(stop: Stop) -> Bool:
    return True if stop is None else integers.negate(truth(stop()))


def _here() -> Loop:
    """A loop is known by the calls that lead to it, so that one use of a helper does not decide for another."""
    code = for_each.__code__
    frames = (frame for frame in places.frames() if frame.f_code is code or places.is_user_code(frame.f_code))
    return Loop(tuple(None if f.f_code is code else (id(f.f_code), f.f_lasti) for f in frames), places.here())


def _compile(loop: Loop, stage: Callable[[], None]) -> Reason | None:
    """Stage the loop, or else say why it must be unrolled."""
    trace = current()
    if loop not in trace.decisions.unrolled:
        mark, code = trace.mark(), failures.code().value
        try:
            stage()
            return None
        except NeedsConstant as signal:
            if (
                signal is not trace.signal
                or loop not in signal.origins
                or signal.origins & DATA
                or inputs_in(signal.origins)
            ):
                raise
            trace.signal = None
            trace.decisions.unrolled[loop] = Reason(signal.cause, signal.fix, signal.place)
        trace.rewind(mark)
        failures.code().value = code
    return trace.decisions.unrolled[loop]


def _cannot_unroll(origins: Origins, reason: Reason) -> NeedsConstant:
    return NeedsConstant(origins, reason.cause, reason.fix, reason.place)


def _unroll(steps: Steps, body: Body, stop: Stop, reason: Reason) -> None:
    trace, length = current(), steps.length()
    is_long = not isinstance(length, int) or length >= _SHORTEST[Fit.ITEMS]
    if reason.place and is_long and any(isinstance(store, Letters) for store in all_stores()):
        need_items("in a loop that must be unrolled")  # With the text as a constant, most of that folds away.
    trace.note("unrolled", reason.cause)
    budget = Budget(reason)
    go: Bool = True
    with _copies.replaced(_copies() * (max(length, 1) if isinstance(length, int) else 1)):
        for count in itertools.count():
            if go is False:
                return
            if isinstance(length := steps.length(), Scalar):
                if reason is _SHORT and not _compile_open_ended(steps, body, stop, count, go):
                    return
                raise _cannot_unroll(length.origins, reason)
            if length is not None and count >= length:
                return
            if length is None and isinstance(go, Scalar):
                raise _cannot_unroll(go.origins, reason)
            budget.step(length if stop is None else None)
            branches.cond(go, functools.partial(_take_step, steps, body, count), lambda: None)
            go = _going(stop)


def _take_step(steps: Steps, body: Body, count: int) -> None:
    body(steps.at(count))


def _unroll_iterator(items: Iterator[Any], body: Body, stop: Stop) -> None:
    current().note("unrolled", _ITERATOR.cause)
    budget = Budget(_ITERATOR)
    for item in items:
        budget.step()
        body(item)
        if isinstance(go := _going(stop), Scalar):
            raise _cannot_unroll(go.origins, _ITERATOR)
        if not go:
            return


def _unroll_while(go: Bool, test: Callable[[], Any], body: Callable[[], Any], stop: Stop, reason: Reason) -> None:
    budget = Budget(reason)
    while True:
        if isinstance(go, Scalar):
            raise _cannot_unroll(go.origins, reason)
        if not go:
            return
        budget.step()
        body()
        if isinstance(going := _going(stop), Scalar):
            # The rest goes inside the branch, where the variables of the test are still known.
            branches.cond(going, lambda: _unroll_while(truth(test()), test, body, stop, reason), lambda: None)
            return
        go = going and truth(test())
