"""Counting items by bin."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from autoloop.library.arrays.creation import example
from autoloop.library.arrays.reshaping import flatten
from autoloop.library.arrays.sorting import lookup
from autoloop.library.table import call, implements, lacking, xp
from autoloop.tracing import failures
from autoloop.tracing.signals import need_constant
from autoloop.values import crops, integers, windows
from autoloop.values import raw as raws
from autoloop.values.array import Array
from autoloop.values.checks import any_of, raise_if_any, raise_when
from autoloop.values.integers import Int
from autoloop.values.operands import as_array
from autoloop.values.scalar import is_number, limits_of
from autoloop.values.traced import Kind, origins_of
from autoloop.values.windows import Padded

_LARGEST_COUNTED = 2**16


def _tally(index: Array, weights: Any, size: Int) -> Array:
    """The sum of the weights at each index, in `size` bins. Higher indices are left out."""
    amounts = xp.ones_like(index, np.intp) if weights is None else flatten(weights)
    message = "weights should have the same shape as the data"
    raise_when(integers.differ(amounts.size, index.size), ValueError, message)
    (places, data), extents = windows.broadcast_together([index.load(), amounts.load()])
    empty = xp.zeros(size, data.dtype).load()
    sums = jnp.asarray(raws.lift(empty.data)).at[Padded(places, extents).filled(len(empty.data))]
    return Array.of(empty._replace(data=sums.add(raws.lift(data), mode="drop")), Kind.NUMPY, origins_of(index, weights))


@implements(np.bincount)
def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Array:
    x = as_array(x)
    if x.letter not in "biu":
        raise TypeError("Cannot cast array data to an integer type according to the rule 'safe'")
    if x.ndim != 1:
        raise ValueError("`np.bincount` takes a vector")
    most, x, weights = limits_of(x.dtype)[1], x.astype(np.intp), None if weights is None else xp.asarray(weights, float)
    raise_if_any(x < 0, ValueError, "'list' argument must have no negative elements")
    if crops.are_possible():
        raise_when(integers.less(minlength := integers.as_index(minlength), 0), ValueError, "'minlength' is negative")
        return _tally(x, weights, integers.maximum(integers.as_index(xp.max(x, initial=-1) + 1), minlength))
    size = (minlength := minlength.__index__()) or min(most + 1, _LARGEST_COUNTED)
    cause = f"`np.bincount` has room for values below {size}, and meets a higher one."
    failures.refuse_when(integers.flag(any_of(x >= size)), cause, "Pass a `minlength` above every value.", always=True)
    counts = _tally(x, weights, size)
    return counts if minlength else counts[: xp.max(x, initial=-1) + 1]


@implements(np.histogram_bin_edges)
def _edges(a: Any, bins: Any = 10, range: Any = None) -> Array:
    a = flatten(a)
    if isinstance(bins, str):
        need_constant(a.origins, "to choose the number of bins", "Pass the number of bins.")
    if not is_number(bins):
        edges = xp.array(bins)
        raise_if_any(edges[:-1] > edges[1:], ValueError, "`bins` must increase monotonically, when an array")
        return edges
    if (count := bins.__index__()) < 1:
        raise ValueError("`bins` must be positive, when an integer")
    first, last = _extremes(a) if range is None else range
    wrong = ~(xp.isfinite(first) & xp.isfinite(last)) | (first > last)
    raise_if_any(wrong, ValueError, "the range of a histogram must be finite and in order")
    dtype = np.result_type(*map(example, (first, last, a)), 1.0)
    margin = call(float, first == last) * 0.5
    return xp.linspace(first - margin, last + margin, count + 1, dtype=dtype)


def _extremes(a: Array) -> tuple[Any, Any]:
    """An empty array ranges from 0 to 1."""
    first, last = (xp.append(a, np.array([end], a.dtype))[: integers.maximum(a.size, 1)] for end in (0, 1))
    return first.min(), last.max()


def _bin_of(a: Array, edges: Array, is_even: bool) -> Array:
    """For each item its bin, or the number of bins if it has none. The last bin has both its edges."""
    count, first, last = len(edges) - 1, edges[0], edges[-1]
    if is_even:
        # As NumPy does: guess by scaling, then mend what rounding put in the next bin.
        guess = xp.clip((a - first) / (last - first) * count, 0, count - 1)
        index = xp.where(xp.isnan(guess), 0, guess).astype(np.intp)
        index = xp.maximum(index - (a < lookup(edges, index)), 0)
        index = index + (a >= lookup(edges, index + 1))
    else:
        index = xp.searchsorted(edges, a, "right") - 1
    return xp.where((a >= first) & (a <= last), xp.minimum(index, count - 1), count)


@implements(np.histogram)
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Array, Array]:
    a = flatten(a)
    a = a.astype(np.uint8) if a.letter == "b" else a
    edges = _edges(a, bins, range)
    counts = _tally(_bin_of(a, edges, is_number(bins)), weights, len(edges) - 1)
    return (counts / xp.diff(edges).astype(float) / counts.sum() if density else counts), edges


@implements(np.histogramdd)
def _histogramdd(
    sample: object, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Array, list[Array]]:
    columns = list(xp.atleast_2d(sample.T if isinstance(sample, Array) else sample))
    if any(xp.asarray(column).letter == "c" for column in columns):
        lacking(np.histogramdd, "on complex numbers")
    bins = [bins] * len(columns) if is_number(bins) else list(bins)
    ranges = [None] * len(columns) if range is None else range
    edges = [_edges(*each) for each in zip(columns, bins, ranges, strict=True)]
    shape = [len(each) - 1 for each in edges]
    # Along each axis, one more bin takes the items that have none.
    wider = [size + 1 for size in shape]
    index = xp.ravel_multi_index(list(map(_bin_of, columns, edges, map(is_number, bins))), wider, "clip")
    counts = _tally(index, weights, math.prod(wider)).reshape(wider)[tuple(map(slice, shape))].astype(float)
    if density:
        counts = counts / functools.reduce(xp.multiply, xp.ix_(*map(xp.diff, edges))) / counts.sum()
    return counts, edges


@implements(np.histogram2d)
def _histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Array, ...]:
    bins = [bins, bins] if is_number(bins) or len(bins) != 2 else bins
    counts, edges = _histogramdd([x, y], bins, range, density, weights)
    return counts, *edges
