"""Arrays as the emitter holds them. Slicing, repeating or transposing one only changes how its leaves are indexed."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from autoloop.backends.native.emit.text import Function, Int, Text
from autoloop.ir import Op

Shape = tuple[int, ...]
C = TypeVar("C", bound="Cell")


@dataclass(eq=False)
class Buffer:
    """`version` changes with the contents, so that reading through a view that has been overwritten is caught."""

    name: str
    nbytes: int
    owner: Function
    operand: int | None = None  # Its place in the kernel's table, unless it is scratch memory.
    is_argument: bool = False
    version: int = 0


class Linear(NamedTuple):
    """`offset + sum(strides * index)`. An axis of one element has the stride 0."""

    offset: Int
    strides: tuple[Int, ...]

    @staticmethod
    def packed(shape: Sequence[int], unit: int) -> Linear:
        return Linear(0, tuple(unit * math.prod(shape[k + 1 :]) * (size != 1) for k, size in enumerate(shape)))

    def at(self, index: Sequence[Int], text: Text) -> Int:
        return functools.reduce(text.add, map(text.mul, index, self.strides), self.offset)

    def reshaped(self, old: Shape, new: Shape, text: Text) -> Linear | None:
        """None if axes are merged that do not follow each other."""
        pending = [(size, stride) for size, stride in zip(old, self.strides) if size != 1]
        strides: list[Int] = []
        for size in reversed(new):
            if size == 1:
                strides.append(0)
                continue
            length, stride = pending.pop()
            while length % size:
                outer_length, outer_stride = pending.pop()
                if outer_stride != text.mul(stride, length):
                    return None
                length *= outer_length
            strides.append(stride)
            pending += [(length // size, text.mul(stride, size))] * (length > size)
        return Linear(self.offset, tuple(reversed(strides)))


@dataclass(frozen=True, eq=False)
class Cell:
    shape: Shape
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def operands(self) -> tuple[Cell, ...]:
        return ()

    @functools.cached_property
    def buffers(self) -> frozenset[Buffer]:
        own = [self.buffer] if isinstance(self, View) else []
        return frozenset(own).union(*(each.buffers for each in self.operands))

    @functools.cached_property
    def depth(self) -> int:
        return 1 + max((each.depth for each in self.operands), default=0)

    def nodes(self) -> Iterator[Cell]:
        seen, pending = {self}, [self]
        while pending:
            yield (cell := pending.pop())
            pending += [each for each in dict.fromkeys(cell.operands) if each not in seen]
            seen.update(cell.operands)


@dataclass(frozen=True)
class View(Cell):
    """Elements in memory, at `place` bytes into the buffer."""

    buffer: Buffer
    version: int
    place: Linear

    @property
    def distinct(self) -> Shape:
        """The shape without its repetitions."""
        return tuple(1 if stride == 0 else size for size, stride in zip(self.shape, self.place.strides))

    @property
    def is_whole(self) -> bool:
        return self.shape == self.distinct and self.size * self.dtype.itemsize == self.buffer.nbytes

    @property
    def is_packed(self) -> bool:
        return self.place.strides == Linear.packed(self.shape, self.dtype.itemsize).strides

    def now(self) -> View:
        return replace(self, version=self.buffer.version)


@dataclass(frozen=True)
class Same(Cell):
    register: str


@dataclass(frozen=True)
class Ramp(Cell):
    """Each element is its own `place`."""

    place: Linear


@dataclass(frozen=True, eq=False)
class Map(Cell):
    """An elementwise operation on cells of this shape."""

    op: Op
    inputs: tuple[Cell, ...]

    @property
    def operands(self) -> tuple[Cell, ...]:
        return self.inputs


@dataclass(frozen=True, eq=False)
class Picked(Cell):
    """`pick(inputs, index)` gives an element from anywhere in the inputs. `places` make its index from this cell's."""

    inputs: tuple[Cell, ...]
    places: tuple[Linear, ...]
    pick: Callable[[Sequence[Cell], Sequence[Int]], str] = field(repr=False)

    @property
    def operands(self) -> tuple[Cell, ...]:
        return self.inputs


def axes_of(shape: Sequence[int]) -> tuple[Linear, ...]:
    """The position along each axis."""
    return tuple(
        Linear(0, tuple(int(k == axis and size != 1) for k, size in enumerate(shape))) for axis in range(len(shape))
    )


def rebuilt(cell: Cell, change: Callable[[Cell], Cell | None]) -> Cell:
    """With each part that is read at the same index as the whole replaced by `change(part)`, unless that is None."""

    @functools.cache
    def visit(cell: Cell) -> Cell:
        if (new := change(cell)) is not None:
            return new
        if not isinstance(cell, Map):
            return cell
        inputs = tuple(map(visit, cell.inputs))
        return Map(inputs[0].shape, cell.dtype, cell.op, inputs)

    return visit(cell)


class _NotLinear(Exception):
    pass


class Moves:
    """Rearrangements that cost nothing."""

    def __init__(self, text: Text) -> None:
        self.text = text

    def _moved(self, cell: C, shape: Sequence[int], move: Callable[[Linear], Linear]) -> C:
        def change(leaf: Cell) -> Cell | None:
            if isinstance(leaf, View | Ramp):
                return replace(leaf, shape=tuple(shape), place=move(leaf.place))
            if isinstance(leaf, Picked):
                return replace(leaf, shape=tuple(shape), places=tuple(map(move, leaf.places)))
            return replace(leaf, shape=tuple(shape)) if isinstance(leaf, Same) else None

        return rebuilt(cell, change)  # type: ignore[return-value]

    def slice(self, cell: C, starts: Sequence[Int], shape: Sequence[int], steps: Sequence[int] | None = None) -> C:
        factors = [step * (size != 1) for step, size in zip(steps or [1] * len(shape), shape)]
        return self._moved(
            cell, shape, lambda old: Linear(old.at(starts, self.text), tuple(map(self.text.mul, old.strides, factors)))
        )

    def reverse(self, cell: C, axes: Sequence[int]) -> C:
        starts = [size - 1 if axis in axes else 0 for axis, size in enumerate(cell.shape)]
        return self.slice(cell, starts, cell.shape, [-1 if axis in axes else 1 for axis in range(len(starts))])

    def broadcast(self, cell: C, shape: Sequence[int], axes: Sequence[int]) -> C:
        """`axes` says where each axis of the cell lies in `shape`, in any order."""
        if cell.shape == tuple(shape) and list(axes) == sorted(axes):
            return cell

        def move(old: Linear) -> Linear:
            strides = dict(zip(axes, old.strides))
            return Linear(old.offset, tuple(strides.get(axis, 0) for axis in range(len(shape))))

        return self._moved(cell, shape, move)

    def expand(self, cell: C, shape: Sequence[int]) -> C:
        return self.broadcast(cell, shape, range(len(shape) - len(cell.shape), len(shape)))

    def transpose(self, cell: C, order: Sequence[int]) -> C:
        places = [list(order).index(axis) for axis in range(len(order))]
        return self.broadcast(cell, [cell.shape[axis] for axis in order], places)

    def reshape(self, cell: C, shape: Sequence[int]) -> C | None:
        """None if the elements have to be stored first."""

        def move(old: Linear) -> Linear:
            if (new := old.reshaped(cell.shape, tuple(shape), self.text)) is None:
                raise _NotLinear
            return new

        try:
            return cell if cell.shape == tuple(shape) else self._moved(cell, shape, move)
        except _NotLinear:
            return None
