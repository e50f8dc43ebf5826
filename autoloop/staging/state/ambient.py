"""The caller's settings, which libraries read without being given them: NumPy's, and the context of `decimal`."""

from __future__ import annotations

import decimal
from collections.abc import Callable

import numpy as np

from autoloop.staging.state.objects import Pin

Reader = Callable[[], object]
_FIELDS = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")


def decimal_context() -> dict[str, object]:
    context = decimal.getcontext()
    return {name: getattr(context, name) for name in _FIELDS} | {"traps": dict(context.traps)}


def set_decimal_context(settings: dict[str, object]) -> None:
    for name, value in settings.items():
        setattr(decimal.getcontext(), name, value)


READERS: tuple[Reader, ...] = (np.geterr, np.get_printoptions, np.getbufsize, decimal_context)


def holds_decimal(description: object) -> bool:
    """A `Decimal` computes by its own operators, so one that enters the trace may read the context unseen."""
    if isinstance(description, (tuple, frozenset)):
        return any(map(holds_decimal, description))
    if isinstance(description, Pin):
        return holds_decimal(description.value)
    return isinstance(description, decimal.Decimal)
