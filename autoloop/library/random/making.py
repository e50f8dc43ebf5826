"""Which stand-in a call of `random` or `np.random` concerns, and the generators that a function makes.

One that is made from a known seed stays real, and its draws constants, until a loop, a branch or the data needs it.
"""

from __future__ import annotations

import functools
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autoloop.library import known
from autoloop.library.random import states, streams
from autoloop.library.table import call
from autoloop.staging.state import hidden_state, surroundings
from autoloop.staging.state.hidden_state import Opaque
from autoloop.tracing.context import current
from autoloop.tracing.signals import Restart, refuse
from autoloop.values import integers
from autoloop.values import raw as raws
from autoloop.values.checks import raise_when
from autoloop.values.scalar import Scalar

_MAKERS = (np.random.default_rng, *states.GENERATORS)
_ALIASES = {"ranf": "random", "sample": "random"}


def are_possible() -> bool:
    return raws.index_dtype() == np.int64 and current().decisions.streams is not False


def in_place_of(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Callable[..., Any] | None:
    """What to call instead, if this is a matter for a stand-in."""
    trace, name, owner = current(), getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if function is vars(np.random).get(name) and hasattr(np.random.RandomState, method := _ALIASES.get(name, name)):
        return getattr(_from_outside("np.random", lambda walk: np.random.random.__self__), method)  # type: ignore[attr-defined]
    if function is vars(random).get(name) and type(owner) is random.Random:
        return getattr(_from_outside("random", lambda walk: random.random.__self__), name)  # type: ignore[attr-defined]
    if not are_possible():
        return None
    is_known = known.is_known((args, kwargs))
    if any(function is each for each in _MAKERS):
        seed = [*args, *kwargs.values(), None][0]
        if isinstance(seed, streams.Stream) and function is np.random.default_rng:
            return lambda *args, **kwargs: seed
        if seed is None and len(trace.blocks) == 1 and function is not np.random.Generator:
            return lambda *args, **kwargs: _from_outside(f"generator {trace.tick()}", lambda walk: function())
        if isinstance(seed, Scalar) and seed.letter in "iu":
            _use_streams()
            return lambda *args, **kwargs: _seeded(function, seed)
        if trace.decisions.streams and is_known and seed is not None:
            return functools.partial(_of_real, function)
    is_ours = type(owner) in states.GENERATORS and id(owner) in hidden_state.births()
    if is_ours and (not is_known or trace.block.start > hidden_state.births()[id(owner)][1]):
        _use_streams()
    return None


def _use_streams() -> None:
    if not (decisions := current().decisions).streams:
        decisions.streams = True
        raise Restart


def _from_outside(name: str, get: Callable[[Any], Any]) -> Any:
    stream = surroundings.outside().read(("generator", name), name, get)
    return stream.constant("") if isinstance(stream, Opaque) else stream


def _of_real(function: Any, *args: Any, **kwargs: Any) -> streams.Stream:
    args, seeds = known.plain(args, ""), {key: known.plain(each, "") for key, each in kwargs.items()}
    generator = function(*args, **seeds)
    source, sort = states.source_of(generator), states.sort_of(generator)
    is_given = any(source is each for each in (*args, *seeds.values()))
    # From here on the real source of bits is out of date, so any other use of it must be refused.
    if sort is None or (is_given and hidden_state.births().pop(id(source), None) is None):
        refuse("This source of random bits is shared, or of an unknown kind.", "Make the generator from a seed.")
    return streams.stand_in(sort, states.parts_of(generator))


def _seeded(function: Any, seed: Scalar) -> streams.Stream:
    stream = _of_real(function, 0)
    if function is np.random.default_rng:
        raise_when(integers.less(integers.as_index(seed), 0), ValueError, "expected non-negative integer")
        stream.bits.seed(seed)
    else:
        call(stream.seed, seed)
    return stream
