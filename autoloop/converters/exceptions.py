"""`try` and `with` stay Python's own, but tell the operators about themselves.

try: f()                      try:
except KeyError: g()    ->        with ops.catching(lambda: (KeyError,)): f()
                              except KeyError: g()
"""

from __future__ import annotations

import copy

import gast

from autoloop.analysis.tree import yields
from autoloop.converters.context import Rewriter
from autoloop.converters.nodes import at, load, thunk, tuple_of


class Exceptions(Rewriter):
    def visit_Try(self, node: gast.AST) -> gast.AST:
        self.generic_visit(node)
        if types := caught_by(node):
            node.body = [at(node, _within(self.context.call("catching", thunk(tuple_of(types))), node.body))]
        if node.finalbody:
            node.finalbody = [at(node.finalbody[0], _within(self.context.call("cleaning_up"), node.finalbody))]
        if self.context.overloaded and not hasattr(node, "has_no_body") and (node.finalbody or not types):
            # An exception that is a run-time value must not be taken past it.
            return _within(self.context.call("catching", thunk(tuple_of([]))), [node])
        return node

    visit_TryStar = visit_Try

    def visit_withitem(self, node: gast.withitem) -> gast.AST:
        node.context_expr = at(node.context_expr, self.context.call("context", node.context_expr))
        return node

    def visit_Assert(self, node: gast.Assert) -> gast.AST:
        if self.context.native or yields(node):
            return node
        return gast.Expr(self.context.call("assert_stmt", *(thunk(part) for part in (node.test, node.msg) if part)))


def caught_by(node: gast.AST) -> list[gast.AST]:
    handlers = () if hasattr(node, "catches_nothing") else node.handlers
    return [part for handler in handlers for part in _types_of(handler)]


def _types_of(handler: gast.ExceptHandler) -> list[gast.AST]:
    if handler.type is None or yields(handler.type):
        return [load("BaseException")]
    types = copy.deepcopy(handler.type)
    return types.elts if isinstance(types, gast.Tuple) else [types]


def _within(manager: gast.AST, body: list[gast.AST]) -> gast.With:
    return gast.With([gast.withitem(manager, None)], body, None)
