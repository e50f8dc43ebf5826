"""Functions that make a new array of the items of others, joined, repeated or left out."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autoloop.library import known
from autoloop.library.arrays import ufuncs
from autoloop.library.arrays.creation import example
from autoloop.library.arrays.reshaping import flatten
from autoloop.library.arrays.shaping import at_least, on_axis
from autoloop.library.table import enter, implements, lacking, xp
from autoloop.staging.containers import lists
from autoloop.staging.control import branches
from autoloop.staging.templates.rows import has_rows
from autoloop.tracing import failures, limits
from autoloop.tracing.context import current
from autoloop.tracing.guesses import ListFull
from autoloop.tracing.origins import DATA, NONE
from autoloop.tracing.places import stack
from autoloop.tracing.signals import need_constant, refuse
from autoloop.values import crops, integers, operands, windows
from autoloop.values import raw as raws
from autoloop.values.array import Array, common_layout
from autoloop.values.checks import position, raise_if_any, raise_when
from autoloop.values.integers import Int
from autoloop.values.operands import as_array, as_operand
from autoloop.values.scalar import is_number
from autoloop.values.traced import Kind, origins_of
from autoloop.values.windows import Mask, Padded, Span

_MISMATCH = "all the input array dimensions except for the concatenation axis must match exactly, but {} is not {}"
_OUT_OF_BOUNDS = "index {} is out of bounds for an axis with size {}"
_LEAST_ROOM = 1024
_STATISTICS = {"maximum": xp.max, "minimum": xp.min, "mean": xp.mean, "median": xp.median}


def _is_bulk(arrays: object) -> bool:
    """Whether the arrays to join are best taken as the rows of one."""
    return isinstance(arrays, Array) or (isinstance(arrays, list) and has_rows(arrays) and lists.is_uniform(arrays))


def _bulk(arrays: Any) -> Array:
    rows = as_array(arrays)
    raise_when(integers.equal(rows.shape[0], 0), ValueError, "need at least one array to concatenate")
    return rows


def _listed(arrays: Any) -> list[Any]:
    return lists.items(arrays) if isinstance(arrays, list) else list(arrays)


def _check_casts(arrays: Sequence[Any], dtype: Any) -> None:
    if dtype is not None and not all(np.can_cast(as_array(each).dtype, dtype, "same_kind") for each in arrays):
        raise TypeError(f"Cannot cast array data to {np.dtype(dtype)!r} according to the rule 'same_kind'")


@implements(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Array:
    if _is_bulk(arrays) and axis is not None:
        return ufuncs.store(np.concatenate, _concatenate_rows(_bulk(arrays), axis, dtype), out)
    arrays = _listed(arrays)
    _check_casts(arrays, dtype)
    parts = [operands.load(each, dtype) for each in arrays]
    parts = [part.flattened() for part in parts] if axis is None else parts
    if not parts or not parts[0].extents:
        raise ValueError("need at least one array, and none that is zero-dimensional, to concatenate")
    joined = operands.concatenate(parts, normalize_axis_index(axis or 0, len(parts[0].extents)), _MISMATCH)
    layout = "C" if common_layout(*arrays) == "C" else None
    return ufuncs.store(np.concatenate, Array.of(joined, Kind.NUMPY, origins_of(arrays), layout), out)


def _concatenate_rows(rows: Array, axis: int, dtype: Any) -> Array:
    if rows.ndim == 1:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    _check_casts([rows], dtype)
    axis = normalize_axis_index(axis, rows.ndim - 1)
    return _merged(xp.moveaxis(rows, 0, axis), axis, dtype)


def _merged(a: Array, axis: int, dtype: Any = None) -> Array:
    """A copy with `axis` and the next made into one."""
    contents = operands.load(a, dtype).leading()
    merged = contents.flattened(axis, 2)
    if contents.extents[axis + 1].is_full and isinstance(merged.extents[axis], Mask):
        length = integers.mul(*contents.shape[axis : axis + 2])
        merged = merged.with_extent(axis, Span(0, length, merged.data.shape[axis]), merged.data)
    return Array.of(merged, Kind.NUMPY, a.origins)


@implements(np.stack)
def _stack(arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None) -> Array:
    rows = _bulk(arrays if isinstance(arrays, (list, Array)) else list(arrays))
    _check_casts([rows], dtype)
    layout = "C" if rows.ndim < 3 else None if axis else rows.layout
    stacked = Array.of(operands.load(xp.moveaxis(rows, 0, axis), dtype), Kind.NUMPY, rows.origins, layout)
    return ufuncs.store(np.stack, stacked, out)


def _joining(prepare: Callable[[Array], Array], axis_of: Callable[[int], int]) -> Callable[..., Array]:
    def rule(tup: Any, *, dtype: Any = None) -> Array:
        if not _is_bulk(tup):
            parts = [prepare(as_array(each)) for each in _listed(tup)]
            return concatenate(parts, axis_of(parts[0].ndim) if parts else 0, dtype=dtype)
        rows = _bulk(tup)
        shape = prepare(xp.zeros(rows.shape[1:])).shape
        return concatenate(xp.reshape(xp.array(rows), [rows.shape[0], *shape]), axis_of(len(shape)), dtype=dtype)

    return rule


enter(
    {
        np.vstack: _joining(functools.partial(at_least, 2), lambda ndim: 0),
        np.hstack: _joining(functools.partial(at_least, 1), lambda ndim: int(ndim > 1)),
        np.dstack: _joining(functools.partial(at_least, 3), lambda ndim: 2),
        np.column_stack: _joining(lambda a: at_least(2, a).T if a.ndim < 2 else a, lambda ndim: 1),
        np.append: lambda arr, values, axis=None: concatenate((arr, values), axis),
    }
)


def concatenated(joiner: Any, index: object) -> Array:
    """`np.r_[index]` and `np.c_[index]`."""
    entries = index if isinstance(index, tuple) else (index,)
    if any(isinstance(entry, str) for entry in entries):
        lacking("numpy.r_", "with a directive")
    parts = [_range_of(entry) if isinstance(entry, slice) else as_operand(entry) for entry in entries]
    dtype = np.result_type(*map(example, parts))
    parts = [xp.array(part, dtype, ndmin=1) for part in parts]
    return concatenate(parts) if joiner is np.r_ else xp.column_stack(parts)


def _range_of(part: slice) -> Array:
    start = 0 if part.start is None else part.start
    if isinstance(part.step, complex):
        return xp.linspace(start, part.stop, int(abs(part.step)))
    return xp.arange(start, part.stop, 1 if part.step is None else part.step)


def along(a: Any, axis: Any) -> tuple[Array, int]:
    """The array and the axis to work along. Without an axis, the array is flattened."""
    a = flatten(a) if axis is None else as_array(a)
    return a, normalize_axis_index(axis or 0, a.ndim)


def _resized(a: Array, axis: int, length: Any) -> tuple[Any, ...]:
    return (*a.shape[:axis], length, *a.shape[axis + 1 :])


@implements(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Array:
    a = as_array(a)
    if axis is None:
        return xp.array(xp.reshape(_roll(flatten(a), shift, 0), a.shape))
    shifts = [shift] if is_number(shift) else list(xp.ravel(shift) if isinstance(shift, Array) else shift)
    axes = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    contents = a.load()
    for k, each in np.broadcast(range(len(shifts)), axes):
        contents = _rolled(contents, integers.as_index(shifts[k]), int(each))
    return Array.of(contents, Kind.NUMPY, origins_of(a, shift), a.layout)


def _rolled(contents: Padded, shift: Int, axis: int) -> Padded:
    contents = contents.leading([axis])
    extent, data = contents.extents[axis], raws.lift(contents.data)
    if extent.is_full:
        return contents._replace(data=jnp.roll(data, shift if isinstance(shift, int) else integers.raw(shift), axis))
    places = (raws.iota(extent.bound) - integers.raw(shift)) % integers.raw(integers.maximum(extent.length, 1))
    return contents._replace(data=windows.take(data, places, axis))


@implements(np.tile)
def _tile(A: Any, reps: Any) -> Array:
    counts = [reps] if is_number(reps) else list(reps)
    tiled = xp.array(A, ndmin=len(counts))
    for axis, count in enumerate(counts, tiled.ndim - len(counts)):
        tiled = _merged(_copies(tiled, axis, count), axis)
    return tiled


def _copies(a: Array, axis: int, count: Any) -> Array:
    """With a new axis, along which it is repeated."""
    return xp.full((*a.shape[:axis], count, *a.shape[axis:]), xp.expand_dims(a, axis))


@implements(np.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Array:
    a, axis = along(a, axis)
    if is_number(repeats):
        return _merged(_copies(a, axis + 1, repeats), axis)
    counts = xp.full(a.shape[axis], repeats)
    if counts.is_known:
        return a[on_axis(axis, np.repeat(np.arange(len(counts)), counts.constant("")))]
    return a[on_axis(axis, counts if counts.letter == "b" else _repeated_places(a, axis, counts))]


def _repeated_places(a: Array, axis: int, counts: Array) -> Array:
    """With padding, the room for them is a guess. If it is too small, the call starts over."""
    trace, site = current(), stack()
    if not (crops.are_possible() or (trace.direct and counts.origins & DATA)):
        need_constant(counts.origins, "to decide the length of `np.repeat`'s result", "Append to a list in a loop.")
    counts = counts.astype(np.intp, casting="safe")
    raise_if_any(counts < 0, ValueError, "repeats may not contain negative values.")
    if crops.are_possible():
        return xp.searchsorted(xp.cumsum(counts), xp.arange(xp.sum(counts)), "right")
    room = max(trace.decisions.capacities.get(site, 0), 4 * counts.bounds[0], _LEAST_ROOM)
    if room * max(math.prod(a.bounds) // max(a.bounds[axis], 1) * a.dtype.itemsize, 8) > limits.LIST_BYTES:
        refuse(f"`np.repeat` may need more than {limits.LIST_BYTES >> 30} GiB here.", "Repeat fewer items.")
    total = integers.as_index(xp.sum(counts))
    failures.record(integers.flag(integers.less(room, total)), lambda: ListFull(site, room))
    return xp.searchsorted(xp.cumsum(counts), Array.of(raws.iota(room), Kind.NUMPY, NONE)[:total], "right")


@implements(np.resize)
def _resize(a: Any, new_shape: Any) -> Array:
    a, shape = flatten(a), [new_shape] if is_number(new_shape) else list(new_shape)
    places = xp.arange(integers.product(map(integers.as_index, shape))) % integers.maximum(a.size, 1)
    values = xp.append(a, xp.zeros(1, a.dtype))[places]
    return values if len(shape) == 1 else xp.reshape(values, shape)


@implements(np.delete)
def _delete(arr: Any, obj: object, axis: Any = None) -> Array:
    arr, axis = along(arr, axis)
    length = arr.shape[axis]
    if is_number(obj):
        at = position(integers.as_index(obj), length, _OUT_OF_BOUNDS, obj, length)
        places = xp.arange(integers.sub(length, 1))
        return arr[on_axis(axis, places + (places >= at))]
    kept = xp.ones(length, bool)
    kept[list(obj) if isinstance(obj, tuple) else obj] = False
    return arr[on_axis(axis, kept)]


@implements(np.insert)
def _insert(arr: Any, obj: object, values: Any, axis: Any = None) -> Array:
    arr, axis = along(arr, axis)
    if isinstance(obj, slice):
        obj = xp.arange(arr.shape[axis])[obj]
    length, at = arr.shape[axis], xp.asarray(obj, np.intp if isinstance(obj, list) and not obj else None)
    if at.letter == "b":
        if at.ndim != 1:
            raise ValueError("boolean array argument obj to insert must be one dimensional")
        at = xp.flatnonzero(at)
    raise_if_any((at < -length) | (at > length), IndexError, "an index is out of bounds for `np.insert`")
    at = xp.where(at < 0, at + length, at).astype(np.intp, casting="same_kind")
    values = xp.array(values, arr.dtype, ndmin=arr.ndim)

    def with_values_at(places: Array, values: Array) -> Array:
        is_old = xp.ones(length + places.size, bool)
        is_old[places] = False
        made = xp.zeros(_resized(arr, axis, is_old.size), arr.dtype)
        made[on_axis(axis, places)] = values
        made[on_axis(axis, is_old)] = arr
        return made

    def at_one_place() -> Array:
        run = values if at.ndim else xp.moveaxis(values, 0, axis)
        return with_values_at(xp.sum(at) + xp.arange(run.shape[axis]), run)

    def at_each_place() -> Array:
        return with_values_at(at + xp.argsort(xp.argsort(at, stable=True)), values)

    if integers.same(values.shape[axis], 1) and at.ndim:
        return at_each_place()
    return branches.cond(integers.equal(at.size, 1), at_one_place, at_each_place)


@implements(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Array:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric", *_STATISTICS):
        lacking(np.pad, "with this mode")
    padded = xp.array(array)
    widths = np.broadcast_to(known.plain(pad_width, "as the width of padding"), (padded.ndim, 2)).tolist()
    fills = xp.full((padded.ndim, 2), constant_values, padded.dtype)
    if min(map(min, widths), default=0) < 0:
        raise ValueError("index can't contain negative values")
    for axis, (before, after) in enumerate(widths):
        length = padded.shape[axis]
        if not (before or after):
            continue
        raise_when(mode != "constant" and integers.equal(length, 0), ValueError, f"can't extend empty axis {axis}")
        if mode == "constant":
            ends = [xp.full(_resized(padded, axis, n), fills[axis, k]) for k, n in enumerate((before, after))]
        elif mode in _STATISTICS:
            fill = _STATISTICS[mode](padded, axis, keepdims=True)
            fill = xp.round(fill) if padded.letter in "iu" else fill
            ends = [xp.full(_resized(padded, axis, n), fill, padded.dtype) for n in (before, after)]
        else:
            outside = (xp.arange(-before, 0), xp.arange(after) + length)
            ends = [padded[on_axis(axis, _folded(places, length, mode))] for places in outside]
        padded = concatenate((ends[0], padded, ends[1]), axis)
    return padded


def _folded(places: Array, length: Any, mode: str) -> Array:
    """The places inside an axis that those outside it copy."""
    if mode == "edge":
        return xp.clip(places, 0, length - 1)
    if mode == "wrap":
        return places % length
    period = 2 * length if mode == "symmetric" else integers.maximum(2 * length - 2, 1)
    places = places % period
    return xp.minimum(places, period - places - (mode == "symmetric"))


def _triangle(keeps: Callable[[Any, Any], Any], m: Any, k: Any = 0) -> Array:
    m = as_array(m)
    # Counted at run time, since a constant mask would be as large as the matrix.
    places = Array.of(raws.iota(max(m.bounds)), Kind.NUMPY, NONE)
    rows, columns = places[: m.shape[-min(m.ndim, 2)], None], places[: m.shape[-1]]
    return xp.where(keeps(columns, rows + k), m, m.dtype.type(0))


enter({np.tril: functools.partial(_triangle, xp.less_equal), np.triu: functools.partial(_triangle, xp.greater_equal)})
