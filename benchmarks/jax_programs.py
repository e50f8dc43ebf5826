"""JAX programs with plain loops under `autojit`, beside the same written with `lax` under `jax.jit`."""

import timeit

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen, nnx
from jax import lax

from autoloop import autojit

KEY = jax.random.key(0)
WIDTH, WORDS, LONGEST, STEPS = 128, 256, 128, 200
OPTIMISER = optax.adam(1e-3)


def normal(seed, *shape):
    return jax.random.normal(jax.random.key(seed), shape) / shape[0] ** 0.5


def next_token(weights, keys, values, token, at):
    seen = jnp.where(jnp.arange(LONGEST) <= at, keys @ weights["embedding"][token], -jnp.inf)
    return jnp.argmax((jax.nn.softmax(seen) @ values + jnp.sin(at * weights["key"][0])) @ weights["out"])


def decode(weights, token):
    keys, values, tokens = jnp.zeros((LONGEST, WIDTH)), jnp.zeros((LONGEST, WIDTH)), jnp.zeros(LONGEST, jnp.int32)
    for at in range(LONGEST):
        keys[at] = weights["embedding"][token] @ weights["key"]
        values[at] = weights["embedding"][token] @ weights["value"]
        token = next_token(weights, keys, values, token, at)
        tokens[at] = token
        if token == 0 and at > 100:
            break
    return tokens


def decode_by_hand(weights, token):
    def step(state):
        at, token, keys, values, tokens, _ = state
        keys = keys.at[at].set(weights["embedding"][token] @ weights["key"])
        values = values.at[at].set(weights["embedding"][token] @ weights["value"])
        token = next_token(weights, keys, values, token, at)
        return at + 1, token, keys, values, tokens.at[at].set(token), (token == 0) & (at > 100)

    empty = jnp.zeros((LONGEST, WIDTH))
    start = 0, token, empty, empty, jnp.zeros(LONGEST, jnp.int32), False
    return lax.while_loop(lambda state: (state[0] < LONGEST) & ~state[5], step, start)[4]


def training(predict):
    def step(params, state, x, y):
        gradient = jax.grad(lambda params: ((predict(params, x) - y) ** 2).mean())(params)
        updates, state = OPTIMISER.update(gradient, state)
        return optax.apply_updates(params, updates), state

    def train(params, xs, ys):
        state = OPTIMISER.init(params)
        for x, y in zip(xs, ys):
            params, state = step(params, state, x, y)
        return params

    def train_by_hand(params, xs, ys):
        return lax.scan(lambda both, xy: (step(*both, *xy), None), (params, OPTIMISER.init(params)), (xs, ys))[0][0]

    return train, train_by_hand


def models():
    """The parameters of each, and the function that applies them."""
    params, rest = eqx.partition(eqx.nn.MLP(16, 1, WIDTH, 1, key=KEY), eqx.is_array)
    yield "Equinox", params, lambda params, x: jax.vmap(eqx.combine(params, rest))(x)
    module = linen.Sequential([linen.Dense(WIDTH), linen.relu, linen.Dense(1)])
    yield "linen", module.init(KEY, jnp.ones(16)), module.apply
    rngs = nnx.Rngs(0)
    graph, params = nnx.split(
        nnx.Sequential(nnx.Linear(16, WIDTH, rngs=rngs), nnx.relu, nnx.Linear(WIDTH, 1, rngs=rngs))
    )
    yield "NNX", params, lambda params, x: nnx.merge(graph, params)(x)


def move(policy, state):
    force = jnp.tanh(jnp.tanh(state @ policy[0]) @ policy[1])
    return state + 0.02 * jnp.stack([state[1], jnp.sin(state[0]) + force])


def rollout(policy, state):
    reward = 0.0
    for _ in range(STEPS):
        state = move(policy, state)
        if abs(state[0]) > 2:
            break
        reward += jnp.cos(state[0])
    return reward


def rollout_by_hand(policy, state):
    def step(carry):
        count, state, reward, _ = carry
        state = move(policy, state)
        fell = abs(state[0]) > 2
        return count + 1, state, jnp.where(fell, reward, reward + jnp.cos(state[0])), fell

    return lax.while_loop(lambda carry: (carry[0] < STEPS) & ~carry[3], step, (0, state, 0.0, False))[2]


def through_layers(layers, x):
    for weights, bias in layers:
        x = jnp.tanh(x @ weights + bias)
    return x


def programs():
    """Each with the function under `autojit`, the one by hand, and their arguments."""
    weights = {"embedding": 16 * normal(0, WORDS, WIDTH), "out": normal(1, WIDTH, WORDS)}
    weights |= {"key": normal(2, WIDTH, WIDTH), "value": normal(3, WIDTH, WIDTH)}
    yield "Decoder", autojit(decode), decode_by_hand, (weights, jnp.int32(1))
    for name, params, predict in models():
        train, by_hand = training(predict)
        yield f"Optax, {name}", autojit(train), by_hand, (params, normal(4, STEPS, 32, 16), normal(5, STEPS, 32, 1))
    batched = (jax.vmap(each, (None, 0)) for each in (autojit(rollout), rollout_by_hand))
    yield "Rollouts", autojit(next(batched)), next(batched), ((normal(6, 2, 32), normal(7, 32)), normal(8, 512, 2))
    layers = [(normal(seed, 512, 512), jnp.zeros(512)) for seed in range(24)]
    for rows in 1, 32:
        yield f"24 layers, batch {rows}", autojit(through_layers), through_layers, (layers, normal(9, rows, 512))


def compare(name, ours, by_hand, args):
    theirs = jax.jit(by_hand)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=0.02, atol=0.02), ours(*args), theirs(*args))
    timers = [timeit.Timer(lambda each=each: jax.block_until_ready(each(*args))) for each in (ours, theirs)]
    our_time, their_time = map(min, zip(*([timer.timeit(3) / 3 for timer in timers] for _ in range(30))))
    memory = [each.lower(*args).compile().memory_analysis().temp_size_in_bytes for each in (jax.jit(ours), theirs)]
    print(f"| {name} | {their_time * 1e3:.2f} | {our_time / their_time:.2f} | {memory[0] / memory[1]:.2f} |")


if __name__ == "__main__":
    print("| Program | By hand, ms | Time | Temporary memory |\n|---|--:|--:|--:|")
    for program in programs():
        compare(*program)
