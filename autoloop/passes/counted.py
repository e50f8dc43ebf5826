"""Give every loop whose length is known on entry one form: a count, and a counter that runs from zero.

Carries that grow by a fixed amount become expressions of the counter, which is what the analyses of indices need.
Stacked inputs and outputs become reads and writes, as they would when JAX lowers the scan.
"""

from collections.abc import Sequence

import numpy as np

from autoloop.ir import Block, Op, Value, defined, dependents, scalar, substitute
from autoloop.ir.builder import Builder, rewrite
from autoloop.ir.ranges import Ranges, limits, stride


def count_loops(block: Block, *, every_scan: bool = False) -> None:
    """Without `every_scan`, one that asks XLA to unroll it stays as it is."""

    def rule(op: Op, out: Builder) -> Sequence[Value] | None:
        if op.name == "scan" and every_scan:
            if not op.steps:
                return op.inits + [out.full(ys.shape, 0, ys.dtype) for ys in op.outputs[op.carries :]]
            op.attrs = op.attrs | {"unroll": 1}
        return as_counted(op, out)

    rewrite(block, rule)


def as_counted(loop: Op, out: Builder, at_most: Sequence[Value] = ()) -> Sequence[Value] | None:
    """The loop as a `for`, if it can be one. It takes no more steps than any of `at_most`, which are not negative."""
    if loop.name not in ("scan", "while"):
        return None
    own = defined(loop.body)
    strides = {
        position: step for position in range(loop.carries) if (step := stride(loop, position)) and step not in own
    }
    if loop.name == "while":
        count = _while_count(loop, strides, out)
    elif loop.steps and loop.attrs["unroll"] == 1 and all(value.kind != "?" for value in loop.outputs[loop.carries :]):
        dtype = np.result_type(np.int32 if loop.steps < 2**31 else np.int64, *(s.dtype for s in strides.values()))
        count = scalar(loop.steps, dtype)
    else:
        return None
    if count is None or any(limit.dtype != count.dtype for limit in at_most):
        return None
    for limit in at_most:
        count = out.apply("min", count, limit)
    return _as_for(loop, count, strides, out)


def _as_for(loop: Op, count: Value, strides: dict[int, Value], out: Builder) -> list[Value]:
    def after(out: Builder, position: int, steps: Value) -> Value:
        first = loop.inputs[position]
        return out.apply("add", first, out.apply("mul", out.convert(steps, first.dtype), strides[position]))

    def step(inner: Builder, carries: list[Value], counter: Value) -> list[Value]:
        arguments = dict(zip(kept, carries)) | {position: after(inner, position, counter) for position in strides}
        row = inner.apply("sub", loop.attrs["length"] - 1, counter) if loop.attrs.get("reverse") else counter
        rows = [inner.row(array, row) for array in loop.inputs[loop.carries :]]
        values = [*(arguments[position] for position in range(loop.carries)), *rows]
        substitute(loop.body, dict(zip(loop.body.params, values)))
        inner.ops.extend(loop.body.ops)
        results = [loop.body.results[position] for position in kept]
        for position, (array, result) in enumerate(zip(carries, results)):
            if kept[position] >= loop.carries:
                update = inner.reshape(result, (1, *result.shape))
                results[position] = inner.write(array, update, [row, *[0] * result.ndim])
        return results

    kept = [position for position in range(len(loop.outputs)) if position not in strides]
    inits = loop.inits + [out.full(ys.shape, 0, ys.dtype) for ys in loop.outputs[loop.carries :]]
    finals = dict(zip(kept, out.loop(count, [inits[position] for position in kept], step, loop.source)))
    return [finals.get(position) or after(out, position, count) for position in range(len(loop.outputs))]


def _while_count(loop: Op, strides: dict[int, Value], out: Builder) -> Value | None:
    """The number of steps, if the test is `counter < bound` and conditions that do not change."""
    test = loop.blocks[0]
    if any(op.blocks or op.name == "opaque" for op in test.ops):
        return None
    varying = dependents(test, test.params)
    fixed, changing, pending = [], [], list(test.results)
    while pending:
        condition = pending.pop()
        if condition not in varying:
            fixed.append(condition)
        elif both := condition.made_by("and"):
            pending.extend(both.inputs)
        else:
            changing.append(condition)
    comparison = changing[0].made_by("lt", "gt") if len(changing) == 1 else None
    if comparison is None:
        return None
    lower, upper = comparison.inputs if comparison.name == "lt" else comparison.inputs[::-1]
    rising = upper not in varying
    counter, bound = (lower, upper) if rising else (upper, lower)
    if bound in varying or counter not in test.params:
        return None
    position = test.params.index(counter)
    if position not in strides or strides[position].constant != (1 if rising else -1):
        return None
    first = loop.inputs[position]
    ranges = Ranges()
    least, most = ranges.difference(bound, first) if rising else ranges.difference(first, bound)
    if least < limits(first.dtype)[0] or most > limits(first.dtype)[1]:
        return None

    bound, *fixed = out.inline(Block(test.params, test.ops, [bound, *fixed]), loop.inputs)
    count = out.apply("max", out.apply("sub", bound, first) if rising else out.apply("sub", first, bound), 0)
    for condition in fixed:
        count = out.select(condition, scalar(0, count.dtype), count)
    return count
