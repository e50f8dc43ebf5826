"""A Python int beside a type that may not hold it, where a third type, or the path, makes that harmless."""

import numpy as np
import pytest

from autoloop import autojit
from tests.oracle import assert_same, assert_staged, define

SMALL, LARGE = np.array([5, 0, 2**31 - 1, -3, 1], np.int32), np.array([-771795643780, 3, 2**40])


def clipped_squares(small, large):
    total = min(large[0], 100)
    for v in small:
        if v > 1:
            v = 1
        total += v * v
    return total


def test_a_wide_sum_of_clipped_narrow_numbers():
    assert_same(clipped_squares, SMALL, LARGE)
    assert_staged(clipped_squares, SMALL, LARGE)


@pytest.mark.parametrize("narrow", ["np.int32", "np.uint32", "np.uint64"])
@pytest.mark.parametrize("wide", ["large[1]", "float(large[1])"])
def test_a_large_int_plus_a_number_of_either_type(narrow, wide):
    f = define(f"""
        def f(small, large):
            y = {wide} if small[1] else int(large[0])
            v = {narrow}(small[0]) if small[3] > 0 else 1
            return y + v
    """)
    assert_same(f, SMALL, LARGE)


def wraps(small, large):
    y = int(large[1]) if small[1] else small[2]
    v = small[3] if small[4] > 1 else int(small[0])
    return y * v


def test_a_product_that_would_not_fit_on_another_path():
    assert repr(autojit(wraps)(SMALL, LARGE)) == repr(np.int32(2**31 - 5))


@pytest.mark.parametrize("at", [0, 2])
@pytest.mark.parametrize("narrow", ["small[0]", "np.uint32(small[0])"])
def test_a_large_int_picked_from_three_types_keeps_its_range(at, narrow):
    f = define(f"""
        def f(small, large):
            y = [int(large[{at}]), {narrow}, np.int64(5)][small[1]]
            return y < -(2**35), y > 2**35
    """)
    assert_same(f, SMALL, LARGE)
