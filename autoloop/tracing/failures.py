"""Run-time errors as data: the first one sets a code, and the host raises it afterwards."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import lax

from autoloop.errors import AutoloopError
from autoloop.tracing import places
from autoloop.tracing.context import Failure, PerTrace, Slot, current
from autoloop.tracing.origins import DATA, Origins
from autoloop.tracing.places import Place
from autoloop.tracing.signals import NeedsConstant, Restart

CODE = "code"
_WOULD_CATCH = (
    "An enclosing `except` or `with` would catch a {} that depends on run-time values. Compiled code cannot take one "
    "out of a generator, past a library's context manager or a jump out of `finally`, or from every library function."
)
_TEST_INSTEAD = "Test for the condition with `if` instead of catching the exception."


class Handler(NamedTuple):
    """An enclosing `try` or `with`. Without a `catcher` it is Python's own, and acts only while tracing."""

    kinds: Callable[[], Any]
    since: int
    catcher: Any = None


handlers = PerTrace(list[Handler], of_the_line=True)
registers = PerTrace(dict[Hashable, Slot], of_the_line=True)
conditions = PerTrace(list[Callable[[], Any]], of_the_line=True)


def code() -> Slot:
    """Zero, or one more than the position of the first failure in the trace's list."""
    return register(CODE, (), np.dtype(np.int32))


def unfailed() -> Any:
    return lax.eq(code().value, np.int32(0))


def is_hopeful() -> bool:
    """Whether one check may stand for several, or fail where Python would not."""
    trace = current()
    return trace.decisions.hopeful and trace.checks and not handlers()


def record(
    failed: Any,
    make: Callable[..., BaseException],
    payload: Sequence[Any] = (),
    stack: tuple[Place, ...] | None = None,
    *,
    raised_by_user: bool = False,
) -> None:
    """Fail with `make(*payload)` if the bool `failed` holds and nothing failed before."""
    trace = current()
    if (failed := _on_this_path(failed)) is False:
        return
    avals = [(value.shape, value.dtype) for value in payload]
    # Failures share registers, so that a loop carries few of them.
    keys = tuple((*aval, avals[:k].count(aval)) for k, aval in enumerate(avals))
    trace.failures.append(Failure(make, keys, places.stack() if stack is None else stack, raised_by_user))
    if trace.decisions.hopeful:
        code().assign(lax.bitwise_or(code().value, lax.convert_element_type(failed, np.int32)), DATA)
        return
    first = unfailed() if failed is True else lax.bitwise_and(failed, unfailed())
    for key, aval, value in zip(keys, avals, payload):
        slot = register(key, *aval)
        slot.assign(lax.select_n(first, slot.value, lax.stop_gradient(value)))
    code().assign(lax.select_n(first, code().value, np.int32(len(trace.failures))), DATA)


def check(failed: Any, origins: Origins, kind: type[Exception], message: str, *payload: Any) -> None:
    """Raise `kind` at run time where Python or NumPy would. `message` has a `{}` for each value of `payload`."""
    make: Any = _Formatted(kind, message)
    if thrown(failed, kind, make, payload):
        return
    if not conditions():
        refuse_if_caught(kind, lambda since: origins)
    check_rarely(failed, make, payload)


class _Formatted(NamedTuple):
    kind: type[Exception]
    message: str

    def __call__(self, *values: Any) -> Exception:
        return self.kind(self.message.format(*values))


def catcher() -> Any:
    """That of the innermost `try`, if an exception from here can get to it at run time."""
    found = handlers()[-1].catcher if handlers() else None
    return found if found and found.can_fork else None


def is_caught_at_run_time(kind: type[BaseException]) -> bool:
    """The first time that any handler would catch it, this starts over with the `try` that can."""
    trace = current()
    if trace.decisions.catches is None and any(issubclass(kind, handler.kinds()) for handler in handlers()):
        trace.decisions.catches = True
        raise Restart
    reachable = itertools.takewhile(lambda handler: handler.catcher, reversed(handlers()))
    return bool(catcher()) and any(issubclass(kind, handler.kinds()) for handler in reachable)


def thrown(failed: Any, kind: type[Exception], make: Callable[..., Exception], payload: Sequence[Any] = ()) -> bool:
    """If a handler catches `kind`, have `make(*payload)` go to it whenever `failed` holds."""
    if not is_caught_at_run_time(kind):
        return False
    if (failed := _on_this_path(failed)) is not False:
        catcher().throw_when(np.True_ if failed is True else failed, kind, make, payload)
    return True


def _on_this_path(failed: Any) -> Any:
    for condition in conditions():
        if (holds := condition()) is False:
            return False
        failed = holds if failed is True else lax.bitwise_and(failed, holds)
    return failed


@contextlib.contextmanager
def only_if(condition: Callable[[], Any]) -> Iterator[None]:
    """For code without branches that is traced for one path and runs on all: what it checks holds only there."""
    trace = current()
    depth, facts = len(trace.blocks), dict(trace.block.facts)
    conditions().append(condition)
    try:
        yield
    finally:
        conditions().pop()
        for block in trace.blocks[depth - 1 :]:  # A check that is caught opens one.
            block.facts, facts = facts, {}


def check_rarely(failed: Any, make: Callable[..., Exception], payload: Sequence[Any] = ()) -> None:
    """For an error that few programs expect: if a handler would catch it, only the call that meets it is refused."""
    caught = tuple(handler.kinds() for handler in handlers())
    place = places.here() if caught else None

    def uncaught(*values: Any) -> Exception:
        if not isinstance(error := make(*values), caught):
            return error
        return AutoloopError(_WOULD_CATCH.format(type(error).__name__), _TEST_INSTEAD, *(place[:2] if place else ()))

    if current().checks:
        record(failed, uncaught, payload)


def refuse_when(failed: Any, cause: str, fix: str, *, always: bool = False) -> None:
    """Refuse at run time, where Python has an answer and the compiled code does not."""
    if current().checks or always:
        place = places.here() or current().place
        record(failed, lambda: AutoloopError(cause, fix, *(place[:2] if place else ())))


def refuse_if_caught(kind: type[BaseException], origins: Callable[[int], Origins], place: Place | None = None) -> None:
    """For an error that cannot get to a handler at run time: if one catches it, it must be known while tracing."""
    is_caught_at_run_time(kind)
    for handler in reversed(handlers()):
        if issubclass(kind, handler.kinds()):
            raise NeedsConstant(origins(handler.since), _WOULD_CATCH.format(kind.__name__), _TEST_INSTEAD, place)


def exception_of(failures: Sequence[Failure], values: dict[Hashable, Any]) -> BaseException:
    """The exception that the registers' final `values` stand for."""
    failure = failures[int(values[CODE]) - 1]
    error = failure.make(*(np.asarray(values[key]) for key in failure.registers))
    return places.with_traceback(error, failure.stack)


def register(key: Hashable, shape: tuple[int, ...], dtype: np.dtype) -> Slot:
    if key not in (known := registers()):
        known[key] = Slot(np.zeros(shape, dtype), from_outside=True)
    return known[key]
