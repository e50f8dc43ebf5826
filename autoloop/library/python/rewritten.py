"""Rules that are written in plain Python, and converted as the user's code is."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from autoloop import operators
from autoloop.staging.control.iteration import Body, Stop
from autoloop.staging.control.steps import Lazy


def rewritten(function: Any) -> Callable[..., Any]:
    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        return operators.converted(function)(*args, **kwargs)

    return run


def rewritten_generator(function: Any) -> Callable[..., Lazy]:
    @functools.wraps(function)
    def start(*args: Any, **kwargs: Any) -> Lazy:
        pulling = operators.converted(function)
        return started(pulling, operators.pushing(pulling), args, kwargs)

    return start


def started(pulling: Callable[..., Any], pushing: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Lazy:
    """A call of a converted generator function. If it has a `pushing` twin, a loop over it can stay a loop."""

    def push(body: Body, stop: Stop) -> None:
        def emit(item: Any) -> Any:
            body(item)
            return stop is not None and stop()

        pushing(emit, *args, **kwargs)

    return Lazy(lambda: pulling(*args, **kwargs), push if pushing else None)
