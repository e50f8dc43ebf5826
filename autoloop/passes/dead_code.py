"""Remove what no result needs: operations, carries, stacked inputs and outputs, and outputs of conditionals."""

from autoloop.ir import Block, Op, Value, has_effects, keep_carries, walk


def remove_dead_code(block: Block, *, effects: bool = True) -> set[Value]:
    """Returns the values still in use. Without `effects`, having an effect does not keep an operation."""
    live: set[Value] = set()
    needed: set[Op] = set()
    pending = list(block.results)

    def need(op: Op) -> None:
        if op in needed:
            return
        needed.add(op)
        if op.name == "while":
            pending.extend(op.blocks[0].results)
        elif op.name == "for":
            pending.append(op.inputs[-1])
        elif op.name != "scan":
            pending.extend(op.inputs)

    def need_carry(loop: Op, position: int) -> None:
        pending.extend([loop.inputs[position], loop.body.results[position]])
        pending.extend(inner.params[position] for inner in loop.blocks)

    # A trial block may use values from outside, whose producers are not ours to follow.
    own = set(walk(block.ops))
    for op in own:
        if effects and has_effects(op):
            need(op)
    while pending:
        value = pending.pop()
        if value in live:
            continue
        live.add(value)
        if (maker := value.op) is not None and maker in own:
            need(maker)
            if maker.blocks:
                position = maker.outputs.index(value)
                if position < maker.attrs.get("carries", 0):
                    need_carry(maker, position)
                else:
                    pending.extend(inner.results[position] for inner in maker.blocks)
        elif (loop := value.binder) is not None and loop in own:
            position = next(inner.params.index(value) for inner in loop.blocks if value in inner.params)
            if position < loop.carries:
                need_carry(loop, position)
            else:
                pending.append(loop.inputs[position])
    _sweep(block, needed, live)
    return live


def _sweep(block: Block, needed: set[Op], live: set[Value]) -> None:
    block.ops = [op for op in block.ops if op in needed]
    for op in block.ops:
        if not op.blocks:
            continue
        carries = 0
        if "carries" in op.attrs:
            keep_carries(op, [value in live for value in op.body.params[: op.carries]])
            carries = op.carries
        if op.name == "scan":
            op.inputs = [value for value, param in zip(op.inputs, op.body.params) if param in live]
            op.body.params = [param for param in op.body.params if param in live]
        if op.name != "while":
            keep = [position < carries or value in live for position, value in enumerate(op.outputs)]
            op.outputs = [value for value, wanted in zip(op.outputs, keep) if wanted]
            for inner in op.blocks:
                inner.results = [value for value, wanted in zip(inner.results, keep) if wanted]
        for inner in op.blocks:
            _sweep(inner, needed, live)
