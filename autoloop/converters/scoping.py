"""Declares, in a function and in each of its blocks, whose every name is.

A block says `nonlocal` or `global` for the names whose values leave it, and keeps the rest. A function that
owns a name but never binds it itself says `name: object`, which makes the name local and binds nothing.
"""

from __future__ import annotations

from collections.abc import Iterable

import gast

from autoloop.analysis.names import Access, accesses
from autoloop.analysis.tree import parameters, suites, walk_statements
from autoloop.converters.context import Context
from autoloop.converters.nodes import is_generated, load, prepend, store


def declare_names(function: gast.FunctionDef, context: Context) -> None:
    scope = context.scope
    uses = _Scoping(context).uses_in(function, scope.globals)
    # A local stays one even if all that binds it has moved into blocks, or was dropped as unreachable.
    unbound = ({use.name for use in uses} & scope.locals) - _bound_directly(uses) - scope.parameters
    _declare(function, scope.globals, scope.nonlocals, unbound)


class _Scoping:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.known: dict[gast.AST, list[Access]] = {}
        scope = context.scope
        self.outer_names = {use.name for use in scope.accesses if use.lazy} | scope.globals | scope.nonlocals
        self.outer_names |= context.flags

    def uses_in(self, function: gast.FunctionDef, globals_: frozenset[str]) -> list[Access]:
        for statement in walk_statements(function.body):
            if is_generated(statement):
                self.declare_in_block(statement, globals_)
        return accesses(function.body, self.known)

    def declare_in_block(self, block: gast.FunctionDef, globals_: frozenset[str]) -> None:
        names = {parameter.id for parameter in parameters(block)}
        globals_ = globals_ - block.own - names
        uses = self.uses_in(block, globals_)
        direct = _bound_directly(uses)
        owned = {use.name for use in uses if use.kind != "read" and self.keeps(block, use.name)}
        shared = direct - owned - names
        _declare(block, shared & globals_, shared - globals_, owned - direct - names)

    def keeps(self, block: gast.FunctionDef, name: str) -> bool:
        if name in block.own or name in self.context.temporaries:
            return True
        return block.crossing is not None and name not in self.outer_names and name not in block.crossing


def _bound_directly(uses: list[Access]) -> set[str]:
    return {use.name for use in uses if use.kind != "read" and not use.inner}


def _declare(function: gast.AST, globals_: Iterable[str], nonlocals: Iterable[str], unbound: Iterable[str]) -> None:
    declarations = [
        kind(sorted(names)) for kind, names in ((gast.Global, globals_), (gast.Nonlocal, nonlocals)) if names
    ]
    prepend(function, declarations + [gast.AnnAssign(store(name), load("object"), None, 1) for name in sorted(unbound)])
    _tidy(function.body, required=True)
    for statement in walk_statements(function.body):
        for suite in suites(statement):
            _tidy(suite, required=suite is not getattr(statement, "orelse", None) and _is_written(statement, suite))


def _is_written(statement: gast.AST, suite: list[gast.AST]) -> bool:
    return bool(suite) or suite is not getattr(statement, "finalbody", None)


def _tidy(suite: list[gast.AST], required: bool) -> None:
    """Leaves `pass` exactly where the grammar needs it, now that jumps and declarations have gone."""
    suite[:] = [statement for statement in suite if not isinstance(statement, gast.Pass)]
    if required and not suite:
        suite.append(gast.Pass())
