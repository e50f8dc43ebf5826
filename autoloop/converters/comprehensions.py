"""Comprehensions and generator expressions.

[x * x for x in xs if x]    ->    ops.new_list(ops.generator(xs, lambda x: x * x, lambda x: x))
"""

from __future__ import annotations

import gast

from autoloop.analysis.names import accesses, comprehension_accesses
from autoloop.converters.context import Rewriter
from autoloop.converters.nodes import all_of, assign, block, constant, direct_call, inline, load, thunk, tuple_of

_FINISH = {gast.ListComp: "new_list", gast.SetComp: "new_set", gast.DictComp: "new_dict"}


def _makes_rows(node: gast.ListComp) -> bool:
    """As `[[0] * m for _ in range(n)]` does."""
    row, [clause, *others] = node.elt, node.generators
    factors = (row.left, row.right) if isinstance(row, gast.BinOp) and isinstance(row.op, gast.Mult) else ()
    is_new = isinstance(row, gast.ListComp) or any(isinstance(factor, gast.List) for factor in factors)
    return is_new and not others and not clause.ifs and isinstance(clause.target, gast.Name)


class Comprehensions(Rewriter):
    def visit_GeneratorExp(self, node: gast.AST) -> gast.AST:
        if self.context.native:
            for clause in node.generators:
                clause.iter = self.context.call("iterate", clause.iter)
            return self.generic_visit(node)
        own, inside = comprehension_accesses(node)
        # A closure must see the variable's last value, so all steps then share one variable.
        shared = own if any(use.lazy and use.name in own for use in inside) else set()
        makes_rows = isinstance(node, gast.ListComp) and _makes_rows(node)
        self.generic_visit(node)
        element = tuple_of([node.key, node.value]) if isinstance(node, gast.DictComp) else node.elt
        if shared:
            first, items = node.generators[0], self.context.reused("items")
            iterable, first.iter = first.iter, load(items)
            body = [gast.Return(self.generator(node.generators, element, shared))]
            result = direct_call(inline(block(self.context.temporary("scope"), [items], body, own=shared)), iterable)
        else:
            result = self.generator(node.generators, element, shared)
        if makes_rows:
            result = self.context.call("call", self.context.operator("_of_new_rows"), result)
        return self.context.call(_FINISH[type(node)], result) if type(node) in _FINISH else result

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp

    def generator(self, clauses: list[gast.comprehension], element: gast.AST, shared: set[str]) -> gast.AST:
        clause, nested = clauses[0], len(clauses) > 1
        if nested:
            element = self.generator(clauses[1:], element, shared)
        test = all_of(clause.ifs) if clause.ifs else None
        if isinstance(clause.target, gast.Name) and not shared:
            name = clause.target.id
            return self.operator(clause.iter, thunk(element, name), test and thunk(test, name), nested)
        item = self.context.reused("item")
        if test:  # Unpacking may use the item up, so it happens once, and the test runs in a loop of one step.
            element = self.operator(tuple_of([constant(None)]), thunk(element, item), thunk(test, item), nested)
            nested = True
        own = {use.name for use in accesses([clause.target]) if use.kind == "write"} - shared
        body = [assign(clause.target, load(item)), gast.Return(element)]
        step = inline(block(self.context.temporary("element"), [item], body, own=own))
        return self.operator(clause.iter, step, None, nested)

    def operator(self, iterable: gast.AST, element: gast.AST, when: gast.AST | None, nested: bool) -> gast.AST:
        arguments = [when or constant(None), constant(True)] if nested else [when] if when else []
        return self.context.call("generator", iterable, element, *arguments)
