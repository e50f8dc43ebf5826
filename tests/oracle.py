"""The undecorated function is the oracle: these helpers compare `autojit(fn)` with it."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import io
import itertools
import linecache
import re
import textwrap
import warnings
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np

from autoloop import AutoloopError, autojit
from autoloop.jit import cache
from autoloop.jit.function import compiled_form
from autoloop.jit.sizes import Open, Sizes
from autoloop.library.random import states

_NUMBERS = (bool, int, float, complex, np.number, np.bool_, np.datetime64)
_TOLERANCE = {2: 1e-2, 4: 1e-4}  # By the bytes of a real part; 1e-9 for the rest.
_cells = itertools.count()


class Strictness(NamedTuple):
    """Whether scalars must have the same type, and floats the same bits, NaN apart."""

    types: bool = True
    bits: bool = False


USUAL = Strictness()


@dataclass
class Observation:
    """All that a caller can see of one call."""

    value: Any
    error: Exception | None
    arguments: Any
    printed: str


def observe(fn, args, kwargs=None) -> Observation:
    """Calls `fn` on deep copies of the arguments."""
    return observe_in_place(fn, *copy.deepcopy((args, kwargs or {})))


def observe_in_place(fn, args, kwargs) -> Observation:
    value, error, printed = None, None, io.StringIO()
    with contextlib.redirect_stdout(printed), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        try:
            value = fn(*args, **kwargs)
        except Exception as raised:
            error = raised
        jax.effects_barrier()
    return Observation(value, error, (args, kwargs), printed.getvalue())


def difference(expected, actual, where="the result", strictness=USUAL) -> str | None:
    """How two values differ, or `None`."""

    def mismatch():
        return f"{where}: expected {expected!r}, got {actual!r}"

    if isinstance(expected, _NUMBERS):
        if not isinstance(actual, _NUMBERS) or (strictness.types and type(expected) is not type(actual)):
            return f"{mismatch()} ({type(expected).__name__} against {type(actual).__name__})"
        return None if _close(expected, actual, strictness) else mismatch()
    if isinstance(expected, jax.Array) and isinstance(actual, jax.Array):
        expected, actual = np.asarray(expected), np.asarray(actual)
    if _name_of_type(expected) != _name_of_type(actual):
        return f"{mismatch()} ({type(expected).__name__} against {type(actual).__name__})"
    if isinstance(expected, states.GENERATORS):
        return difference(*(_next_draws(copy.deepcopy(each)) for each in (expected, actual)), where)
    if isinstance(expected, np.ndarray):
        alike = (expected.shape, expected.dtype) == (actual.shape, actual.dtype)
        return None if alike and _close(expected, actual, strictness) else mismatch()
    if isinstance(expected, (list, tuple, deque)):
        if len(expected) != len(actual):
            return mismatch()
        pairs = zip(itertools.count(), expected, actual)
    elif isinstance(expected, dict):
        if difference(list(expected), list(actual), where, strictness):
            return mismatch()
        pairs = zip(expected, expected.values(), actual.values())
    elif hasattr(expected, "__dict__") and not callable(expected):
        return difference(dict(sorted(vars(expected).items())), dict(sorted(vars(actual).items())), where, strictness)
    else:
        return None if callable(expected) or expected == actual else mismatch()
    found = (difference(a, b, f"{where}[{key!r}]", strictness) for key, a, b in pairs)
    return next(filter(None, found), None)


def _next_draws(generator):
    """The first is the deviate that may be in hand."""
    return [getattr(generator, "gauss", getattr(generator, "normal", None))(0, 1), generator.random()]


def _name_of_type(value):
    """Two cells that define the same class give two classes."""
    return type(value).__module__, type(value).__qualname__


def _close(expected, actual, strictness) -> bool:
    a, b = np.asarray(expected), np.asarray(actual)
    if a.dtype == b.dtype and a.dtype.kind in "biufc" and a.tobytes() == b.tobytes():
        return True
    if a.dtype.names:
        return all(_close(a[name], b[name], strictness) for name in a.dtype.names)
    inexact = [each.real.dtype.itemsize for each in (a, b) if each.dtype.kind in "fc"]
    if not inexact:
        return a.tolist() == b.tolist() and (a.dtype.kind not in "mM" or a.dtype == b.dtype)
    if strictness.bits and a.dtype == b.dtype and a.dtype.kind == "f":
        return bool(np.all(((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b))))
    tolerance = _TOLERANCE.get(min(inexact), 1e-9)
    return bool(np.allclose(a.astype(complex), b.astype(complex), tolerance, tolerance * 1e-3, equal_nan=True))


def disagreement(expected: Observation, actual: Observation, before, strictness=USUAL) -> str | None:
    """How a compiled call broke the contract, or `None`. `before` is `(args, kwargs)` as they were passed."""
    if type(expected.error) is not type(actual.error):
        return f"expected {expected.error or expected.value!r}, got {actual.error or actual.value!r}"
    if expected.printed != actual.printed:
        return f"printed {actual.printed!r} instead of {expected.printed!r}"
    changed = difference(expected.arguments, actual.arguments, "the arguments", strictness)
    if expected.error is not None:
        return changed and difference(before, actual.arguments) and changed  # A call that raises may change nothing.
    return difference(expected.value, actual.value, strictness=strictness) or changed


def assert_same(fn, *args, **kwargs):
    """Compares value, types, arguments afterwards, printed text and exception type. Returns the value or exception."""
    expected, actual = observe(fn, args, kwargs), observe(autojit(fn), args, kwargs)
    if found := disagreement(expected, actual, (args, kwargs)):
        raise AssertionError(found) from actual.error
    return actual.error or actual.value


def assert_refused(fn, *args, match="", **kwargs) -> AutoloopError:
    """The call raises an `AutoloopError` that names a line of `fn`'s file."""
    error = observe(autojit(fn), args, kwargs).error
    if not isinstance(error, AutoloopError):
        raise AssertionError(f"expected a refusal, got {error!r}") from error
    assert error.file == inspect.unwrap(fn).__code__.co_filename and error.line, error
    assert re.search(match, str(error)), error
    return error


def assert_staged(fn, *args, **kwargs) -> None:
    """The trace holds a compiled loop, which the passes may vectorise, and unrolls none but over a few objects."""
    notes = compiled_form(fn)._find(args, kwargs, True)[1].program.notes
    assert any(note.scope for note in notes), notes
    unrolled = [note for note in notes if note.verdict == "unrolled" and "a few Python objects" not in note.why]
    assert not unrolled, unrolled


def for_any_size(fn, *, alike=False):
    """`fn` compiled as if earlier calls had had other sizes. With `alike`, equal lengths always were equal."""
    compiled = autojit(fn)

    def opened(sizes):
        made = Sizes([-1] * len(sizes) + [-1])
        made.patterns = [tuple(Open(list(dict.fromkeys(sizes)).index(n) if alike else k) for k, n in enumerate(sizes))]
        return made

    @functools.wraps(fn)
    def call(*args, **kwargs):
        with mock.patch.object(cache, "Sizes", opened):
            return compiled(*args, **kwargs)

    call.compiled = compiled
    return call


def fixed_sizes(compiled) -> list[str]:
    """Why a function needs a program for each size, or padded windows. Empty if it does not."""
    families = compiled._cache.families.values()
    reasons = [
        why.cause for family in families if family.decisions.any_size for why in family.decisions.static.values()
    ]
    return list(filter(None, [compiled._cache.obstacle, *reasons, *(family.decisions.padded for family in families)]))


def define(source: str, name: str = "f", **namespace):
    """Runs source text as a notebook runs a cell, and returns the function `name`."""
    namespace = {"np": np, "__name__": __name__, **namespace}
    run_cell(textwrap.dedent(source), namespace)
    return namespace[name]


def run_cell(source: str, namespace: dict, file: str = "") -> None:
    file = file or f"<oracle cell {next(_cells)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), namespace)
