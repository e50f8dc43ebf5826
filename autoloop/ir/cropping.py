"""Arrays whose lengths are known only at run time, as native code holds them.

A shape gives only a bound for each axis, and the items past the length do not exist. An elementwise operation is as
long as its shortest operand, and what is merely repeated or counted along an axis is as long as the bound. Only native
kernels have these operations, so they need no rules for derivatives, batches or XLA.
"""

from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.core import Primitive

from autoloop.ir.nodes import Op, Value

MOST_GROWN_BYTES = 2**31  # A loop that appends for ever must not take the machine down.
OPEN = 1 << 40
"""The bound of an axis that has none. Nothing may walk or allocate so many items."""

PRIMITIVES = {name: Primitive(f"autoloop_{name}") for name in ("window", "patch", "extend", "regroup", "length")}
for _primitive in PRIMITIVES.values():
    _primitive.def_abstract_eval(lambda array, *rest, shape, **params: jax.core.ShapedArray(shape, array.dtype))
PRIMITIVES["length"].def_abstract_eval(lambda array, axis: jax.core.ShapedArray((), "int64"))

Walk = tuple[Any, Any, Any]
"""Along one axis: the first position, the step and the number of items."""


def window(array: Any, walks: dict[int, Walk], shape: Sequence[int]) -> Any:
    """The items that the walks visit along their axes. A walk that would leave the array is empty."""
    return PRIMITIVES["window"].bind(array, *_numbers(list(walks.values())), axes=tuple(walks), shape=tuple(shape))


def patch(array: Any, update: Any, walks: Sequence[Walk]) -> Any:
    """`array` with `update` in a window, which has a walk along every axis."""
    axes = tuple(range(array.ndim))
    return PRIMITIVES["patch"].bind(array, update, *_numbers(walks), axes=axes, shape=array.shape)


def extend(array: Any, length: Any, bound: int, most_bytes: int = MOST_GROWN_BYTES) -> Any:
    """`array` with this many rows, of which the new ones hold anything. It takes constant time on average."""
    return PRIMITIVES["extend"].bind(array, length, shape=(bound, *array.shape[1:]), most_bytes=most_bytes)


def regroup(array: Any, lengths: Sequence[Any], shape: Sequence[int]) -> Any:
    """`reshape`, by the lengths and not by the bounds."""
    return PRIMITIVES["regroup"].bind(array, *lengths, shape=tuple(shape))


def length(array: Any, axis: int) -> Any:
    return PRIMITIVES["length"].bind(array, axis=axis)


def _numbers(walks: Sequence[Walk]) -> list[Any]:
    return [number for walk in walks for number in walk]


def walks_of(op: Op) -> dict[int, tuple[Value, ...]]:
    """Of a `window` or a `patch`."""
    return {axis: tuple(op.numbers[3 * k : 3 * k + 3]) for k, axis in enumerate(op.attrs["axes"])}


def is_open(shape: Sequence[int]) -> bool:
    return any(size >= OPEN for size in shape)
