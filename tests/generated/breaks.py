"""Faults put in on purpose, to show that generated programs find them."""

import os

from autoloop import library
from autoloop.staging.containers import lists
from autoloop.staging.control import iteration
from autoloop.staging.templates import aliases
from tests.generated.judging import Verdict


def _forget_aliases(monkeypatch):
    monkeypatch.setattr(aliases.Sharing, "_link_to_old", lambda *args: None)


def _ignore_break(monkeypatch):
    monkeypatch.setitem(library.OPERATORS, "for_stmt", lambda items, body, stop=None: iteration.for_each(items, body))


def _pop_without_removing(monkeypatch):
    pop = lists.pop
    monkeypatch.setattr(lists, "pop", lambda entries, index=-1: pop(list(entries), index))


# With each, a seed at or soon after which a program shows it.
BREAKS = {
    "an array that passes a join forgets what it aliases": (_forget_aliases, 209),
    "a counted loop runs on after break": (_ignore_break, 17),
    "pop leaves the item in the list": (_pop_without_removing, 10),
}


def exit_at_zero(seed):
    return Verdict("agree") if seed else os._exit(1)
