import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from autoloop import AutoloopError, autojit

KEY = jax.random.key(0)


def traced(function, *args):
    return str(jax.make_jaxpr(autojit(function))(*args))


def assert_close(function, *args):
    for got, want in zip(jax.tree.leaves(autojit(function)(*args)), jax.tree.leaves(function(*args)), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def apply_all(blocks, x):
    for block in blocks:
        x = jnp.tanh(block(x))
    return x


class Gated(eqx.Module):
    inner: eqx.nn.Linear
    gain: jax.Array

    def __call__(self, x):
        y = self.inner(x)
        return self.gain * y if y.sum() > 0 else y


@pytest.mark.parametrize(
    "make",
    [
        lambda key: eqx.nn.Linear(3, 3, key=key),
        lambda key: eqx.nn.MLP(3, 3, 4, 1, key=key),
        lambda key: Gated(eqx.nn.Linear(3, 3, key=key), jax.random.normal(key)),
    ],
)
def test_list_of_modules_is_one_scan(make):
    blocks, x = [make(key) for key in jax.random.split(KEY, 6)], jnp.ones(3)
    assert_close(apply_all, blocks, x)
    text = str(jax.make_jaxpr(lambda x: autojit(apply_all)(blocks, x))(x))
    assert text.count("tanh") == text.count("scan[") == 1


def test_table_of_functions_is_a_switch():
    def alternate(x):
        for i in range(50):
            x = [jnp.sin, lambda v: jnp.exp(-v)][i % 2](x)
        return x

    assert_close(alternate, jnp.ones(2))
    text = traced(alternate, jnp.ones(2))
    assert (text.count("cond["), text.count("sin"), text.count("exp")) == (1, 1, 1)


def test_appending_and_writing_once_a_step_are_stacked_outputs():
    def both(x):
        out, levels, level = jnp.zeros(len(x)), [], 0.0
        for i in range(len(x)):
            level = 0.5 * level + x[i]
            out[i] = level
            levels.append(-level)
        return out + jnp.array(levels)

    assert not autojit(both)(jnp.ones(40)).any()
    text = traced(both, jnp.ones(40))
    assert "scan[" in text and "dynamic_update_slice" not in text


OPTIMISER = optax.adam(0.1)


def test_training_loop_with_an_optimiser():
    def train(params, xs, ys, key, steps):
        def loss(params, noise):
            return jnp.mean(jax.vmap(lambda x, y: (x @ params["w"] + params["b"] - y + noise) ** 2)(xs, ys))

        state, losses = OPTIMISER.init(params), []
        for _ in range(steps):
            key, use = jax.random.split(key)
            value, slopes = jax.value_and_grad(loss)(params, 0.01 * jax.random.normal(use))
            updates, state = OPTIMISER.update(slopes, state, params)
            params = optax.apply_updates(params, updates)
            losses.append(value)
        return params, jnp.stack(losses)

    args = {"w": jnp.zeros(2), "b": jnp.zeros(())}, jnp.eye(2), jnp.ones(2), KEY, 5
    assert_close(train, *args)
    assert str(jax.make_jaxpr(lambda: autojit(train)(*args))()).count("random_split") == 1


def test_optimiser_and_model_made_inside():
    def train(key, x):
        model, optimiser = eqx.nn.Linear(2, 1, key=key), optax.chain(optax.clip(1.0), optax.sgd(0.1, momentum=0.9))
        state = optimiser.init(eqx.filter(model, eqx.is_array))
        for _ in range(4):
            slopes = eqx.filter_grad(lambda m: (m(x) ** 2).sum())(model)
            updates, state = optimiser.update(slopes, state)
            model = eqx.apply_updates(model, updates)
        return model

    assert_close(train, KEY, jnp.ones(2))


def test_function_handed_to_jax_is_converted():
    def slope_of_halving(x):
        def halve(v):
            while v > 1:
                v = v / 2
            return v

        return jax.vmap(jax.grad(halve))(x)

    assert autojit(slope_of_halving)(jnp.array([0.5, 3.0])).tolist() == [1.0, 0.25]


def test_error_in_a_function_handed_to_jax_keeps_its_type():
    def pick(table, at):
        return jax.vmap(lambda i: table[i])(at)

    with pytest.raises(IndexError, match="index 5"):
        autojit(pick)(jnp.ones(3), jnp.array([0, 5]))


def test_function_handed_to_jax_may_not_write_outside():
    def leak(x):
        seen = []
        jax.grad(lambda v: (seen.append(v), v)[1])(x)
        return seen

    with pytest.raises(AutoloopError, match="outside itself"):
        autojit(leak)(jnp.ones(()))


@jax.custom_vjp
def straight_through(x):
    return jnp.round(x)


straight_through.defvjp(lambda x: (jnp.round(x), None), lambda _, g: (g,))


def test_custom_derivative_survives_a_loop():
    def twice_rounded(x):
        for _ in range(2):
            x = straight_through(2 * x)
        return x

    assert jax.grad(autojit(twice_rounded))(0.7) == 4.0


def test_lax_control_flow_and_methods_of_jax_arrays():
    def mixed(x, n):
        x = jax.lax.fori_loop(0, n, lambda i, v: v.at[i].add(i), x)
        total, _ = jax.lax.scan(lambda c, v: (c + v, None), 0.0, x)
        return x.reshape(n, -1).T.astype(jnp.int32).sum(axis=0), total, jax.nn.one_hot(1, n)

    assert_close(mixed, jnp.ones(4), 2)


def test_high_level_primitive_of_jax_in_a_loop():
    def lookup(table, queries):
        total = 0.0
        for query in queries:
            total += query * table[jnp.searchsorted(table, query)]
        return total

    args = jnp.arange(5.0), jnp.array([1.5, 2.5])
    assert autojit(lookup)(*args) == 10.5
    assert jax.jit(jax.grad(autojit(lookup)))(*args).tolist() == [0, 0, 1.5, 2.5, 0]
