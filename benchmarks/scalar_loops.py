"""Scalar loops beside `numba.njit` on the same source, their growth with size, and the overhead of a call."""

import argparse
import contextlib
import functools
import statistics
import timeit
from pathlib import Path

import jax
import numba
import numpy as np
from kernels import cases
from timing import agree, measure, save

from autoloop import AutoloopError, autojit


def under_jit(kernel, changed):
    """Inside `jax.jit`, which cannot change its arguments and so returns those that the kernel changes."""

    def run(*args):
        result = kernel(*args)
        return [args[k] for k in changed] if result is None else result

    return jax.jit(autojit(run, dialect="numpy"))


def compare(kernel, args, large_args, power):
    fast, peer = autojit(kernel), numba.njit(kernel)
    ours, theirs = measure(fast, args, 15), measure(peer, args, 15)
    if not agree(ours.arrays, theirs.arrays):
        raise SystemExit(f"{kernel.__name__} gives another answer than Numba's")
    row = {"autoloop": ours[:2], "numba": theirs[:2]}
    after = theirs.arrays[-sum(isinstance(arg, np.ndarray) for arg in args) :]
    changed = [k for k, (old, new) in enumerate(zip(args, after)) if not np.array_equal(old, new)]
    # The length of a result cannot depend on the data there.
    with jax.enable_x64(True), contextlib.suppress(AutoloopError):
        row["jit"], large_jit = (measure(under_jit(kernel, changed), each, 9)[:2] for each in (args, large_args))
    large, their_large = measure(fast, large_args, 3), measure(peer, large_args, 3)
    jitted = (
        f"{theirs.best / row['jit'][1]:5.2f}x ({their_large.best / large_jit[1]:.2f}x at 10x)" if "jit" in row else "-"
    )
    print(
        f"{kernel.__name__:18} {ours.best * 1e3:7.2f} ms, {theirs.best / ours.best:5.2f}x Numba, {jitted} under jit; "
        f"first call {ours.first:.2f} s, Numba's {theirs.first:.2f} s; "
        f"at 10x the size {large.best / ours.best:5.1f}x the time "
        f"(Numba {their_large.best / theirs.best:.1f}x, the work {10**power}x)",
        flush=True,
    )
    return row


def axpy(a, x, y):
    return a * x + y


def best_microseconds(calls):
    rounds = [[timeit.timeit(call, number=2000) / 2000 * 1e6 for call in calls] for _ in range(10)]
    return map(min, zip(*rounds))


def call_overhead():
    """A cached call with small NumPy arrays. JAX's result is not even converted back."""
    args = 2.0, np.ones(8, np.float32), np.ones(8, np.float32)
    return best_microseconds([functools.partial(compile(axpy), *args) for compile in (autojit, jax.jit)])


def smooth(a, at):
    for i in range(at, at + 3):
        a[i] = (a[i - 1] + a[i + 1]) / 2


def small_updates():
    fast, large = autojit(smooth), np.ones(20_000_000)
    return best_microseconds([functools.partial(fast, a, 5) for a in (np.ones(10), large, large[::2])])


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
    for name in "autoloop", "jit":
        speeds = [row["numba"][1] / row[name][1] for row in rows.values() if name in row]
        print(
            f"{name}: {statistics.geometric_mean(speeds):.2f}x Numba over {len(speeds)}, the worst {min(speeds):.2f}x"
        )
    ours, theirs = call_overhead()
    print(f"A cached call: {ours:.1f} us, {ours / theirs:.2f}x jax.jit's {theirs:.1f} us")
    print(
        "Changing three items of a small, a large and a strided array: {:.1f}, {:.1f}, {:.1f} us".format(
            *small_updates()
        )
    )
    save(options.save, rows)


if __name__ == "__main__":
    main()
