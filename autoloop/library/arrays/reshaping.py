"""Reshapes, which give a view just where NumPy's do."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from autoloop.ir.cropping import OPEN, is_open
from autoloop.library.arrays.shaping import derived, maybe_view
from autoloop.library.table import implements, lacking
from autoloop.staging.containers import lists
from autoloop.tracing.signals import need_constant
from autoloop.values import crops, integers
from autoloop.values.array import Array, Flat
from autoloop.values.buffers import Derived
from autoloop.values.checks import raise_when
from autoloop.values.integers import Int
from autoloop.values.operands import as_array
from autoloop.values.scalar import Scalar
from autoloop.values.traced import origins_of
from autoloop.values.views import View
from autoloop.values.windows import Padded, Span, full

_SOME = 5  # Stands for any length.


def has_gaps(a: Array) -> bool:
    """Whether `a` views a strided argument or a view such as `z.real`, whose items are not next to one another."""
    buffer = a.buffer
    return buffer.layout is None and (isinstance(buffer, Derived) or not buffer.root.born)


def strides_probe(a: Array) -> np.ndarray | None:
    """An array with the strides that `a` has in NumPy, and no memory behind it. The size of gaps is a guess."""
    if a.buffer.layout is None and sum(size > 1 for size in a.buffer.shape) > 1:
        return None
    if any(isinstance(axis.step, Scalar) for axis in a.view.axes):
        return None
    shape, bounds = (tuple(_SOME if size >= OPEN else size for size in each) for each in (a.buffer.shape, a.bounds))
    if is_open(a.buffer.shape) and a.buffer.root.own_view.key != _in_order(a.view).key and len(shape) > 1:
        need_constant(origins_of(a.buffer.root.own_view.numbers), "to decide whether an array is contiguous")
    strides = [math.prod(shape[:k] if a.buffer.layout == "F" else shape[k + 1 :]) for k in range(len(shape))]
    if has_gaps(a):
        if any(axis.step < 0 and axis.bound > 1 for axis in a.view.axes):
            return None  # A reversed vector, reversed again, is contiguous.
        strides = [2 * stride for stride in strides]
    steps = [0 if axis.base is None else strides[axis.base] * axis.step for axis in a.view.axes]
    return as_strided(np.empty(1, a.dtype), bounds, [step * a.dtype.itemsize for step in steps])


def _in_order(view: View) -> View:
    return view._replace(
        axes=tuple(sorted((axis for axis in view.axes if axis.base is not None), key=lambda axis: axis.base or 0))
    )


def is_fortran(a: Array, order: str) -> bool:
    """Whether `order` asks for the first axis to run fastest."""
    if order not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    if order in "CF" or a.ndim < 2:
        return order == "F"
    probe = strides_probe(a)
    if probe is None or (order == "K" and not probe.flags.forc):
        lacking(f"order={order!r}", "of an array that may not be contiguous")
    return probe.flags.fnc


@implements(np.reshape, always=True)
def reshape(a: Any, shape: object, order: str = "C") -> Array:
    return _reshape(
        as_array(a), lists.items(list(shape)) if isinstance(shape, (list, tuple, Array)) else [shape], order
    )


@implements(np.ravel, always=True)
def _ravel(a: Any, order: str = "C") -> Array:
    return _reshape(as_array(a), [-1], order, contiguous_only=True)


def _reshape(a: Array, sizes: list[Any], order: str, contiguous_only: bool = False) -> Array:
    if is_fortran(a, order):
        return _reshape(a.T, sizes[::-1], "C", contiguous_only).T
    if a.is_window and (window := _reshape_window(a, sizes)) is not None:
        return window
    data, probe = a.data(), strides_probe(a)
    shape = np.broadcast_to(0, a.bounds).reshape([size.__index__() for size in sizes]).shape
    if shape == a.bounds and (not contiguous_only or (probe is not None and probe.flags.c_contiguous)):
        return a[...]
    if probe is None:
        return maybe_view(a, Padded.of(data.reshape(shape)))
    if probe.flags.c_contiguous or (not contiguous_only and _reshapes_in_place(probe, shape)):
        return _rearranged(a, shape, "C" if probe.flags.c_contiguous else None)
    return Array.of(data.reshape(shape), a.kind, a.origins)


def _rearranged(a: Array, shape: tuple[int, ...], layout: str | None) -> Array:
    return derived(a, lambda data: data.reshape(shape), lambda old, new: new.reshape(old.shape), layout)


def _reshapes_in_place(probe: np.ndarray, shape: tuple[int, ...]) -> bool:
    try:
        np.reshape(probe, shape, copy=False)
    except ValueError:
        return False
    return True


def _reshape_window(a: Array, sizes: list[Any]) -> Array | None:
    """`None` unless the result is one long axis, or keeps the first and rearranges others of fixed size."""
    wide = [size for size in sizes if not integers.same(size, 1)]
    if len(wide) == 1 and (integers.same(wide[0], -1) or integers.same(wide[0], a.size)):
        vector = a if a.ndim == 1 else maybe_view(a, a.load().flattened())
        return vector[tuple(slice(None) if size is wide[0] else None for size in sizes)]
    if crops.are_possible():
        return _regrouped(a, list(map(integers.as_index, sizes)))
    first, *rest = sizes or [1]
    fixed = all(isinstance(size, int) and size > 0 for size in (*rest, *a.shape[1:]))
    if not fixed or math.prod(rest) != math.prod(a.bounds[1:]):
        return None
    if not integers.same(first, -1):
        raise_when(integers.differ(first, a.shape[0]), ValueError, "cannot reshape array into this shape")
    contents = a.load().leading()
    return maybe_view(a, Padded(contents.data.reshape(-1, *rest), (contents.extents[0], *map(full, rest))))


def _regrouped(a: Array, sizes: list[Int]) -> Array | None:
    unknown = [k for k, size in enumerate(sizes) if isinstance(size, int) and size < 0]
    others = [size for k, size in enumerate(sizes) if k not in unknown]
    if len(unknown) > 1 or not sizes or any(integers.lower(size) < 0 or integers.upper(size) > OPEN for size in others):
        return None
    message = "cannot reshape array of size {} into this shape"
    rest: Int = functools.reduce(operator.mul, others, 1)
    for k in unknown:
        raise_when(integers.equal(rest, 0), ValueError, message, a.size)
        sizes[k] = integers.quotient(a.size, integers.maximum(rest, 1))
        rest = integers.mul(rest, sizes[k])
    raise_when(integers.differ(rest, a.size), ValueError, message, a.size)
    spans = (full(size) if isinstance(size, int) else Span(0, size, max(crops.bound_for(size), 2)) for size in sizes)
    return maybe_view(a, a.load().leading().regrouped(tuple(spans)))


def flatten(a: Any, order: str = "C") -> Array:
    a = as_array(a)
    return Array.of((a.T if is_fortran(a, order) else a).load().flattened(), a.kind, a.origins)


def flat(a: Any) -> Flat:
    a = as_array(a)
    vector = a if a.ndim == 1 else _ravel(a) if a.is_window else _rearranged(a, (math.prod(a.bounds),), None)
    return Flat(vector.buffer, vector.view, vector.kind)


def is_contiguous(a: Array, order: str) -> bool:
    """False if it is not known."""
    probe = strides_probe(a)
    return probe is not None and probe.flags[f"{order}_CONTIGUOUS"]  # type: ignore[index]
