import numpy as np

from tests.oracle import assert_same


def test_print_stops_after_a_failure_later_in_the_step():
    def report(x):
        for i in range(len(x)):
            print(i)
            assert x[i] < 2

    assert isinstance(assert_same(report, np.arange(6)), AssertionError)
