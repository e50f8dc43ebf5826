import numpy as np
import pytest

from autoloop import autojit

X = np.concatenate([np.arange(1000.0), [-0.0]])


def each(function):
    def apply(x, a, b):
        out, last = np.zeros(len(x)), 0.0
        for i in range(len(x)):
            if last != 0.3:  # Keeps the loop from being vectorised.
                last = out[i] = function(x[i], a, b)
        return out

    return apply


CHAINS = [
    lambda x, a, b: x * 0.01 * 100,
    lambda x, a, b: 100 * (0.01 * x),
    lambda x, a, b: x * a * b,
    lambda x, a, b: x * a * 100,
    lambda x, a, b: x * 0.01 * b,
    lambda x, a, b: (x * 0.1) * (x * 0.7),
    lambda x, a, b: x + 1e16 - 1e16,
    lambda x, a, b: 1e16 - (1e16 - x),
    lambda x, a, b: x + 0.0,
    lambda x, a, b: 0 - x,
]


@pytest.mark.parametrize("in_loop", [False, True])
@pytest.mark.parametrize("chain", CHAINS)
def test_a_chain_gives_the_same_bits(chain, in_loop):
    function = each(chain) if in_loop else chain
    assert autojit(function)(X, 0.01, 100.0).tobytes() == function(X, 0.01, 100.0).tobytes()


def test_a_short_nest_adds_in_pythons_order():
    def f(a):
        total = 0.0
        for i in range(6):
            for j in range(6):
                total += a[i]
                total -= a[-1]
        return total

    compiled = autojit(f)
    assert all(compiled(a) == f(a) for a in np.random.default_rng(0).normal(size=(20, 7)))
