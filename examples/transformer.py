"""A small transformer's forward pass. The loop over its list of blocks becomes one scan, so the layer compiles once."""

import jax
import jax.numpy as jnp
import numpy as np

from autoloop import autojit, explain


def make_blocks(count, width=64, heads=4, seed=0):
    rng = np.random.default_rng(seed)

    def weights(fan_in, *shape):
        return jnp.asarray(rng.normal(scale=fan_in**-0.5, size=shape).astype(np.float32))

    return [
        {
            "attention": {
                "qkv": weights(width, 3, heads, width, width // heads),
                "out": weights(width, heads, width // heads, width),
            },
            "mlp": {"up": weights(width, width, 4 * width), "down": weights(4 * width, 4 * width, width)},
        }
        for _ in range(count)
    ]


def normalise(x):
    return (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5)


def attend(x, qkv, out):
    q, k, v = jnp.einsum("tw,shwd->shtd", x, qkv)
    scores = q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5
    causal = jnp.tril(jnp.ones((len(x), len(x)), bool))
    return jnp.einsum("htd,hdw->tw", jax.nn.softmax(jnp.where(causal, scores, -jnp.inf)) @ v, out)


def layer(block, x):
    x = x + attend(normalise(x), **block["attention"])
    return x + jax.nn.gelu(normalise(x) @ block["mlp"]["up"]) @ block["mlp"]["down"]


@autojit
def forward(blocks, x):
    for block in blocks:
        x = layer(block, x)
    return normalise(x)


def main():
    blocks = make_blocks(12)
    x = jax.random.normal(jax.random.key(0), (32, 64))
    print(explain(forward, blocks, x))
    difference = jnp.abs(forward(blocks, x) - forward.__wrapped__(blocks, x)).max()
    print(f"Largest difference from the plain loop: {difference:.1e}")
    assert difference < 1e-3


if __name__ == "__main__":
    main()
