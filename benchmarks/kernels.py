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


def heap_sort(a):
    size = len(a)
    for turn in range(size + size // 2 - 1, 0, -1):
        if turn >= size:
            root, end = turn - size, size
        else:
            a[0], a[turn] = a[turn], a[0]
            root, end = 0, turn
        while 2 * root + 1 < end:
            child = 2 * root + 1
            if child + 1 < end and a[child] < a[child + 1]:
                child += 1
            if a[root] >= a[child]:
                break
            a[root], a[child] = a[child], a[root]
            root = child


def components(left, right):
    parent, count = np.arange(len(left)), len(left)
    for edge in range(len(left)):
        a, b = left[edge], right[edge]
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        if a != b:
            parent[a] = b
            count -= 1
    return count


def local_alignment(a, b):
    score, best = np.zeros((len(a) + 1, len(b) + 1)), 0.0
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            match = 2.0 if a[i - 1] == b[j - 1] else -1.0
            score[i, j] = max(0.0, score[i - 1, j - 1] + match, score[i - 1, j] - 1.5, score[i, j - 1] - 1.5)
            best = max(best, score[i, j])
    return best


def escape_counts(xs, ys):
    counts = np.zeros((len(ys), len(xs)), np.int64)
    for row in range(len(ys)):
        for column in range(len(xs)):
            x, y, n = 0.0, 0.0, 0
            while n < 100 and x * x + y * y <= 4.0:
                x, y = x * x - y * y + xs[column], 2 * x * y + ys[row]
                n += 1
            counts[row, column] = n
    return counts


def peaks(x):
    found = []
    for i in range(1, len(x) - 1):
        if x[i - 1] < x[i] > x[i + 1]:
            found.append(i)
    return np.array(found)


def longest_collatz(limit):
    longest = 0
    for start in range(1, limit):
        n, steps = start, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        longest = max(longest, steps)
    return longest


def pair_energy(places):
    energy = 0.0
    for i in range(len(places)):
        for j in range(i):
            squared = 0.0
            for axis in range(3):
                squared += (places[i, axis] - places[j, axis]) ** 2
            energy += 1 / math.sqrt(squared)
    return energy


def log_likelihood(scores, labels):
    total = 0.0
    for i in range(len(scores)):
        total += labels[i] * scores[i] - math.log1p(math.exp(scores[i]))
    return total


def sparse_product(starts, columns, values, x):
    y = np.zeros(len(starts) - 1)
    for row in range(len(y)):
        for k in range(starts[row], starts[row + 1]):
            y[row] += values[k] * x[columns[k]]
    return y


def count_primes(is_prime):
    count = 0
    for n in range(2, len(is_prime)):
        if is_prime[n]:
            count += 1
            for multiple in range(2 * n, len(is_prime), n):
                is_prime[multiple] = False
    return count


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
        heap_sort: ((uniform(long // 10),), 1),
        components: ((rng.integers(0, long, long), rng.integers(0, long, long)), 1),
        local_alignment: ((rng.integers(0, 4, short), rng.integers(0, 4, 500)), 1),
        escape_counts: ((np.linspace(-2, 1, 300), np.linspace(-1, 1, short // 5)), 1),
        peaks: ((uniform(),), 1),
        longest_collatz: ((long // 10,), 1),
        pair_energy: ((uniform((short, 3)),), 2),
        log_likelihood: ((uniform(), uniform().round()), 1),
        sparse_product: ((np.arange(0, long + 1, 10), rng.integers(0, 5000, long), uniform(), uniform(5000)), 1),
        count_primes: ((np.ones(5 * long, bool),), 1),
    }
