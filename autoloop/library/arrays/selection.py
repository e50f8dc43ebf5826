"""Functions that pick items by a condition or an index, or put them there."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from autoloop.library.arrays import ufuncs
from autoloop.library.arrays.creation import example
from autoloop.library.arrays.joining import along
from autoloop.library.arrays.reshaping import flat, flatten
from autoloop.library.arrays.shaping import on_axis
from autoloop.library.table import call, enter, implements, lacking, xp
from autoloop.values import integers, operands, subscripts, windows
from autoloop.values import raw as raws
from autoloop.values.array import Array, common_layout
from autoloop.values.checks import raise_if_any
from autoloop.values.operands import as_array, as_operand
from autoloop.values.scalar import is_number
from autoloop.values.traced import Kind, origins_of
from autoloop.values.windows import Padded


@implements(np.nonzero)
def _nonzero(a: Any) -> tuple[Array, ...]:
    mask = operands.load(a, np.dtype(bool))
    if not mask.extents:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    return tuple(Array.of(each, Kind.NUMPY, origins_of(a)) for each in subscripts.nonzero(mask, origins_of(a)))


enter(
    {
        np.flatnonzero: lambda a: _nonzero(flatten(a))[0],
        np.argwhere: lambda a: xp.stack(_nonzero(a), 1),
        np.extract: lambda condition, arr: flatten(arr)[flatten(condition) != 0],
        np.compress: lambda condition, a, axis=None: xp.take(a, xp.flatnonzero(condition), axis),
    }
)


@implements(np.trim_zeros)
def _trim_zeros(filt: object, trim: str = "fb") -> Array:
    if not isinstance(filt, Array) or filt.ndim != 1:
        lacking(np.trim_zeros, "of anything but a vector")
    start = xp.sum(xp.cumsum(filt != 0) == 0) if "f" in trim.lower() else 0
    dropped = xp.sum(xp.cumsum(filt[::-1] != 0) == 0) if "b" in trim.lower() else 0
    return filt[start : filt.size - dropped]


@implements(np.where)
def _where(condition: Any, *options: Any) -> Any:
    if not options:
        return _nonzero(condition)
    x, y = map(as_operand, options)
    dtype = raws.canonical(np.result_type(example(x), example(y)))
    loaded = [operands.load(condition, np.dtype(bool)), operands.load(x), operands.load(y)]
    (test, yes, no), extents = windows.broadcast_together(loaded)
    data = raws.where(raws.lift(test), raws.cast(yes, dtype), raws.cast(no, dtype))
    contents = Padded(raws.broadcast(data, windows.bounds_of(extents)), extents)
    return Array.of(contents, Kind.NUMPY, origins_of(condition, x, y), common_layout(condition, x, y))


@implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    choicelist = list(map(as_operand, choicelist))
    default = xp.asarray(default, np.result_type(*map(example, (*choicelist, as_operand(default)))))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = xp.where(condition, choice, default)
    return default


@implements(np.choose)
def _choose(a: Any, choices: Any, *, mode: str = "raise") -> Any:
    choices = list(map(as_operand, choices))
    index = _in_range(a, len(choices), mode, "invalid entry in choice array")
    return _select([index == k for k in range(len(choices))], choices, choices[0])[()]


@implements(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any) -> Array:
    x = as_array(x)
    is_one = not isinstance(condlist, (list, tuple)) and as_array(condlist).ndim == x.ndim
    conditions = [xp.asarray(each, bool) for each in ([condlist] if is_one else condlist)]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~functools.reduce(xp.logical_or, conditions))
    pieces = xp.zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        pieces[condition] = call(piece, x[condition], *args) if call(callable, piece) else piece
    return pieces


def _in_range(index: Any, size: Any, mode: str, message: str) -> Any:
    """`index`, brought between 0 and `size` as `mode` says."""
    index = _as_indices(index)
    if mode == "raise":
        raise_if_any((index < 0) | (index >= size), ValueError, message)
        return index
    if mode not in ("wrap", "clip"):
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    return index % size if mode == "wrap" else xp.clip(index, 0, size - 1)


def _as_indices(index: object) -> Array:
    if isinstance(index, Array) and index.letter not in "biu":
        raise TypeError(f"Cannot cast array data from {index.dtype!r} to an integer type according to the rule 'safe'")
    return xp.asarray(index, np.intp)


@implements(np.take)
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    a, axis = along(a, axis)
    indices = _as_indices(indices) if mode == "raise" else _in_range(indices, a.shape[axis], mode, "")
    return ufuncs.store(np.take, a[on_axis(axis, xp.asarray(indices))], out)


def _along_axis(arr: Array, indices: Any, axis: int) -> tuple[Any, ...]:
    if as_array(indices).ndim != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    index = list(xp.ix_(*map(xp.arange, arr.shape)))
    index[axis] = indices
    return tuple(index)


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Array:
    arr, axis = along(arr, axis)
    return arr[_along_axis(arr, indices, axis)]


@implements(np.put_along_axis, always=True)
def _put_along_axis(arr: Array, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:
        lacking(np.put_along_axis, "without an axis")
    arr[_along_axis(arr, indices, axis)] = values


@implements(np.put, always=True)
def _put(a: Array, ind: Any, v: Any, mode: str = "raise") -> None:
    flat(a)[flatten(_as_indices(ind) if mode == "raise" else _in_range(ind, a.size, mode, ""))] = v


@implements(np.putmask, always=True)
def _putmask(a: Array, mask: Any, values: Any) -> None:
    xp.copyto(a, values if is_number(values) else xp.resize(values, a.shape), "unsafe", xp.reshape(mask, a.shape))


@implements(np.place, always=True)
def _place(arr: Array, mask: Any, vals: Any) -> None:
    flat(arr)[flatten(mask) != 0] = vals


@implements(np.fill_diagonal, always=True)
def _fill_diagonal(a: Array, val: Any) -> None:
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    count = functools.reduce(integers.minimum, a.shape)
    a[(xp.arange(count),) * a.ndim] = val if is_number(val) else xp.resize(val, count)


@implements(np.unravel_index)
def _unravel_index(indices: Any, shape: Any) -> tuple[Any, ...]:
    sizes = list(map(integers.as_index, [shape] if is_number(shape) else shape))
    rest = _in_range(indices, integers.product(sizes), "raise", "index is out of bounds for the array's size")
    found = []
    for size in reversed(sizes):
        rest, index = divmod(rest, size)
        found.append(index)
    return tuple(reversed(found))


@implements(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise") -> Any:
    modes = [mode] * len(dims) if isinstance(mode, str) else mode
    found: Any = 0
    for index, size, each in zip(multi_index, dims, modes, strict=True):
        size = integers.as_index(size)
        inside = _in_range(index, size, each, "invalid entry in coordinates array")
        found = found * size + xp.asarray(inside).astype(np.intp, casting="same_kind")
    return found
