import dataclasses
import math
import os
import threading

import jax.numpy as jnp
import numpy as np
import pytest

from autoloop import AutoloopError, autojit
from autoloop.tools import verify
from autoloop.tools.comparing import Printed, largest_difference

CALLS = 0
HISTORY = np.zeros(3)


def running_sum(x):
    for i in range(1, len(x)):
        x[i] += x[i - 1]
    print("last", x[-1])
    return x


@pytest.mark.parametrize("function", [running_sum, autojit(running_sum)], ids=["plain", "decorated"])
def test_it_agrees_and_leaves_no_trace(function, capsys):
    x = np.arange(10.0)
    report = verify(function, x)
    assert report and report.difference == 0 and report.where is None
    assert report.compile_time >= 0 and report.speedup > 0 and "speed-up" in str(report)
    assert np.array_equal(x, np.arange(10.0)) and not capsys.readouterr().out


def test_it_finds_where_they_differ():
    # Without checks an integer wraps, where Python's grows.
    @autojit(checks=False)
    def overflow(n, out):
        out[1, 2] = n * n * n
        return out.shape

    report = verify(overflow, 2**30, out=np.zeros((2, 3)))
    assert not report and report.where == "out[1, 2]" and report.difference == 2.0**90
    assert "DIFFER" in str(report)


def test_exceptions_are_compared_by_type():
    def positive(x):
        assert x > 0
        return x

    assert verify(lambda x, i: x[i], np.ones(3), 7)
    assert "AssertionError" in verify(autojit(positive, checks=False), -1.0).summary
    assert not verify(autojit(positive, checks=False), -1.0)


def test_a_refusal_is_a_false_report():
    report = verify(lambda x: x + os.getpid(), 1.0)
    assert not report and isinstance(report.refusal, AutoloopError) and "outside" in str(report)


def test_globals_and_closures_are_put_back():
    seen = []

    def note(x):
        HISTORY[0] += x

    def count(x):
        global CALLS
        CALLS += 1
        note(x)
        seen.append(x)
        return CALLS, HISTORY, len(seen)

    assert verify(count, 2.0)
    assert CALLS == 0 and not HISTORY.any() and not seen


def test_copies_keep_aliases_overlaps_and_flags():
    def add(a, b):
        a += 1
        return b.sum()

    x = np.arange(6.0)
    assert verify(add, x, x) and verify(add, x[::-2], x[::2])
    assert "overlaps" in str(verify(add, x[1:], x[:-1]).refusal)
    x.flags.writeable = False
    assert "ValueError" in verify(add, x, x).summary


def test_a_method_works_on_a_copy_of_its_instance():
    @dataclasses.dataclass
    class Counter:
        count: int = 0

        @autojit
        def add(self, n):
            for i in range(n):
                self.count += i

    counter = Counter()
    assert verify(counter.add, 5) and counter.count == 0


def test_assignment_into_jax_arrays():
    assert verify(running_sum, jnp.arange(5.0))


def test_it_does_not_compare_plain_python_with_itself(monkeypatch):
    monkeypatch.setenv("AUTOLOOP_DISABLE", "1")
    with pytest.raises(AutoloopError, match="AUTOLOOP_DISABLE"):
        verify(running_sum, np.ones(3))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (1.0, 1 + 1e-14),
        (np.float32(1), np.float32(1.000001)),
        (np.array([1.0, 1e-17]), np.array([1.0, -1e-17])),
        ((1.0, 1e-16), (1.0, 3e-16)),
        (Printed("x = 0.30000000000000004\n"), Printed("x = 0.3\n")),
    ],
)
def test_rounding_is_tolerated(a, b):
    assert largest_difference({"r": a}, {"r": b}).tolerable


@pytest.mark.parametrize(
    ("a", "b", "where"),
    [
        (1e-20, 2e-20, "r"),
        (2**60, 2**60 + 1, "r"),
        (math.nan, 1.0, "r"),
        (math.inf, -math.inf, "r"),
        (np.array([1e6, 1.0]), np.array([1e6 + 1e-3, 1.0001]), "r[1]"),
        (np.ones(2), np.ones((1, 2)), "r.shape"),
        ({"k": [1, 2]}, {"k": [1, 3]}, "r['k'][1]"),
        ([1], [1, 2], "len(r)"),
        ([1], (1,), "r"),
        (None, 0, "r"),
        ("a", "b", "r"),
        (Printed("step 1\n"), Printed("step 2\n"), "r"),
    ],
)
def test_anything_else_is_not(a, b, where):
    difference = largest_difference({"r": a}, {"r": b})
    assert not difference.tolerable and difference.where == where


def test_nan_equals_nan():
    assert largest_difference({"r": np.array([math.nan, math.inf])}, {"r": np.array([math.nan, math.inf])}) is None


def test_a_decorated_helper_is_plain_in_the_plain_run():
    @autojit(checks=False)
    def cube(n):
        return n * n * n

    assert not verify(autojit(lambda n: cube(n), checks=False), 2**30)
    assert "AUTOLOOP_DISABLE" not in os.environ


def test_an_argument_that_cannot_be_copied():
    assert verify(lambda lock, x: x + 1, threading.Lock(), 1)
    assert verify(lambda items: sum(items), (i for i in range(3))).refusal


def test_arguments_that_do_not_fit_are_the_callers_mistake_and_no_agreement():
    with pytest.raises(TypeError, match="missing"):
        verify(running_sum)


def test_generators_start_alike_for_both_runs_and_are_left_as_they_were():
    rng, before = np.random.default_rng(0), np.random.get_state()[2]
    assert verify(lambda rng: rng.random() + np.random.rand(), rng)
    assert rng.random() == np.random.default_rng(0).random() and np.random.get_state()[2] == before
