"""Local rewrites: constants, identities, comparisons that ranges decide, and reads of what was just written."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autoloop.ir import COMPARISONS, ELEMENTWISE, LOOPS, REDUCTIONS, Block, Op, Value, scalar, use_counts
from autoloop.ir.builder import Builder, replaced, rewrite
from autoloop.ir.ranges import Ranges, limits

# Only operations on which NumPy and XLA agree to the bit.
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*COMPARISONS, "add", "sub", "mul", "neg", "xor")},
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
}
_INTEGER_ARITHMETIC: dict[str, Callable[..., Any]] = {"max": max, "min": min, "abs": abs, "sign": np.sign}


def fold(block: Block) -> None:
    rewrite(block, _Folder(block), again=True)


def uniform(value: Value) -> Any:
    """The constant that fills the value, or None."""
    while op := value.made_by("broadcast", "reshape"):
        value = op.inputs[0]
    return value.data.flat[0] if isinstance(value.data, np.ndarray) and value.size == 1 else value.constant


class _Folder:
    def __init__(self, block: Block) -> None:
        self.uses = use_counts(block)
        self.ranges = Ranges()

    def __call__(self, op: Op, out: Builder) -> Sequence[Value] | None:
        if op.name == "cond" and (which := op.inputs[0].constant) is not None:
            return out.inline(op.blocks[min(max(int(which), 0), len(op.blocks) - 1)])
        if op.name in LOOPS and op.steps == 0 and len(op.outputs) == op.carries:
            return op.inits
        if op.name in ELEMENTWISE:
            value = _evaluate(op, out) or _identity(op, out) or self.by_range(op)
            value = value or _sink_broadcast(op, out) or _sink_reshape(op, out) or _sink_transpose(op, out)
        elif op.name == "read":
            value = self.read(op, out)
        elif op.name == "dot":
            value = _untransposed_dot(op, out)
        elif op.name == "write":
            value = self.write(op, out)
        else:
            value = _rearrangement(op, out)
        return None if value is None else [value]

    def by_range(self, op: Op) -> Value | None:
        if op.output.shape or op.inputs[0].kind not in "iu":
            return None
        if op.name in ("add", "sub"):
            form = self.ranges.exact(op.output)
            if not form.terms:
                return scalar(form.offset, op.output.dtype)
            (only, factor), *others = form.terms.items()
            plain = factor == 1 and not others and not form.offset and only.dtype == op.output.dtype
            return only if plain and only is not op.output else None
        if op.name not in COMPARISONS and op.name not in ("max", "min"):
            return None
        low, high = self.ranges.difference(*op.inputs)
        if op.name in ("max", "min"):
            return op.inputs[op.name == "min"] if low >= 0 else op.inputs[op.name == "max"] if high <= 0 else None
        answers = {_ARITHMETIC[op.name](gap, 0) for gap in (low, high, min(max(0, low), high))}
        return scalar(answers.pop(), bool) if len(answers) == 1 else None

    def read(self, op: Op, out: Builder) -> Value | None:
        (array, *starts), shape = op.inputs, op.output.shape
        if shape == array.shape:
            return array
        if (number := uniform(array)) is not None:
            return out.full(shape, number, array.dtype)
        if (write := array.made_by("write")) and self.same_place(write, starts, shape):
            return write.update
        fixed = all(start.constant is not None for start in starts)
        if fixed and (joined := array.made_by("concatenate")):
            axis = joined.attrs["dimension"]
            at = min(max(int(starts[axis].constant), 0), array.shape[axis] - shape[axis])
            for part in joined.inputs:
                if at == 0 and part.shape == shape:
                    return part
                at -= part.shape[axis]
        if fixed and isinstance(array.data, np.ndarray) and op.output.size == 1:
            place = tuple(min(max(int(start.constant), 0), size - 1) for start, size in zip(starts, array.shape))
            return out.full(shape, array.data[place], array.dtype)
        return None

    def write(self, op: Op, out: Builder) -> Value | None:
        array, update, *starts = op.inputs
        if update.shape == array.shape:
            return update
        if update.size == 0:
            return array
        if (read := update.made_by("read")) and read.array is array and self.ranges.same(read.starts, starts):
            return array
        # If something else reads the earlier write, dropping it here would leave two versions of the array alive.
        if (
            (earlier := array.made_by("write"))
            and self.uses[array] == 1
            and self.same_place(earlier, starts, update.shape)
        ):
            return out.write(earlier.inputs[0], update, starts)
        return None

    def same_place(self, write: Op, starts: Sequence[Value], shape: tuple[int, ...]) -> bool:
        return write.update.shape == shape and self.ranges.same(write.starts, starts)


def _evaluate(op: Op, out: Builder) -> Value | None:
    numbers = [uniform(value) for value in op.inputs]
    if any(number is None for number in numbers):
        return None
    source, result = op.inputs[0], op.output
    if any(value.kind == "c" or (value.kind == "f" and value.dtype.itemsize < 4) for value in (source, result)):
        return None
    with np.errstate(all="ignore"):
        if op.name == "convert":
            # NumPy and XLA differ on floats that the integer type cannot hold.
            if source.kind == "f" and result.kind in "iu" and not 0 <= numbers[0] < limits(result.dtype)[1]:
                return None
            number = numbers[0].astype(result.dtype)
        elif op.name in _ARITHMETIC and (op.name in COMPARISONS or source.dtype == result.dtype):
            number = _ARITHMETIC[op.name](*numbers)
        elif op.name in _INTEGER_ARITHMETIC and source.kind in "iu":
            number = _INTEGER_ARITHMETIC[op.name](*numbers)
        elif op.name in ("div", "rem") and source.kind in "iu" and numbers[0] >= 0 and numbers[1] > 0:
            number = divmod(numbers[0], numbers[1])[op.name == "rem"]
        else:
            return None
    return out.full(result.shape, number, result.dtype)


def _identity(op: Op, out: Builder) -> Value | None:
    result = op.output
    if op.name == "select_n":
        return _select(op, out)
    if op.name == "not" and (inner := op.inputs[0].made_by("not")):
        return inner.inputs[0]
    if op.name == "sub" and result.kind == "i" and op.inputs[1].constant is not None:
        return out.apply("add", op.inputs[0], out.apply("neg", op.inputs[1]))
    if op.name == "pow" and uniform(op.inputs[1]) == 2 and op.inputs[0].dtype == result.dtype:
        return out.expand(out.apply("mul", op.inputs[0], op.inputs[0]), result.shape)
    if op.name == "mul" and (product := _masked_product(op, out)):
        return product
    if op.name not in ("add", "sub", "mul", "and", "or") or result.kind == "c":
        return None
    for kept, other in [op.inputs] if op.name == "sub" else [op.inputs, op.inputs[::-1]]:
        number = uniform(other)
        if number is None or kept.dtype != result.dtype:
            continue
        if result.kind == "b" and op.name in ("and", "or"):
            return out.expand(kept if number == (op.name == "and") else other, result.shape)
        # Adding 0.0 is no identity: it turns -0.0 into 0.0.
        is_zero = number == 0 and (result.kind != "f" or np.signbit(number) == (op.name == "add"))
        if (op.name == "mul" and number == 1) or (op.name in ("add", "sub", "or") and is_zero):
            return out.expand(kept, result.shape)
    return None


def _masked_product(op: Op, out: Builder) -> Value | None:
    """Factors that are zero outside the same mask need it only once."""
    masks, factors = [], []
    for value in op.inputs:
        spread = value.made_by("broadcast")
        choice = (spread.operand if spread else value).made_by("select_n")
        zero = uniform(choice.cases[0]) if choice else None
        if not choice or choice.which.kind != "b" or zero is None or zero.tobytes().strip(b"\0"):
            return None
        if not value.shape or value.shape != op.output.shape:
            return None
        axes = spread.attrs["axes"] if spread else range(value.ndim)
        mask, mask_axes = choice.which, [*axes][: choice.which.ndim]
        if repeat := mask.made_by("broadcast"):
            mask, mask_axes = repeat.operand, [axes[axis] for axis in repeat.attrs["axes"]]
        masks.append((mask, mask_axes))
        factors.append((choice.cases[1], axes))
    if masks[0] != masks[1]:
        return None
    shape = op.output.shape
    product = out.remake(op, [out.broadcast(factor, shape, axes) for factor, axes in factors], shape)
    return out.select(out.broadcast(mask, shape, mask_axes), scalar(0, product.dtype), product)


def _select(op: Op, out: Builder) -> Value | None:
    which, *cases = op.inputs
    if (number := uniform(which)) is not None:
        return cases[min(max(int(number), 0), len(cases) - 1)]
    if all(case is cases[0] for case in cases):
        return cases[0]
    if which.kind != "b":
        return None
    if negation := which.made_by("not"):
        return out.select(negation.operand, cases[1], cases[0])
    for position, case in enumerate(cases):
        if (inner := case.made_by("select_n")) and inner.inputs[0] is which:
            cases[position] = inner.inputs[1 + position]
            return out.select(which, *cases)
    order = which.made_by("lt", "le", "gt", "ge")
    if order and op.output.kind in "iu" and set(order.inputs) == set(cases):
        return out.apply("max" if (order.inputs[0] is cases[1]) == (order.name[0] == "g") else "min", *cases)
    if op.output.kind == "b":
        if (number := uniform(cases[0])) is not None and not number:
            return out.apply("and", which, cases[1])
        if uniform(cases[1]):
            return out.apply("or", which, cases[0])
        if cases[0] is which:
            return out.apply("and", which, cases[1])
        if cases[1] is which:
            return out.apply("or", which, cases[0])
    return None


def _sink_broadcast(op: Op, out: Builder) -> Value | None:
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


def _sink_reshape(op: Op, out: Builder) -> Value | None:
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


def _sink_transpose(op: Op, out: Builder) -> Value | None:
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


def _untransposed_dot(op: Op, out: Builder) -> Value | None:
    """Contract a matrix along its other axis and not its transpose."""
    contracted, batch = op.attrs["dimension_numbers"]
    for side, value in enumerate(op.inputs):
        if value.ndim == 2 and len(contracted[side]) == 1 and not batch[side] and (move := value.made_by("transpose")):
            numbers = tuple(replaced(contracted, side, (1 - contracted[side][0],))), batch
            attrs = op.attrs | {"dimension_numbers": numbers}
            inputs = replaced(op.inputs, side, move.operand)
            return out.push(Op("dot", inputs, [op.output.like()], attrs, (), op.primitive, op.source))[0]
    return None


def _rearrangement(op: Op, out: Builder) -> Value | None:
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
