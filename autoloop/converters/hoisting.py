"""Lifts the functions that need statements out of their expressions, to just before the statement.

A thunk with a walrus is one of them, since a lambda would keep the name to itself:

    ops.and_(a, lambda: (m := f()))    ->    def thunk(): return (m := f())
                                             ops.and_(a, thunk)
"""

from __future__ import annotations

from typing import Any

import gast

from autoloop.analysis.tree import parameters
from autoloop.converters.context import Context, Rewriter
from autoloop.converters.nodes import at, block, direct_call, is_generated, load


class Hoisting(Rewriter):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.lifted: list[gast.AST] = []  # The definitions that go before the current statement.
        self.assigned: set[str] = set()  # By a walrus in the current lambda.

    def visit(self, node: gast.AST) -> Any:
        if hasattr(node, "is_inline"):
            del node.is_inline
            return self.lift(self.generic_visit(node))
        if not isinstance(node, gast.stmt):
            new = super().visit(node)
            for definition in self.lifted:
                at(node, definition)
            return new
        outer, self.lifted = self.lifted, []
        super().visit(node)
        lifted, self.lifted = self.lifted, outer
        return [*(at(node, definition) for definition in lifted), node]

    def lift(self, definition: gast.FunctionDef) -> gast.Name:
        self.lifted.append(definition)
        return load(definition.name)

    def visit_NamedExpr(self, node: gast.NamedExpr) -> gast.AST:
        if node.target.id not in self.context.temporaries:
            self.assigned.add(node.target.id)
        return self.generic_visit(node)

    def visit_Lambda(self, node: gast.Lambda) -> gast.AST:
        node.args = self.visit(node.args)
        outer = self.lifted, self.assigned
        self.lifted, self.assigned = [], set()
        node.body = self.visit(node.body)
        lifted, assigned = self.lifted, self.assigned
        self.lifted, self.assigned = outer

        names = [parameter.id for parameter in parameters(node)]
        body = [*lifted, at(node.body, gast.Return(node.body))]
        if is_generated(node):
            self.assigned |= assigned
            return self.lift(block(self.context.temporary("thunk"), names, body)) if lifted or assigned else node
        if lifted:  # The user's lambda keeps its name, its signature and its defaults, and calls the rest.
            definition = block(self.context.temporary("lambda_body"), names, body, own=assigned)
            node.body = direct_call(self.lift(definition), *map(load, names))
        return node
