"""Means, spreads, quantiles and norms."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from autoloop.library.arrays.creation import example
from autoloop.library.arrays.reductions import axes_of, count_along, delivered
from autoloop.library.table import enter, implements, lacking, xp
from autoloop.values import integers
from autoloop.values import raw as raws
from autoloop.values.array import Array, result
from autoloop.values.checks import raise_if_any, raise_when
from autoloop.values.operands import as_array, as_operand
from autoloop.values.traced import Kind


def _float_dtype(a: Array, dtype: Any = None) -> np.dtype:
    return np.dtype(dtype if dtype is not None else float if a.letter in "biu" else a.dtype)


def _count(a: Array, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is True:
        return count_along(a.load(), axes_of(axis, a.ndim))
    return xp.sum(xp.logical_and(where, xp.ones_like(a, bool)), axis, keepdims=keepdims)


def _ratio(total: Any, count: Any) -> Any:
    return xp.divide(total, count, dtype=_float_dtype(as_array(total)), casting="unsafe")


@implements(np.mean)
def _mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    a = as_array(a)
    dtype = _float_dtype(a, dtype)
    total = xp.sum(a, axis, np.float32 if dtype == np.float16 else dtype, keepdims=keepdims, where=where)
    return delivered(_ratio(total, _count(a, axis, keepdims, where)).astype(dtype), out)


@implements(np.var)
def _var(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: Any = 0, keepdims: bool = False, *,
    where: Any = True, correction: Any = None,
) -> Any:  # fmt: skip
    a, ddof = as_array(a), ddof if correction is None else correction
    deviation = a - _mean(a, axis, dtype, keepdims=True, where=where)
    deviation = abs(deviation) if a.letter == "c" else deviation
    total = xp.sum(deviation * deviation, axis, dtype, keepdims=keepdims, where=where)
    variance = _ratio(total, xp.maximum(_count(a, axis, keepdims, where) - ddof, 0))
    return delivered(variance if dtype is None else variance.astype(dtype), out)


@implements(np.std)
def _std(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, *args: Any, **options: Any) -> Any:
    deviation = xp.sqrt(_var(a, axis, dtype, None, *args, **options))
    return delivered(deviation if dtype is None else deviation.astype(dtype), out)


def _without_nan(statistic: Callable[..., Any], a: Any, *args: Any, where: Any = True, **options: Any) -> Any:
    return statistic(a, *args, where=~xp.isnan(a) & where, **options)


enter(
    {
        np.nanmean: functools.partial(_without_nan, _mean),
        np.nanvar: functools.partial(_without_nan, _var),
        np.nanstd: functools.partial(_without_nan, _std),
    }
)


@implements(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    a = as_array(a)
    if weights is None and not returned:
        return _mean(a, axis, keepdims=keepdims)
    weights = xp.ones_like(a) if weights is None else _lined_up(as_array(weights), a, axis)
    dtype = np.result_type(_float_dtype(a), weights.dtype)
    scale = xp.sum(xp.ones_like(a, dtype) * weights, axis, keepdims=keepdims)
    raise_if_any(scale == 0, ZeroDivisionError, "Weights sum to zero, can't be normalized")
    average = xp.sum(a.astype(dtype) * weights, axis, keepdims=keepdims) / scale
    return (average, scale) if returned else average


def _lined_up(weights: Array, a: Array, axis: Any) -> Array:
    if weights.ndim == a.ndim or axis is None:
        alike = weights.ndim == a.ndim and integers.every(map(integers.equal, weights.shape, a.shape))
        raise_when(integers.negate(alike), TypeError, "Axis must be specified when shapes of a and weights differ.")
        return weights
    if weights.ndim != 1:
        lacking(np.average, "with weights along several axes")
    (axis,) = axes_of(axis, a.ndim)
    raise_when(integers.differ(weights.size, a.shape[axis]), ValueError, "Length of weights not compatible with axis.")
    return weights[(slice(None), *[None] * (a.ndim - 1 - axis))]


@implements(np.cov)
def _cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Array:
    def variables(a: Array) -> Array:
        return xp.atleast_2d(a if rowvar else a.T)

    given = [as_array(each) for each in (m, y) if each is not None]
    if any(each.ndim > 2 for each in given):
        raise ValueError("m has more than 2 dimensions")
    rows = xp.concatenate(list(map(variables, given)))
    rows = rows.astype(np.result_type(rows.dtype, float))
    rows = rows - rows.mean(1, keepdims=True)
    freedom = rows.shape[1] - (int(not bias) if ddof is None else ddof)
    return xp.squeeze(rows @ rows.T.conj() / xp.maximum(freedom, 0))


@implements(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = _cov(x, y, rowvar)
    if not covariance.ndim:
        return covariance / covariance
    spread = xp.sqrt(xp.diag(covariance).real)
    correlation = covariance / spread[:, None] / spread
    return correlation if correlation.letter == "c" else xp.clip(correlation, -1, 1)


class _Ordered:
    """The items along some axes, sorted along the first axis of `values`, and how many of them count."""

    def __init__(self, a: Any, axis: Any, skips_nan: bool) -> None:
        a = as_array(a)
        self.axes = axes_of(axis, a.ndim)
        gathered = xp.moveaxis(a, self.axes, range(len(self.axes))).load().flattened(0, len(self.axes))
        ordered = xp.sort(Array.of(gathered, Kind.NUMPY, a.origins), 0)
        # One more row keeps every read in range when there are no items.
        self.values = xp.concatenate([ordered, xp.zeros((1, *ordered.shape[1:]), ordered.dtype)])
        present = xp.sum(~xp.isnan(ordered), 0)
        self.count = present if skips_nan else ordered.shape[0]
        self.gives_nan = (present == 0) | (present != self.count)

    def at(self, rank: Any) -> Any:
        """`rank` has the axes of the quantiles, then broadcasts against the axes that remain."""
        remaining = xp.ix_(*map(xp.arange, self.values.shape[1:]))
        return self.values[(xp.maximum(rank, 0), *remaining)]

    def finished(self, value: Any, keepdims: bool) -> Any:
        if value.dtype.kind in "fc":
            value = xp.where(self.gives_nan, np.nan, value)[()]
        quantile_axes = value.ndim - self.values.ndim + 1
        return xp.expand_dims(value, [quantile_axes + axis for axis in self.axes]) if keepdims else value


def _median(skips_nan: bool, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    ordered = _Ordered(a, axis, skips_nan)
    low, high = (
        ordered.at(rank).astype(_float_dtype(ordered.values)) for rank in ((ordered.count - 1) // 2, ordered.count // 2)
    )
    return ordered.finished(xp.where(ordered.count % 2, low, (low + high) / 2), keepdims)


def _quantile(
    skips_nan: bool, whole: int, a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Any:
    """`q` is a part of `whole`."""
    if method not in ("linear", "midpoint", *_ROUNDINGS):
        lacking(np.quantile, f"with the method {method!r}")
    if whole == 1 and method == "linear" and as_array(q).letter in "biu":
        method = "lower"  # NumPy takes items as they are at whole ranks, so they keep their type.
    ordered, q = _Ordered(a, axis, skips_nan), as_operand(q) / whole
    raise_if_any(~xp.logical_and(q >= 0, q <= 1), ValueError, f"Quantiles must be in the range [0, {whole}]")
    if not skips_nan:
        raise_when(integers.equal(ordered.count, 0), IndexError, "index -1 is out of bounds for axis 0 with size 0")
    dtype = np.result_type(_float_dtype(ordered.values), example(q))
    place = as_array(q)[(..., *[None] * (ordered.values.ndim - 1))] * (ordered.count - 1)
    if method in _ROUNDINGS:
        return ordered.finished(ordered.at(_ROUNDINGS[method](place).astype(np.intp)), keepdims)
    below, above = xp.floor(place), xp.ceil(place)
    weight = (place - below if method == "linear" else (above - below) / 2).astype(dtype)
    low, high = (ordered.at(rank.astype(np.intp)).astype(dtype) for rank in (below, above))
    between = xp.where(weight >= 0.5, high - (high - low) * (1 - weight), low + (high - low) * weight)
    return ordered.finished(between, keepdims)


_ROUNDINGS = {"lower": xp.floor, "higher": xp.ceil, "nearest": xp.rint}
enter(
    {
        np.median: functools.partial(_median, False),
        np.nanmedian: functools.partial(_median, True),
        np.quantile: functools.partial(_quantile, False, 1),
        np.nanquantile: functools.partial(_quantile, True, 1),
        np.percentile: functools.partial(_quantile, False, 100),
        np.nanpercentile: functools.partial(_quantile, True, 100),
    }
)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_array(x)
    x, axes = x.astype(_float_dtype(x), copy=False), axes_of(axis, x.ndim)
    if len(axes) not in (1, 2) and not (ord is None and axis is None):
        raise ValueError("Improper number of dimensions to norm.")
    if ord is None or ord == (2 if len(axes) == 1 else "fro"):
        size = abs(x) if x.letter == "c" else x
        return xp.sqrt(xp.sum(size * size, axis, keepdims=keepdims))
    if len(axes) == 1:
        return _vector_norm(abs(x), ord, axis, keepdims)
    if ord in (1, -1, np.inf, -np.inf):
        sums = xp.sum(abs(x), axes[abs(ord) != 1], keepdims=True)
        return _vector_norm(sums, ord * np.inf, axes, keepdims)
    return result(jnp.linalg.norm(raws.lift(x.data()), ord, axis, keepdims), Kind.NUMPY, x.origins)


def _vector_norm(size: Array, ord: Any, axis: Any, keepdims: bool) -> Any:
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord in (np.inf, -np.inf):
        return xp.max(size, axis, keepdims=keepdims, initial=0) if ord > 0 else xp.min(size, axis, keepdims=keepdims)
    if ord == 0:
        return xp.sum(size != 0, axis, size.dtype, keepdims=keepdims)
    return xp.sum(size**ord, axis, keepdims=keepdims) ** (1 / ord)


@implements(np.linalg.vector_norm)
def _norm_of_all(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = as_array(x)
    return _vector_norm(abs(x.astype(_float_dtype(x))), ord, axis, keepdims)


implements(np.linalg.matrix_norm)(lambda x, *, keepdims=False, ord="fro": norm(x, ord, (-2, -1), keepdims))
