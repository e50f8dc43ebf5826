"""Leaving a function to its own library at run time, which gives that library's answer and its exceptions."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import jaxpr_as_fun

from autoloop.backends.library_calls import Function, core_axes, library_call, native_call
from autoloop.errors import AutoloopError
from autoloop.ir.cropping import OPEN
from autoloop.library.table import xp
from autoloop.staging.control import branches
from autoloop.staging.control.truth import truth
from autoloop.staging.templates.leaves import Aval
from autoloop.tracing import failures, guesses, places
from autoloop.tracing.context import current
from autoloop.tracing.guesses import WrongGuess
from autoloop.tracing.origins import Origins
from autoloop.values import crops, integers
from autoloop.values import raw as raws
from autoloop.values.array import result
from autoloop.values.integers import Bool, Int
from autoloop.values.raw import Raw
from autoloop.values.traced import Kind
from autoloop.values.windows import Padded, Span

_EXPECTED = (np.linalg.LinAlgError, ValueError)
"""What libraries raise on account of the data, and so what an `except` can catch of theirs."""
_OTHER = len(_EXPECTED) + 1
_latest = threading.local()  # What a library raised in the run that has just failed.


def are_possible() -> bool:
    trace = current()
    return trace.native and not trace.decisions.uses_jax


def ufunc_kernel(ufunc: np.ufunc, twin: Callable[..., Raw]) -> Callable[..., Raw]:
    """The ufunc's own loop where native code runs, and else `twin`."""

    def kernel(*operands: Raw) -> Raw:
        code, shape = operands[0].dtype.char, lax.broadcast_shapes(*(each.shape for each in operands))
        if not are_possible() or f"{''.join(each.dtype.char for each in operands)}->{code}" not in ufunc.types:
            return twin(*operands)
        spread = (raws.broadcast(each, shape) for each in operands)
        return library_call(ufunc, lambda *data: [raws.cast(twin(*data), data[0].dtype)], *spread)[0]

    return kernel


def call(name: str, real: Function, portable: Function, operands: Sequence[Raw], loop: np.ufunc | None) -> list[Raw]:
    """The arrays that `real` gives. `portable` gives them with JAX, and after them whether `real` would raise.

    `loop` is a gufunc that gives the same sooner, with NaN in its first result wherever `real` would raise.
    """
    traced = jax.make_jaxpr(portable)(*operands)
    twin, types = jaxpr_as_fun(traced), traced.out_avals[:-1]
    checked = functools.partial(_checked, name, real, types, places.here())

    def run(is_wanted: Any, *arrays: Any) -> list[Any]:
        outcome = _OTHER
        try:
            if is_wanted:
                return [*checked(*arrays), 0]
        except Exception as error:
            outcome = number_of(error)  # `_exception` raises it again, from the operands.
        return [*(np.nan if each.dtype.kind in "fc" else 0 for each in types), outcome]

    def numbered(is_wanted: Raw, *data: Raw) -> list[Raw]:
        *results, failed = twin(*data)
        return [*results, jnp.asarray(failed, np.int8)]

    # What follows a failed check is not the user's data, and a library may crash on it.
    is_wanted = np.True_ if current().decisions.hopeful else failures.unfailed()

    def through_python() -> list[Raw]:
        return library_call(run, numbered, is_wanted, *operands)

    if loop is None:
        *results, failed = through_python()
    else:
        results = library_call(loop, lambda *data: twin(*data)[:-1], *operands)
        failed = lax.cond(jnp.isnan(results[0]).any(), lambda: through_python()[-1], lambda: np.int8(0))
    throw_if_caught(failed, name, checked, operands)
    failures.check_rarely(failed != 0, functools.partial(_exception, name, checked), operands)
    return results


def number_of(error: Exception) -> int:
    return _EXPECTED.index(type(error)) + 1 if type(error) in _EXPECTED else _OTHER


def throw_if_caught(number: Raw, name: str, real: Callable[..., Any], operands: Sequence[Raw]) -> None:
    """`number` is `number_of` what the library raised, or zero."""
    for k, kind in enumerate(_EXPECTED if failures.handlers() else (), 1):
        failures.thrown(number == k, kind, functools.partial(_exception, name, real), operands)


def on_windows(real: Function, operands: Sequence[Raw], types: Sequence[Aval], origins: Origins) -> list[Padded]:
    """The arrays that `real` gives for cropped operands. It decides their lengths where `types` have no bound."""
    site, trace = places.stack(), current()
    varying = [(k, axis) for k, (shape, _) in enumerate(types) for axis, size in enumerate(shape) if size >= OPEN]
    blanks = [np.zeros([0 if size >= OPEN else size for size in shape], dtype) for shape, dtype in types]

    def run(is_wanted: Any, *arrays: Any) -> list[Any]:
        results, failed = blanks, _OTHER
        try:
            if is_wanted:
                found = list(map(np.asarray, real(*arrays)))
                if not all(map(_has_type, found, types)):
                    raise WrongGuess(site)
                results, failed = found, 0
        except Exception as error:
            _latest.error, failed = error, number_of(error)
        return [*results, *(results[k].shape[axis] for k, axis in varying), failed]

    if guesses.is_disproved(site):
        crops.need_padding(origins, "A library function gives a result of another shape or type than it usually does.")
    trace.uses.cropping = True
    avals = [jax.core.ShapedArray(*each) for each in (*types, *[((), np.int64)] * len(varying), ((), np.int8))]
    is_wanted = np.True_ if trace.decisions.hopeful else failures.unfailed()
    *outputs, failed = native_call(run, avals, is_wanted, *map(raws.lift, operands))
    throw_if_caught(failed, "the library", real, operands)
    # Without checks too, since the results would be empty.
    (failures.check_rarely if trace.checks else failures.record)(failed != 0, lambda: vars(_latest).pop("error"))
    lengths = (integers.bounded(length, 0, OPEN, origins) for length in outputs[len(types) :])
    return [
        Padded(data, tuple(Span(0, next(lengths) if size >= OPEN else size, size) for size in data.shape))
        for data in outputs[: len(types)]
    ]


def by_loop_on_windows(
    loop: np.ufunc, real: Function, operands: Sequence[Padded], types: Sequence[Aval], origins: Origins
) -> list[Padded] | None:
    """As `on_windows`, without Python unless `real` may raise. None if the operands do not give every length."""
    cores, lengths, fits = core_axes(loop), dict[str, Int](), cast(Bool, True)
    if [len(each.shape) for each in operands] != list(map(len, cores[: loop.nin])):
        return None
    for name, length in itertools.chain(*(zip(names, each.shape) for names, each in zip(cores, operands))):
        fits = integers.both(fits, integers.equal(least := lengths.get(name, length), length))
        lengths[name] = integers.minimum(least, length)
    if not all(name in lengths for names in cores for name in names):
        return None
    arrays = [raws.lift(each.data) for each in operands]
    outputs = native_call(loop, [jax.core.ShapedArray(*each) for each in types], *arrays)
    results = [
        Padded(data, tuple(Span(0, lengths[name], size) for name, size in zip(names, data.shape)))
        for data, names in zip(outputs, cores[loop.nin :])
    ]
    has_nan = truth(xp.any(xp.isnan(result(results[0], Kind.NUMPY, origins))))

    def let_it_raise() -> None:
        on_windows(real, arrays, types, origins)

    branches.cond(integers.either(integers.negate(fits), has_nan), let_it_raise, lambda: None)
    return results


def _has_type(array: np.ndarray, aval: Aval) -> bool:
    shape, dtype = aval
    is_alike = array.ndim == len(shape) and all(bound in (size, OPEN) for size, bound in zip(array.shape, shape))
    return is_alike and (array.dtype.kind != "c" or dtype.kind == "c")


def _checked(name: str, real: Function, types: Sequence[Any], place: places.Place | None, *arrays: Any) -> list[Any]:
    results = list(real(*arrays))
    for each, expected in zip(results, types, strict=True):
        if np.shape(each) != expected.shape or (np.iscomplexobj(each) and expected.dtype.kind != "c"):
            cause = f"With these values `{name}` gives a result of another shape or type than it usually does."
            raise AutoloopError(cause, "Call it outside the function.", *(place[:2] if place else ()))
    return results


def _exception(name: str, function: Function, *arrays: Any) -> Exception:
    try:
        function(*map(np.array, arrays))
    except Exception as error:
        return error
    return RuntimeError(f"`{name}` failed, and then succeeded on the same values.")
