"""`and`, `or`, `not` and conditional expressions. What Python may skip becomes a thunk.

i < n and xs[i]    ->    ops.and_(i < n, lambda: xs[i])
"""

from __future__ import annotations

import gast

from autoloop.analysis.tree import yields
from autoloop.converters.context import MAX_CHAIN_DEPTH, Rewriter
from autoloop.converters.nodes import thunk


class Logic(Rewriter):
    # Whether a `yield` can be met at all: looking for one in every operand would take quadratic time.
    may_yield = True

    def rewrite(self, function: gast.FunctionDef) -> None:
        self.may_yield = any(isinstance(node, gast.Yield | gast.YieldFrom) for node in gast.walk(function))
        super().rewrite(function)

    def visit_BoolOp(self, node: gast.BoolOp) -> gast.AST:
        self.generic_visit(node)
        if self.may_yield and yields(*node.values[1:]):
            return node
        return self.chain("and_" if isinstance(node.op, gast.And) else "or_", node.values)

    def chain(self, operator: str, values: list[gast.AST]) -> gast.AST:
        if len(values) == 1:
            return values[0]
        split = 1 if len(values) <= MAX_CHAIN_DEPTH else len(values) // 2  # Halving keeps a long chain shallow.
        left, right = self.chain(operator, values[:split]), self.chain(operator, values[split:])
        return self.context.call(operator, left, thunk(right))

    def visit_UnaryOp(self, node: gast.UnaryOp) -> gast.AST:
        self.generic_visit(node)
        return self.context.call("not_", node.operand) if isinstance(node.op, gast.Not) else node

    def visit_IfExp(self, node: gast.IfExp) -> gast.AST:
        self.generic_visit(node)
        if self.may_yield and yields(node.body, node.orelse):
            return node
        return self.context.call("if_exp", node.test, thunk(node.body), thunk(node.orelse))
