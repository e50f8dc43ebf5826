"""Sorting, searching in what is sorted, and sets."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.array_utils import normalize_axis_index

from autoloop.ir.cropping import OPEN
from autoloop.library.arrays.reshaping import flatten
from autoloop.library.table import enter, implements, xp
from autoloop.staging.control.iteration import for_each
from autoloop.values import crops, integers, operands, windows
from autoloop.values import raw as raws
from autoloop.values.array import Array, common_layout, result
from autoloop.values.checks import any_of, raise_if_any, raise_when
from autoloop.values.operands import as_array
from autoloop.values.raw import Raw
from autoloop.values.traced import Kind, origins_of
from autoloop.values.windows import Padded, Span

_FEW = 32


def _sorted(a: Any, axis: Any, *, with_places: bool = True) -> list[Padded]:
    """The items in order, and their positions before. Padding goes last, behind even NaN."""
    contents = operands.load(a)
    contents = contents.flattened() if axis is None else contents
    axis = normalize_axis_index(-1 if axis is None else axis, len(contents.extents))
    contents = contents.leading([axis]) if crops.are_possible() else contents
    extent, data = contents.extents[axis], raws.lift(contents.data)
    valid = None if extent.is_cropped else contents.valid([axis])
    keys = [data] if valid is None else [raws.broadcast(~valid, data.shape), data]
    if data.dtype.kind == "c":  # NumPy puts those with a NaN in either part last.
        keys.insert(-1, 2 * jnp.isnan(data.real).astype(np.int8) + jnp.isnan(data.imag).astype(np.int8))
    ranks = raws.broadcast(raws.along(extent.ranks(), axis, data.ndim), data.shape)
    ordered = lax.sort([*keys, ranks] if with_places else keys, axis, is_stable=True, num_keys=len(keys))
    span = Span(0, extent.length, extent.bound)
    return [contents.with_extent(axis, span, each) for each in ordered[len(keys) - 1 :]]


@implements(np.sort)
def _sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
    return Array.of(_sorted(a, axis, with_places=False)[0], Kind.NUMPY, origins_of(a), common_layout(a))


@implements(np.argsort)
def _argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
    return Array.of(_sorted(xp.atleast_1d(a), axis)[1], Kind.NUMPY, origins_of(a))


def _partition(sort: Callable[..., Array], a: Any, kth: Any, axis: Any = -1) -> Array:
    """NumPy promises no order on either side of `kth`, so sorting does."""
    ordered = sort(a, axis)
    length, kth = ordered.shape[axis or 0], xp.asarray(kth)
    raise_if_any(((kth < -length) | (kth >= length)) & (length > 0), ValueError, "kth out of bounds")
    return ordered


enter({np.partition: functools.partial(_partition, _sort), np.argpartition: functools.partial(_partition, _argsort)})


@implements(np.lexsort)
def _lexsort(keys: Any, axis: int = -1) -> Array:
    first, *others = keys
    order = _argsort(first, axis)
    for key in others:
        order = xp.take_along_axis(order, _argsort(xp.take_along_axis(key, order, axis), axis), axis)
    return order


@implements(np.unique)
def _unique(
    ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False, axis: Any = None,
    *, equal_nan: bool = True,
) -> Any:  # fmt: skip
    ar = as_array(ar)
    axis = None if axis is None else normalize_axis_index(axis, ar.ndim)
    if by_rows := axis is not None and ar.ndim > 1:
        rows = xp.moveaxis(ar, axis, 0)
        order = _order_of_rows(rows)
        values = rows[order]
        differs = xp.any(values[1:] != values[:-1], tuple(range(1, ar.ndim)))
    else:
        values, order = (Array.of(each, Kind.NUMPY, ar.origins) for each in _sorted(ar, None))
        differs = (values[1:] != values[:-1]) & ((values[:-1] == values[:-1]) | (not equal_nan))
    first = xp.ones_like(order, bool)
    first[1:] = differs
    found = [xp.moveaxis(values[first], 0, axis or 0)] + [order[first]] * bool(return_index)
    if return_inverse:
        inverse = xp.zeros_like(order)
        inverse[order] = xp.cumsum(first) - 1
        found.append(inverse if ar.ndim == 1 or by_rows else inverse.reshape(ar.shape))
    if return_counts:
        found.append(xp.diff(xp.flatnonzero(first), append=order.size))
    return tuple(found) if len(found) > 1 else found[0]


def _order_of_rows(rows: Array) -> Array:
    columns = Array.of(rows.load().flattened(1), Kind.NUMPY, rows.origins).T
    order = xp.arange(rows.shape[0])

    def refine(column: Array) -> None:
        order[:] = order[_argsort(column[order])]

    for_each(columns[::-1], refine)
    return order


def _unique_record(function: Any, x: Any) -> Any:
    """NumPy gives its named tuples no public name."""
    record = type(function(0))
    found = _unique(x, True, True, True, equal_nan=False)
    parts = dict(zip(("values", "indices", "inverse_indices", "counts"), found))
    return record(*map(parts.get, record._fields))


enter({each: functools.partial(_unique_record, each) for each in (np.unique_all, np.unique_counts, np.unique_inverse)})


@implements(np.intersect1d)
def _intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    ar1, ar2 = flatten(ar1), flatten(ar2)
    (ours, here), (theirs, there) = _unique(ar1, True), _unique(ar2, True)
    shared = _isin(ours, theirs)
    values = ours[shared].astype(np.result_type(ar1.dtype, ar2.dtype))
    return (values, here[shared], there[_isin(theirs, ours)]) if return_indices else values


@implements(np.setdiff1d)
def _setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Array:
    distinct = flatten(ar1) if assume_unique else _unique(ar1)
    return distinct[_isin(distinct, ar2, invert=True)]


enter(
    {
        np.union1d: lambda ar1, ar2: _unique(xp.concatenate((ar1, ar2), None)),
        np.setxor1d: lambda ar1, ar2: _sort(xp.concatenate((_setdiff1d(ar1, ar2), _setdiff1d(ar2, ar1)))),
    }
)


@implements(np.isin)
def _isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Array:
    element, tests = as_array(element), flatten(test_elements)
    if tests.bounds[0] <= _FEW:
        found = xp.any(element[..., None] == tests, -1)
    else:
        tests = _sort(tests)
        at = xp.asarray(_searchsorted(tests, element))
        found = (at < tests.size) & (lookup(tests, at) == element)
    return xp.asarray(~found if invert else found)


def lookup(table: Array, index: Any) -> Any:
    """`table[index]` of a vector, with no check: an index out of range gives any item."""
    places = operands.load(index)
    data = windows.take(raws.lift(table.load().leading().data), raws.lift(places.data), 0)
    return result(places._replace(data=data), Kind.NUMPY, origins_of(table, index))


@implements(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    table, wanted = operands.load(a if sorter is None else as_array(a)[sorter]).leading(), operands.load(v)
    if len(table.extents) != 1 or side not in ("left", "right"):
        raise ValueError("`np.searchsorted` takes a vector, and a side that is 'left' or 'right'")
    dtype, origins = raws.canonical(np.result_type(table.data.dtype, wanted.data.dtype)), origins_of(a, v, sorter)
    data = raws.cast(table.data, dtype)
    start = wanted._replace(data=jnp.zeros(wanted.data.shape, raws.index_dtype())).cropped().data
    places = _bisect(data, integers.raw(table.shape[0]), raws.cast(wanted.data, dtype), start, side == "right")
    if wanted.extents:
        return Array.of(wanted._replace(data=places), Kind.NUMPY, origins)
    return integers.bounded(places, 0, len(data), origins, Kind.NUMPY)


@functools.partial(jax.jit, static_argnums=4)
def _bisect(table: Raw, length: Raw, wanted: Raw, start: Raw, past_equals: bool) -> Raw:
    """How many of the first `length` items go before each of `wanted`."""

    def before(a: Raw, b: Raw) -> Raw:
        return (a < b) | ((a == a) & (b != b))

    def advance(count: Raw, step: Raw) -> tuple[Raw, None]:
        last = windows.take(table, count + step - 1, 0)
        passes = ~before(wanted, last) if past_equals else before(last, wanted)
        return jnp.where(passes & (count + step <= length), count + step, count), None

    if len(table) >= OPEN:
        bits = 64 - lax.clz(length)
        return lax.fori_loop(0, bits, lambda k, count: advance(count, 1 << (bits - 1 - k))[0], start)
    steps = 1 << jnp.arange(len(table).bit_length(), dtype=length.dtype)
    return lax.scan(advance, start, steps, reverse=True)[0] if len(table) else start


@implements(np.digitize)
def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins, side = as_array(bins), "left" if right else "right"
    rises, falls = any_of(bins[1:] > bins[:-1]), any_of(bins[1:] < bins[:-1])
    raise_when(integers.both(rises, falls), ValueError, "bins must be monotonically increasing or decreasing")
    if falls is False:
        return _searchsorted(bins, x, side)
    place = _searchsorted(xp.where(falls, bins[::-1], bins), x, side)
    return xp.where(falls, bins.size - place, place)[()]
