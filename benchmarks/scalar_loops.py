"""Scalar loops beside `numba.njit` on the same source, their growth with size, and the overhead of a call."""

import argparse
import statistics
import timeit
from pathlib import Path

import jax
import numba
import numpy as np
from kernels import cases
from timing import agree, measure, save

from autoloop import autojit


def program_bytes(fast, args):
    usage = fast.lower(*args).compile().memory_analysis()
    return usage.argument_size_in_bytes + usage.output_size_in_bytes + usage.temp_size_in_bytes


def compare(kernel, args, large_args, power):
    fast, peer = autojit(kernel), numba.njit(kernel)
    ours, theirs = measure(fast, args, 9), measure(peer, args, 9)
    large, their_large = measure(fast, large_args, 3), measure(peer, large_args, 3)
    if not agree(ours.arrays, theirs.arrays):
        raise SystemExit(f"{kernel.__name__} gives another answer than Numba's")
    memory = program_bytes(fast, large_args) / program_bytes(fast, args)
    print(
        f"{kernel.__name__:18} {ours.best * 1e3:7.2f} ms, {theirs.best / ours.best:5.2f}x Numba; "
        f"first call {ours.first:.2f} s, Numba's {theirs.first:.2f} s; "
        f"at 10x the size {large.best / ours.best:5.1f}x the time "
        f"(Numba {their_large.best / theirs.best:.1f}x, the work {10**power}x), {memory:4.1f}x the memory",
        flush=True,
    )
    return {"autoloop": ours[:2], "numba": theirs[:2]}


def axpy(a, x, y):
    return a * x + y


def call_overhead():
    """Microseconds for a cached call with small arrays, NumPy in and out."""
    args, ours, theirs = (2.0, np.ones(8, np.float32), np.ones(8, np.float32)), autojit(axpy), jax.jit(axpy)
    calls = (lambda: ours(*args), lambda: np.asarray(theirs(*args)))
    rounds = [[timeit.timeit(call, number=2000) / 2000 * 1e6 for call in calls] for _ in range(10)]
    return map(min, zip(*rounds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only kernels whose name holds this text")
    parser.add_argument("--save", type=Path, help="a JSON file for the times")
    options = parser.parse_args()
    numba.njit(axpy)(1.0, 1.0, 1.0), autojit(axpy)(1.0, 1.0, 1.0)  # Neither compiler's start-up counts.
    large = cases(10)
    rows = {
        kernel.__name__: compare(kernel, args, large[kernel][0], power)
        for kernel, (args, power) in cases(1).items()
        if options.k in kernel.__name__
    }
    speed = statistics.geometric_mean(row["numba"][1] / row["autoloop"][1] for row in rows.values())
    print(f"Geometric mean: {speed:.2f}x Numba")
    ours, theirs = call_overhead()
    print(f"A cached call: {ours:.1f} us, {ours / theirs:.2f}x jax.jit's {theirs:.1f} us")
    save(options.save, rows)


if __name__ == "__main__":
    main()
