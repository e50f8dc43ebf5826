"""Comprehensions, generator expressions, and iteration that stays Python's own."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator
from typing import Any

from autoloop.operators.overloading import overloadable

Step = Callable[[Any], Any]


@overloadable
def iterate(iterable: Any) -> Any:
    """What Python itself is about to iterate over: after `*`, or in a loop that holds a `yield`."""
    return iterable


@overloadable
def generator(iterable: Any, element: Step, when: Step | None = None, nested: bool = False) -> Any:
    """`(element(item) for item in iterable if when(item))`. If `nested`, each element is a generator of results."""
    return _generate(iter(iterable), element, when, nested)


def _generate(items: Iterator[Any], element: Step, when: Step | None, nested: bool) -> Iterator[Any]:
    for item in items:
        if when is None or when(item):
            if nested:
                yield from element(item)
            else:
                yield element(item)


@overloadable
def new_list(items: Any) -> Any:
    return _collect(list, items)


@overloadable
def new_set(items: Any) -> Any:
    return _collect(set, items)


@overloadable
def new_dict(pairs: Any) -> Any:
    return _collect(dict, pairs)


def _of_new_rows(items: Any) -> Any:
    """Each item is a list that has just been made, and that nothing else refers to."""
    return items


def _collect(container: type, items: Any) -> Any:
    try:
        return container(items)
    except RuntimeError as error:
        # `[next(it) for ...]` lets StopIteration out, where our generator has turned it into RuntimeError.
        frames = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)][1:]
        if not isinstance(error.__cause__, StopIteration) or any(code is not _generate.__code__ for code in frames):
            raise
        stop = error.__cause__
    raise stop
