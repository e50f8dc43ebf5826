"""A real generator's state as numbers and arrays, and back."""

from __future__ import annotations

import contextlib
import random
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
WORDS, PARTNER = 624, 397
UPPER, LOWER, TWIST = np.uint32(0x80000000), np.uint32(0x7FFFFFFF), np.uint32(0x9908B0DF)
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_scratch = threading.local()
_PYTHONS_LOCK = threading.RLock()  # `random.Random` has none of its own.


class Sort(NamedTuple):
    """The class of a generator, and the name of its source of bits."""

    cls: type
    bits: str

    def made(self) -> Any:
        return self.cls(0) if self.cls is random.Random else self.cls(getattr(np.random, self.bits)(0))

    def scratch(self) -> Any:
        """One for this thread, whose state is of no interest."""
        return vars(_scratch).get(key := str(self)) or vars(_scratch).setdefault(key, self.made())


def source_of(generator: Any) -> Any:
    return getattr(generator, "bit_generator", None) or getattr(generator, "_bit_generator", generator)


@contextlib.contextmanager
def held(generators: Iterable[Any]) -> Iterator[None]:
    """Other threads wait meanwhile, or they would make the same draws."""
    locks = {id(lock := getattr(source_of(each), "lock", _PYTHONS_LOCK)): lock for each in generators}
    with contextlib.ExitStack() as stack:
        for key in sorted(locks):
            stack.enter_context(locks[key])
        yield


def sort_of(generator: object) -> Sort | None:
    if type(generator) is random.Random:
        return Sort(random.Random, "MT19937")
    name = (cls := type(source_of(generator))).__name__
    return Sort(type(generator), name) if name in _BIT_GENERATORS and cls is getattr(np.random, name) else None


def _state(generator: Any) -> dict[str, Any]:
    is_legacy = isinstance(generator, np.random.RandomState)
    return generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state


def parts_of(generator: object) -> tuple[Any, ...]:
    """Whether a normal deviate is in hand, that deviate, and the state of the source of bits."""
    if type(generator) is random.Random:
        _, words, spare = generator.getstate()
        return int(spare is not None), spare or 0.0, *_twister(np.array(words[:-1], np.uint32), words[-1])
    state = _state(generator)
    spare = state.pop("has_gauss", 0), state.pop("gauss", 0.0)
    if state["bit_generator"] == "MT19937":
        return *spare, *_twister(state["state"]["key"], state["state"]["pos"])
    return *spare, *map(np.uint64, _flat(state))


def _twister(words: np.ndarray, position: int) -> tuple[np.ndarray, int, int]:
    """Compiled code twists each word as it needs it. The last part says whether those ahead are twisted already."""
    return words, position % WORDS, int(position < WORDS)


def _flat(state: Any) -> Iterator[Any]:
    """An int takes two words."""
    if isinstance(state, dict):
        for key in sorted(state):
            yield from _flat(state[key])
    elif not isinstance(state, str):
        yield from divmod(state, 2**64) if isinstance(state, int) else state


def _like(state: Any, words: Iterator[Any]) -> Any:
    if isinstance(state, dict):
        return {key: _like(state[key], words) for key in sorted(state)}
    if isinstance(state, int):
        return int(next(words)) << 64 | int(next(words))
    return state if isinstance(state, str) else np.array([next(words) for _ in state], state.dtype)


def restore(generator: Any, parts: Sequence[Any]) -> None:
    has_spare, spare, *rest = parts
    if isinstance(rest[0], np.ndarray):
        words, position = _all_twisted(*rest)
        if type(generator) is random.Random:
            generator.setstate((3, (*words.tolist(), position), spare if has_spare else None))
            return
        state = {"bit_generator": "MT19937", "state": {"key": words, "pos": position}}
    else:
        state = _like(source_of(generator).state, iter(rest))
    if isinstance(generator, np.random.RandomState):
        generator.set_state(state | {"has_gauss": has_spare, "gauss": spare})
    else:
        generator.bit_generator.state = state


def _all_twisted(words: np.ndarray, at: int, is_ready: int) -> tuple[np.ndarray, int]:
    if is_ready or not at:
        return words, at if is_ready else WORDS
    ring = np.concatenate([words, words])
    for first in range(at, WORDS, WORDS - PARTNER):
        end = min(first + WORDS - PARTNER, WORDS)
        pair = ring[first:end] & UPPER | ring[first + 1 : end + 1] & LOWER
        new = ring[first + PARTNER : end + PARTNER] ^ pair >> 1 ^ (pair & 1) * TWIST
        ring[first:end] = ring[WORDS + first : WORDS + end] = new
    return ring[:WORDS], at


def drawn(sort: Sort, method: str, parts: Sequence[Any], /, *args: Any, **kwargs: Any) -> tuple[Any, tuple[Any, ...]]:
    """What the real method gives from this state, and the state after it."""
    restore(generator := sort.scratch(), parts)
    return getattr(generator, method)(*args, **kwargs), parts_of(generator)
