"""Spells out `super()`, which otherwise looks for `self` in the frame that calls it.

super()    ->    super(__class__, self)
"""

from __future__ import annotations

import gast

from autoloop.converters.context import Rewriter
from autoloop.converters.nodes import load


class SuperCalls(Rewriter):
    def rewrite(self, function: gast.FunctionDef) -> None:
        if "__class__" in self.context.code.co_freevars:
            self.function = function
            super().rewrite(function)

    def visit_Lambda(self, node: gast.Lambda) -> gast.AST:
        node.args = self.visit(node.args)
        outer, self.function = self.function, node
        node.body = self.visit(node.body)
        self.function = outer
        return node

    def visit_Call(self, node: gast.Call) -> gast.AST:
        positional = self.function.args.posonlyargs + self.function.args.args
        if self.context.builtin(node.func) == "super" and positional and not node.args:
            node.args = [load("__class__"), load(positional[0].id)]
        return self.generic_visit(node)
