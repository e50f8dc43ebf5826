"""Functions that call the user's function for each row or item. The calls make one compiled loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autoloop.library.python import iterables
from autoloop.library.table import call, implements, xp
from autoloop.values.array import Array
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
