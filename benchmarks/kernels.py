"""Scalar loops that Numba and autoloop both compile unchanged."""

import math

import numpy as np


def insertion_sort(a):
    for i in range(1, len(a)):
        item, j = a[i], i - 1
        while j >= 0 and a[j] > item:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = item


def bubble_sort(a):
    for end in range(len(a) - 1, 0, -1):
        for j in range(end):
            if a[j] > a[j + 1]:
                a[j], a[j + 1] = a[j + 1], a[j]


def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    table[:, 0] = np.arange(len(a) + 1)
    table[0, :] = np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return table[-1, -1]


def knapsack(weights, values):
    best = np.zeros(2001)
    for item in range(len(weights)):
        for room in range(2000, weights[item] - 1, -1):
            best[room] = max(best[room], best[room - weights[item]] + values[item])
    return best[-1]


def next_greater(a):
    found, stack, top = np.full(len(a), -1), np.zeros(len(a), np.int64), 0
    for i in range(len(a)):
        while top > 0 and a[stack[top - 1]] < a[i]:
            top -= 1
            found[stack[top]] = i
        stack[top] = i
        top += 1
    return found


def histogram(x):
    counts = np.zeros(64, np.int64)
    for value in x:
        counts[int(value * 64)] += 1
    return counts


def shuffle(a, uniform):
    for i in range(len(a) - 1, 0, -1):
        j = int(uniform[i] * (i + 1))
        a[i], a[j] = a[j], a[i]


def tridiagonal_solve(lower, diagonal, upper, x):
    for i in range(1, len(x)):
        factor = lower[i] / diagonal[i - 1]
        diagonal[i] -= factor * upper[i - 1]
        x[i] -= factor * x[i - 1]
    x[-1] /= diagonal[-1]
    for i in range(len(x) - 2, -1, -1):
        x[i] = (x[i] - upper[i] * x[i + 1]) / diagonal[i]


def pendulum(angle, steps):
    speed = 0.0
    for _ in range(steps):
        speed -= 1e-3 * math.sin(angle)
        angle += 1e-3 * speed
    return angle


def rolling_maximum(x):
    out = np.empty(len(x))
    for i in range(len(x)):
        out[i] = x[max(0, i - 15) : i + 1].max()
    return out


def binary_search(table, queries):
    places = np.zeros(len(queries), np.int64)
    for n in range(len(queries)):
        lo, hi = 0, len(table)
        while lo < hi:
            mid = (lo + hi) // 2
            if table[mid] < queries[n]:
                lo = mid + 1
            else:
                hi = mid
        places[n] = lo
    return places


def diffusion(u, v, steps):
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            v[i] = u[i] + 0.1 * (u[i - 1] - 2 * u[i] + u[i + 1])
        u, v = v, u
    return u


def cases(scale):
    """Each kernel's arguments at `scale` times the base size, and the power of the size that its work grows by."""
    rng = np.random.default_rng(0)
    long, short = 200_000 * scale, 1_000 * scale

    def uniform(size=long):
        return rng.random(size)

    return {
        insertion_sort: ((uniform(short),), 2),
        bubble_sort: ((uniform(short),), 2),
        edit_distance: ((rng.integers(0, 4, short), rng.integers(0, 4, 500)), 1),
        knapsack: ((rng.integers(1, 50, short // 2), uniform(short // 2)), 1),
        next_greater: ((uniform(),), 1),
        histogram: ((uniform(),), 1),
        shuffle: ((np.arange(long), uniform()), 1),
        tridiagonal_solve: ((uniform(), 3 + uniform(), uniform(), uniform()), 1),
        pendulum: ((1.0, long), 1),
        rolling_maximum: ((uniform(),), 1),
        binary_search: ((np.sort(uniform(4096)), uniform(long // 10)), 1),
        diffusion: ((uniform(5 * short), np.zeros(5 * short), 500), 1),
    }
