"""Definite assignment: finds the reads of locals that may be unbound."""

from __future__ import annotations

from collections.abc import Iterable

import gast

from autoloop.analysis.names import Scope, accesses
from autoloop.analysis.reachability import JUMPS, is_endless
from autoloop.analysis.tree import LOOPS, TRIES

# The names that are bound on every path to a point; None where no path leads.
Bound = frozenset[str] | None


def doubtful_reads(function: gast.FunctionDef, scope: Scope) -> set[gast.Name]:
    """The Name nodes, targets of `+=` and `del` included, that may meet an unbound local."""
    walker = _Walker(scope)
    walker.suite(function.body, scope.parameters)
    return walker.doubtful


def _join(paths: Iterable[Bound]) -> Bound:
    reached = [bound for bound in paths if bound is not None]
    return frozenset.intersection(*reached) if reached else None


class _Walker:
    def __init__(self, scope: Scope) -> None:
        self.locals = scope.locals
        deletions = [use for use in scope.accesses if use.kind == "delete"]
        self.deleted = {use.name for use in deletions}
        self.deleted_by_closures = {use.name for use in deletions if use.inner}
        self.doubtful: set[gast.Name] = set()
        self.breaks: list[Bound] = []

    def forget(self, bound: Bound) -> Bound:
        """Where paths meet that are not followed one by one, any `del` may have run. So one pass is enough."""
        return bound - self.deleted if bound and self.deleted else bound

    def evaluate(self, nodes: Iterable[gast.AST | None], bound: Bound) -> Bound:
        if bound is None:
            return None
        for use in accesses(filter(None, nodes)):
            if use.inner or use.name not in self.locals:
                continue
            if use.kind == "read":
                if use.name not in bound or use.name in self.deleted_by_closures:
                    self.doubtful.add(use.node)
            elif use.kind == "delete":
                bound -= {use.name}
            elif use.certain and use.name not in bound:
                bound |= {use.name}
        return bound

    def suite(self, body: list[gast.AST], bound: Bound) -> Bound:
        for statement in body:
            bound = self.statement(statement, bound)
        return bound

    def statement(self, node: gast.AST, bound: Bound) -> Bound:
        if isinstance(node, gast.If):
            bound = self.evaluate([node.test], bound)
            return _join([self.suite(node.body, bound), self.suite(node.orelse, bound)])
        if isinstance(node, LOOPS):
            return self.loop(node, bound)
        if isinstance(node, TRIES):
            return self.attempt(node, bound)
        if isinstance(node, gast.With):
            entered = self.evaluate(node.items[:1], bound)
            self.suite(node.body, self.evaluate(node.items[1:], entered))
            return self.forget(entered)  # The manager may swallow an exception from anywhere after that.
        bound = self.evaluate([node], bound)
        if isinstance(node, gast.Break):
            self.breaks.append(bound)
        return None if isinstance(node, (*JUMPS, gast.Raise)) else bound

    def loop(self, node: gast.AST, bound: Bound) -> Bound:
        if isinstance(node, gast.For):
            head = self.forget(self.evaluate([node.iter], bound))
            start = self.evaluate([node.target], head)
        else:
            head = start = self.evaluate([node.test], self.forget(bound))
        outer, self.breaks = self.breaks, []
        self.suite(node.body, start)
        breaks, self.breaks = self.breaks, outer
        return self.forget(_join([*breaks, self.suite(node.orelse, None if is_endless(node) else head)]))

    def attempt(self, node: gast.AST, bound: Bound) -> Bound:
        paths = [self.suite(node.body + node.orelse, bound)]
        interrupted = self.forget(bound)
        for handler in node.handlers:
            paths.append(self.suite(handler.body, self.evaluate([handler.type, handler.name], interrupted)))
        joined, cleaned = _join(paths), self.suite(node.finalbody, interrupted)
        return None if joined is None or cleaned is None else self.forget(joined | cleaned)
