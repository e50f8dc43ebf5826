"""All that we rely on and that JAX, NumPy or Python does not promise. A test fails when one of these changes."""

from __future__ import annotations

import contextvars
import functools
import os
import re
import traceback
from collections.abc import Callable

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Primitive
from jax.interpreters import partial_eval

_ABOUT_CONSTANTS = re.compile(r"[Tt]race[rd]|concrete|hashable|static")


def is_set_test(name: str) -> Callable[[], object]:
    """A function whose result is true while the environment variable is set and not empty.

    `os.environ.get` raises and catches an exception for a variable that is not set, which costs a tenth of a call.
    """
    if not hasattr(os.environ, "_data"):
        return functools.partial(os.getenv, name)
    return functools.partial(os.environ._data.get, os.environ.encodekey(name))


def _variables_set_by_errstate() -> list[contextvars.ContextVar[object]]:
    with np.errstate(all="ignore"):
        return list(contextvars.copy_context())


[NUMPY_ERROR_STATE] = contextvars.Context().run(_variables_set_by_errstate)
"""It is read ten times as fast as `np.geterr` answers."""


def keep_whole(primitive: Primitive) -> None:
    """JAX would take a primitive apart whose program holds high-level ones. `expanded` does that when it is lowered."""
    primitive.is_high = lambda *avals, **params: False  # type: ignore[method-assign]


def expanded(program: ClosedJaxpr) -> ClosedJaxpr:
    """Without JAX's high-level primitives."""
    expand = getattr(partial_eval, "lower_jaxpr2", None)
    return expand(program) if program.jaxpr.is_high and expand else program


def is_named_axis(effect: object) -> bool:
    return type(effect).__name__ == "NamedAxisEffect"


def is_under_checkify() -> bool:
    """It interprets a jaxpr by rules that cannot be added to, so it must not be given our primitive."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return any(frame.f_code.co_name == "checked_fun" and "checkify" in frame.f_code.co_filename for frame in frames)


def is_about_tracers(error: BaseException) -> bool:
    return isinstance(error, jax.errors.JAXTypeError) or "racer" in str(error)


def may_want_a_constant(error: BaseException) -> bool:
    return isinstance(error, jax.errors.JAXTypeError) or bool(_ABOUT_CONSTANTS.search(str(error)))


def is_write_to_jax_array(error: BaseException) -> bool:
    return "immutable" in str(error)


def is_write_to_read_only_array(error: BaseException) -> bool:
    return "read-only" in str(error)


def is_about_keyword(error: BaseException, name: str) -> bool:
    return f"keyword argument '{name}'" in str(error)


def is_unbound_cell(error: BaseException) -> bool:
    return isinstance(error, NameError) and "free variable" in str(error)


def is_past_end_of_text(error: BaseException) -> bool:
    return error.args == ("string index out of range",)


def is_about_none(error: BaseException) -> bool:
    return any(type(each) is str and "'NoneType'" in each for each in error.args)
