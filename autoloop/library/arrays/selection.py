"""Functions that pick, order or count items."""

from __future__ import annotations

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.array_utils import normalize_axis_index

from autoloop.library.arrays import ufuncs
from autoloop.library.arrays.creation import example
from autoloop.library.arrays.shaping import flatten
from autoloop.library.table import call, implements
from autoloop.tracing import failures
from autoloop.tracing.signals import need_constant
from autoloop.values import integers, operands, subscripts, windows
from autoloop.values import raw as raws
from autoloop.values.array import Array, common_layout, result
from autoloop.values.checks import raise_when
from autoloop.values.operands import as_array
from autoloop.values.scalar import is_number, limits_of
from autoloop.values.traced import Kind, origins_of
from autoloop.values.windows import Padded, Span


@implements(np.nonzero)
def _nonzero(a: Any) -> tuple[Array, ...]:
    places = subscripts.nonzero(operands.load(a, np.dtype(bool)), origins_of(a))
    return tuple(Array.of(each, Kind.NUMPY, origins_of(a)) for each in places)


implements(np.flatnonzero)(lambda a: _nonzero(flatten(as_array(a)))[0])
implements(np.argwhere)(lambda a: call(np.stack, _nonzero(a), 1))
implements(np.extract)(lambda condition, arr: flatten(as_array(arr))[flatten(as_array(condition)) != 0])


@implements(np.where)
def _where(condition: Any, *options: Any) -> Any:
    if not options:
        return _nonzero(condition)
    x, y = (each if is_number(each) else as_array(each) for each in options)
    dtype = raws.canonical(np.result_type(example(x), example(y)))
    loaded = [operands.load(condition, np.dtype(bool)), operands.load(x), operands.load(y)]
    (test, yes, no), extents = windows.broadcast_together(loaded)
    data = raws.broadcast(
        raws.where(raws.lift(test), raws.cast(yes, dtype), raws.cast(no, dtype)), tuple(e.bound for e in extents)
    )
    return Array.of(Padded(data, extents), Kind.NUMPY, origins_of(condition, x, y), common_layout(condition, x, y))


@implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = call(np.where, condition, choice, default)
    return default


@implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    value = call(np.asarray, a)
    ends = limits_of(value.dtype) if value.letter in "iu" else (-np.inf, np.inf)
    lowest, highest = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if lowest is not None and not (type(lowest) is int and lowest <= ends[0]):
        value = ufuncs.apply(np.maximum, (value, lowest))
    if highest is not None and not (type(highest) is int and highest >= ends[1]):
        value = ufuncs.apply(np.minimum, (value, highest))
    if out is not None:
        return ufuncs.store(np.minimum, value, out, True, "same_kind")
    return result(operands.load(value), Kind.NUMPY, origins_of(value), common_layout(value))


@implements(np.round, np.around)
def _round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    a, decimals = call(np.asarray, a), decimals.__index__()
    scale = 10.0 ** abs(decimals)
    if a.letter in "iu":
        value = call(np.positive, a) if decimals >= 0 else (call(np.rint, a / scale) * scale).astype(a.dtype)
    elif decimals:
        value = call(np.rint, a * scale) / scale if decimals > 0 else call(np.rint, a / scale) * scale
    else:
        value = call(np.rint, a)
    return value if out is None else ufuncs.store(np.rint, value, out, True, "same_kind")


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    b = (b if is_number(b) else as_array(b)) * 1.0
    close = (abs(call(np.subtract, a, b)) <= atol + rtol * abs(b)) & call(np.isfinite, b) | call(np.equal, a, b)
    return close | call(np.isnan, a) & call(np.isnan, b) if equal_nan else close


implements(np.allclose)(lambda *args, **options: call(bool, call(np.all, _isclose(*args, **options))))


@implements(np.array_equal)
def _array_equal(a1: Any, a2: Any) -> Any:
    a1, a2 = as_array(a1), as_array(a2)
    if a1.ndim != a2.ndim:
        return False
    alike = functools.reduce(integers.both, map(integers.equal, a1.shape, a2.shape), True)  # type: ignore[arg-type]
    shared = tuple(slice(integers.minimum(m, n)) for m, n in zip(a1.shape, a2.shape))
    return alike is not False and integers.both(alike, call(bool, call(np.all, a1[shared] == a2[shared])))


def _sorted(a: Any, axis: Any) -> tuple[Padded, Padded]:
    """The items in order, and their positions before. Padding goes last, behind even NaN."""
    contents = operands.load(a)
    contents = contents.flattened() if axis is None else contents
    axis = normalize_axis_index(-1 if axis is None else axis, len(contents.extents))
    extent, data = contents.extents[axis], raws.lift(contents.data)
    keys = [data] if extent.is_full else [raws.broadcast(~contents.valid([axis]), data.shape), data]  # type: ignore[operator]
    ranks = raws.broadcast(raws.along(extent.ranks(), axis, data.ndim), data.shape)
    *_, values, places = lax.sort([*keys, ranks], axis, is_stable=True, num_keys=len(keys))
    extents = (*contents.extents[:axis], Span(0, extent.length, extent.bound), *contents.extents[axis + 1 :])
    return Padded(values, extents), Padded(places, extents)


@implements(np.sort)
def _sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
    return Array.of(_sorted(a, axis)[0], Kind.NUMPY, origins_of(a), common_layout(a))


@implements(np.argsort)
def _argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
    return Array.of(_sorted(a, axis)[1], Kind.NUMPY, origins_of(a))


@implements(np.quantile)
def _quantile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False) -> Any:
    a, q = as_array(a), q if is_number(q) else as_array(q)
    raise_when(
        call(bool, call(np.any, call(np.logical_or, q < 0, q > 1))), ValueError, "Quantiles must be in the range [0, 1]"
    )
    if method != "linear" or keepdims or isinstance(axis, tuple):
        data = jnp.quantile(
            raws.cast(a.data(), np.result_type(a.dtype, 1.0)),
            operands.load(q).data,
            axis,
            method=method,
            keepdims=keepdims,
        )
        return result(data, Kind.NUMPY, origins_of(a, q))
    ordered = call(np.moveaxis, _sort(a, axis), axis or 0, 0) * 1.0
    last = ordered.shape[0] - 1
    place = call(np.multiply, q, last)
    below = call(np.floor, place).astype(np.intp)
    weight = call(
        np.reshape,
        (place - below).astype(ordered.dtype if is_number(q) else place.dtype),
        (*place.shape, *[1] * (ordered.ndim - 1)),
    )
    low, high = ordered[below], ordered[call(np.minimum, below + 1, last)]
    between = call(np.where, weight >= 0.5, high - (high - low) * (1 - weight), low + (high - low) * weight)
    return call(np.where, call(np.isnan, ordered[last]), np.nan, between)[()]


implements(np.percentile)(
    lambda a, q, *args, **options: _quantile(a, (q if is_number(q) else as_array(q)) / 100, *args, **options)
)


@implements(np.median)
def _median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if keepdims or isinstance(axis, tuple):
        return _quantile(a, 0.5, axis, keepdims=keepdims)
    ordered = call(np.moveaxis, _sort(a, axis), axis or 0, 0) * 1.0
    count = ordered.shape[0]
    # The median of nothing is NaN: one more row keeps the reads in range, and supplies it.
    padded = call(np.concatenate, [ordered, call(np.full, (1, *ordered.shape[1:]), np.nan, ordered.dtype)])
    middle = (padded[(count - 1) // 2] + padded[count // 2]) / 2
    return call(np.where, call(np.isnan, padded[count - 1]), np.nan, middle)[()]


@implements(np.unique)
def _unique(ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False) -> Any:
    ar = as_array(ar)
    values, order = (Array.of(each, Kind.NUMPY, ar.origins) for each in _sorted(ar, None))
    first = call(np.ones_like, values, bool)
    first[1:] = (values[1:] != values[:-1]) & (values[:-1] == values[:-1])
    found = [values[first]] + [order[first]] * bool(return_index)
    if return_inverse:
        inverse = call(np.zeros_like, order)
        inverse[order] = call(np.cumsum, first) - 1
        found.append(inverse if ar.ndim == 1 else inverse.reshape(ar.shape))
    if return_counts:
        found.append(call(np.diff, call(np.flatnonzero, first), append=values.size))
    return tuple(found) if len(found) > 1 else found[0]


@implements(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    table, wanted = operands.load(a).leading(), operands.load(v)
    dtype = raws.canonical(np.result_type(table.data.dtype, wanted.data.dtype))
    data = table._replace(data=raws.cast(table.data, dtype)).filled(
        np.nan if dtype.kind == "f" else limits_of(dtype)[1]
    )
    places = raws.cast(jnp.searchsorted(data, raws.cast(wanted.data, dtype), side), raws.index_dtype())
    places = jnp.minimum(places, integers.raw(table.shape[0])) if table.is_window else places
    if wanted.extents:
        return Array.of(wanted._replace(data=places), Kind.NUMPY, origins_of(a, v))
    return integers.bounded(places, 0, len(data), origins_of(a, v), Kind.NUMPY)


@implements(np.isin)
def _isin(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    found = call(np.any, as_array(element)[..., None] == flatten(as_array(test_elements)), -1)
    return ~found if invert else found


@implements(np.bincount)
def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Array:
    x, minlength = as_array(x), minlength.__index__()
    if x.letter not in "biu":
        raise TypeError("Cannot cast array data to an integer type according to the rule 'safe'")
    x = x.astype(np.intp)
    raise_when(call(bool, call(np.any, x < 0)), ValueError, "'list' argument must have no negative elements")
    fix = "Pass a `minlength` above every value."
    if not minlength:
        need_constant(x.origins, "to decide the length of `np.bincount`'s result", fix)
    failures.refuse_when(
        integers.flag(call(bool, call(np.any, x >= minlength))), "`np.bincount` has a value past its `minlength`.", fix
    )
    counts = call(np.zeros, minlength, np.intp if weights is None else float)
    call(np.add.at, counts, x, 1 if weights is None else weights)
    return counts


@implements(np.histogram)
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Array, Array]:
    a = flatten(as_array(a))
    if isinstance(bins, str):
        need_constant(a.origins, "to choose the number of bins", "Pass the number of bins.")
    if is_number(bins):
        count = bins.__index__()
        edges = _even_edges(a, count, range)
        first, last = edges[0], edges[-1]
        # As NumPy does: guess by scaling, then mend what rounding put in the next bin.
        guess = call(np.clip, (a - first) / (last - first) * count, 0, count - 1)
        index = call(np.where, call(np.isnan, guess), 0, guess).astype(np.intp)
        index = call(np.maximum, index - (a < _lookup(edges, index)), 0)
        index = index + (a >= _lookup(edges, index + 1))
    else:
        edges = call(np.array, bins)
        raise_when(
            call(bool, call(np.any, edges[:-1] > edges[1:])),
            ValueError,
            "`bins` must increase monotonically, when an array",
        )
        count, index = len(edges) - 1, _searchsorted(edges, a, "right") - 1
    amounts = call(np.ones_like, a, np.intp) if weights is None else flatten(as_array(weights))
    inside = (a >= edges[0]) & (a <= edges[-1])
    (index, amounts), extents = windows.broadcast_together(
        [call(np.where, inside, call(np.minimum, index, count - 1), count).load(), amounts.load()]
    )
    sums = (
        jnp.zeros(count, raws.canonical(amounts.dtype))
        .at[Padded(index, extents).filled(count)]
        .add(raws.lift(amounts), mode="drop")
    )
    counts = Array.of(sums, Kind.NUMPY, origins_of(a, edges, weights))
    return (counts / call(np.diff, edges) / counts.sum() if density else counts), edges


def _lookup(table: Array, index: Array) -> Array:
    contents = index.load()
    return Array.of(
        contents._replace(data=windows.take(raws.lift(table.data()), contents.data, 0)),
        Kind.NUMPY,
        origins_of(table, index),
    )


def _even_edges(a: Array, count: int, ends: Any) -> Array:
    if count < 1:
        raise ValueError("`bins` must be positive, when an integer")
    first, last = (a.min(), a.max()) if ends is None else ends
    wrong = call(bool, ~(call(np.isfinite, first) & call(np.isfinite, last)) | (first > last))
    raise_when(wrong, ValueError, "the range of a histogram must be finite and in order")
    margin = (first == last) * 0.5
    dtype = np.result_type(*map(example, (first, last, a)), 1.0)
    return call(np.linspace, first - margin, last + margin, count + 1, dtype=dtype)


@implements(np.unravel_index)
def _unravel_index(indices: Any, shape: Any) -> tuple[Any, ...]:
    rest, sizes = call(np.asarray, indices), [shape] if is_number(shape) else list(shape)
    outside = call(np.any, (rest < 0) | (rest >= functools.reduce(integers.mul, map(integers.as_index, sizes), 1)))  # type: ignore[arg-type]
    raise_when(call(bool, outside), ValueError, "index is out of bounds for the array's size")
    found = []
    for size in reversed(sizes):
        rest, index = divmod(rest, size)
        found.append(index)
    return tuple(reversed(found))
