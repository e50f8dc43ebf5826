import numpy as np
import pytest

from autoloop import autojit, passes
from tests.oracle import assert_same
from tests.passes.programs import computations

RNG = np.random.default_rng(0)


def carry_along(x, count):
    for i in range(min(count, len(x) - 1)):
        x[i + 1] += 0.5 * x[i]
    return x


@pytest.mark.parametrize("count", [-1, 0, 3, 8, 98, 500])
def test_longer_steps_leave_none_out(count):
    x = RNG.random(100)
    np.testing.assert_allclose(autojit(carry_along)(x.copy(), count), carry_along(x.copy(), count))


def test_inner_loop_of_a_kernel_takes_several_steps_at_a_time():
    def repeat(x):
        for _ in range(50):
            carry_along(x, 90)

    def writes():
        return autojit(repeat).lower(np.ones(100)).as_text().count("dynamic_update_slice")

    with passes.disabled("strides"):
        single = writes()
    assert writes() >= 4 * single


def test_large_products_are_fenced_apart():
    def chain(a, b):
        return np.maximum(a.T @ b, 0) @ b

    a, b = RNG.normal(size=(2, 170, 170))
    np.testing.assert_allclose(autojit(chain)(a, b), chain(a, b), atol=1e-9)
    text = autojit(chain).lower(a, b).as_text()
    assert "optimization_barrier" in text and "contracting_dims = [0] x" not in text


def count_into_bins(x):
    counts = np.zeros(8, np.int64)
    for value in x:
        counts[int(value * 8)] += 1
    return counts


def driven(x):
    level, out = 0.0, np.empty(len(x))
    for i in range(len(x)):
        level = out[i] = 0.5 * level + np.exp(x[i]) / (1 + i)
    return out


@pytest.mark.parametrize("function, work", [(count_into_bins, "convert"), (driven, "exponential")])
def test_work_that_needs_no_earlier_step_is_done_beforehand(function, work):
    def is_done_on_whole_array():
        return any(work in line and "2000xf64" in line for line in autojit(function).lower(x).as_text().splitlines())

    x = RNG.random(2000)
    assert_same(function, x)
    assert is_done_on_whole_array()
    with passes.disabled("precompute"):
        assert not is_done_on_whole_array()


@pytest.mark.parametrize("bad", [1.0, -0.2, np.nan, np.inf])
def test_checks_done_beforehand_still_fail(bad):
    x = RNG.random(2000)
    x[1500] = bad
    assert_same(count_into_bins, x)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float64])
def test_long_running_sum_is_one_pass(dtype):
    def running(x):
        return np.cumsum(x, dtype=x.dtype)

    x = (100 * RNG.random(1001)).astype(dtype)
    assert np.array_equal(autojit(running)(x), running(x))
    assert "reduce_window" not in autojit(running).lower(x).as_text()


def test_magnitudes_are_computed_once():
    def escape(z):
        inside = abs(z) < 1
        return np.where(inside, z * z, z), np.where(inside, 0, z.real)

    z = RNG.normal(size=500) + 1j * RNG.normal(size=500)
    assert_same(escape, z)
    fusions = computations(autojit(escape).lower(z).compile().as_text())
    assert sum(" abs(" in text for text in fusions.values()) == 1


def shrink(x, tags):
    done = np.zeros(len(x))
    for step in range(10):
        x = x * 1.5 + tags
        large = x > 40
        done[tags[large]] = x[large]
        x, tags = x[~large], tags[~large]
    return done, x


def test_arrays_that_shrink_together_are_compacted_once():
    args = RNG.random(30), np.arange(30)
    assert_same(shrink, *args)
    with passes.disabled("kernels"):
        assert autojit(shrink).lower(*args).as_text().count('"stablehlo.scatter"') == 2  # One is the write to `done`.


@pytest.mark.parametrize("lengths", [(3, 3), (1, 4), (4, 1), (2, 3)])
def test_windows_of_unequal_lengths_broadcast_or_fail(lengths):
    x, lengths = RNG.random(6), np.array(lengths)
    assert_same(lambda x, lengths: x[: lengths[0]] + x[: lengths[1]], x, lengths)
    assert_same(lambda x, lengths: x[: lengths[0]][x[: lengths[1]] > 0.5], x, lengths)
