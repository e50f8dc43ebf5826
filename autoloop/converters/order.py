"""When operands can be evaluated twice, or out of turn, with nobody the wiser."""

from __future__ import annotations

import gast

from autoloop.converters.context import Context


def is_number(node: gast.AST) -> bool:
    if isinstance(node, gast.UnaryOp) and isinstance(node.op, gast.USub | gast.UAdd):
        node = node.operand
    return isinstance(node, gast.Constant) and type(node.value) in (int, float, complex)


def plain_names(node: gast.AST | None) -> list[str] | None:
    """The names in `node`, if it is only names and literals, perhaps in tuples and slices."""
    if node is None or isinstance(node, gast.Constant) or is_number(node):
        return []
    if isinstance(node, gast.Name):
        return [node.id]
    if not isinstance(node, gast.Tuple | gast.Slice):
        return None
    names = []
    for part in node.elts if isinstance(node, gast.Tuple) else (node.lower, node.upper, node.step):
        if (inside := plain_names(part)) is None:
            return None
        names += inside
    return names


def commute(context: Context, first: gast.AST, second: gast.AST) -> bool:
    """True if it does not matter which of the two is evaluated first."""
    both = plain_names(first), plain_names(second)
    return None not in both or any(names is not None and _are_fixed(context, names) for names in both)


def _are_fixed(context: Context, names: list[str]) -> bool:
    # Any call may rebind a global or a free variable.
    locals_, rebindable = context.scope.locals, context.rebindable
    return all(name in context.temporaries or (name in locals_ and name not in rebindable) for name in names)
