"""Windows without padding, which is how native code has them. Their items always start at the beginning of an axis.

Elsewhere a window is padded to its bound, and so needs one.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NoReturn

from autoloop.ir import cropping
from autoloop.ir.cropping import OPEN
from autoloop.tracing.context import current
from autoloop.tracing.origins import Origins, only_inputs
from autoloop.tracing.signals import NeedsConstant, Restart
from autoloop.values import integers
from autoloop.values import raw as raws
from autoloop.values.integers import Int
from autoloop.values.raw import Raw

LARGEST_BOUND = 2**24
BOUND_IT = "Make the array as large as it may get, and slice it."
FOR_SPEED = "It decides the size of an array or a list."


def are_possible() -> bool:
    return current().crops


def bound_for(length: Int, most: int = OPEN) -> int:
    """The bound of an axis of this length, which is at most `most`."""
    if isinstance(length, int):
        return length
    bound = max(min(integers.upper(length), most), 0)
    return OPEN if bound > LARGEST_BOUND and most >= OPEN else bound


def prefer_constant(origins: Origins) -> None:
    """A size that only arguments decide is compiled for by value, until a second value shows that it varies."""
    trace = current()
    if only_inputs(origins) and not (trace.crops and trace.decisions.any_size):
        raise NeedsConstant(origins, FOR_SPEED, BOUND_IT)


def need_padding(origins: Origins, cause: str) -> NoReturn:
    """For what can be done only with a bound. If arguments decide the length, it becomes a constant instead."""
    if only_inputs(origins):
        raise NeedsConstant(origins, cause, BOUND_IT)
    current().decisions.pad(cause)
    raise Restart


def name(length: Int) -> None:
    """Outside all loops and branches: let the arrays that pass a join with this length keep it."""
    trace = current()
    if len(trace.blocks) == 1 and not isinstance(length, int):
        trace.blocks[0].memo.setdefault(("length", length.form), (length, None))


def name_of(length: Int) -> Hashable:
    return None if isinstance(length, int) or named(length.form) is None else length.form


def named(form: Hashable) -> Int | None:
    return current().blocks[0].memo.get(("length", form), (None,))[0]


def walked(data: Raw, walks: dict[int, tuple[Int, Int, Int]], shape: Sequence[int]) -> Raw:
    """Each walk is a first position, a step and a length."""
    current().uses.cropping = True
    return cropping.window(raws.lift(data), {axis: _raw(walk) for axis, walk in walks.items()}, shape)


def cropped(data: Raw, lengths: dict[int, Int], shape: Sequence[int] | None = None) -> Raw:
    if not (lengths and math.prod(shape or data.shape)):
        return data
    data = data if data.size else raws.zeros(tuple(max(size, 1) for size in data.shape), data.dtype)
    return walked(data, {axis: (0, 1, length) for axis, length in lengths.items()}, shape or data.shape)


def patched(data: Raw, update: Raw, walks: Sequence[tuple[Int, Int, Int]]) -> Raw:
    current().uses.cropping = True
    return cropping.patch(raws.lift(data), raws.lift(update), list(map(_raw, walks)))


def extended(data: Raw, length: Int, bound: int) -> Raw:
    current().uses.cropping = True
    return cropping.extend(raws.lift(data), integers.raw(length), bound)


def regrouped(data: Raw, lengths: Sequence[Int], shape: Sequence[int]) -> Raw:
    current().uses.cropping = True
    numbers = [integers.raw(length if size > 1 else size) for length, size in zip(lengths, shape)]
    return cropping.regroup(raws.lift(data), numbers, shape)


def _raw(walk: tuple[Int, Int, Int]) -> tuple[Raw, Raw, Raw]:
    return integers.raw(walk[0]), integers.raw(walk[1]), integers.raw(walk[2])
