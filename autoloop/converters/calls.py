"""Calls, those that decorators make too, and the iteration that `*` and `yield from` do.

f(x, *rest)    ->    ops.call(f, x, *ops.iterate(rest))
"""

from __future__ import annotations

import gast

from autoloop.converters.context import Rewriter
from autoloop.converters.nodes import at


class Calls(Rewriter):
    def visit_Call(self, node: gast.Call) -> gast.AST:
        self.generic_visit(node)
        name = self.context.builtin(node.func)
        needs_this_frame = name == "globals" or (name == "breakpoint" and self.context.native)
        if hasattr(node, "direct") or needs_this_frame:
            return node
        call = self.context.call("call", node.func, *node.args)
        call.keywords = node.keywords
        return call

    def visit_Starred(self, node: gast.AST) -> gast.AST:
        self.generic_visit(node)
        if not hasattr(node, "direct") and not isinstance(getattr(node, "ctx", None), gast.Store):
            node.value = self.context.call("iterate", node.value)
        return node

    visit_YieldFrom = visit_Starred

    def visit_List(self, node: gast.List) -> gast.AST:
        """A list, unlike a tuple or a call, can take a number of items that only the run decides."""
        for element in node.elts:
            if isinstance(element, gast.Starred) and isinstance(node.ctx, gast.Load) and not hasattr(element, "direct"):
                element.value, element.direct = self.context.call("new_list", element.value), True
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: gast.FunctionDef) -> gast.AST:
        node.decorator_list = [at(value, self.context.call("decorating", value)) for value in node.decorator_list]
        return super().visit_FunctionDef(node)
