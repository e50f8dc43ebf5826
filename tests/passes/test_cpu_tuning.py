import numpy as np
import pytest

from autoloop import autojit, passes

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
