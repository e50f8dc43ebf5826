import numpy as np

from tests.oracle import assert_refused, assert_same

LARGE = 2**53 + np.array([1, 0, 3, 2])


def test_each_position_of_sorted_tuples_keeps_its_type():
    def built_by_a_loop(k, x):
        return sorted([(a, b) for a, b in zip(k, x) if b >= 0])

    def written_out(k, x):
        return sorted([(k[0], x[0]), (k[1], x[1])], reverse=True)

    assert_same(built_by_a_loop, LARGE, np.arange(4.0))
    assert_same(written_out, LARGE, np.arange(4.0))


def test_large_integers_among_floats_are_refused():
    def ranks(k, x):
        keys = [int(k[0]), int(k[1]), float(x[0])]
        return sorted([0, 1, 2], key=lambda at: keys[at])

    assert_same(ranks, LARGE % 8, np.arange(4.0))
    assert_refused(ranks, LARGE, np.arange(4.0), match="too large")


def test_lists_sort_as_tuples_do():
    def pairs(k):
        return sorted([[v % 2, v] for v in k if v > 0])

    assert_same(pairs, LARGE)
