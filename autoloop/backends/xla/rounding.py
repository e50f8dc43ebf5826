"""Keep each rounding in a chain of float sums or products.

XLA turns `x * 0.01 * 100` into `x * 1.0`, which changes what `int` makes of it, and drops `+ 0.0`, which keeps a
negative zero. So the constants that would tempt it go behind a barrier, which costs nothing at run time. This runs
after the passes that make such constants, and cannot be switched off.
"""

from collections.abc import Sequence
from typing import Any

from autoloop.ir import Block, Op, Value
from autoloop.ir.builder import Builder, replaced, rewrite
from autoloop.passes.division import is_power_of_two
from autoloop.passes.fold import uniform


def keep_rounding(block: Block) -> None:
    rewrite(block, _guard)


def _guard(op: Op, out: Builder) -> Sequence[Value] | None:
    if op.name not in ("add", "sub", "mul") or op.output.kind != "f":
        return None
    for side, value in enumerate(op.inputs):
        if _unmoved(value).data is not None and _tempts(op.name, uniform(value), _unmoved(op.inputs[1 - side])):
            return [out.remake(op, replaced(op.inputs, side, _hidden(value, out)), op.output.shape)]
    return None


def _tempts(name: str, number: Any, other: Value) -> bool:
    if name == "mul":
        return number is None or not is_power_of_two(number)
    return number == 0 or other.made_by("add", "sub") is not None


def _unmoved(value: Value) -> Value:
    while op := value.made_by("broadcast", "reshape", "transpose"):
        value = op.inputs[0]
    return value


def _hidden(value: Value, out: Builder) -> Value:
    """A barrier around a broadcast could make XLA store it, so it goes around the constant itself."""
    if value.op is None:
        return out.hide(value)
    return out.remake(value.op, [_hidden(value.op.inputs[0], out)], value.shape)
