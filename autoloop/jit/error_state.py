"""NumPy's `errstate` around a call. Compiled code cannot trap floating-point errors."""

import contextvars
from typing import Any

import numpy as np

_TRAPPING = frozenset({"raise", "call", "log", "print"})
WARNING = (
    "NumPy is set to trap floating-point errors, which compiled code cannot do, so `{}` runs as plain Python. "
    'Call it under `np.errstate(all="warn")` to compile it.'
)


def traps_errors() -> bool:
    # NumPy keeps the state in a context variable, and seeing that none is set takes a tenth of the time.
    return bool(contextvars.copy_context()) and not _TRAPPING.isdisjoint(np.geterr().values())


def untrapped() -> dict[str, Any]:
    """The options of an `errstate` for tracing, which also computes what no call will."""
    return {error: "warn" for error, action in np.geterr().items() if action in _TRAPPING}
