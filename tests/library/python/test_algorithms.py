"""The plain-Python versions of `heapq`, `bisect` and `itertools`, against the real ones."""

import bisect
import heapq
import itertools
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from tests.oracle import assert_refused, assert_same, assert_staged, define

X = np.array([3.0, -1.0, 4.0, 1.0, -5.0, 9.0, 1.0, -6.0, 5.0, 3.0])


@pytest.mark.parametrize(
    "expression",
    [
        "bisect.bisect_left(np.sort(x), x[3]), bisect.bisect_right(np.sort(x), x[3])",
        "bisect.bisect(np.sort(x), -x[3], 1, 4), bisect.bisect(np.sort(x)[::-1], x[1], key=lambda v: -v)",
        "bisect.bisect(x, 0.0, int(x[1]))",
        "heapq.nlargest(3, x, key=abs), heapq.nsmallest(int(x[1]), x)",
        "list(itertools.accumulate(x, initial=1.0)), list(itertools.accumulate(x[x > 99]))",
        "list(itertools.dropwhile(lambda v: v < 4, x)), list(itertools.compress(x, x > 1))",
        "list(itertools.combinations(x[:4], 3)), list(itertools.combinations_with_replacement(x[:3], 2))",
        "list(itertools.islice(itertools.cycle(x), 8, 13))",
        "list(itertools.islice(x, int(x[1])))",
        "next(itertools.combinations(x, 2))",
        "[pair for _, pair in zip(range(3), itertools.combinations(x, 2))]",
        "list(enumerate(itertools.accumulate(x))), list(zip(x, itertools.accumulate(x)))",
    ],
)
def test_expression(expression):
    assert_same(define(f"def f(x):\n    return {expression}\n", bisect=bisect, heapq=heapq, itertools=itertools), X)


def test_a_heap_ends_in_the_same_arrangement():
    def f(x):
        heap = list(x)
        heapq.heapify(heap)
        for value in x:
            heapq.heappush(heap, heapq.heappop(heap) + value)
        return heap

    assert_same(f, X)


def test_known_values_stay_constants():
    def f(x):
        sizes = list(itertools.accumulate([1, 2, 3]))
        heap = [3, 1, 2]
        heapq.heapify(heap)
        return np.zeros(sizes[-1]) + x[0], np.ones(heapq.heappop(heap)), dict.fromkeys(itertools.accumulate(range(30)))

    assert_same(f, X)


def shortest_tour(d):
    best = np.inf
    for p in itertools.permutations(range(1, len(d))):
        best = min(best, d[0, p[0]] + sum(d[a, b] for a, b in zip(p, p[1:])))
    return best


def test_a_loop_over_permutations_is_staged():
    assert_staged(shortest_tour, np.random.default_rng(0).random((8, 8)))
    assert_same(shortest_tour, np.random.default_rng(0).random((8, 8)))


@pytest.mark.parametrize("r", [None, 0, 2, 5, -1])
@pytest.mark.parametrize("items", [np.array([3, 1, 4, 1]), "abc", [], [1, "a", 2.0]])
def test_permutations_come_in_their_order(items, r):
    def listed(items):
        found = []
        for each in itertools.permutations(items, r):
            found.append(each)  # noqa: PERF402
        return found, next(itertools.permutations(items, r), None)

    assert_same(listed, items)


def test_a_class_that_takes_only_real_numbers_gets_constants():
    assert_same(lambda a, b: float(Decimal(a) / Decimal(b) + Decimal(Fraction(a, 4).numerator)), 2, 0.5)
    assert_refused(lambda x: float(Decimal(x[0])), np.ones(2), match="Decimal")
