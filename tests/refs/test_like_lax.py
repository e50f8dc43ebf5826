import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import autoloop
from autoloop import ref_addupdate, run_state, stack_leaves, unstack_leaves
from tests.refs.test_for_loop import TRANSFORMATIONS, X


def assert_trees_close(got, want):
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want)):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=2e-4, atol=1e-5)


def step(carry, x):
    total = jnp.sin(carry["total"]) + x[0] * x[1].sum()
    return {"total": total, "count": carry["count"] + 1}, (total, None, x[1] * carry["count"])


@pytest.mark.parametrize("length", [0, 1, 5])
@pytest.mark.parametrize("options", [{}, {"reverse": True, "unroll": 2}])
def test_scan_gives_what_lax_gives(length, options):
    args = step, {"total": 0, "count": 0}, (X[:length], jnp.ones((length, 2)))
    assert_trees_close(autoloop.scan(*args, **options), lax.scan(*args, **options))


def test_scan_carries_a_key_without_xs():
    def split(key, _):
        key, use = jax.random.split(key)
        return key, jax.random.uniform(use)

    assert_trees_close(*(scan(split, jax.random.key(0), length=4)[1] for scan in (autoloop.scan, lax.scan)))


def with_primitives(x):
    total, ys = autoloop.scan(lambda c, v: (c * jnp.cos(v) + v, c), 0.0, x)
    total = autoloop.cond(total > 0, jnp.sqrt, lambda t: t * t, total)
    return autoloop.while_loop(lambda t: t < 9, lambda t: t * (1.5 + x[0] ** 2) + 0.1, total) + ys.sum()


def in_python(x):
    total = rest = 0.0
    for v in x:
        total, rest = total * jnp.cos(v) + v, rest + total
    total = jnp.where(total > 0, jnp.sqrt(jnp.abs(total)), total * total)
    for _ in range(12):
        total = jnp.where(total < 9, total * (1.5 + x[0] ** 2) + 0.1, total)
    return total + rest


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_agree_with_a_python_loop_under(name):
    assert_trees_close(TRANSFORMATIONS[name](with_primitives), TRANSFORMATIONS[name](in_python))


def test_under_autojit():
    assert_trees_close(autoloop.autojit(with_primitives)(X), in_python(X))


def test_bodies_write_refs():
    def count_down(ref):
        autoloop.while_loop(lambda n: n > 0, lambda n: (ref_addupdate(ref, 0, n), n - 1)[1], 4)
        autoloop.scan(lambda c, x: (ref_addupdate(ref, 1, x), None), None, jnp.arange(3))

    assert run_state(count_down, jnp.zeros(2, int)).tolist() == [10, 3]


def test_stacking_and_unstacking():
    trees = [{"w": jnp.full(2, k), "b": (jnp.asarray(k),)} for k in (1.0, 2.0, 3.0)]
    assert stack_leaves([{"w": t["w"]} for t in trees], axis=1)["w"].shape == (2, 3)
    assert_trees_close(unstack_leaves(stack_leaves(trees)), trees)


def test_bad_calls():
    with pytest.raises(ValueError, match="one length"):
        autoloop.scan(lambda c, x: (c, x), 0, (jnp.ones(2), jnp.ones(3)))
    with pytest.raises(ValueError, match="unroll"):
        autoloop.scan(lambda c, x: (c, x), 0, jnp.ones(2), unroll=0)
    with pytest.raises(TypeError, match="comes out as"):
        autoloop.while_loop(lambda x: x.sum() < 3, lambda x: jnp.ones(3), jnp.ones(2))
    with pytest.raises(TypeError, match="different shapes"):
        autoloop.cond(True, lambda: jnp.ones(2), lambda: jnp.ones(3))
    with pytest.raises(ValueError, match="at least one"):
        stack_leaves([])
