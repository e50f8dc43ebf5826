"""Recognising the mask `start <= iota < stop`, which is how a slice of run-time length arrives."""

from autoloop.ir import Op, Value, dependents
from autoloop.passes.rearrangements import moved_axes

MIN_LENGTH = 192  # Of a masked axis that is worth trimming.


def has_narrow_window(loop: Op) -> bool:
    """Whether each step has a window of its own between two moving ends, as a row of a sparse matrix has.

    Such a window is likely a small part of its bound, so trimming it gains more than vectorising the loop.
    """
    varying = dependents(loop.body, loop.body.params)
    masks = {op.inputs[0] for op in loop.body.ops if op.name == "select_n"}
    return any(
        len({name for name, bound in long_limits(mask, axis) if bound in varying}) == 2
        for mask in masks
        for axis in range(mask.ndim)
    )


def long_limits(mask: Value, axis: int) -> list[tuple[str, Value]]:
    return limits(mask, axis) if mask.shape and MIN_LENGTH <= mask.shape[axis] < 2**30 else []


def source_axis(op: Op, axis: int) -> int | None:
    """The axis of the input that a broadcast, reshape or transposition makes into `axis`."""
    if op.name == "transpose":
        return op.attrs["order"][axis]
    if op.name == "broadcast":
        places = {old: new for old, new in enumerate(op.attrs["axes"]) if op.inputs[0].shape[old] != 1}
    else:
        places = moved_axes(op.inputs[0].shape, op.output.shape) or {}
    return next((old for old, new in places.items() if new == axis), None)


def limits(mask: Value, axis: int) -> list[tuple[str, Value]]:
    """Comparisons of the position along `axis` with a scalar, which hold wherever the mask does."""
    if not mask.shape or mask.shape[axis] == 1:
        return []
    if both := mask.made_by("and"):
        return limits(both.left, axis) + limits(both.right, axis)
    if move := mask.made_by("broadcast", "reshape", "transpose"):
        inner = source_axis(move, axis)
        return [] if inner is None else limits(move.operand, inner)
    test = mask.made_by("lt", "ge")
    if test is None or (iota := test.left.made_by("iota")) is None or iota.attrs["axis"] != axis:
        return []
    bound = spread.operand if (spread := test.right.made_by("broadcast")) else test.right
    return [(test.name, bound)] if not bound.shape and bound.kind == "i" and bound.dtype.itemsize >= 4 else []
