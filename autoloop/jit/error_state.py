"""NumPy's `errstate` around a call. Compiled code cannot trap floating-point errors."""

import contextvars
from typing import Any

import numpy as np

_TRAPPING = frozenset({"raise", "call", "log", "print"})
WARNING = (
    "NumPy is set to trap floating-point errors, which compiled code cannot do, so `{}` runs as plain Python. "
    'Call it under `np.errstate(all="warn")` to compile it.'
)


def _variables_set_by_errstate() -> list[contextvars.ContextVar[Any]]:
    with np.errstate(all="ignore"):
        return list(contextvars.copy_context())


# NumPy keeps the state in a context variable, which is read ten times as fast as `np.geterr` answers.
[_STATE] = contextvars.Context().run(_variables_set_by_errstate)
_harmless: Any = None


def traps_errors() -> bool:
    global _harmless
    if (state := _STATE.get()) is _harmless:
        return False
    if _TRAPPING.isdisjoint(np.geterr().values()):
        _harmless = state
        return False
    return True


def untrapped() -> dict[str, Any]:
    """The options of an `errstate` for tracing, which also computes what no call will."""
    return {error: "warn" for error, action in np.geterr().items() if action in _TRAPPING}
