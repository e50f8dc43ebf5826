"""Turns branches and loop bodies into functions.

for x in xs:             def loop_body(x):
    total += x     ->        total += x
                         ops.for_stmt(xs, loop_body)
"""

from __future__ import annotations

import gast

from autoloop.analysis.liveness import crossings
from autoloop.analysis.tree import walk_statements
from autoloop.converters.context import Rewriter
from autoloop.converters.generators import is_native
from autoloop.converters.jumps import is_marker
from autoloop.converters.nodes import assign, block, load, thunk


class ControlFlow(Rewriter):
    def rewrite(self, function: gast.FunctionDef) -> None:
        self.crossings = crossings(function)
        super().rewrite(function)

    def block(self, stem: str, node: gast.AST, field: str, *parameters: str) -> gast.FunctionDef:
        body = getattr(node, field)
        flags = [statement.declares for statement in walk_statements(body) if hasattr(statement, "declares")]
        return block(self.context.reused(stem), parameters, body, own=flags, crossing=self.crossings[node, field])

    def run(self, operator: str, subject: gast.AST, blocks: list[gast.AST], stop: gast.AST | None) -> list[gast.AST]:
        arguments = [load(definition.name) for definition in blocks] + ([thunk(stop)] if stop else [])
        return [*blocks, gast.Expr(self.context.call(operator, subject, *arguments))]

    def visit_Return(self, node: gast.AST) -> list[gast.AST]:
        return [] if is_marker(node) else [node]

    visit_Break = visit_Continue = visit_Return

    def visit_If(self, node: gast.If) -> list[gast.AST]:
        self.generic_visit(node)
        if is_native(node):
            return [node]
        blocks = [self.block("rest" if hasattr(node, "is_guard") else "if_true", node, "body")]
        if node.orelse:
            blocks.append(self.block("if_false", node, "orelse"))
        return self.run("if_stmt", node.test, blocks, None)

    def visit_While(self, node: gast.While) -> list[gast.AST]:
        self.generic_visit(node)
        if is_native(node):
            return [node]
        return (
            self.run("while_stmt", thunk(node.test), [self.block("loop_body", node, "body")], node.stop) + node.orelse
        )

    def visit_For(self, node: gast.For) -> list[gast.AST]:
        self.generic_visit(node)
        if is_native(node):
            node.iter = self.context.call("iterate", node.iter)
            return [node]
        if self.stays_inside(node):
            item = node.target.id
        else:
            item = self.context.reused("item")
            node.body.insert(0, assign(node.target, load(item)))
        return self.run("for_stmt", node.iter, [self.block("loop_body", node, "body", item)], node.stop) + node.orelse

    def stays_inside(self, loop: gast.For) -> bool:
        """True if the loop's variable can be the parameter of its body."""
        if not isinstance(loop.target, gast.Name):
            return False
        name, scope = loop.target.id, self.context.scope
        seen_outside = name in scope.captured or name in scope.globals or name in scope.nonlocals
        return not seen_outside and name not in self.crossings[loop, "body"]
