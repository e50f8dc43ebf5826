import gc

import numpy as np
import pytest

from tests.oracle import assert_refused, assert_same, assert_staged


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


def kept_records(x):
    kept = []
    for i, value in enumerate(x):
        record = {"at": i, "pair": [value, 0.0]}
        if value > 0.5:
            kept.append(record)
        record["pair"][1] = 2 * value
    return kept


def test_a_branch_appends_an_object_that_the_step_made():
    x = np.random.default_rng(0).random(200)
    assert len(assert_same(kept_records, x)) == (x > 0.5).sum()
    assert_staged(kept_records, x)


def test_such_objects_can_still_be_changed_after_the_loop():
    def f(x):
        kept = kept_records(x)
        for record in kept:
            record["at"] += 1
        return kept

    assert_same(f, np.array([0.9, 0.1, 0.7]))


@pytest.mark.parametrize("x", [[0.9, 0.8], [0.9, 0.1], [0.1, 0.9]])
def test_such_an_object_leaves_the_branch_that_made_it(x):
    def f(x):
        kept, groups = [], []
        if x[0] > 0.5:
            pair, group = [x[1], 1], []
            if x[1] > 0.5:
                kept.append(pair)
                group.append([pair[0]])
            groups.append(group)
        return kept, groups

    assert_same(f, np.array(x))


def test_a_later_change_to_its_copied_original_is_refused():
    def f(x):
        kept, pair = [], [0, 0]
        if x[0] > 0.5:
            pair = [1, 2]
            if x[1] > 0.5:
                kept.append(pair)
        pair[0] = 5
        return kept

    assert_refused(f, np.array([0.9, 0.9]), match="changed in place")
