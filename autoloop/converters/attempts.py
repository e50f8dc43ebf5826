"""Makes blocks of `try` and `with` too, for a backend that catches errors at run time.

try: f()                      def try_body(): f()
except KeyError: g()    ->    def clauses(throw):
                                  try: throw()
                                  except KeyError: g()
                              ops._try_stmt(try_body, clauses, lambda: (KeyError,))
"""

from __future__ import annotations

import gast

from autoloop.analysis.tree import walk_statements
from autoloop.converters.context import Rewriter
from autoloop.converters.control_flow import ControlFlow
from autoloop.converters.exceptions import caught_by
from autoloop.converters.generators import is_native
from autoloop.converters.nodes import assign, at, block, direct_call, load, thunk, tuple_of


class SingleClauses(Rewriter):
    """A `try` has handlers or a `finally`, and a `with` has one manager."""

    def visit_Try(self, node: gast.Try) -> gast.AST:
        self.generic_visit(node)
        if not (node.handlers and node.finalbody):
            return node
        finalbody, node.finalbody = node.finalbody, []
        return gast.Try([node], [], [], finalbody)

    def visit_With(self, node: gast.With) -> gast.AST:
        if node.items[1:]:
            node.items, node.body = node.items[:1], [at(node, gast.With(node.items[1:], node.body, None))]
        return self.generic_visit(node)


class Attempts(ControlFlow):
    def visit_Try(self, node: gast.Try) -> list[gast.AST]:
        self.generic_visit(node)
        if is_native(node) or hasattr(node, "stays_whole"):
            return [node]
        body, types, throw = self.block("try_body", node, "body"), caught_by(node), self.context.reused("throw")
        node.body = [at(node, gast.Expr(direct_call(load(throw))))]
        node.catches_nothing = node.has_no_body = True
        flags = [statement.declares for statement in walk_statements([node]) if hasattr(statement, "declares")]
        clauses = block(self.context.reused("clauses"), [throw], [node], own=flags)
        call = self.context.call("_try_stmt", load(body.name), load(clauses.name), thunk(tuple_of(types)))
        return [body, clauses, gast.Expr(call)]

    def visit_With(self, node: gast.With) -> list[gast.AST]:
        self.generic_visit(node)
        if is_native(node):
            return [node]
        [manager], item = node.items, self.context.reused("item")
        if manager.optional_vars:
            node.body.insert(0, at(node, assign(manager.optional_vars, load(item))))
        body = self.block("with_body", node, "body", item)
        return [body, gast.Expr(self.context.call("_with_stmt", manager.context_expr, load(body.name)))]
