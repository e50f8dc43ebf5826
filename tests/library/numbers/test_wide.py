"""Python integers that outgrow 64 bits on the way."""

import numpy as np
import pytest

from autoloop.jit.function import autojit
from tests.oracle import assert_refused, assert_same

MASK = 2**64 - 1
BYTES = np.arange(50, dtype=np.uint8)


def fnv(data):
    h = 0xCBF29CE484222325
    for byte in data:
        h = ((h ^ int(byte)) * 0x100000001B3) & MASK
    return h, h % 1000003, h / 2**64, f"{h:x}"


def congruential(data, seed=12345, m=2**61 - 1):
    for byte in data:
        seed = (6364136223846793005 * seed + int(byte)) % m
    return seed


def splitmix(data):
    state, out, seen = int(data[1]), np.zeros(len(data), np.uint64), set()
    for at in range(len(data)):
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = ((state ^ (state >> 30)) * 0xBF58476D1CE4E5B9) & MASK
        out[at] = z = ((z << at) | (z >> (64 - at))) & MASK
        seen.add(z)
    return out, max(seen), int(out[7]) in seen


def factorials(data):
    found = [1]
    for n in data[1:30]:
        found.append(found[-1] * int(n))
    return found


def least(data):
    best = 10**30
    for byte in data:
        best = min(best, int(byte) - 7)
    return best


def as_array(data):
    return np.array([(int(byte) * 0x9E3779B97F4A7C15) & MASK for byte in data], np.uint64)


@pytest.mark.parametrize("fn", [fnv, congruential, splitmix, factorials, least, as_array])
def test_same_as_python(fn):
    assert_same(fn, BYTES)


def every_operator(numbers):
    found = []
    for a, b, c in numbers:
        p, m = int(a) * int(b) + int(c), int(c) & MASK | 1
        found.append(
            (p % m, p // m, p >> (m % 140), p & -m, p ^ m, -p | 5, abs(p), p < m, p == p + m, not p, p % 10**9)
        )
    return found


def test_every_operator_on_edge_values():
    rng = np.random.default_rng(0)
    edges = rng.choice([0, 1, -1, 2**32, 2**32 - 1, 2**63 - 1, -(2**63), -(2**32), 2**62 + 2**31], (400, 3))
    drawn = rng.integers(-(2**63), 2**63, (2000, 3)) >> rng.integers(0, 64, (2000, 3))
    numbers = np.concatenate([edges, drawn])
    assert_same(every_operator, numbers)
    assert autojit(every_operator, backend="xla")(numbers) == every_operator(numbers)


def test_past_the_widest_is_refused():
    def product(data):
        total = 1
        for n in data[1:]:
            total *= int(n)
        return total

    assert_refused(product, BYTES, match="192 bits")
