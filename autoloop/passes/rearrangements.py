"""Merge broadcasts, reshapes and transposes, and move them past elementwise work, which then has fewer items."""

import math
from collections.abc import Sequence

from autoloop.ir import REDUCTIONS, Op, Value
from autoloop.ir.builder import Builder, replaced


def sink_broadcast(op: Op, out: Builder) -> Value | None:
    """Compute first and repeat afterwards, if all operands are repeated along some axis."""
    shape = op.output.shape
    spreads = {value: value.made_by("broadcast") for value in op.inputs if value.shape}
    places = {}
    for value, spread in spreads.items():
        if spread is None:
            return None
        places[value] = [axis for axis, size in zip(spread.attrs["axes"], spread.operand.shape) if size != 1]
    axes = sorted(set().union(*places.values()))
    small = [shape[axis] for axis in axes]
    if math.prod(small) >= op.output.size:
        return None

    def narrowed(value: Value) -> Value:
        if value.op is None or value not in places:
            return value
        source = out.reshape(value.op.inputs[0], [shape[axis] for axis in places[value]])
        return out.broadcast(source, small, [axes.index(axis) for axis in places[value]])

    return out.broadcast(out.remake(op, [narrowed(value) for value in op.inputs], small), shape, axes)


def sink_reshape(op: Op, out: Builder) -> Value | None:
    """Compute without axes of length one, if no operand needs them. They hide transpositions from each other."""
    shape = op.output.shape
    short = [size for size in shape if size != 1]
    arrays = [value for value in op.inputs if value.shape]
    if not 1 < len(short) < len(shape):
        return None
    if not all(value.shape == shape and value.made_by("reshape", "broadcast") for value in arrays):
        return None
    inputs = [out.reshape(value, short) if value.shape else value for value in op.inputs]
    return out.reshape(out.remake(op, inputs, short), shape)


def sink_transpose(op: Op, out: Builder) -> Value | None:
    """Transpose the result and not the operands, so that the transposition meets its inverse or a reduction."""
    orders = {move.attrs["order"] for value in op.inputs if (move := value.made_by("transpose"))}
    shape = op.output.shape
    if len(orders) != 1 or not all(
        not value.shape or (value.shape == shape and value.made_by("transpose", "broadcast")) for value in op.inputs
    ):
        return None
    order = orders.pop()
    inverse = [order.index(axis) for axis in range(len(order))]
    inputs = [out.transpose(value, inverse) if value.shape else value for value in op.inputs]
    return out.transpose(out.remake(op, inputs, [shape[axis] for axis in inverse]), order)


def untransposed_dot(op: Op, out: Builder) -> Value | None:
    """Contract a matrix along its other axis and not its transpose."""
    contracted, batch = op.attrs["dimension_numbers"]
    for side, value in enumerate(op.inputs):
        if value.ndim == 2 and len(contracted[side]) == 1 and not batch[side] and (move := value.made_by("transpose")):
            numbers = tuple(replaced(contracted, side, (1 - contracted[side][0],))), batch
            attrs = op.attrs | {"dimension_numbers": numbers}
            inputs = replaced(op.inputs, side, move.operand)
            return out.push(Op("dot", inputs, [op.output.like()], attrs, (), op.primitive, op.source))[0]
    return None


def rearrangement(op: Op, out: Builder) -> Value | None:
    if op.name not in ("reshape", "broadcast", "transpose", "concatenate") and op.name not in REDUCTIONS:
        return None
    source, shape = op.inputs[0], op.output.shape
    inner = source.op
    match op.name, inner and inner.name:
        case "concatenate", _:
            return source if len(op.inputs) == 1 else None
        case "broadcast", _ if source.size == op.output.size:
            return out.reshape(source, shape)
        case "transpose", _ if _long_axes(op.attrs["order"], source) == _long_axes(range(source.ndim), source):
            return out.reshape(source, shape)
        case "transpose", _ if 1 in shape:
            kept, order = _long_axes(range(source.ndim), source), _long_axes(op.attrs["order"], source)
            squeezed = out.reshape(source, [source.shape[axis] for axis in kept])
            return out.reshape(out.transpose(squeezed, [kept.index(axis) for axis in order]), shape)
    if inner is None or not inner.inputs:
        return None
    deeper = inner.inputs[0]
    match op.name, inner.name:
        case "reshape", "reshape":
            return out.reshape(deeper, shape)
        case "reshape", "broadcast" if (axes := moved_axes(source.shape, shape)) is not None:
            own = [(size, axis) for size, axis in zip(deeper.shape, inner.attrs["axes"]) if size != 1]
            squeezed = out.reshape(deeper, [size for size, _ in own])
            return out.broadcast(squeezed, shape, [axes[axis] for _, axis in own])
        case "reshape", "broadcast" if not deeper.shape:
            return out.expand(deeper, shape)
        case "broadcast", "broadcast":
            return out.broadcast(deeper, shape, [op.attrs["axes"][axis] for axis in inner.attrs["axes"]])
        case "broadcast", "reshape" if (axes := moved_axes(deeper.shape, source.shape)) is not None:
            if len(axes) == deeper.ndim:
                return out.broadcast(deeper, shape, [op.attrs["axes"][axis] for axis in axes.values()])
        case "transpose", "transpose":
            return out.transpose(deeper, [inner.attrs["order"][axis] for axis in op.attrs["order"]])
        case "transpose", "broadcast":
            places = [op.attrs["order"].index(axis) for axis in inner.attrs["axes"]]
            ordered = out.transpose(deeper, sorted(range(deeper.ndim), key=places.__getitem__))
            return out.broadcast(ordered, shape, sorted(places))
        case name, "reshape" if name in REDUCTIONS and (axes := moved_axes(deeper.shape, source.shape)) is not None:
            return out.reshape(
                out.reduce(name, deeper, [old for old, new in axes.items() if new in op.attrs["axes"]]), shape
            )
        case name, "transpose" if name in REDUCTIONS:
            order = inner.attrs["order"]
            left = [axis for place, axis in enumerate(order) if place not in op.attrs["axes"]]
            reduced = out.reduce(name, deeper, sorted(order[place] for place in op.attrs["axes"]))
            return out.transpose(reduced, [sorted(left).index(axis) for axis in left])
    return None


def _long_axes(axes: Sequence[int], value: Value) -> list[int]:
    return [axis for axis in axes if value.shape[axis] != 1]


def moved_axes(before: tuple[int, ...], after: tuple[int, ...]) -> dict[int, int] | None:
    """Where each axis goes, if a reshape only adds and removes axes of length one."""
    old, new = ([axis for axis, size in enumerate(shape) if size != 1] for shape in (before, after))
    return dict(zip(old, new)) if [before[axis] for axis in old] == [after[axis] for axis in new] else None
