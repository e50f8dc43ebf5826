"""`assert`, and the operators that tell a backend when it is inside `try`, `finally` or `with`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from autoloop.operators.overloading import overloadable


@overloadable
def assert_stmt(test: Callable[[], Any], message: Callable[[], Any] | None = None) -> None:
    if message is None:
        assert test()
    else:
        assert test(), message()


@overloadable
def catching(types: Callable[[], tuple[Any, ...]]) -> Any:
    """Surrounds the body of a `try` whose handlers catch `types()`."""
    return contextlib.nullcontext()


@overloadable
def _try_stmt(
    body: Callable[[], None], clauses: Callable[[Callable[[], None]], None], types: Callable[[], Any]
) -> None:
    """`clauses` is a `try` whose body calls its argument, and whose handlers catch `types()`."""
    clauses(body)


@overloadable
def _with_stmt(manager: Any, body: Callable[[Any], None]) -> None:
    with manager as value:
        body(value)


@overloadable
def cleaning_up() -> Any:
    """Surrounds the body of a `finally`."""
    return contextlib.nullcontext()


@overloadable
def context(manager: Any) -> Any:
    """The manager that a `with` statement enters."""
    return manager
