"""Ways to walk a tree that stay inside one function."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import gast

LOOPS = (gast.For, gast.While)
TRIES = (gast.Try, gast.TryStar)


def suites(statement: gast.AST) -> list[list[gast.AST]]:
    """The lists of statements directly inside a compound statement; none for a `def` or a `class`."""
    if isinstance(statement, (gast.If, *LOOPS)):
        return [statement.body, statement.orelse]
    if isinstance(statement, TRIES):
        handlers = [handler.body for handler in statement.handlers]
        return [statement.body, *handlers, statement.orelse, statement.finalbody]
    return [statement.body] if isinstance(statement, gast.With) else []


def walk_statements(body: Iterable[gast.AST]) -> Iterator[gast.AST]:
    pending = list(body)
    while pending:
        statement = pending.pop()
        yield statement
        for suite in suites(statement):
            pending += suite


def parameters(function: gast.AST) -> list[gast.Name]:
    args = function.args
    return [name for name in (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg) if name]


def header(function: gast.AST) -> list[gast.AST]:
    """The decorators and defaults, which the scope around the function evaluates."""
    defaults = [*function.args.defaults, *filter(None, function.args.kw_defaults)]
    return [*getattr(function, "decorator_list", ()), *defaults]


def walk_scope(nodes: Iterable[gast.AST]) -> Iterator[gast.AST]:
    """Every node outside the bodies of the user's nested functions and classes."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, gast.FunctionDef | gast.Lambda) and not getattr(node, "generated", False):
            pending += header(node)
        elif isinstance(node, gast.ClassDef):
            pending += [*node.decorator_list, *node.bases, *node.keywords]
        else:
            pending += gast.iter_child_nodes(node)


def yields(*nodes: gast.AST) -> bool:
    return any(isinstance(node, gast.Yield | gast.YieldFrom) for node in walk_scope(nodes))
