"""Values, blocks and operations."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from autoloop.ir.operations import OPERANDS

T = TypeVar("T")


_serials = itertools.count()


class Value:
    """An array: the output of `op`, a parameter of a block of `binder`, a constant `data`, or a program input.

    Values are ordered by age, so that a dict of them can be the state of a `lax` loop.
    """

    __slots__ = ("binder", "data", "dtype", "op", "serial", "shape")

    def __init__(self, shape: Iterable[int], dtype: Any, data: Any = None) -> None:
        self.shape = tuple(shape)
        self.dtype = dtype
        self.data = data
        self.op: Op | None = None
        self.binder: Op | None = None
        self.serial = next(_serials)

    def __lt__(self, other: Value) -> bool:
        return self.serial < other.serial

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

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


class _Operand(Generic[T]):
    """An operand by the name that `OPERANDS` gives it. It is an error to ask an operation that has none."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.places: dict[str, Any] = {
            operation: slice(place, None) if operand != name else place
            for operation, operands in OPERANDS.items()
            for place, operand in enumerate(operands)
            if operand.lstrip("*") == name
        }

    def __get__(self, op: Op, owner: type) -> T:
        return op.inputs[self.places[op.name]]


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

    operand = _Operand[Value]()
    left = _Operand[Value]()
    right = _Operand[Value]()
    array = _Operand[Value]()
    update = _Operand[Value]()
    indices = _Operand[Value]()
    starts = _Operand[list[Value]]()
    numbers = _Operand[list[Value]]()
    which = _Operand[Value]()
    cases = _Operand[list[Value]]()
    parts = _Operand[list[Value]]()
    conditions = _Operand[list[Value]]()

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
    def inits(self) -> list[Value]:
        return self.inputs[: self.carries]

    @property
    def count(self) -> Value:
        """Of a `for`."""
        return self.inputs[self.carries]

    @property
    def steps(self) -> int | None:
        """How often a loop runs, if that is known."""
        if self.name == "for" and self.count.constant is not None:
            return max(int(self.count.constant), 0)
        return self.attrs["length"] if self.name == "scan" else None

    @property
    def scope(self) -> str:
        return "" if self.source is None else str(self.source.name_stack)
