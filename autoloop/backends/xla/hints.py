"""All that relies on how XLA behaves today and is not documented. The tests check the compiled program."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata


def one_kernel(function: Callable[[Sequence[Any]], Sequence[Any]], arrays: Sequence[Any]) -> Sequence[Any]:
    """`function(arrays)`, as one piece of machine code where XLA's CPU runtime would dispatch each operation.

    The function may close over constants only. XLA aborts the process on a kernel with an unused parameter, and can
    itself make one unused in two ways. It may optimise the last use away, so a fence inside uses them all, and a token
    that passes it is kept among the results by another. And it copies constant arguments into the callee, so they pass
    a fence outside, along with that token, which it cannot fold.
    """

    def kernel(arrays: Sequence[Any]) -> Sequence[Any]:
        *arrays, token = fence(arrays, "cpu")
        return [*function(arrays), token]

    token = fence([lax.iota(np.int32, 2)], "cpu")  # A call is folded only if some operand is a constant.
    results = jax.jit(kernel)(fence([*arrays, *token], "cpu"))
    return fence(set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false"), "cpu")[:-1]


def fence(arrays: Sequence[Any], platform: str) -> Sequence[Any]:
    """The same arrays, all computed before any is used.

    For the CPU, JAX 0.10 drops an `optimization_barrier` before it fuses operations. A call that may not be inlined
    survives, and costs nothing.
    """
    if platform != "cpu":
        return lax.optimization_barrier(list(arrays))
    return set_xla_metadata(_fence(list(arrays)), inlineable="false")


@jax.jit
def _fence(arrays: list[Any]) -> list[Any]:
    return lax.optimization_barrier(arrays)


def streamed_reduce(array: Any, identity: Any, combine: Callable[[Any, Any], Any], axes: Sequence[int]) -> Any:
    """A reduction in one vectorised pass that is fused with the computation of `array`.

    On the CPU, XLA stores the operand of a plain reduction and then adds it up in scalar code, or calls a library,
    which one kernel cannot do. It leaves a reduction of two arrays alone. LLVM removes the second, which is all false.
    """
    result, never = lax.reduce(
        (array, lax.full(array.shape, False)),
        (identity, np.False_),
        lambda left, right: (combine(left[0], right[0]), lax.bitwise_or(left[1], right[1])),
        axes,
    )
    return lax.select(never, lax.full_like(result, identity), result)
