"""Compiling once for any size, containers as data, and the cache on disk: beside plain Python and Numba."""

import argparse
import dataclasses
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numba
import numpy as np
from timing import agree, measure

from autoloop import autojit

RANDOM = np.random.default_rng(0)


def envelope(x):
    y = np.zeros_like(x)
    for i in range(1, len(x)):
        y[i] = abs(x[i]) if abs(x[i]) >= y[i - 1] else 0.99 * y[i - 1]
    return y


def warping(a, b):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(len(a)):
        for j in range(len(b)):
            cost[i + 1, j + 1] = abs(a[i] - b[j]) + min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
    return cost[-1, -1]


def blur(image):
    out = np.zeros_like(image)
    for i in range(1, image.shape[0] - 1):
        for j in range(1, image.shape[1] - 1):
            out[i, j] = 0.25 * (image[i - 1, j] + image[i + 1, j] + image[i, j - 1] + image[i, j + 1])
    return out


def relax(u):
    for _ in range(20):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def standardise(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def overlap_add(x, window, frames, hop):
    for i in range(frames):
        start = i * hop
        stop = min(len(x), start + len(window))
        x[start:stop] += window[: stop - start]
    return x[-1]


def sieve(n):
    is_prime = np.ones(n, np.bool_)
    for i in range(2, n):
        if is_prime[i]:
            is_prime[2 * i :: i] = False
    return is_prime.sum()


def peaks(xs):
    found = np.zeros(0)
    for i in range(1, len(xs) - 1):
        if xs[i - 1] < xs[i] > xs[i + 1]:
            found = np.append(found, xs[i])
    return found


def rank(neighbours):
    score = np.ones(len(neighbours))
    for _ in range(3):
        new = np.full(len(neighbours), 0.15)
        for u in range(len(neighbours)):
            for v in neighbours[u]:
                new[v] += 0.85 * score[u] / len(neighbours[u])
        score = new
    return score


def bill(keys, price):
    total = 0.0
    for key in keys:
        total += price[key]
    return total


@dataclasses.dataclass
class Ball:
    x: float
    v: float


def roll(balls, steps):
    for _ in range(steps):
        for ball in balls:
            ball.x += 0.125 * ball.v
            if ball.x < 0:
                ball.v = -ball.v
    return balls[-1].x


def strong_bases(text):
    count = 0
    for base in text:
        if base in "GC":
            count += 1
    return count


# Each with its arguments at a scale, and whether Numba takes them.
WORK = {
    overlap_add: (lambda k: (np.zeros(1000 + 512 * 400 * k), np.ones(2048), 400 * k, 512), True),
    sieve: (lambda k: (200_000 * k,), True),
    peaks: (lambda k: (RANDOM.random(40 * k),), True),
    rank: (lambda k: ([RANDOM.integers(0, 300 * k, 1 + u % 7).tolist() for u in range(300 * k)],), False),
    bill: (lambda k: (RANDOM.integers(0, 2000 * k, 10_000 * k), {n: 0.5 * n for n in range(2000 * k)}), False),
    roll: (lambda k: ([Ball(float(n), 1.0 - n) for n in range(100 * k)], 100), False),
    strong_bases: (lambda k: ("GATC" * 2500 * k,), True),
}
SHAPES = {envelope: [(100_000,)], warping: [(500,), (600,)], blur: [(500, 600)], relax: [(200, 300)]}
SHAPES[standardise] = [(2000, 100)]


def total_seconds(function, calls):
    start = time.perf_counter()
    for args in calls:
        function(*args)
    return time.perf_counter() - start


def many_sizes():
    lengths = RANDOM.permutation(300).tolist()
    for kernel, calls in (
        (envelope, [(RANDOM.random(1000 + 7 * n),) for n in lengths]),
        (blur, [(RANDOM.random((20 + n, 20 + 3 * n % 101)),) for n in lengths]),
    ):
        ours, theirs = (total_seconds(compiler(kernel), calls) for compiler in (autojit, numba.njit))
        print(f"300 sizes, {kernel.__name__}: {ours:.2f} s, {ours / theirs:.2f} times Numba's total")


def any_size():
    ratios = []
    for kernel, shapes in SHAPES.items():
        args, general = [RANDOM.random(shape) for shape in shapes], autojit(kernel)
        for small in (5, 6):
            general(*(RANDOM.random([small * (1 + k + axis) for axis in range(len(s))]) for k, s in enumerate(shapes)))
        exact, opened = (measure(function, args, 30) for function in (autojit(kernel), general))
        assert agree(opened.arrays, exact.arrays)
        ratios.append(opened.best / exact.best)
        print(f"Any size, {kernel.__name__}: {ratios[-1]:.2f} times the time of the exact program")
    print(f"Any size: {statistics.geometric_mean(ratios):.2f} times, the worst {max(ratios):.2f}")


def work():
    for kernel, (make, has_numba) in WORK.items():
        args, large = make(1), make(10)
        plain, ours, grown = measure(kernel, args), measure(autojit(kernel), args, 20), measure(autojit(kernel), large)
        assert agree(ours.arrays, plain.arrays)
        theirs = f", {measure(numba.njit(kernel), args, 20).best / ours.best:.2f}x Numba" if has_numba else ""
        print(
            f"{kernel.__name__}: {ours.best * 1e3:.3f} ms, {plain.best / ours.best:.2f}x plain Python{theirs}; "
            f"first call {ours.first:.2f} s; at ten times the size {grown.best / ours.best:.1f} times the time "
            f"and {grown.first / ours.first:.2f} times the first call"
        )


def first_call(name):
    kernel = globals()[name]
    args = WORK[kernel][0](1) if kernel in WORK else [RANDOM.random(shape) for shape in SHAPES[kernel]]
    print(total_seconds(autojit(kernel, cache=True), [args]))


def second_process():
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "AUTOLOOP_CACHE_DIR": folder}
        for kernel in (envelope, warping, sieve, rank):
            command = [sys.executable, __file__, "--first-call", kernel.__name__]
            first, second = (float(subprocess.check_output(command, env=environment)) for _ in range(2))
            print(
                f"cache=True, {kernel.__name__}: {second:.3f} s in a second process, {second / first:.2f} of the first"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-call", help="time one kernel's first call, with the cache on disk")
    if name := parser.parse_args().first_call:
        first_call(name)
        return
    numba.njit(lambda x: x + 1)(np.ones(2)), autojit(lambda x: x + 1)(np.ones(2))  # Neither's start-up counts.
    many_sizes()
    any_size()
    work()
    second_process()


if __name__ == "__main__":
    main()
