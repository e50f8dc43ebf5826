"""Turn an array that a scan only fills, one row a step, into a stacked output of the scan.

    for k in range(n): a[k + 1] = f(k)        a[1 : n + 1] = [f(k) for k in range(n)]

The loop no longer carries the array, so its derivative does not pay for the whole array in every step.
"""

from collections.abc import Sequence

from autoloop.ir import Block, Op, Value, defined, keep_carries, use_counts
from autoloop.ir.builder import Builder, replaced, rewrite
from autoloop.ir.ranges import Ranges, stride


def stack_outputs(block: Block) -> None:
    rewrite(block, _stack)


def _stack(loop: Op, out: Builder) -> Sequence[Value] | None:
    if loop.name != "scan" or not loop.steps or loop.attrs["reverse"]:
        return None
    body, ranges = loop.body, Ranges()
    uses = use_counts(body)
    filled = {}
    for position, (param, result) in enumerate(zip(body.params[: loop.carries], body.results)):
        write = result.made_by("write")
        only_written = write and write.array is param and uses[param] == uses[result] == 1
        if write and only_written and (place := _place(loop, write, ranges)):
            filled[position] = (loop.inputs[position], write, *place)
    if not filled:
        return None

    outputs = list(loop.outputs)
    keep_carries(loop, [position not in filled for position in range(loop.carries)])
    writes = {write for _, write, *_ in filled.values()}
    body.ops = [op for op in body.ops if op not in writes]
    out.push(loop)
    for position, (array, write, axis, first, step) in filled.items():
        update = write.update
        stacked = Value((loop.steps, *update.shape), update.dtype)
        stacked.op = loop
        body.results.append(update)
        loop.outputs.append(stacked)
        rows = out.move_axis(stacked if step > 0 else out.reverse(stacked, 0), 0, axis)
        rows = out.reshape(rows, replaced(update.shape, axis, loop.steps * abs(step)))
        lowest = min(first, first + step * (loop.steps - 1))
        outputs[position] = out.write(array, rows, replaced(write.starts, axis, lowest))
    return outputs


def _place(loop: Op, write: Op, ranges: Ranges) -> tuple[int, int, int] | None:
    """The axis along which the writes lie side by side, the first start, and the step from each to the next."""
    array, update, *starts = write.inputs
    own = defined(loop.body)
    moving = [axis for axis, start in enumerate(starts) if start in own]
    # Stacking along a later axis would need a transposition afterwards.
    if len(moving) != 1 or any(size != 1 for size in update.shape[: moving[0]]):
        return None
    axis = moving[0]
    form = ranges.exact(starts[axis])
    if len(form.terms) != 1 or not ranges.within(starts[axis], update.shape[axis], array.shape[axis]):
        return None
    ((counter, factor),) = form.terms.items()
    if counter not in loop.body.params[: loop.carries]:
        return None
    position = loop.body.params.index(counter)
    first, step = loop.inputs[position].constant, stride(loop, position)
    if first is None or step is None or step.constant is None or abs(factor * int(step.constant)) != update.shape[axis]:
        return None
    return axis, form.offset + factor * int(first), factor * int(step.constant)
