"""Simulations that draw one number at a time, beside Numba: from a `Generator`, and from `np.random` itself."""

import statistics

import jax
import jax.numpy as jnp
import numba
import numpy as np
from timing import measure

from autoloop import autojit


def metropolis(rng, steps):
    x = total = 0.0
    for _ in range(steps):
        y = x + rng.normal()
        if np.log(rng.random()) < (x * x - y * y) / 2:
            x = y
        total += x * x
    return total


def gillespie(rng, events):
    t, count = 0.0, 10
    for _ in range(events):
        rate = 5.0 + 0.1 * count
        t += rng.exponential(1 / rate)
        count += 1 if rng.random() * rate < 5.0 else -1
    return t


def ising(spins, beta, flips):
    n = len(spins)
    for _ in range(flips):
        r, c = np.random.randint(0, n), np.random.randint(0, n)
        gain = 2 * spins[r, c] * (spins[r - 1, c] + spins[(r + 1) % n, c] + spins[r, c - 1] + spins[r, (c + 1) % n])
        if gain <= 0 or np.random.random() < np.exp(-beta * gain):
            spins[r, c] = -spins[r, c]
    return spins.sum()


def bootstrap(rng, sample, repeats):
    means = np.zeros(repeats)
    for k in range(repeats):
        for _ in range(len(sample)):
            means[k] += sample[rng.integers(0, len(sample))] / len(sample)
    return means


def option_paths(paths, days):
    total = 0.0
    for _ in range(paths):
        level = 100.0
        for _ in range(days):
            level *= np.exp(0.02 * np.random.normal() - 0.0002)
        total += max(level - 100, 0.0)
    return total


def metropolis_with_keys(key, steps):
    x = total = 0.0
    for _ in range(steps):
        key, first, second = jax.random.split(key, 3)
        y = x + jax.random.normal(first)
        if jnp.log(jax.random.uniform(second)) < (x * x - y * y) / 2:
            x = y
        total += x * x
    return total


def main():
    rng, speeds = np.random.default_rng(0), []
    for kernel, args in {
        metropolis: (rng, 500_000),
        gillespie: (rng, 500_000),
        ising: (np.ones((64, 64), np.int64), 0.4, 500_000),
        bootstrap: (rng, rng.random(1000), 500),
        option_paths: (5000, 100),
    }.items():
        ours, theirs = (measure(compiler(kernel), args, 10) for compiler in (autojit, numba.njit))
        speeds.append(theirs.best / ours.best)
        print(
            f"{kernel.__name__}: {ours.best * 1e3:.2f} ms, {speeds[-1]:.2f}x Numba; "
            f"first call {ours.first:.2f} s, Numba's {theirs.first:.2f} s"
        )
    print(f"{statistics.geometric_mean(speeds):.2f}x Numba, the worst {min(speeds):.2f}x")
    theirs = measure(numba.njit(metropolis), (rng, 500_000), 10).best
    with jax.enable_x64(True):
        for backend in "native", "xla":
            ours = measure(autojit(metropolis_with_keys, backend=backend), (jax.random.key(0), 500_000)).best
            print(f"metropolis with jax.random, {backend}: {theirs / ours:.2f}x Numba")


if __name__ == "__main__":
    main()
