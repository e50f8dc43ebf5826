"""Integers, slices, `None` and `...` as subscripts: they give views."""

from __future__ import annotations

from typing import Any

from autoloop.tracing.context import current
from autoloop.tracing.origins import NONE, only_inputs
from autoloop.tracing.signals import NeedsConstant
from autoloop.values import crops, integers
from autoloop.values.array import Array
from autoloop.values.checks import position, raise_when
from autoloop.values.integers import Int
from autoloop.values.scalar import Scalar
from autoloop.values.traced import origins_of
from autoloop.values.views import Axis, View

_NEAR = 2**20


def subview(array: Array, entries: list[Any]) -> Array:
    """`entries` has an integer or a slice for each axis, and `None` for each new one."""
    origin: list[Int] = []
    axes = []
    for entry in entries:
        if entry is None:
            axes.append(Axis(None, 1, 1, 1))
            continue
        base = len(origin)
        axis = array.view.axes[base]
        if isinstance(entry, slice):
            start, step, length = resolve(entry, axis.length)
            bound = crops.bound_for(length, axis.bound)
            axes.append(Axis(base, step, length if bound else 0, bound))
            origin.append(start)
        else:
            message = f"index {{}} is out of bounds for axis {base} with size {{}}"
            origin.append(position(entry, axis.length, message, entry, axis.length))
    return array.viewed(View(tuple(origin), tuple(axes)))


def resolve(part: slice, size: Int) -> tuple[Int, Int, Int]:
    """The first position, step and length of a slice, wrapped and clipped as Python does."""
    start, stop, step = (None if x is None else integers.as_index(x) for x in (part.start, part.stop, part.step))
    if isinstance(size, int) and not any(isinstance(x, Scalar) for x in (start, stop, step)):
        picked = range(size)[start:stop:step]
        return (picked.start if picked else 0), picked.step, len(picked)
    step = 1 if step is None else step
    _prefer_static(start, stop, step, size)
    raise_when(integers.equal(step, 0), ValueError, "slice step cannot be zero")
    backward = integers.less(step, 0)
    if not isinstance(backward, Scalar):
        first, length = _walk(start, stop, step, size, backward)
        return first, step, length
    ahead = _walk(start, stop, integers.maximum(step, 1), size, False)
    back = _walk(start, stop, integers.minimum(step, -1), size, True)
    return integers.select(backward, back[0], ahead[0]), step, integers.select(backward, back[1], ahead[1])


def _walk(start: Int | None, stop: Int | None, step: Int, size: Int, backward: bool) -> tuple[Int, Int]:
    lo, hi = (-1, integers.sub(size, 1)) if backward else (0, size)
    first = (hi if backward else lo) if start is None else _clipped(start, size, lo, hi)
    last = (lo if backward else hi) if stop is None else _clipped(stop, size, lo, hi)
    if isinstance(size, Scalar) and not backward:
        # An end that is left unclipped only empties the slice sooner. So `x[2:]` and `x[:-2]` have one length.
        first = start if isinstance(start, int) and 0 <= start < _NEAR else first
        last = integers.add(size, stop) if isinstance(stop, int) and -_NEAR < stop < 0 else last
    span = integers.maximum(integers.sub(first, last) if backward else integers.sub(last, first), 0)
    if start is not None and stop is not None:
        span = _at_most_as_written(span, *((stop, start) if backward else (start, stop)))
    stride = integers.sub(0, step) if backward else step
    length = integers.quotient(integers.add(span, integers.sub(stride, 1)), stride)
    return first, integers.within(length, 0, integers.upper(span))


def _clipped(index: Int, size: Int, lo: Int, hi: Int) -> Int:
    negative = integers.less(index, 0)
    if negative is False:
        return integers.minimum(index, hi)
    wrapped = integers.maximum(integers.add(integers.minimum(index, -1), size), lo)
    if negative is True:
        return wrapped
    key = ("clip", *map(integers.form, (index, size, lo)))
    return integers.select(negative, wrapped, integers.clip(index, 0, hi), key)


def _at_most_as_written(span: Int, low: Int, high: Int) -> Int:
    """Wrapping and clipping only shorten `x[low:high]`, unless `high` alone wraps."""
    written = integers.wrapped_form(high).minus(integers.wrapped_form(low))
    if written.terms:
        written = integers.form(high).minus(integers.form(low))
    if written.lower() >= 0 or integers.lower(high) >= 0:
        return integers.within(span, 0, max(written.upper(), 0))
    return span


def _prefer_static(start: Int | None, stop: Int | None, step: Int, size: Int) -> None:
    """In a loop, a slice whose length an argument decides would cost its whole axis at every step."""
    trace = current()
    if trace.decisions.any_size or len(trace.blocks) == 1:
        return
    ends = [0 if start is None else start, size if stop is None else stop]
    length = integers.form(ends[1]).minus(integers.form(ends[0]))
    deciding = frozenset(symbol.key for symbol, _ in length.terms)
    candidates: list[Any] = [deciding, origins_of(ends) if deciding else NONE, origins_of(step)]
    for origins in filter(only_inputs, candidates):
        raise NeedsConstant(origins, crops.FOR_SPEED, crops.BOUND_IT)
