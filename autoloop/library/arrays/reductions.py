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
from autoloop.library.numbers.elementwise import kernel_of
from autoloop.library.table import call, implements
from autoloop.values import integers, operands, subscripts
from autoloop.values import raw as raws
from autoloop.values.array import Array, common_layout, result
from autoloop.values.checks import raise_when
from autoloop.values.raw import Raw
from autoloop.values.scalar import limits_of
from autoloop.values.traced import Kind, origins_of
from autoloop.values.windows import Padded, full

_REDUCERS: dict[np.ufunc, Callable[..., Raw]] = {
    np.add: functools.partial(jnp.sum, promote_integers=False),
    np.multiply: functools.partial(jnp.prod, promote_integers=False),
    np.maximum: jnp.max,
    np.minimum: jnp.min,
    np.fmax: jnp.nanmax,
    np.fmin: jnp.nanmin,
    np.logical_and: jnp.all,
    np.logical_or: jnp.any,
    np.logical_xor: jnp.logical_xor.reduce,
    np.bitwise_and: jnp.bitwise_and.reduce,
    np.bitwise_or: jnp.bitwise_or.reduce,
    np.bitwise_xor: jnp.bitwise_xor.reduce,
    np.logaddexp: jnp.logaddexp.reduce,
}
_RUNNING = {np.add: lax.cumsum, np.multiply: lax.cumprod, np.maximum: lax.cummax, np.minimum: lax.cummin}
_SCATTERS = {np.add: "add", np.subtract: "subtract", np.multiply: "multiply", np.maximum: "max", np.minimum: "min"}


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def neutral(ufunc: np.ufunc, dtype: np.dtype) -> Any:
    if ufunc.identity is not None:
        return np.asarray(ufunc.identity).astype(dtype)
    if ufunc in (np.fmax, np.fmin) and dtype.kind == "f":
        return np.nan
    ends = limits_of(dtype) if dtype.kind in "biu" else (-np.inf, np.inf)
    return ends[ufunc in (np.minimum, np.fmin)]


def _count(contents: Padded, axes: tuple[int, ...]) -> integers.Int:
    return functools.reduce(integers.mul, (contents.shape[axis] for axis in axes), 1)  # type: ignore[arg-type]


def _reduced(data: Raw, source: Padded, axes: tuple[int, ...], keepdims: bool) -> Padded:
    extents = [full(1) if k in axes else extent for k, extent in enumerate(source.extents) if keepdims or k not in axes]
    return Padded(raws.reshape(data, tuple(extent.bound for extent in extents)), tuple(extents))


def _delivered(value: Any, out: Any) -> Any:
    if out is None:
        return value
    subscripts.put(out, ..., call(np.asarray, value))
    return out


def reduce(
    ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None, keepdims: bool = False,
    initial: Any = None, where: Any = True,
) -> Any:  # fmt: skip
    reducer = _REDUCERS.get(ufunc) or ufuncs.lacking(ufunc, f"numpy.{ufunc.__name__}.reduce")
    contents = operands.load(array)
    dtype = raws.canonical(ufunc.reduce(np.ones(1, contents.data.dtype), dtype=dtype).dtype)
    if where is not True:
        if ufunc.identity is None and initial is None:
            raise ValueError(f"reduction operation '{ufunc.__name__}' has no identity, so `where` needs `initial`")
        contents = operands.load(
            call(np.where, where, Array.of(contents, Kind.NUMPY, origins_of(array)), dtype.type(neutral(ufunc, dtype)))
        )
    axes = axes_of(axis if contents.extents else None, len(contents.extents))
    if ufunc.identity is None and initial is None:
        message = f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
        raise_when(integers.equal(_count(contents, axes), 0), ValueError, message)
    data = contents._replace(data=raws.cast(contents.data, dtype)).filled(neutral(ufunc, dtype), axes)
    if not data.size:
        data = lax.full([size for k, size in enumerate(data.shape) if k not in axes], neutral(ufunc, dtype), dtype)
    elif isinstance(getattr(reducer, "__self__", None), jnp.ufunc):
        for each in sorted(axes, reverse=True):
            data = reducer(data, axis=each)
    else:
        data = reducer(data, axis=axes)
    value = result(
        _reduced(raws.cast(data, dtype), contents, axes, keepdims),
        Kind.NUMPY,
        origins_of(array, where),
        common_layout(array),
    )
    if initial is not None:
        value = ufuncs.apply(ufunc, (value, call(dtype.type, initial)))
    return _delivered(value, out)


def accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    contents = operands.load(array)
    contents = contents.flattened() if axis is None else contents
    axis = normalize_axis_index(axis or 0, len(contents.extents))
    dtype = raws.canonical(ufunc.accumulate(np.ones(1, contents.data.dtype), dtype=dtype).dtype)
    if ufunc not in _REDUCERS:
        ufuncs.lacking(ufunc, f"numpy.{ufunc.__name__}.accumulate")
    data = contents._replace(data=raws.cast(contents.data, dtype)).filled(neutral(ufunc, dtype), [axis])
    if ufunc in _RUNNING and dtype.kind != "b":
        data = _RUNNING[ufunc](data, axis)
    else:
        data = lax.associative_scan(kernel_of(ufunc), data, axis=axis)  # type: ignore[arg-type]
    return _delivered(result(contents._replace(data=data), Kind.NUMPY, origins_of(array), common_layout(array)), out)


def outer(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    a, b = operands.as_array(a), operands.as_array(b)
    return ufuncs.call(ufunc, subscripts.get(a, (..., *[None] * b.ndim)), b, **options)


def at(ufunc: np.ufunc, array: Array, index: Any, value: Any = None) -> None:
    if ufunc not in _SCATTERS or not isinstance(array, Array):
        ufuncs.lacking(ufunc, f"numpy.{ufunc.__name__}.at")
    subscript = subscripts.parse(array, index)
    if not subscript.arrays:
        ufuncs.call(ufunc, subscript.part, value, out=subscript.part, casting="unsafe")
    elif array.letter in "biu" and not np.can_cast(operands.load(value).data.dtype, np.int64, "same_kind"):
        ufuncs.lacking(ufunc, f"numpy.{ufunc.__name__}.at of floats into integers")
    else:
        subscripts.put(array, index, value, _SCATTERS[ufunc])


UFUNC_METHODS: dict[str, Callable[..., Any]] = {"reduce": reduce, "accumulate": accumulate, "outer": outer, "at": at}


def _register_reductions() -> None:
    def with_dtype(ufunc: np.ufunc) -> Callable[..., Any]:
        return lambda a, axis=None, *args, **options: reduce(ufunc, a, axis, *args, **options)

    def without_dtype(ufunc: np.ufunc) -> Callable[..., Any]:
        return lambda a, axis=None, out=None, *args, **options: reduce(ufunc, a, axis, None, out, *args, **options)

    def ignoring_nan(function: Any, padding: int) -> Callable[..., Any]:
        return lambda a, *args, **options: call(
            function, call(np.where, call(np.isnan, a), padding, a), *args, **options
        )

    for function, ufunc in ((np.sum, np.add), (np.prod, np.multiply)):
        implements(function)(with_dtype(ufunc))
    extremes = {np.max: np.maximum, np.amax: np.maximum, np.min: np.minimum, np.amin: np.minimum, np.nanmax: np.fmax}
    for function, ufunc in {**extremes, np.nanmin: np.fmin, np.any: np.logical_or, np.all: np.logical_and}.items():
        implements(function)(without_dtype(ufunc))
    for function, ufunc in ((np.cumsum, np.add), (np.cumprod, np.multiply)):
        implements(function)(
            lambda a, axis=None, dtype=None, out=None, ufunc=ufunc: accumulate(ufunc, a, axis, dtype, out)
        )
    for function, plain, padding in ((np.nansum, np.sum, 0), (np.nanprod, np.prod, 1), (np.nancumsum, np.cumsum, 0)):
        implements(function)(ignoring_nan(plain, padding))


_register_reductions()


def _float_dtype(a: Array, dtype: Any) -> np.dtype:
    return np.dtype(dtype if dtype is not None else float if a.letter in "biu" else a.dtype)


def _items(a: Array, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is True:
        return _count(a.load(), axes_of(axis, a.ndim))
    return reduce(np.add, call(np.logical_and, where, call(np.ones_like, a, bool)), axis, keepdims=keepdims)


def _ratio(total: Any, count: Any) -> Any:
    return ufuncs.apply(np.divide, (total, count), total.dtype, "unsafe")


@implements(np.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    a = operands.as_array(a)
    dtype = _float_dtype(a, dtype)
    total = reduce(np.add, a, axis, np.promote_types(dtype, np.float32), keepdims=keepdims, where=where)
    return _delivered(_ratio(total, _items(a, axis, keepdims, where)).astype(dtype), out)


@implements(np.var)
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    a = operands.as_array(a)
    deviation = ufuncs.apply(np.subtract, (a, mean(a, axis, dtype, keepdims=True, where=where)))
    deviation = abs(deviation) if a.letter == "c" else deviation
    total = reduce(np.add, deviation * deviation, axis, keepdims=keepdims, where=where)
    return _delivered(_ratio(total, call(np.maximum, _items(a, axis, keepdims, where) - ddof, 0)), out)


@implements(np.std)
def std(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, *args: Any, **options: Any) -> Any:
    return _delivered(ufuncs.apply(np.sqrt, (var(a, axis, dtype, None, *args, **options),)), out)


for _function, _plain in ((np.nanmean, mean), (np.nanvar, var), (np.nanstd, std)):
    implements(_function)(
        lambda a, *args, plain=_plain, **options: plain(a, *args, where=~call(np.isnan, a), **options)
    )


@implements(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    a, weights = operands.as_array(a), operands.as_array(weights)
    if weights.ndim != a.ndim:
        if axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        weights = weights[(slice(None), *[None] * (a.ndim - 1 - normalize_axis_index(axis, a.ndim)))]
    dtype = np.result_type(_float_dtype(a, None), weights.dtype)
    scale = reduce(np.add, call(np.ones_like, a, dtype) * weights, axis, keepdims=keepdims)
    raise_when(call(bool, call(np.any, scale == 0)), ZeroDivisionError, "Weights sum to zero, can't be normalized")
    return reduce(np.add, a.astype(dtype) * weights, axis, keepdims=keepdims) / scale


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
    if raws.letter(contents.data.dtype) == "c":
        ufuncs.lacking(None, f"numpy.{name} of complex numbers")
    data = contents.filled(neutral(ufunc, contents.data.dtype), [along])
    place = getattr(jnp, name)(data, axis=along)
    if not extent.is_full:
        # Padding that comes first wins a tie, and then all the real items tie as well.
        place = jnp.where(extent.valid()[place], extent.ranks()[place], 0)
    found = _reduced(place, source, axes_of(axis, len(source.extents)), keepdims)
    if found.extents:
        return _delivered(result(found, Kind.NUMPY, origins_of(a)), out)
    return integers.bounded(found.data, 0, extent.bound - 1, origins_of(a), Kind.NUMPY)


def _ignoring_nan(ufunc: np.ufunc, a: Any, axis: Any = None, **options: Any) -> Any:
    missing = call(np.isnan, a)
    raise_when(call(bool, call(np.any, call(np.all, missing, axis))), ValueError, "All-NaN slice encountered")
    return _position_of_extreme(
        ufunc, call(np.where, missing, neutral(ufunc, operands.as_array(a).dtype), a), axis, **options
    )


implements(np.argmax)(functools.partial(_position_of_extreme, np.maximum))
implements(np.argmin)(functools.partial(_position_of_extreme, np.minimum))
implements(np.nanargmax)(functools.partial(_ignoring_nan, np.maximum))
implements(np.nanargmin)(functools.partial(_ignoring_nan, np.minimum))


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = operands.as_array(x)
    x = x.astype(_float_dtype(x, None), copy=False)
    is_vector = len(axes_of(axis, x.ndim)) == 1
    if ord is None or ord == (2 if is_vector else "fro"):
        size = abs(x) if x.letter == "c" else x
        return call(np.sqrt, reduce(np.add, size * size, axis, keepdims=keepdims))
    if not is_vector:
        return result(jnp.linalg.norm(x.data(), ord, axis, keepdims), Kind.NUMPY, x.origins)
    if ord in (np.inf, -np.inf):
        return reduce(
            np.maximum if ord > 0 else np.minimum, abs(x), axis, keepdims=keepdims, initial=0 if ord > 0 else None
        )
    if ord == 0:
        return reduce(np.add, x != 0, axis, abs(x).dtype, keepdims=keepdims)
    return reduce(np.add, abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)
