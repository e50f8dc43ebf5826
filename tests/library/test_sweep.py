"""A sample of the sweep, in which every function of the table has a part."""

import random

import numpy as np
import pytest
import scipy.special

from autoloop import autojit
from tests.library import sweep
from tests.oracle import assert_refused

PARTS = 12
TAKE_A_FUNCTION = ("np.vectorize",)  # `test_user_code.py` has these.


@pytest.mark.parametrize("part", range(PARTS))
def test_each_function_agrees_with_the_real_one(part):
    chosen = []
    for name in sweep.names()[part::PARTS]:
        calls = sweep.calls_of(name)
        assert calls or name in TAKE_A_FUNCTION, f"No line of `sweep.ARGUMENTS` fits `{name}`."
        chosen += calls[:1] + random.Random(name).sample(calls[1:], min(len(calls[1:]), 1))
    assert not sweep.faults(chosen)


@pytest.mark.parametrize("name", ["max", "fmax", "minimum", "greater", "arcsin", "angle", "polyder", "var"])
def test_every_call_of_a_function_with_awkward_edges(name):
    assert not sweep.faults(sweep.calls_of(f"np.{name}"))


@pytest.mark.parametrize(
    "name", ["scipy.special.polygamma", "scipy.special.expi", "scipy.special.gammainc", "np.linalg.matrix_rank"]
)
def test_a_twin_agrees_at_the_edges_on_xla(name):
    assert not sweep.faults([call for call in sweep.calls_of(name) if "8_edge" in call], "xla")


def test_polygamma_of_a_narrow_integer_is_not_narrow_on_xla():
    found = autojit(lambda x: scipy.special.polygamma(100, x), backend="xla")(np.array([2], np.int8))
    np.testing.assert_allclose(found, scipy.special.polygamma(100, [2.0]))


def test_an_unsigned_index_that_wrapped_around_is_not_a_negative_one():
    def before(x, at):
        return x[at[0] - np.uint64(1)]

    assert_refused(before, np.arange(3.0), np.zeros(1, np.uint64), match="unsigned")
