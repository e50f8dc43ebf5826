"""Take out of loops the carries that never change, and out of conditionals what every branch returns alike."""

from collections.abc import Sequence

from autoloop.ir import LOOPS, Block, Op, Value, keep_carries, substitute
from autoloop.ir.builder import Builder, rewrite


def forward(block: Block) -> None:
    rewrite(block, _forward)


def _forward(op: Op, out: Builder) -> Sequence[Value] | None:
    known: dict[int, Value] = {}
    outputs = list(op.outputs)
    if op.name == "cond":
        for position, results in enumerate(zip(*(branch.results for branch in op.blocks))):
            if len(set(results)) == 1:
                known[position] = results[0]
        op.outputs = _without(op.outputs, known)
        for branch in op.blocks:
            branch.results = _without(branch.results, known)
    elif op.name in LOOPS:
        for position in range(op.carries):
            if op.body.results[position] in (op.body.params[position], op.inputs[position]):
                known[position] = op.inputs[position]
        if known:
            for inner in op.blocks:
                substitute(inner, {inner.params[position]: value for position, value in known.items()})
            keep_carries(op, [position not in known for position in range(op.carries)])
    if not known:
        return None
    out.push(op)
    return [known.get(position, value) for position, value in enumerate(outputs)]


def _without(values: list[Value], positions: dict[int, Value]) -> list[Value]:
    return [value for position, value in enumerate(values) if position not in positions]
