"""Recursion whose depth the data decides."""

import functools
import math

import numpy as np
import pytest

from autoloop.jit.function import autojit
from tests.oracle import assert_refused, assert_same, disagreement, observe

RNG = np.random.default_rng(0)
FLOATS, EDGES = RNG.random(300), RNG.integers(0, 40, (45, 2))


def quicksort(a, low, high):
    if low < high:
        end = low
        for at in range(low, high):
            if a[at] < a[high]:
                a[at], a[end] = a[end], a[at]
                end += 1
        a[high], a[end] = a[end], a[high]
        quicksort(a, low, end - 1)
        quicksort(a, end + 1, high)


def sorts_views(a):
    if len(a) > 1:
        end = 0
        for at in range(len(a)):
            if a[at] <= a[-1]:
                a[at], a[end] = a[end], a[at]
                end += 1
        sorts_views(a[: end - 1])
        sorts_views(a[end:])


def sorts_copies(a):
    if len(a) < 2:
        return a
    return np.concatenate([sorts_copies(a[a < a[0]]), a[a == a[0]], sorts_copies(a[a > a[0]])])


def root(parent, at):
    if parent[at] != at:
        parent[at] = root(parent, parent[at])
    return parent[at]


def union_find(edges):
    parent = np.arange(40)
    for a, b in edges:
        parent[root(parent, a)] = root(parent, b)
    return parent


def depth_first(edges):
    links, seen, order = [[] for _ in range(40)], set(), []
    for a, b in edges:
        links[a].append(b)
        links[b].append(a)

    def visit(node):
        seen.add(node)
        size = 1 + sum(visit(other) for other in links[node] if other not in seen)
        order.append((node, size))
        return size

    visit(edges[0, 0])
    return order


def queens(n):
    placed, found = [], []

    def extend(row):
        if row == n:
            found.append(sum(placed[:2]))
            return
        for column in range(n):
            if all(column != other and abs(column - other) != row - k for k, other in enumerate(placed)):
                placed.append(column)
                extend(row + 1)
                placed.pop()

    extend(0)
    return found


def is_even(n):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


@functools.cache
def collatz(n):
    return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)


def longest_collatz(starts):
    return max(collatz(int(each) + 1) for each in starts.flat)


def common_length(a, b):
    @functools.lru_cache(maxsize=None)
    def best(i, j):
        if i == len(a) or j == len(b):
            return 0
        return 1 + best(i + 1, j + 1) if a[i] == b[j] else max(best(i + 1, j), best(i, j + 1))

    return best(0, 0)


def simpson(f, a, b, tolerance):
    middle = (a + b) / 2
    if abs(f(middle) - (f(a) + f(b)) / 2) < tolerance:
        return (b - a) * (f(a) + 4 * f(middle) + f(b)) / 6
    return simpson(f, a, middle, tolerance) + simpson(f, middle, b, tolerance)


def integral(ends):
    return simpson(math.exp, ends[0], 3 + ends[1], 1e-4)


def hanoi(n, source="a", target="b", spare="c"):
    if n > 0:
        hanoi(n - 1, source, spare, target)
        print(n, source, target)
        hanoi(n - 1, spare, target, source)


def subsets(weights, at, chosen):
    if at == len(weights):
        return sum(chosen) * len(chosen)
    return subsets(weights, at + 1, chosen) + subsets(weights, at + 1, chosen + [weights[at]]) + len(chosen)


class Found(Exception):
    pass


def search(xs, low, high):
    if high - low == 1:
        if xs[low] > 0.99:
            raise Found(low)
        xs[low] = 0
    else:
        search(xs, low, (low + high) // 2)
        search(xs, (low + high) // 2, high)


def leaves_by_an_exception(xs):
    try:
        search(xs, 0, len(xs))
    except Found as found:
        return found.args[0]


CASES = [
    (quicksort, FLOATS, 0, 299),
    (sorts_views, FLOATS),
    (sorts_copies, FLOATS),
    (union_find, EDGES),
    (depth_first, EDGES),
    (queens, 7),
    (is_even, 301),
    (longest_collatz, EDGES),
    (common_length, EDGES[:, 0] % 4, EDGES[:, 1] % 4),
    (integral, FLOATS),
    (hanoi, 5),
    (subsets, FLOATS[:9], 0, []),
    (leaves_by_an_exception, FLOATS),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].__name__)
def test_same_as_python(case):
    fn, *args = case
    compiled = autojit(fn)
    assert not disagreement(observe(fn, args), observe(compiled, args), (args, {}))
    notes = [
        runner.program.notes for f in compiled._cache.families.values() for rs in f.runners.values() for runner in rs
    ]
    assert notes and all(any(note.verdict == "compiled recursion" for note in each) for each in notes)


def test_too_deep_is_a_recursion_error():
    def endless(x):
        return 1 + endless(x + 1)

    assert isinstance(assert_same(is_even, 10**6), RecursionError)
    assert isinstance(assert_same(endless, FLOATS[0]), RecursionError)


def test_a_change_to_what_a_call_made_is_refused():
    def fill(depth, box):
        if depth > 0:
            fill(depth - 1, inner := np.zeros(2))
            box += inner + 1

    assert_refused(lambda xs: fill(xs[0] * 9, np.zeros(2)), FLOATS, match="keeps a copy")


def collect_sums(parts, path, found, left):
    if left == 0:
        found.append(path.copy())
    for part in parts:
        if part <= left:
            path.append(part)
            collect_sums(parts, path, found, left - part)
            path.pop()


def test_backtracking_collects_its_solutions():
    def sums(parts):
        collect_sums(parts, [], found := [], parts.sum())
        return found

    assert_same(sums, np.array([1, 2, 3]))


def collect_paths(depth, path, found):
    if depth % 7 == 0:
        found.append(path.copy())
    if depth > 0:
        path.append(depth)
        collect_paths(depth - 1, path, found)
        path.pop()


def test_a_solution_may_outgrow_its_first_capacity():
    def paths(depths):
        collect_paths(depths[0], [], found := [])
        return found

    assert_same(paths, np.array([101]))


def test_a_star_takes_a_list_of_any_length():
    def framed(parts):
        return [0, *(part for part in parts if part > 1), *parts[: parts[0]].tolist(), 9]

    assert_same(framed, np.array([2, 1, 3]))


def test_a_subclass_of_list_is_reversed():
    class Stack(list):
        pass

    assert_same(lambda x: list(reversed(Stack([x, 1]))), 2.0)
