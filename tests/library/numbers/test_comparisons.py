"""Comparisons of integers whose bounds reach past 64 bits."""

import jax
import numpy as np
import pytest

from autoloop import autojit
from tests.oracle import assert_same, define


def test_a_histogram_tests_the_next_cell():
    def f(values, cells):
        for v in values:
            k = int(v)
            if k + 1 < len(cells):
                cells[k + 1] += 1
        return cells

    assert assert_same(f, np.array([0.5, 1.5, 1.7, 9.0]), np.zeros(4)).sum() == 3


def test_a_while_up_to_a_traced_bound_runs_under_jit():
    def f(n):
        i, n = 0, int(n)
        while i < n - 1 and n - 1 > 0:
            i += 1
        return i

    assert jax.jit(autojit(f))(np.int32(6)) == 5


@pytest.mark.parametrize("operator", ["<", "<=", ">", ">=", "==", "!="])
def test_every_pair_of_integers_compares_as_in_python(operator):
    sides = ["k + 1", "k - 1", "u[0]", "u[1]", "x[0]", "3", "-3", "2**63", "-(2**63) - 1", "2**64"]
    pairs = ", ".join(f"{a} {operator} {b}" for a in sides for b in sides)
    f = define(f"def f(x, u):\n    k = int(x[0])\n    return [{pairs}]")
    for first in -4, 2, 2**63 - 2:
        assert_same(f, np.array([first]), np.array([3, 2**64 - 4], np.uint64))
