"""A loop over 48 transformer blocks: compile time beside `jax.jit`, and run time beside a hand-written scan."""

import sys
import time
import timeit
from pathlib import Path

import jax
import numpy as np

from autoloop import autojit, stack_leaves

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from transformer import forward, layer, make_blocks, normalise


def scanned(blocks, x):
    return normalise(jax.lax.scan(lambda x, block: (layer(block, x), None), x, stack_leaves(blocks))[0])


def first_call(function, *args):
    start = time.perf_counter()
    result = jax.block_until_ready(function(*args))
    return time.perf_counter() - start, result


def compare(tokens, width):
    print(f"{tokens} tokens of width {width}")
    blocks, x = make_blocks(48, width), jax.random.normal(jax.random.key(0), (tokens, width))
    ours, unrolled, by_hand = autojit(forward.__wrapped__), jax.jit(forward.__wrapped__), jax.jit(scanned)
    for function in (ours, unrolled, by_hand):
        function(blocks[:3], x[:2])  # No start-up counts.
    (our_time, got), (their_time, want), _ = (first_call(function, blocks, x) for function in (ours, unrolled, by_hand))
    np.testing.assert_allclose(got, want, atol=1e-2)
    print(f"First call: {our_time:.2f} s, {their_time / our_time:.1f}x faster than jax.jit's {their_time:.2f} s")
    calls = [lambda function=function: function(blocks, x).block_until_ready() for function in (ours, by_hand)]
    our_time, their_time = map(min, zip(*([timeit.timeit(call, number=3) / 3 for call in calls] for _ in range(20))))
    print(f"Later calls: {our_time * 1e3:.2f} ms, {our_time / their_time:.2f}x the hand-written scan's time")


if __name__ == "__main__":
    compare(32, 64)
    compare(128, 128)
