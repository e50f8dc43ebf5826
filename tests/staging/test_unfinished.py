"""Generators that are left suspended in a `try` or a `with`."""

import contextlib
import gc
import itertools
import math

import numpy as np
import pytest

from tests.oracle import assert_refused, assert_same, assert_staged

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")

VALUES = np.array([1.0, 2.0, -3.0, 4.0])
closed = 0


def counting(xs, log):
    try:
        for x in xs:
            yield x
    finally:
        log[0] += 1


def counting_in_a_global(xs):
    global closed
    try:
        yield from xs
    finally:
        closed += 1


def tidy(xs):
    steps = 0
    try:
        with np.errstate(all="ignore"):
            yield from xs
    finally:
        steps += 1


def dropped(xs, log):
    return next(counting(xs, log)) + log[0]


def dropped_at_each_step(xs, log):
    total = 0.0
    for x in xs:
        total += next(counting(xs, log)) + log[0]
    return total


def sliced(xs, log):
    return sum(itertools.islice(counting(xs, log), 2)) + log[0]


def changes_a_global(xs, log):
    return next(counting_in_a_global(xs))


def changes_a_variable(xs, log):
    count = 0

    def items():
        nonlocal count
        try:
            yield from xs
        finally:
            count += 1

    first = next(items())
    return first + count


def left_by_break(xs, log):
    for x in counting(xs, log):
        if x < 0:
            break
    return log[0]


def left_by_zip(xs, log):
    total = 0.0
    for k, x in zip(range(2), counting(xs, log)):
        total += k * x
    return total + log[0]


def closed_by_with(xs, log):
    with contextlib.closing(counting(xs, log)) as items:
        first = next(items)
    return first + log[0]


@pytest.mark.parametrize("fn", [dropped, dropped_at_each_step, sliced, changes_a_global, changes_a_variable])
def test_a_cleanup_that_would_be_lost_is_refused(fn):
    assert_refused(fn, VALUES, np.zeros(1), match="left unfinished")
    gc.collect()


@pytest.mark.parametrize("fn", [left_by_break, left_by_zip, closed_by_with])
def test_a_cleanup_at_a_known_moment_runs(fn):
    assert_same(fn, VALUES, np.zeros(1))


def test_a_cleanup_that_nothing_can_see_is_no_obstacle():
    def fn(xs):
        total = 0.0
        for x in xs:
            total += x * next(tidy(xs))
        return total

    assert_same(fn, VALUES)
    assert_staged(fn, VALUES)


def test_a_refusal_leaves_no_manager_to_run_later():
    @contextlib.contextmanager
    def quietly(log):
        try:
            yield
        except ValueError:
            pass
        finally:
            log[0] += 1

    def fn(xs, log):
        for x in xs:
            with quietly(log):
                math.log(x)

    assert_refused(fn, VALUES, np.zeros(1), match="would catch a ValueError")
    gc.collect()
