import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from autoloop import AutoloopError, autojit


@pytest.fixture(autouse=True)
def wide():
    with jax.enable_x64(True):
        yield


def newton_sqrt(area):
    side = area
    while abs(side * side - area) > 1e-12:
        side = 0.5 * (side + area / side)
    return side


def test_derivatives_of_a_while_loop():
    fast = autojit(newton_sqrt)
    areas = np.array([2.0, 9.0, 1e3])
    np.testing.assert_allclose(jax.vmap(jax.grad(fast))(areas), 0.5 * areas**-0.5, rtol=1e-9)
    np.testing.assert_allclose(jax.grad(lambda a: jax.vmap(fast)(a).sum())(areas), 0.5 * areas**-0.5, rtol=1e-9)
    np.testing.assert_allclose(jax.hessian(fast)(9.0), -0.25 * 9**-1.5, rtol=1e-6)


def test_gradient_of_200_000_steps_needs_no_bound():
    def decay(rate):
        level, steps = 1.0, 0
        while True:
            level, steps = level * (1 - rate), steps + 1
            if steps == 200_000:
                return level

    np.testing.assert_allclose(jax.grad(autojit(decay))(1e-6), -200_000 * (1 - 1e-6) ** 199_999, rtol=1e-8)


def test_padding_of_a_window_puts_no_nan_in_a_gradient():
    def weighted(x, w):
        return (w * np.sqrt(x[x > 0])).sum()

    slopes = jax.grad(autojit(weighted, dialect="numpy"), (0, 1))(np.array([4.0, -1.0, np.nan]), 3.0)
    assert (slopes[0].tolist(), slopes[1]) == ([0.75, 0, 0], 2.0)


def logarithm(x):
    if x <= 0:
        raise ValueError(f"{x:.1f} has no logarithm")
    return math.log(x)


@pytest.mark.parametrize(
    "call",
    [
        lambda f: jax.jit(f)(-1.0),
        lambda f: jax.jit(jax.grad(f))(-1.0),
        lambda f: jax.vmap(f)(np.array([1.0, -1.0])),
    ],
)
def test_run_time_error_keeps_its_message(call):
    with pytest.raises(Exception, match=r"-1\.0 has no logarithm"):
        jax.block_until_ready(call(autojit(logarithm)))


def test_without_checks_there_is_no_callback_and_it_exports():
    def lookup(table, at):
        best = None
        for i in at:
            if best is None or table[i] > best:
                best = table[i] / len(at)
        return best

    args, fast = (np.arange(4.0), np.array([1, 3])), jax.jit(autojit(lookup, checks=False))
    assert "callback" not in fast.lower(*args).as_text()
    assert jax.export.deserialize(jax.export.export(fast)(*args).serialize()).call(*args) == 1.5


def test_length_of_a_result_may_depend_on_the_index_but_not_on_data():
    def sampled(x, limit):
        return np.array([v for i, v in enumerate(x) if i % 7 == 0 and (limit is None or v > limit)])

    x = np.arange(40.0)
    assert jax.jit(lambda x: autojit(sampled)(x, None))(x).tolist() == x[::7].tolist()
    with pytest.raises(AutoloopError, match="test_transformations.py.*length of the result"):
        jax.jit(autojit(sampled))(x, 3.0)


def test_tracers_in_a_closure_are_inputs():
    def through_closure(rate):
        @autojit
        def grow(x):
            for _ in range(3):
                x = x * rate
            return x

        return grow(jnp.ones(()))

    assert jax.grad(through_closure)(2.0) == 12.0
