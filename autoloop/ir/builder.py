"""Making new operations, and the traversal that most passes share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import lax

from autoloop.ir import COMPARISONS, Block, Op, Value, copy_op, scalar

# A rule returns the values that replace the operation's outputs, or None to keep it.
Rule = Callable[[Op, "Builder"], Sequence[Value] | None]


class Builder:
    """Appends operations to a list. Each is offered to `rule` first."""

    def __init__(self, rule: Rule | None = None, depth: int = 0) -> None:
        self.ops: list[Op] = []
        self.rule = rule
        self.depth = depth  # The number of loops around these operations.

    def push(self, op: Op) -> Sequence[Value]:
        replacement = self.rule(op, self) if self.rule else None
        if replacement is not None:
            return replacement
        self.ops.append(op)
        return op.outputs

    def make(self, name: str, inputs: Sequence[Value], shape: Sequence[int], dtype: Any, /, **attrs: Any) -> Value:
        return self.push(Op(name, list(inputs), [Value(shape, dtype)], attrs))[0]

    def remake(self, op: Op, inputs: Sequence[Value], shape: Sequence[int]) -> Value:
        """The operation `op` on other inputs."""
        output = Value(shape, op.output.dtype)
        return self.push(Op(op.name, list(inputs), [output], op.attrs, (), op.primitive, op.source))[0]

    def inline(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        """Append a copy of the block, and return its results."""
        mapping = dict(zip(block.params, arguments))
        for op in block.ops:
            mapping.update(zip(op.outputs, self.push(copy_op(op, mapping))))
        return [mapping.get(value, value) for value in block.results]

    def apply(self, name: str, *inputs: Value | float) -> Value:
        """An elementwise operation. Python numbers take the type of the other inputs."""
        dtype = next(value.dtype for value in inputs if isinstance(value, Value))
        values = [value if isinstance(value, Value) else scalar(value, dtype) for value in inputs]
        shape = lax.broadcast_shapes(*(value.shape for value in values))
        return self.make(name, values, shape, np.dtype(bool) if name in COMPARISONS else dtype)

    def select(self, which: Value, *cases: Value) -> Value:
        """`cases[which]`, element by element: the case for false comes first."""
        shape = lax.broadcast_shapes(which.shape, *(case.shape for case in cases))
        which = self.expand(which, shape) if which.shape else which
        return self.make("select_n", [which, *(self.expand(case, shape) for case in cases)], shape, cases[0].dtype)

    def convert(self, value: Value, dtype: Any) -> Value:
        return value if value.dtype == dtype else self.make("convert", [value], value.shape, np.dtype(dtype))

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        return value if value.shape == tuple(shape) else self.make("reshape", [value], shape, value.dtype)

    def broadcast(self, value: Value, shape: Sequence[int], axes: Sequence[int]) -> Value:
        """`axes` says where each axis of the value lies in `shape`."""
        if value.shape == tuple(shape):
            return value
        return self.make("broadcast", [value], shape, value.dtype, axes=tuple(axes))

    def expand(self, value: Value, shape: Sequence[int]) -> Value:
        """Broadcast by NumPy's rule."""
        return self.broadcast(value, shape, range(len(shape) - value.ndim, len(shape)))

    def full(self, shape: Sequence[int], number: Any, dtype: Any) -> Value:
        return self.expand(scalar(number, dtype), shape)

    def iota(self, shape: Sequence[int], axis: int, dtype: Any) -> Value:
        return self.make("iota", [], shape, np.dtype(dtype), axis=axis)

    def transpose(self, value: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return value
        return self.make("transpose", [value], [value.shape[axis] for axis in order], value.dtype, order=tuple(order))

    def move_axis(self, value: Value, source: int, destination: int) -> Value:
        order = [axis for axis in range(value.ndim) if axis != source]
        order.insert(destination, source)
        return self.transpose(value, order)

    def reverse(self, value: Value, axis: int) -> Value:
        return self.make("rev", [value], value.shape, value.dtype, dimensions=(axis,))

    def concatenate(self, values: Sequence[Value], axis: int) -> Value:
        shape = replaced(values[0].shape, axis, sum(value.shape[axis] for value in values))
        return self.make("concatenate", values, shape, values[0].dtype, dimension=axis)

    def read(self, array: Value, starts: Sequence[Value | int], shape: Sequence[int]) -> Value:
        """`dynamic_slice`: the starts are clamped so that the slice fits."""
        return self.make("read", [array, *map(_index, starts)], shape, array.dtype)

    def write(self, array: Value, update: Value, starts: Sequence[Value | int]) -> Value:
        """`dynamic_update_slice`."""
        return self.make("write", [array, update, *map(_index, starts)], array.shape, array.dtype)

    def row(self, array: Value, index: Value) -> Value:
        """`array[index]`."""
        rest = array.shape[1:]
        return self.reshape(self.read(array, [index, *[0] * len(rest)], (1, *rest)), rest)

    def reduce(self, name: str, value: Value, axes: Sequence[int]) -> Value:
        if not axes:
            return value
        shape = [size for axis, size in enumerate(value.shape) if axis not in axes]
        return self.make(name, [value], shape, value.dtype, axes=tuple(axes))

    def dot(self, left: Value, right: Value, left_axes: Sequence[int], right_axes: Sequence[int]) -> Value:
        """Contract the given axes. The result has the other axes of `left`, then those of `right`."""
        shape = [size for axis, size in enumerate(left.shape) if axis not in left_axes]
        shape += [size for axis, size in enumerate(right.shape) if axis not in right_axes]
        numbers = (tuple(left_axes), tuple(right_axes)), ((), ())
        return self.make("dot", [left, right], shape, left.dtype, dimension_numbers=numbers, precision="highest")

    def hide(self, value: Value) -> Value:
        """The same value, which XLA's algebra cannot see into. Unlike a fence, it does not prevent fusion."""
        return self.make("optimization_barrier", [value], value.shape, value.dtype)

    def fence(self, values: Sequence[Value], platform: str) -> Sequence[Value]:
        """The same values, all computed before any is used, and opaque to XLA's optimisations."""
        return self.push(Op("fence", list(values), [value.like() for value in values], {"platform": platform}))

    def loop(
        self,
        count: Value,
        inits: Sequence[Value],
        step: Callable[["Builder", list[Value], Value], Sequence[Value]],
        source: Any = None,
    ) -> list[Value]:
        """A `for` loop whose body is `step(builder, carries, counter)`."""
        inner = Builder(depth=self.depth + 1)
        carries, counter = [value.like() for value in inits], count.like()
        body = Block([*carries, counter], inner.ops, [])
        outputs = [value.like() for value in inits]
        # The loop exists before its body does, so that `step` can ask for the range of the counter.
        op = Op("for", [*inits, count], outputs, {"carries": len(inits)}, [body], source=source)
        body.results = list(step(inner, carries, counter))
        self.ops.append(op)
        return list(outputs)

    def in_rounds(self, loop: Op, steps: int) -> list[Value]:
        """A `for` loop as one that takes `steps` of its steps at a time, and then the rest."""

        def take(out: Builder, carries: list[Value], first: Value, number: int) -> list[Value]:
            for offset in range(number):
                carries = out.inline(loop.body, [*carries, out.apply("add", first, offset) if offset else first])
            return carries

        def whole_round(inner: Builder, carries: list[Value], counter: Value) -> list[Value]:
            return take(inner, carries, inner.apply("mul", counter, steps), steps)

        def single_step(inner: Builder, carries: list[Value], counter: Value) -> list[Value]:
            return take(inner, carries, inner.apply("add", done, counter), 1)

        *inits, count = loop.inputs
        if loop.steps is None:
            rounds, rest = self.apply("div", count, steps), self.apply("rem", count, steps)
            done = self.apply("mul", rounds, steps)
        else:
            rounds, rest = (scalar(number, count.dtype) for number in divmod(loop.steps, steps))
            done = scalar(loop.steps - rest.constant, count.dtype)
        carries = self.loop(rounds, inits, whole_round, loop.source)
        if rest.constant is not None and rest.constant <= 1:
            return take(self, carries, done, int(rest.constant))
        return self.loop(rest, carries, single_step, loop.source)


def _index(start: Value | int) -> Value:
    return start if isinstance(start, Value) else scalar(start, np.int32 if abs(start) < 2**31 else np.int64)


def identity(combine: str, dtype: np.dtype) -> Value:
    """The constant that the elementwise operation `combine` leaves every number alone with."""
    if combine in ("add", "or", "mul", "and"):
        return scalar({"add": -0.0, "or": 0, "mul": 1, "and": np.int8(-1).astype(dtype)}[combine], dtype)
    if dtype.kind in "iu":
        return scalar(np.iinfo(dtype).max if combine == "min" else np.iinfo(dtype).min, dtype)
    return scalar(combine == "min" if dtype.kind == "b" else np.inf if combine == "min" else -np.inf, dtype)


def replaced(items: Sequence[Any], position: int, *new: Any) -> list[Any]:
    """The items with `new` in place of the one at `position`."""
    return [*items[:position], *new, *items[position + 1 :]]


def rewrite(block: Block, rule: Rule, *, again: bool = False, kernels: bool = True) -> None:
    """Offer every operation to the rule, inner blocks first.

    With `again`, also those that the rule makes. Without `kernels`, none inside a kernel.
    """
    mapping: dict[Value, Value] = {}

    def visit(block: Block, depth: int, offers: bool) -> None:
        out = Builder(rule if again else None, depth)
        for op in block.ops:
            op.inputs = [mapping.get(value, value) for value in op.inputs]
            for inner in op.blocks:
                visit(inner, depth + ("carries" in op.attrs), offers and (kernels or not op.kernel))
            outputs = list(op.outputs)
            replacement = rule(op, out) if offers else None
            if replacement is None:
                out.ops.append(op)
            else:
                mapping.update(zip(outputs, replacement))
        block.ops = out.ops
        block.results = [mapping.get(value, value) for value in block.results]

    visit(block, 0, True)
