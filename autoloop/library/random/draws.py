"""The common distributions, each using its bits exactly as NumPy's does. This code is converted."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autoloop.library.python.rewritten import rewritten
from autoloop.library.random.bits import high_product

_MOST_IN_A_WORD = 2**32 - 1


@rewritten
def normal(bits: Any, width: Any, inside: Any, height: Any, tail: float) -> float:
    while True:
        drawn = bits.long()
        layer, size = int(drawn & 0xFF), int(drawn >> 9 & 2**52 - 1)
        x = float(size * width[layer]) * (1 - 2 * int(drawn >> 8 & 1))
        if size < inside[layer]:
            return x
        if layer == 0:
            while True:
                beyond = float(np.log1p(-bits.double())) * (-1 / tail)
                if -2 * np.log1p(-bits.double()) > beyond * beyond:
                    return -(tail + beyond) if size >> 8 & 1 else tail + beyond
        if (height[max(layer - 1, 0)] - height[layer]) * bits.double() + height[layer] < np.exp(-0.5 * x * x):
            return x


@rewritten
def exponential(bits: Any, width: Any, inside: Any, height: Any, tail: float) -> float:
    while True:
        drawn = bits.long() >> 3
        layer, size = int(drawn & 0xFF), int(drawn >> 8)
        x = float(size * width[layer])
        if size < inside[layer]:
            return x
        level = bits.double()
        if layer == 0:
            return tail - float(np.log1p(-level))
        if (height[max(layer - 1, 0)] - height[layer]) * level + height[layer] < np.exp(-x):
            return x


@rewritten
def polar_normal(stream: Any, bits: Any) -> float:
    """Each round gives two, and the second is kept."""
    if stream.has_spare:
        spare, stream.has_spare, stream.spare = stream.spare, 0, 0.0
        return spare
    while True:
        x, y = 2.0 * bits.double() - 1.0, 2.0 * bits.double() - 1.0
        square = x * x + y * y
        if 0.0 < square < 1.0:
            factor = float(np.sqrt(-2.0 * np.log(square) / square))
            stream.has_spare, stream.spare = 1, factor * x
            return factor * y


@rewritten
def masked(bits: Any, most: int) -> int:
    """From zero to `most`, by rejection."""
    if most == 0:
        return 0
    mask = most
    for shift in (1, 2, 4, 8, 16, 32):
        mask |= mask >> shift
    while True:
        drawn = bits.word() & mask if most <= _MOST_IN_A_WORD else int(bits.long() & np.uint64(mask))
        if drawn <= most:
            return drawn


@rewritten
def scaled(bits: Any, most: int) -> int:
    """From zero to `most`, by Lemire's multiplication."""
    if most == 0:
        return 0
    count = np.uint64(most) + 1
    if most <= _MOST_IN_A_WORD:
        while True:
            product = np.uint64(bits.word()) * count
            rest = product & _MOST_IN_A_WORD
            if rest >= count or rest >= (2**32 - count) % count:
                return int(product >> 32)
    while True:
        drawn = bits.long()
        if drawn * count >= count or drawn * count >= (0 - count) % count:
            return int(np.int64(high_product(drawn, count)))


@rewritten
def shuffle(bits: Any, items: Any, are_rows: bool) -> None:
    for i in range(len(items) - 1, 0, -1):
        j = min(max(masked(bits, i), 0), i)
        if are_rows:
            items[i], items[j] = items[j].copy(), items[i].copy()
        else:
            items[i], items[j] = items[j], items[i]


@rewritten
def gamma(stream: Any, shape: float) -> float:
    if shape == 0.0:
        return 0.0
    if shape == 1.0:
        return stream.one_exponential()
    if shape < 1.0:
        while True:
            u, v = stream.bits.double(), stream.one_exponential()
            y = 0.0 if u <= 1.0 - shape else -float(np.log(np.divide(1 - u, shape)))
            x = float(np.power(u if u <= 1.0 - shape else 1.0 - shape + shape * y, np.divide(1.0, shape)))
            if x <= v + y:
                return x
    b = shape - 1.0 / 3.0
    c = float(1.0 / np.sqrt(9 * b))
    while True:
        x = stream.one_normal()
        if (v := 1.0 + c * x) <= 0.0:
            continue
        v, u = v * v * v, stream.bits.double()
        if u < 1.0 - 0.0331 * (x * x) * (x * x) or np.log(u) < 0.5 * x * x + b * (1.0 - v + np.log(v)):
            return b * v


@rewritten
def poisson(bits: Any, mean: float) -> int:
    if mean == 0:
        return 0
    if mean < 10:
        least, count, product = np.exp(-mean), 0, 1.0
        while (product := product * bits.double()) > least:
            count += 1
        return count
    # Hörmann's transformed rejection.
    b = 0.931 + 2.53 * np.sqrt(mean)
    a, surely = -0.059 + 0.02483 * b, 0.9277 - 3.6224 / (b - 2)
    while True:
        u, v = bits.double() - 0.5, bits.double()
        margin = 0.5 - abs(u)
        k = np.floor((2 * a / margin + b) * u + mean + 0.43)
        if margin >= 0.07 and v <= surely:
            return int(np.int64(k))
        if k >= 0 and not (margin < 0.013 and v > margin):
            level = np.log(v) + np.log(1.1239 + 1.1328 / (b - 3.4)) - np.log(a / (margin * margin) + b)
            if level <= -mean + k * np.log(mean) - math.lgamma(k + 1):
                return int(np.int64(k))


@rewritten
def below(stream: Any, count: int) -> int:
    """Python's way: as many bits as `count` has, until they are less."""
    length = count.bit_length()
    while (drawn := stream.getrandbits(length)) >= count:
        pass
    return drawn


@rewritten
def some_bits(bits: Any, count: int) -> int:
    if count < 0:
        raise ValueError("number of bits must be non-negative")
    if count <= 32:
        return bits.word() >> (32 - count) if count else 0
    return bits.word() | bits.word() >> max(64 - count, 0) << 32


@rewritten
def filled(out: Any, draw: Any, *parameters: Any) -> None:
    """In the order of their items, for flat arrays."""
    for k in range(len(out)):
        out[k] = draw(*[each[k] for each in parameters])
