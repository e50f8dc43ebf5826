"""Reduce only the part of a masked array that the mask lets through.

A slice of run-time length arrives as a slice of its greatest length, masked by `start <= iota < stop`. Its sum
becomes a loop over as many chunks as reach from `start` to `stop`, each computed on the spot, so a triangle no longer
costs its whole square.
"""

from collections.abc import Sequence

import numpy as np

from autoloop.passes.builder import Builder, identity, replaced, rewrite
from autoloop.passes.fold import moved_axes, uniform
from autoloop.passes.in_place import overwritten
from autoloop.passes.ir import (
    ELEMENTWISE,
    REDUCTIONS,
    Block,
    Op,
    Value,
    dependents,
    is_transcendental,
    scalar,
    use_counts,
    walk,
)

MIN_LENGTH = 192  # Of the masked axis.
MIN_CHUNK, MAX_CHUNK = 48, 512
CHUNKS = 12  # Into which to cut the greatest length, within those limits.
MAX_DEPTH = 30  # How far back a chunk is computed afresh; beyond that it is cut out of the whole.


def trim_windows(block: Block) -> None:
    # Costly work that several operations need is done once, whole.
    uses = use_counts(block)
    costly = dependents(block, [op.output for op in walk(block.ops) if is_transcendental(op) and op.output.shape])
    shared = {value.op for value in costly if uses[value] > 1}
    rewrite(block, lambda op, out: _trim(op, shared, out))


def _trim(op: Op, shared: set[Op | None], out: Builder) -> Sequence[Value] | None:
    if op.name not in REDUCTIONS or not out.depth:
        return None
    combine, source = REDUCTIONS[op.name], op.inputs[0]
    if source.kind == "c" or (source.kind == "f" and source.dtype.itemsize < 4):
        return None
    if (choice := source.made_by("select_n")) and choice.inputs[0].kind == "b":
        mask, padding = choice.inputs[0], uniform(choice.inputs[1])
    elif source.kind == "b":
        mask, padding = source, np.False_
    else:
        return None
    # In a sum or product each piece of padding counts. Elsewhere it matters only whether there is any.
    if padding is None or (combine in ("add", "mul") and padding != identity(combine, source.dtype).constant):
        return None
    for axis in op.attrs["axes"]:
        if limits := _long_limits(mask, axis):
            return [_in_chunks(op, axis, limits, scalar(padding, source.dtype), shared, out)]
    return None


def has_narrow_window(loop: Op) -> bool:
    """Whether each step has a window of its own between two moving ends, as a row of a sparse matrix has.

    Such a window is likely a small part of its bound, so trimming it gains more than vectorising the loop.
    """
    varying = dependents(loop.body, loop.body.params)
    masks = {op.inputs[0] for op in loop.body.ops if op.name == "select_n"}
    return any(
        len({name for name, bound in _long_limits(mask, axis) if bound in varying}) == 2
        for mask in masks
        for axis in range(mask.ndim)
    )


def _long_limits(mask: Value, axis: int) -> list[tuple[str, Value]]:
    return _limits(mask, axis) if mask.shape and MIN_LENGTH <= mask.shape[axis] < 2**30 else []


def _source_axis(op: Op, axis: int) -> int | None:
    """The axis of the input that a broadcast, reshape or transposition makes into `axis`."""
    if op.name == "transpose":
        return op.attrs["order"][axis]
    if op.name == "broadcast":
        places = {old: new for old, new in enumerate(op.attrs["axes"]) if op.inputs[0].shape[old] != 1}
    else:
        places = moved_axes(op.inputs[0].shape, op.output.shape) or {}
    return next((old for old, new in places.items() if new == axis), None)


def _limits(mask: Value, axis: int) -> list[tuple[str, Value]]:
    """Comparisons of the position along `axis` with a scalar, which hold wherever the mask does."""
    if not mask.shape or mask.shape[axis] == 1:
        return []
    if both := mask.made_by("and"):
        return _limits(both.inputs[0], axis) + _limits(both.inputs[1], axis)
    if move := mask.made_by("broadcast", "reshape", "transpose"):
        inner = _source_axis(move, axis)
        return [] if inner is None else _limits(move.inputs[0], inner)
    test = mask.made_by("lt", "ge")
    if test is None or (iota := test.inputs[0].made_by("iota")) is None or iota.attrs["axis"] != axis:
        return []
    bound = spread.inputs[0] if (spread := test.inputs[1].made_by("broadcast")) else test.inputs[1]
    return [(test.name, bound)] if not bound.shape and bound.kind == "i" and bound.dtype.itemsize >= 4 else []


def _in_chunks(
    op: Op, axis: int, limits: list[tuple[str, Value]], padding: Value, shared: set[Op | None], out: Builder
) -> Value:
    source, combine, dtype = op.inputs[0], REDUCTIONS[op.name], limits[0][1].dtype
    length = source.shape[axis]
    size = min(max(length // CHUNKS // 16 * 16, MIN_CHUNK), MAX_CHUNK)
    if len({name for name, _ in limits}) == 2:
        size = MIN_CHUNK
    start, stop = scalar(0, dtype), scalar(length, dtype)
    for name, bound in limits:
        inside = out.convert(out.apply("min", out.apply("max", bound, 0), length), dtype)
        start, stop = (
            (start, out.apply("min", stop, inside)) if name == "lt" else (out.apply("max", start, inside), stop)
        )
    count = out.apply("div", out.apply("add", out.apply("sub", stop, start), size - 1), size)
    neutral = scalar(0, source.dtype) if combine == "add" else identity(combine, source.dtype)
    gone = {array for earlier in out.ops for array in overwritten(earlier)}
    # A read may move into the loop only if its array has not been overwritten since.
    movable = {
        earlier for earlier in out.ops if earlier.name not in ("read", "gather") or earlier.inputs[0] not in gone
    } - shared

    def step(inner: Builder, carries: list[Value], counter: Value) -> list[Value]:
        wanted = inner.apply("add", start, inner.apply("mul", counter, size))
        # The last chunk is moved back to fit, and must not count again what the one before it had.
        first = inner.apply("min", wanted, length - size)
        chunk = _Chunks(inner, size, movable).of(source, axis, first, 0)
        is_new = inner.apply("ge", inner.iota(chunk.shape, axis, dtype), inner.apply("sub", wanted, first))
        return [inner.apply(combine, carries[0], inner.reduce(op.name, inner.select(is_new, neutral, chunk), axes))]

    axes = op.attrs["axes"]
    is_padded = out.apply("or", out.apply("gt", start, 0), out.apply("lt", stop, length))
    return out.loop(count, [out.expand(out.select(is_padded, neutral, padding), op.output.shape)], step, op.source)[0]


class _Chunks:
    def __init__(self, out: Builder, size: int, movable: set[Op]) -> None:
        self.out, self.size, self.movable = out, size, movable
        self.known: dict[tuple[Value, int, Value], Value] = {}

    def of(self, value: Value, axis: int, first: Value, depth: int) -> Value:
        """The part of the value from `first` on along `axis`."""
        if not value.shape or value.shape[axis] == 1:
            return value
        if (value, axis, first) not in self.known:
            shape = replaced(value.shape, axis, self.size)
            op = value.op if value.op in self.movable or value.made_by("broadcast", "iota") else None
            chunk = self.afresh(op, axis, first, shape, depth + 1) if op and depth < MAX_DEPTH else None
            self.known[value, axis, first] = chunk or self.out.read(
                value, replaced([0] * value.ndim, axis, first), shape
            )
        return self.known[value, axis, first]

    def afresh(self, op: Op, axis: int, first: Value, shape: list[int], depth: int) -> Value | None:
        out = self.out
        if op.name in ELEMENTWISE:
            return out.remake(op, [self.of(value, axis, first, depth) for value in op.inputs], shape)
        match op.name:
            case "iota" if op.output.kind == "i":
                iota = out.iota(shape, op.attrs["axis"], op.output.dtype)
                return out.apply("add", iota, out.convert(first, iota.dtype)) if op.attrs["axis"] == axis else iota
            case "read" if op.inputs[1 + axis].kind == "i" and op.inputs[1 + axis].dtype.itemsize >= 4:
                array, *starts = op.inputs
                begin = out.apply("min", out.apply("max", starts[axis], 0), array.shape[axis] - op.output.shape[axis])
                starts[axis] = out.apply("add", begin, out.convert(first, begin.dtype))
                return out.read(array, starts, shape)
            case "gather" if not (numbers := op.attrs["dimension_numbers"]).offset_dims:
                if not numbers.operand_batching_dims:
                    return out.remake(op, [op.inputs[0], self.of(op.inputs[1], axis, first, depth)], shape)
            case "rev" if tuple(op.attrs["dimensions"]) == (axis,):
                mirrored = out.apply("sub", op.output.shape[axis] - self.size, first)
                return out.reverse(self.of(op.inputs[0], axis, mirrored, depth), axis)
            case "broadcast":
                inner = _source_axis(op, axis)
                part = op.inputs[0] if inner is None else self.of(op.inputs[0], inner, first, depth)
                return out.broadcast(part, shape, op.attrs["axes"])
            case "reshape" | "transpose" if (inner := _source_axis(op, axis)) is not None:
                part = self.of(op.inputs[0], inner, first, depth)
                return out.reshape(part, shape) if op.name == "reshape" else out.transpose(part, op.attrs["order"])
        return None
