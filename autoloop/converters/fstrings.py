"""f-strings.

f"at {t:.2f}"    ->    ops.fstring("at ", (t, None, ".2f"))
"""

from __future__ import annotations

import gast

from autoloop.converters.context import Rewriter
from autoloop.converters.nodes import constant, tuple_of

_HARMLESS = {"abs", "float", "int", "len", "repr", "round", "str", "type"}


class FStrings(Rewriter):
    def visit_JoinedStr(self, node: gast.AST) -> gast.AST:
        values = getattr(node, "values", [node])  # A spec may be a bare constant.
        if all(isinstance(value, gast.Constant) for value in values):
            return node
        last_effect = max((i for i, value in enumerate(values) if self.may_have_effects(value)), default=0)
        parts = []
        for position, value in enumerate(values):
            if isinstance(value, gast.FormattedValue):
                value = self.field(value)
                if position < last_effect:  # In f"{xs} {xs.pop()}", `xs` is formatted before it changes.
                    value = tuple_of([self.context.call("fstring", value), constant(None), constant("")])
            parts.append(value)
        return self.context.call("fstring", *parts)

    def field(self, node: gast.FormattedValue) -> gast.AST:
        conversion = constant(None if node.conversion < 0 else chr(node.conversion))
        spec = self.visit_JoinedStr(node.format_spec) if node.format_spec else constant("")
        return tuple_of([self.visit(node.value), conversion, spec])

    def may_have_effects(self, part: gast.AST) -> bool:
        calls = [node for node in gast.walk(part) if isinstance(node, gast.Call) and not hasattr(node, "direct")]
        return any(self.context.builtin(call.func) not in _HARMLESS for call in calls)
