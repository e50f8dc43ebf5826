"""The form in which the passes see a program.

A jaxpr is read into it once and traced back once, however many passes run. It differs from a jaxpr in three ways:
a nested block uses outer values directly, so moving work in or out changes no signature; there are no weak types;
and the spellings that vary between JAX versions have one name each.

Control flow, with `n = op.carries`:

    name    inputs          blocks       parameters of a block   results of the body   outputs
    scan    n inits, xs     body         n carries, x            n carries, y          n finals, ys
    for     n inits, count  body         n carries, counter      n carries             n finals
    while   n inits         test, body   n carries               n carries             n finals
    cond    index or bool   branches     none                    as the outputs
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


LOOPS = _names("scan for while")
COMPARISONS = _names("lt le gt ge eq ne")
TRANSCENDENTAL = _names(
    "exp exp2 expm1 log log2 log1p pow sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh "
    "logistic cbrt erf erfc erf_inv lgamma digamma"
)
ELEMENTWISE = (
    COMPARISONS
    | TRANSCENDENTAL
    | _names(
        "add sub mul div rem neg abs sign max min clamp and or xor not select_n convert floor ceil round sqrt rsqrt "
        "square integer_pow is_finite nextafter real imag complex conj shift_left shift_right_logical "
        "shift_right_arithmetic population_count clz mulhi stop_gradient "
        "bitcast_convert_type one_minus_square reduce_precision"
    )
)
REDUCTION_OF = {"add": "reduce_sum", "mul": "reduce_prod"} | {
    name: f"reduce_{name}" for name in ("max", "min", "and", "or")
}
REDUCTIONS = {reduction: combine for combine, reduction in REDUCTION_OF.items()}
CUMULATIVE = _names("cumsum cumprod cummax cummin")
SCATTERS = _names("scatter scatter-add scatter-sub scatter-mul scatter-min scatter-max")
MOVES = _names("read write reshape broadcast transpose iota concatenate slice rev pad gather")
# Operations that the passes understand: they have no effect, cannot fail and always end. The rest are "opaque".
PURE = ELEMENTWISE.union(REDUCTIONS, CUMULATIVE, SCATTERS, MOVES, _names("dot argmax argmin sort optimization_barrier"))


class Value:
    """An array: the output of `op`, a parameter of a block of `binder`, a constant `data`, or a program input."""

    __slots__ = ("binder", "data", "dtype", "op", "shape")

    def __init__(self, shape: Iterable[int], dtype: Any, data: Any = None) -> None:
        self.shape = tuple(shape)
        self.dtype = dtype
        self.data = data
        self.op: Op | None = None
        self.binder: Op | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def kind(self) -> str:
        """NumPy's letter for the type, and "?" for random keys, tokens and other things that are not numbers."""
        if not isinstance(self.dtype, np.dtype) or self.dtype.names is not None:
            return "?"
        if self.dtype.kind == "V":
            return "f" if "float" in self.dtype.name else "?"
        return self.dtype.kind

    @property
    def constant(self) -> Any:
        """The value of a constant scalar, or None."""
        return self.data if isinstance(self.data, np.generic) else None

    def made_by(self, *names: str) -> Op | None:
        return self.op if self.op is not None and self.op.name in names else None

    def like(self) -> Value:
        return Value(self.shape, self.dtype)


def scalar(number: Any, dtype: Any) -> Value:
    """A constant. Equal constants are one object, so they compare by identity as other values do."""
    array = np.asarray(number, dtype)
    return _interned(array.tobytes(), array.dtype)


@functools.lru_cache(maxsize=4096)
def _interned(bits: bytes, dtype: np.dtype) -> Value:
    return Value((), dtype, np.frombuffer(bits, dtype)[0])


@dataclass(eq=False)
class Block:
    params: list[Value]
    ops: list[Op]
    results: list[Value]


@dataclass(eq=False, slots=True)
class Op:
    name: str
    inputs: list[Value]
    outputs: list[Value]
    attrs: dict[str, Any] = field(default_factory=dict)
    blocks: Sequence[Block] = ()
    primitive: Any = None  # If set, the operation is `primitive.bind(*inputs, **attrs)`.
    source: Any = None  # JAX's record of the user's line and the name stack.
    kernel: bool = False  # Whether a loop is compiled as one piece.

    def __post_init__(self) -> None:
        for value in self.outputs:
            value.op = self
        for block in self.blocks:
            for value in block.params:
                value.binder = self

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def body(self) -> Block:
        return self.blocks[-1]

    @property
    def carries(self) -> int:
        return self.attrs["carries"]

    @property
    def steps(self) -> int | None:
        """How often a loop runs, if that is known."""
        if self.name == "for" and self.inputs[-1].constant is not None:
            return max(int(self.inputs[-1].constant), 0)
        return self.attrs["length"] if self.name == "scan" else None

    @property
    def scope(self) -> str:
        return "" if self.source is None else str(self.source.name_stack)


def walk(ops: Iterable[Op]) -> Iterator[Op]:
    """The operations and all those nested in them, in program order."""
    for op in ops:
        yield op
        for block in op.blocks:
            yield from walk(block.ops)


def is_simple(block: Block) -> bool:
    """Whether the block is straight-line code that is safe to run when it need not."""
    return all(op.name in PURE for op in block.ops)


def is_transcendental(op: Op) -> bool:
    """Whether each element costs a call of a mathematical function, or as much."""
    return op.name in TRANSCENDENTAL or (op.name in ("abs", "sqrt", "div") and op.inputs[0].kind == "c")


def use_counts(block: Block) -> Counter[Value]:
    """How often each value is used, at any depth."""
    counts = Counter(block.results)
    for op in walk(block.ops):
        counts.update(op.inputs)
        for inner in op.blocks:
            counts.update(inner.results)
    return counts


def has_effects(op: Op) -> bool:
    return any(inner.name == "opaque" and inner.attrs["equation"].effects for inner in walk([op]))


def operands(op: Op) -> list[Value]:
    """The inputs of `op`, and the outer values that its blocks use."""
    if not op.blocks:
        return op.inputs
    used = dict.fromkeys(op.inputs)
    for block in op.blocks:
        used.update(dict.fromkeys(free_values(block)))
    return list(used)


def free_values(block: Block) -> list[Value]:
    used = dict.fromkeys(value for op in block.ops for value in operands(op))
    used.update(dict.fromkeys(block.results))
    own = defined(block)
    return [value for value in used if value not in own]


def defined(block: Block) -> set[Value]:
    """The values that belong to the block itself."""
    return {*block.params, *(value for op in block.ops for value in op.outputs)}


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
    return Op(op.name, inputs, outputs, dict(op.attrs), blocks, op.primitive, op.source)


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


def origin(value: Value, block: Block) -> Value:
    """The parameter, outer value or new array that `block` turned into `value` by updating parts of it."""
    own = set(block.ops)
    while (op := value.op) is not None and op in own:
        position = op.outputs.index(value)
        if op.name == "write" or op.name in SCATTERS:
            value = op.inputs[0]
        elif op.name in LOOPS and position < op.carries:
            if origin(op.body.results[position], op.body) is not op.body.params[position]:
                break
            value = op.inputs[position]
        elif op.name == "cond":
            sources = {origin(branch.results[position], branch) for branch in op.blocks}
            if len(sources) > 1:
                break
            value = sources.pop()
        else:
            break
    return value


def dependents(block: Block, seeds: Iterable[Value]) -> set[Value]:
    """The seeds and every value in the block, at any depth, that is computed from one."""
    found = set(seeds)

    def visit(ops: list[Op]) -> None:
        for op in ops:
            if op.name in LOOPS:
                visit_loop(op)
            elif op.blocks:
                for branch in op.blocks:
                    visit(branch.ops)
                for position, output in enumerate(op.outputs):
                    if not found.isdisjoint([*op.inputs, *(branch.results[position] for branch in op.blocks)]):
                        found.add(output)
            elif not found.isdisjoint(op.inputs):
                found.update(op.outputs)

    def visit_loop(loop: Op) -> None:
        # Starting from what an earlier visit found keeps a deep nest from taking exponential time.
        pairs = enumerate(zip(loop.inputs, loop.body.params))
        reached = {position for position, (value, param) in pairs if value in found or param in found}
        while True:
            for inner in loop.blocks:
                found.update(inner.params[position] for position in reached)
                visit(inner.ops)
            more = {position for position in range(loop.carries) if loop.body.results[position] in found}
            if more <= reached:
                break
            reached |= more
        control = loop.blocks[0].results if loop.name == "while" else loop.inputs[loop.carries :]
        controlled = not found.isdisjoint(control)
        for position, (output, result) in enumerate(zip(loop.outputs, loop.body.results)):
            if controlled or position in reached or result in found:
                found.add(output)

    visit(block.ops)
    return found
