"""Functions that make or copy an array, and those that ask about one."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autoloop.ir.cropping import OPEN
from autoloop.library import known
from autoloop.library.arrays import ufuncs
from autoloop.library.arrays.reshaping import is_contiguous
from autoloop.library.arrays.shaping import with_ndim
from autoloop.library.table import call, enter, implements, lacking, xp
from autoloop.staging.containers import lists
from autoloop.staging.control.steps import Range
from autoloop.tracing.origins import NONE
from autoloop.tracing.signals import need_constant
from autoloop.values import crops, integers, operands, windows
from autoloop.values import raw as raws
from autoloop.values.array import Array, common_layout, result
from autoloop.values.checks import raise_if_any, raise_when
from autoloop.values.operands import as_array, as_operand
from autoloop.values.scalar import PYTHON_TYPES, Scalar, dtype_of, is_number, kind_of
from autoloop.values.traced import Kind, origins_of
from autoloop.values.windows import Extent, Padded, Span, full


def _layout(order: Any, like: Any) -> str | None:
    return order if order in ("C", "F") else common_layout(like)


@implements(np.array, always=True)
def array(object: object, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0) -> Any:
    if not isinstance(object, Array) and known.is_known(object):
        return known.run(np.array, (object, dtype), {"copy": copy, "order": order, "ndmin": ndmin})
    if isinstance(object, Range):
        return with_ndim(ndmin, _arange(object.start, object.stop, object.step, dtype))
    if not copy and _serves_as_is(object, dtype, order):
        return with_ndim(ndmin, object)
    if copy is False and kind_of(object) is not Kind.JAX:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    contents = operands.load(object, None if dtype is None else np.dtype(dtype))
    return with_ndim(ndmin, Array.of(contents, Kind.NUMPY, origins_of(object), _layout(order, object)))


def _serves_as_is(a: object, dtype: Any, order: Any) -> bool:
    if type(a) is not Array or a.kind is Kind.JAX:
        return False
    if dtype is not None and np.dtype(dtype) != a.dtype and raws.canonical(np.dtype(dtype)) != raws.canonical(a.dtype):
        return False
    return order not in ("C", "F") or is_contiguous(a, order)


@implements(np.asarray, np.asanyarray, always=True)
def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return array(a, dtype, copy=copy, order=order)


implements(np.ascontiguousarray, always=True)(lambda a, dtype=None: array(a, dtype, copy=None, order="C", ndmin=1))
implements(np.asfortranarray, always=True)(lambda a, dtype=None: array(a, dtype, copy=None, order="F", ndmin=1))
implements(np.copy, always=True)(lambda a, order="K": array(a, order=order))


@implements(np.astype, always=True)
def astype(x: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", *, copy: bool = True) -> Any:
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {x.dtype!r} to {np.dtype(dtype)!r} according to the rule '{casting}'"
        )
    if not known.is_known(x):
        raws.canonical(np.dtype(dtype))
    return array(x, dtype, copy=copy or None, order=order) if isinstance(x, Array) else call(np.dtype(dtype).type, x)


def _extent(size: object) -> Extent:
    """A size known only at run time makes a window."""
    size = integers.as_index(size)
    if isinstance(size, Scalar):
        crops.prefer_constant(size.origins)
        if integers.upper(size) > crops.LARGEST_BOUND and not crops.are_possible():
            need_constant(size.origins, "as the size of an array", crops.BOUND_IT)
    raise_when(integers.less(size, 0), ValueError, "negative dimensions are not allowed")
    raise_when(integers.less(OPEN - 1, size), MemoryError, "Unable to allocate an array of {} items", size)
    most = crops.bound_for(size)
    return Span(0, integers.within(size, 0, most), most) if isinstance(size, Scalar) and most else full(most)


def _extents(shape: Any) -> tuple[Extent, ...]:
    sizes = [shape] if is_number(shape) else lists.items(list(shape))
    extents = tuple(map(_extent, sizes))
    is_large = math.prod(extent.bound for extent in extents) > crops.LARGEST_BOUND
    if is_large and any(isinstance(size, Scalar) for size in sizes) and not crops.are_possible():
        need_constant(origins_of(sizes), "as the size of an array")
    return extents


def _filled(extents: tuple[Extent, ...], value: Any, dtype: Any, layout: str | None) -> Array:
    fill = operands.load(value)
    dtype = fill.data.dtype if dtype is None else np.dtype(dtype)
    raws.canonical(dtype)
    bounds = windows.bounds_of(extents)
    if raws.is_known(fill.data) and not fill.extents:
        data = np.full((), value if is_number(value) else fill.data, dtype)
        data = raws.broadcast(data, bounds) if any(e.is_cropped for e in extents) else np.broadcast_to(data, bounds)
        return Array.of(Padded(data, extents), Kind.NUMPY, NONE, layout)
    made = _filled(extents, 0, dtype, layout)
    made.store(operands.load(value, dtype), origins_of(value))
    return made


@implements(np.full, always=True)
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Array:
    return _filled(_extents(shape), fill_value, dtype, order)


@implements(np.full_like, always=True)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Array:
    contents = operands.load(a)
    extents = contents.extents if shape is None else _extents(shape)
    return _filled(extents, fill_value, contents.data.dtype if dtype is None else dtype, _layout(order, a))


def _constant(value: int) -> Callable[..., Array]:
    return lambda shape, dtype=float, order="C": _full(shape, value, np.dtype(dtype), order)


def _constant_like(value: int) -> Callable[..., Array]:
    return lambda a, dtype=None, order="K", *, shape=None: _full_like(a, value, dtype, order, shape=shape)


implements(np.zeros, np.empty, np.ndarray, always=True)(_constant(0))
implements(np.ones, always=True)(_constant(1))
implements(np.zeros_like, np.empty_like, always=True)(_constant_like(0))
implements(np.ones_like, always=True)(_constant_like(1))


@implements(np.fromiter, always=True)
def _fromiter(iter: Any, dtype: Any, count: Any = -1) -> Array:
    if (count := count.__index__()) < 0:
        return array(call(list, iter), dtype)
    made = array(call(list, call(itertools.islice, iter, count)), dtype)
    raise_when(integers.less(made.shape[0], count), ValueError, "iterator too short")
    return made


@implements(np.arange)
def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Array:
    start, stop = (0, start) if stop is None else (start, stop)
    origins = origins_of(start, stop, step)
    if not all(is_number(n) and dtype_of(n).kind in "iu" for n in (start, stop, step)):
        return _arange_of_floats(start, stop, step, dtype)
    extent = _extent(call(len, call(range, start, stop, step)))
    data = integers.raw(integers.as_index(start)) + integers.raw(integers.as_index(step)) * raws.iota(extent.bound)
    return Array.of(Padded(raws.cast(data, np.dtype(dtype or int)), (extent,)), Kind.NUMPY, origins)


def _arange_of_floats(start: Any, stop: Any, step: Any, dtype: Any) -> Array:
    ends, origins = (start, stop, step), origins_of(start, stop, step)
    is_double = all(is_number(n) and (dtype_of(n).kind in "iu" or dtype_of(n) == np.float64) for n in ends)
    if not (is_double and crops.are_possible() and np.dtype(dtype) == np.float64):
        need_constant(origins, "to decide the length of `np.arange`", "Use `start + step * np.arange(n)`.")
    crops.prefer_constant(origins)
    span = stop - start
    steps = span / step
    raise_if_any(~xp.isfinite(steps), ValueError, "arange: cannot compute length")
    # NumPy counts one item if the quotient underflows, and steps by the difference of the first two.
    count = xp.where((steps == 0) & (span != 0) & ~xp.signbit(steps), 1, xp.clip(xp.ceil(steps), 0, 2.0**62))
    first, second, ranks = call(float, start), call(float, start + step), xp.arange(call(int, count))
    return xp.where(ranks == 0, first, xp.where(ranks == 1, second, first + ranks * (second - first)))


@implements(np.linspace)
def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None
) -> Any:
    num = _extent(num).length
    start, stop = (each if dtype_of(each).kind == "c" else each * 1.0 for each in map(as_operand, (start, stop)))
    delta = xp.subtract(stop, start)
    counts = xp.arange(num)[(..., *[None] * delta.ndim)]
    parts = integers.sub(num, int(bool(endpoint)))
    step = delta / integers.maximum(parts, 1)
    points = counts.astype(delta.dtype) * step + start
    if endpoint:
        points = xp.where((counts == parts) & (counts > 0), stop, points)
    if dtype is not None:
        points = astype(xp.floor(points) if np.dtype(dtype).kind in "iu" else points, dtype)
    return (points, step if parts > 0 else np.nan) if retstep else points


@implements(np.logspace)
def _logspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    return xp.power(base, xp.linspace(start, stop, num, endpoint))


@implements(np.geomspace)
def _geomspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True) -> Any:
    start, stop = (xp.multiply(end, np.float64(1)) for end in (start, stop))
    raise_if_any((start == 0) | (stop == 0), ValueError, "Geometric sequence cannot include zero")
    sign = xp.sign(start)
    points = sign * _logspace(xp.log10(start / sign), xp.log10(stop / sign), num, endpoint)
    if endpoint:
        points[-1:] = stop
    points[:1] = start
    return points


@implements(np.eye)
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Array:
    return xp.equal(_positions(N)[:, None] + k, _positions(N if M is None else M)).astype(dtype)


def _positions(size: Any) -> Array:
    return xp.arange(_extent(size).length)


implements(np.identity)(lambda n, dtype=None: _eye(n, dtype=dtype))


@implements(np.tri, np.indices, np.triu_indices, np.tril_indices, np.diag_indices)
@implements(np.hanning, np.hamming, np.blackman, np.bartlett)
def _of_sizes(*args: Any, **kwargs: Any) -> None:
    need_constant(origins_of(args, kwargs), "as the size of an array")


@implements(np.triu_indices_from)
def _triu_indices_from(arr: Array, k: Any = 0) -> Any:
    return xp.triu_indices(arr.shape[-2], k, arr.shape[-1])


@implements(np.tril_indices_from)
def _tril_indices_from(arr: Array, k: Any = 0) -> Any:
    return xp.tril_indices(arr.shape[-2], k, arr.shape[-1])


implements(np.diag_indices_from)(lambda arr: (xp.arange(arr.shape[0]),) * arr.ndim)


@implements(np.fft.fftfreq)
def _fftfreq(n: Any, d: Any = 1.0) -> Array:
    return ((_positions(n) + n // 2) % n - n // 2) * (1.0 / (n * d))


@implements(np.fft.rfftfreq)
def _rfftfreq(n: Any, d: Any = 1.0) -> Array:
    return _positions(n // 2 + 1) * (1.0 / (n * d))


@implements(np.copyto, always=True)
def _copyto(dst: Array, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    is_weak = is_number(src) and kind_of(src) is Kind.PYTHON
    source = xp.asarray(src, np.result_type(dst.dtype, example(src)) if is_weak else None)
    ufuncs.store(np.copyto, source, dst, where, casting)


def scalar_constructor(cls: type, value: object) -> Any:
    """`np.float32(value)` and the like."""
    if isinstance(value, Scalar):
        return ufuncs.cast_scalar(value, np.dtype(cls))
    return result(operands.load(value, np.dtype(cls)), Kind.NUMPY, origins_of(value))


def example(value: object) -> Any:
    """A known value of the same type, for functions that look at nothing else."""
    if isinstance(value, Scalar) and value.kind <= Kind.NUMPY:
        return PYTHON_TYPES[value.letter](1) if value.kind is Kind.PYTHON else value.dtype.type(1)
    return np.ones((1,) * value.ndim, value.dtype) if isinstance(value, (Array, Scalar)) else value


def _on_examples(function: Any, *args: Any, **kwargs: Any) -> Any:
    return function(*(example(as_array(each) if isinstance(each, list) else each) for each in args), **kwargs)


_OF_TYPES = (
    np.result_type,
    np.isscalar,
    np.iscomplexobj,
    np.isrealobj,
    np.finfo,
    np.iinfo,
    np.iterable,
    np.common_type,
)
enter({function: functools.partial(_on_examples, function) for function in _OF_TYPES})
implements(np.shape)(lambda a: as_array(a).shape)
implements(np.ndim)(lambda a: as_array(a).ndim)
implements(np.size)(lambda a, axis=None: as_array(a).size if axis is None else as_array(a).shape[axis])


@implements(np.require)
def _require(a: Any, dtype: Any = None, requirements: Any = None) -> Any:
    letters = {each[0].upper() for each in requirements or ()}
    if not letters <= {"C", "A", "E"}:
        lacking(np.require, "with these requirements")
    array = xp.asarray(a, dtype)
    return xp.ascontiguousarray(array) if "C" in letters and array.ndim else array
