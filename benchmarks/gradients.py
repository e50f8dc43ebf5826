"""What gradients through loops cost, as ratios within one run.

Run it with `python benchmarks/gradients.py` on a quiet machine. It exits with 1 if a target is missed.
"""

import math
import sys
import timeit
from collections.abc import Callable
from typing import Any

import equinox.internal as eqxi
import jax
import jax.numpy as jnp
import numpy as np

from autoloop import autojit

GROWTH_TARGET = 25


def recurrence(x):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] += 0.5 * np.sin(y[i - 1]) - 0.5 * y[i // 2]
    return y.sum()


def recurrence_in_a_while(x):
    y = x.copy()
    i = 1
    while i < len(y) and y[i - 1] < 1e6:
        y[i] += 0.5 * np.sin(y[i - 1]) - 0.5 * y[i // 2]
        i += 1
    return y.sum()


def drift(y, rate, end):
    t = 0.0
    while t < end:
        y = y + 1e-5 * np.sin(rate * y + t)
        t += 1.0
    return np.sum(y)


def drift_by_equinox(y, rate, end, *, bound):
    def step(state):
        y, t = state
        return y + 1e-5 * jnp.sin(rate * y + t), t + 1.0

    y, _ = eqxi.while_loop(lambda state: state[1] < end, step, (y, 0.0), max_steps=bound, kind="checkpointed")
    return jnp.sum(y)


def measure(function: Callable[..., Any], *args: Any) -> tuple[float, int, Any]:
    """Seconds a call, peak bytes beyond the arguments, and the result, of the value and gradient."""
    args = jax.device_put(args)
    compiled = jax.jit(jax.value_and_grad(function)).lower(*args).compile()
    timer = timeit.Timer(lambda: jax.block_until_ready(compiled(*args)))
    calls = math.ceil(0.1 / timer.timeit(1))
    memory = compiled.memory_analysis()
    peak = memory.temp_size_in_bytes + memory.output_size_in_bytes
    return min(timer.repeat(5, calls)) / calls, peak, compiled(*args)


def growth() -> bool:
    print(f"Gradient of an in-place recurrence (target: under {GROWTH_TARGET}x at 10 times the size)\n")
    print("| Loop | n | ms at n | ms at 10n | Ratio |\n|---|--:|--:|--:|--:|")
    ratios = []
    for name, function in ("for", recurrence), ("while", recurrence_in_a_while):
        for n in 4_000, 40_000:
            small, large = (measure(autojit(function), np.linspace(0, 1, size))[0] for size in (n, 10 * n))
            ratios.append(large / small)
            print(f"| {name} | {n:,} | {1e3 * small:.3f} | {1e3 * large:.3f} | {ratios[-1]:.1f} |")
    return max(ratios) < GROWTH_TARGET


def against_equinox() -> bool:
    print("\nGradient of a while loop, beside Equinox's checkpointed loop given the true bound (target: 1x or more)\n")
    print("| State | Steps | autoloop ms | Equinox ms | Speed-up | autoloop KiB | Equinox KiB |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    speedups = []
    for size, steps in (1, 1_000), (1, 200_000), (16, 20_000), (1_000, 200), (1_000, 20_000), (50_000, 500):
        args = np.linspace(0.1, 1, size), 1.5, float(steps)
        ours, our_peak, got = measure(autojit(drift), *args)
        theirs, their_peak, want = measure(lambda *args, steps=steps: drift_by_equinox(*args, bound=steps), *args)
        jax.tree.map(np.testing.assert_allclose, got, want)
        speedups.append(theirs / ours)
        times = f"{1e3 * ours:.3f} | {1e3 * theirs:.3f} | {speedups[-1]:.2f}"
        print(f"| {size:,} | {steps:,} | {times} | {our_peak / 1024:,.0f} | {their_peak / 1024:,.0f} |")
    return min(speedups) >= 1


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, float64\n")
    sys.exit(0 if all([growth(), against_equinox()]) else 1)
