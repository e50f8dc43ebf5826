"""Numbers whose type depends on the path."""

import math
import warnings

import jax
import numpy as np
import pytest

from autoloop import autojit, explain
from autoloop.library.python import folds
from tests.oracle import assert_same, assert_staged, define

STAMPS = np.array([1700000000123456789, 1700000000123456799, 1700000000123456790])


def clipped_energy(samples):
    energy = 0.0
    for v in samples:
        if v > 1000:
            v = 1000
        energy += v * v
    return energy


def latest(stamps):
    best, at = -math.inf, 0
    for i in range(len(stamps)):
        if stamps[i] > best:
            best, at = stamps[i], i
    return best, at


def least_as_index(costs):
    best = math.inf
    for cost in costs:
        best = min(best, cost)
    print(best, f"{best:d}")
    return costs[best], list(range(best))


def asks_for_types(x):
    found, step = False, 1
    for v in x:
        if v > 2:
            found, step = v > 5, 2.5
    return found is False, isinstance(step, int), type(step), step * 2, round(step, 1)


def mean_of_large(x):
    total, count = 0, 0
    for v in x:
        if v > 5:
            total, count = total + v, count + 1
    return total / count


def fewest_coins(coins):
    table = [0] + [math.inf] * 40
    for coin in coins.tolist():
        for j in range(coin, 41):
            table[j] = min(table[j], table[j - coin] + 1)
    return table


def scaled_by_a_total(x):
    total = 0
    for v in x:
        if v > 5:
            total += v
    return np.arange(3) * total, np.full(2, total)


@pytest.mark.parametrize("backend", ["native", "xla"])
@pytest.mark.parametrize(
    ("function", "x"),
    [
        (clipped_energy, np.array([20000, 30000, 300], np.int16)),
        (latest, STAMPS),
        (least_as_index, np.array([3, 1, 2])),
        *((asks_for_types, np.array(x)) for x in ([1, 2], [1, 3], [1, 9])),
        *((mean_of_large, np.array(x)) for x in ([0.0, 1.0], [6.0, 9.0])),
        (fewest_coins, np.array([7, 3])),
        *((scaled_by_a_total, np.array(x)) for x in ([0.0, 1.0], [6.5, 9.0])),
    ],
)
def test_each_path_has_its_own_type(function, x, backend, monkeypatch):
    monkeypatch.setenv("AUTOLOOP_BACKEND", backend)
    assert_same(function, x)
    assert_staged(function, x)


def test_values_are_right_under_transformations():
    with jax.enable_x64(True):
        assert jax.jit(autojit(latest))(STAMPS)[1] == 1
        samples = np.array([[20000, 30000], [3, 4]], np.int16)
        np.testing.assert_array_equal(jax.vmap(autojit(clipped_energy))(samples), [2e6, 25])
        np.testing.assert_array_equal(jax.grad(autojit(clipped_energy))(np.array([2000.0, 3.0])), [0, 6])


def mean_or_default(x):
    try:
        return mean_of_large(x)
    except ZeroDivisionError:
        return -1.0


def test_a_handler_catches_what_one_type_raises():
    assert_same(mean_or_default, np.array([6.0, 9.0]))
    assert_same(mean_or_default, np.zeros(2))


@pytest.mark.parametrize("function", [mean_of_large, clipped_energy])
def test_a_tag_does_not_keep_a_sum_from_threads(function, monkeypatch):
    monkeypatch.setenv("AUTOLOOP_NUM_THREADS", "2")
    assert "on threads" in str(explain(function, np.ones(10**6))).replace("vectors and ", "")


def test_sum_is_compensated_from_python_3_12_on(monkeypatch):
    monkeypatch.setattr(folds, "_SUM_IS_COMPENSATED", True)
    total = autojit(lambda items: sum(items))
    assert [total([0.1] * 10), total([0.1] * 100), total([1e100, 1.0, -1e100, 1])] == [1.0, 10.0, 2.0]
    assert total([math.inf, 1.0]) == math.inf
    assert total(np.full(10, 0.1)) == 0.9999999999999999  # NumPy's floats are added plainly.
    assert type(total([1, 2])) is int


def test_a_warning_while_tracing_leaves_no_mark_on_the_globals():
    f = define("""
        def f(flags):
            y, few = 0.0, [0, 1.5, 2]
            for k in range(6):
                if isinstance(y, float):
                    few[k % 3] = -1 / np.abs(0)
                    y = max(few)
                elif flags[3]:
                    break
            return few
    """)
    with warnings.catch_warnings(action="default", record=True):
        assert autojit(f)(np.arange(6) < 3) == [-np.inf, 1.5, 2]
