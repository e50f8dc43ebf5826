"""The source that travels with a function that is pickled by value. The receiver may not have its file."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

from autoloop.errors import AutoloopError
from autoloop.source.compiling import walk_code
from autoloop.source.finding import Source, find_source
from autoloop.source.ownership import is_user_code

_PARTS = {
    MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset"),
    functools.partial: ("func", "args", "keywords"),
}


def sources_for(function: Any) -> list[Source]:
    """The definitions of the function and of the user's functions that it names, and nothing else of their files."""
    sources, seen, pending = [], {}, [function]
    while pending:
        if id(value := pending.pop()) in seen:
            continue
        seen[id(value)] = value
        pending += _named_by(value)
        if isinstance(value, FunctionType) and is_user_code(value.__code__):
            code, *inner = walk_code(value.__code__)
            for part in code, *(each for each in inner if each.co_flags & inspect.CO_GENERATOR):
                with contextlib.suppress(AutoloopError):  # It is refused where it is called, if it is.
                    sources.append(find_source(part, value.__globals__))
    return sources


def _named_by(value: object) -> Iterator[Any]:
    if isinstance(value, FunctionType):
        if is_user_code(value.__code__):
            yield from (value.__globals__.get(name) for part in walk_code(value.__code__) for name in part.co_names)
        yield from (value.__defaults__, value.__kwdefaults__)
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):
                yield cell.cell_contents
    elif isinstance(value, list | tuple | dict):
        yield from (value.values() if isinstance(value, dict) else value)
        yield type(value)
    elif isinstance(value, type):
        if value.__module__ == "__main__" or "<locals>" in value.__qualname__:
            yield from (*value.__bases__, *vars(value).values())
    elif not isinstance(value, ModuleType | int | float | str) and not hasattr(type(value), "_autoloop_function"):
        yield from (getattr(value, name) for name in _PARTS.get(type(value), ()))
        yield from (type(value), getattr(value, "__dict__", None))
