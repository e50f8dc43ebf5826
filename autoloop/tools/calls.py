"""The function and the arguments that a tool was given, in one form."""

from __future__ import annotations

from typing import Any

from autoloop.jit.function import Compiled, autojit, compiled_form


def fresh_call(function: Any, args: tuple[Any, ...]) -> tuple[Compiled[..., Any], tuple[Any, ...]]:
    """A twin with the user's options and an empty cache. A method's instance becomes the first argument."""
    if hasattr(function, "__func__") and hasattr(function, "__self__"):
        function, args = function.__func__, (function.__self__, *args)
    compiled = compiled_form(function)
    twin = autojit(
        compiled,
        static_argnums=[key for key in compiled._static if isinstance(key, int)],
        static_argnames=[key for key in compiled._static if isinstance(key, str)],
        dialect=compiled._dialect,
        checks=compiled._checks,
    )
    return twin, args
