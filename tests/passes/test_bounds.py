import jax
import numpy as np
import pytest

from autoloop import autojit, explain, passes
from tests.oracle import disagreement, observe

RNG = np.random.default_rng(0)
X, Y = RNG.random((2, 1200))


def shifted(x, y, n, k):
    for i in range(n):
        y[i] += 2 * x[i + k]
    return y


def backwards(x, y, n, k):
    total = 0.0
    for i in range(n):
        total += x[k - 3 * i] * y[i]
    return total


def guarded(x, y, n, k):
    for i in range(k, n):
        if x[i] > 0.5:
            y[i + 1] = y[i] + x[k]
    return y


def stencil(x, y, n, k):
    a, b = x.reshape(6, 200), y.reshape(6, 200)
    for i in range(1, k):
        for j in range(1, n):
            b[i, j] = a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]
    return y


# Steps that all fit, none, some, and some only by wrapping round.
ENDS = [(199, 5), (0, 0), (-3, 2), (1200, 0), (1201, 0), (1100, 101), (1100, 100), (400, 1199), (900, 1199), (50, -7)]
ENDS += [(200, 4), (10**12, 3), (5, -1201), (5, 10**12)]


@pytest.mark.parametrize("skipped", [(), ("hope",)])
@pytest.mark.parametrize("function", [shifted, backwards, guarded, stencil])
def test_every_step_is_taken_and_every_failure_found(function, skipped):
    fast = autojit(function)
    with passes.disabled(*skipped):
        for ends in ENDS:
            args = (X, Y, *ends)
            assert not disagreement(observe(function, args), observe(fast, args), (args, {})), ends


@pytest.mark.parametrize("function", [shifted, backwards, stencil])
def test_loop_of_run_time_length_is_vectorised(function):
    assert "vectorised" in str(explain(autojit(function, backend="xla"), X, Y, 10, 5))
    with passes.disabled("bounds"):
        assert "vectorised" not in str(explain(autojit(function, backend="xla"), X, Y, 10, 5))


def test_under_an_outer_transformation():
    lengths = np.array([0, 300, 1195])
    batched = jax.jit(jax.vmap(autojit(shifted), (None, None, 0, None)))(X, Y, lengths, 5)
    np.testing.assert_allclose(batched, [shifted(X, Y.copy(), n, 5) for n in lengths])
