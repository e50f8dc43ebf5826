"""Formatting."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autoloop.operators.overloading import overloadable

_CONVERSIONS: dict[str, Callable[[Any], str]] = {"r": repr, "s": str, "a": ascii}


@overloadable
def fstring(*parts: str | tuple[Any, str | None, str]) -> Any:
    """Each part is text, or `(value, conversion, spec)` for `{value!conversion:spec}`."""
    return "".join([part if isinstance(part, str) else _field(*part) for part in parts])


def _field(value: Any, conversion: str | None, spec: str) -> str:
    return format(_CONVERSIONS[conversion](value) if conversion else value, spec)


@overloadable
def mod(left: Any, right: Any) -> Any:
    """`left % right`. A string on the left never asks the right side's `__rmod__`."""
    return left % right
