"""Arrays as the emitter holds them. Slicing, repeating or transposing one only changes how its leaves are indexed."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from autoloop.backends.native.emit.text import Function, Int, Text
from autoloop.ir import Op

Shape = tuple[int, ...]
C = TypeVar("C", bound="Cell")


class Unsupported(Exception):
    """Says why the program cannot be native code. `source` is that of the operation."""

    source: Any = None


@dataclass(eq=False)
class Buffer:
    """`version` changes with the contents, so that reading through a view that has been overwritten is caught."""

    name: str
    nbytes: int
    owner: Function
    operand: int | None = None  # Its place in the kernel's table, unless it is scratch memory.
    is_argument: bool = False
    version: int = 0
    strides: frozenset[Int] = frozenset()  # Those of its contents, if their lengths are not their bounds.
    state: str = ""  # The variable with its memory, if that is on the heap.
    pointer: str = ""  # Where that memory is now.
    has_moved: bool = False  # Whether the memory may grow, or go to another buffer.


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
    """Along each axis its items can be read up to its length, and the first even if that is zero."""

    shape: Shape
    dtype: np.dtype
    lengths: tuple[Int, ...] | None = field(default=None, kw_only=True)
    """Of a leaf, unless they are its shape."""

    @functools.cached_property
    def limits(self) -> tuple[frozenset[Int], ...]:
        """Each axis is as long as the least of these and its bound."""
        if isinstance(self, Map):
            return tuple(frozenset[Int]().union(*each) for each in zip(*(cell.limits for cell in self.inputs)))
        return tuple(frozenset({n} - {size}) for n, size in zip(self.lengths or self.shape, self.shape))

    @property
    def is_fixed(self) -> bool:
        return not any(self.limits)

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
        """Whether it may be written as if it were all that its buffer holds."""
        if self.shape != self.distinct:
            return False
        if self.buffer.strides:
            return self.place.offset == 0 and self.buffer.strides.issuperset(self.place.strides)
        return self.is_fixed and self.size * self.dtype.itemsize == self.buffer.nbytes

    def is_at(self, other: Cell | None) -> bool:
        """Whether they have the same items, as far as both go."""
        return isinstance(other, View) and replace(self, lengths=other.lengths) == other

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

    def lengths(self, cell: Cell) -> list[Int]:
        return list(map(self._least, cell.limits, cell.shape))

    def _least(self, limits: frozenset[Int], bound: int) -> Int:
        return functools.reduce(self.text.least, sorted(limits, key=str)) if limits else bound

    def packed(self, shape: Sequence[int], lengths: Sequence[Int], unit: int) -> Linear:
        strides = (self.text.product([unit, *lengths[k + 1 :]]) if size != 1 else 0 for k, size in enumerate(shape))
        return Linear(0, tuple(strides))

    def is_packed(self, cell: Cell) -> bool:
        if not isinstance(cell, View):
            return False
        return cell.place.strides == self.packed(cell.shape, self.lengths(cell), cell.dtype.itemsize).strides

    def _moved(self, cell: C, shape: Sequence[int], lengths: Sequence[Int], move: Callable[[Linear], Linear]) -> C:
        sizes: dict[str, Any] = {"shape": tuple(shape), "lengths": given_lengths(lengths, shape)}

        def change(leaf: Cell) -> Cell | None:
            if isinstance(leaf, View | Ramp):
                return replace(leaf, place=move(leaf.place), **sizes)
            if isinstance(leaf, Picked):
                return replace(leaf, places=tuple(map(move, leaf.places)), **sizes)
            return replace(leaf, **sizes) if isinstance(leaf, Same) else None

        return rebuilt(cell, change)  # type: ignore[return-value]

    def slice(
        self,
        cell: C,
        starts: Sequence[Int],
        shape: Sequence[int],
        steps: Sequence[Int] | None = None,
        lengths: Sequence[Int] | None = None,
    ) -> C:
        """The slice must fit. Without `lengths`, an axis that is taken whole keeps its own."""
        if lengths is None:
            lengths = [n if new == old else new for n, new, old in zip(self.lengths(cell), shape, cell.shape)]
        factors = [step if size != 1 else 0 for step, size in zip(steps or [1] * len(shape), shape)]

        def move(old: Linear) -> Linear:
            return Linear(old.at(starts, self.text), tuple(map(self.text.mul, old.strides, factors)))

        return self._moved(cell, shape, lengths, move)

    def cropped(self, cell: C, lengths: Sequence[Int], shape: Sequence[int] | None = None) -> C:
        shape = tuple(shape or cell.shape)
        is_same = shape == cell.shape and list(lengths) == self.lengths(cell)
        return cell if is_same else self.slice(cell, [0] * len(shape), shape, None, lengths)

    def alike(self, cells: Sequence[Cell]) -> list[Cell]:
        """Cells of one shape, each as long as the shortest."""
        limits = (frozenset[Int]().union(*each) for each in zip(*(cell.limits for cell in cells)))
        lengths = list(map(self._least, limits, cells[0].shape))
        return [self.cropped(cell, lengths) for cell in cells]

    def require_fixed(self, cell: Cell, axes: Iterable[int] | None = None) -> None:
        if any(cell.limits[axis] for axis in (range(len(cell.shape)) if axes is None else axes)):
            raise Unsupported("an operation needs the length of an array when compiling")

    def reverse(self, cell: C, axes: Sequence[int]) -> C:
        self.require_fixed(cell, axes)
        starts = [size - 1 if axis in axes else 0 for axis, size in enumerate(cell.shape)]
        return self.slice(cell, starts, cell.shape, [-1 if axis in axes else 1 for axis in range(len(starts))])

    def broadcast(self, cell: C, shape: Sequence[int], axes: Sequence[int]) -> C:
        """`axes` says where each axis of the cell lies in `shape`, in any order."""
        if cell.shape == tuple(shape) and list(axes) == sorted(axes):
            return cell

        def move(old: Linear) -> Linear:
            strides = dict(zip(axes, old.strides))
            return Linear(old.offset, tuple(strides.get(axis, 0) for axis in range(len(shape))))

        lengths = {axis: n for axis, n, size in zip(axes, self.lengths(cell), cell.shape) if size == shape[axis]}
        return self._moved(cell, shape, [lengths.get(axis, size) for axis, size in enumerate(shape)], move)

    def expand(self, cell: C, shape: Sequence[int]) -> C:
        return self.broadcast(cell, shape, range(len(shape) - len(cell.shape), len(shape)))

    def transpose(self, cell: C, order: Sequence[int]) -> C:
        places = [list(order).index(axis) for axis in range(len(order))]
        return self.broadcast(cell, [cell.shape[axis] for axis in order], places)

    def reshaped_lengths(self, cell: Cell, shape: Sequence[int]) -> list[Int] | None:
        """None if an axis whose length is not its bound is merged or split."""
        lengths = list[Int](shape)
        places = {(math.prod(shape[:axis]), size): axis for axis, size in enumerate(shape)}
        for axis, (length, size) in enumerate(zip(self.lengths(cell), cell.shape)):
            if length != size:
                if (new := places.get((math.prod(cell.shape[:axis]), size))) is None:
                    return None
                lengths[new] = length
        return lengths

    def reshape(self, cell: C, shape: Sequence[int]) -> C | None:
        """None if the elements have to be stored first."""

        def move(old: Linear) -> Linear:
            if (new := old.reshaped(cell.shape, tuple(shape), self.text)) is None:
                raise _NotLinear
            return new

        if cell.shape == tuple(shape):
            return cell
        try:
            lengths = self.reshaped_lengths(cell, shape)
            return None if lengths is None else self._moved(cell, shape, lengths, move)
        except _NotLinear:
            return None


def given_lengths(lengths: Sequence[Int], shape: Sequence[int]) -> tuple[Int, ...] | None:
    return None if list(lengths) == list(shape) else tuple(lengths)
