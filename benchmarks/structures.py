"""Dicts, sets, recursion, text and records, beside plain Python and Numba, and again at ten times the size."""

import heapq
import sys
from collections import defaultdict

import numba
import numpy as np
from timing import agree, measure

from autoloop import autojit


def count_keys(keys):
    counts = {}
    for key in keys:
        counts[key] = counts[key] + 1 if key in counts else 1
    return len(counts), counts[keys[0]]


def shortest_path(cost):
    n = len(cost)
    heap, closed = [(0.0, 0, 0)], {(-1, -1)}
    while heap:
        far, row, column = heapq.heappop(heap)
        if (row, column) in closed:
            continue
        closed.add((row, column))
        if row == n - 1 and column == n - 1:
            return far
        for r, c in ((row + 1, column), (row - 1, column), (row, column + 1), (row, column - 1)):
            if 0 <= r < n and 0 <= c < n and (r, c) not in closed:
                heapq.heappush(heap, (far + cost[r, c], r, c))
    return -1.0


def group(keys, values):
    groups = defaultdict(list)
    for key, value in zip(keys, values):
        groups[key].append(value)
    return max([sum(members) for members in groups.values()])


def group_for_numba(keys, values):
    groups = {}
    for key, value in zip(keys, values):
        if key in groups:
            groups[key].append(value)
        else:
            groups[key] = numba.typed.List([value])
    return max([sum(members) for members in groups.values()])


def quicksort(a, low, high):
    if low < high:
        pivot, end = a[high], low
        for at in range(low, high):
            if a[at] < pivot:
                a[at], a[end] = a[end], a[at]
                end += 1
        a[high], a[end] = a[end], a[high]
        quicksort(a, low, end - 1)
        quicksort(a, end + 1, high)


@numba.njit
def quicksort_for_numba(a, low, high):
    if low < high:
        pivot, end = a[high], low
        for at in range(low, high):
            if a[at] < pivot:
                a[at], a[end] = a[end], a[at]
                end += 1
        a[high], a[end] = a[end], a[high]
        quicksort_for_numba(a, low, end - 1)
        quicksort_for_numba(a, end + 1, high)


def count_motif(text, motif):
    found = 0
    for at in range(len(text) - len(motif) + 1):
        if text[at : at + len(motif)] == motif:
            found += 1
    return found


def strongest_burst(hits):
    best, run = 0.0, 0.0
    for at in range(1, len(hits)):
        if hits[at]["time"] - hits[at - 1]["time"] > 3:
            run = 0.0
        run += hits[at]["charge"]
        best = max(best, run)
    return best


def records(rng, n):
    hits = np.zeros(n, [("time", "i8"), ("charge", "f8")])
    hits["time"], hits["charge"] = rng.integers(0, 5, n).cumsum(), rng.random(n)
    return (hits,)


FOR_NUMBA = {group: numba.njit(group_for_numba), quicksort: quicksort_for_numba}
WORK = {
    "counting a million keys": (count_keys, lambda rng, n: (rng.integers(0, n // 4, n),)),
    "the same, all multiples of 2**20": (count_keys, lambda rng, n: (rng.integers(0, n // 4, n) << 20,)),
    "a path search": (shortest_path, lambda rng, n: (rng.random([int((n / 10) ** 0.5)] * 2),)),
    "grouping": (group, lambda rng, n: (rng.integers(0, n // 100, n), rng.random(n))),
    "a recursive quicksort": (quicksort, lambda rng, n: (rng.random(n // 4), 0, n // 4 - 1)),
    "a motif": (count_motif, lambda rng, n: ("".join(rng.choice(list("ACGT"), n)), "ACGTA")),
    "records": (strongest_burst, records),
}


def main():
    rng = np.random.default_rng(0)
    for name, (kernel, arguments) in WORK.items():
        if not any(word in name for word in sys.argv[1:] or [""]):
            continue
        args, compiled = arguments(rng, 1_000_000), autojit(kernel)
        ours, plain = measure(compiled, args), measure(kernel, args, 1)
        theirs = measure(FOR_NUMBA.get(kernel) or numba.njit(kernel), args)
        assert agree(ours.arrays[:1], plain.arrays[:1])
        larger = measure(compiled, arguments(rng, 10_000_000), 3)
        print(
            f"{name}: {ours.best * 1e3:.1f} ms, {plain.best / ours.best:.1f}x Python, "
            f"{theirs.best / ours.best:.2f}x Numba; first call {ours.first:.2f} s, Numba's {theirs.first:.2f} s; "
            f"{larger.best / ours.best:.0f} times as long at ten times the size"
        )


if __name__ == "__main__":
    main()
