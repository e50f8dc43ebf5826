"""Checks the reads of locals that may be unbound.

if c: y = 1          if c: y = 1
return y       ->    return ops.bound(lambda: y, "y")
"""

from __future__ import annotations

import gast

from autoloop.analysis.assigned import doubtful_reads
from autoloop.converters.assignments import deleted_targets
from autoloop.converters.context import Rewriter
from autoloop.converters.nodes import assign, constant, load, thunk


class UnboundReads(Rewriter):
    def rewrite(self, function: gast.FunctionDef) -> None:
        self.doubtful = doubtful_reads(function, self.context.scope)
        if self.doubtful:
            super().rewrite(function)

    def checked(self, name: str) -> gast.AST:
        return self.context.call("bound", thunk(load(name)), constant(self.context.mangled(name)))

    def visit_Name(self, node: gast.Name) -> gast.AST:
        return self.checked(node.id) if node in self.doubtful and isinstance(node.ctx, gast.Load) else node

    def visit_AugAssign(self, node: gast.AugAssign) -> list[gast.AST]:
        self.generic_visit(node)
        return [assign(node.target.id, self.checked(node.target.id)), node] if node.target in self.doubtful else [node]

    def visit_Delete(self, node: gast.Delete) -> list[gast.AST]:
        statements = []
        for target in deleted_targets(node.targets):
            if target in self.doubtful:
                statements.append(gast.Expr(self.checked(target.id)))
            statements.append(gast.Delete([self.visit(target)]))
        return statements
