"""Copying and changing blocks."""

from collections.abc import Sequence

from autoloop.ir.nodes import Block, Op, Value


def substitute(block: Block, mapping: dict[Value, Value]) -> None:
    for op in block.ops:
        op.inputs = [mapping.get(value, value) for value in op.inputs]
        for inner in op.blocks:
            substitute(inner, mapping)
    block.results = [mapping.get(value, value) for value in block.results]


def copy_op(op: Op, mapping: dict[Value, Value]) -> Op:
    """A copy with its operands mapped. The copies of its values are added to `mapping`."""
    blocks = [copy_block(block, mapping) for block in op.blocks]
    inputs = [mapping.get(value, value) for value in op.inputs]
    outputs = [value.like() for value in op.outputs]
    mapping.update(zip(op.outputs, outputs))
    return type(op)(op.name, inputs, outputs, dict(op.attrs), blocks, op.primitive, op.source)


def copy_block(block: Block, mapping: dict[Value, Value]) -> Block:
    params = [value.like() for value in block.params]
    mapping.update(zip(block.params, params))
    ops = [copy_op(op, mapping) for op in block.ops]
    return Block(params, ops, [mapping.get(value, value) for value in block.results])


def keep_carries(loop: Op, keep: Sequence[bool]) -> None:
    """Remove from a loop the carries that `keep` does not mark."""

    def kept(values: list[Value]) -> list[Value]:
        return [value for value, wanted in zip(values, keep) if wanted] + values[len(keep) :]

    loop.inputs, loop.outputs, loop.body.results = kept(loop.inputs), kept(loop.outputs), kept(loop.body.results)
    for block in loop.blocks:
        block.params = kept(block.params)
    loop.attrs["carries"] = sum(keep)
