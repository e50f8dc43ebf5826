"""Functions that give a view of an array's items along other axes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from autoloop.library import known
from autoloop.library.arrays import reshaping
from autoloop.library.table import enter, implements, lacking, xp
from autoloop.staging.control.truth import truth
from autoloop.staging.state import seals
from autoloop.tracing import failures
from autoloop.tracing.origins import DATA, NONE
from autoloop.values import buffers, integers, windows
from autoloop.values import raw as raws
from autoloop.values.array import Array
from autoloop.values.buffers import Derived
from autoloop.values.checks import raise_when
from autoloop.values.integers import Int
from autoloop.values.operands import as_array
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar, is_number
from autoloop.values.traced import Kind, origins_of
from autoloop.values.views import View
from autoloop.values.windows import Padded, Span


def derived(
    a: Array, forward: Callable[[Raw], Raw], backward: Callable[[Raw, Raw], Raw] | None, layout: str | None = None
) -> Array:
    """A view that no slicing gives. `forward` and `backward` are those of `Derived`."""
    a.data()
    buffer = Derived(a.buffer, a.view, forward, backward, layout)
    return Array(buffer, View.whole(buffer.shape), a.kind)


def maybe_view(a: Array, contents: Padded) -> Array:
    """A copy where NumPy may give a view, so a write to either array is refused."""
    copy = Array.of(contents, a.kind, a.origins)
    copy.buffer.root.stands_for = a.buffer.root
    for array in (a, copy):
        buffers.seal(array.buffer, origins_of(a.shape))
    return copy


def on_axis(axis: int, index: Any) -> tuple[Any, ...]:
    """The subscript that applies `index` to one axis."""
    return (*[slice(None)] * axis, index)


def _with_axes(a: Array, order: Sequence[int]) -> Array:
    return Array(a.buffer, View(a.view.origin, tuple(a.view.axes[axis] for axis in order)), a.kind)


def _permute(function: Callable[..., np.ndarray], a: object, *args: Any, **kwargs: Any) -> Any:
    array = as_array(a)
    # Each axis of the probe is known by its length.
    probe = np.broadcast_to(0, range(2, array.ndim + 2))
    order = [size - 2 for size in function(probe, *args, **kwargs).shape]
    return a if isinstance(a, (Scalar, np.generic)) else _with_axes(array, order)


_PERMUTING = (np.transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose)
enter({function: functools.partial(_permute, function) for function in _PERMUTING}, always=True)


@implements(np.flip, always=True)
def _flip(m: Any, axis: Any = None) -> Array:
    m = as_array(m)
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]


enter({np.flipud: lambda m: _flip(m, 0), np.fliplr: lambda m: _flip(m, 1)}, always=True)


@implements(np.rot90, always=True)
def _rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Array:
    m = as_array(m)
    first, second = normalize_axis_tuple(axes, m.ndim)
    for _ in range(k.__index__() % 4):
        m = xp.swapaxes(_flip(m, second), first, second)
    return m[...]


@implements(np.expand_dims, always=True)
def _expand_dims(a: Any, axis: Any) -> Array:
    a = as_array(a)
    new = normalize_axis_tuple(axis, ndim := a.ndim + np.size(axis))
    return a[tuple(None if k in new else slice(None) for k in range(ndim))]


@implements(np.squeeze, always=True)
def _squeeze(a: object, axis: Any = None) -> Any:
    if isinstance(a, np.generic) or (isinstance(a, Scalar) and a.kind is not Kind.PYTHON):
        return a
    a = as_array(a)
    axes = [k for k, size in enumerate(a.shape) if size == 1] if axis is None else normalize_axis_tuple(axis, a.ndim)
    for k in axes:
        message = "cannot select an axis to squeeze out which has size not equal to one"
        raise_when(integers.differ(a.shape[k], 1), ValueError, message)
    return _with_axes(a, [k for k in range(a.ndim) if k not in axes])


def with_ndim(ndim: int, a: Any) -> Array:
    """With new axes in front, if it has fewer than `ndim`."""
    a = as_array(a)
    return a[(*[None] * (ndim - a.ndim), ...)] if a.ndim < ndim else a


def at_least(ndim: int, *arrays: Any) -> Any:
    if len(arrays) != 1:
        return tuple(at_least(ndim, a) for a in arrays)
    a = with_ndim(min(ndim, 2), arrays[0])
    return a[..., None] if a.ndim < ndim else a


enter({getattr(np, f"atleast_{ndim}d"): functools.partial(at_least, ndim) for ndim in (1, 2, 3)}, always=True)


@implements(np.broadcast_to, always=True)
def _broadcast_to(array: Any, shape: Any) -> Array:
    array = as_array(array)
    sizes = [shape] if is_number(shape) else list(shape)
    if array.is_window or origins_of(sizes) & DATA:
        return _read_only(maybe_view(array, xp.full(sizes, array).load()))
    shape = np.broadcast_to(np.broadcast_to(0, array.bounds), sizes).shape
    return derived(array, lambda x: np.broadcast_to(x, shape) if raws.is_known(x) else raws.broadcast(x, shape), None)


def _read_only(a: Array) -> Array:
    a.buffer.root.writeable = False
    return a


@implements(np.broadcast_arrays, always=True)
def _broadcast_arrays(*args: Any) -> tuple[Array, ...]:
    arrays = list(map(as_array, args))
    datas, extents = windows.broadcast_together([a.load() for a in arrays])
    stretched = [Padded(raws.broadcast(raws.lift(data), windows.bounds_of(extents)), extents) for data in datas]
    keys = [extent.key for extent in extents]
    return tuple(
        a if [e.key for e in a.load().extents] == keys else maybe_view(a, b) for a, b in zip(arrays, stretched)
    )


@implements(sliding_window_view, always=True)
def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Array:
    x = as_array(x)
    window_shape = known.plain(window_shape, "as the size of a sliding window")
    places = sliding_window_view(np.arange(x.data().size).reshape(x.bounds), window_shape, axis)
    return derived(x, lambda data: data.reshape(-1)[places], None)


@implements(as_strided)
def _as_strided(x: Any, shape: Any, strides: Any, writeable: bool = True) -> Array:
    """For reading: it is a copy, so a later write to either is refused."""
    x = as_array(x)
    if x.layout != "C" or reshaping.has_gaps(x):
        lacking(as_strided, "of an array that is not contiguous")
    places: Any = 0
    for length, stride in zip(shape, strides, strict=True):
        places = xp.asarray(places)[..., None] + xp.arange(length) * stride
    is_stray = xp.any((places < 0) | (places >= x.size * x.dtype.itemsize) | (places % x.dtype.itemsize != 0))
    cause = "`as_strided` reaches outside the items of its array."
    failures.refuse_when(integers.flag(truth(is_stray)), cause, "Give it the whole array.", always=True)
    made = xp.ravel(x)[places // x.dtype.itemsize]
    for array in (x, made):
        seals.seal(array, DATA)
    return made


@implements(np.diagonal, always=True)
def _diagonal(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Array:
    a, offset = as_array(a), offset.__index__()
    if not a.is_window:
        return derived(a, lambda data: data.diagonal(offset, axis1, axis2), None)
    matrices = xp.moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    places = _places(integers.minimum(*matrices.shape[-2:]), min(matrices.bounds[-2:]))
    return _read_only(maybe_view(a, matrices[..., places, places].load()))


def _places(length: Int, bound: int) -> Array:
    return Array.of(raws.iota(bound), Kind.NUMPY, NONE)[:length]


@implements(np.diag, always=True)
def _diag(v: Any, k: Any = 0) -> Array:
    v = as_array(v)
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    if v.ndim == 2:
        return _diagonal(v, k)
    contents, k = v.load().leading(), k.__index__()
    if contents.extents[0].is_cropped:
        made, places = xp.zeros((integers.add(v.shape[0], abs(k)),) * 2, v.dtype), _places(*v.shape, *v.bounds)
        made[places + max(-k, 0), places + max(k, 0)] = v
        return made
    data = (np if v.is_known else jnp).diag(contents.data, k)
    extent = Span(0, integers.add(v.shape[0], abs(k)), len(data))
    return Array.of(Padded(data, (extent, extent)), Kind.NUMPY, v.origins)


implements(np.linalg.diagonal, always=True)(lambda x, *, offset=0: _diagonal(x, offset, -2, -1))
implements(np.diagflat)(lambda v, k=0: _diag(xp.ravel(v), k))


def _part(name: str, value: object) -> Any:
    """The real or the imaginary part."""
    if is_number(value):
        return _scalar_part(name, value) if isinstance(value, Scalar) else getattr(value, name)
    value = as_array(value)
    if value.letter != "c":
        return value if name == "real" else _read_only(xp.zeros_like(value))

    def backward(old: Raw, new: Raw) -> Raw:
        return lax.complex(*((new, old.imag) if name == "real" else (old.real, new)))

    if isinstance(value.buffer, buffers.Compacted):
        contents = value.load()
        return maybe_view(value, contents._replace(data=getattr(contents.data, name)))
    whole = Derived(value.buffer, View.whole(value.buffer.shape), lambda data: getattr(data, name), backward, None)
    return Array(whole, value.view, value.kind)


def _scalar_part(name: str, value: Scalar) -> Any:
    if value.letter == "c":
        return Scalar(getattr(value.raw, name), value.kind, value.origins)
    if value.kind is Kind.PYTHON:
        return +value if name == "real" else value.python_type(0).imag
    return value if name == "real" else value.dtype.type(0)


enter({np.real: functools.partial(_part, "real"), np.imag: functools.partial(_part, "imag")}, always=True)


def _split(function: Callable[..., Any], ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    ary = as_array(ary)
    axis = normalize_axis_index(axis, ary.ndim)
    if is_number(indices_or_sections):
        sizes = map(len, function(np.broadcast_to(0, ary.shape[axis].__index__()), indices_or_sections.__index__()))
        cuts = list(itertools.accumulate(sizes))[:-1]
    else:
        cuts = list(indices_or_sections)
    return [ary[on_axis(axis, slice(*ends))] for ends in itertools.pairwise([None, *cuts, None])]


enter(
    {
        np.array_split: functools.partial(_split, np.array_split),
        np.split: functools.partial(_split, np.split),
        np.vsplit: lambda ary, cuts: _split(np.split, ary, cuts),
        np.hsplit: lambda ary, cuts: _split(np.split, ary, cuts, int(as_array(ary).ndim > 1)),
        np.dsplit: lambda ary, cuts: _split(np.split, ary, cuts, 2),
        np.unstack: lambda x, *, axis=0: tuple(xp.moveaxis(x, axis, 0)),
    },
    always=True,
)


@implements(np.ix_)
def _ix(*args: Any) -> tuple[Array, ...]:
    vectors = [xp.flatnonzero(a) if a.letter == "b" else a for a in map(as_array, args)]
    if any(vector.ndim != 1 for vector in vectors):
        raise ValueError("Cross index must be 1 dimensional")
    return tuple(_on_grid(vector, axis, len(args)) for axis, vector in enumerate(vectors))


def _on_grid(vector: Array, axis: int, ndim: int) -> Array:
    return vector[tuple(slice(None) if k == axis else None for k in range(ndim))]


@implements(np.meshgrid)
def _meshgrid(*xi: Any, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    grids = [_on_grid(xp.ravel(xp.array(x)), axis, len(xi)) for x, axis in zip(xi, axes)]
    shape = [grids[k].shape[axis] for axis, k in enumerate(axes)]
    return tuple(grids if sparse else (xp.full(shape, grid) for grid in grids))
