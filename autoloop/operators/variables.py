"""Reading and binding variables."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from autoloop.operators.overloading import overloadable


@overloadable
def bound(read: Callable[[], Any], name: str) -> Any:
    """Reads a local that may be unbound. In a block it is a free variable, for which Python raises NameError."""
    try:
        return read()
    except NameError:
        pass
    raise UnboundLocalError(f"cannot access local variable '{name}' where it is not associated with a value")


@overloadable
def imported(value: Any, module: str, name: str) -> Any:
    """The value that `from module import name` bound."""
    return value


@overloadable
def unpack(value: Any, count: int, star: int | None = None) -> Sequence[Any]:
    """Exactly `count` values for a tuple of targets. The one at position `star` is a list of the surplus."""
    try:
        iterator = iter(value)
    except TypeError:
        if hasattr(type(value), "__iter__"):
            raise
        raise TypeError(f"cannot unpack non-iterable {type(value).__name__} object") from None
    if star is None:
        items = tuple(itertools.islice(iterator, count + 1))  # Python draws one more, and no further.
        if len(items) > count:
            raise ValueError(f"too many values to unpack (expected {count})")
        if len(items) < count:
            raise ValueError(f"not enough values to unpack (expected {count}, got {len(items)})")
        return items
    items = tuple(iterator)
    if len(items) < count - 1:
        raise ValueError(f"not enough values to unpack (expected at least {count - 1}, got {len(items)})")
    end = len(items) - (count - 1 - star)
    return (*items[:star], list(items[star:end]), *items[end:])
