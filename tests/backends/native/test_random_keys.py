import jax
import jax.numpy as jnp
import numpy as np
import pytest

from autoloop import autojit, explain


def carried(key, n):
    total = 0.0
    for _ in range(n):
        key, a, b = jax.random.split(key, 3)
        if jax.random.uniform(a) < 0.5:
            total += jax.random.normal(b, (2,)).sum()
    return total, key


def folded(key, n):
    at, step = jnp.zeros((), int), 0
    while step < n:
        at = (3 * at + jax.random.randint(jax.random.fold_in(key, step), (), 0, 5)) % 1000
        step += 1
    return at


def indexed(key, n):
    keys, out = jax.random.split(key, (12, 2)), jnp.zeros(12)
    for k in range(n):
        out = out.at[k].set(jax.random.exponential(keys[k, k % 2]) + jax.random.bernoulli(jax.random.key(k)))
    return out


def as_numbers(result):
    leaves = jax.tree.leaves(result)
    return np.hstack([jax.random.key_data(x) if "key" in str(getattr(x, "dtype", "")) else x for x in leaves])


@pytest.mark.parametrize("make", [jax.random.key, jax.random.PRNGKey])
@pytest.mark.parametrize("function", [carried, folded, indexed])
def test_a_loop_that_draws_is_native_code_with_the_draws_of_jax(function, make):
    np.testing.assert_allclose(as_numbers(autojit(function)(make(3), 12)), as_numbers(function(make(3), 12)), 1e-5)
    assert "runs as native code" in str(explain(function, make(3), 12))


def test_a_batch_of_keys():
    keys = jax.random.split(jax.random.key(0), 3)
    totals = jax.vmap(lambda key: autojit(carried)(key, 9)[0])(keys)
    np.testing.assert_allclose(totals, [carried(key, 9)[0] for key in keys], 1e-5)


def test_keys_of_another_kind_stay_with_xla():
    key = jax.random.key(0, impl="rbg")
    assert autojit(folded)(key, 5) == folded(key, 5)
