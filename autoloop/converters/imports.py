"""Shows the operators what a function imports by name.

from math import sqrt    ->    from math import sqrt; sqrt = ops.imported(sqrt, "math", "sqrt")
"""

from __future__ import annotations

import contextlib
import importlib.util

import gast

from autoloop.converters.context import Rewriter
from autoloop.converters.nodes import assign, constant, load


class Imports(Rewriter):
    def visit_ImportFrom(self, node: gast.ImportFrom) -> list[gast.AST]:
        module = "." * node.level + (node.module or "")
        with contextlib.suppress(ImportError):  # Then the import itself will fail, if it ever runs.
            module = importlib.util.resolve_name(module, self.context.namespace.get("__package__"))
        statements = [node]
        for alias in node.names:
            name = alias.asname or alias.name
            value = self.context.call("imported", load(name), constant(module), constant(alias.name))
            statements.append(assign(name, value))
        return statements
