"""Small builders for tree nodes, and the positions of the nodes built."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import Any

import gast


def load(name: str) -> gast.Name:
    return gast.Name(name, gast.Load(), None, None)


def store(name: str) -> gast.Name:
    return gast.Name(name, gast.Store(), None, None)


def parameter(name: str) -> gast.Name:
    return gast.Name(name, gast.Param(), None, None)


def constant(value: Any) -> gast.Constant:
    return gast.Constant(value, None)


def tuple_of(items: Iterable[gast.AST]) -> gast.Tuple:
    return gast.Tuple(list(items), gast.Load())


def assign(target: str | gast.AST, value: gast.AST) -> gast.Assign:
    return gast.Assign([store(target) if isinstance(target, str) else target], value, None)


def negation(value: gast.AST) -> gast.UnaryOp:
    return gast.UnaryOp(gast.Not(), value)


def all_of(tests: list[gast.AST]) -> gast.AST:
    if len(tests) > 1:
        return gast.BoolOp(gast.And(), tests)
    return tests[0] if tests else constant(True)


def direct_call(function: gast.AST, *args: gast.AST) -> gast.Call:
    """A call of our own, which does not go through the `call` operator."""
    node = gast.Call(function, list(args), [])
    node.direct = True
    return node


def signature(names: Iterable[str]) -> gast.arguments:
    args = [parameter(name) for name in names]
    return gast.arguments(
        args=args, posonlyargs=[], vararg=None, kwonlyargs=[], kw_defaults=[], kwarg=None, defaults=[]
    )


def function(name: str, args: gast.arguments, body: list[gast.AST]) -> gast.FunctionDef:
    return gast.FunctionDef(name, args, body, [], None, None, [])


def thunk(body: gast.AST, *parameters: str) -> gast.Lambda:
    node = gast.Lambda(signature(parameters), body)
    node.generated = True
    return node


def block(
    name: str,
    parameters: Iterable[str],
    body: list[gast.AST],
    *,
    own: Iterable[str] = (),
    crossing: Container[str] | None = None,
) -> gast.FunctionDef:
    """A generated function. Of the names it binds it keeps `own` and, given `crossing`, all those not in there."""
    node = function(name, signature(parameters), body)
    node.generated, node.own, node.crossing = True, frozenset(own), crossing
    return node


def inline(definition: gast.FunctionDef) -> gast.FunctionDef:
    """Lets a `def` stand where an expression belongs, until `hoisting` lifts it out."""
    definition.is_inline = True
    return definition


def is_generated(node: gast.AST) -> bool:
    return getattr(node, "generated", False)


def prepend(definition: gast.FunctionDef, statements: list[gast.AST]) -> None:
    """Puts `statements` first in a function, after its docstring."""
    start = int(gast.get_docstring(definition, clean=False) is not None)
    definition.body[start:start] = statements


def at(origin: gast.AST, node: gast.AST) -> gast.AST:
    """Gives `node` the position of `origin`, unless it has one."""
    if not hasattr(node, "lineno") and hasattr(origin, "lineno"):
        # Python reports `ops.f(...)` on the last line of `ops.f`, so a new node stays on one line.
        node.lineno = node.end_lineno = origin.lineno
        node.col_offset = origin.col_offset
        node.end_col_offset = origin.end_col_offset if origin.end_lineno == origin.lineno else origin.col_offset
    return node


def fill_positions(root: gast.AST) -> None:
    """Puts each node that has no position where its parent is."""
    pending = [(root, root)]
    while pending:
        node, origin = pending.pop()
        if "lineno" in node._attributes:
            origin = at(origin, node)
        pending += [(child, origin) for child in gast.iter_child_nodes(node)]
