"""The layers of NumPy's ziggurats. Their widths must be its own to the last bit, so they are read from its draws."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from autoloop.library.random.bits import PCG_FACTOR


class Ziggurat(NamedTuple):
    """A draw is an integer times its layer's `width`. It is accepted at once if the integer is below `inside`."""

    width: np.ndarray
    inside: np.ndarray
    height: np.ndarray
    tail: float


def _first_draws(method: str, outputs: list[int]) -> np.ndarray:
    """From a generator that is set to give each of these 64 bits next."""
    generator, inverse = np.random.default_rng(0), pow(PCG_FACTOR, -1, 2**128)
    state, draws = generator.bit_generator.state, []
    for output in outputs:
        before = {"state": (output - 1) * inverse % 2**128, "inc": 1}
        generator.bit_generator.state = {**state, "state": before}
        draws.append(getattr(generator, method)())
    return np.array(draws)


def _from_widths(width: np.ndarray, scale: float, power: int) -> Ziggurat:
    edges = width * scale
    inside = np.r_[edges[-1] / edges[0], 0, edges[1:-1] / edges[2:]] * scale
    height = np.r_[1, np.exp(-(edges[1:] ** power) / power)]
    return Ziggurat(width, inside.astype(np.int64), height, float(edges[-1]))


@functools.cache
def normal() -> Ziggurat:
    return _from_widths(_first_draws("standard_normal", [1 << 9 | layer for layer in range(256)]), 2.0**52, 2)


@functools.cache
def exponential() -> Ziggurat:
    return _from_widths(_first_draws("standard_exponential", [(1 << 8 | k) << 3 for k in range(256)]), 2.0**53, 1)
