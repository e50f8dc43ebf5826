"""`verify`: the plain function beside the compiled one."""

from __future__ import annotations

import contextlib
import functools
import io
import math
import os
import reprlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax

from autoloop.errors import AutoloopError
from autoloop.jit.function import is_disabled, unwrapped
from autoloop.tools.calls import fresh_call, named_arguments
from autoloop.tools.comparing import Printed, largest_difference
from autoloop.tools.state import Surroundings, copied

# The best of a few runs is steadier than one run, but a slow function is not worth repeating.
_MOST_RUNS, _ENOUGH_SECONDS = 5, 0.2


@dataclass(frozen=True, repr=False)
class Report:
    """True when the two versions agree. Times are in seconds, and NaN if either version raised."""

    agrees: bool
    summary: str
    difference: float = math.inf
    where: str | None = None
    compile_time: float = math.nan
    plain_time: float = math.nan
    compiled_time: float = math.nan
    refusal: AutoloopError | None = None

    @property
    def speedup(self) -> float:
        return self.plain_time / self.compiled_time

    def __bool__(self) -> bool:
        return self.agrees

    def __repr__(self) -> str:
        if math.isnan(self.speedup):
            return self.summary
        return (
            f"{self.summary}\nCompiled in {_duration(self.compile_time)}. "
            f"A call takes {_duration(self.compiled_time)}, against {_duration(self.plain_time)} as plain Python: "
            f"a speed-up of {self.speedup:.3g}x."
        )


class _Run(NamedTuple):
    parts: dict[str, Any]
    error: Exception | None
    seconds: float


def verify(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Run `function` as plain Python and compiled, each on copies of the arguments, and compare and time them.

    It compares the result, the arguments, the globals and closure variables, the printed text and the type of any
    exception. All of them are left as they were. `function` may be plain or decorated.
    """
    if is_disabled():
        raise AutoloopError("AUTOLOOP_DISABLE is set, so there is no compiled version to verify.", "Unset it.")
    compiled, args = fresh_call(function, args, kwargs)
    plain = unwrapped(compiled)
    run = functools.partial(_run, plain, args, kwargs, Surroundings(plain, (args, kwargs)))

    # The compiled version goes first: it refuses what could not be undone, such as writing a file.
    first = run(compiled)
    if isinstance(first.error, AutoloopError):
        return Report(False, f"Refused. {first.error}", refusal=first.error)
    with _helpers_plain():
        expected = run(plain)
        if isinstance(expected.error, TypeError) and "immutable" in str(expected.error):
            # It assigns into a JAX array, which the disabled decorator makes possible.
            expected = run(plain := compiled)
        if expected.error or first.error:
            return _judge_errors(expected.error, first.error)
        plain_time = _best_time(run, plain, expected.seconds)
    compiled_time = _best_time(run, compiled, run(compiled).seconds)
    return Report(*_judge(expected, first), max(first.seconds - compiled_time, 0), plain_time, compiled_time)


@contextlib.contextmanager
def _helpers_plain() -> Iterator[None]:
    """A decorated helper would otherwise be compared with itself."""
    before = os.environ.get("AUTOLOOP_DISABLE")
    os.environ["AUTOLOOP_DISABLE"] = "1"
    try:
        yield
    finally:
        del os.environ["AUTOLOOP_DISABLE"]
        if before is not None:
            os.environ["AUTOLOOP_DISABLE"] = before


def _run(plain: Any, args: tuple[Any, ...], kwargs: dict[str, Any], surroundings: Surroundings, version: Any) -> _Run:
    args, kwargs = copied((args, kwargs))
    result = error = None
    try:
        with contextlib.redirect_stdout(io.StringIO()) as output:
            start = time.perf_counter()
            try:
                result = version(*args, **kwargs)
                jax.block_until_ready(result)
            except Exception as raised:
                error = raised
            seconds = time.perf_counter() - start
        # The result may be a global, which is about to be restored.
        parts = {**surroundings.values(), **named_arguments(plain, args, kwargs), "the result": copied(result)}
    finally:
        surroundings.restore()
    return _Run({**parts, "the printed text": Printed(output.getvalue())}, error, seconds)


def _best_time(run: Callable[[Any], _Run], function: Any, first: float) -> float:
    times = [first]
    while len(times) < _MOST_RUNS and sum(times) < _ENOUGH_SECONDS:
        times.append(run(function).seconds)
    return min(times)


def _judge_errors(expected: Exception | None, got: Exception | None) -> Report:
    if type(expected) is type(got):
        return Report(True, f"They agree, in that both raise {expected!r}.", 0.0)
    plain, compiled = (f"raises {error!r}" if error else "returns" for error in (expected, got))
    return Report(False, f"They DIFFER: plain Python {plain}, and compiled code {compiled}.", where="the exception")


def _judge(expected: _Run, got: _Run) -> tuple[bool, str, float, str | None]:
    worst = largest_difference(expected.parts, got.parts)
    if worst is None:
        return True, "They agree exactly.", 0.0, None
    values = f"{reprlib.repr(worst.expected)} in plain Python, {reprlib.repr(worst.got)} compiled"
    opening = "They agree up to rounding" if worst.tolerable else "They DIFFER"
    summary = f"{opening}. The largest difference is {worst.size:.2g}, in {worst.where}: {values}."
    return worst.tolerable, summary, worst.size, worst.where


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.3g} {unit}"
