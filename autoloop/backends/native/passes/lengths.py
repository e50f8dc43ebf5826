"""What is known of the lengths of cropped arrays, and of the indices into them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from autoloop.backends.library_calls import real_function
from autoloop.ir import CROPPING, CUMULATIVE, ELEMENTWISE, REDUCTIONS, SCATTERS, Op, Value
from autoloop.ir.cropping import OPEN, is_open, walks_of
from autoloop.ir.ranges import Affine, Ranges, limits_if_positive
from autoloop.passes.rearrangements import moved_axes

Limits = frozenset[Value]
"""An axis is as long as the least of these and its bound."""
Shape = tuple[Limits, ...]
Greatest = Callable[[Affine], int]

_FIXED: Limits = frozenset()


def unknown() -> Limits:
    """Equal only to itself."""
    return frozenset({Value((), np.dtype(np.int64))})


def _if_open(bound: int) -> Limits:
    return unknown() if bound >= OPEN else _FIXED


def _exactly(length: Value, bound: int) -> Limits:
    return _FIXED if length.constant == bound else frozenset({length})


class Lengths:
    def __init__(self, ranges: Ranges, given: Mapping[Value, Sequence[Value | None]]) -> None:
        self.ranges = ranges
        self.known: dict[Value, Shape] = {
            array: tuple(frozenset({each} if each else ()) for each in lengths) for array, lengths in given.items()
        }

    def of(self, value: Value) -> Shape:
        return self.known.get(value) or (_FIXED,) * value.ndim

    def are_equal(self, one: Limits, other: Limits) -> bool:
        def covers(one: Limits, other: Limits) -> bool:
            return all(any(self.ranges.same([a], [b]) for b in other) for a in one)

        return covers(one, other) and covers(other, one)

    def reaches(self, array: Value, axis: int, end: Affine, greatest: Greatest) -> bool:
        """Whether the axis is at least `end` long."""
        limits = self.of(array)[axis]
        is_bounded = bool(limits) or greatest(end) <= array.shape[axis]
        return is_bounded and all(greatest(end - self.ranges.exact(limit)) <= 0 for limit in limits)

    def fitting(self, op: Op, greatest: Greatest) -> tuple[int, ...]:
        """The axes along which the walk of a `window` or a `patch` stays inside the array."""
        exact, bounds = self.ranges.exact, (op.update if op.name == "patch" else op.output).shape

        def fits(axis: int, start: Value, step: Value, length: Value) -> bool:
            if step.constant != 1 or greatest(exact(start) * -1) > 0 or greatest(exact(length) * -1) > 0:
                return False
            limits = [exact(limit) for limit in (length, *limits_if_positive(length))]
            return any(greatest(limit) <= bounds[axis] for limit in limits) and any(
                self.reaches(op.array, axis, exact(start) + limit, greatest) for limit in limits
            )

        return tuple(axis for axis, walk in walks_of(op).items() if fits(axis, *walk))

    def note(self, op: Op) -> None:
        """Of an operation without blocks."""
        is_cropped = op.name in CROPPING or any(any(self.known.get(value, ())) for value in op.inputs)
        for value in op.outputs:
            if value.size > 1 and (is_cropped or (op.name == "opaque" and is_open(value.shape))):
                self.known[value] = self._derived(op, value) or tuple(
                    unknown() if n > 1 else _FIXED for n in value.shape
                )

    def _shortest(self, values: Sequence[Value]) -> Shape:
        return tuple(_FIXED.union(*limits) for limits in zip(*(self.of(value) for value in values if value.shape)))

    def _given(self, length: Value, bound: int) -> Limits:
        low, high = self.ranges.bounds(length)
        return _exactly(length, bound) if low >= 0 and high <= bound else unknown()

    def _derived(self, op: Op, output: Value) -> Shape | None:
        first = self.of(op.inputs[0]) if op.inputs else ()
        if op.name in ELEMENTWISE or op.name in ("concatenate", "sort"):
            return self._shortest(op.inputs)
        if op.name in ("write", "patch", "slice", "rev", "pad") or op.name in SCATTERS or op.name in CUMULATIVE:
            return first
        if op.name in REDUCTIONS or op.name in ("argmax", "argmin"):
            return tuple(limits for axis, limits in enumerate(first) if axis not in op.attrs["axes"])
        moves: Mapping[int, int] | None = None
        match op.name:
            case "window":
                own = {k: _exactly(walk[2], output.shape[k]) for k, walk in walks_of(op).items()}
                fitting = op.attrs["fitting"]
                return tuple(own[k] if k in fitting else unknown() if k in own else old for k, old in enumerate(first))
            case "extend":
                return self._given(op.numbers[0], output.shape[0]), *first[1:]
            case "regroup":
                return tuple(map(self._given, op.numbers, output.shape))
            case "opaque":
                is_itemwise = isinstance(function := real_function(op), np.ufunc) and not function.signature
                return self._shortest(op.inputs) if is_itemwise else tuple(map(_if_open, output.shape))
            case "gather":
                windows, collapsed, _, batched, _ = op.attrs["dimension_numbers"]
                sizes = enumerate(zip(op.attrs["slice_sizes"], op.array.shape))
                parts = (
                    first[k] if new == old else _FIXED for k, (new, old) in sizes if k not in (*collapsed, *batched)
                )
                rest = iter(self.of(op.indices))
                return tuple(next(parts if axis in windows else rest) for axis in range(output.ndim))
            case "dot":
                summed, paired = op.attrs["dimension_numbers"]
                shapes = first, self.of(op.right)
                free = (n for s in (0, 1) for k, n in enumerate(shapes[s]) if k not in (*summed[s], *paired[s]))
                return *(shapes[0][j] | shapes[1][k] for j, k in zip(*paired)), *free
            case "read":
                moves = {axis: axis for axis, size in enumerate(output.shape) if size == op.array.shape[axis]}
            case "broadcast":
                moves = {old: new for old, new in enumerate(op.attrs["axes"]) if op.operand.shape[old] > 1}
            case "transpose":
                moves = {old: new for new, old in enumerate(op.attrs["order"])}
            case "reshape":
                moves = moved_axes(op.operand.shape, output.shape)
        if moves is None:
            return None
        moved = {new: first[old] for old, new in moves.items()}
        return tuple(moved.get(axis, _FIXED) for axis in range(output.ndim))
