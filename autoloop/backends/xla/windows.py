"""Reduce only the part of a masked array that the mask lets through.

A slice of run-time length arrives as a slice of its greatest length, masked by `start <= iota < stop`. Its sum
becomes a loop over as many chunks as reach from `start` to `stop`, each computed on the spot, so a triangle no longer
costs its whole square.
"""

from collections.abc import Sequence

import numpy as np

from autoloop.backends.xla.in_place import overwritten
from autoloop.ir import (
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
from autoloop.ir.builder import Builder, identity, replaced, rewrite
from autoloop.passes.arrays.masks import long_limits, source_axis
from autoloop.passes.fold import uniform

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
    if (choice := source.made_by("select_n")) and choice.which.kind == "b":
        mask, padding = choice.which, uniform(choice.cases[0])
    elif source.kind == "b":
        mask, padding = source, np.False_
    else:
        return None
    # In a sum or product each piece of padding counts. Elsewhere it matters only whether there is any.
    if padding is None or (combine in ("add", "mul") and padding != identity(combine, source.dtype).constant):
        return None
    for axis in op.attrs["axes"]:
        if limits := long_limits(mask, axis):
            return [_in_chunks(op, axis, limits, scalar(padding, source.dtype), shared, out)]
    return None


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
            case "read" if op.starts[axis].kind == "i" and op.starts[axis].dtype.itemsize >= 4:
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
                inner = source_axis(op, axis)
                part = op.inputs[0] if inner is None else self.of(op.inputs[0], inner, first, depth)
                return out.broadcast(part, shape, op.attrs["axes"])
            case "reshape" | "transpose" if (inner := source_axis(op, axis)) is not None:
                part = self.of(op.inputs[0], inner, first, depth)
                return out.reshape(part, shape) if op.name == "reshape" else out.transpose(part, op.attrs["order"])
        return None
