"""Functions that rearrange items. Where NumPy gives a view, so do these."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided

from autoloop.library.arrays import ufuncs
from autoloop.library.table import call, implements
from autoloop.staging import lists
from autoloop.staging.rows import has_rows
from autoloop.tracing.origins import NONE
from autoloop.values import buffers, integers, operands
from autoloop.values import raw as raws
from autoloop.values.array import Array, common_layout, result
from autoloop.values.buffers import Derived
from autoloop.values.checks import raise_when
from autoloop.values.operands import as_array
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar, is_number
from autoloop.values.traced import Kind, origins_of
from autoloop.values.views import View
from autoloop.values.windows import Padded, Span

_MISMATCH = "all the input array dimensions except for the concatenation axis must match exactly, but {} is not {}"


def _derived(
    a: Array, forward: Callable[[Raw], Raw], backward: Callable[[Raw, Raw], Raw] | None, layout: str | None
) -> Array:
    a.data()
    buffer = Derived(a.buffer, a.view, forward, backward, layout)
    return Array(buffer, View.whole(buffer.shape), a.kind)


def _with_axes(a: Array, order: Sequence[int]) -> Array:
    return Array(a.buffer, View(a.view.origin, tuple(a.view.axes[axis] for axis in order)), a.kind)


def _permuting(function: Callable[..., np.ndarray]) -> Callable[..., Array]:
    def rule(a: Any, *args: Any, **kwargs: Any) -> Array:
        a = as_array(a)
        # Each axis of the probe is known by its length.
        probe = np.broadcast_to(0, range(2, a.ndim + 2))
        return _with_axes(a, [size - 2 for size in function(probe, *args, **kwargs).shape])

    return rule


for _function in (np.transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose):
    implements(_function, always=True)(_permuting(_function))


@implements(np.flip, always=True)
def _flip(m: Any, axis: Any = None) -> Array:
    m = as_array(m)
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]


implements(np.flipud, always=True)(lambda m: _flip(m, 0))
implements(np.fliplr, always=True)(lambda m: _flip(m, 1))


@implements(np.expand_dims, always=True)
def _expand_dims(a: Any, axis: Any) -> Array:
    a = as_array(a)
    new = normalize_axis_tuple(axis, ndim := a.ndim + np.size(axis))
    return a[tuple(None if k in new else slice(None) for k in range(ndim))]


@implements(np.squeeze, always=True)
def _squeeze(a: Any, axis: Any = None) -> Array:
    a = as_array(a)
    axes = [k for k, size in enumerate(a.shape) if size == 1] if axis is None else normalize_axis_tuple(axis, a.ndim)
    for k in axes:
        message = "cannot select an axis to squeeze out which has size not equal to one"
        raise_when(integers.negate(integers.equal(a.shape[k], 1)), ValueError, message)
    return _with_axes(a, [k for k in range(a.ndim) if k not in axes])


def at_least(ndim: int, a: Any) -> Array:
    a = as_array(a)
    if ndim == 3 and 0 < a.ndim < 3:
        return at_least(2, a)[..., None]
    return a[(*[None] * (ndim - a.ndim), ...)] if a.ndim < ndim else a


for _ndim, _function in enumerate((np.atleast_1d, np.atleast_2d, np.atleast_3d), 1):
    implements(_function, always=True)(functools.partial(at_least, _ndim))


def _probe(a: Array) -> np.ndarray | None:
    """An array with the strides that `a` has in NumPy, and no memory behind it."""
    if a.buffer.layout is None and sum(size > 1 for size in a.buffer.shape) > 1:
        return None
    if any(isinstance(axis.step, Scalar) for axis in a.view.axes):
        return None
    shape = a.buffer.shape
    strides = [math.prod(shape[:k] if a.buffer.layout == "F" else shape[k + 1 :]) for k in range(len(shape))]
    steps = [0 if axis.base is None else strides[axis.base] * axis.step for axis in a.view.axes]
    return as_strided(np.empty(1, np.int8), a.bounds, steps)


@implements(np.reshape, always=True)
def reshape(a: Any, shape: Any, order: str = "C", *, contiguous_only: bool = False) -> Array:
    a = as_array(a)
    shape = lists.items(list(shape)) if isinstance(shape, (list, tuple, Array)) else [shape]
    if order == "F":
        return reshape(a.T, shape[::-1], contiguous_only=contiguous_only).T
    if order != "C":
        ufuncs.lacking(None, f"order={order!r}")
    if a.is_window and (window := _reshape_window(a, shape)) is not None:
        return window
    data, probe = a.data(), _probe(a)
    shape = np.broadcast_to(0, a.bounds).reshape([size.__index__() for size in shape]).shape
    if shape == a.bounds and not contiguous_only:
        return a[...]
    if probe is not None and _reshapes_in_place(probe, shape, contiguous_only):
        layout = "C" if probe.flags.c_contiguous else None
        return _derived(a, lambda data: data.reshape(shape), lambda old, new: new.reshape(old.shape), layout)
    copy = Array.of(data.reshape(shape), a.kind, a.origins)
    return copy if probe is not None else _maybe_view(a, copy)


def _reshapes_in_place(probe: np.ndarray, shape: tuple[int, ...], contiguous_only: bool) -> bool:
    try:
        return probe.flags.c_contiguous or (not contiguous_only and np.reshape(probe, shape, copy=False) is not None)
    except ValueError:
        return False


def _maybe_view(a: Array, copy: Array) -> Array:
    """NumPy may give a view here, so a write to either array is refused."""
    for array in (a, copy):
        buffers.seal(array.buffer, origins_of(a.shape))
    return copy


def _reshape_window(a: Array, shape: list[Any]) -> Array | None:
    wide = [size for size in shape if not (isinstance(size, int) and size == 1)]
    if len(wide) == 1 and integers.same(wide[0], -1) or (len(wide) == 1 and integers.same(wide[0], a.size)):
        flat = a if a.ndim == 1 else _maybe_view(a, Array.of(a.load().flattened(), a.kind, a.origins))
        return flat[tuple(slice(None) if size is wide[0] else None for size in shape)]
    first, *rest = shape
    contents = a.load().leading()
    if all(isinstance(size, int) and size > 0 for size in (*rest, *a.shape[1:])) and math.prod(rest) == math.prod(
        a.bounds[1:]
    ):
        if integers.same(first, -1) or integers.same(first, a.shape[0]):
            whole = Padded.of(contents.data.reshape(a.bounds[0], *rest))
            return _maybe_view(
                a, Array.of(whole._replace(extents=(contents.extents[0], *whole.extents[1:])), a.kind, a.origins)
            )
    return None


@implements(np.ravel, always=True)
def _ravel(a: Any, order: str = "C") -> Array:
    return reshape(a, -1, order, contiguous_only=True)


def flatten(a: Array, order: str = "C") -> Array:
    if order not in "CF":
        ufuncs.lacking(None, f"order={order!r}")
    return Array.of((a.T if order == "F" else a).load().flattened(), a.kind, a.origins)


@implements(np.broadcast_to, always=True)
def _broadcast_to(array: Any, shape: Any) -> Array:
    array = as_array(array)
    shape = np.broadcast_to(np.broadcast_to(0, array.data().shape), shape).shape
    return _derived(
        array, lambda x: np.broadcast_to(x, shape) if raws.is_known(x) else raws.broadcast(x, shape), None, None
    )


@implements(np.diagonal, always=True)
def _diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    offset = offset.__index__()
    return _derived(as_array(a), lambda data: data.diagonal(offset, axis1, axis2), None, None)


@implements(np.diag, always=True)
def _diag(v: Any, k: int = 0) -> Array:
    v = as_array(v)
    if v.ndim != 1:
        return _diagonal(v, k)
    return Array.of((np if v.is_known else jnp).diag(v.data(), k.__index__()), Kind.NUMPY, v.origins)


@implements(np.fill_diagonal, always=True)
def _fill_diagonal(a: Array, val: Any) -> None:
    a[(np.arange(min(a.data().shape)),) * a.ndim] = val


def _part(name: str, value: Any) -> Any:
    if is_number(value):
        return getattr(value, name) if not isinstance(value, Scalar) else _scalar_part(name, value)
    value = as_array(value)
    if value.letter != "c":
        return value if name == "real" else call(np.zeros_like, value)
    if value.is_window:
        contents = value.load()
        return _maybe_view(
            value, Array.of(contents._replace(data=getattr(contents.data, name)), value.kind, value.origins)
        )

    def backward(old: Raw, new: Raw) -> Raw:
        return lax.complex(*((new, old.imag) if name == "real" else (old.real, new)))

    return _derived(value, lambda data: getattr(data, name), backward, None)


def _scalar_part(name: str, value: Scalar) -> Any:
    if value.letter == "c":
        return Scalar(getattr(value.raw, name), value.kind, value.origins)
    return value if name == "real" else value.python_type(0) if value.kind <= Kind.NUMPY else value.dtype.type(0)


implements(np.real, always=True)(functools.partial(_part, "real"))
implements(np.imag, always=True)(functools.partial(_part, "imag"))


@implements(np.array_split, always=True)
def _array_split(ary: Any, indices_or_sections: Any, axis: int = 0, *, evenly: bool = False) -> list[Array]:
    ary = as_array(ary)
    axis = normalize_axis_index(axis, ary.ndim)
    if is_number(indices_or_sections):
        split = np.split if evenly else np.array_split
        sizes = map(len, split(np.broadcast_to(0, ary.shape[axis].__index__()), indices_or_sections.__index__()))
        cuts = list(itertools.accumulate(sizes))[:-1]
    else:
        cuts = list(indices_or_sections)
    return [ary[(*[slice(None)] * axis, slice(*ends))] for ends in itertools.pairwise([None, *cuts, None])]


implements(np.split, always=True)(functools.partial(_array_split, evenly=True))
implements(np.vsplit, always=True)(functools.partial(_array_split, evenly=True))
implements(np.hsplit, always=True)(lambda ary, cuts: _array_split(ary, cuts, int(as_array(ary).ndim > 1), evenly=True))


def _is_bulk(arrays: Any) -> bool:
    """Whether the arrays to join are best taken as the rows of one."""
    return isinstance(arrays, Array) or (isinstance(arrays, list) and has_rows(arrays) and lists.is_uniform(arrays))


def _bulk(arrays: Any) -> Array:
    rows = as_array(arrays)
    raise_when(integers.equal(rows.shape[0], 0), ValueError, "need at least one array to concatenate")
    return rows


@implements(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Array:
    if _is_bulk(arrays) and axis is not None:
        rows = _bulk(arrays)
        if rows.ndim == 1:
            raise ValueError("zero-dimensional arrays cannot be concatenated")
        axis = normalize_axis_index(axis, rows.ndim - 1)
        contents = operands.load(call(np.moveaxis, rows, 0, axis), dtype).leading()
        flat = contents.flattened(axis, 2)
        if contents.is_window and contents.extents[axis + 1].is_full:
            length = integers.mul(*contents.shape[axis : axis + 2])
            flat = flat._replace(
                extents=(*flat.extents[:axis], Span(0, length, flat.data.shape[axis]), *flat.extents[axis + 1 :])
            )
        return Array.of(flat, Kind.NUMPY, rows.origins)
    arrays = _listed(arrays)
    parts = [operands.load(each, dtype) for each in arrays]
    parts = [part.flattened() for part in parts] if axis is None else parts
    if not parts or not parts[0].extents:
        raise ValueError("need at least one array, and none that is zero-dimensional, to concatenate")
    joined = operands.concatenate(parts, normalize_axis_index(axis or 0, len(parts[0].extents)), _MISMATCH)
    return Array.of(joined, Kind.NUMPY, origins_of(arrays), "C" if common_layout(*arrays) == "C" else None)


def _listed(arrays: Any) -> list[Any]:
    return lists.items(arrays) if isinstance(arrays, list) else list(arrays)


@implements(np.stack)
def _stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Array:
    rows = _bulk(arrays if isinstance(arrays, (list, Array)) else list(arrays))
    return Array.of(
        operands.load(call(np.moveaxis, rows, 0, axis), dtype),
        Kind.NUMPY,
        rows.origins,
        "C" if rows.ndim < 3 else None if axis else rows.layout,
    )


def _joining(prepare: Callable[[Array], Array], axis_of: Callable[[int], int]) -> Callable[..., Array]:
    def rule(tup: Any, *, dtype: Any = None) -> Array:
        if not _is_bulk(tup):
            parts = [prepare(as_array(each)) for each in _listed(tup)]
            return concatenate(parts, axis_of(parts[0].ndim) if parts else 0, dtype=dtype)
        rows = _bulk(tup)
        shape = prepare(Array.of(np.broadcast_to(0, rows.bounds[1:]), Kind.NUMPY, NONE)).bounds
        return concatenate(reshape(call(np.array, rows), [rows.shape[0], *shape]), axis_of(len(shape)), dtype=dtype)

    return rule


implements(np.vstack)(_joining(functools.partial(at_least, 2), lambda ndim: 0))
implements(np.hstack)(_joining(functools.partial(at_least, 1), lambda ndim: int(ndim > 1)))
implements(np.dstack)(_joining(functools.partial(at_least, 3), lambda ndim: 2))
implements(np.column_stack)(_joining(lambda a: at_least(2, a).T if a.ndim < 2 else a, lambda ndim: 1))
implements(np.append)(lambda arr, values, axis=None: concatenate((arr, values), axis))


@implements(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = as_array(a)
    axis = normalize_axis_index(axis, a.ndim)
    edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
    ends = [[] if end is None else [_broadcast_to(end, edge) if is_number(end) else end] for end in (prepend, append)]
    a = concatenate([*ends[0], a, *ends[1]], axis) if any(ends) else a
    for _ in range(n):
        later, earlier = (a[(*[slice(None)] * axis, part)] for part in (slice(1, None), slice(None, -1)))
        a = ufuncs.apply(np.not_equal if a.letter == "b" else np.subtract, (later, earlier))
    return a


@implements(np.take)
def _take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    a = flatten(as_array(a)) if axis is None else as_array(a)
    axis, indices = normalize_axis_index(axis or 0, a.ndim), call(np.asarray, indices, np.intp)
    if mode != "raise":
        indices = indices % a.shape[axis] if mode == "wrap" else call(np.clip, indices, 0, a.shape[axis] - 1)
    taken = a[(*[slice(None)] * axis, indices)]
    return result(taken.load(), Kind.NUMPY, taken.origins) if isinstance(taken, Array) else taken


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Array:
    arr = as_array(arr)
    index: list[Any] = list(np.indices(arr.data().shape, sparse=True))
    index[axis] = indices
    return arr[tuple(index)]
