"""Functions that make or copy an array, and those that ask about one."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from autoloop.library import known
from autoloop.library.arrays import ufuncs
from autoloop.library.arrays.shaping import at_least
from autoloop.library.table import call, implements
from autoloop.staging import lists
from autoloop.staging.steps import Range
from autoloop.tracing.origins import NONE, only_inputs
from autoloop.tracing.signals import need_constant
from autoloop.values import integers, operands, subscripts
from autoloop.values import raw as raws
from autoloop.values.array import Array, common_layout, result
from autoloop.values.checks import raise_when
from autoloop.values.integers import Int
from autoloop.values.operands import as_array
from autoloop.values.scalar import PYTHON_TYPES, Scalar, is_number, kind_of
from autoloop.values.traced import Kind, origins_of
from autoloop.values.windows import Extent, Padded, Span, full

_LARGEST_BOUND = 2**24


def _layout(order: Any, like: Any) -> str | None:
    return order if order in ("C", "F") else common_layout(like)


@implements(np.array, always=True)
def array(object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0) -> Any:
    if not isinstance(object, Array) and known.is_known(object):
        return known.run(np.array, (object, dtype), {"order": order, "ndmin": ndmin})
    if (
        isinstance(object, Array)
        and not copy
        and (dtype is None or raws.canonical(np.dtype(dtype)) == raws.canonical(object.dtype))
    ):
        if object.kind is not Kind.JAX and (order not in ("C", "F") or _is_contiguous(object, order)):
            return at_least(ndmin, object) if object.ndim < ndmin else object
    if isinstance(object, Range):
        return _arange(*object.parts(), dtype=dtype)
    contents = operands.load(object, None if dtype is None else np.dtype(dtype))
    made = Array.of(contents, Kind.NUMPY, origins_of(object), _layout(order, object))
    return made[(*[None] * (ndmin - made.ndim), ...)] if made.ndim < ndmin else made


def _is_contiguous(a: Array, order: str) -> bool:
    flat = call(np.ravel, a.T if order == "F" else a)
    return flat.buffer.root is a.buffer.root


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
    return array(x, dtype, copy=copy, order=order) if isinstance(x, Array) else call(np.dtype(dtype).type, x)


def _extent(size: Any) -> Extent:
    """A size that data or a loop decides makes a window, if it has a bound."""
    size = integers.as_index(size)
    if isinstance(size, Scalar) and (only_inputs(size.origins) or integers.upper(size) > _LARGEST_BOUND):
        need_constant(size.origins, "as the size of an array", "Make the array as large as it may get, and slice it.")
    raise_when(integers.less(size, 0), ValueError, "negative dimensions are not allowed")
    most = max(integers.upper(size), 0)
    return Span(0, integers.within(size, 0, most), most) if isinstance(size, Scalar) and most else full(most)


def _extents(shape: Any) -> tuple[Extent, ...]:
    sizes = [shape] if is_number(shape) else lists.items(list(shape))
    extents = tuple(map(_extent, sizes))
    if any(isinstance(size, Scalar) for size in sizes) and np.prod([float(e.bound) for e in extents]) > _LARGEST_BOUND:
        need_constant(origins_of(sizes), "as the size of an array")
    return extents


def _filled(extents: tuple[Extent, ...], value: Any, dtype: Any, layout: str | None) -> Array:
    fill = operands.load(value)
    dtype = fill.data.dtype if dtype is None else np.dtype(dtype)
    raws.canonical(dtype)
    bounds = tuple(extent.bound for extent in extents)
    if raws.is_known(fill.data) and not fill.extents:
        return Array.of(
            Padded(np.broadcast_to(np.full((), value if is_number(value) else fill.data, dtype), bounds), extents),
            Kind.NUMPY,
            NONE,
            layout,
        )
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


def _register_constant_fills() -> None:
    for value, makers, likes in (
        (0, (np.zeros, np.empty, np.ndarray), (np.zeros_like, np.empty_like)),
        (1, (np.ones,), (np.ones_like,)),
    ):
        implements(*makers, always=True)(
            lambda shape, dtype=float, order="C", value=value: _full(shape, value, np.dtype(dtype), order)
        )
        implements(*likes, always=True)(lambda a, *args, value=value, **options: _full_like(a, value, *args, **options))


_register_constant_fills()


@implements(np.arange)
def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Array:
    start, stop = (0, start) if stop is None else (start, stop)
    whole = all(
        is_number(n) and raws.letter(np.dtype(getattr(n, "dtype", type(n)))) in "iu" for n in (start, stop, step)
    )
    if not whole:
        need_constant(
            origins_of(start, stop, step), "to decide the length of `np.arange`", "Use `start + step * np.arange(n)`."
        )
    extent = _extent(call(len, call(range, start, stop, step)))
    data = integers.raw(integers.as_index(start)) + integers.raw(integers.as_index(step)) * raws.iota(extent.bound)
    return Array.of(
        Padded(raws.cast(data, np.dtype(dtype or int)), (extent,)), Kind.NUMPY, origins_of(start, stop, step)
    )


@implements(np.linspace)
def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None
) -> Any:
    num = num.__index__()
    start, stop = start * 1.0, stop * 1.0
    delta = call(np.subtract, stop, start)
    counts = np.arange(num, dtype=delta.dtype).reshape(-1, *[1] * delta.ndim)
    parts = num - bool(endpoint)
    step = delta / parts if parts > 0 else np.nan
    points = call(np.add, call(np.multiply, counts, step if parts > 0 else delta), start)
    if endpoint and num > 1:
        points[-1] = stop
    if dtype is not None:
        points = astype(call(np.floor, points) if np.dtype(dtype).kind in "iu" else points, dtype)
    return (points, step) if retstep else points


@implements(np.logspace)
def _logspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    return call(np.power, base, call(np.linspace, start, stop, num, endpoint))


@implements(np.eye, np.identity, np.tri, np.indices, np.triu_indices, np.tril_indices, np.diag_indices)
@implements(np.hanning, np.hamming, np.blackman, np.bartlett)
def _of_sizes(*args: Any, **kwargs: Any) -> None:
    need_constant(origins_of(args, kwargs), "as the size of an array")


implements(np.fft.fftfreq)(
    lambda n, d=1.0: call(np.multiply, np.rint(np.fft.fftfreq(n.__index__()) * n.__index__()), 1.0 / (n * d))
)
implements(np.fft.rfftfreq)(lambda n, d=1.0: call(np.multiply, np.arange(n.__index__() // 2 + 1), 1.0 / (n * d)))


@implements(np.copyto, always=True)
def _copyto(dst: Array, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    ufuncs.store(
        np.positive,
        call(np.asarray, src, dst.dtype if kind_of(src) is Kind.PYTHON and is_number(src) else None),
        dst,
        where,
        casting,
    )


@implements(np.put, always=True)
def _put(a: Array, ind: Any, v: Any) -> None:
    subscripts.put(a, call(np.unravel_index, _wrapped(ind, a.size), a.shape), v)


def _wrapped(index: Any, size: Int) -> Any:
    index = call(np.asarray, index)
    return call(np.where, index < 0, index + size, index)


def scalar_constructor(cls: type, value: Any) -> Any:
    """`np.float32(value)` and the like."""
    return (
        ufuncs.cast_scalar(value, np.dtype(cls))
        if isinstance(value, Scalar)
        else result(operands.load(value, np.dtype(cls)), Kind.NUMPY, origins_of(value))
    )


def example(value: Any) -> Any:
    """A known value of the same type, for functions that look at nothing else."""
    if isinstance(value, Scalar) and value.kind <= Kind.NUMPY:
        return PYTHON_TYPES[value.letter](1) if value.kind is Kind.PYTHON else value.dtype.type(1)
    return np.ones((1,) * value.ndim, value.dtype) if isinstance(value, (Array, Scalar)) else value


def _on_examples(function: Any, *args: Any, **kwargs: Any) -> Any:
    return function(*(example(as_array(each) if isinstance(each, list) else each) for each in args), **kwargs)


for _function in (
    np.result_type,
    np.isscalar,
    np.iscomplexobj,
    np.isrealobj,
    np.finfo,
    np.iinfo,
    np.iterable,
    np.common_type,
):
    implements(_function)(functools.partial(_on_examples, _function))
implements(np.shape)(lambda a: as_array(a).shape)
implements(np.ndim)(lambda a: as_array(a).ndim)
implements(np.size)(lambda a, axis=None: as_array(a).size if axis is None else as_array(a).shape[axis])
