"""Chained comparisons, and the binary operators that a special method cannot take over.

0 <= f(i) < n    ->    0 <= (middle := f(i)) and middle < n
a is None        ->    ops.is_(a, None)
"""

from __future__ import annotations

import copy

import gast

from autoloop.analysis.tree import yields
from autoloop.converters.context import Rewriter
from autoloop.converters.nodes import all_of, at, constant, load, negation, store, tuple_of
from autoloop.converters.order import commute, is_number, plain_names

_OPERATORS = {gast.Eq: "eq", gast.NotEq: "ne", gast.Is: "is_", gast.IsNot: "is_not"}


class Comparisons(Rewriter):
    def visit_Compare(self, node: gast.Compare) -> gast.AST:
        self.generic_visit(node)
        if len(node.ops) > 1 and (self.context.native or yields(node)):
            return node
        tests, left = [], node.left
        for operator, right in zip(node.ops[:-1], node.comparators):
            if plain_names(right) is None:
                name = self.context.temporary("middle")
                right, again = gast.NamedExpr(store(name), right), load(name)
            else:
                again = copy.deepcopy(right)
            tests.append(self.compare(left, operator, right))
            left = again
        tests.append(self.compare(left, node.ops[-1], node.comparators[-1]))
        return all_of([at(node, test) for test in tests])

    def compare(self, left: gast.AST, operator: gast.AST, right: gast.AST) -> gast.AST:
        if isinstance(operator, gast.In | gast.NotIn):
            test = self.contains(left, right)
            return test if isinstance(operator, gast.In) else negation(test)
        has_literal = _is_literal(left) or _is_literal(right)
        if isinstance(operator, gast.Is | gast.IsNot) or (type(operator) in _OPERATORS and not has_literal):
            return self.context.call(_OPERATORS[type(operator)], left, right)
        return gast.Compare(left, [operator], [right])

    def contains(self, item: gast.AST, container: gast.AST) -> gast.AST:
        if commute(self.context, item, container):
            return self.context.call("contains", container, item)
        # The item is evaluated first but passed second: `*(item, container)[::-1]`.
        swapped = gast.Subscript(tuple_of([item, container]), gast.Slice(None, None, constant(-1)), gast.Load())
        arguments = gast.Starred(swapped, gast.Load())
        swapped.direct = arguments.direct = True
        return self.context.call("contains", arguments)

    def visit_BinOp(self, node: gast.BinOp) -> gast.AST:
        self.generic_visit(node)
        if isinstance(node.op, gast.Mod) and not is_number(node.left) and not is_number(node.right):
            return self.context.call("mod", node.left, node.right)
        return node


def _is_literal(node: gast.AST) -> bool:
    return is_number(node) or (isinstance(node, gast.Constant) and isinstance(node.value, str))
