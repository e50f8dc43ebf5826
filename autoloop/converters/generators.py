"""Generator functions. A `yield` cannot move into a block, so the statements around it stay Python's own.

The pushing twin has no `yield`, and converts in full:

    yield v    ->    if emit(v): return
"""

from __future__ import annotations

import gast

from autoloop.analysis.reachability import escaping_jumps
from autoloop.analysis.tree import suites, walk_statements, yields
from autoloop.converters.context import Rewriter
from autoloop.converters.nodes import constant, direct_call, load, parameter, store


def is_native(statement: gast.AST) -> bool:
    return getattr(statement, "native", False)


def keep_all_native(body: list[gast.AST]) -> None:
    for statement in walk_statements(body):
        statement.native = True


def keep_yields_native(body: list[gast.AST]) -> None:
    """Also keeps the statements that jump out: where they land is a native loop, or the generator's end."""
    for statement in body:
        if escaping_jumps([statement]) or yields(statement):
            statement.native = True
            for suite in suites(statement):
                keep_yields_native(suite)


class Pushing(Rewriter):
    def rewrite(self, function: gast.FunctionDef) -> None:
        self.emit = self.context.fresh("emit")
        function.args.posonlyargs.insert(0, parameter(self.emit))
        super().rewrite(function)

    def push(self, value: gast.AST) -> gast.If:
        return gast.If(direct_call(load(self.emit), value), [gast.Return(None)], [])

    def visit_Expr(self, node: gast.Expr) -> gast.AST:
        if isinstance(node.value, gast.Yield):
            return self.push(node.value.value or constant(None))
        if isinstance(node.value, gast.YieldFrom):
            item = self.context.fresh("yielded")
            return gast.For(store(item), node.value.value, [self.push(load(item))], [], None)
        return node
