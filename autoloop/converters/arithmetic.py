"""Operators as calls, for where Python would run code that has not been converted: a user's `__add__`, a tuple's `<`.

(a, b) < best    ->    ops.arithmetic("lt", (a, b), best)
x += a * b       ->    x = ops.arithmetic("iadd", x, ops.arithmetic("mul", a, b))    (only if `context.wants_call`)
"""

from __future__ import annotations

import gast

from autoloop.converters.context import Rewriter
from autoloop.converters.nodes import assign, constant, load
from autoloop.converters.order import is_number

BINARY = {
    gast.Add: "add",
    gast.BitAnd: "and",
    gast.BitOr: "or",
    gast.BitXor: "xor",
    gast.Div: "truediv",
    gast.FloorDiv: "floordiv",
    gast.LShift: "lshift",
    gast.MatMult: "matmul",
    gast.Mod: "mod",
    gast.Mult: "mul",
    gast.Pow: "pow",
    gast.RShift: "rshift",
    gast.Sub: "sub",
}
_UNARY = {gast.USub: "neg", gast.UAdd: "pos", gast.Invert: "invert"}
_ORDERINGS = {gast.Lt: "lt", gast.LtE: "le", gast.Gt: "gt", gast.GtE: "ge"}


class Arithmetic(Rewriter):
    def operate(self, name: str, *operands: gast.AST) -> gast.Call:
        return self.context.call("arithmetic", constant(name), *operands)

    def may_be_tuple(self, node: gast.AST) -> bool:
        return isinstance(node, gast.Tuple) or (isinstance(node, gast.Name) and node.id in self.context.tuples)

    def visit_BinOp(self, node: gast.BinOp) -> gast.AST:
        self.generic_visit(node)
        return self.operate(BINARY[type(node.op)], node.left, node.right) if self.context.overloaded else node

    def visit_UnaryOp(self, node: gast.UnaryOp) -> gast.AST:
        self.generic_visit(node)
        if self.context.overloaded and type(node.op) in _UNARY and not is_number(node):
            return self.operate(_UNARY[type(node.op)], node.operand)
        return node

    def visit_Compare(self, node: gast.Compare) -> gast.AST:
        self.generic_visit(node)
        operands = [node.left, *node.comparators]
        wanted = self.context.overloaded or any(map(self.may_be_tuple, operands))
        if wanted and len(node.ops) == 1 and type(node.ops[0]) in _ORDERINGS:
            return self.operate(_ORDERINGS[type(node.ops[0])], *operands)
        return node

    def visit_AugAssign(self, node: gast.AugAssign) -> gast.AST:
        self.generic_visit(node)
        if not self.context.wants_call(node.op):
            return node
        return assign(node.target, self.operate(f"i{BINARY[type(node.op)]}", load(node.target.id), node.value))
