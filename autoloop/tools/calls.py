"""The function and the arguments that a tool was given, in one form."""

from __future__ import annotations

import inspect
from typing import Any

from autoloop.jit.function import Compiled, autojit, compiled_form, unwrapped


def named_arguments(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Raises `TypeError` if they do not fit the function."""
    try:
        signature = inspect.signature(unwrapped(function), follow_wrapped=False)
    except ValueError:
        return {"args": args, **kwargs}
    return dict(signature.bind(*args, **kwargs).arguments)


def fresh_call(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Compiled[..., Any], tuple[Any, ...]]:
    """A twin with the user's options and an empty cache. A method's instance becomes the first argument."""
    if hasattr(function, "__func__") and hasattr(function, "__self__"):
        function, args = function.__func__, (function.__self__, *args)
    compiled = compiled_form(function)
    named_arguments(compiled, args, kwargs)
    twin = autojit(
        compiled,
        static_argnums=[key for key in compiled._static if isinstance(key, int)],
        static_argnames=[key for key in compiled._static if isinstance(key, str)],
        dialect=compiled._dialect,
        checks=compiled._checks,
        backend=compiled._backend,
    )
    twin._cache.rehearses = compiled._cache.uses_disk
    return twin, args
