"""NumPy's `errstate` around a call. Compiled code cannot trap floating-point errors."""

from typing import Any

import numpy as np

from autoloop import internals

_TRAPPING = frozenset({"raise", "call", "log", "print"})
WARNING = (
    "NumPy is set to trap floating-point errors, which compiled code cannot do, so `{}` runs as plain Python. "
    'Call it under `np.errstate(all="warn")` to compile it.'
)


_harmless: Any = None


def traps_errors() -> bool:
    global _harmless
    if (state := internals.NUMPY_ERROR_STATE.get()) is _harmless:
        return False
    if _TRAPPING.isdisjoint(np.geterr().values()):
        _harmless = state
        return False
    return True


def untrapped() -> dict[str, Any]:
    """The options of an `errstate` for tracing, which also computes what no call will."""
    return {error: "warn" for error, action in np.geterr().items() if action in _TRAPPING}
