"""Reads of items and attributes.

a.rows[1:n, j]    ->    ops.get_item(ops.get_attr(a, "rows"), ops.s_[1:n, j])
"""

from __future__ import annotations

import gast

from autoloop.converters.context import Context, Rewriter
from autoloop.converters.nodes import constant


def key_of(node: gast.AST, context: Context) -> gast.AST:
    """The index of a subscript or the name of an attribute, as an expression that can be an argument."""
    if isinstance(node, gast.Attribute):
        return constant(context.mangled(node.attr))
    parts = node.slice.elts if isinstance(node.slice, gast.Tuple) else [node.slice]
    if not any(isinstance(part, gast.Slice) for part in parts):
        return node.slice
    index = gast.Subscript(context.operator("s_"), node.slice, gast.Load())
    index.direct = True
    return index


class Access(Rewriter):
    def visit_Subscript(self, node: gast.Subscript) -> gast.AST:
        self.generic_visit(node)
        if hasattr(node, "direct") or not isinstance(node.ctx, gast.Load):
            return node
        return self.context.call("get_item", node.value, key_of(node, self.context))

    def visit_Attribute(self, node: gast.Attribute) -> gast.AST:
        if self.context.is_operator(node) or self.context.is_library_path(node):
            return node
        self.generic_visit(node)
        if not isinstance(node.ctx, gast.Load):
            return node
        return self.context.call("get_attr", node.value, key_of(node, self.context))
