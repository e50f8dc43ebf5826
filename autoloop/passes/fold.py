"""Local rewrites: constants, identities, comparisons that ranges decide, and reads of what was just written."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autoloop.ir import COMPARISONS, ELEMENTWISE, LOOPS, Block, Op, Value, scalar, use_counts
from autoloop.ir.builder import Builder, rewrite
from autoloop.ir.ranges import Ranges, limits
from autoloop.passes.rearrangements import rearrangement, sink_broadcast, sink_reshape, sink_transpose, untransposed_dot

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
            value = value or sink_broadcast(op, out) or sink_reshape(op, out) or sink_transpose(op, out)
        elif op.name == "read":
            value = self.read(op, out)
        elif op.name == "dot":
            value = untransposed_dot(op, out)
        elif op.name == "write":
            value = self.write(op, out)
        else:
            value = rearrangement(op, out)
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
