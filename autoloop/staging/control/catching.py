"""`try` around errors that depend on the data.

An exception on its way to a handler is a value, in `thrown`. Where one may arise the trace forks: the rest of the
enclosing block becomes one arm of a branch, whose other arm only sets that value. So the handler sees the state as it
was. After a loop or a branch that may have set it, the trace forks again.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from autoloop.errors import AutoloopError
from autoloop.operators import NO_VALUE
from autoloop.passes.forks import fork_p
from autoloop.staging.control import blocks, branches
from autoloop.staging.control.journal import Journal, thrown
from autoloop.staging.state import surroundings
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.text import Text
from autoloop.tracing import failures, places
from autoloop.tracing.context import TracedBlock, current
from autoloop.tracing.failures import Handler
from autoloop.tracing.origins import DATA
from autoloop.tracing.signals import Halt, reraise_swallowed
from autoloop.values import integers
from autoloop.values import raw as raws
from autoloop.values.buffers import is_case
from autoloop.values.integers import Bool
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind

Thunk = Callable[[], Any]


class _Thrown(BaseException):
    """Every path that gets here has an exception in `thrown`."""


class _Fork:
    def __init__(self, failed: Raw, error: BaseException | None) -> None:
        """Without `error`, the exception has been set already."""
        trace = current()
        self.mark, self.journal = trace.mark(), Journal(surroundings.open_journals()[-1].objects)
        surroundings.open_journals().append(self.journal)
        self.failing = blocks.run(self.journal, DATA, functools.partial(_set, error))
        self.flag = Scalar(fork_p.bind(failed), Kind.PYTHON, DATA)
        self.passing = blocks.Opened(self.journal, DATA)
        thrown().cell_contents = None

    def close(self, live: bool, value: Any) -> tuple[bool, Any]:
        try:
            outcomes = [self.failing, self.passing.close(live, value)]
            finish = branches.joined(self.flag, outcomes, self.journal)
        finally:
            surroundings.open_journals().pop()
        current().unseal(self.mark, self.journal.outlives)
        return True, finish()

    def abandon(self) -> None:
        self.passing.close(False, None)
        surroundings.open_journals().pop()


def _set(error: BaseException | None) -> Any:
    if error is not None:
        thrown().cell_contents = error
    return NO_VALUE


class Catcher:
    """For one `try`. Each block inside it that is being traced has a list of open forks."""

    def __init__(self) -> None:
        self.regions: list[tuple[TracedBlock, list[_Fork]]] = []

    @property
    def can_fork(self) -> bool:
        block, forks = self.regions[-1]
        return current().block is (forks[-1].passing.block if forks else block)

    def region(self, body: Thunk, *, takes_any: bool = False) -> Any:
        """`body()`, with its forks closed. The value means nothing on the paths that have an exception."""
        forks: list[_Fork] = []
        self.regions.append((current().block, forks))
        thrown().cell_contents = None
        try:
            live, value = blocks.guarded(functools.partial(_until_thrown, body, takes_any))
            while forks:
                live, value = forks.pop().close(live, value)
        finally:
            self.regions.pop()
            while forks:
                forks.pop().abandon()
        if not live:
            raise Halt
        return value

    def step(self, body: Callable[[], Bool]) -> Bool:
        """Of a loop, which ends at an exception."""
        going = self.region(body)
        return going is not NO_VALUE and integers.both(going, integers.negate(_has_thrown()))

    def throw_when(self, failed: Raw, kind: type[Exception], make: Callable[..., Any], payload: Sequence[Raw]) -> None:
        def render(values: Sequence[Any]) -> str:
            return str(make(*values))

        # Messages that are made alike have one type, so that a loop can carry them.
        types = tuple((each.shape, each.dtype) for each in payload)
        key: Any = "message", kind, places.stack(), getattr(make, "message", None), types
        shared = current().blocks[0].memo.setdefault(key, (render, None))[0]
        error = kind(Text(shared, list(map(raws.lift, payload)), DATA)) if payload else make()
        self.regions[-1][1].append(_Fork(failed, error))

    def resume(self) -> None:
        """After a loop or a branch."""
        if (has_thrown := _has_thrown()) is True:
            raise _Thrown
        if has_thrown is not False:
            self.regions[-1][1].append(_Fork(integers.flag(has_thrown), None))


def _has_thrown() -> Bool:
    error = thrown().cell_contents
    if not isinstance(error, Choice):
        return error is not None
    return integers.every(
        integers.negate(is_case(error.selector, k)) for k, each in enumerate(error.alternatives) if each is None
    )


def _until_thrown(body: Thunk, takes_any: bool) -> Any:
    try:
        return body()
    except _Thrown:
        return NO_VALUE
    except (AutoloopError, RecursionError):
        raise
    except Exception as error:
        reraise_swallowed()
        if not (takes_any or failures.is_caught_at_run_time(type(error))):
            raise
        blocks.doubt(error)
        return _set(error)


def try_stmt(body: Thunk, clauses: Callable[[Thunk], Any], kinds: Thunk) -> None:
    """`clauses` is the statement with a call of its argument for a body. Its handlers catch `kinds()`."""
    trace, catcher = current(), Catcher()
    failures.handlers().append(Handler(kinds, trace.tick(), catcher))
    try:
        with Journal([body]):
            catcher.region(body, takes_any=True)
    finally:
        failures.handlers().pop()
    error, thrown().cell_contents = thrown().cell_contents, None

    def handle(each: BaseException | None) -> None:
        clauses(functools.partial(blocks.rethrow, each))

    branches.for_each(error, handle) if isinstance(error, Choice) else handle(error)
