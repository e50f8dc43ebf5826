"""Takes out `global`, `nonlocal` and annotations. `scoping` declares each name again where it is needed.

x: float = 0.0    ->    x = 0.0    (Python does not allow an annotation on a nonlocal)
"""

from __future__ import annotations

import gast

from autoloop.converters.context import Rewriter
from autoloop.converters.nodes import assign


class Declarations(Rewriter):
    def visit_Global(self, node: gast.AST) -> gast.AST:
        return gast.Pass()

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: gast.AnnAssign) -> gast.AST:
        if node.value is not None:
            return assign(node.target, node.value)
        return gast.Pass() if isinstance(node.target, gast.Name) else gast.Expr(node.target.value)
