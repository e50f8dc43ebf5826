"""Things that the host does in the middle of a run, once each, and not after an error."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autoloop.staging.state import surroundings
from autoloop.tracing import failures
from autoloop.tracing.context import PerTrace, current
from autoloop.tracing.signals import Restart, refuse
from autoloop.transforms import host_call, raise_if
from autoloop.values import raw as raws
from autoloop.values.raw import Raw

cleanups = PerTrace(list[int])
"""The enclosing `finally` blocks."""


class Call:
    """One direct call. If it starts over with longer lists, the effects that it has had are skipped.

    `seen` counts the effects of this run, and is `None` once the run is known to have failed.
    """

    def __init__(self) -> None:
        self.token, self.done = np.asarray(next(_tokens) % 2**31, np.int32), 0
        self.seen: int | None = 0
        self.error: BaseException | None = None
        _calls[int(self.token)] = self

    def from_the_start(self) -> Call:
        self.seen = 0
        return self


_calls = weakref.WeakValueDictionary[int, Call]()
_tokens = itertools.count(1)


def perform(effect: Callable[..., None], values: Sequence[Raw]) -> None:
    trace = current()
    if cleanups() and trace.failures:
        refuse(
            "This prints in a `finally` or on leaving a `with`, and compiled code stops at a run-time error.",
            "Print after the block instead.",
        )

    def once(token: np.ndarray, *arrays: Any) -> None:
        call = _calls.get(int(token))
        if call is None:
            effect(*arrays)
            return
        if call.seen is None:
            return
        call.seen += 1
        if call.seen > call.done and call.error is None:
            call.done = call.seen
            try:
                effect(*arrays)
            except Exception as error:
                call.error = error

    host_call(once, _token(), *map(raws.lift, values), when=failures.unfailed())


def _token() -> Raw:
    trace = current()
    if trace.callback_depth and not trace.decisions.callbacks_reach_host:
        trace.decisions.callbacks_reach_host, trace.decisions.hopeful = True, False
        raise Restart
    return surroundings.outside().call_token() if trace.direct else np.int32(0)


def announce_failure() -> None:
    """Tell the host of a failure so far. A function that JAX is about to call cannot see it, and may print or fail."""
    trace = current()
    if not trace.decisions.callbacks_reach_host or raws.is_known(failures.code().value):
        return

    def stop(token: np.ndarray) -> None:
        if call := _calls.get(int(token)):
            call.seen = None

    if trace.direct and not trace.callback_depth:
        host_call(stop, _token(), when=failures.code().value != 0)
    elif trace.failures:
        report_failure({key: slot.value for key, slot in failures.registers().items()}, [], to_call=trace.direct)


def report_failure(registers: dict[Any, Raw], results: list[Raw], *, to_call: bool) -> list[Raw]:
    """Raise the failure in `registers`, if any, from inside JAX code, which cannot pass it on as data."""
    recorded, keys = list(current().failures), list(registers)

    def make(*values: Any) -> BaseException:
        return failures.exception_of(recorded, dict(zip(keys, values)))

    def keep(token: np.ndarray, *values: Any) -> None:
        if (call := _calls.get(int(token))) is None:
            raise make(*values)
        if call.seen is not None:
            call.error = call.error or make(*values)

    failed = registers[failures.CODE] != 0
    if not to_call:
        return raise_if(failed, make, list(registers.values()), results)
    host_call(keep, _token(), *registers.values(), when=failed)
    return results
