"""Displays of sets and dicts, which may go on to get keys from the data.

{start}    ->    ops.new_set((start,))
{0: 1}     ->    ops.new_dict(((0, 1),))
"""

from __future__ import annotations

import gast

from autoloop.converters.context import Rewriter
from autoloop.converters.nodes import tuple_of


class Displays(Rewriter):
    def visit_Set(self, node: gast.Set) -> gast.AST:
        self.generic_visit(node)
        # Python builds a longer display of constants from a frozenset, which may give it another order.
        if len(node.elts) > 2 and not any(isinstance(each, gast.Name) for each in gast.walk(node)):
            return node
        return self.context.call("new_set", tuple_of(node.elts))

    def visit_Dict(self, node: gast.Dict) -> gast.AST:
        self.generic_visit(node)
        if not all(node.keys):
            return node
        return self.context.call("new_dict", tuple_of(map(tuple_of, zip(node.keys, node.values))))
