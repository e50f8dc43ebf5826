"""Sizes that only the run decides, and one program for all sizes."""

import numpy as np
import pytest

from autoloop import autojit
from tests.oracle import assert_same, disagreement, fixed_sizes, observe


def recurrence(x):
    y = np.zeros_like(x)
    for i in range(1, len(x)):
        y[i] = max(x[i], 0.5 * y[i - 1])
    return y


def stencil(x):
    table = np.outer(x, x[1:])
    table[1:-1, 1:] += table[:-2, :-1]
    return table.sum(axis=0), table.T @ x


def sieve(x):
    is_prime = np.ones(10 * len(x), bool)
    for i in range(2, len(is_prime)):
        if is_prime[i]:
            is_prime[2 * i :: i] = False
    return np.flatnonzero(is_prime)


def appended(x):
    found, path = np.array([]), np.zeros((1, 2))
    for v in x:
        if v > 0:
            found, path = np.append(found, v), np.vstack([path, [v, -v]])
    return found, path


def sized_by_data(x):
    counts = np.bincount((10 * abs(x)).astype(int))
    return np.zeros(int(counts.sum())), np.arange(0.0, len(counts), 0.75), np.repeat(np.arange(len(counts)), counts)


def medians(x):
    return [np.median(x[k : k + 1 + k % 3]) for k in range(len(x))], np.sort(x[x > 0])


def table_in_a_list(x):
    best = [0] * (len(x) + 1)
    for i, v in enumerate(x):
        best[i + 1] = max(best[i], best[i - 1] + v)
    return best


@pytest.mark.parametrize("f", [recurrence, stencil, sieve, appended, sized_by_data, medians, table_in_a_list])
def test_every_size_is_right_and_few_compile(f):
    compiled = autojit(f)
    for n in (7, 12, 5, 300, 1, 0, 33):
        args = (np.sin(1.7 * np.arange(n)),)
        assert not disagreement(observe(f, args), observe(compiled, args), (args, {}))
    assert compiled._cache.compiles <= 4 and not fixed_sizes(compiled)


@pytest.mark.parametrize("last", [50, 60])
def test_an_array_of_slices_needs_them_equally_long(last):
    def patches(x, last):
        return np.array([x[j : j + 5 : 2] for j in np.where(x[:last] < -0.5)[0]])

    assert isinstance(assert_same(patches, np.sin(1.7 * np.arange(60)), last), ValueError) == (last == 60)
