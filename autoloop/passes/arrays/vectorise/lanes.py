"""The body of a loop for many steps at once. A value that differs between steps gains a leading axis of lanes."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from autoloop.ir import ELEMENTWISE, REDUCTION_OF, REDUCTIONS, SCATTERS, Block, Op, Value, copy_op, scalar
from autoloop.ir.builder import Builder, identity, replaced
from autoloop.ir.ranges import Affine
from autoloop.ir.reader import trace
from autoloop.ir.writer import perform
from autoloop.passes.arrays.vectorise.carries import Plan
from autoloop.passes.arrays.vectorise.slabs import MAX_STACKED_WINDOW, Slab
from autoloop.passes.dependence import place


class Unsupported(Exception):
    """The body has something with no form for many lanes."""


class Lanes:
    """The steps from `first` to `first + count`."""

    def __init__(self, plan: Plan, out: Builder, first: Value, count: int) -> None:
        self.plan, self.out, self.first, self.count = plan, out, first, count
        self.counter = plan.loop.body.params[-1]
        self.values: dict[Value, Value] = {}

    def get(self, value: Value) -> Value:
        return self.values.get(value, value)

    def is_wide(self, value: Value) -> bool:
        return self.get(value).ndim > value.ndim

    def wide(self, value: Value, shape: Sequence[int] | None = None) -> Value:
        """The value with an axis of lanes, and within a lane broadcast to `shape`."""
        full = (self.count, *(value.shape if shape is None else shape))
        axes = [0] * self.is_wide(value) + list(range(len(full) - value.ndim, len(full)))
        return self.out.broadcast(self.get(value), full, axes)

    def run(self, olds: list[Value]) -> list[Value]:
        plan, out, body = self.plan, self.out, self.plan.loop.body
        self.values.update(zip(body.params, olds))
        self.values[self.counter] = out.apply("add", out.iota([self.count], 0, self.counter.dtype), self.first)
        for position, combine in plan.totals.items():
            self.start_from(identity(combine, olds[position].dtype), body.params[position])
        for pick in plan.picks:
            if pick.kind == "failure":
                self.start_from(scalar(0, pick.key.dtype), body.params[pick.positions[0]])
        self.block(body)

        news = [self.get(result) for result in body.results]
        for position in plan.last:
            if self.is_wide(body.results[position]):
                news[position] = out.row(news[position], scalar(self.count - 1, self.counter.dtype))
        for position, combine in plan.totals.items():
            news[position] = self.accumulate(combine, olds[position], body.results[position])
        for pick in plan.picks:
            candidates = [self.wide(candidate) for candidate in pick.candidates]
            chosen = pick.resolve(out, self.wide(pick.key), candidates, [olds[each] for each in pick.positions])
            for position, value in zip(pick.positions, chosen):
                news[position] = value
        return news

    def start_from(self, constant: Value, value: Value) -> None:
        self.values[value] = self.out.expand(constant, value.shape)

    def accumulate(self, combine: str, old: Value, term: Value) -> Value:
        # Reshapes are put off until after the reduction, so that it meets the products that it adds up.
        while term in self.plan.varying and (reshape := term.made_by("reshape")):
            term = reshape.operand
        if term.kind == "b":
            combine = {"max": "or", "min": "and"}.get(combine, combine)
        total = self.out.reduce(REDUCTION_OF[combine], self.wide(term), [0])
        return self.out.apply(combine, old, self.out.reshape(total, old.shape))

    def block(self, block: Block) -> None:
        for op in block.ops:
            if op.name == "for":
                self.values.update(zip(op.outputs, self.loop(op)))
            elif op.name == "read" and op in self.plan.accumulating:
                self.start_from(identity(self.plan.accumulating[op], op.output.dtype), op.output)
            elif op.name == "write" and op.output in self.plan.arrays:
                self.values[op.output] = self.shared_write(op)
            elif any(map(self.is_wide, op.inputs)):
                self.values.update(zip(op.outputs, self.widen(op)))
            else:
                self.out.push(copy_op(op, self.values))

    def loop(self, loop: Op) -> list[Value]:
        """An inner loop stays sequential, and each of its steps serves all lanes."""
        if self.is_wide(loop.count):
            raise Unsupported

        def carried(values: list[Value]) -> list[Value]:
            return [
                self.wide(value) if param in self.plan.varying and param not in self.plan.arrays else self.get(value)
                for param, value in zip(loop.body.params[:-1], values)
            ]

        def step(inner: Builder, carries: list[Value], counter: Value) -> list[Value]:
            outer, self.out = self.out, inner
            self.values.update(zip(loop.body.params, [*carries, counter]))
            self.block(loop.body)
            results = carried(loop.body.results)
            self.out = outer
            return results

        return self.out.loop(self.get(loop.count), carried(loop.inputs), step, loop.source)

    def widen(self, op: Op) -> Sequence[Value]:
        out, source = self.out, self.get(op.inputs[0])
        shape = (self.count, *op.output.shape)
        if op.name in ELEMENTWISE:
            inputs = [
                self.wide(value, shape[1:]) if value.shape or self.is_wide(value) else self.get(value)
                for value in op.inputs
            ]
            if op.name == "select_n":
                return [out.select(*inputs)]
            return [out.remake(op, inputs, shape)]
        if op.name in REDUCTIONS:
            return [out.reduce(op.name, source, [axis + 1 for axis in op.attrs["axes"]])]
        match op.name:
            case "reshape":
                return [out.reshape(source, shape)]
            case "broadcast":
                return [out.broadcast(source, shape, [0, *(axis + 1 for axis in op.attrs["axes"])])]
            case "transpose":
                return [out.transpose(source, [0, *(axis + 1 for axis in op.attrs["order"])])]
            case "read" if not any(map(self.is_wide, op.inputs[1:])):
                return [out.read(source, [0, *map(self.get, op.inputs[1:])], shape)]
            case "read" if not self.is_wide(op.inputs[0]) and (slab := self.slab(op)):
                if slab.width <= max(slab.pitch, MAX_STACKED_WINDOW):
                    return [slab.read(out, source)]
            case "write" if not any(map(self.is_wide, op.inputs[2:])):
                array, update, *starts = op.inputs
                return [out.write(self.wide(array), self.wide(update), [0, *map(self.get, starts)])]
        if op.name in SCATTERS:
            raise Unsupported
        axes = tuple(0 if self.is_wide(value) else None for value in op.inputs)
        return trace(out, jax.vmap(lambda *arrays: perform(op, arrays, {}), axes), *map(self.get, op.inputs))

    def slab(self, access: Op) -> Slab | None:
        starts, shape = place(access)
        moving = [axis for axis, start in enumerate(starts) if self.is_wide(start)]
        if len(moving) != 1:
            return None
        axis, ranges = moving[0], self.plan.ranges
        form = ranges.exact(starts[axis])
        step, rest = form.terms.get(self.counter, 0), form.without(self.counter)
        if not step or any(map(self.is_wide, rest.terms)):
            return None
        if not ranges.within(starts[axis], shape[axis], access.array.shape[axis]):
            return None
        lowest = Affine({self.first: step}, rest.offset + min(step, 0) * (self.count - 1))
        for value, factor in rest.terms.items():
            lowest += Affine({self.get(value): factor})
        start = lowest.build(self.out, starts[axis].dtype)
        return Slab(replaced([self.get(value) for value in starts], axis, start), shape, axis, step, self.count)

    def shared_write(self, write: Op) -> Value:
        """All lanes write to one array: each its own part, or else they add to it."""
        out, array, update = self.out, self.get(write.array), write.update
        combine, (starts, shape) = self.plan.accumulating.get(write), place(write)
        if combine and not any(map(self.is_wide, starts)):
            fixed = [self.get(start) for start in starts]
            return out.write(array, self.accumulate(combine, out.read(array, fixed, shape), update), fixed)
        updates = self.wide(update)
        if (slab := self.slab(write)) and slab.width <= slab.pitch:
            return slab.write(out, array, out.apply(combine, slab.read(out, array), updates) if combine else updates)
        if combine and array.kind == "b":
            combine = {"or": "max", "and": "min"}.get(combine, combine)
        if combine in ("and", "or"):
            raise Unsupported
        dtype = np.result_type(np.int32, *(start.dtype for start in starts))
        if dtype.kind != "i":
            raise Unsupported
        columns = [out.reshape(out.convert(self.wide(start), dtype), (self.count, 1)) for start in starts]
        axes = tuple(range(array.ndim))
        numbers = lax.ScatterDimensionNumbers(tuple(axis + 1 for axis in axes), (), axes)

        def scatter(*arrays: Any) -> Any:
            function = getattr(lax, f"scatter_{combine}" if combine else "scatter")
            return function(*arrays, numbers, unique_indices=not combine, mode="clip")

        return trace(out, scatter, array, out.concatenate(columns, 1), updates)[0]
