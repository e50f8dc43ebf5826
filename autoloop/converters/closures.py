"""Marks the closures that die with their expression, as in `sum(x[i] for i in r)` and `min(xs, key=lambda ...)`.

What any other closure captures is live everywhere, and would be carried through every loop.
"""

from __future__ import annotations

import gast

from autoloop.converters.context import Context

_BUILTINS = {"all", "any", "dict", "frozenset", "list", "max", "min", "next", "set", "sorted", "sum", "tuple"}
_LIBRARY = {"fromiter", "fsum", "prod"}


def mark_consumed(tree: gast.AST, context: Context) -> None:
    for node in gast.walk(tree):
        if isinstance(node, gast.Call) and node.args and _consumes(context, node.func):
            if isinstance(node.args[0], gast.GeneratorExp):
                node.args[0].consumed = True
            if context.builtin(node.func) in ("max", "min", "sorted"):
                for keyword in node.keywords:
                    if keyword.arg == "key" and isinstance(keyword.value, gast.Lambda):
                        keyword.value.consumed = True


def _consumes(context: Context, function: gast.AST) -> bool:
    if isinstance(function, gast.Attribute):
        return function.attr in _LIBRARY and context.is_library_path(function)
    return context.builtin(function) in _BUILTINS
