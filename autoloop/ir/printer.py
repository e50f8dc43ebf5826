"""A block as text, for people who work on the compiler."""

from collections.abc import Iterator, Sequence

from autoloop.ir.nodes import Block, Op, Value
from autoloop.ir.operations import OPERANDS


def text(block: Block) -> str:
    return "\n".join(_Printer().block(block, ""))


class _Printer:
    def __init__(self) -> None:
        self.numbers: dict[Value, int] = {}

    def name(self, value: Value) -> str:
        if value.constant is not None:
            return str(value.constant)
        return f"{'v' if value.data is None else 'constant'}{self.numbers.setdefault(value, len(self.numbers))}"

    def names(self, values: Sequence[Value]) -> str:
        return ", ".join(map(self.name, values))

    def declared(self, values: Sequence[Value]) -> str:
        return ", ".join(f"{self.name(value)}: {value.dtype}{list(value.shape) or ''}" for value in values)

    def block(self, block: Block, indent: str) -> Iterator[str]:
        yield f"{indent}block({self.declared(block.params)})"
        for op in block.ops:
            name = op.attrs["equation"].primitive.name if op.name == "opaque" else op.name
            outputs = f"{self.declared(op.outputs)} = " if op.outputs else ""
            yield f"{indent}  {outputs}{name}({', '.join(self.arguments(op))})"
            for inner in op.blocks:
                yield from self.block(inner, indent + "    ")
        yield f"{indent}  return {self.names(block.results)}"

    def arguments(self, op: Op) -> Iterator[str]:
        if "carries" in op.attrs:
            yield f"inits=[{self.names(op.inits)}]"
            if rest := op.inputs[op.carries :]:
                yield f"count={self.name(op.count)}" if op.name == "for" else f"xs=[{self.names(rest)}]"
        else:
            for place, name in enumerate(OPERANDS.get(op.name, ("*inputs",))):
                if name.startswith("*"):
                    yield f"{name[1:]}=[{self.names(op.inputs[place:])}]"
                else:
                    yield ("" if name in ("operand", "left", "right") else f"{name}=") + self.name(op.inputs[place])
        hidden = ("equation", "carries", "update_jaxpr")
        yield from (f"{key}={value}" for key, value in op.attrs.items() if value is not None and key not in hidden)
