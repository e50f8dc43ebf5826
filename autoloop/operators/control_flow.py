"""Branches and loops. Blocks take no state and return none: they change variables through their closures."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autoloop.operators.overloading import overloadable

Thunk = Callable[[], Any]


class _NoValue:
    def __repr__(self) -> str:
        return "NO_VALUE"


# What a generated variable, such as the return value's, holds before it is set. Nothing ever reads it.
NO_VALUE: Any = _NoValue()


@overloadable
def if_stmt(test: Any, then_fn: Thunk, else_fn: Thunk | None = None) -> None:
    if test:
        then_fn()
    elif else_fn is not None:
        else_fn()


@overloadable
def for_stmt(iterable: Any, body: Callable[[Any], None], stop: Thunk | None = None) -> None:
    """`stop` is asked after each step, and is true once the loop broke or the function returned."""
    for item in iterable:
        body(item)
        if stop is not None and stop():
            break


@overloadable
def while_stmt(test: Thunk, body: Thunk, stop: Thunk | None = None) -> None:
    while test():
        body()
        if stop is not None and stop():
            break


@overloadable
def if_exp(test: Any, then_thunk: Thunk, else_thunk: Thunk) -> Any:
    return then_thunk() if test else else_thunk()


@overloadable
def and_(left: Any, right: Thunk) -> Any:
    """`right` is a thunk so that `i < n and xs[i]` stays safe."""
    return left and right()


@overloadable
def or_(left: Any, right: Thunk) -> Any:
    return left or right()


@overloadable
def not_(value: Any) -> Any:
    return not value
