"""Liveness: which variables hold a value that crosses the edge of a branch or a loop body.

It follows the user's control flow even after jumps became flags: a lowered jump leaves its statement behind
as a marker, and the `if` that skips what follows it (`is_guard`) is entered by every path that did not jump.
Closures are left to the caller: what they capture is live everywhere.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import gast

from autoloop.analysis.names import accesses
from autoloop.analysis.reachability import escaping_jumps, is_endless
from autoloop.analysis.tree import LOOPS, TRIES

Live = frozenset[str]
_NOTHING: Live = frozenset()


class Crossing:
    """The names live at any edge of a block. The sets are kept apart, as neighbouring blocks share them."""

    def __init__(self, *edges: Live) -> None:
        self.edges = edges

    def __contains__(self, name: object) -> bool:
        return any(name in edge for edge in self.edges)


def crossings(function: gast.FunctionDef) -> dict[tuple[gast.AST, str], Crossing]:
    """For each (statement, "body" or "orelse") of an `if`, and each "body" of a loop, a `try` or a `with`."""
    found: dict[tuple[gast.AST, str], Crossing] = {}
    _Walker(found).suite(function.body, _NOTHING, _Exits(_NOTHING, _NOTHING, _NOTHING))
    return found


class _Exits(NamedTuple):
    """What is live where each jump lands. `on_error` includes the `finally` bodies that any jump goes through."""

    on_break: Live
    on_continue: Live
    on_error: Live

    def taken_by(self, body: list[gast.AST]) -> list[Live]:
        kinds = escaping_jumps(body)
        landings = ((gast.Break, self.on_break), (gast.Continue, self.on_continue))
        return [self.on_error, *(live for kind, live in landings if kind in kinds)]


def _before(nodes: Iterable[gast.AST | None], live: Live) -> Live:
    for use in reversed(accesses(filter(None, nodes))):
        if use.kind == "read":
            if use.name not in live:
                live |= {use.name}
        elif use.certain and use.name in live:
            live -= {use.name}
    return live


class _Walker:
    """Each method takes what is live after a piece of code, and returns what is live before it."""

    def __init__(self, found: dict[tuple[gast.AST, str], Crossing] | None) -> None:
        self.found = found  # None on a trial pass.

    def record(self, node: gast.AST, field: str, before: Live, after: Live, exits: _Exits) -> None:
        if self.found is not None:
            self.found[node, field] = Crossing(before, after, *exits.taken_by(getattr(node, field)))

    def suite(self, body: list[gast.AST], live: Live, exits: _Exits) -> Live:
        for statement in reversed(body):
            live = self.statement(statement, live, exits)
            if exits.on_error:
                live |= exits.on_error
        return live

    def statement(self, node: gast.AST, live: Live, exits: _Exits) -> Live:
        if isinstance(node, gast.If):
            return self.branch(node, live, exits)
        if isinstance(node, LOOPS):
            return self.loop(node, live, exits)
        if isinstance(node, TRIES):
            return self.attempt(node, live, exits)
        if isinstance(node, gast.With):  # The manager may swallow an exception.
            inside = self.suite(node.body, live, within := exits._replace(on_error=exits.on_error | live))
            self.record(node, "body", inside, live, within)
            return _before(node.items[:1], _before(node.items[1:], inside) | live)
        if isinstance(node, gast.Break):
            return exits.on_break
        if isinstance(node, gast.Continue):
            return exits.on_continue
        return _before([node], exits.on_error if isinstance(node, gast.Return | gast.Raise) else live)

    def branch(self, node: gast.If, live: Live, exits: _Exits) -> Live:
        taken, other = self.suite(node.body, live, exits), self.suite(node.orelse, live, exits)
        self.record(node, "body", taken, live, exits)
        self.record(node, "orelse", other, live, exits)
        return _before([node.test], taken if getattr(node, "is_guard", False) else taken | other)

    def loop(self, node: gast.AST, live: Live, exits: _Exits) -> Live:
        is_for = isinstance(node, gast.For)
        target, test = ([node.target], []) if is_for else ([], [node.test])
        finished = self.suite(node.orelse, live, exits)
        # A name is live at the head if one trip can read it before writing it, so one trial pass finds the fixed point.
        trip = _Walker(None).suite(node.body, _NOTHING, _Exits(live, _NOTHING, exits.on_error))
        head = _before(test, _before(target, trip) | (_NOTHING if is_endless(node) else finished)) | exits.on_error
        if self.found is not None:
            inside = _Exits(live, head, exits.on_error)
            self.record(node, "body", _before(target, self.suite(node.body, head, inside)), head, inside)
        return _before([node.iter], head) if is_for else head

    def attempt(self, node: gast.AST, live: Live, exits: _Exits) -> Live:
        cleanup = _Walker(None).suite(node.finalbody, _NOTHING, exits)
        if node.finalbody and self.found is not None:
            self.suite(node.finalbody, live.union(*exits.taken_by([node])), exits)
        live, exits = live | cleanup, exits._replace(on_error=exits.on_error | cleanup)
        caught = _NOTHING
        for handler in reversed(node.handlers):
            # After one `except*` clause the next may run, whatever the first one raised.
            later = caught if isinstance(node, gast.TryStar) else _NOTHING
            start = self.suite(handler.body, live | later, exits._replace(on_error=exits.on_error | later))
            caught |= _before([handler.type, handler.name], start)
        succeeded = self.suite(node.orelse, live, exits)
        before = self.suite(node.body, succeeded, within := exits._replace(on_error=exits.on_error | caught))
        self.record(node, "body", before, succeeded, within)
        return before
