"""Gradients and batches of scalar loops, in units of one plain run by Numba.

Run it with `python benchmarks/derivatives.py` on a quiet machine.
"""

import argparse
import math
import statistics
import timeit

import jax
import numba
import numpy as np

from autoloop import autojit

ROWS = 16


def warping_table(x):
    n = len(x) // 2
    table = np.full((n + 1, n + 1), 1e30)
    table[0, 0] = 0.0
    for i in range(1, n + 1):
        for j in range(max(1, i - n // 2), min(n, i + n // 2) + 1):
            table[i, j] = (x[i - 1] - x[n + j - 1]) ** 2 + min(table[i - 1, j], table[i, j - 1], table[i - 1, j - 1])
    return table[n, n]


def elimination(a):
    a = a.copy()
    n = len(a)
    for k in range(n - 1):
        pivot = a[k, k] + n
        if pivot <= 0:
            break
        for i in range(k + 1, n):
            a[i, k] /= pivot
            for j in range(k + 1, n):
                a[i, j] -= a[i, k] * a[k, j]
    return a.sum()


def stencil(u):
    u = u.copy()
    for _ in range(10):
        for i in range(1, len(u) - 1):
            for j in range(1, len(u) - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) - 0.01 * u[i, j] ** 2
    return u.sum()


def newton(x):
    total = 0.0
    for i in range(len(x)):
        angle, error = 3.0, 1.0
        while abs(error) > 1e-12:
            error = angle - 0.9 * math.sin(angle) - x[i]
            angle -= error / (1 - 0.9 * math.cos(angle))
        total += angle
    return total


def pair_forces(p):
    energy = 0.0
    for i in range(len(p)):
        for j in range(i):
            r2 = (p[i, 0] - p[j, 0]) ** 2 + (p[i, 1] - p[j, 1]) ** 2 + (p[i, 2] - p[j, 2]) ** 2
            if r2 < 0.5:
                energy += 1 / math.sqrt(r2 + 0.01)
    return energy


def scatter(x):
    grid = np.zeros(257)
    for i in range(len(x)):
        cell = int(x[i] * 256)
        share = x[i] * 256 - cell
        grid[cell] += 1 - share
        grid[cell + 1] += share
    return (grid * grid).sum()


def threshold_model(rain):
    store, flow = 0.0, 0.0
    for i in range(len(rain)):
        store += rain[i] - 0.2 * store
        if store > 2.5:
            flow += (store - 2.5) ** 2
            store = 2.5 - 0.1 * rain[i]
    return flow


def long_memory(x):
    y = np.zeros(len(x))
    for i in range(len(x)):
        total = x[i]
        for j in range(i):
            total -= y[j] * x[i - j] / len(x)
        y[i] = total
    return y.sum()


def shapes(steps):
    """Of each kernel's argument, for about so many times the steps."""
    root, cube = (lambda n, power=power: round(n * steps**power) for power in (1 / 2, 1 / 3))
    return {
        warping_table: (2 * root(400),),
        elimination: (cube(100),) * 2,
        stencil: (root(130),) * 2,
        newton: (5_000 * steps,),
        pair_forces: (root(600), 3),
        scatter: (200_000 * steps,),
        threshold_model: (200_000 * steps,),
        long_memory: (root(800),),
    }


def seconds(function, argument):
    timer = timeit.Timer(lambda: jax.block_until_ready(function(argument)))
    timer.timeit(1)
    return min(timer.repeat(15, 1))


def compare(kernel, shape, large_shape):
    rng, peer, fast = np.random.default_rng(0), numba.njit(kernel), autojit(kernel)
    rows, large = rng.random((ROWS, *shape)), rng.random(large_shape)
    gradient, batch = jax.jit(jax.grad(fast)), jax.jit(jax.vmap(fast))
    np.testing.assert_allclose(batch(rows), list(map(peer, rows)))
    nudge = 1e-7 * rows[1]
    np.testing.assert_allclose(
        2 * np.vdot(gradient(rows[0]), nudge), peer(rows[0] + nudge) - peer(rows[0] - nudge), 0.05
    )
    plain = seconds(lambda rows: list(map(peer, rows)), rows) / ROWS
    once, tenfold = (seconds(gradient, jax.device_put(each)) for each in (rows[0], large))
    row = seconds(batch, jax.device_put(rows)) / ROWS
    print(f"| {kernel.__name__} | {plain * 1e3:.2f} | {once / plain:.1f} | {tenfold / once:.1f} | {row / plain:.2f} |")
    return once / plain, row / plain


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only kernels whose name holds this text")
    wanted, large = parser.parse_args().k, shapes(10)
    print("| Loop | Numba, ms | Gradient | Its growth at 10x the steps | A row of `vmap` |\n|---|--:|--:|--:|--:|")
    costs = [compare(kernel, shape, large[kernel]) for kernel, shape in shapes(1).items() if wanted in kernel.__name__]
    print("| Geometric mean | | {:.1f} | | {:.2f} |".format(*map(statistics.geometric_mean, zip(*costs))))


if __name__ == "__main__":
    with jax.enable_x64(True):
        main()
