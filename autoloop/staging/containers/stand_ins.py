"""Deciding that a set or dict gets keys from the data, which a real one cannot hash."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NoReturn

from autoloop.staging.state import hidden_state
from autoloop.tracing import guesses, places
from autoloop.tracing.context import PerTrace, current
from autoloop.tracing.origins import DATA, loops_in
from autoloop.tracing.signals import NeedsConstant, Restart, need_constant
from autoloop.values.buffers import container_loops

sites = PerTrace(dict[int, tuple[Any, Hashable]])
"""Each real container that could have a stand-in, and where it was made, by its id."""


def make(real: Callable[[], Any], stand_in: Callable[[], Any]) -> Any:
    """A new set or dict. It is real, unless an earlier attempt showed that those made here take data as keys."""
    site = tuple((id(frame.f_code), frame.f_lasti) for frame in places.frames() if places.is_user_code(frame.f_code))
    if is_needed(site):
        return stand_in()
    with _or_stand_in(site):
        made = real()
    sites()[id(made)] = made, site
    return made


def is_needed(site: Hashable) -> bool:
    decisions = current().decisions
    return site in decisions.stand_ins or guesses.is_disproved(site) or (site in decisions.tables and can_hash())


def can_hash() -> bool:
    return current().crops and current().decisions.hashes


def keying(container: object, *, is_tally: bool = False) -> contextlib.AbstractContextManager[None]:
    """If what is inside needs data to be known, trace again with a stand-in for `container`, if it can have one.

    For a dict that `is_tally`, a hash table is better than unrolling a loop too.
    """
    if type(container) is set and id(container) not in sites():
        # An operator made it from other sets, and gives a stand-in if they are.
        return _or_stand_in(next((site for made, site in reversed(sites().values()) if type(made) is set), None))
    return _or_stand_in(sites().get(id(container), (None, None))[1], is_tally)


def require(container: Any, use: str) -> NoReturn:
    """`container` is real, and this use needs a stand-in."""
    with keying(container):
        need_constant(DATA, use, "Make it inside the function, or use an array.")


def require_if_needed(container: object, are_operands_known: bool) -> None:
    """For a real object whose state the journal cannot see."""
    trace = current()
    if id(container) in sites() and not (
        are_operands_known and trace.block.start <= hidden_state.births()[id(container)][1]
    ):
        require(container, f"with an {type(container).__name__}")


def start_over_when(lacks_key: Any, mapping: dict[Any, Any]) -> bool:
    """Have a run that finds a new key for `mapping` start over with a stand-in. False if it cannot."""
    if id(mapping) not in sites() or not guesses.can_start_over():
        return False
    guesses.start_over_when(lacks_key, sites()[id(mapping)][1])
    return True


@contextlib.contextmanager
def _or_stand_in(site: Hashable, is_tally: bool = False) -> Iterator[None]:
    try:
        yield
    except NeedsConstant as signal:
        trace = current()
        if site is None or signal is not trace.signal:
            raise
        if signal.origins & DATA:
            trace.decisions.stand_ins.add(site)
        elif is_tally and can_hash() and loops_in(signal.origins) - container_loops():
            trace.decisions.tables.add(site)
        else:
            trace.decisions.keyed_by_constants[site] = signal.cause
            raise
        trace.signal = None
        trace.decisions.unrolled.clear()  # Some were unrolled only to make the keys known.
        raise Restart from None
