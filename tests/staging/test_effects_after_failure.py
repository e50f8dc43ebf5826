import numpy as np

from tests.oracle import assert_same


def test_print_stops_after_a_failure_later_in_the_step():
    def report(x):
        for i in range(len(x)):
            print(i)
            assert x[i] < 2

    assert isinstance(assert_same(report, np.arange(6)), AssertionError)


def test_inner_loop_does_not_start_after_a_failure_later_in_the_step():
    def grow(starts):
        level = 1.0
        for start in starts:
            while level < 100:
                level *= 2
            level = start
            assert level > 0

    assert isinstance(assert_same(grow, np.array([1.0, -1.0, 1.0])), AssertionError)
