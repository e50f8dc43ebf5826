"""A traced array: a view of a buffer."""

from __future__ import annotations

import functools
from typing import Any

import jax
import numpy as np

from autoloop.tracing import places
from autoloop.tracing.context import PerTrace, Slot, current
from autoloop.tracing.origins import DATA, NONE, Origins
from autoloop.tracing.places import Place
from autoloop.tracing.signals import Refusal, need_constant
from autoloop.values import buffers, integers
from autoloop.values import raw as raws
from autoloop.values.buffers import Buffer, Storage
from autoloop.values.integers import Int
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, Subscriptable, origins_of
from autoloop.values.views import View
from autoloop.values.windows import Padded

disputed = PerTrace(dict[Slot, places.Place | None])
"""The buffers that NumPy would have changed and JAX would not, and where."""


class Array(Subscriptable):
    """Stands for an `ndarray` or a JAX array. Its contents stay NumPy's for as long as they are known."""

    def __init__(self, buffer: Buffer, view: View, kind: Kind) -> None:
        self.buffer, self.view, self.kind = buffer, view, kind
        # After `+=` on an array of unknown kind: that array, and the buffers put in dispute by it.
        self.replaces: tuple[Array, list[Storage]] | None = None

    @staticmethod
    def of(value: Raw | Padded, kind: Kind, origins: Origins, layout: str | None = "C") -> Array:
        return Array(*buffers.hold(value if isinstance(value, Padded) else Padded.of(value), origins, layout), kind)

    @property
    def dtype(self) -> np.dtype:
        return self.buffer.dtype

    @property
    def letter(self) -> str:
        return raws.letter(self.buffer.dtype)

    @property
    def ndim(self) -> int:
        return len(self.view.axes)

    @property
    def shape(self) -> tuple[Int, ...]:
        return tuple(axis.length for axis in self.view.axes)

    @property
    def size(self) -> Int:
        return integers.product(self.shape)

    @property
    def bounds(self) -> tuple[int, ...]:
        return tuple(axis.bound for axis in self.view.axes)

    @property
    def is_window(self) -> bool:
        return not all(isinstance(axis.length, int) for axis in self.view.axes)

    @property
    def is_known(self) -> bool:
        return raws.is_known(self.buffer.root.value) and self.view.is_static

    @property
    def origins(self) -> Origins:
        return self.buffer.root.origins | origins_of(self.view.numbers)

    @property
    def python_type(self) -> type:
        return np.ndarray if self.kind is Kind.NUMPY else jax.Array

    @property
    def layout(self) -> str | None:
        """The order in memory that NumPy gives to a result computed from this array."""
        bases = [axis.base for axis in self.view.axes if axis.base is not None and axis.bound > 1]
        if len(bases) <= 1:
            return "C"
        if self.buffer.layout is None or bases not in (sorted(bases), sorted(bases, reverse=True)):
            return None
        return "C" if (bases == sorted(bases)) == (self.buffer.layout == "C") else "F"

    def parts(self) -> tuple[Any, ...]:
        return (self.buffer,)

    def viewed(self, inner: View) -> Array:
        return Array(self.buffer, self.view.then(inner), self.kind)

    def load(self) -> Padded:
        if self.kind is Kind.UNKNOWN:
            current().block.reads.add(self.buffer.root)
            if self.buffer.root in disputed():
                raise dispute(disputed()[self.buffer.root])
        return self.buffer.read(self.view)

    def data(self, use: str = "as an array's shape") -> Raw:
        """The contents, for a `use` that a window cannot serve."""
        if self.is_window:
            fix = "Work on the whole array and pick the part with `np.where`, or do this step outside the function."
            need_constant(origins_of(self.shape), use, fix)
        return self.load().data

    def store(self, value: Padded, origins: Origins) -> None:
        self.buffer.write(self.view, value, origins)

    def constant(self, use: str, fix: str = "") -> Any:
        if self.is_known:
            # Read-only, since a write to it would not reach the buffer.
            value = np.asarray(self.load().data).view()
            value.flags.writeable = False
            return value
        return super().constant(use, fix)

    def item_value(self) -> Any:
        """The only item, as the scalar that indexing gives."""
        value = self.load()
        if value.extents:
            value = Padded.of(raws.reshape(self.data(), ()))
        if raws.is_known(value.data):
            return np.asarray(value.data)[()]
        make = functools.partial(Scalar, value.data, self.kind, self.origins)
        return current().cached(("item", id(value.data), self.kind), value.data, make)

    def as_index(self) -> Int:
        if self.ndim:
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return integers.as_index(self.item_value())


class Flat(Array):
    """`array.flat`: a view of all the items, whose slices are copies."""

    @property
    def python_type(self) -> type:
        return np.flatiter


def result(value: Raw | Padded, kind: Kind, origins: Origins, layout: str | None = "C") -> Any:
    """What an operation returns: a scalar if there are no axes."""
    data = value.data if isinstance(value, Padded) else value
    if data.ndim:
        return Array.of(value, kind, origins, layout)
    return np.asarray(data)[()] if raws.is_known(data) and kind is Kind.NUMPY else Scalar(data, kind, origins)


def adopt(value: object, origins: Origins = DATA) -> Any:
    """A bare NumPy or JAX array as a traced one; anything else as it is."""
    if type(value) is np.ndarray and raws.is_supported(value.dtype):
        array = Array.of(value, Kind.NUMPY, NONE, layout_of(value))
        array.buffer.root.writeable = value.flags.writeable
        return array
    return result(value, Kind.JAX, origins) if isinstance(value, jax.Array) else value


def layout_of(array: np.ndarray) -> str | None:
    return "C" if array.flags.c_contiguous else "F" if array.flags.f_contiguous else None


def common_layout(*values: Any) -> str | None:
    layouts = {v.layout for v in values if isinstance(v, Array) and sum(bound > 1 for bound in v.bounds) > 1}
    return "C" if not layouts else layouts.pop() if len(layouts) == 1 else None


def dispute(place: Place | None) -> Refusal:
    return Refusal(
        "This augmented assignment changes the array in NumPy and makes a new one in JAX, another name sees the "
        "difference, and the traced arguments do not say which is meant.",
        'Pass `dialect="numpy"` or `dialect="jax"` to `autojit`.',
        place or places.here(),
    )
