import gc

import numpy as np

from tests.oracle import assert_same, assert_staged


def test_passes_over_a_step_are_not_served_from_jaxs_cache():
    """The range of `phase` widens twice while its leaves stay alike, and the error keeps the first pass alive."""

    def f(x, limit):
        phase = 1
        for value in x:
            try:
                assert phase < limit
            finally:
                phase = (phase + 1) % 7
        return phase

    gc.disable()
    try:
        assert_same(f, np.arange(5.0), 9)
        assert_staged(f, np.arange(5.0), 9)
    finally:
        gc.enable()


def test_an_argument_that_ends_a_recursion_becomes_static():
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    assert assert_same(fibonacci, 10) == 55
