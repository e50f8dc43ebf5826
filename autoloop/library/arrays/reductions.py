"""Reductions and running sums. What lies outside a window is replaced, never multiplied by zero."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autoloop.library.arrays import ufuncs
from autoloop.library.numbers.elementwise import KERNELS
from autoloop.library.table import call, enter, implements, lacking, xp
from autoloop.staging.control.iteration import for_each
from autoloop.tracing.origins import NONE
from autoloop.values import crops, integers, operands, subscripts, windows
from autoloop.values import raw as raws
from autoloop.values.array import Array, result
from autoloop.values.checks import raise_if_any, raise_when
from autoloop.values.raw import Raw
from autoloop.values.scalar import limits_of
from autoloop.values.traced import Kind, origins_of
from autoloop.values.windows import Padded, Span, full

_REDUCERS: dict[np.ufunc, Callable[..., Raw]] = {
    np.add: functools.partial(jnp.sum, promote_integers=False),
    np.multiply: functools.partial(jnp.prod, promote_integers=False),
    np.maximum: jnp.max,
    np.minimum: jnp.min,
    np.fmax: jnp.nanmax,
    np.fmin: jnp.nanmin,
    np.logical_and: jnp.all,
    np.logical_or: jnp.any,
}
_ASSOCIATIVE = {np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.logaddexp, np.hypot, np.gcd}
_RUNNING = {np.add: lax.cumsum, np.multiply: lax.cumprod, np.maximum: lax.cummax, np.minimum: lax.cummin}
_SCATTERS: dict[np.ufunc, str] = {
    np.add: "add",
    np.subtract: "subtract",
    np.multiply: "multiply",
    np.maximum: "max",
    np.minimum: "min",
}
_BOOL_SCATTERS: dict[np.ufunc, str] = {
    np.add: "max",
    np.logical_or: "max",
    np.maximum: "max",
    np.logical_and: "min",
    np.minimum: "min",
}


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def neutral(ufunc: np.ufunc, dtype: np.dtype) -> Any:
    if ufunc.identity is not None:
        return np.asarray(ufunc.identity).astype(dtype)
    if ufunc in (np.fmax, np.fmin) and dtype.kind == "f":
        return np.nan
    ends = limits_of(dtype) if dtype.kind in "biu" else (-np.inf, np.inf)
    return ends[ufunc in (np.minimum, np.fmin)]


def count_along(a: Padded, axes: tuple[int, ...]) -> integers.Int:
    return integers.product(a.shape[axis] for axis in axes)


def _reduced(data: Raw, source: Padded, axes: tuple[int, ...], keepdims: bool) -> Padded:
    extents = [full(1) if k in axes else extent for k, extent in enumerate(source.extents) if keepdims or k not in axes]
    return Padded(raws.reshape(data, windows.bounds_of(extents)), tuple(extents))


def delivered(value: Any, out: Any) -> Any:
    if out is not None and out.ndim != value.ndim:
        raise ValueError("output parameter has the wrong number of dimensions")
    return ufuncs.store(np.add, value, out, casting="unsafe")


def reduce(
    ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None, keepdims: bool = False,
    initial: Any = None, where: Any = True,
) -> Any:  # fmt: skip
    array = operands.as_array(array)
    if ufunc not in _REDUCERS and ufunc not in _ASSOCIATIVE:
        if ufunc.identity is not None or initial is not None or where is not True or keepdims:
            lacking(f"numpy.{ufunc.__name__}.reduce", "with these arguments")
        array = xp.atleast_1d(array)
        axis, *others = axes_of(axis, array.ndim)
        if others:
            raise ValueError(f"reduction operation '{ufunc.__name__}' is not reorderable, so it takes at most one axis")
        raise_when(integers.equal(array.shape[axis], 0), ValueError, "zero-size array to reduction operation")
        return delivered(xp.moveaxis(accumulate(ufunc, array, axis, dtype), axis, 0)[-1].copy(), out)
    dtype = _result_dtype(ufunc, array, dtype, out)
    needs_items = ufunc.identity is None and initial is None
    if where is not True:
        if needs_items:
            raise ValueError(f"reduction operation '{ufunc.__name__}' has no identity, so `where` needs `initial`")
        array = xp.where(where, array.astype(dtype), dtype.type(neutral(ufunc, dtype)))
    contents = operands.load(array, dtype)
    axes = axes_of(axis if contents.extents else None, array.ndim)
    if needs_items:
        message = f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
        raise_when(integers.equal(count_along(contents, axes), 0), ValueError, message)
    if ufunc not in _REDUCERS:
        _require_padding(contents, axes, ufunc)
    data = _fold(ufunc, contents.filled(neutral(ufunc, dtype), axes), axes)
    value = result(_reduced(raws.cast(data, dtype), contents, axes, keepdims), Kind.NUMPY, array.origins, array.layout)
    return delivered(value if initial is None else ufuncs.apply(ufunc, (value, call(dtype.type, initial))), out)


def _require_padding(contents: Padded, axes: tuple[int, ...], ufunc: np.ufunc) -> None:
    if any(contents.extents[axis].is_cropped for axis in axes):
        crops.need_padding(contents.origins, f"`{ufunc.__name__}.reduce` needs a bound on the length.")


def _result_dtype(ufunc: np.ufunc, array: Array, dtype: Any, out: object) -> np.dtype:
    raws.canonical(array.dtype)
    if dtype is None and isinstance(out, Array) and ufunc in (np.add, np.multiply):
        dtype = np.promote_types(out.dtype, array.dtype)
    return raws.canonical(ufunc.reduce(np.ones(1, array.dtype), dtype=dtype).dtype)


def _fold(ufunc: np.ufunc, data: Raw, axes: tuple[int, ...]) -> Raw:
    start = np.asarray(neutral(ufunc, data.dtype), data.dtype)
    if not data.size:
        return lax.full([size for k, size in enumerate(data.shape) if k not in axes], start)
    if ufunc in (np.maximum, np.minimum) and data.dtype.kind == "c":
        return jnp.where(jnp.isnan(data).any(axes), np.nan, _REDUCERS[ufunc](data, axis=axes))
    if ufunc in _REDUCERS:
        return _REDUCERS[ufunc](data, axis=axes)
    for axis in sorted(axes, reverse=True):
        data = lax.index_in_dim(lax.associative_scan(KERNELS[ufunc], data, axis=axis), -1, axis, keepdims=False)
    return data


def accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    array = operands.as_array(array)
    dtype = _result_dtype(ufunc, array, dtype, out)
    if ufunc not in _REDUCERS and ufunc not in _ASSOCIATIVE:
        return delivered(_accumulate_in_turn(ufunc, array.astype(dtype), axis), out)
    contents = operands.load(array, dtype)
    contents = contents.flattened() if axis is None else contents
    axis = normalize_axis_index(axis or 0, len(contents.extents))
    data = contents.filled(neutral(ufunc, dtype), [axis])
    if ufunc in _RUNNING and dtype.kind != "b" and (dtype.kind != "c" or ufunc.identity is not None):
        data = _RUNNING[ufunc](data, axis)
    elif contents.extents[axis].is_cropped:
        return delivered(_accumulate_in_turn(ufunc, Array.of(contents, Kind.NUMPY, array.origins), axis), out)
    else:
        data = lax.associative_scan(KERNELS[ufunc], data, axis=axis)
    return delivered(result(contents._replace(data=data), Kind.NUMPY, array.origins, array.layout), out)


def _accumulate_in_turn(ufunc: np.ufunc, array: Array, axis: int) -> Array:
    rows = xp.moveaxis(array, axis, 0)

    def step(k: Any) -> None:
        rows[k] = ufuncs.apply(ufunc, (rows[k - 1], rows[k]))

    for_each(call(range, 1, rows.shape[0]), step)
    return array


def outer(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    a, b = operands.as_array(a), operands.as_array(b)
    return ufuncs.call(ufunc, subscripts.get(a, (..., *[None] * b.ndim)), b, **options)


def reduceat(ufunc: np.ufunc, array: Any, indices: Any, axis: int = 0, dtype: Any = None) -> Array:
    """Each segment is reduced over the whole axis, under a mask."""
    if ufunc not in _REDUCERS and ufunc not in _ASSOCIATIVE:
        lacking(f"numpy.{ufunc.__name__}.reduceat")
    rows, starts = xp.moveaxis(array, axis, -1), xp.asarray(indices, np.intp)
    length = rows.shape[-1]
    raise_if_any((starts < 0) | (starts >= length), IndexError, f"index out-of-bounds in {ufunc.__name__}.reduceat")
    stops, places = xp.maximum(xp.append(starts[1:], length), starts + 1), xp.arange(length)
    inside = (places >= starts[:, None]) & (places < stops[:, None])
    initial = neutral(ufunc, _result_dtype(ufunc, rows, dtype, None))
    return xp.moveaxis(reduce(ufunc, rows[..., None, :], -1, dtype, initial=initial, where=inside), -1, axis)


def at(ufunc: np.ufunc, array: Array, index: Any, value: Any = None) -> None:
    if not isinstance(array, Array):
        raise TypeError("first operand must be array")
    subscript = subscripts.parse(array, index)
    if not subscript.arrays:
        ufuncs.call(ufunc, subscript.part, *[value][: ufunc.nin - 1], out=subscript.part, casting="unsafe")
        return
    values = [operands.as_array(value)] if ufunc.nin == 2 else []
    combine = (_BOOL_SCATTERS if array.letter == "b" else _SCATTERS).get(ufunc)
    if combine and _may_cast_first(ufunc, values[0].dtype, array.dtype):
        subscripts.put(array, index, values[0].astype(array.dtype), combine)
    else:
        _at_in_turn(ufunc, array, index, values)


def _may_cast_first(ufunc: np.ufunc, given: np.dtype, target: np.dtype) -> bool:
    """NumPy computes in the wider type, and casts each result."""
    wraps_alike = ufunc not in (np.maximum, np.minimum) and given.kind in "iu" and target.kind in "iu"
    return bool(wraps_alike or np.can_cast(given, target, "same_kind" if target.kind in "fc" else "safe"))


def _at_in_turn(ufunc: np.ufunc, array: Array, index: Any, values: list[Array]) -> None:
    items = array.copy().reshape(-1)
    picked = Array.of(raws.iota(items.bounds[0]), Kind.NUMPY, NONE)[: items.size].reshape(array.shape)[index]
    places, columns = picked.flatten(), [xp.full_like(picked, value, value.dtype).flatten() for value in values]

    def step(k: Any) -> None:
        items[places[k]] = ufuncs.apply(ufunc, [items[places[k]], *(each[k] for each in columns)]).astype(array.dtype)

    for_each(call(range, places.size), step)
    array[...] = items.reshape(array.shape)


UFUNC_METHODS: dict[str, Callable[..., Any]] = {
    method.__name__: method for method in (reduce, accumulate, outer, reduceat, at)
}


def _total(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda a, axis=None, *args, **options: reduce(ufunc, a, axis, *args, **options)


def _extreme(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda a, axis=None, out=None, *args, **options: reduce(ufunc, a, axis, None, out, *args, **options)


def _running(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda a, axis=None, dtype=None, out=None: accumulate(ufunc, a, axis, dtype, out)


def _cumulative(ufunc: np.ufunc, x: Any, *, axis: Any = None, dtype: Any = None, include_initial: bool = False) -> Any:
    x = xp.atleast_1d(x)
    if axis is None and x.ndim > 1:
        raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
    axis = normalize_axis_index(axis or 0, x.ndim)
    widths = [(int(include_initial and k == axis), 0) for k in range(x.ndim)]
    return xp.pad(accumulate(ufunc, x, axis, dtype), widths, constant_values=ufunc.identity)


def _with_nan_as(value: int, function: Any) -> Callable[..., Any]:
    return lambda a, *args, **options: call(function, xp.where(xp.isnan(a), value, a), *args, **options)


enter(
    {
        np.sum: _total(np.add),
        np.prod: _total(np.multiply),
        np.max: _extreme(np.maximum),
        np.amax: _extreme(np.maximum),
        np.min: _extreme(np.minimum),
        np.amin: _extreme(np.minimum),
        np.nanmax: _extreme(np.fmax),
        np.nanmin: _extreme(np.fmin),
        np.any: _extreme(np.logical_or),
        np.all: _extreme(np.logical_and),
        np.cumsum: _running(np.add),
        np.cumprod: _running(np.multiply),
        np.cumulative_sum: functools.partial(_cumulative, np.add),
        np.cumulative_prod: functools.partial(_cumulative, np.multiply),
        np.nansum: _with_nan_as(0, np.sum),
        np.nanprod: _with_nan_as(1, np.prod),
        np.nancumsum: _with_nan_as(0, np.cumsum),
        np.nancumprod: _with_nan_as(1, np.cumprod),
    }
)


@implements(np.ptp)
def _ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(np.maximum, a, axis, keepdims=keepdims) - reduce(np.minimum, a, axis, keepdims=keepdims)


@implements(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(np.add, operands.as_array(a).astype(bool), axis, keepdims=keepdims)


def _position_of_extreme(ufunc: np.ufunc, a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    source = operands.load(a)
    contents = source.flattened() if axis is None else source
    along = normalize_axis_index(axis or 0, len(contents.extents))
    extent, name = contents.extents[along], "argmax" if ufunc is np.maximum else "argmin"
    raise_when(integers.equal(extent.length, 0), ValueError, f"attempt to get {name} of an empty sequence")
    data = contents.filled(neutral(ufunc, contents.data.dtype), [along])
    if raws.letter(data.dtype) == "c":
        # By the real part, then the imaginary one. A NaN in either wins.
        ties = data.real == _REDUCERS[ufunc](data.real, axis=along, keepdims=True)
        data = jnp.where(jnp.isnan(data), np.nan, jnp.where(ties, data.imag, neutral(ufunc, data.dtype)))
    place = getattr(jnp, name)(data, axis=along)
    if not (extent.is_full or (extent.is_cropped and isinstance(extent, Span))):
        # Padding that comes first wins a tie, and then all the real items tie as well.
        place = jnp.where(extent.valid()[place], extent.ranks()[place], 0)
    found = _reduced(place, source, axes_of(axis, len(source.extents)), keepdims)
    if found.extents:
        return delivered(result(found, Kind.NUMPY, origins_of(a)), out)
    return integers.bounded(found.data, 0, integers.upper(extent.reach) - 1, origins_of(a), Kind.NUMPY)


def _ignoring_nan(ufunc: np.ufunc, a: Any, axis: Any = None, **options: Any) -> Any:
    missing = xp.isnan(a)
    raise_if_any(xp.all(missing, axis), ValueError, "All-NaN slice encountered")
    return _position_of_extreme(
        ufunc, xp.where(missing, neutral(ufunc, operands.as_array(a).dtype), a), axis, **options
    )


implements(np.argmax)(functools.partial(_position_of_extreme, np.maximum))
implements(np.argmin)(functools.partial(_position_of_extreme, np.minimum))
implements(np.nanargmax)(functools.partial(_ignoring_nan, np.maximum))
implements(np.nanargmin)(functools.partial(_ignoring_nan, np.minimum))
