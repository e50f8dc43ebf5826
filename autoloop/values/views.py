"""Views: which items of a buffer an array stands for, and how to read and write them without gather or scatter."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from jax import lax

from autoloop.ir.builder import replaced
from autoloop.tracing.origins import DATA
from autoloop.values import crops, integers, windows
from autoloop.values import raw as raws
from autoloop.values.integers import Int
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind
from autoloop.values.windows import Padded, Span


class Axis(NamedTuple):
    """Runs along axis `base` of the buffer, or along none if it is a new axis. `length` is at most `bound`."""

    base: int | None
    step: Int
    length: Int
    bound: int


class View(NamedTuple):
    """`origin` is the buffer's index of the first item."""

    origin: tuple[Int, ...]
    axes: tuple[Axis, ...]

    @staticmethod
    def whole(shape: tuple[int, ...]) -> View:
        return View((0,) * len(shape), tuple(Axis(base, 1, size, size) for base, size in enumerate(shape)))

    @property
    def numbers(self) -> tuple[Int, ...]:
        return (*self.origin, *(number for axis in self.axes for number in (axis.step, axis.length)))

    def with_numbers(self, numbers: Any) -> View:
        numbers = iter(numbers)
        origin = tuple(next(numbers) for _ in self.origin)
        return View(origin, tuple(Axis(axis.base, next(numbers), next(numbers), axis.bound) for axis in self.axes))

    @property
    def is_static(self) -> bool:
        return all(isinstance(number, int) for number in self.numbers)

    @property
    def key(self) -> Hashable:
        return self.with_numbers(map(integers.form, self.numbers))

    def is_whole(self, shape: tuple[int, ...]) -> bool:
        return self.is_static and self == View.whole(shape)

    def then(self, inner: View) -> View:
        """The view of the buffer that `inner`, a view of this view, comes to."""
        origin = list(self.origin)
        for axis, start in zip(self.axes, inner.origin):
            if axis.base is not None:
                origin[axis.base] = integers.add(origin[axis.base], integers.mul(start, axis.step))
        axes = []
        for axis in inner.axes:
            if axis.base is not None:
                outer = self.axes[axis.base]
                axis = Axis(outer.base, integers.mul(outer.step, axis.step), axis.length, axis.bound)
            axes.append(axis)
        return View(tuple(origin), tuple(axes))

    def of(self, array: np.ndarray) -> np.ndarray:
        """This view, whose numbers are all known, of a NumPy array."""
        view: Any = self
        lengths = [axis.length for axis in view.axes]
        if 0 in lengths:
            return np.empty(lengths, array.dtype)
        index: list[Any] = [slice(start, start + 1) for start in view.origin]
        for base, step, length, _ in view.axes:
            if base is not None:
                stop = view.origin[base] + step * length
                index[base] = slice(view.origin[base], stop if stop >= 0 else None, step)
        index.append(...)
        return array[tuple(index)].transpose(_order(self)).reshape(lengths)


class _Reach(NamedTuple):
    """The block that covers a view along one axis of the buffer, and where the view's items lie in it."""

    corner: Int
    size: int
    step: Int
    extent: Span
    first: Int | None = None  # Set when the items must be picked from the whole axis, starting here.


def extents_of(view: View, shape: tuple[int, ...]) -> tuple[Span, ...]:
    """Where `read` puts the real items, and where `write` expects them."""
    return _extents(view, _reaches(view, shape))


def read(data: Raw, view: View) -> Padded:
    if raws.is_known(data) and view.is_static:
        return Padded.of(view.of(data))
    if view.is_whole(data.shape):
        return Padded.of(data)
    reaches = _reaches(view, data.shape)
    extents = _extents(view, reaches)
    bounds = tuple(extent.bound for extent in extents)
    if 0 in bounds or 0 in data.shape:
        return Padded(raws.zeros(bounds, raws.canonical(data.dtype)), extents)
    block = _block(raws.lift(data), reaches)
    if walks := {
        k: (r.first, r.step, r.extent.length)
        for k, r in enumerate(reaches)
        if r.first is not None and r.extent.is_cropped
    }:
        block = crops.walked(block, walks, [r.extent.bound if k in walks else r.size for k, r in enumerate(reaches)])
    for axis, (_, _, step, extent, first) in enumerate(reaches):
        if axis in walks:
            continue
        if first is not None:
            block = windows.take(block, integers.raw(first) + integers.raw(step) * raws.iota(extent.bound), axis)
            continue
        assert isinstance(step, int)
        if abs(step) > 1:
            block = lax.slice_in_dim(block, 0, None, abs(step), axis)
        if step < 0:
            block = lax.rev(block, (axis,))
    order = _order(view)
    if _reorders(block.shape, order):
        block = lax.transpose(block, order)
    return Padded(block if block.shape == bounds else lax.reshape(block, bounds), extents)


def write(data: Raw, view: View, value: Raw, when: Raw | None = None) -> Raw:
    """`data` with `value`, laid out as `extents_of` says, in the view. Nothing changes unless `when` holds."""
    reaches = _reaches(view, data.shape)
    if not (value.size and data.size):
        return data
    data, order = raws.lift(data), _order(view)
    shape = tuple(reach.extent.bound for reach in reaches)
    if _reorders(shape, order):
        value = lax.transpose(raws.reshape(value, tuple(shape[axis] for axis in order)), np.argsort(order).tolist())
    value = raws.reshape(value, shape)
    masks = [] if when is None else [when]
    for axis in view.axes:
        if axis.base is None and not isinstance(axis.length, int):
            masks.append(integers.flag(integers.less(0, axis.length)))
    if crops.are_possible() and any(reach.first is not None for reach in reaches):
        return _patched(data, view, reaches, value, masks)
    for base, reach in enumerate(reaches):
        value, mask = _spread(value, base, reach)
        if mask is not None:
            masks.append(raws.along(mask, base, data.ndim))
    if masks:
        chosen = masks[0]
        for mask in masks[1:]:
            chosen = chosen & mask
        value = raws.where(chosen, value, _block(data, reaches))
    if value.shape == data.shape:
        return value
    corner = [integers.raw(reach.corner) for reach in reaches]
    return lax.dynamic_update_slice(data, value, corner, allow_negative_indices=False)


def _patched(data: Raw, view: View, reaches: list[_Reach], value: Raw, conditions: list[Raw]) -> Raw:
    walks = [(start, reach.step, reach.extent.length) for start, reach in zip(view.origin, reaches)]
    axis = next(axis for axis, reach in enumerate(reaches) if reach.first is not None)
    start, step, length = walks[axis]
    for condition in conditions:
        length = integers.select(Scalar(condition, Kind.PYTHON, DATA), length, 0)
    return crops.patched(data, value, replaced(walks, axis, (start, step, length)))


def _spread(value: Raw, axis: int, reach: _Reach) -> tuple[Raw, Raw | None]:
    """The view's items at their places in the block, and which places those are if not all."""
    _, size, step, extent, first = reach
    if first is not None:
        distance, stride = raws.iota(size) - integers.raw(first), integers.raw(step)
        rank = lax.div(distance, stride)
        hit = (rank * stride == distance) & (rank >= 0) & (rank < integers.raw(extent.length))
        return windows.take(value, rank, axis), hit
    assert isinstance(step, int)
    mask = None if extent.is_full else extent.valid()
    if step < 0:
        value, mask = lax.rev(value, (axis,)), None if mask is None else lax.rev(mask, (0,))
    if abs(step) > 1:
        value, mask = raws.pad(value, axis, 0, 0, abs(step) - 1), lax.rem(raws.iota(size), integers.raw(abs(step))) == 0
    return value, mask


def _reaches(view: View, shape: tuple[int, ...]) -> list[_Reach]:
    reaches = [_Reach(start, 1, 1, windows.full(1)) for start in view.origin]
    for axis in view.axes:
        if axis.base is not None:
            reaches[axis.base] = _reach(view.origin[axis.base], axis, shape[axis.base])
    return reaches


def _reach(start: Int, axis: Axis, size: int) -> _Reach:
    _, step, length, bound = axis
    if isinstance(length, int) and length <= 1:
        return _Reach(start, length, 1, windows.full(length))
    if isinstance(step, int) and isinstance(length, int):
        corner = start if step > 0 else integers.add(start, step * (length - 1))
        return _Reach(corner, abs(step) * (length - 1) + 1, step, windows.full(length))
    if not isinstance(step, int) or abs(step) > 1 or crops.are_possible():
        return _Reach(0, size, step, Span(0, length, bound), first=start)
    # The block stays inside the buffer, so the items may start part of the way into it.
    bound = min(bound, size)
    lowest = start if step > 0 else integers.sub(integers.add(start, 1), length)
    corner = integers.clip(lowest, 0, size - bound)
    offset = integers.sub(lowest, corner)
    if step < 0:
        offset = integers.sub(integers.sub(bound, offset), length)
    return _Reach(corner, bound, step, Span(offset, length, bound))


def _extents(view: View, reaches: list[_Reach]) -> tuple[Span, ...]:
    return tuple(Span(0, a.length, a.bound) if a.base is None else reaches[a.base].extent for a in view.axes)


def _block(data: Raw, reaches: list[_Reach]) -> Raw:
    sizes = tuple(reach.size for reach in reaches)
    corner: list[Any] = [reach.corner for reach in reaches]
    if sizes == data.shape:
        return data
    if all(isinstance(at, int) and 0 <= at <= limit - size for at, size, limit in zip(corner, sizes, data.shape)):
        return lax.slice(data, corner, [at + size for at, size in zip(corner, sizes)])
    return lax.dynamic_slice(data, list(map(integers.raw, corner)), sizes, allow_negative_indices=False)


def _order(view: View) -> list[int]:
    """The buffer's axes in the view's order, then those that the view has fixed."""
    used = [axis.base for axis in view.axes if axis.base is not None]
    return used + [base for base in range(len(view.origin)) if base not in used]


def _reorders(shape: tuple[int, ...], order: list[int]) -> bool:
    wide = [axis for axis in order if shape[axis] != 1]
    return wide != sorted(wide)
