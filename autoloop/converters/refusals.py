"""Refuses what cannot keep its meaning once a function is split into blocks."""

from __future__ import annotations

import gast

from autoloop.converters.context import Context, Rewriter
from autoloop.errors import AutoloopError


class Refusals(Rewriter):
    def visit_AsyncFunctionDef(self, node: gast.AST) -> gast.AST:
        raise _refusal(self.context, node, "Async code cannot be compiled.", "Use a plain `def` and a plain `for`.")

    visit_Await = visit_AsyncFunctionDef

    def visit_comprehension(self, node: gast.comprehension) -> gast.AST:
        return self.visit_AsyncFunctionDef(node.iter) if node.is_async else self.generic_visit(node)

    def visit_Call(self, node: gast.Call) -> gast.AST:
        name = self.context.builtin(node.func)
        if name in ("eval", "exec"):
            cause = f"`{name}()` runs code that cannot be seen, and so cannot be compiled."
            raise _refusal(self.context, node, cause, "Write that code out, or run it outside this function.")
        if name in ("locals", "vars", "dir") and not node.args:
            cause = f"`{name}()` looks at the function's variables, which conversion spreads over several functions."
            raise _refusal(self.context, node, cause, "Name the variables that you need, as in `dict(x=x, y=y)`.")
        return self.generic_visit(node)


def _refusal(context: Context, node: gast.AST, cause: str, fix: str) -> AutoloopError:
    return AutoloopError(cause, fix, context.code.co_filename, node.lineno)
