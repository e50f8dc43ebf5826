"""A change to an item that only its list or dict refers to. A backend may then change a copy, and put that back.

merged[-1][1] = v    ->    new = v; at = -1; item = ops.call(ops._borrow, merged, at, "merged:3"); item[1] = new;
                           ops.call(ops._give_back, merged, at, "merged:3", item)
"""

from __future__ import annotations

import gast

from autoloop.analysis.ownership import changed_item, changes_to_owned_items
from autoloop.converters.context import Rewriter
from autoloop.converters.nodes import assign, at, constant, load


class OwnedItems(Rewriter):
    def rewrite(self, function: gast.FunctionDef) -> None:
        self.changes, self.line = changes_to_owned_items(function, self.context.builtin), function.lineno
        if self.changes:
            super().rewrite(function)

    def hold(self, stem: str, value: gast.AST, statements: list[gast.AST]) -> str:
        name = self.context.fresh(stem)
        statements.append(assign(name, value))
        return name

    def change(self, node: gast.AST) -> list[gast.AST]:
        found = changed_item(node) if node in self.changes else None
        if found is None:
            return [node]
        (part, owner), statements = found, list[gast.AST]()
        if isinstance(node, gast.Assign):
            node.value = load(self.hold("new", node.value, statements))
        item = part.value
        index = self.hold("at", item.args[0] if isinstance(item, gast.Call) else item.slice, statements)
        if isinstance(item, gast.Call):
            item.args[0] = load(index)
            statements.append(gast.Expr(item))

        def call(name: str, *more: gast.AST) -> gast.AST:
            variable = constant(f"{owner.id}:{self.line}")
            return at(
                item,
                self.context.call("call", self.context.operator(name), load(owner.id), load(index), variable, *more),
            )

        borrowed = self.hold("item", call("_borrow"), statements)
        part.value = load(borrowed)
        return [*statements, node, gast.Expr(call("_give_back", load(borrowed)))]

    visit_Assign = visit_AugAssign = visit_Expr = change
