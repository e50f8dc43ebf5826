"""Sources of random bits, whose state is traced. `long` is 64 bits, `word` 32, and `double` a float below one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.library.python.rewritten import rewritten
from autoloop.library.random.states import LOWER, PARTNER, TWIST, UPPER, WORDS
from autoloop.library.table import xp
from autoloop.staging.control import branches
from autoloop.staging.control.truth import truth
from autoloop.staging.state.objects import StandIn
from autoloop.staging.templates.merging import choose
from autoloop.tracing.origins import DATA
from autoloop.values import integers, operands
from autoloop.values import raw as raws
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind

_U32, _U64 = np.dtype(np.uint32), np.dtype(np.uint64)
_FACTOR = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)
PCG_FACTOR = int(_FACTOR[0]) << 64 | int(_FACTOR[1])


def _raw(number: Any, dtype: np.dtype = _U64) -> Raw:
    return jnp.asarray(operands.number_as(number, dtype))


def _number(raw: Raw) -> Scalar:
    return Scalar(raw, Kind.NUMPY, DATA)


def _unit(bits: Raw) -> Scalar:
    """Of 53 bits."""
    return Scalar(bits.astype(np.int64).astype(np.float64) * 2.0**-53, Kind.PYTHON, DATA)


def _as_int(word: Raw) -> Scalar:
    return integers.bounded(word.astype(np.int64), 0, 2**32 - 1, DATA)


def high_product(a: Any, b: Any) -> Scalar:
    return _number(lax.mulhi(_raw(a), _raw(b)))


class Bits(StandIn):
    """Any source. Only the library can draw from it."""

    python_type = np.random.BitGenerator
    is_compiled = False

    def load(self, parts: Sequence[Any]) -> None:
        self.state = tuple(parts)

    def saved(self) -> tuple[Any, ...]:
        return self.state


class Pcg(Bits):
    is_compiled = True

    def load(self, parts: Sequence[Any]) -> None:
        _, self.has_half, self.step_high, self.step_low, self.high, self.low, _, self.half = parts

    def saved(self) -> tuple[Any, ...]:
        zero = np.uint64(0)
        return zero, self.has_half, self.step_high, self.step_low, self.high, self.low, zero, self.half

    def _advance(self) -> tuple[Raw, Raw]:
        high, low = _raw(self.high), _raw(self.low)
        return self._add(high * _FACTOR[1] + low * _FACTOR[0] + lax.mulhi(low, _FACTOR[1]), low * _FACTOR[1])

    def _add(self, high: Raw, low: Raw) -> tuple[Raw, Raw]:
        total = low + _raw(self.step_low)
        high = high + _raw(self.step_high) + (total < low).astype(_U64)
        self.high, self.low = _number(high), _number(total)
        return high, total

    def long(self) -> Scalar:
        high, low = self._advance()
        mixed, turn = high ^ low, high >> 58
        return _number(mixed >> turn | mixed << (-turn & 63))

    def word(self) -> Scalar:
        def first() -> Scalar:
            both = self.long()
            self.has_half, self.half = np.uint64(1), _number(both.raw >> 32)
            return both

        def second() -> Any:
            self.has_half = np.uint64(0)
            return self.half

        return _as_int(_raw(branches.cond(truth(self.has_half), second, first)).astype(_U32))

    def double(self) -> Scalar:
        return _unit(self.long().raw >> 11)

    def seed(self, seed: Any) -> None:
        start_high, start_low, high, low = _spread(_raw(seed))
        self.step_high, self.step_low = _number(high << 1 | low >> 63), _number(low << 1 | 1)
        self._add(start_high, start_low)
        self._advance()


def _spread(seed: Raw) -> list[Raw]:
    """The four words that a `SeedSequence` makes of one number."""

    def hasher(constant: int, factor: int) -> Any:
        def hashed(value: Raw) -> Raw:
            nonlocal constant
            before, constant = constant, constant * factor % 2**32
            value = (value ^ np.uint32(before)) * np.uint32(constant)
            return value ^ value >> 16

        return hashed

    into, out_of = hasher(0x43B0D7E5, 0x931E8875), hasher(0x8B51F9DD, 0x58F38DED)
    pool = [into(jnp.asarray(word).astype(_U32)) for word in (seed, seed >> 32, 0, 0)]
    for source in range(4):
        for target in (k for k in range(4) if k != source):
            mixed = np.uint32(0xCA01F9DD) * pool[target] - np.uint32(0x4973F715) * into(pool[source])
            pool[target] = mixed ^ mixed >> 16
    words = [out_of(pool[k % 4]).astype(_U64) for k in range(8)]
    return [low | high << 32 for low, high in zip(words[::2], words[1::2])]


class Twister(Bits):
    is_compiled = True

    def load(self, parts: Sequence[Any]) -> None:
        words, self.at, self.is_ready = parts
        if "words" in vars(self):
            self.words[:] = words
        else:
            self.words: Any = xp.array(words) if isinstance(words, np.ndarray) else words

    def saved(self) -> tuple[Any, ...]:
        return self.words, self.at, self.is_ready

    def _next(self) -> Raw:
        at = integers.within(self.at, 0, WORDS - 1)
        following, partner = (_wrapped(integers.add(at, ahead)) for ahead in (1, PARTNER))
        old, next_old, far = (_raw(self.words[k], _U32) for k in (at, following, partner))
        pair = old & UPPER | next_old & LOWER
        word = raws.where(integers.flag(truth(self.is_ready)), old, far ^ pair >> 1 ^ (pair & 1) * TWIST)
        self.words[at] = _number(word)
        self.at, self.is_ready = following, choose(integers.equal(following, 0), [self.is_ready, 0])
        word ^= word >> 11
        word ^= word << 7 & np.uint32(0x9D2C5680)
        word ^= word << 15 & np.uint32(0xEFC60000)
        return word ^ word >> 18

    def word(self) -> Scalar:
        return _as_int(self._next())

    def long(self) -> Scalar:
        return _number(self._next().astype(_U64) << 32 | self._next().astype(_U64))

    def double(self) -> Scalar:
        return _unit((self._next() >> 5).astype(_U64) << 26 | (self._next() >> 6).astype(_U64))

    def seed(self, seed: Any) -> None:
        _fill(self.words, seed)
        self.at = self.is_ready = 0


def _wrapped(at: integers.Int) -> integers.Int:
    return integers.within(integers.select(integers.less(at, WORDS), at, integers.sub(at, WORDS)), 0, WORDS - 1)


@rewritten
def _fill(words: Any, word: int) -> None:
    for k in range(WORDS):
        words[k] = word = word & 0xFFFFFFFF
        word = 1812433253 * (word ^ word >> 30) + k + 1


def of(name: str, parts: Sequence[Any]) -> Any:
    made = {"PCG64": Pcg, "MT19937": Twister}.get(name, Bits)()
    made.load(parts)
    return made
