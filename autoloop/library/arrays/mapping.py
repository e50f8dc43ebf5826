"""Functions that hand each row or item to the user's code. Its turns make one compiled loop."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autoloop.library import known
from autoloop.library.arrays import reshaping
from autoloop.library.python import iterables
from autoloop.library.table import call, implements, lacking, xp
from autoloop.staging.control.iteration import for_each
from autoloop.staging.control.steps import Lazy, Steps
from autoloop.values import integers
from autoloop.values.array import Array, common_layout
from autoloop.values.checks import raise_when
from autoloop.values.operands import as_array


def _mapped(rows: Any, function: Callable[[Any], Any], shape: tuple[Any, ...]) -> Array:
    """The results for all rows, with `shape` in place of the axis that counts the rows."""
    results = xp.array(iterables.new_list(iterables.generator(rows, function)))
    return results if len(shape) == 1 else results.reshape(*shape, *results.shape[1:])


@implements(np.apply_along_axis, always=True)
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Array:
    arr = as_array(arr)
    axis = normalize_axis_index(axis, arr.ndim)
    moved = xp.moveaxis(arr, axis, -1)
    outer = moved.shape[:-1]
    rows = moved if arr.ndim == 2 else moved.reshape(-1, moved.shape[-1])
    results = _mapped(rows, lambda row: xp.array(call(func1d, row, *args, **kwargs)), outer)
    inner = range(len(outer), results.ndim)
    return xp.moveaxis(results, inner, range(axis, axis + len(inner)))


@implements(np.vectorize, always=True)
def _vectorize(*args: Any, **options: Any) -> Any:
    if not args and "pyfunc" not in options:
        return functools.partial(_vectorize, **options)
    made = np.vectorize(*args, **options)
    # The journal sees into a partial, and so finds what the function changes.
    return functools.partial(_vectorized, made, made.pyfunc)


@implements(np.vectorize.__call__, always=True)
def _vectorized(made: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A call of what `np.vectorize` made of `function`."""
    given = {key: value for key, value in (*enumerate(args), *kwargs.items()) if key not in made.excluded}

    def apply(*items: Any) -> Any:
        new = dict(zip(given, items))
        keywords = {name: new.get(name, value) for name, value in kwargs.items()}
        return call(function, *(new.get(k, value) for k, value in enumerate(args)), **keywords)

    if made.signature is not None or made.cache or not given:
        return _by_numpy(made, apply, list(given.values()))
    arrays = [xp.array(value) for value in given.values()]
    if not all(isinstance(array, Array) for array in arrays):
        return _by_numpy(made, apply, list(given.values()))
    layout, arrays = common_layout(*arrays), list(xp.broadcast_arrays(*arrays))
    columns, dtypes, is_known = list(map(reshaping.flatten, arrays)), made.otypes, known.is_known(list(given.values()))
    if dtypes is None:
        message = "cannot call `vectorize` on size 0 inputs unless `otypes` is set"
        raise_when(integers.equal(columns[0].size, 0), ValueError, message)
        first = apply(*(column[0] for column in columns))
        dtypes = [xp.array(each).dtype.char for each in (first if isinstance(first, tuple) else (first,))]
        is_known = is_known and known.is_known(first)
    found = (_one_by_one if is_known else _in_a_loop)(apply, columns, dtypes)
    shaped = tuple(each if arrays[0].ndim == 1 else each.reshape(arrays[0].shape) for each in found)
    if layout == "F":
        shaped = tuple(map(xp.asfortranarray, shaped))
    return shaped if len(shaped) > 1 else shaped[0]


def _by_numpy(made: Any, apply: Callable[..., Any], values: list[Any]) -> Any:
    if not known.is_known(values):
        lacking(np.vectorize, "with these options")

    def callback(*items: Any) -> Any:
        found = apply(*(known.adopted(each.copy()) if isinstance(each, np.ndarray) else each for each in items))
        return known.plain(found, "by NumPy")

    return known.run(np.vectorize(callback, made.otypes, cache=made.cache, signature=made.signature), values, {})


def _one_by_one(apply: Callable[..., Any], columns: list[Array], dtypes: Any) -> list[Any]:
    """Results that are known stay so, and may be text."""
    rows = [apply(*items) for items in zip(*(column.constant("").tolist() for column in columns))]
    return [xp.array([row[k] for row in rows] if len(dtypes) > 1 else rows, dtype) for k, dtype in enumerate(dtypes)]


def _in_a_loop(apply: Callable[..., Any], columns: list[Array], dtypes: Any) -> list[Any]:
    outputs = [xp.zeros_like(columns[0], dtype) for dtype in dtypes]

    def step(k: Any) -> None:
        found = apply(*(column.item(k) for column in columns))
        for output, value in zip(outputs, found if len(outputs) > 1 else (found,), strict=True):
            output[k] = value

    for_each(call(range, columns[0].size), step)
    return outputs


class _Items(Lazy):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.nditer, name):
            raise AttributeError(name)
        lacking(f"numpy.nditer.{name}")


@implements(np.nditer, always=True)
def _nditer(op: Any, flags: Any = None, op_flags: Any = None, order: str = "K") -> Any:
    """Only as a plain iterable, over one array."""
    is_plain = not flags and isinstance(op, Array)
    if known.is_known(op) and not (is_plain and "write" in str(op_flags)):
        return known.run(np.nditer, (op, flags, op_flags), {"order": order})
    if not is_plain:
        lacking(np.nditer, "with flags or several arrays")
    if order == "K" and op.ndim == 1 and not reshaping.is_contiguous(op, "C"):
        lacking(np.nditer, "in the order in memory of a vector that is not contiguous")
    raise_when(integers.equal(op.size, 0), ValueError, "Iteration of zero-sized operands is not enabled")
    flat = reshaping.flat(op.T if reshaping.is_fortran(op, order) else op)
    items = Array(flat.buffer, flat.view, flat.kind)
    items = items if "write" in str(op_flags) else xp.broadcast_to(items, items.shape)
    return _Items(lambda: Steps(lambda: items.size, lambda k: items[k, ...]))
