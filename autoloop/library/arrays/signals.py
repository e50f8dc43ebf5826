"""Functions of samples along an axis: differences, integrals, convolution and interpolation."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.array_utils import normalize_axis_index

from autoloop.ir.cropping import OPEN
from autoloop.library import real_calls
from autoloop.library.arrays.reductions import axes_of
from autoloop.library.arrays.reshaping import flatten
from autoloop.library.arrays.shaping import on_axis
from autoloop.library.arrays.sorting import lookup
from autoloop.library.table import implements, xp
from autoloop.values import integers, operands
from autoloop.values import raw as raws
from autoloop.values.array import Array
from autoloop.values.checks import raise_if_any, raise_when
from autoloop.values.operands import as_array
from autoloop.values.raw import Raw
from autoloop.values.traced import Kind, origins_of
from autoloop.values.windows import Padded

_MOST_FUSED_TAPS = 16


def _part(a: Array, axis: int, start: Any, stop: Any) -> Array:
    return a[on_axis(axis, slice(start, stop))]


@implements(np.diff)
def _diff(a: Any, n: Any = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if (n := n.__index__()) < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if not n:
        return a
    a = as_array(a)
    if not a.ndim:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = normalize_axis_index(axis, a.ndim)
    if prepend is not None or append is not None:
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [as_array(part) for part in (prepend, a, append) if part is not None]
        a = xp.concatenate([part if part.ndim else xp.full(edge, part) for part in parts], axis)
    for _ in range(n):
        a = (xp.not_equal if a.letter == "b" else xp.subtract)(_part(a, axis, 1, None), _part(a, axis, None, -1))
    return a


@implements(np.ediff1d)
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Array:
    ary = flatten(ary)
    parts = [part for part in (to_begin, ary[1:] - ary[:-1], to_end) if part is not None]
    return xp.concatenate(parts, None, dtype=ary.dtype)


@implements(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = xp.moveaxis(as_array(y), axis, -1)
    if x is not None:
        x = as_array(x)
        dx = _diff(xp.moveaxis(x, axis, -1) if x.ndim > 1 else x)
    return xp.sum(dx * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


@implements(np.gradient)
def _gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = as_array(f)
    f, axes = f.astype(float) if f.letter in "iu" else f, axes_of(axis, f.ndim)
    if not spacings or (len(spacings) == 1 and not as_array(spacings[0]).ndim):
        spacings = (spacings or (1.0,)) * len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    slopes = [xp.moveaxis(_slope(xp.moveaxis(f, k, -1), step, edge_order), -1, k) for k, step in zip(axes, spacings)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slope(f: Array, spacing: Any, edge_order: int) -> Array:
    """Along the last axis, from the parabola through each point and its neighbours."""
    message = "Shape of array too small to calculate a numerical gradient"
    raise_when(integers.less(f.shape[-1], edge_order + 1), ValueError, message)
    slope = xp.zeros_like(f)
    if as_array(spacing).ndim:
        raise_when(integers.differ(as_array(spacing).size, f.shape[-1]), ValueError, "distances must match the axis")
        steps = _diff(xp.asarray(spacing) * 1.0)
        chords = _diff(f) / steps
        before, after = steps[:-1], steps[1:]
        uneven = (after * chords[..., :-1] + before * chords[..., 1:]) / (before + after)
        # With equal steps NumPy does not read the middle point, which may be NaN.
        slope[..., 1:-1] = xp.where(xp.all(steps == steps[0]), (f[..., 2:] - f[..., :-2]) / (before + after), uneven)
    else:
        chords = _diff(f) / spacing
        slope[..., 1:-1] = (f[..., 2:] - f[..., :-2]) / (2.0 * spacing)
    for end, inner in ((0, 1), (-1, -2)):
        # A parabola's chord has the mean of the slopes at its ends.
        slope[..., end] = chords[..., end] if edge_order == 1 else 2 * chords[..., end] - slope[..., inner]
    return slope


def _convolved(a: Array, v: Array, mode: str, leans_right: Any = False) -> Array:
    """When "same" cannot cut both ends alike, it cuts more from the end, or from the start if it `leans_right`."""
    if mode not in ("full", "same", "valid") or max(a.ndim, v.ndim) > 1:
        raise ValueError("a convolution takes two vectors, and a mode that is 'full', 'same' or 'valid'")
    shorter, longer = integers.minimum(a.size, v.size), integers.maximum(a.size, v.size)
    raise_when(integers.equal(shorter, 0), ValueError, "the arrays to convolve cannot be empty")
    dtype, origins = np.result_type(a.dtype, v.dtype), origins_of(a, v)
    x, y = sorted((operands.load(each, dtype).leading() for each in (a, v)), key=lambda each: -each.data.size)
    if any(each.extents[0].is_cropped for each in (x, y)):
        [sums] = real_calls.on_windows(
            lambda *pair: [np.convolve(*pair)], [x.data, y.data], [((OPEN,), dtype)], origins
        )
        whole = Array.of(sums, Kind.NUMPY, origins)
    else:
        whole = Array.of(_sliding_sums(x, y), Kind.NUMPY, origins)
    if mode == "full":
        return whole[: integers.sub(integers.add(shorter, longer), 1)]
    if mode == "valid":
        return whole[integers.sub(shorter, 1) : longer]
    start = integers.quotient(integers.select(leans_right, shorter, integers.sub(shorter, 1)), 2)
    return whole[start : integers.add(start, longer)]


def _sliding_sums(x: Padded, y: Padded) -> Raw:
    """The full convolution. Only real items are multiplied, since zero times infinity is NaN."""
    signal, taps = jnp.asarray(x.filled(0)), jnp.asarray(y.filled(0))
    size, real = len(signal) + len(taps) - 1, x.extents[0].valid()

    def add_tap(total: Raw, tap: tuple[Raw, Raw, Raw]) -> tuple[Raw, None]:
        shift, weight, counts = tap
        terms = jnp.where(real & counts, signal * weight, signal.dtype.type(0))
        if isinstance(shift, int):
            return total + raws.pad(terms, 0, shift, len(taps) - 1 - shift), None
        part = lax.dynamic_slice_in_dim(total, shift, len(terms), allow_negative_indices=False)
        return lax.dynamic_update_slice_in_dim(total, part + terms, shift, 0, allow_negative_indices=False), None

    total, counted = jnp.zeros(size, signal.dtype), y.extents[0].valid()
    if len(taps) > _MOST_FUSED_TAPS:
        return lax.scan(add_tap, total, (raws.iota(len(taps)), taps, counted))[0]
    for shift in range(len(taps)):
        total, _ = add_tap(total, (shift, taps[shift], counted[shift]))
    return total


@implements(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> Array:
    return _convolved(xp.atleast_1d(a), xp.atleast_1d(v), mode)


@implements(np.correlate)
def _correlate(a: Any, v: Any, mode: str = "valid") -> Array:
    a, v = as_array(a), as_array(v)
    return _convolved(a, v[::-1].conj(), mode, integers.less(a.size, v.size))


@implements(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    return _interpolated(x, xp, fp, left, right) if period is None else _interpolated(*_periodic(x, xp, fp, period))


def _periodic(x: Any, points: Any, values: Any, period: Any) -> tuple[Any, ...]:
    raise_if_any(period == 0, ValueError, "period must be a non-zero value")
    period = abs(period)
    points = xp.asarray(points, float) % period
    order = xp.argsort(points)
    points, values = points[order], as_array(values)[order]
    points = xp.concatenate((points[-1:] - period, points, points[:1] + period))
    return xp.asarray(x, float) % period, points, xp.concatenate((values[-1:], values, values[:1])), None, None


def _interpolated(x: Any, points: Any, values: Any, left: Any, right: Any) -> Any:
    x, points, values = xp.asarray(x, float), xp.asarray(points, float), as_array(values)
    values = values.astype(complex if values.letter == "c" else float)
    if (points.ndim, values.ndim) != (1, 1):
        raise ValueError("the sample points and their values must be vectors")
    raise_when(integers.differ(points.size, values.size), ValueError, "fp and xp are not of the same length.")
    raise_when(integers.equal(points.size, 0), ValueError, "array of sample points is empty")
    before = xp.maximum(xp.searchsorted(points, x, "right") - 1, 0)
    after = xp.minimum(before + 1, points.size - 1)
    x0, x1, y0, y1 = (lookup(table, index) for table in (points, values) for index in (before, after))
    slope = (y1 - y0) / xp.where(before == after, 1, x1 - x0)
    # With an infinite value at one end, the line from the other may still give a number.
    value = slope * (x - x0) + y0
    value = xp.where(value == value, value, xp.where(y0 == y1, y0, slope * (x - x1) + y1))
    ends = [values[0] if left is None else left, values[-1] if right is None else right]
    return xp.select([x != x, x < points[0], x > points[-1], x == x0], [x, *ends, y0], value)[()]
