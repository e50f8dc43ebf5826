"""Guesses about the data that a direct call checks as it runs. A wrong one makes it start over, knowing better."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from autoloop.tracing import failures
from autoloop.tracing.context import Decisions, current

_GROWTH = 8


class WrongGuess(Exception):
    """Raised by a run, which has then changed nothing. `site` says which guess it was."""

    def __init__(self, site: Hashable) -> None:
        self.site = site

    def correct(self, decisions: Decisions) -> None:
        decisions.disproved.add(self.site)


class FailedHope(WrongGuess):
    """A check failed in a hopeful program. It may be the user's error, which only the exact program can tell."""


class ListFull(WrongGuess):
    """A list outgrew the capacity that was guessed for it."""

    def __init__(self, site: Hashable, capacity: int) -> None:
        self.site, self.capacity = site, capacity

    def correct(self, decisions: Decisions) -> None:
        decisions.capacities[self.site] = max(decisions.capacities.get(self.site, 0), _GROWTH * self.capacity)


def can_start_over() -> bool:
    return current().direct and not current().callback_depth


def is_disproved(site: Hashable) -> bool:
    return site in current().decisions.disproved


def start_over_when(happens: Any, site: Hashable) -> None:
    failures.record(happens, lambda: WrongGuess(site))
