"""Windows: arrays of which a traced span or mask is real. The rest is padding, or is cropped away (`crops`)."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.ir.builder import replaced
from autoloop.ir.cropping import OPEN
from autoloop.tracing import failures
from autoloop.tracing.context import current
from autoloop.tracing.origins import NONE, Origins
from autoloop.tracing.signals import need_constant
from autoloop.values import crops, integers
from autoloop.values import raw as raws
from autoloop.values.checks import raise_when
from autoloop.values.integers import Int
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import origins_of


class Span(NamedTuple):
    """Of `bound` places along an axis, `length` from `offset` on are real."""

    offset: Int
    length: Int
    bound: int

    @property
    def key(self) -> Hashable:
        return integers.form(self.offset), integers.form(self.length), self.bound

    @property
    def is_full(self) -> bool:
        return isinstance(self.length, int) and self.length == self.bound

    @property
    def is_cropped(self) -> bool:
        """One item needs no loop, and so keeps its padding."""
        return self.bound > 1 and not self.is_full and crops.are_possible()

    @property
    def reach(self) -> Int:
        """How many places exist."""
        return self.length if self.is_cropped else self.bound

    @property
    def origins(self) -> Origins:
        return origins_of(self.offset, self.length)

    def valid(self) -> Raw:
        return current().cached(("valid", self.key), None, self._valid)

    def _valid(self) -> Raw:
        places, stop = raws.iota(self.bound), integers.add(self.offset, self.length)
        if integers.same(stop, self.bound):
            return lax.ge(places, integers.raw(self.offset))
        before_stop = lax.lt(places, integers.raw(stop))
        return before_stop if integers.same(self.offset, 0) else before_stop & lax.ge(places, integers.raw(self.offset))

    def ranks(self) -> Raw:
        """For each real place, its position among the real ones."""
        return lax.sub(raws.iota(self.bound), integers.raw(self.offset))


class Mask(NamedTuple):
    """Along an axis, the places where `bits` holds are real. `reach` places exist."""

    bits: Raw
    origins: Origins
    reach: Int

    @property
    def is_cropped(self) -> bool:
        return not integers.same(self.reach, self.bound)

    @property
    def is_full(self) -> bool:
        return False

    @property
    def bound(self) -> int:
        return len(self.bits)

    @property
    def key(self) -> Hashable:
        return id(self.bits)

    @property
    def length(self) -> Int:
        def count() -> Int:
            most = integers.upper(self.reach)
            return integers.bounded(jnp.sum(self.bits, dtype=raws.index_dtype()), 0, most, self.origins)

        return current().cached(("count", self.key), self.bits, count)

    def valid(self) -> Raw:
        return self.bits

    def ranks(self) -> Raw:
        def count() -> Raw:
            return jnp.cumsum(self.bits, dtype=raws.index_dtype()) - 1

        return current().cached(("ranks", self.key), self.bits, count)

    def places(self) -> Raw:
        """The real places in order, then zeros as padding."""

        def find() -> Raw:
            places = raws.iota(self.bound)
            targets = jnp.where(self.bits, self.ranks(), self.bound)
            blank = crops.cropped(
                jnp.zeros_like(places), {0: self.length} if crops.are_possible() and self.bound > 1 else {}
            )
            return blank.at[targets].set(places, mode="drop", wrap_negative_indices=False)

        return current().cached(("places", self.key), self.bits, find)


Extent = Span | Mask


def full(size: int) -> Span:
    return Span(0, size, size)


def bounds_of(extents: Sequence[Extent]) -> tuple[int, ...]:
    return tuple(extent.bound for extent in extents)


class Padded(NamedTuple):
    """The contents of an array at one moment. An ordinary array has full extents."""

    data: Raw
    extents: tuple[Extent, ...]

    @staticmethod
    def of(data: Raw) -> Padded:
        return Padded(data, tuple(map(full, data.shape)))

    @property
    def is_window(self) -> bool:
        return not all(extent.is_full for extent in self.extents)

    @property
    def shape(self) -> tuple[Int, ...]:
        return tuple(extent.length for extent in self.extents)

    @property
    def origins(self) -> Origins:
        return NONE.union(*(extent.origins for extent in self.extents))

    def valid(self, axes: Sequence[int] | None = None) -> Raw | None:
        """Which places are real, shaped to broadcast against the data; `None` if all are."""
        return valid_places(self.extents, axes)

    def cropped(self) -> Padded:
        """Without the places that need not exist. What is repeated or counted along an axis has them until then."""
        lengths = {axis: extent.reach for axis, extent in enumerate(self.extents) if extent.is_cropped}
        return self._replace(data=crops.cropped(self.data, lengths)) if lengths else self

    def padded(self) -> Raw:
        """The data with every place up to its bounds, of which those that were cropped away hold anything."""
        data = self.data
        for axis, extent in enumerate(self.extents):
            if extent.bound >= OPEN:
                need_constant(extent.origins, "as the length of an array that needs a bound here")
            data = take(data, raws.iota(extent.bound), axis) if extent.is_cropped else data
        return data

    def filled(self, padding: object, axes: Sequence[int] | None = None) -> Raw:
        """The data, with `padding` wherever it is not real."""
        axes = range(len(self.extents)) if axes is None else axes
        valid = self.valid([k for k in axes if isinstance(self.extents[k], Mask) or not self.extents[k].is_cropped])
        data = raws.lift(self.cropped().data)
        return data if valid is None else raws.where(valid, data, np.asarray(padding, data.dtype))

    def with_extent(self, axis: int, extent: Extent, data: Raw) -> Padded:
        """`data`, which differs from this in the extent of one axis."""
        return Padded(data, (*self.extents[:axis], extent, *self.extents[axis + 1 :]))

    def moved(self, axis: int, target: Extent) -> Padded:
        """The same items, placed along `axis` as `target` says."""
        return self.with_extent(axis, target, _move(self.data, axis, self.extents[axis], target))

    def leading(self, axes: Sequence[int] | None = None) -> Padded:
        """The same items, at the start of each axis."""
        result = self
        for axis in range(len(self.extents)) if axes is None else axes:
            extent = self.extents[axis]
            if not extent.is_full:
                result = result.moved(axis, Span(0, extent.length, extent.bound))
        return result

    def transposed(self, order: Sequence[int]) -> Padded:
        if list(order) == sorted(order):
            return self
        return Padded(self.data.transpose(order), tuple(self.extents[axis] for axis in order))

    def flattened(self, first: int = 0, count: int | None = None) -> Padded:
        """With `count` axes from `first` on made into one."""
        stop = len(self.extents) if count is None else first + count
        if stop - first == 1:
            return self
        bounds, merged = self.data.shape, self.extents[first:stop]
        size = math.prod(bounds[first:stop])
        extent: Extent = full(size)
        if size > 1 and crops.are_possible() and not all(each.is_full for each in merged):
            leading = self.leading(range(first, stop))
            length = integers.product(leading.shape[first:stop])
            extent = Span(0, length, max(crops.bound_for(length, min(size, OPEN)), 2))
            return leading.regrouped((*self.extents[:first], extent, *self.extents[stop:]))
        if (valid := valid_places(merged)) is not None:
            key = ("flat", tuple(each.key for each in merged))
            shape = bounds[first:stop]
            bits = current().cached(key, merged, lambda: raws.reshape(raws.broadcast(valid, shape), (size,)))
            extent = Mask(bits, self.origins, size)
        data = raws.reshape(self.data, (*bounds[:first], size, *bounds[stop:]))
        return Padded(data, (*self.extents[:first], extent, *self.extents[stop:]))

    def regrouped(self, extents: tuple[Extent, ...]) -> Padded:
        """The same places in order, along other axes. For a cropped window."""
        bounds = bounds_of(extents)
        if not (self.data.size and math.prod(bounds)):
            return Padded(raws.zeros(bounds, self.data.dtype), extents)
        return Padded(crops.regrouped(self.cropped().data, [each.reach for each in extents], bounds), extents)


def valid_places(extents: Sequence[Extent], axes: Sequence[int] | None = None) -> Raw | None:
    result = None
    for axis in range(len(extents)) if axes is None else axes:
        if not extents[axis].is_full:
            valid = raws.along(extents[axis].valid(), axis, len(extents))
            result = valid if result is None else result & valid
    return result


def _move(data: Raw, axis: int, source: Extent, target: Extent) -> Raw:
    if source.key == target.key:
        return data
    data = raws.lift(data)
    if not (source.bound and target.bound):
        return raws.resize(data, axis, target.bound)
    if isinstance(source, Mask):
        data, source = take(data, source.places(), axis), Span(0, source.length, source.bound)
    if isinstance(target, Mask):
        return take(data, target.ranks() + integers.raw(source.offset), axis)
    if source.key == target.key:
        return data
    if target.is_cropped:
        return crops.cropped(data, {axis: target.length}, replaced(data.shape, axis, target.bound))
    if source.is_cropped:
        return take(data, raws.iota(target.bound), axis)
    shift = integers.sub(source.offset, target.offset)
    if isinstance(shift, int):
        return raws.resize(raws.pad(data, axis, -shift, 0) if shift else data, axis, target.bound)
    before = min(max(-integers.lower(shift), 0), target.bound)
    after = max(min(integers.upper(shift), source.bound) + target.bound - source.bound, 0)
    start = integers.raw(integers.add(shift, before))
    padded = raws.pad(data, axis, before, after) if before or after else data
    return lax.dynamic_slice_in_dim(padded, start, target.bound, axis, allow_negative_indices=False)


def take(data: Raw, places: Raw, axis: int) -> Raw:
    return jnp.take(data, places, axis=axis, mode="clip")


def broadcast_together(operands: Sequence[Padded]) -> tuple[list[Raw], tuple[Extent, ...]]:
    """Data whose real items line up by position, and the extents of the result."""
    if not any(operand.is_window for operand in operands):
        shapes = [operand.data.shape for operand in operands]
        try:
            shape = lax.broadcast_shapes(*shapes)
        except ValueError:
            listed = " ".join(str(shape).replace(" ", "") for shape in shapes)
            raise ValueError(f"operands could not be broadcast together with shapes {listed}") from None
        return [operand.data for operand in operands], tuple(map(full, shape))
    ndim = max(len(operand.extents) for operand in operands)
    operands = [_with_ndim(operand, ndim) for operand in operands]
    extents = tuple(_common([operand.extents[axis] for operand in operands]) for axis in range(ndim))
    message = "operands could not be broadcast together with lengths {} and {}"
    return [_stretched(operand, extents, message) for operand in operands], extents


def broadcast_to(value: Padded, extents: tuple[Extent, ...]) -> Raw:
    """The data to assign to an array with `extents`."""
    bounds = tuple(extent.bound for extent in extents)
    message = "could not broadcast input array from length {} into length {}"
    while len(value.extents) > len(extents):
        length = value.extents[0].length
        raise_when(integers.differ(length, 1), ValueError, message, length, 1)
        first = value.moved(0, full(1))
        value = Padded(raws.reshape(first.data, first.data.shape[1:]), first.extents[1:])
    if not value.extents:
        return raws.broadcast(raws.lift(value.data), bounds)
    return raws.broadcast(raws.lift(_stretched(_with_ndim(value, len(extents)), extents, message)), bounds)


def matched(value: Padded, axis: int, target: Extent, kind: type[Exception], message: str) -> Padded:
    """`value` moved to `target` along an axis whose length must be the same."""
    source = value.extents[axis]
    if source.key == target.key:
        return value
    raise_when(integers.differ(source.length, target.length), kind, message, source.length, target.length)
    return value.moved(axis, target)


def start_together(one: Extent, other: Extent) -> bool:
    """Whether two extents would be the same if their lengths were."""
    if not (isinstance(one, Span) and isinstance(other, Span)):
        return False
    return (one.bound == other.bound or (one.is_cropped and other.is_cropped)) and integers.same(
        one.offset, other.offset
    )


def _with_ndim(value: Padded, ndim: int) -> Padded:
    extra = ndim - len(value.extents)
    return Padded(raws.reshape(value.data, (1,) * extra + value.data.shape), (full(1),) * extra + value.extents)


def is_one(extent: Extent) -> bool:
    return extent.is_full and extent.bound == 1


def _hopes_for_same_length(one: Extent, other: Extent) -> bool:
    """A window whose length happens to be one is broadcast, but that is too rare to slow every other run for."""
    return failures.is_hopeful() and start_together(one, other) and not (one.is_full or other.is_full)


def _common(extents: Sequence[Extent]) -> Extent:
    result, *others = [extent for extent in extents if not is_one(extent)] or extents
    for other in others:
        if result.is_full or other.key == result.key:
            continue
        if other.is_full:
            result = other
        elif not (integers.same(other.length, result.length) or _hopes_for_same_length(other, result)):
            length = integers.select(integers.equal(result.length, 1), other.length, result.length)
            result = Span(0, length, max(result.bound, other.bound))
    return result


def _stretched(value: Padded, extents: tuple[Extent, ...], message: str) -> Raw:
    for axis, target in enumerate(extents):
        source = value.extents[axis]
        if is_one(source) or source.key == target.key:
            continue
        fits = integers.equal(source.length, target.length)
        single = False if fits is True or _hopes_for_same_length(source, target) else integers.equal(source.length, 1)
        raise_when(integers.negate(integers.either(fits, single)), ValueError, message, source.length, target.length)
        value = _repeated_if(single, value, axis, target) if isinstance(single, Scalar) else value.moved(axis, target)
    return value.data


def _repeated_if(single: Scalar, value: Padded, axis: int, target: Extent) -> Padded:
    """Moved to `target`, which it fills with its first item if that is its only one."""
    if not (crops.are_possible() and target.bound > 1 and value.data.size):
        moved = value.moved(axis, target)
        return moved._replace(data=raws.where(single.raw, value.moved(axis, full(1)).data, moved.data))
    leading, span = value.leading([axis]), Span(0, target.length, target.bound)
    step = integers.select(single, 0, 1)
    if span.is_full:
        data = take(leading.data, raws.iota(span.bound) * integers.raw(step), axis)
    else:
        data = crops.walked(
            leading.data, {axis: (0, step, span.length)}, replaced(leading.data.shape, axis, span.bound)
        )
    return leading.with_extent(axis, span, data).moved(axis, target)
