"""The private exceptions that end an attempt to trace."""

from __future__ import annotations

from typing import NoReturn

from autoloop.errors import AutoloopError
from autoloop.tracing import places
from autoloop.tracing.context import current
from autoloop.tracing.origins import Origins
from autoloop.tracing.places import Place


class Signal(BaseException):
    """Recorded on the trace as it is made, so that neither a bare `except` nor C code can swallow it."""

    def __init__(self) -> None:
        trace = current()
        trace.signal = trace.signal or self


class Restart(Signal):
    """The decisions changed: trace again."""


class Refusal(Signal):
    """Reaches the user as an `AutoloopError`."""

    def __init__(self, cause: str, fix: str, place: Place | None = None) -> None:
        super().__init__()
        self.cause, self.fix, self.place = cause, fix, place or places.here()

    def error(self, fallback: Place | None, remark: str = "") -> AutoloopError:
        place = self.place or fallback
        return AutoloopError(self.cause + remark, self.fix, *(place[:2] if place else ()))


class NeedsConstant(Refusal):
    """A refusal, unless compiling for an argument's value or unrolling a loop makes `origins` known."""

    def __init__(self, origins: Origins, cause: str, fix: str, place: Place | None = None) -> None:
        super().__init__(cause, fix, place)
        self.origins = origins


class Halt(BaseException):
    """No path gets past this point: each has already recorded its error."""


def refuse(cause: str, fix: str) -> NoReturn:
    raise Refusal(cause, fix)


def need_constant(origins: Origins, use: str, fix: str = "") -> NoReturn:
    """`use` finishes the sentence "A value known only at run time is used ..."."""
    raise NeedsConstant(
        origins,
        f"A value known only at run time is used {use}.",
        fix or "Compute it outside the function and pass it in as a Python number.",
    )


def reraise_swallowed() -> None:
    if (signal := current().signal) is not None:
        raise signal


def need_wide_numbers() -> None:
    """Python's own numbers may round or overflow here, which they do in 64 bits whatever JAX is set to."""
    if (trace := current()).may_widen:
        trace.decisions.wide_numbers = True
        raise Restart
