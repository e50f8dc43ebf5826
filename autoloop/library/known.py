"""Running a real library function on values that are all known while tracing."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from autoloop import internals
from autoloop.library.table import name_of
from autoloop.staging.containers import encoded
from autoloop.staging.containers.encoded import Encoded
from autoloop.staging.state import anatomy, hidden_state, objects
from autoloop.staging.templates.rows import Rows
from autoloop.tracing.origins import NONE
from autoloop.tracing.signals import refuse
from autoloop.values import buffers, wide
from autoloop.values.array import Array, adopt
from autoloop.values.traced import Kind, Traced


def is_known(value: object) -> bool:
    if isinstance(value, (list, tuple, collections.deque)):
        return set(map(type, value)) <= objects.ATOMS or all(map(is_known, value))
    if isinstance(value, dict):
        return all(map(is_known, dict.values(value)))
    if isinstance(value, slice):
        return is_known((value.start, value.stop, value.step))
    if isinstance(value, Array):
        return value.is_known and value.kind is Kind.NUMPY
    return value.is_known if isinstance(value, Encoded) else not isinstance(value, (Traced, jax.Array))


def _plain(value: Any, arrays: list[tuple[Array, np.ndarray]]) -> Any:
    if isinstance(value, Array):
        arrays.append((value, value.constant("")))
        return arrays[-1][1]
    if isinstance(value, Encoded):
        return value.constant("")
    if type(value) in (list, tuple):
        return type(value)(_plain(each, arrays) for each in value)
    if type(value) is collections.deque:
        return [_plain(each, arrays) for each in value]
    if type(value) is dict:
        return {key: _plain(each, arrays) for key, each in value.items()}
    return value


def plain(value: Any, use: str) -> Any:
    """`value` with no traced value in it, for a `use` that needs it while tracing."""
    if isinstance(value, Traced):
        return value.constant(use)
    return type(value)(plain(each, use) for each in value) if type(value) in (list, tuple) else value


def _calls_python(value: object) -> bool:
    """Whether `np.frompyfunc` made it."""
    return isinstance(value, np.ufunc) and value.types == [f"{'O' * value.nin}->{'O' * value.nout}"]


def _check_is_converted(function: object) -> None:
    if _calls_python(function) and id(function) not in hidden_state.births():
        cause = "`np.frompyfunc` was called outside the function, and hides what its function reads and changes."
        refuse(cause, "Call that function itself, in a loop.")


def run(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    _check_is_converted(getattr(function, "__self__", function))
    arrays: list[tuple[Array, np.ndarray]] = []
    try:
        result = function(*_plain(tuple(args), arrays), **_plain(kwargs, arrays))
    except ValueError as error:
        if arrays and internals.is_write_to_read_only_array(error):
            cause = f"`{name_of(function)}` changes an array in place, which is not supported for it."
            refuse(cause, "Assign its result.")
        raise
    return adopted(result, arrays)


def _holds_arrays(values: Any) -> bool:
    return any(isinstance(each, np.ndarray) or (type(each) in (list, tuple) and _holds_arrays(each)) for each in values)


def adopted(value: Any, given: list[tuple[Array, np.ndarray]] | None = None) -> Any:
    """The result of a library call, with each array in it wrapped at birth."""
    if (
        encoded.is_real(value)
        and value.ndim
        and value.dtype.kind in "VmM"
        and value.flags.owndata
        and wide.are_possible()
    ):
        return Encoded.of(value)
    if isinstance(value, np.ndarray):
        shared = [array for array, real in given or () if np.may_share_memory(real, value)]
        result = adopt(value.copy("K") if shared else value)
        if isinstance(result, Array):
            for array in (*shared, *([result] if shared else [])):
                buffers.seal(array.buffer, NONE)
        return result
    if isinstance(value, jax.Array):
        return adopt(value)
    if isinstance(value, tuple) and _holds_arrays(value) and (parts := anatomy.split(value)):
        return parts[0].build([adopted(each, given) for each in value])
    if type(value) is list and _holds_arrays(value):
        value[:] = [adopted(each, given) for each in value]
    elif _calls_python(value) or (not isinstance(value, Rows) and hidden_state.has_hidden_state(value)):
        hidden_state.note_birth(value)
    return value
