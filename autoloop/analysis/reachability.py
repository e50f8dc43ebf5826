"""Where control can go from a statement."""

from __future__ import annotations

from collections.abc import Iterable

import gast

from autoloop.analysis.tree import LOOPS, TRIES, suites

JUMPS = (gast.Break, gast.Continue, gast.Return)


def escaping_jumps(body: Iterable[gast.AST]) -> set[type]:
    """The kinds of jump by which control may leave `body`."""
    kinds: set[type] = set()
    for statement in body:
        if isinstance(statement, JUMPS):
            kinds.add(type(statement))
        elif isinstance(statement, LOOPS):
            kinds |= (escaping_jumps(statement.body) & {gast.Return}) | escaping_jumps(statement.orelse)
        else:
            for suite in suites(statement):
                kinds |= escaping_jumps(suite)
    return kinds


def is_endless(loop: gast.AST) -> bool:
    """True for `while True`, which only a jump or an exception ends."""
    return isinstance(loop, gast.While) and isinstance(loop.test, gast.Constant) and bool(loop.test.value)


def completes(body: Iterable[gast.AST]) -> bool:
    """False if control cannot reach the end of `body`."""
    return all(map(_completes, body))


def _completes(statement: gast.AST) -> bool:
    if isinstance(statement, (*JUMPS, gast.Raise)):
        return False
    if isinstance(statement, gast.If):
        return completes(statement.body) or completes(statement.orelse)
    if isinstance(statement, LOOPS):
        runs_out = not is_endless(statement) and completes(statement.orelse)
        return runs_out or gast.Break in escaping_jumps(statement.body)
    if isinstance(statement, TRIES):
        paths = [statement.body + statement.orelse, *(handler.body for handler in statement.handlers)]
        return any(map(completes, paths)) and completes(statement.finalbody)
    return True  # Also any `with`: its manager may swallow an exception.
