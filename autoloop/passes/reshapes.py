"""Carry an array in the shape that a loop's body works on, as after `grid = flat.reshape(n, m)`.

A reshape in each step hides the reads and writes from the other passes.
"""

from collections.abc import Sequence

from autoloop.ir import LOOPS, Block, Op, Value, substitute
from autoloop.ir.builder import Builder, rewrite


def carry_reshaped(block: Block) -> None:
    rewrite(block, _reshape_carries)


def _reshape_carries(loop: Op, out: Builder) -> Sequence[Value] | None:
    if loop.name not in LOOPS:
        return None
    taken = {(op.inputs[0], op.output.shape) for op in loop.body.ops if op.name == "reshape"}
    inner = {
        position: back.operand
        for position, (param, result) in enumerate(zip(loop.body.params[: loop.carries], loop.body.results))
        if param.size > 1 and (back := result.made_by("reshape")) and (param, back.operand.shape) in taken
    }
    if not inner:
        return None
    shapes = [value.shape for value in loop.outputs]
    for position, result in inner.items():
        loop.inputs[position] = out.reshape(loop.inputs[position], result.shape)
        loop.body.results[position] = result
        for block in loop.blocks:
            old, start = block.params[position], Builder()
            block.params[position] = result.like()
            substitute(block, {old: start.reshape(block.params[position], old.shape)})
            block.ops = start.ops + block.ops
    outputs = [inner.get(position, value).like() for position, value in enumerate(loop.outputs)]
    finals = out.push(Op(loop.name, loop.inputs, outputs, loop.attrs, loop.blocks, source=loop.source))
    return [out.reshape(value, shape) for value, shape in zip(finals, shapes)]
